"""Edits are applied to a file's bytes here, and made from a changed text.

Anchors are matched against the text as a provider sees it, with LF endings and no BOM.
"""

import re
from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise

from loopd.languages.language import lines_of
from loopd.patch.diff import Difference, differences
from loopd.patch.values import MIN_ANCHOR_CHARS, AnyEdit, Edit, Refused, WholeFile
from loopd.redaction import MARK
from loopd.text import decode

_MAX_HELP_LINES = 30
_MAX_HELP_CHARS = 3000


def edited(file: str, data: bytes, edits: Sequence[Edit]) -> bytes:
    """Apply the edits. Every anchor is looked for in the file as it is now, so their order does not matter."""
    text, encoding = _decoded(file, data)
    splices = sorted(splice for edit in edits for splice in _splices(file, text, edit))
    if any(second[0] < first[1] or second[:2] == first[:2] for first, second in pairwise(splices)):
        raise Refused("anchor", f"Two edits change the same lines of {file}. Make them one edit.")
    _check_characters(file, text, encoding, "new_string", "".join(edit.new_string for edit in edits))
    for start, end, replacement in reversed(splices):
        text = text[:start] + replacement + text[end:]
    return text.encode(encoding)


def replaced(file: str, data: bytes | None, content: str) -> bytes:
    """Give the bytes of a new file, or of a short one, which keeps its encoding and its line endings."""
    text, encoding = _decoded(file, data) if data else ("", "utf-8")
    if not _is_too_short(text.replace("\r\n", "\n")):
        raise Refused(
            "file",
            f"{file} exists already. content is for a new file, or one of under {MIN_ANCHOR_CHARS} characters. "
            "Change this one with old_string and new_string.",
        )
    _check_new_text("content", text, content)
    _check_characters(file, text, encoding, "content", content)
    if "\n" in text:
        content = content.replace("\r\n", "\n").replace("\n", "\r\n" if "\r\n" in text else "\n")
    return content.encode(encoding)


def _is_too_short(text: str) -> bool:
    return len(text) < MIN_ANCHOR_CHARS


def _decoded(file: str, data: bytes) -> tuple[str, str]:
    text, encoding = decode(data)
    if text.encode(encoding) != data:
        raise Refused("file", f"{file} is not a text file.")
    return text, encoding


def _check_characters(file: str, text: str, encoding: str, field: str, new: str) -> None:
    """Refuse what cannot be written. Unless the file is Unicode, only ASCII and its own characters have known bytes."""
    is_unicode = encoding.startswith("utf")
    for each in sorted({each for each in new if not each.isascii()} - set(text)):
        if not is_unicode or "\ud800" <= each <= "\udfff":
            why = "is not a character" if is_unicode else f"{file} may not hold, since it is not UTF-8. Use an escape"
            raise Refused("text", f"{field} holds U+{ord(each):04X}, which {why}.")


def _splices(file: str, text: str, edit: Edit) -> list[tuple[int, int, str]]:
    view = text.replace("\r\n", "\n")
    old, new = edit.old_string, edit.new_string
    if "\r\n" not in view:
        old, new = old.replace("\r\n", "\n"), new.replace("\r\n", "\n")
    _check_strings(edit, old, new)
    start = _offset_in(text, view, _only_place(file, view, old))
    old_lines, new_lines = lines_of(old), lines_of(new)
    endings = _endings(text, start, len(old_lines) + 1)
    real_lines = [line.replace("\n", ending) for line, ending in zip(old_lines, endings, strict=False)]
    offsets = list(accumulate(map(len, real_lines), initial=start))
    splices = []
    for a, b, c, d in differences(old_lines, new_lines):
        own = endings[a:b] or [endings[a]]
        replacement = [line.replace("\n", own[min(at, len(own) - 1)]) for at, line in enumerate(new_lines[c:d])]
        splices.append((offsets[a], offsets[b], "".join(replacement)))
    return splices


def _check_strings(edit: Edit, old: str, new: str) -> None:
    if len(edit.old_string) < MIN_ANCHOR_CHARS:
        raise Refused(
            "anchor",
            f"old_string has {len(edit.old_string)} characters, and needs at least {MIN_ANCHOR_CHARS}. "
            "Include the lines around it. If the whole file is shorter than that, give its new content instead.",
        )
    if old == new:
        raise Refused("no-change", "new_string is the same as old_string.")
    _check_new_text("new_string", old, new)


def _check_new_text(field: str, old: str, new: str) -> None:
    if "\0" in new:
        raise Refused("text", f"{field} holds a NUL character.")
    if new.count(MARK) > old.count(MARK):
        raise _hidden_secret(field)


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
    """Find where in the real text a place in its LF view is."""
    column = place - view.rfind("\n", 0, place) - 1
    rest = text.split("\n", view.count("\n", 0, place))[-1]
    return len(text) - len(rest) + column


def _endings(text: str, start: int, count: int) -> list[str]:
    """Give the endings of `count` lines from `start` on. Past the end of the file, its last ending repeats."""
    found = ["\r\n" if line.endswith("\r") else "\n" for line in text[start:].split("\n", count)[:-1]]
    last = "\r\n" if text[: text.rfind("\n") + 1].endswith("\r\n") else "\n"
    return found + [last] * (count - len(found))


def _nearest(file: str, view: str, old: str) -> str:
    """Quote the run of real lines that shares most words with the anchor."""
    real = lines_of(view)
    size = min(len(lines_of(old)), _MAX_HELP_LINES, len(real))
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


def edits_for(before: Mapping[str, str], after: Mapping[str, str]) -> tuple[AnyEdit, ...]:
    """Turn changed texts into edits that the gate accepts. A file that `before` lacks is a new one."""
    return tuple(edit for file, text in after.items() for edit in _edits(file, before.get(file), text))


def _edits(file: str, before: str | None, after: str) -> list[AnyEdit]:
    if before is None or _is_too_short(before):
        return [] if before == after else [WholeFile(file, after)]
    old, new = lines_of(before), lines_of(after)
    blocks: list[Difference] = []
    for block in differences(old, new, thorough=True):
        # Changes whose anchors would overlap become one edit.
        while blocks and _widen(block, old, before)[0] < _widen(blocks[-1], old, before)[1]:
            a, _, c, _ = blocks.pop()
            block = a, block[1], c, block[3]
        blocks.append(block)
    widened = (_widen(block, old, before) for block in blocks)
    return [Edit(file, "".join(old[a:b]), "".join(new[c:d])) for a, b, c, d in widened]


def _widen(block: Difference, old: list[str], text: str) -> Difference:
    a, b, c, d = block
    while a > 0 or b < len(old):
        anchor = "".join(old[a:b])
        if len(anchor.strip()) >= MIN_ANCHOR_CHARS and _occurs_once(anchor, text):
            break
        step = 1 + (b - a) // 8
        up, down = min(step, a), min(step, len(old) - b)
        a, b, c, d = a - up, b + down, c - up, d + down
    return a, b, c, d


def _occurs_once(anchor: str, text: str) -> bool:
    first = text.find(anchor)
    return first >= 0 and text.find(anchor, first + 1) < 0
