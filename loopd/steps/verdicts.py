"""The verdicts on one version of the code, and what they add up to."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from loopd import hidden
from loopd.config.schema import Config
from loopd.probes.suite._loopd_suite.exchange import body_text
from loopd.results import NOTHING_SELECTED, START, Exchange, Result, Results, containers_of
from loopd.state.events import Counts, Finding, Outcome, Place
from loopd.steps.observations import FAILURES, Observation, judge
from loopd.trace.coverage import Coverage, combined
from loopd.traffic.calls import Call

if TYPE_CHECKING:
    from loopd.locate.bundle import Suspect


@dataclass(frozen=True, eq=False)
class Verdicts:
    results: Results
    commit: str | None = None  # None for the user's tree, before any snapshot
    coverage: Coverage | None = None
    obstacle: str = ""  # why no patch could be proven
    observations: tuple[Observation, ...] = ()  # every pass that the results rest on
    calls: Callable[[], tuple[Call, ...]] = tuple  # gives the traffic of the first pass, in order; parsed on demand
    later_calls: tuple[Callable[[], tuple[Call, ...]], ...] = ()  # the same for the last few whole passes
    untested: str = ""  # why the passes say nothing about the service

    @cached_property
    def by_id(self) -> dict[str, Result]:
        return {result.id: result for result in self.results}

    @cached_property
    def passing(self) -> frozenset[str]:
        return self.having("passed", "flaky")

    @cached_property
    def intermittent(self) -> frozenset[str]:
        return frozenset(result.id for result in self.results if result.counts)

    @cached_property
    def loaded(self) -> frozenset[str]:
        """Name the files, folders and suites in which something passed. Each might have been an `unloaded` result."""
        files = {each.partition("::")[0] for each in self.passing - {START}}
        return frozenset(container for file in files for container in containers_of(file)).difference(self.by_id)

    @property
    def replaced(self) -> frozenset[str]:
        """Name the parts of a runner that were found replaced in any pass."""
        return frozenset(name for each in self.observations for result in each.results for name in result.replaced)

    @property
    def unexplained(self) -> str:
        return max((result.unexplained for result in self.results), default="")

    @property
    def reported(self) -> Results:
        """Give the results for a report, in which a start that works is no invariant."""
        return tuple(r for r in self.results if r.id != START or r.verdict != "passed" or len(self.results) == 1)

    def including(self, *others: "Verdicts") -> "Verdicts":
        """Judge again, with more passes on the same code."""
        observations = self.observations + tuple(each for other in others for each in other.observations)
        # A pass without the proxy has fewer exchanges, or none.
        failures = (result for each in observations for result in each.results if result.verdict in FAILURES)
        recorded = {result.id: result.exchanges for result in sorted(failures, key=lambda each: len(each.exchanges))}
        results = tuple(
            replace(result, exchanges=recorded[result.id]) if result.id in recorded else result
            for result in judge(observations)
        )
        untested = max(each.untested for each in (self, *others))
        later = (*self.later_calls, *(each.calls for each in others if all(seen.whole for seen in each.observations)))
        return replace(self, results=results, observations=observations, untested=untested, later_calls=later[-2:])

    def having(self, *verdicts: str) -> frozenset[str]:
        return frozenset(result.id for result in self.results if result.verdict in verdicts)

    def verdict(self, invariant: str) -> str:
        return self.by_id[invariant].verdict if invariant in self.by_id else "missing"

    def differences(self, other: "Verdicts") -> frozenset[str]:
        return frozenset(each for each in {*self.by_id, *other.by_id} if self.verdict(each) != other.verdict(each))

    def failing(self, config: Config) -> frozenset[str]:
        """Name those that failed, but for the ones that the baseline knows."""
        timeouts = {each for each in self.having("timeout") if config.suite_of(each).fix_timeouts}
        return frozenset(each for each in self.having("failed") | timeouts if not self.by_id[each].known)

    def fixable(self, config: Config) -> Results:
        """List the failures that a fixer may be asked about."""
        failing = self.failing(config) - self.intermittent
        return hidden.visible(result for result in self.results if result.id in failing and result.blocking)

    def outcome(self, config: Config) -> Outcome:
        blocking = {result.verdict for result in self.results if result.blocking}
        if self.verdict(START) == "failed":
            return "error"
        flaky = (each for each in self.having("flaky") if self.by_id[each].blocking)
        if "failed" in blocking or any(config.suite_of(each).fail_on_flaky for each in flaky):
            return "red"
        is_unproven = blocking & {"infra", "timeout"} or not self.passing - {START} or self.untested or self.unexplained
        return "inconclusive" if is_unproven else "green"


def joined(parts: Sequence[Verdicts], commit: str | None) -> Verdicts:
    """Make one pass of what each suite found."""
    results = merged((), (result for each in parts for result in each.results))
    return Verdicts(
        tuple(result for result in results if result.id != NOTHING_SELECTED) or results,
        commit,
        combined([each.coverage for each in parts if each.coverage]),
        calls=lambda: tuple(call for each in parts for call in each.calls()),
        untested=max((each.untested for each in parts), default=""),
    )


def merged(results: Results, newer: Iterable[Result]) -> Results:
    return tuple({result.id: result for result in (*results, *newer)}.values())


def _for_the_record(exchange: Exchange) -> Exchange:
    """Shorten a reply that was kept long for the bundle."""
    return replace(exchange, response_body=body_text(exchange.response_body))


def finding(result: Result, suspects: "Sequence[Suspect]" = (), exchanges: bool = False) -> Finding:
    return Finding(
        id=result.id,
        verdict=result.verdict,
        message=result.message,
        seconds=round(result.ended - result.started, 3),
        blocking=result.blocking,
        hidden=result.hidden,
        file=result.location.file if result.location else None,
        line=result.location.line if result.location else None,
        pass_rate=result.pass_rate,
        intermittent=result.counts and Counts(failed=result.counts[0], passed=result.counts[1]),
        known=result.known,
        drafted=result.drafted,
        exchanges=tuple(map(_for_the_record, result.exchanges)) if exchanges and result.verdict != "passed" else (),
        suspects=tuple(Place(file=s.file, start_line=s.start_line, end_line=s.end_line, why=s.why) for s in suspects),
    )
