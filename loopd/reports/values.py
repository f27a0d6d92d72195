"""The results of the commands, as values for the renderers. None of them holds a secret."""

from collections.abc import Collection, Mapping, Sequence
from typing import Literal, NamedTuple, Self

from loopd.errors import UserError
from loopd.reports import words
from loopd.reports.next_steps import Steps
from loopd.reports.run_list import RunList
from loopd.reports.status import Status
from loopd.reports.view import RunView
from loopd.state.events import ChangedReply, Unreached
from loopd.state.record import Record
from loopd.text import count


class RunTrace(NamedTuple):
    """A past run with every step, for `loopd show`."""

    record: Record
    now: RunView  # with its proposal as it stands, and the steps that help now


class BaselineReport(NamedTuple):
    record: Record
    file: str
    known: int


class Dismissal(NamedTuple):
    run_id: str
    next: Steps


class DiffReport(NamedTuple):
    ref: str  # the old version's commit
    changes: tuple[ChangedReply, ...] = ()
    unreached: tuple[Unreached, ...] = ()
    untraced: tuple[str, ...] = ()
    requests: int = 0
    notes: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()  # why it may have missed a change
    partial: bool = False
    signal: int | None = None
    kept: tuple[str, ...] = ()  # files of drafts

    @property
    def exit_code(self) -> int:
        return 128 + self.signal if self.signal else {"unchanged": 0, "changed": 1, "inconclusive": 3}[self.outcome]

    @property
    def outcome(self) -> str:
        return "changed" if self.changes else "inconclusive" if self.doubts else "unchanged"

    @property
    def message(self) -> str:
        return "\n".join(self.doubts)

    @property
    def totals(self) -> str:
        compared = f"{count(self.requests, 'request')} compared with {self.ref[:12]}"
        missed = f"; {count(len(self.unreached), 'changed file')} not wholly reached" if self.unreached else ""
        tally = "no change was seen" if self.outcome == "inconclusive" else words.change_tally(self.changes)
        return f"{tally}; {compared}{missed}{'; partial' * self.partial}"


class Survivor(NamedTuple):
    """A planted fault that no invariant noticed."""

    file: str
    line: int
    fault: str
    changes: tuple[ChangedReply, ...]


class StrengthReport(NamedTuple):
    caught: int
    survivors: Sequence[Survivor]
    unusable: int  # faults that stopped the start, or hung the pass
    untried: int  # for lack of time
    left_out: int  # invariants that do not pass on the code as it is

    @property
    def planted(self) -> int:
        return self.caught + len(self.survivors)


class Asked(NamedTuple):
    provider: str = ""  # empty if none was tried
    turns: int = 0
    invariants: int = 0
    faults_planted: int = 0
    faults_missed: int = 0  # by the suite, when the provider was told of them
    faults_caught: int = 0  # of those, by what it then wrote
    remarks: Sequence[str] = ()  # the provider's own words on routes and bugs, which nothing has checked
    stopped: str = ""  # why it ended before the provider had done

    def __str__(self) -> str:
        if not self.provider:
            return f"No provider was asked: {self.stopped}"
        text = f"{self.provider} wrote {count(self.invariants, 'invariant')} in {count(self.turns, 'turn')}."
        if self.faults_planted:
            caught = self.faults_planted - self.faults_missed + self.faults_caught
            text += f" The suite now catches {caught} of {count(self.faults_planted, 'planted fault')}."
        if self.invariants:
            text += " Read them with care: once kept, they run outside the sandbox."
        return f"{text} It stopped early: {self.stopped}" if self.stopped else text


class DraftReport(NamedTuple):
    document: str
    login: str
    may_write: bool
    files: Mapping[str, list[str]]  # each new file, with its tests
    already_there: int
    dropped: Mapping[str, str]  # each test, with the reason
    problems: Sequence[tuple[str, str]]  # each route, with what is wrong
    covered: Sequence[str]
    uncovered: Mapping[str, str]  # each route, with the reason
    uncalled: Collection[str]  # the uncovered routes that only a disposable target would allow
    framework: str = ""  # whose table of routes was read; without one, the number of routes is unknown
    login_problem: str = ""
    asked: Asked | None = None  # with --ask, what the provider added to the above

    @property
    def exit_code(self) -> int:
        return 1 if self.asked and self.asked.stopped and not self.asked.invariants else 0


class UpdateReport(NamedTuple):
    updated: Sequence[str]  # the drafts that were rewritten
    diffs: Mapping[str, str]  # by file
    left: Mapping[str, str]  # each draft that still fails, with the reason

    @property
    def exit_code(self) -> int:
        return 1 if self.left else 0


class SentenceReport(NamedTuple):
    file: str | None  # None unless the invariant was kept
    source: str
    verdict: str
    message: str
    fault: str

    @property
    def exit_code(self) -> int:
        return 0 if self.file else 1


class Check(NamedTuple):
    """One finding of `loopd doctor`."""

    name: str
    status: Literal["ok", "warning", "problem", "skipped"]
    message: str
    remedy: str = ""

    @classmethod
    def failed(cls, name: str, error: UserError) -> Self:
        return cls(name, "problem", error.problem, error.remedy)


class DoctorReport(NamedTuple):
    checks: Sequence[Check]
    busy: bool = False
    signal: int | None = None

    @property
    def outcome(self) -> str:
        if self.signal:
            return "interrupted"
        return "error" if any(c.status == "problem" for c in self.checks) else "busy" if self.busy else "ok"

    @property
    def exit_code(self) -> int:
        return 128 + self.signal if self.signal else {"ok": 0, "error": 2, "busy": 4}[self.outcome]


CommandResult = (
    Record
    | RunTrace
    | RunList
    | Status
    | BaselineReport
    | Dismissal
    | DiffReport
    | StrengthReport
    | DraftReport
    | UpdateReport
    | SentenceReport
    | DoctorReport
)
