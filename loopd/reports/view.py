"""The view model holds a run as frozen values, with all that is derived from its events. Renderers only format it.

A field that has the name of a field of its event is copied from that event. The values are named tuples, since a
green run imports this module and they cost far less to define than dataclasses.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from loopd.reports import words
from loopd.results import Exchange, Verdict
from loopd.state import events as e
from loopd.state.record import Record

V = TypeVar("V", bound=NamedTuple)
FindingFilter = Callable[[e.Finding], e.Finding]

_WORST_FIRST = ("failed", "timeout", "infra", "flaky", "skipped", "passed")


class SuspectView(NamedTuple):
    file: str
    start_line: int
    end_line: int
    why: str
    place: str  # the file and its lines, as one word


class InvariantView(NamedTuple):
    id: str
    verdict: Verdict
    message: str
    seconds: float
    blocking: bool
    hidden: bool
    file: str | None
    line: int | None
    pass_rate: tuple[int, int] | None
    exchanges: tuple[Exchange, ...]
    suspects: tuple[SuspectView, ...]
    intermittent: e.Counts | None
    known: bool

    @property
    def qualifiers(self) -> str:
        """Give the counts and flags that follow its name in every report for people."""
        both = self.intermittent
        flags = [
            both and f"intermittent: failed {both.failed} of {both.failed + both.passed}",
            self.pass_rate and f"passed {self.pass_rate[0]} of {self.pass_rate[1]}",
            "known" if self.known else not self.blocking and "non-blocking",
            self.hidden and "hidden",
        ]
        listed = ", ".join(flag for flag in flags if flag)
        return f" ({listed})" if listed else ""

    @property
    def blocks(self) -> bool:
        """Decide whether this verdict keeps the run from being green."""
        return self.blocking and self.verdict in ("failed", "infra", "timeout")

    @property
    def is_notable(self) -> bool:
        """Decide whether a summary names it, instead of only counting it."""
        return self.verdict != "passed" or bool(self.pass_rate)


class StartView(NamedTuple):
    at: float
    run_id: str
    command: str
    trigger: str
    head: str | None
    branch: str | None
    target: str
    selection: str
    other_target: bool


class NoteView(NamedTuple):
    topic: str
    text: str


class PassView(NamedTuple):
    stage: str
    commit: str | None
    seconds: float
    invariants: tuple[InvariantView, ...]

    @property
    def title(self) -> str:
        return words.STAGES.get(self.stage, self.stage)

    @property
    def tally(self) -> str:
        return words.tally(self.invariants)

    @property
    def verdict(self) -> Verdict:
        """Sum the pass up. One in which nothing passed has proved nothing."""
        verdicts = {invariant.verdict for invariant in self.invariants}
        if "failed" in verdicts:
            return "failed"
        return "infra" if verdicts & {"infra", "timeout"} or "passed" not in verdicts else "passed"


class CulpritView(NamedTuple):
    invariants: tuple[str, ...]
    commit: str | None  # None for uncommitted work
    subject: str
    diff: str
    steps: int
    seconds: float


class BundleView(NamedTuple):
    iteration: int  # 0 when the failures are only explained
    path: str
    seconds: float
    failures: tuple[InvariantView, ...]

    @property
    def suspects(self) -> tuple[SuspectView, ...]:
        return self.failures[0].suspects if self.failures else ()


class ProviderCallView(NamedTuple):
    provider: str
    model: str
    result: str
    reason: str
    seconds: float
    input_tokens: int
    output_tokens: int
    cost: float | None

    @property
    def wording(self) -> str:
        return words.RESULTS[self.result]

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def spent(self) -> str:
        tokens = f", {self.input_tokens:,} + {self.output_tokens:,} tokens" if self.tokens else ""
        return f"{self.seconds:.1f} s{tokens}"


class GuardView(NamedTuple):
    guard: str
    action: str
    reason: str


class AttemptView(NamedTuple):
    """This is a patch as it was tried."""

    number: int
    iteration: int
    provider: str
    strategy: str
    invariants: tuple[str, ...]
    files: tuple[str, ...]
    message: str
    reasoning: str
    diff: str


class JudgementView(NamedTuple):
    """This says whether the loop kept a patch, and why."""

    number: int
    kept: bool
    reason: str
    evidence: e.PatchEvidence | None
    changes: tuple[e.ChangedReply, ...] | None  # None if the replies were not compared
    unreached: tuple[e.Unreached, ...]

    @property
    def proof(self) -> str:
        if not (it := self.evidence):
            return ""
        without = f"failed {it.failed_without} of {it.runs_without} without the patch"
        return f"{without}, and passed {it.passed_with} of {it.runs_with} with it"


class SettlementView(NamedTuple):
    """This says what became of a patch."""

    number: int
    status: e.PatchStatus
    commit: str | None
    reason: str
    verified: bool
    diff: str | None
    new_reason: str  # the reason, unless the judgement has given it already
    new_diff: str  # the diff, if a hook made it differ from the one that was tried

    @property
    def proof(self) -> str:
        """Say whether a proposal was verified. Any other status needs no such word."""
        if self.status != "proposed":
            return ""
        return "verified" if self.verified else "not verified"


class RatchetView(NamedTuple):
    id: str
    change: str

    @property
    def wording(self) -> str:
        return words.RATCHET[self.change]


EventView = (
    StartView
    | NoteView
    | PassView
    | CulpritView
    | BundleView
    | ProviderCallView
    | GuardView
    | AttemptView
    | JudgementView
    | SettlementView
    | RatchetView
)


class PatchView(NamedTuple):
    """This is all that is known of one patch by the end of the run."""

    attempt: AttemptView
    judgement: JudgementView | None
    settlement: SettlementView

    @property
    def diff(self) -> str:
        return self.settlement.diff or self.attempt.diff


class StepView(NamedTuple):
    at: float
    elapsed: float  # seconds since the run began
    event: EventView


class SectionView(NamedTuple):
    """A section is one phase of the run: the first verdicts, an iteration, or landing."""

    title: str
    steps: tuple[StepView, ...]


class IterationView(NamedTuple):
    """This is the work on one bundle. An iteration has one bundle for each group of failures."""

    at: float
    bundle: BundleView
    group: int
    culprits: tuple[CulpritView, ...]
    work: tuple[EventView, ...]
    seconds: float
    tokens: int

    @property
    def title(self) -> str:
        name = f"Iteration {self.bundle.iteration}" if self.bundle.iteration else "Evidence"
        return f"{name}, group {self.group}" if self.group > 1 else name


class RunView(NamedTuple):
    start: StartView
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

    def all(self, kind: type[V]) -> list[V]:
        return [step.event for step in self.steps if isinstance(step.event, kind)]

    def patch(self, number: int) -> PatchView:
        return next(patch for patch in self.patches if patch.attempt.number == number)

    @property
    def tally(self) -> str:
        return words.tally(self.invariants)

    @property
    def apply_command(self) -> str:
        return f"loopd apply {self.start.run_id}"

    @property
    def proposal_waits(self) -> bool:
        proposed = any(patch.settlement.status == "proposed" for patch in self.patches)
        return bool(self.proposal_branch) and proposed and not self.closed

    @property
    def afterwards(self) -> list[str]:
        """Say what has become of its patches since the run ended."""
        later = {each.number: each for each in self._settled_later}
        said = [
            f"Patch {number} has since been {words.AFTERWARDS[each.status]}"
            + (f", as {each.commit[:12]}." if each.commit else ".")
            for number, each in later.items()
        ]
        return said or ([words.CLOSED[self.closed]] if self.closed else [])

    @property
    def for_review(self) -> list[PatchView]:
        """List the patches that a reviewer decides on, which are all but those that the loop itself turned down."""
        later = {each.number for each in self._settled_later}
        return [each for each in self.patches if each.settlement.status != "reverted" or each.attempt.number in later]

    @property
    def culprits(self) -> list[CulpritView]:
        """List each culprit once, though several groups of failures may have led to it."""
        return list({culprit.commit: culprit for culprit in self.all(CulpritView)}.values())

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
                case StartView():
                    continue
                case CulpritView():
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
    def work_without_bundle(self) -> list[EventView]:
        """List the work on patches that no bundle led to, as when `loopd apply` tries an earlier run's."""
        return [step.event for step in _split_at_bundles(self.steps)[0] if _is_work(step.event)]

    @property
    def iterations(self) -> list[IterationView]:
        parts = _split_at_bundles(self.steps)
        found: list[IterationView] = []
        for bundle, before, (opening, *rest) in zip(self.all(BundleView), parts, parts[1:], strict=False):
            work = [step for step in rest if _is_work(step.event)]
            found.append(
                IterationView(
                    at=opening.at,
                    bundle=bundle,
                    group=found[-1].group + 1 if found and found[-1].bundle.iteration == bundle.iteration else 1,
                    culprits=tuple(step.event for step in before if isinstance(step.event, CulpritView)),
                    work=tuple(step.event for step in work),
                    seconds=[opening, *work][-1].at - opening.at + bundle.seconds,
                    tokens=sum(step.event.tokens for step in work if isinstance(step.event, ProviderCallView)),
                )
            )
        return found


