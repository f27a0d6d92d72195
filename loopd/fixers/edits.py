"""Turns a changed text into edits that the gate takes."""

from collections.abc import Mapping

from loopd.patch.editing import hunks, lines
from loopd.patch.values import MIN_ANCHOR_CHARS, Edit

Block = tuple[int, int, int, int]  # a range of old lines, and the range of new lines that replaces it


def differences(old: list[str], new: list[str]) -> list[Block]:
    return [(removed.start, removed.stop, added.start, added.stop) for removed, added in hunks(old, new)]


def edits_for(before: Mapping[str, str], after: Mapping[str, str]) -> tuple[Edit, ...]:
    return tuple(edit for file, text in after.items() for edit in _edits(file, before[file], text))


def _edits(file: str, before: str, after: str) -> list[Edit]:
    old, new = lines(before), lines(after)
    blocks: list[Block] = []
    for block in differences(old, new):
        # Changes whose anchors would overlap become one edit.
        while blocks and _widen(block, old, before)[0] < _widen(blocks[-1], old, before)[1]:
            a, _, c, _ = blocks.pop()
            block = a, block[1], c, block[3]
        blocks.append(block)
    widened = (_widen(block, old, before) for block in blocks)
    return [Edit(file, "".join(old[a:b]), "".join(new[c:d])) for a, b, c, d in widened]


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
