"""The views of single events. A view copies its event's fields and adds what renderers would otherwise derive.

An event that needs nothing added is its own view. Named tuples cost a green run less to import than dataclasses.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from loopd.hidden import label
from loopd.reports import words
from loopd.results import Exchange, Verdict
from loopd.state import events as e
from loopd.state.record import Record

V = TypeVar("V", bound=NamedTuple)
FindingFilter = Callable[[e.Finding], e.Finding]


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
            label(self),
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


class JudgementView(NamedTuple):
    """Whether the loop kept a patch, and why."""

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
    """What became of a patch."""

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


EventView = (
    e.RunStarted
    | e.Noted
    | PassView
    | e.CulpritFound
    | BundleView
    | ProviderCallView
    | e.GuardRan
    | e.PatchTried
    | JudgementView
    | SettlementView
    | e.Ratcheted
    | e.ProposalSeen
)


class PatchView(NamedTuple):
    """All that is known of one patch by the end of the run."""

    attempt: e.PatchTried
    judgement: JudgementView | None
    settlement: SettlementView
    mends: frozenset[str]
    state: e.ProposalState | None  # None unless it was proposed

    @property
    def diff(self) -> str:
        return self.settlement.diff or self.attempt.diff

    @property
    def shared_diff(self) -> str:
        """Give the diff for a commit or a pull request, which must show none of the user's uncommitted lines."""
        on_head = self.attempt.diff_on_head
        return self.diff if on_head is None else self.settlement.diff or on_head


def unfiltered(finding: e.Finding) -> e.Finding:
    return finding


def of_event(
    event: e.Event, patches: Sequence[PatchView] = (), withhold: FindingFilter = unfiltered
) -> EventView | None:
    """Build the view of one event, as a live report needs it. Progress and the run's end are not steps."""
    match event:
        case e.Verified():
            return _copy(PassView, event, invariants=invariants_of(event.findings, withhold))
        case e.BundleBuilt():
            return _copy(BundleView, event, failures=invariants_of(event.failures, withhold))
        case e.PatchSettled():
            patch = next((patch for patch in patches if patch.attempt.number == event.number), None)
            return _settlement(event, patch.attempt, patch.judgement) if patch else _settlement(event, None, None)
        case e.ProviderTried():
            return _copy(ProviderCallView, event)
        case e.PatchJudged():
            return _copy(JudgementView, event)
        case e.ProposalSeen():
            return event
        case e.RunStarted() | e.Noted() | e.CulpritFound() | e.GuardRan() | e.PatchTried() | e.Ratcheted():
            return event
    return None


def patches_of(record: Record) -> Iterator[PatchView]:
    states = {patch.tried.number: record.state_of(patch) for patch in record.proposed}
    for patch in record.patches:
        judgement = _copy(JudgementView, patch.judged) if patch.judged else None
        settlement = _settlement(patch.settled, patch.tried, judgement)
        yield PatchView(patch.tried, judgement, settlement, patch.mends, states.get(patch.tried.number))


def _settlement(event: e.PatchSettled, attempt: e.PatchTried | None, judgement: JudgementView | None) -> SettlementView:
    return _copy(
        SettlementView,
        event,
        new_reason="" if judgement and judgement.reason == event.reason else event.reason,
        new_diff=event.diff if event.diff and attempt and event.diff != attempt.diff else "",
    )


def invariants_of(findings: Iterable[e.Finding], withhold: FindingFilter) -> tuple[InvariantView, ...]:
    return tuple(_invariant(withhold(finding)) for finding in findings)


def _invariant(finding: e.Finding) -> InvariantView:
    suspects = tuple(_copy(SuspectView, suspect, place=words.place(suspect)) for suspect in finding.suspects)
    return _copy(InvariantView, finding, suspects=suspects)


def _copy(kind: type[V], source: e.Value, **derived: object) -> V:
    return kind._make(derived[name] if name in derived else getattr(source, name) for name in kind._fields)