_COPIED: dict[type[e.Event], type[EventView]] = {
    e.RunStarted: StartView,
    e.Noted: NoteView,
    e.CulpritFound: CulpritView,
    e.ProviderTried: ProviderCallView,
    e.GuardRan: GuardView,
    e.PatchTried: AttemptView,
    e.PatchJudged: JudgementView,
    e.Ratcheted: RatchetView,
}


def _unfiltered(finding: e.Finding) -> e.Finding:
    return finding


def of_run(record: Record, withhold: FindingFilter = _unfiltered) -> RunView:
    """Build the view of a run, finished or not. Every finding passes through `withhold` first."""
    start, end = record.start, record.end
    patches = tuple(_patches(record))
    steps = (
        StepView(event.at, event.at - start.at, shown)
        for event in record.events
        if (shown := of_event(event, patches, withhold))
    )
    return RunView(
        start=_copy(StartView, start),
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
        invariants=_invariants(end.findings, withhold),
        patches=patches,
        steps=tuple(steps),
        uncommitted=bool(record.all(e.UncommittedSeen)),
        closed=record.closed,
    )


def of_event(
    event: e.Event, patches: Sequence[PatchView] = (), withhold: FindingFilter = _unfiltered
) -> EventView | None:
    """Build the view of one event, as a live report needs it. Progress and the run's end are not steps."""
    match event:
        case e.Verified():
            return _copy(PassView, event, invariants=_invariants(event.findings, withhold))
        case e.BundleBuilt():
            return _copy(BundleView, event, failures=_invariants(event.failures, withhold))
        case e.PatchSettled():
            patch = next((patch for patch in patches if patch.attempt.number == event.number), None)
            return _settlement(event, patch.attempt, patch.judgement) if patch else _settlement(event, None, None)
    kind = _COPIED.get(type(event))
    return _copy(kind, event) if kind else None


