"""Edits that change a number: by a common slip, or to a value that the failure shows."""

import re
from collections.abc import Iterator
from decimal import Decimal

from loopd.fixers.search.candidates import Candidate
from loopd.fixers.search.observed import ObservedValues
from loopd.languages.sites import Span, label_before

MAX_RATIO = 12  # a value from the failure that is further off is about something else
MAX_SEEN_VALUES = 4

Guess = tuple[Decimal, float]  # a value and its prior


def value_of(literal: str) -> Decimal | None:
    plain = literal.replace("_", "").lower()
    if re.fullmatch(r"0x[0-9a-f]{1,16}", plain):
        return Decimal(int(plain, 16))
    return Decimal(plain) if re.fullmatch(r"-?(?:[1-9]\d{0,19}|0|\d*\.\d{0,15})(?:e[-+]?\d)?", plain) else None


def number_edits(text: str, span: Span, observed: ObservedValues) -> Iterator[Candidate]:
    literal = span.of(text)
    if (old := value_of(literal)) is None:
        return
    places = max(_places(old), int("." in literal))
    priors: dict[Decimal, float] = {}
    for value, prior in (*_slips(old), *_seen(old, observed.asserted, 0.5), *_seen(old, observed.numbers, 0.15)):
        if value != old and (places or value == value.to_integral_value()):
            priors[value] = priors.get(value, 0) + prior
    label = label_before(text, span.start)
    for value, prior in priors.items():
        new = _spelt_like(literal, value, places)
        yield Candidate(((span, new),), f"Set {label} to {new}" if label else f"Change {literal} to {new}", prior)


def _slips(old: Decimal) -> list[Guess]:
    step = Decimal(1).scaleb(-_places(old))
    near = 0.6 if step == 1 and abs(old) <= 10 else 0.25
    return [
        *((old + step, near), (old - step, near), (old + 2 * step, near / 4), (old - 2 * step, near / 4)),
        *((old * 10, 0.1), (old / 10, 0.1), (old * 2, 0.1), (old / 2, 0.1), (-old, 0.06)),
        *((Decimal(0), 0.06), (Decimal(1), 0.06)),
    ]


def _seen(old: Decimal, numbers: tuple[Decimal, ...], prior: float) -> list[Guess]:
    """Pick those of the numbers that are closest to the old value."""
    alike = [new for new in numbers if old and new != old and 1 / Decimal(MAX_RATIO) <= new / old <= MAX_RATIO]
    closest = sorted(alike, key=lambda new: abs(new - old))[:MAX_SEEN_VALUES]
    return [(new, prior / rank) for rank, new in enumerate(closest, 1)]


def _places(value: Decimal) -> int:
    return max(0, -int(value.as_tuple().exponent))


def _spelt_like(literal: str, value: Decimal, places: int) -> str:
    if literal.lower().startswith("0x"):
        return f"{int(value):#x}" if literal[2:] == literal[2:].lower() else f"{int(value):#X}".replace("X", "x")
    if places:
        return f"{value + 0:.{max(places, _places(value.normalize()))}f}"  # adding 0 drops the sign of -0
    return f"{int(value):_}" if "_" in literal else str(int(value))
