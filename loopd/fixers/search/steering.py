"""Reads from earlier trials of a number where its right value may lie."""

from collections.abc import Iterator, Mapping
from decimal import Decimal

from loopd.fixers.search.clues import ASIDE, NUMBER, evaluated, numbers_in
from loopd.fixers.trials import headway, symptom
from loopd.results import Result

Guess = tuple[Decimal, float]  # a value and its prior
Readings = Mapping[Decimal, Result]  # what one invariant did with each value


def extrapolated(value: Decimal, readings: Readings) -> Iterator[Guess]:
    """Where a number in the assertion would meet one that stood still, if it goes on as it has."""
    here = readings[value]
    for other in sorted(readings, key=lambda v: abs(v - value)):
        if headway(readings[other]) == headway(here) and (moves := _moves(readings[other], here)):
            for (before, after, goal), prior in zip(moves, (1, 0.25), strict=False):
                if goal and abs(before * other - after * value) < abs(after * value) / 100:  # it varies as 1/x
                    yield value * after / goal, prior
                else:
                    yield value + (goal - after) * (value - other) / (after - before), prior
            return


def bracketed(start: Decimal, readings: Readings, tried: set[Decimal]) -> Iterator[Guess]:
    """Go on in the direction that takes the invariant further, and halve the gap once that overshoots."""
    passed = [v for v, result in readings.items() if result.verdict == "passed"]  # but harmed another invariant
    reach = {v: headway(result) for v, result in readings.items() if v not in passed}
    if passed:
        far = min(passed, key=lambda v: abs(v - start))
        short = [v for v in reach if (v - far) * (start - far) > 0]
        yield _halfway(far, short), 1 / (1 + len(passed)) ** 2
        return
    furthest = max(reach.values())
    leaders = sorted((v for v in reach if reach[v] == furthest), key=lambda v: abs(v - start))
    if furthest == reach[start]:
        worse = [v for v in reach if v not in leaders]
        if len(worse) == 1:
            yield 2 * start - worse[0], 0.15
        return
    for best, side, prior in ((leaders[-1], 1, 1), (leaders[0], -1, 0.25)):
        past = [v for v in tried if (v - best) * (best - start) * side > 0]
        yield _halfway(best, past) if past else 2 * best - start, prior


def _halfway(value: Decimal, others: list[Decimal]) -> Decimal:
    return (value + min(others, key=lambda other: abs(other - value))) / 2


def _moves(before: Result, after: Result) -> list[tuple[Decimal, Decimal, Decimal]]:
    """A number of the assertion in each run, and one that it is compared with."""
    old, new = (evaluated(ASIDE.sub("", symptom(result))).split("\n") for result in (before, after))
    rows = [
        (numbers_in(one), numbers_in(other), "assert" not in one.replace("Assertion", ""))
        for one, other in [*zip(old, new, strict=False), ("\n".join(old), "\n".join(new))]
        if NUMBER.sub("", one) == NUMBER.sub("", other)
    ]
    found: dict[tuple[Decimal, Decimal, Decimal], None] = {}
    for was, now, _ in sorted(rows, key=lambda row: row[2]):
        changed = [n for n in range(len(was)) if was[n] != now[n]]
        if changed:
            at = changed[0]
            # In two lists that are compared, a number's counterpart is half the line away.
            still = sorted((abs(n - at) * 2 != len(was), abs(n - at), n) for n in range(len(was)) if n not in changed)
            found.update(dict.fromkeys((was[at], now[at], was[n]) for *_, n in still[:2]))
    return list(found)
