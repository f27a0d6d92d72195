"""Turns a changed text into edits that the gate takes."""

from collections.abc import Mapping
from difflib import SequenceMatcher

from loopd.patch.values import MIN_ANCHOR_CHARS, Edit

Block = tuple[int, int, int, int]  # a range of old lines, and the range of new lines that replaces it


def lines_of(text: str) -> list[str]:
    """Unlike str.splitlines, this ends a line only where git does."""
    *whole, last = text.split("\n")
    return [line + "\n" for line in whole] + ([last] if last else [])


def differences(old: list[str], new: list[str]) -> list[Block]:
    # The matcher is quadratic, and most changes are one spot in a long file.
    shorter = min(len(old), len(new))
    head = next((i for i in range(shorter) if old[i] != new[i]), shorter)
    tail = next((i for i in range(shorter - head) if old[-1 - i] != new[-1 - i]), shorter - head)
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    opcodes = SequenceMatcher(None, old, new, autojunk=len(new) > 3000).get_opcodes()
    return [(head + a, head + b, head + c, head + d) for tag, a, b, c, d in opcodes if tag != "equal"]


def edits_for(before: Mapping[str, str], after: Mapping[str, str]) -> tuple[Edit, ...]:
    return tuple(edit for file, text in after.items() for edit in _edits(file, before[file], text))


def _edits(file: str, before: str, after: str) -> list[Edit]:
    old, new = lines_of(before), lines_of(after)
    blocks = differences(old, new)
    if not blocks:
        return []
    edits: list[Edit] = []
    patched, reached = before, 0
    for block in blocks:
        a, b, c, d = _widen(block, old, before)
        edit = Edit(file, "".join(old[a:b]), "".join(new[c:d]))
        if a < reached or not _occurs_once(edit.old_string, patched):
            break
        edits.append(edit)
        patched, reached = patched.replace(edit.old_string, edit.new_string), b
    if patched == after:
        return edits
    # The anchors run into each other, so one edit spans them all.
    a, b, c, d = _widen((blocks[0][0], blocks[-1][1], blocks[0][2], blocks[-1][3]), old, before)
    return [Edit(file, "".join(old[a:b]), "".join(new[c:d]))]


def _widen(block: Block, old: list[str], text: str) -> Block:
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
