"""Tell a patch that fits only the visible cases from a correct one beside a second fault. This runs nothing."""

import re
from collections.abc import Collection
from typing import Literal

from loopd.trace.coverage import EVERY_INVARIANT, Coverage, Lines

_BRANCH = re.compile(r"\b(?:if|elif|unless|case|when|and|or)\b|\?|&&|\|\||\.get\(|\{.*:.*\}\[")


def runners_of(changed: Lines, coverage: Coverage | None) -> frozenset[str] | None:
    """Name the invariants that run these lines. Give None if that is unknown, as it is for a constant."""
    ran = coverage.lines if coverage else {}
    found = frozenset(
        invariant
        for invariant, lines in ran.items()
        if any(numbers & lines.get(file, frozenset()) for file, numbers in changed.items())
    )
    return None if not found or EVERY_INVARIANT in found else found


def why_it_still_fails(
    hidden: str, diff: str, changed: Lines, coverage: Coverage | None, passing: Collection[str], has_company: bool
) -> Literal["second fault", "unsure", "overfitted"]:
    """Explain a hidden invariant that still fails, although a visible one with the same top suspect is mended.

    `has_company` says that a visible invariant with that suspect still fails too.
    """
    runners = runners_of(changed, coverage)
    if runners is not None and hidden not in runners:
        return "second fault"
    if _adds_a_branch(diff):  # which is how a patch answers one input and leaves the others as they were
        return "overfitted"
    ran = coverage.lines if coverage else {}
    own_lines = any(
        numbers.difference(*(ran[other].get(file, ()) for other in passing if other in ran))
        for file, numbers in ran.get(hidden, {}).items()
    )
    return "unsure" if has_company or own_lines else "overfitted"


def _adds_a_branch(diff: str) -> bool:
    def branches(sign: str) -> int:
        return sum(len(_BRANCH.findall(line)) for line in diff.split("\n") if line.startswith(sign))

    return branches("+") > branches("-")
