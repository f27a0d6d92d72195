"""These functions score a prompt, and give the ranking of plain Ochiai to set beside loopd's."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence

from bench.faults.planted import Place

CONTEXT_LINES = 8

Tiers = Sequence[Mapping[str, int]]  # for each score, best first: the files, with how many of their lines have it


def is_shown(text: str, place: Place, prompt: str) -> bool:
    """Tell whether the faulty lines are in the prompt, with enough neighbours to be no other place in their file.

    The layout does not matter: a line may have a number or a note beside it, and lines without a word may be left out.
    """
    numbered = [(number, row.strip()) for number, row in enumerate(text.splitlines(), 1) if re.search(r"\w", row)]
    rows = [row for _, row in numbered]
    start = max((at for at, (number, _) in enumerate(numbered) if number <= place.first), default=0)
    end = next((at for at, (number, _) in enumerate(numbered) if number >= place.last), len(rows) - 1) + 1
    shown = [row for row in prompt.splitlines() if re.search(r"\w", re.sub(r"^\W*\d+", "", row))]
    reach = range(CONTEXT_LINES + 1)
    windows = (rows[max(start - up, 0) : end + down] for up in reach for down in reach)
    return place.file in prompt and any(_count(window, shown) and _count(window, rows) == 1 for window in windows)


def _count(window: list[str], rows: list[str]) -> int:
    """Count the runs of rows that hold the window's lines in turn."""
    starts = range(len(rows) - len(window) + 1)
    return sum(all(line in rows[start + at] for at, line in enumerate(window)) for start in starts)


def ochiai_tiers(failing: Collection[str], lines: Mapping[str, Mapping[str, Collection[int]]]) -> Tiers:
    """Score each line by failed / sqrt(all failed * (failed + passed)). `lines` is by invariant, and then by file."""
    ran: dict[str, Counter[tuple[str, int]]] = defaultdict(Counter)
    for invariant, files in lines.items():
        ran["failed" if invariant in failing else "passed"].update((file, n) for file in files for n in files[file])
    all_failed = len(failing)
    tiers: dict[float, Counter[str]] = defaultdict(Counter)
    for (file, line), failed in ran["failed"].items():
        tiers[round(failed / math.sqrt(all_failed * (failed + ran["passed"][file, line])), 9)][file] += 1
    return [tiers[score] for score in sorted(tiers, reverse=True)]


def chance_within(places: int, tiers: Tiers, faulty: Collection[str], taken: frozenset[str] = frozenset()) -> float:
    """Give the chance that a faulty file is among the first few files, when lines that tie come in a random order."""
    left = ({file: count for file, count in tier.items() if file not in taken} for tier in tiers)
    best = next(filter(None, left), None)
    if not places or not best:
        return 0
    chances = (
        count * (1 if file in faulty else chance_within(places - 1, tiers, faulty, taken | {file}))
        for file, count in best.items()
    )
    return sum(chances) / sum(best.values())
