"""A failure holds numbers, strings and words, which search tries as right values."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal
from urllib.parse import unquote, urlsplit

from loopd.fixers.trials import VOLATILE, stable_message
from loopd.locate.bundle import Bundle
from loopd.results import Result

NUMBER = re.compile(r"(?<![\w.])-?\d{1,15}(?:\.\d{1,20})?(?:e-?\d\d?)?(?![\w]|\.\d)")
STRING = re.compile(r"""(?<!\w)b?(?:'([^'\n]{0,120})'|"([^"\n]{0,120})")""")
ARITHMETIC = re.compile(rf"\(({NUMBER.pattern}) ([-+*/]) ({NUMBER.pattern})\)")
# pytest's account of where each value came from, and the test's own line, hold numbers that nobody compared.
ASIDE = re.compile(r"^(?: *\+ +(?:where|and) |> ).*\n?", re.MULTILINE)
MAX_TEXT_CHARS = 4000

Topic = Literal["amount", "status", "other"]  # what an assertion finds wrong


@dataclass(frozen=True)
class ObservedValues:
    asserted: tuple[Decimal, ...]  # the numbers in the assertion
    compared: tuple[tuple[Decimal, Decimal], ...]  # those that stand side by side in it, in both orders
    written: frozenset[Decimal]  # those that the failing line of the test spells out, and so expects
    numbers: tuple[Decimal, ...]  # those in the exchanges and the tests
    topics: frozenset[Topic]
    asserted_strings: tuple[str, ...]
    strings: tuple[str, ...]
    blamed: frozenset[str]  # the names that an error message complains of
    words: frozenset[str]  # of the assertion


def observed_in(bundle: Bundle) -> ObservedValues:
    messages = [stable_message(failure)[:MAX_TEXT_CHARS] for failure in bundle.failures]
    assertions = [ASIDE.sub("", message) for message in messages]
    asserted = "\n".join(assertions)
    exchanges = [
        VOLATILE.sub("", part[:MAX_TEXT_CHARS])
        for failure in bundle.failures
        for exchange in reversed(failure.exchanges)
        for part in (unquote(" ".join(urlsplit(exchange.url)[2:4])), exchange.request_body, exchange.response_body)
    ]
    around = "\n".join([*exchanges[:3], *(test.text for test in bundle.tests), *exchanges[3:]])
    errors = "\n".join([asserted, *(failure.log[-MAX_TEXT_CHARS:] for failure in bundle.failures)])
    complaints = re.findall(r"\b(?:Key|Name|Attribute|Type|Reference|UnboundLocal)Error: (.*)", errors)
    lines = [line for assertion in assertions for line in (*assertion.split("\n"), assertion)]
    rows = [row for line in lines for row in (numbers_in(line), numbers_in(evaluated(line)))]
    pairs = [(row[i], row[j]) for row in rows for i, j in _neighbours(len(row)) if row[i] != row[j]]
    return ObservedValues(
        asserted=_first(numbers_in(asserted), 12),
        compared=tuple(dict.fromkeys(pair for a, b in pairs for pair in ((a, b), (b, a))))[:24],
        written=frozenset(numbers_in(" ".join(re.findall(r"^> .*", "\n".join(messages), re.MULTILINE)))),
        numbers=_first(numbers_in(around), 40),
        topics=frozenset(map(_topic, bundle.failures, assertions)),
        asserted_strings=tuple(dict.fromkeys(_strings(asserted)))[:20],
        strings=tuple(dict.fromkeys(_strings(around)))[:200],
        blamed=frozenset(re.findall(r"\w+", " ".join(complaints))),
        words=frozenset(re.findall(r"[A-Za-z_][\w-]*", asserted)),
    )


def numbers_in(text: str) -> list[Decimal]:
    # Twelve digits drop the noise of binary fractions.
    return [Decimal(f"{float(number):.12g}" if "." in number else number) for number in NUMBER.findall(text)]


def evaluated(text: str) -> str:
    """Work out the arithmetic in a text, so that `(3 / 4) < 1` becomes `0.75 < 1`."""

    def result(match: re.Match[str]) -> str:
        a, b = float(match[1]), float(match[3])
        return f"{ ({'+': a + b, '-': a - b, '*': a * b, '/': a / b if b else 0}[match[2]]):.10f}"

    count = 1
    while count:
        text, count = ARITHMETIC.subn(result, text)
    return text


def _topic(failure: Result, assertion: str) -> Topic:
    numbers = set(numbers_in(assertion))
    if any(exchange.status in numbers for exchange in failure.exchanges[-1:]):
        return "status"
    return (
        "amount"
        if not _strings(assertion) and any(number != number.to_integral_value() for number in numbers)
        else "other"
    )


def _neighbours(count: int) -> list[tuple[int, int]]:
    """Pair the numbers of a line. Two lists or objects that are compared have theirs half the line apart."""
    halves = [(i, i + count // 2) for i in range(count // 2)] if count % 2 == 0 else []
    return halves + [(i, i + 1) for i in range(min(count - 1, 4))]


def _first(numbers: Iterable[Decimal], most: int) -> tuple[Decimal, ...]:
    return tuple(dict.fromkeys(numbers))[:most]


def _strings(text: str) -> list[str]:
    return [single or double for single, double in STRING.findall(text) if "redacted" not in (single + double).lower()]
