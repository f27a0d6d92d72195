"""Two versions of a file are compared here, line by line."""

from collections.abc import Hashable, Sequence
from difflib import SequenceMatcher

Difference = tuple[int, int, int, int]  # the start and end of some old lines, and of the new lines that replace them
_MAX_COMPARED_LINES = 1000


def differences(old: Sequence[Hashable], new: Sequence[Hashable], *, thorough: bool = False) -> list[Difference]:
    """Find each run of lines that changes. Unless `thorough`, take a very large change as a single run."""
    shorter = min(len(old), len(new))
    # difflib can take quadratic time, so it only gets what lies between the common head and tail.
    head = next((n for n in range(shorter) if old[n] != new[n]), shorter)
    tail = next((n for n in range(shorter - head) if old[-1 - n] != new[-1 - n]), shorter - head)
    removed, added = old[head : len(old) - tail], new[head : len(new) - tail]
    if not thorough and len(removed) * len(added) > _MAX_COMPARED_LINES**2:
        return [(head, len(old) - tail, head, len(new) - tail)]
    steps = SequenceMatcher(None, removed, added, autojunk=not thorough or len(added) > 2000).get_opcodes()
    return [(head + a, head + b, head + c, head + d) for step, a, b, c, d in steps if step != "equal"]


def kept_lines(old: Sequence[Hashable], new: Sequence[Hashable], *, thorough: bool = False) -> dict[int, int]:
    """Map each old line that did not change to its place among the new lines."""
    kept: dict[int, int] = {}
    old_at = new_at = 0
    for a, b, c, d in [*differences(old, new, thorough=thorough), (len(old), 0, len(new), 0)]:
        kept.update(zip(range(old_at, a), range(new_at, c), strict=True))
        old_at, new_at = b, d
    return kept
