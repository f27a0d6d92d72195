"""The view of a whole run: its steps, sections and iterations, derived once for every renderer."""

from collections.abc import Iterable, Mapping
from itertools import accumulate, chain
from typing import Any, NamedTuple, TypeVar

from loopd.reports import next_steps, words
from loopd.reports.event_view import (
    BundleView,
    EventView,
    FindingFilter,
    InvariantView,
    PassView,
    PatchView,
    ProviderCallView,
    SettlementView,
    invariants_of,
    of_event,
    patches_of,
    unfiltered,
)
from loopd.state import events as e
from loopd.state.record import Record

V = TypeVar("V")

_WORST_FIRST = ("failed", "timeout", "infra", "flaky", "skipped", "passed")


class StepView(NamedTuple):
    at: float
    elapsed: float  # seconds since the run began
    event: EventView


class SectionView(NamedTuple):
    """One phase of the run: the first verdicts, an iteration, or landing."""

    title: str
    steps: tuple[StepView, ...]


class IterationView(NamedTuple):
    """The work on one bundle. An iteration has one bundle for each group of failures."""

    bundle: BundleView
    group: int
    work: tuple[EventView, ...]

    @property
    def title(self) -> str:
        name = f"Iteration {self.bundle.iteration}" if self.bundle.iteration else "Evidence"
        return f"{name}, group {self.group}" if self.group > 1 else name


class RunView(NamedTuple):
    start: e.RunStarted
    outcome: e.Outcome
    message: str
    exit_code: int
    has_ended: bool
    ended_at: float
    seconds: float
    proposal_branch: str | None
    iteration_count: int
    usage: Mapping[str, Any]
    totals: str
    invariants: tuple[InvariantView, ...]  # as the run left them
    patches: tuple[PatchView, ...]
    steps: tuple[StepView, ...]
    uncommitted: bool
    closed: str | None  # how its proposal was closed
    proposal_state: e.ProposalState | None  # None if it proposed nothing
    earlier_proposals: tuple[e.ProposalSeen, ...]
    next: next_steps.Steps
    routes: e.RouteCount | None

    def all(self, kind: type[V]) -> list[V]:
        return [step.event for step in self.steps if isinstance(step.event, kind)]

    def patch(self, number: int) -> PatchView:
        return next(patch for patch in self.patches if patch.attempt.number == number)

    @property
    def tally(self) -> str:
        return words.tally(self.invariants)

    @property
    def proposal_waits(self) -> bool:
        return self.proposal_state == "waiting"

    @property
    def broken(self) -> list[InvariantView]:
        """List the failures that the run met before any patch for them, each as it was first seen."""
        passes = [each.invariants for each in self.all(PassView) if each.stage != "last-green"]
        first: dict[str, InvariantView] = {}
        for each in chain(*passes[:1], *(bundle.failures for bundle in self.all(BundleView))):
            if each.verdict in ("failed", "timeout"):
                first.setdefault(each.id, each)
        return list(first.values())

    def mended_by(self, patch: PatchView) -> list[InvariantView]:
        """List the invariants that a patch mends, each with its failure."""
        return [each for each in self.broken if each.id in patch.mends]

    @property
    def afterwards(self) -> list[str]:
        """Say what has become of its patches since the run ended."""
        later = {each.number: each for each in self._settled_later}
        said = [
            f"Patch {number} has since been {words.AFTERWARDS[each.status]}"
            + (f", as {each.commit[:12]}." if each.commit else ".")
            for number, each in later.items()
        ]
        state = self.proposal_state
        return said or ([f"The proposal {words.PROPOSAL_STATES[state]}."] if self.closed and state else [])

    @property
    def for_review(self) -> list[PatchView]:
        """List the patches for a reviewer: all except those that the loop itself rejected."""
        later = {each.number for each in self._settled_later}
        return [each for each in self.patches if each.settlement.status != "reverted" or each.attempt.number in later]

    @property
    def culprits(self) -> list[e.CulpritFound]:
        """List each culprit once, though several groups of failures may have led to it."""
        return list({culprit.commit: culprit for culprit in self.all(e.CulpritFound)}.values())

    @property
    def _settled_later(self) -> list[SettlementView]:
        later = (step.event for step in self.steps if self.has_ended and step.at > self.ended_at)
        return [event for event in later if isinstance(event, SettlementView)]

    @property
    def notable(self) -> list[InvariantView]:
        return [invariant for invariant in self.invariants if invariant.is_notable]

    @property
    def worst_first(self) -> list[InvariantView]:
        return sorted(self.notable, key=lambda each: (not each.blocking, _WORST_FIRST.index(each.verdict)))

    @property
    def mended(self) -> set[str]:
        """Name the invariants that failed in the first pass and passed in the end."""
        failed = {each.id for first in self.all(PassView)[:1] for each in first.invariants if each.verdict == "failed"}
        return {each.id for each in self.invariants if each.verdict == "passed" and each.id in failed}

    @property
    def sections(self) -> list[SectionView]:
        """Divide all the steps among the run's phases."""
        sections: list[tuple[str, list[StepView]]] = [("Verdicts", [])]
        culprits: list[StepView] = []
        titles = (each.title for each in self.iterations)
        for step in self.steps:
            match step.event:
                case e.RunStarted():
                    continue
                case e.CulpritFound():
                    culprits.append(step)  # found while the next bundle is being built
                    continue
                case BundleView():
                    sections.append((next(titles), []))
                case SettlementView(status="landed" | "proposed" | "applied") | PassView(stage="landing"):
                    if sections[-1][0] != "Landing":
                        sections.append(("Landing", []))
            sections[-1][1].extend([*culprits, step])
            culprits.clear()
        sections[-1][1].extend(culprits)
        return [SectionView(title, tuple(steps)) for title, steps in sections if steps]

    @property
    def iterations(self) -> list[IterationView]:
        found: list[IterationView] = []
        for bundle, steps in zip(self.all(BundleView), _split_at_bundles(self.steps)[1:], strict=True):
            group = found[-1].group + 1 if found and found[-1].bundle.iteration == bundle.iteration else 1
            found.append(IterationView(bundle, group, tuple(step.event for step in steps if _is_work(step.event))))
        return found


