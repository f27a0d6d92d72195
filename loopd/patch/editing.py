"""Applies edits to a file's bytes. Anchors are matched against the text as a provider sees it: LF endings, no BOM."""

import codecs
import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import accumulate, pairwise

from loopd.patch.values import MIN_ANCHOR_CHARS, Edit, Refused
from loopd.redaction import MARK

_DECLARES_LATIN = re.compile(rb"(?:.*\n)?[ \t]*#.*coding[:=][ \t]*(?:latin|iso-?8859|cp125|windows-125)", re.IGNORECASE)
_MAX_COMPARED_LINES = 1000  # difflib can take quadratic time
_MAX_HELP_LINES = 30
_MAX_HELP_CHARS = 3000


def _encoding(data: bytes) -> str:
    if data.isascii():
        return "latin-1" if _DECLARES_LATIN.match(data[:300]) else "utf-8"
    try:
        data.decode()
    except UnicodeDecodeError:
        return "latin-1"  # it maps every byte to itself, so any 8-bit encoding survives
    return "utf-8-sig" if data.startswith(codecs.BOM_UTF8) else "utf-8"


def shown(data: bytes) -> str:
    return data.decode(_encoding(data)).replace("\r\n", "\n")


def lines(text: str) -> list[str]:
    """With their endings. Unlike str.splitlines, it breaks at LF alone."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def hunks(old: Sequence[str], new: Sequence[str]) -> list[tuple[slice, slice]]:
    """Each run of old lines that changes, with the new lines that take its place."""
    head = tail = 0
    shorter = min(len(old), len(new))
    while head < shorter and old[head] == new[head]:
        head += 1
    while tail < shorter - head and old[-1 - tail] == new[-1 - tail]:
        tail += 1
    if (len(old) - head - tail) * (len(new) - head - tail) > _MAX_COMPARED_LINES**2:
        return [(slice(head, len(old) - tail), slice(head, len(new) - tail))]
    steps = SequenceMatcher(None, old[head : len(old) - tail], new[head : len(new) - tail]).get_opcodes()
    return [
        (slice(head + old_start, head + old_end), slice(head + new_start, head + new_end))
        for step, old_start, old_end, new_start, new_end in steps
        if step != "equal"
    ]


def edited(file: str, data: bytes, edits: Sequence[Edit]) -> bytes:
    """Every anchor is looked for in the file as it is now, so the order of the edits does not matter."""
    encoding = _encoding(data)
    text = data.decode(encoding)
    splices = sorted(splice for edit in edits for splice in _splices(file, text, edit))
    if any(second[0] < first[1] or second[:2] == first[:2] for first, second in pairwise(splices)):
        raise Refused("anchor", f"Two edits change the same lines of {file}. Make them one edit.")
    for start, end, replacement in reversed(splices):
        text = text[:start] + replacement + text[end:]
    try:
        return text.encode(encoding)
    except UnicodeEncodeError as error:
        character = f"U+{ord(text[error.start]):04X}"
        raise Refused("text", f"new_string holds {character}, which {file} ({encoding}) cannot hold.") from None


def _splices(file: str, text: str, edit: Edit) -> list[tuple[int, int, str]]:
    view = text.replace("\r\n", "\n")
    old, new = edit.old_string, edit.new_string
    if "\r\n" not in view:
        old, new = old.replace("\r\n", "\n"), new.replace("\r\n", "\n")
    _check_strings(edit, old, new)
    start = _offset_in(text, view, _only_place(file, view, old))
    old_lines, new_lines = lines(old), lines(new)
    endings = _endings(text, start, len(old_lines) + 1)
    real_lines = [line.replace("\n", ending) for line, ending in zip(old_lines, endings, strict=False)]
    offsets = list(accumulate(map(len, real_lines), initial=start))
    splices = []
    for removed, added in hunks(old_lines, new_lines):
        own = endings[removed] or [endings[removed.start]]
        replacement = [line.replace("\n", own[min(at, len(own) - 1)]) for at, line in enumerate(new_lines[added])]
        splices.append((offsets[removed.start], offsets[removed.stop], "".join(replacement)))
    return splices


def _check_strings(edit: Edit, old: str, new: str) -> None:
    if len(edit.old_string) < MIN_ANCHOR_CHARS:
        raise Refused(
            "anchor",
            f"old_string has {len(edit.old_string)} characters, and needs at least {MIN_ANCHOR_CHARS}. "
            "Include the lines around it.",
        )
    if old == new:
        raise Refused("no-change", "new_string is the same as old_string.")
    if "\0" in new:
        raise Refused("text", "new_string holds a NUL character.")
    if new.count(MARK) > old.count(MARK):
        raise _hidden_secret("new_string")


def _hidden_secret(field: str) -> Refused:
    return Refused("redaction", f"{field} holds {MARK}, which stands for a hidden secret. Edit beside that text.")


def _only_place(file: str, view: str, old: str) -> int:
    first = view.find(old)
    if first < 0 and MARK in old:
        raise _hidden_secret("old_string")
    if first < 0:
        reason = f"old_string does not occur in {file}. Copy it exactly, with the file's own spaces and tabs."
        raise Refused("anchor", reason, _nearest(file, view, old))
    second = view.find(old, first + 1)
    if second >= 0:
        one, other = (view.count("\n", 0, place) + 1 for place in (first, second))
        reason = (
            f"old_string occurs more than once in {file}, at lines {one} and {other}. Include more lines around it."
        )
        raise Refused("anchor", reason)
    return first


def _offset_in(text: str, view: str, place: int) -> int:
    """Where in the real text a place in its LF view is."""
    column = place - view.rfind("\n", 0, place) - 1
    rest = text.split("\n", view.count("\n", 0, place))[-1]
    return len(text) - len(rest) + column


def _endings(text: str, start: int, count: int) -> list[str]:
    """Of `count` lines from `start` on. Past the end of the file, its last ending repeats."""
    found = ["\r\n" if line.endswith("\r") else "\n" for line in text[start:].split("\n", count)[:-1]]
    last = "\r\n" if text[: text.rfind("\n") + 1].endswith("\r\n") else "\n"
    return found + [last] * (count - len(found))


def _nearest(file: str, view: str, old: str) -> str:
    """The run of real lines that shares most words with the anchor."""
    real = lines(view)
    size = min(len(lines(old)), _MAX_HELP_LINES, len(real))
    wanted = set(re.findall(r"\w+", old))
    words = (set(re.findall(r"\w+", line)) for line in real)
    totals = list(accumulate((len(each & wanted) ** 2 / (len(each) or 1) for each in words), initial=0.0))
    best = max(range(len(real) - size + 1), key=lambda at: totals[at + size] - totals[at])
    if totals[best + size] == totals[best]:
        return ""
    start = max(best - 2, 0)
    excerpt = ""
    for line in real[start : best + size + 2]:
        if len(excerpt) + len(line) > _MAX_HELP_CHARS:
            break  # half a line could hold half a secret, which redaction would miss
        excerpt += line
    return f"The nearest real lines of {file}, from line {start + 1}:\n{excerpt}" if excerpt else ""