def _patches(record: Record) -> Iterator[PatchView]:
    for patch in record.patches:
        attempt = _copy(AttemptView, patch.tried)
        judgement = _copy(JudgementView, patch.judged) if patch.judged else None
        yield PatchView(attempt, judgement, _settlement(patch.settled, attempt, judgement))


def _settlement(event: e.PatchSettled, attempt: AttemptView | None, judgement: JudgementView | None) -> SettlementView:
    return _copy(
        SettlementView,
        event,
        new_reason="" if judgement and judgement.reason == event.reason else event.reason,
        new_diff=event.diff if event.diff and attempt and event.diff != attempt.diff else "",
    )


def _invariants(findings: Iterable[e.Finding], withhold: FindingFilter) -> tuple[InvariantView, ...]:
    return tuple(_invariant(withhold(finding)) for finding in findings)


def _invariant(finding: e.Finding) -> InvariantView:
    suspects = tuple(_copy(SuspectView, suspect, place=words.place(suspect)) for suspect in finding.suspects)
    return _copy(InvariantView, finding, suspects=suspects)


def _copy(kind: type[V], source: e.Value, **derived: object) -> V:
    return kind._make(derived[name] if name in derived else getattr(source, name) for name in kind._fields)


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
    match event:
        case GuardView(action="allowed") | PassView(stage="patch"):
            return True
    return isinstance(event, ProviderCallView | AttemptView | JudgementView)
