"""Puts an exception into words that are the same in every copy of the tree."""

from __future__ import annotations

import ast
import linecache
import os
import re
import textwrap
import traceback
from typing import Any

from .wire import is_installed, shorten

MAX_MESSAGE_CHARACTERS = 4000
MAX_DETAIL_CHARACTERS = 16_000
MAX_FRAMES = 30


def in_repo(path: str, root: str) -> str | None:
    """The path from the repo's root, if it is one of the repo's own files."""
    path = os.path.abspath(path) if not path.startswith("<") else path
    if not path.startswith(root + "/") or is_installed(path) or path.startswith(os.path.dirname(__file__)):
        return None
    return path[len(root) + 1 :]


def _statement(path: str, line: int) -> str:
    lines = linecache.getlines(path)
    try:
        tree = ast.parse("".join(lines))
    except (SyntaxError, ValueError):
        return ""
    for node in ast.walk(tree):
        simple = isinstance(node, ast.stmt) and not hasattr(node, "body")
        if simple and isinstance(node, ast.stmt) and node.lineno <= line <= (node.end_lineno or 0):
            return textwrap.dedent("".join(lines[node.lineno - 1 : node.end_lineno])).strip()
    return linecache.getline(path, line).strip()


def steady(text: str, root: str) -> str:
    return re.sub(r" at 0x[0-9a-f]{6,}", "", text.replace(root + "/", ""))


def describe(error: BaseException, root: str) -> dict[str, Any]:
    walked = [(frame.f_code, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    own = [(code, line) for code, line in walked if line and in_repo(code.co_filename, root)]
    said = "".join(traceback.format_exception_only(type(error), error)).strip()
    if isinstance(error, AssertionError):
        said = said.removeprefix("AssertionError: ")
    for inner in getattr(error, "exceptions", ()) if type(error).__name__.endswith("ExceptionGroup") else ():
        said += f"\n{type(inner).__name__}: {inner}"
    # These lines explain with values that pytest has cut short, or repeat them whole.
    said = re.split(r"\n\s*(?:Full diff:|Differing items:)", said)[0].rstrip()
    source = _statement(own[-1][0].co_filename, own[-1][1]) if own else ""
    message = said if said.partition("\n")[0] == source else f"{said}\n> {source}" if source else said
    first = error.__traceback__
    while own and first and not in_repo(first.tb_frame.f_code.co_filename, root):
        first = first.tb_next
    detail = "".join(traceback.format_exception(type(error), error, first))
    return {
        "message": shorten(steady(message, root), MAX_MESSAGE_CHARACTERS),
        "detail": shorten(steady(detail, root), MAX_DETAIL_CHARACTERS),
        "frames": [[in_repo(code.co_filename, root), line, code.co_name] for code, line in own[:MAX_FRAMES]],
    }