def of_run(record: Record, withhold: FindingFilter = unfiltered) -> RunView:
    """Build the view of a run, finished or not. Every finding passes through `withhold` first."""
    start, end = record.start, record.end
    patches = tuple(patches_of(record))
    # Earlier releases stored the patches of `apply` and `revert` with the times of the run that wrote them.
    times = accumulate((event.at for event in record.events), max)
    steps = (
        StepView(at, at - start.at, shown)
        for at, event in zip(times, record.events, strict=True)
        if (shown := of_event(event, patches, withhold))
    )
    return RunView(
        start=start,
        outcome=end.outcome,
        message=end.message,
        exit_code=record.exit_code,
        has_ended=record.has_ended,
        ended_at=end.at,
        seconds=record.seconds,
        proposal_branch=end.branch,
        iteration_count=record.iterations,
        usage=record.usage,
        totals=words.totals(record),
        invariants=invariants_of(end.findings, withhold),
        patches=patches,
        steps=tuple(steps),
        uncommitted=bool(record.all(e.UncommittedSeen)),
        closed=record.closed,
        proposal_state=record.proposal_state,
        earlier_proposals=tuple(record.earlier_proposals),
        next=next_steps.with_flags(next_steps.after_run(record), start.config_flag),
        routes=end.routes,
    )


def _split_at_bundles(steps: Iterable[StepView]) -> list[list[StepView]]:
    """Begin a new part at each bundle. The first part is what came before any."""
    parts: list[list[StepView]] = [[]]
    for step in steps:
        if isinstance(step.event, BundleView):
            parts.append([])
        parts[-1].append(step)
    return parts


def _is_work(event: EventView) -> bool:
    """Decide whether this is a part of finding and judging a patch that a reviewer should see."""
    is_allowed = isinstance(event, e.GuardRan) and event.action == "allowed"
    return is_allowed or isinstance(event, ProviderCallView | e.PatchTried)
