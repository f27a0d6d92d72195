"""Derive each invariant's verdict from every pass on one version of the code. This runs nothing."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from loopd.results import BEFORE, Result, Results

FAILURES = ("failed", "timeout")


class Observation(NamedTuple):
    """What one pass saw."""

    results: Results
    whole: bool = True  # it ran all the selected invariants, and not only some
    only: frozenset[str] = frozenset()  # those that it was asked to run by themselves


def judge(observations: Sequence[Observation]) -> Results:
    """Give one result for each invariant that was ever seen. They are all green only if one whole pass held."""
    seen: dict[str, list[Result]] = defaultdict(list)
    for observation in observations:
        for result in observation.results:
            seen[result.id].append(result)
    if len(seen) > 1 and not any(result.id == BEFORE for result in observations[-1].results):
        seen.pop(BEFORE, None)  # it stood in for invariants that a later pass did run
    results = tuple(map(_weigh, seen.values()))
    blocking = [result for result in results if result.blocking]
    if any(result.verdict not in ("passed", "flaky", "skipped") for result in blocking):
        return results

    needed = {result.id for result in blocking if result.verdict != "skipped"}
    whole = [{r.id: r for r in each.results} for each in observations if each.whole]
    missed = [{each for each in needed if each not in one or one[each].verdict != "passed"} for one in whole]
    if not all(missed):
        return results
    unproven = needed.intersection(set().union(*missed)) if whole else needed
    return tuple(_unproven(result, seen[result.id]) if result.id in unproven else result for result in results)


def _weigh(seen: Sequence[Result]) -> Result:
    passes = [result for result in seen if result.verdict == "passed"]
    failures = [result for result in seen if result.verdict in FAILURES]
    if not failures:
        return (passes or [result for result in seen if result.verdict == "infra"] or seen)[-1]
    failure = ([result for result in failures if result.verdict == "failed"] or failures)[-1]
    if passes:
        is_flaky = len(failures) == 1 and len(passes) > 1
        return replace(failure, verdict="flaky" if is_flaky else failure.verdict, counts=(len(failures), len(passes)))
    if len(failures) == 1 and seen[-1].verdict == "infra":  # so the failure is not confirmed
        return seen[-1]
    return failure


def _unproven(result: Result, seen: Sequence[Result]) -> Result:
    """Take back the pass of an invariant that never held together with all the others."""
    worst = next((each for each in reversed(seen) if each.verdict in (*FAILURES, "infra")), None)
    if worst:
        return replace(worst, counts=result.counts)
    return replace(result, verdict="infra", message="It passed, but never in one pass with all the others.")
