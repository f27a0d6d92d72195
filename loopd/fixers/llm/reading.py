"""This module finds the files and symbols that a model asks to see."""

import re
from collections.abc import Sequence

from loopd.locate.sources import Sources
from loopd.redaction import Redactor
from loopd.reports.quoting import Quote, QuotedCode

MAX_NAMES = 5
MAX_PLACES = 3  # for each name
LINES_BEFORE, LINES_AFTER = 5, 60
_DECLARES = r"\b(?:def|class|function|func|fn|const|let|var|type|interface|struct|enum)\s+"


def look_up(names: Sequence[str], sources: Sources, redactor: Redactor) -> list[QuotedCode | Quote]:
    """Look up each path, `path:LINE`, `path:symbol` or symbol. Protected and missing files look alike."""
    parts: list[QuotedCode | Quote] = []
    for name in names[:MAX_NAMES]:
        found = _find(name.strip().removeprefix("./"), sources, redactor)
        parts += found or [Quote("Not among the files that you may see", redactor.text(name))]
    return parts


def _find(name: str, sources: Sources, redactor: Redactor) -> list[QuotedCode]:
    path, _, inside = (name, "", "") if name in sources.files else name.partition(":")
    inside = inside.strip(": ")
    files = [path] if path in sources.files else sorted(file for file in sources.files if file.endswith(f"/{path}"))
    if not files:
        return [] if "/" in name else _symbol(name, sorted(sources.files), sources, redactor)
    line = re.match(r"\d{1,9}", inside)
    if inside and not line:
        return _symbol(inside, files, sources, redactor)
    texts = ((file, sources.text(file)) for file in files[:MAX_PLACES])
    return [QuotedCode(file, 1, redactor.text(text), int(line[0]) if line else 0) for file, text in texts if text]


def _symbol(name: str, files: Sequence[str], sources: Sources, redactor: Redactor) -> list[QuotedCode]:
    """Find a symbol's definitions, in any language, or failing that its uses."""
    if not (match := re.fullmatch(r"(?:[\w$]+\.)*([\w$]+)(?:\(\))?", name)):
        return []
    word = rf"(?<![\w$]){re.escape(match[1])}(?![\w$])"
    patterns = [rf"{_DECLARES}{word}", rf"^[ \t\"']*{word}[ \t\"']*(?:[:=]|\(.*\{{$)"]
    if "." not in name:  # or the name of a missing file would match each mention of its extension
        patterns.append(word)
    # Searching the redacted text keeps a model from testing guesses at a secret.
    texts = {file: redactor.text(text) for file in files if match[1] in (text := sources.text(file) or "")}
    for pattern in patterns:
        places = [(file, hit) for file, text in texts.items() if (hit := re.search(pattern, text, re.MULTILINE))]
        if places:
            return [_around(file, texts[file], hit.start()) for file, hit in places[:MAX_PLACES]]
    return []


def _around(file: str, text: str, offset: int) -> QuotedCode:
    index = text.count("\n", 0, offset)
    start = max(index - LINES_BEFORE, 0)
    return QuotedCode(file, start + 1, "\n".join(text.split("\n")[start : index + LINES_AFTER]), index + 1)
