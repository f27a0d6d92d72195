"""Recognise a failure that was seen before, though its message holds ports, ids or times."""

import hashlib
import re
from collections.abc import Sequence
from typing import NamedTuple

from loopd.state.events import Finding

MAX_CHARS = 4000
_VOLATILE = re.compile(
    r"\d+(?:[-:/.]\d+)+\w*"  # dates, times, addresses, durations
    r"|\b(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun), \d+ \w+"
    r"|datetime\([^)]*"
    r"|(?<![\w-])(?=[\w-]*\d)[\w-]{4,}"  # ports and ids
)
_VALUES = re.compile(r"'[^'\n]*'|\"[^\"\n]*\"|(?<![\w.-])(?=[\w.-]*\d)[\w.-]+")


class FailureFingerprint(NamedTuple):
    """A fingerprint holds digests of one failure, from the most exact to the least."""

    wording: str  # without what looks volatile
    shape: str  # of the first line, without any number or string
    invariant: str


def fingerprint(finding: Finding) -> FailureFingerprint:
    message = finding.message[:MAX_CHARS]
    texts = _VOLATILE.sub("#", message), _VALUES.sub("#", message.partition("\n")[0]), ""
    return FailureFingerprint(*(_digest(f"{level} {finding.id} {text}") for level, text in enumerate(texts)))


def common_digest(sightings: Sequence[Finding]) -> str:
    """Give the most exact digest that these share. What differs between runs of the same code is volatile."""
    first, *others = map(fingerprint, sightings)
    return next(digest for digest in first if all(digest in other for other in others))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
