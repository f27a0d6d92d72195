"""The events of a run. They are stored, so a field may be added, with a default, but never changed."""

import time
from collections.abc import Callable
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue

from loopd.results import Exchange, Verdict

FORMAT = 1

Outcome = Literal[
    "green", "fixed", "red", "proposed", "error", "inconclusive", "busy", "interrupted", "applied", "reverted"
]
PatchStatus = Literal["landed", "proposed", "reverted", "applied"]
ProposalState = Literal["waiting", "applied", "reverted", "dismissed", "unneeded", "inapplicable"]
Closing = Literal["dismissed", "merged", "unneeded", "inapplicable"]
ChangeKind = Literal["crash", "opened", "exposed", "status", "value"]  # the worst first


class Value(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Place(Value):
    file: str
    start_line: int
    end_line: int
    why: str


class Counts(Value):
    """How often an intermittent invariant gave each result, on one version of the code."""

    failed: int
    passed: int


class PatchEvidence(Value):
    """How an invariant fared in the passes without a patch, and in those with it."""

    failed_without: int
    runs_without: int
    passed_with: int
    runs_with: int


class ChangedField(Value):
    at: str  # /status, /headers/NAME or /body/...
    before: JsonValue = None  # None too where it is absent
    after: JsonValue = None
    absent: Literal["before", "after"] | None = None  # the version whose reply lacks the field


class FileLines(Value):
    file: str
    lines: tuple[int, ...]


class Unreached(FileLines):
    """Changed lines that no request ran."""


class ChangedReply(Value):
    """A request that two versions of the code answer differently."""

    method: str
    path: str  # with its query
    source: str  # an invariant, a neighbour of one, or whoever asked for it
    fields: tuple[ChangedField, ...]
    curl: str = ""
    similar: int = 0  # further requests that show the same change
    kind: ChangeKind = "value"
    operation: str = ""  # of GraphQL or JSON-RPC
    cause: tuple[FileLines, ...] = ()  # the changed lines that it ran, where that was traced
    setup: tuple[str, ...] = ()  # curl lines for the requests whose replies it uses


class Finding(Value):
    """One invariant's verdict."""

    id: str
    verdict: Verdict
    message: str = ""
    seconds: float = 0
    blocking: bool = True
    hidden: bool = False
    file: str | None = None
    line: int | None = None
    pass_rate: tuple[int, int] | None = None
    exchanges: tuple[Exchange, ...] = ()
    suspects: tuple[Place, ...] = ()
    intermittent: Counts | None = None
    known: bool = False
    drafted: bool = False


class RouteCount(Value):
    """How many of the routes that `loopd draft` last found gave a live invariant a reply that was no error."""

    reached: int | None = None  # None if no route is known, or no request was recorded
    known: int = 0
    is_total: bool = False  # a framework listed them, so the service has no others


class Event(Value):
    """Stored under its class's name."""

    at: float = Field(default_factory=time.time)


class RunStarted(Event):
    format: int = FORMAT
    run_id: str
    command: str
    trigger: str = "manual"
    version: str = ""
    head: str | None = None
    branch: str | None = None
    target: str = ""
    project: str = "."  # its folder, from the repo's root
    selection: str = ""  # the flags that narrowed it, as in "-k total"
    other_target: bool = False  # it was given --target-url
    config: str | None = None  # its config file from the repo's root, empty if it had none, or None if that is unknown
    config_flag: str = ""  # what a command needs to find that file, from the folder that the run began in

    def judges_like(self, other: "RunStarted") -> bool:
        """Tell whether both runs had the same config file and the same kind of target."""
        is_same_url = self.other_target == other.other_target and (not self.other_target or self.target == other.target)
        return is_same_url and (self.config == other.config or None in (self.config, other.config))


class UncommittedSeen(Event):
    """The code that the run began on is not what HEAD holds."""


class Progress(Event):
    """What is happening now. Shown, never stored. Agents see it too, so it names no invariant."""

    text: str
    done: int = 0
    total: int = 0  # 0 if it is not known
    within: bool = False  # it is a part of the step that was announced last


class Noted(Event):
    """Something that the reader should know. The topic is for programs."""

    topic: str
    text: str


class Verified(Event):
    stage: str
    commit: str | None = None
    seconds: float
    findings: tuple[Finding, ...]


class CulpritFound(Event):
    invariants: tuple[str, ...]
    commit: str | None  # None for uncommitted work
    subject: str
    diff: str
    steps: int
    seconds: float


class BundleBuilt(Event):
    iteration: int  # 0 when it is only explained
    failures: tuple[Finding, ...]
    path: str
    seconds: float


class ProviderTried(Event):
    provider: str
    model: str = ""
    result: Literal["patch", "refused", "declined", "asked", "trial", "retry", "error", "nothing", "stale"]
    reason: str = ""
    seconds: float = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None


class GuardRan(Event):
    guard: str
    action: Literal["passed", "refused", "allowed"]
    reason: str = ""


class PatchTried(Event):
    number: int
    iteration: int
    provider: str
    strategy: str = ""
    invariants: tuple[str, ...]
    files: tuple[str, ...]
    message: str
    reasoning: str
    diff: str
    commit: str  # under refs/loopd/<run id>
    diff_on_head: str | None = None  # if `diff` may show uncommitted lines; empty if HEAD lacks those that it changes


class PatchJudged(Event):
    number: int
    kept: bool
    reason: str
    mended: tuple[str, ...] = ()
    evidence: PatchEvidence | None = None
    changes: tuple[ChangedReply, ...] | None = None  # None if the replies were not compared
    unreached: tuple[Unreached, ...] = ()


class PatchSettled(Event):
    """The last of these for a patch gives its status."""

    number: int
    status: PatchStatus
    commit: str | None = None
    reason: str = ""
    verified: bool = True
    diff: str | None = None  # as it landed, which a hook may have changed


class ProposalClosed(Event):
    """The run's proposal waits no longer, though `apply` did not land it."""

    how: Closing
    numbers: tuple[int, ...] = ()  # of the patches; empty for all


class ProposalSeen(Event):
    """An earlier run's proposal waits for some of this run's failures, or has just stopped waiting."""

    proposed_by: str  # that run
    branch: str | None
    state: ProposalState
    invariants: tuple[str, ...] = ()  # those for which no provider is asked while it waits
    may_be_meant: bool = False  # the change that it takes back


class Ratcheted(Event):
    id: str
    change: Literal["missing", "skipped", "edited"]


class RunEnded(Event):
    outcome: Outcome
    message: str = ""
    findings: tuple[Finding, ...] = ()
    branch: str | None = None
    branch_commit: str | None = None
    signal: int | None = None
    routes: RouteCount | None = None  # None unless a live suite ran whole


KINDS = {kind.__name__: kind for kind in Event.__subclasses__()}
Emit = Callable[[Event], None]
