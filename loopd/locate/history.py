"""Git's history tells which lines changed since an invariant was green, and which commit broke it."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass

from loopd.repo.git import Repo

Holds = Callable[[str], bool | None]  # whether the invariant passes at a commit; None if that cannot be judged


@dataclass(frozen=True)
class Break:
    good: str
    bad: str
    skipped: int  # commits between the two that could not be judged


def bisect(repo: Repo, good: str, bad: str, holds: Holds) -> Break | None:
    """Find where the invariant broke, or None unless it holds at `good`. It is taken to fail at `bad`."""
    line = repo.line("rev-list", "--first-parent", "--reverse", f"{good}..{bad}").split()
    # After a merge or a rebase, `good` may be off this line, which then starts from the place where it left.
    start = repo.resolve(f"{line[0]}^") if line else None
    if start is None or not holds(start):
        return None
    line.insert(0, start)
    low, high, unjudged = 0, len(line) - 1, set[int]()
    while between := [index for index in range(low + 1, high) if index not in unjudged]:
        middle = between[len(between) // 2]
        match holds(line[middle]):
            case True:
                low = middle
            case False:
                high = middle
            case None:
                unjudged.add(middle)
    found = Break(line[low], line[high], high - low - 1)
    if (merged := repo.resolve(f"{found.bad}^2")) and holds(merged) is False:
        return bisect(repo, found.good, merged, holds) or found
    return found


def changed_lines(repo: Repo, old: str, new: str, files: Collection[str]) -> dict[str, frozenset[int]]:
    """Find the changed lines, as numbered in `new`. A deletion marks the lines on both sides of it."""
    changed: dict[str, set[int]] = {}
    lines: set[int] = set()
    for text in repo.diff(old, new, files, context=0).split("\n"):
        if text.startswith("+++ b/"):
            lines = changed.setdefault(text[6:].rstrip("\t"), set())
        elif hunk := re.match(r"@@ -\S+ \+(\d+)(?:,(\d+))? @@", text):
            lines.update(range(int(hunk[1]), int(hunk[1]) + (int(hunk[2] or 1) or 2)))
    return {file: frozenset(numbers) for file, numbers in changed.items()}
