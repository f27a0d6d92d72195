"""These edits change numbers. The failure suggests the first values, and each trial suggests the next."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Decimal
from itertools import combinations, pairwise

from loopd.fixers.search.candidates import Candidate
from loopd.fixers.search.observed import ASIDE, NUMBER, ObservedValues, evaluated, numbers_in
from loopd.fixers.trials import TrialResult, differs, progress_of, stable_message
from loopd.languages.sites import Site, Span, label_before
from loopd.results import Result

MOST_STEPS = 14
MAX_GROWTH = 10_000  # a far greater count or size could eat the machine's memory
FOLLOW_UP_PRIOR = 3  # the prior of a value that trials point to

Guess = tuple[Decimal, float]  # a value and its prior
Readings = Mapping[Decimal, Result]  # what one invariant did with each value


@dataclass(frozen=True)
class NumberCandidate(Candidate):
    number: "EditableNumber"
    value: Decimal


def value_of(literal: str) -> Decimal | None:
    plain = literal.replace("_", "").lower()
    if re.fullmatch(r"0x[0-9a-f]{1,16}", plain):
        return Decimal(int(plain, 16))
    return Decimal(plain) if re.fullmatch(r"-?(?:[1-9]\d{0,19}|0|\d*\.\d{0,15})(?:e[-+]?\d)?", plain) else None


def editable_numbers(text: str, site: Site, numbers: list[Site], observed: ObservedValues) -> list["EditableNumber"]:
    """Give the number by itself, and together with each nearby weight that shares a whole with it."""
    value = value_of(site.span.of(text))
    if value is None:
        return []
    at = bisect_left(numbers, site.span, key=lambda number: number.span)
    near = {
        other.span: share
        for other in numbers[max(0, at - 6) : at + 7]
        if (share := value_of(other.span.of(text))) is not None
    }
    partners = _partners(text, site.span, near)
    factors = [other for span, other in near.items() if span != site.span and other not in (0, 1)]
    made = {value * factor for factor in factors if value not in (0, 1)} & (set(observed.asserted) - observed.written)
    # Weights that add up were most likely meant to.
    alone = EditableNumber(text, (site.span,), observed, 0.15 if partners else 1, made)
    return [alone, *(EditableNumber(text, tuple(sorted((site.span, span))), observed, 1, set()) for span in partners)]


def _partners(text: str, weight: Span, near: dict[Span, Decimal]) -> list[Span]:
    """Find the other numbers of a run that adds up to 1 or 100, with no gap or end of a table between them."""
    spans = list(near)
    found: dict[Span, None] = {}
    for first, last in combinations(range(len(spans) + 1), 2):
        run = spans[first:last]
        shares = [near[span] for span in run]
        if weight in run and sum(shares) in (1, 100) and min(shares) > 0:
            between = (text[one.end : other.start] for one, other in pairwise(run))
            if not any(gap.count("\n") > 3 or re.search(r"[}\]]\W*\n", gap) for gap in between):
                found.update(dict.fromkeys(span for span in run if span != weight))
    return list(found)


class EditableNumber:
    """It stands for one number, or for two whose sum is kept."""

    def __init__(
        self, text: str, spans: tuple[Span, ...], observed: ObservedValues, weight: float, made: set[Decimal]
    ) -> None:
        self.text = text
        self.spans = spans
        self.observed = observed
        self.weight = weight
        self.made = made  # the assertion's numbers that are this one times a neighbour
        literals = [span.of(text) for span in spans]
        values = [value_of(literal) or Decimal(0) for literal in literals]
        self.start, self.total = values[0], sum(values, Decimal(0))
        self.places = max(max(0, -int(value.as_tuple().exponent)) for value in values)
        self.whole = self.places == 0 and "." not in literals[0]
        self.unit = Decimal(1).scaleb(0 if self.whole else -max(self.places, 2 if abs(self.start) < 10 else 1))
        self.seen: dict[Decimal, TrialResult] = {}
        self.steps = 0

    def first_candidates(self) -> list[NumberCandidate]:
        guesses = self._shifts() if len(self.spans) > 1 else [*self._slips(), *self._hinted()]
        priors: dict[Decimal, float] = {}
        for value, prior in guesses:
            priors[value] = priors.get(value, 0) + prior  # hints that agree add up
        best = sorted(priors.items(), key=lambda guess: -guess[1])
        return [self.candidate(value, prior * self.weight) for value, prior in best if self._can_be(value)][:12]

    def candidate(self, value: Decimal, prior: float) -> NumberCandidate:
        pairs = zip(self.spans, (value, self.total - value), strict=False)
        changes = tuple((span, self._spell(number, span.of(self.text))) for span, number in pairs)
        labels = [label_before(self.text, span.start) for span in self.spans]
        moves = [
            f"{label} to {new}" if label else f"{span.of(self.text)} to {new}"
            for label, (span, new) in zip(labels, changes, strict=True)
        ]
        action = f"{'Set' if all(labels) else 'Change'} {' and '.join(moves)}"
        return NumberCandidate(changes, action, prior, self, value)

    def next_candidates(
        self, value: Decimal, outcome: TrialResult, baseline: Mapping[str, Result]
    ) -> list[NumberCandidate]:
        """Choose the values to try next, now that this one has not been the mend."""
        self.seen[value] = outcome
        self.steps += 1
        moved = [
            name for name, result in outcome.results.items() if name in baseline and differs(result, baseline[name])
        ]
        name = moved[0] if moved else next(iter(baseline), None)
        if name is None or self.steps > MOST_STEPS:
            return []
        readings = {v: seen.results[name] for v, seen in self.seen.items() if name in seen.results}
        readings[self.start] = baseline[name]
        guesses = [(self._snapped(v), prior) for v, prior in _bracketed(self.start, readings, {self.start, *self.seen})]
        if len(self.spans) > 1:  # a weight stays inside its whole
            guesses = [(min(max(v, self.unit), self.total - self.unit), prior) for v, prior in guesses]
        if value in readings:
            guesses += [self._rounded(v, prior / (1 + self.steps / 4)) for v, prior in _extrapolated(value, readings)]
        fresh = [(v, prior) for v, prior in guesses if v not in self.seen and self._can_be(v)]
        return [self.candidate(v, prior * FOLLOW_UP_PRIOR * self.weight) for v, prior in fresh]

    def settle(self, value: Decimal, passes: Callable[[NumberCandidate], bool]) -> NumberCandidate:
        """Choose a passing value near this one that can be defended: seen in the failure, round, or off the edge."""
        known = {*self.observed.asserted, *self.observed.numbers} if len(self.spans) == 1 else set()
        if value in known or abs(value - self.start) <= self.unit:
            return self.candidate(value, 0)

        def holds(other: Decimal) -> bool:
            return self._can_be(other) and passes(self.candidate(other, 0))

        close = sorted((n for n in known if abs(n - value) <= abs(value) / 5), key=lambda n: abs(n - value))
        rounder = [n for n in (_significant(value, 1), _significant(value, 2)) if n != value and self._is_step(n)]
        if better := next(filter(holds, dict.fromkeys([*filter(self._is_step, close[:2]), *rounder])), None):
            return self.candidate(better, 0)
        if value != _significant(value, 1):
            inward = [other for other in (value - self.unit, value + self.unit) if holds(other)]
            if len(inward) == 1 and holds(2 * inward[0] - value):
                value = inward[0]
        return self.candidate(value, 0)

    def _shifts(self) -> list[Guess]:
        step = Decimal(10 if self.total > 1 else "0.1")
        up, down = (min(step, self._snapped(room / 2)) for room in (self.total - self.start, self.start))
        return [(self.start + up, 3), (self.start - down, 2), (self.total - self.start, 2)]

    def _slips(self) -> list[Guess]:
        start = self.start
        step = Decimal(1).scaleb(-self.places)
        near = 0.6 if self.whole and abs(start) <= 10 else 0.25
        return [
            *((start + step, near), (start - step, near), (start + 2 * step, near / 4), (start - 2 * step, near / 4)),
            *((start * 10, 0.1), (start / 10, 0.1), (start * 2, 0.1), (start / 2, 0.1), (-start, 0.06)),
            *((Decimal(0), 0.06), (Decimal(1), 0.06)),
        ]

    def _hinted(self) -> Iterator[Guess]:
        start = self.start
        telling = abs(start) > 2 or not self.whole  # 0, 1 and 2 are everywhere
        for rank, (got, wanted) in enumerate(self.observed.compared):
            # Pairs come in both orders, and most tests put what they got first.
            trust = (0.5 if rank % 2 else 1) / (1 + rank // 2) * (0.1 if got in self.observed.written else 1)
            if got == start:
                yield wanted, trust * (3 if telling else 0.6)
                continue
            if got in self.made:
                scaled = _significant(start * wanted / got, 3)
                yield from ((value, trust * 2) for value in (scaled, wanted) if self._is_like(value))
            for value in (start + wanted - got, start * wanted / got if got else start):
                if value == _significant(value, 3) and self._is_like(value):
                    yield value, trust * 0.2
        for numbers, prior in ((self.observed.asserted, 0.25), (self.observed.numbers, 0.15)):
            alike = sorted((n for n in numbers if n != start and self._is_like(n)), key=lambda n: abs(n - start))
            for rank, number in enumerate(alike[:4]):
                share = prior / (1 + rank) * (1 if telling else 0.3)
                yield number, share
                if self.whole:  # a threshold may lie just beside an input
                    yield from ((number + side, share / 5) for side in (1, -1))

    def _rounded(self, exact: Decimal, prior: float) -> Guess:
        """Keep a neat value, which is likely the very one. Any other is the edge of a range, so step over it."""
        if (neat := _significant(exact, 6)) == _significant(exact, 3) and self._is_step(neat, 100):
            return neat, prior
        return self._snapped(exact, ROUND_CEILING if exact > self.start else ROUND_FLOOR), prior / 3

    def _snapped(self, value: Decimal, rounding: str = ROUND_HALF_EVEN) -> Decimal:
        return (value / self.unit).to_integral_value(rounding) * self.unit

    def _is_like(self, value: Decimal) -> bool:
        if not self.start:
            return abs(value) <= 3 and self._is_step(value)
        return Decimal(1) / 12 <= value / self.start <= 12 and self._is_step(value, 10)

    def _is_step(self, value: Decimal, finer: int = 1) -> bool:
        steps = value / self.unit * (1 if self.whole else finer)
        return steps == steps.to_integral_value()

    def _can_be(self, value: Decimal) -> bool:
        too_large = abs(value) > MAX_GROWTH * max(Decimal(1), abs(self.start))
        if too_large or value == self.start or not self._is_step(value, 100):
            return False
        return len(self.spans) == 1 or 0 < value < self.total

    def _spell(self, value: Decimal, like: str) -> str:
        if like.lower().startswith("0x"):
            return f"{int(value):#x}" if like[2:] == like[2:].lower() else f"{int(value):#X}".replace("X", "x")
        places = 0 if self.whole else max(1, self.places, -int(value.normalize().as_tuple().exponent))
        return f"{value + 0:.{places}f}" if "_" not in like or places else f"{int(value):_}"


def _significant(value: Decimal, digits: int) -> Decimal:
    return Decimal(f"{value:.{digits - 1}e}")


def _extrapolated(value: Decimal, readings: Readings) -> Iterator[Guess]:
    """Guess where a number in the assertion would meet one that stood still, if it goes on as it has."""
    here = readings[value]
    for other in sorted(readings, key=lambda v: abs(v - value)):
        if progress_of(readings[other]) == progress_of(here) and (moves := _moves(readings[other], here)):
            for (before, after, goal), prior in zip(moves, (1, 0.25), strict=False):
                if goal and abs(before * other - after * value) < abs(after * value) / 100:  # it varies as 1/x
                    yield value * after / goal, prior
                else:
                    yield value + (goal - after) * (value - other) / (after - before), prior
            return


def _bracketed(start: Decimal, readings: Readings, tried: set[Decimal]) -> Iterator[Guess]:
    """Go on in the direction that takes the invariant further, and halve the gap once that overshoots."""
    passed = [v for v, result in readings.items() if result.verdict == "passed"]  # but harmed another invariant
    reach = {v: progress_of(result) for v, result in readings.items() if v not in passed}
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
    """Find a number of the assertion that changed between two runs, and one that it is compared with."""
    old, new = (evaluated(ASIDE.sub("", stable_message(result))).split("\n") for result in (before, after))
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
