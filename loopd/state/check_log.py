"""Store a project's latest checks for `loopd status`, each with hashes of the code and settings that it ran on."""

from typing import Literal

from pydantic import ValidationError

from loopd.state.events import RouteCount, Value
from loopd.state.notes import NoteFolder, project_note

CHECKS_KEPT = 40

Change = Literal["missing", "skipped", "edited", "non-blocking"]


class Broken(Value):
    id: str
    message: str = ""


class BreakingCommit(Value):
    commit: str | None  # None for uncommitted work
    subject: str


class FailedTry(Value):
    """A provider's answer that did not mend the failure."""

    run_id: str
    provider: str
    patch: str = ""  # its message, if there was one
    reason: str


class Hindrance(Value):
    """Why another run would not mend a failure: it may be meant, the set-up is at fault, or loopd has no way."""

    kind: Literal["meant", "setup", "unfixable"]
    text: str = ""


class CheckResult(Value):
    """What a check found. Hidden invariants are withheld."""

    result: Literal["held", "failed", "unjudged"]
    outcome: str
    at: float
    tally: str
    message: str = ""
    total: int = 0
    failing: int = 0
    excused: int = 0  # these do not hold, but are known or non-blocking
    broken: tuple[Broken, ...] = ()  # the first few
    flaky: tuple[Broken, ...] = ()  # the first few
    down: bool = False  # the service did not start, or did not answer
    last_green: str | None = None
    culprits: tuple[BreakingCommit, ...] = ()
    tried: tuple[FailedTry, ...] = ()
    hindrance: Hindrance | None = None
    only_drafts_fail: bool = False
    routes: RouteCount | None = None
    log: str = ""  # the last lines that were printed by a service or a suite that did not start


class StoredCheck(Value):
    run_id: str
    settings: str  # a digest, as is the code
    code: str
    apart: tuple[str, ...] = ()  # folders of other projects, which that digest leaves out
    whole: bool = True
    uncommitted: bool = False
    found: CheckResult | None = None  # None while it runs, and if it never came to its end
    edited: tuple[str, ...] = ()  # the first few of the files that changed while it ran
    loosened: tuple[str, ...] = ()


class Watched(Value):
    """An invariant that failed or was loosened, as it was before. The ratchet's own memory may have moved on."""

    id: str
    shown: str  # its id, unless it is hidden
    branch: str | None
    target: str
    verdict: str
    hash: str
    seen: str | None
    change: Change | None = None  # None while it only fails


class CheckNote(Value):
    checks: tuple[StoredCheck, ...] = ()  # oldest first
    watched: tuple[Watched, ...] = ()
    written: tuple[str, ...] = ()  # what changed during the latest run


class CheckLog:
    def __init__(self, notes: NoteFolder, project: str) -> None:
        self._notes, self._name = notes, project_note("checks", project)

    def read(self) -> CheckNote:
        try:
            return CheckNote.model_validate(self._notes.get(self._name) or {})
        except ValidationError:
            return CheckNote()

    def write(self, note: CheckNote) -> None:
        self._notes.put(self._name, note.model_dump(mode="json", exclude_defaults=True))


def with_check(checks: tuple[StoredCheck, ...], new: StoredCheck) -> tuple[StoredCheck, ...]:
    """Add a check, in place of its own beginning and of any earlier one that says the same of the same code."""

    def says(check: StoredCheck) -> object:
        found = check.found and (check.found.result, check.found.down, bool(check.found.flaky))
        return check.settings, check.code, check.whole, bool(check.edited), found

    kept = [each for each in checks if each.run_id != new.run_id and not (new.found and says(each) == says(new))]
    return (*kept, new)[-CHECKS_KEPT:]
