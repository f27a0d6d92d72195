"""Collect the numbers and strings in a failure, which search tries as right values."""

import re
from dataclasses import dataclass
from decimal import Decimal
from urllib.parse import unquote, urlsplit

from loopd.fixers.trials import VOLATILE, stable_message
from loopd.locate.bundle import Bundle

NUMBER = re.compile(r"(?<![\w.])-?\d{1,15}(?:\.\d{1,20})?(?:e-?\d\d?)?(?![\w]|\.\d)")
STRING = re.compile(r"""(?<!\w)b?(?:'([^'\n]{0,120})'|"([^"\n]{0,120})")""")
# pytest's account of where each value came from, and the test's own line, hold values that nobody compared.
ASIDE = re.compile(r"^(?: *\+ +(?:where|and) |> ).*\n?", re.MULTILINE)
MAX_TEXT_CHARS = 4000


@dataclass(frozen=True)
class ObservedValues:
    asserted: tuple[Decimal, ...]  # the numbers in the assertion
    numbers: tuple[Decimal, ...]  # those in the exchanges and the tests
    asserted_strings: tuple[str, ...]
    strings: tuple[str, ...]


def observed_in(bundle: Bundle) -> ObservedValues:
    asserted = "\n".join(ASIDE.sub("", stable_message(failure)[:MAX_TEXT_CHARS]) for failure in bundle.failures)
    exchanges = [
        VOLATILE.sub("", part[:MAX_TEXT_CHARS])
        for failure in bundle.failures
        for exchange in reversed(failure.exchanges)
        for part in (unquote(" ".join(urlsplit(exchange.url)[2:4])), exchange.request_body, exchange.response_body)
    ]
    around = "\n".join([*exchanges[:3], *(test.text for test in bundle.tests), *exchanges[3:]])
    return ObservedValues(
        asserted=_numbers(asserted)[:12],
        numbers=_numbers(around)[:40],
        asserted_strings=_strings(asserted)[:20],
        strings=_strings(around)[:200],
    )


def _numbers(text: str) -> tuple[Decimal, ...]:
    # Twelve digits drop the noise of binary fractions.
    found = (f"{float(number):.12g}" if "." in number else number for number in NUMBER.findall(text))
    return tuple(dict.fromkeys(map(Decimal, found)))


def _strings(text: str) -> tuple[str, ...]:
    found = (single or double for single, double in STRING.findall(text))
    return tuple(dict.fromkeys(string for string in found if "redacted" not in string.lower()))
