"""Replay a change on another version of the same file."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from io import BytesIO


def transfer(before: bytes, after: bytes, onto: bytes, *, strict: bool = False) -> bytes | None:
    """`onto` with the change from `before` to `after`, or None if it lacks a line that the change replaces.

    Unlike a merge, this is not put off by edits to neighbouring lines, nor by other line endings.
    An insertion needs one of its two neighbours to be there, or both if `strict`.
    """
    if onto == before:
        return after
    old, new, target = (BytesIO(content).readlines() for content in (before, after, onto))
    moved = {-1: -1, len(old): len(target)}
    for i, j, size in _matches(old, target):
        moved.update((i + offset, j + offset) for offset in range(size))

    result: list[bytes] = []
    done = 0
    for first, last, lines in _hunks(old, new):
        if first < last:
            start = moved.get(first)
            if start is None or any(moved.get(first + k) != start + k for k in range(last - first)):
                return None
        else:
            sides = [
                place + step for index, step in ((first - 1, 1), (first, 0)) if (place := moved.get(index)) is not None
            ]
            if len(sides) < (2 if strict else 1):
                return None
            start = sides[0]
        nearby = next((line for line in target[start : start + 1] + target[:start][-1:] if line.endswith(b"\n")), b"")
        ending = b"\r\n" if nearby.endswith(b"\r\n") else b"\n"
        result += target[done:start] + [_key(line).replace(b"\n", ending) for line in lines]
        done = start + last - first
    result += target[done:]
    if not all(line.endswith(b"\n") for line in result[:-1]):
        return None  # two lines would run together
    return b"".join(result)


def _key(line: bytes) -> bytes:
    return line.replace(b"\r\n", b"\n")


def _hunks(old: list[bytes], new: list[bytes]) -> Iterator[tuple[int, int, list[bytes]]]:
    """Each run of old lines that gives way, and the lines that take its place."""
    old_at = new_at = 0
    for i, j, size in _matches(old, new):
        if i > old_at or j > new_at:
            yield old_at, i, new[new_at:j]
        old_at, new_at = i + size, j + size


def _matches(left: list[bytes], right: list[bytes]) -> list[tuple[int, int, int]]:
    """Runs of equal lines. The last one, which may be empty, ends both files."""
    a, b = [_key(line) for line in left], [_key(line) for line in right]
    most = min(len(a), len(b))
    # difflib is quadratic, so it only gets what lies between the common head and tail.
    head = next((k for k in range(most) if a[k] != b[k]), most)
    tail = next((k for k in range(most - head) if a[-1 - k] != b[-1 - k]), most - head)
    middle = a[head : len(a) - tail], b[head : len(b) - tail]
    blocks = SequenceMatcher(None, *middle, autojunk=len(middle[1]) > 2000).get_matching_blocks()[:-1]
    return [(0, 0, head), *((i + head, j + head, size) for i, j, size in blocks), (len(a) - tail, len(b) - tail, tail)]
