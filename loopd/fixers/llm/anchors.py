"""This module finds quotations of the suspect code that the gate would accept as old_string."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from loopd.locate.bundle import Passage
from loopd.locate.sources import Sources
from loopd.patch.values import MIN_ANCHOR_CHARS, Edit
from loopd.redaction import MARK, Redactor

MAX_ANCHORS = 100
MAX_ANCHOR_LINES = 8
MAX_ANCHOR_CHARS = 400


@dataclass(frozen=True)
class Anchor:
    file: str
    text: str


def find(suspects: Sequence[Passage], sources: Sources, redactor: Redactor, max_chars: int) -> tuple[Anchor, ...]:
    """Find as many anchors as fit in max_chars of a schema, the likeliest first."""
    found: dict[Anchor, None] = {}
    files: dict[str, tuple[str, str, list[str]]] = {}
    for suspect, line in _lines(suspects):
        if suspect.file not in files:
            whole = sources.text(suspect.file) or ""
            files[suspect.file] = whole, redactor.text(whole), whole.split("\n")
            max_chars -= len(json.dumps(suspect.file)) + 2
        whole, redacted, lines = files[suspect.file]
        for text in _windows(lines, line - 1, suspect.start_line - 1, suspect.end_line):
            # Only the whole file shows whether these lines are part of a secret.
            if whole.find(text) == whole.rfind(text) and text in redacted and MARK not in text:
                if (anchor := Anchor(suspect.file, text)) not in found:
                    max_chars -= len(json.dumps(text)) + 2
                    if max_chars < 0 or len(found) == MAX_ANCHORS:
                        return tuple(found)
                    found[anchor] = None
                break
    return tuple(found)


def in_its_file(edit: Edit, offered: Sequence[Anchor], sources: Sources) -> Edit:
    """Move an edit to its anchor's file, since the schema lets a model pair any offered file with any anchor."""
    owners = [anchor.file for anchor in offered if anchor.text == edit.old_string]
    is_offered = any(anchor.file == edit.file for anchor in offered)
    if len(owners) == 1 and is_offered and edit.old_string not in (sources.text(edit.file) or ""):
        return replace(edit, file=owners[0])
    return edit


def _lines(suspects: Sequence[Passage]) -> Iterator[tuple[Passage, int]]:
    """List the best few lines of each leading suspect, then all lines, the nearest to a suspicious one first."""
    for suspect in suspects[:3]:
        yield from ((suspect, line) for line in suspect.lines[:3])
    for suspect in suspects:
        marked = suspect.lines[:20] or (suspect.start_line,)
        span = range(suspect.start_line, suspect.end_line + 1)
        yield from ((suspect, line) for line in sorted(span, key=lambda n: min(abs(n - each) for each in marked)))


def _windows(lines: list[str], index: int, first: int, end: int) -> Iterator[str]:
    """List runs of whole lines around this one and inside the excerpt, the fewest first."""
    end = min(end, len(lines))
    if not first <= index < end or not lines[index].strip():
        return
    for size in range(1, MAX_ANCHOR_LINES + 1):
        for start in range(min(index, end - size), max(index - size, first - 1), -1):
            window = lines[start : start + size]
            text = "\n".join(window)
            if window[0].strip() and window[-1].strip() and MIN_ANCHOR_CHARS <= len(text) <= MAX_ANCHOR_CHARS:
                yield text
