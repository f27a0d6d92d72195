"""Edits to numbers. The failure suggests the first values, and each trial steers the next."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Decimal
from itertools import combinations, pairwise

from loopd.fixers.search.candidates import Candidate
from loopd.fixers.search.clues import Clues
from loopd.fixers.search.steering import Guess, bracketed, extrapolated
from loopd.fixers.search.syntax.sites import Site, Span, label_before
from loopd.fixers.trials import Outcome, differs
from loopd.results import Result

MOST_STEPS = 14
MAX_GROWTH = 10_000  # a far greater count or size could eat the machine's memory
STEERED = 3  # the prior of a value that trials point to


@dataclass(frozen=True)
class Turn(Candidate):
    dial: "Dial"
    value: Decimal


def value_of(literal: str) -> Decimal | None:
    plain = literal.replace("_", "").lower()
    if re.fullmatch(r"0x[0-9a-f]{1,16}", plain):
        return Decimal(int(plain, 16))
    return Decimal(plain) if re.fullmatch(r"-?(?:[1-9]\d{0,19}|0|\d*\.\d{0,15})(?:e[-+]?\d)?", plain) else None


def find_dials(text: str, site: Site, numbers: list[Site], clues: Clues) -> list["Dial"]:
    """The number by itself, and together with each nearby weight that shares a whole with it."""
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
    made = {value * factor for factor in factors if value not in (0, 1)} & (set(clues.asserted) - clues.written)
    # Weights that add up were most likely meant to.
    alone = Dial(text, (site.span,), clues, 0.15 if partners else 1, made)
    return [alone, *(Dial(text, (min(site.span, span), max(site.span, span)), clues, 1, set()) for span in partners)]


def _partners(text: str, weight: Span, near: dict[Span, Decimal]) -> list[Span]:
    """The other numbers of a run that adds up to 1 or 100, with no gap or end of a table between them."""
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


class Dial:
    """One number, or two whose sum is kept."""

    def __init__(self, text: str, spans: tuple[Span, ...], clues: Clues, weight: float, made: set[Decimal]) -> None:
        self.text = text
        self.spans = spans
        self.clues = clues
        self.weight = weight
        self.made = made  # the assertion's numbers that are this one times a neighbour
        literals = [span.of(text) for span in spans]
        values = [value_of(literal) or Decimal(0) for literal in literals]
        self.start, self.total = values[0], sum(values, Decimal(0))
        self.places = max(max(0, -int(value.as_tuple().exponent)) for value in values)
        self.whole = self.places == 0 and "." not in literals[0]
        self.unit = Decimal(1).scaleb(0 if self.whole else -max(self.places, 2 if abs(self.start) < 10 else 1))
        self.seen: dict[Decimal, Outcome] = {}
        self.steps = 0

    def openings(self) -> list[Turn]:
        guesses = self._shifts() if len(self.spans) > 1 else [*self._slips(), *self._hinted()]
        priors: dict[Decimal, float] = {}
        for value, prior in guesses:
            priors[value] = priors.get(value, 0) + prior  # hints that agree add up
        best = sorted(priors.items(), key=lambda guess: -guess[1])
        return [self.turn(value, prior * self.weight) for value, prior in best if self._can_be(value)][:12]

    def turn(self, value: Decimal, prior: float) -> Turn:
        pairs = zip(self.spans, (value, self.total - value), strict=False)
        changes = tuple((span, self._spell(number, span.of(self.text))) for span, number in pairs)
        labels = [label_before(self.text, span.start) for span in self.spans]
        moves = [
            f"{label} to {new}" if label else f"{span.of(self.text)} to {new}"
            for label, (span, new) in zip(labels, changes, strict=True)
        ]
        return Turn(changes, f"{'Set' if all(labels) else 'Change'} {' and '.join(moves)}", prior, self, value)

    def steer(self, value: Decimal, outcome: Outcome, baseline: Mapping[str, Result]) -> list[Turn]:
        """The values to try next, now that this one has not been the mend."""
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
        guesses = [(self._snapped(v), prior) for v, prior in bracketed(self.start, readings, {self.start, *self.seen})]
        if len(self.spans) > 1:  # a weight stays inside its whole
            guesses = [(min(max(v, self.unit), self.total - self.unit), prior) for v, prior in guesses]
        if value in readings:
            guesses += [self._rounded(v, prior / (1 + self.steps / 4)) for v, prior in extrapolated(value, readings)]
        fresh = [(v, prior) for v, prior in guesses if v not in self.seen and self._can_be(v)]
        return [self.turn(v, prior * STEERED * self.weight) for v, prior in fresh]

    def settle(self, value: Decimal, passes: Callable[[Turn], bool]) -> Turn:
        """Of the values that pass near this one, one that can be defended: seen in the failure, round, or inside."""
        known = {*self.clues.asserted, *self.clues.numbers} if len(self.spans) == 1 else set()
        if value in known or abs(value - self.start) <= self.unit:
            return self.turn(value, 0)

        def holds(other: Decimal) -> bool:
            return self._can_be(other) and passes(self.turn(other, 0))

        close = sorted((n for n in known if abs(n - value) <= abs(value) / 5), key=lambda n: abs(n - value))
        rounder = [n for n in (_significant(value, 1), _significant(value, 2)) if n != value and self._is_step(n)]
        if better := next(filter(holds, dict.fromkeys([*filter(self._is_step, close[:2]), *rounder])), None):
            return self.turn(better, 0)
        if value != _significant(value, 1):
            inward = [other for other in (value - self.unit, value + self.unit) if holds(other)]
            if len(inward) == 1 and holds(2 * inward[0] - value):
                value = inward[0]
        return self.turn(value, 0)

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
        for rank, (got, wanted) in enumerate(self.clues.compared):
            # Pairs come in both orders, and most tests put what they got first.
            trust = (0.5 if rank % 2 else 1) / (1 + rank // 2) * (0.1 if got in self.clues.written else 1)
            if got == start:
                yield wanted, trust * (3 if telling else 0.6)
                continue
            if got in self.made:
                scaled = _significant(start * wanted / got, 3)
                yield from ((value, trust * 2) for value in (scaled, wanted) if self._is_like(value))
            for value in (start + wanted - got, start * wanted / got if got else start):
                if value == _significant(value, 3) and self._is_like(value):
                    yield value, trust * 0.2
        for numbers, prior in ((self.clues.asserted, 0.25), (self.clues.numbers, 0.15)):
            alike = sorted((n for n in numbers if n != start and self._is_like(n)), key=lambda n: abs(n - start))
            for rank, number in enumerate(alike[:4]):
                share = prior / (1 + rank) * (1 if telling else 0.3)
                yield number, share
                if self.whole:  # a threshold may lie just beside an input
                    yield from ((number + side, share / 5) for side in (1, -1))

    def _rounded(self, exact: Decimal, prior: float) -> Guess:
        """A neat value is likely the very one. Any other is the edge of a range, so step over it."""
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
