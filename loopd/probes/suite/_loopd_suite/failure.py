"""Put an exception into words that are the same in every copy of the tree."""

from __future__ import annotations

import ast
import functools
import inspect
import linecache
import os
import re
import sys
import textwrap
import traceback
from collections.abc import Sequence
from contextlib import suppress
from types import CodeType
from typing import Any

from .wire import MAX_DETAIL_CHARACTERS, MAX_MESSAGE_CHARACTERS, is_installed, shorten

MAX_VALUE_CHARACTERS = 1500
MAX_FRAMES = 30


def _show(value: object) -> str:
    if value is os.environ:
        return "os.environ"
    try:
        text = value.__name__ if inspect.ismethod(value) else repr(value)
    except Exception:
        text = f"<{type(value).__name__}>"
    return shorten(text, MAX_VALUE_CHARACTERS).replace("\n", "\\n")


def show_whole_values() -> None:
    """pytest cuts values in mid-word, and with -vv it may spend minutes on a diff. No option avoids both."""
    from _pytest.assertion import rewrite

    format_message = rewrite._format_assertmsg
    vars(rewrite).update(
        _saferepr=_show,
        _call_reprcompare=lambda _operators, results, explanations, _values: _first_false(results, explanations),
        _format_assertmsg=lambda message: format_message(message if isinstance(message, str) else _show(message)),
    )


def _first_false(results: Sequence[object], explanations: Sequence[str]) -> str:
    for result, explanation in zip(results, explanations):
        with suppress(Exception):
            if result:
                continue
        return explanation
    return explanations[-1]


def in_repo(path: str, root: str) -> str | None:
    """Give the path from the repo's root, if it is one of the repo's own files."""
    path = os.path.abspath(path) if not path.startswith("<") else path
    if not path.startswith(root + "/") or is_installed(path) or path.startswith(os.path.dirname(__file__)):
        return None
    return path[len(root) + 1 :]


@functools.lru_cache(maxsize=32)
def _statements(path: str) -> list[tuple[int, int]]:
    try:
        nodes = ast.walk(ast.parse("".join(linecache.getlines(path))))
    except (SyntaxError, ValueError):
        return []
    return [(n.lineno, n.end_lineno or 0) for n in nodes if isinstance(n, ast.stmt) and not hasattr(n, "body")]


def _statement(path: str, line: int) -> str:
    first, last = next((span for span in _statements(path) if span[0] <= line <= span[1]), (line, line))
    return textwrap.dedent("".join(linecache.getlines(path)[first - 1 : last])).strip()


def _expected_statuses(code: CodeType, line: int) -> str:
    """Triage reads these lines, to tell a status that the test asked for from one that befell it."""
    earlier = linecache.getlines(code.co_filename)[code.co_firstlineno : line - 1]
    return "".join(f"Asserted earlier: {text.strip()}\n" for text in earlier if re.match(r"\s*assert .*status", text))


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
    source = _statement(own[-1][0].co_filename, own[-1][1]) if own else ""
    message = "\n".join([said, *(f"> {line}" for line in source.splitlines())])
    first = error.__traceback__
    while own and first and not in_repo(first.tb_frame.f_code.co_filename, root):
        first = first.tb_next
    detail = "".join(traceback.format_exception(type(error), error, first))
    detail += "".join(_expected_statuses(code, line) for code, line in own[:MAX_FRAMES])
    frames = [[in_repo(code.co_filename, root), line, code.co_name] for code, line in own[:MAX_FRAMES]]
    if isinstance(error, SyntaxError) and (file := in_repo(error.filename or "<>", root)):
        frames.append([file, error.lineno or 1, "<module>"])
    return {
        "message": shorten(steady(message, root), MAX_MESSAGE_CHARACTERS),
        "detail": shorten(steady(detail, root), MAX_DETAIL_CHARACTERS),
        "frames": frames,
    }


def is_missing_package(error: BaseException, root: str) -> bool:
    """Tell whether an import failed for a package that is neither installed nor on the path inside the repo."""
    if not isinstance(error, ModuleNotFoundError) or not error.name:
        return False
    found = getattr(sys.modules.get(error.name.partition(".")[0]), "__path__", ())
    return not any(in_repo(folder, root) for folder in found)
