"""What a suite is asked to do, and what it finds."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

from loopd.limits import Limits

Verdict = Literal["passed", "failed", "flaky", "infra", "timeout", "skipped"]
LogLines = list[tuple[float, str]]  # each with the time it was printed, or 0 if that is unknown

# Ids of results that stand in for invariants which did not run.
BEFORE = "commands.before"
NOTHING_SELECTED = "(nothing selected)"
WHOLE_RUN = "(TestSprite run)"
START = "(service start)"
STAND_INS = (START, BEFORE, NOTHING_SELECTED, WHOLE_RUN)
UNLOADED = "(loading the tests)"  # the id of an `unloaded` result that stands for its whole suite

_SUITE_NAME = re.compile(r"[A-Za-z][\w-]*:(?!:)")


@dataclass(frozen=True)
class Exchange:
    """One HTTP request that an invariant made."""

    method: str
    url: str
    status: int | None = None
    request_body: str = ""
    response_body: str = ""
    error: str = ""  # why there was no response
    retry_after_seconds: float | None = None


@dataclass(frozen=True)
class Frame:
    file: str  # from the repo's root
    line: int
    function: str = ""


@dataclass(frozen=True)
class Result:
    id: str
    verdict: Verdict
    message: str = ""  # the assertion with its values, or the reason for any other verdict
    detail: str = ""  # the runner's whole account of the failure
    location: Frame | None = None  # where the invariant is defined
    frames: tuple[Frame, ...] = ()  # the failure's traceback inside the repo, outermost first
    exchanges: tuple[Exchange, ...] = ()  # the last few
    exchange_count: int = 0
    exchanges_until: float = 0  # when pytest saw the failure; later calls are clean-up
    log: str = ""  # what the service printed meanwhile
    started: float = 0  # time.time()
    ended: float = 0
    blocking: bool = True
    hidden: bool = False
    drafted: bool = False  # it has the mark of a draft, so it states no rule
    source_hash: str = ""  # changes when the invariant or a helper that it calls is edited
    pass_rate: tuple[int, int] | None = None  # passes and runs of a repeated invariant
    counts: tuple[int, int] | None = None  # its failures and passes on one version of the code, if it gave both
    known: bool = False  # the baseline lists this failure
    cut_short: bool = False  # a hook failed or the runner crashed here, so other invariants may not have run
    unexplained: str = ""  # a sign that the runner met more than the failures that it reports; so nothing is green
    # The code that it imports could not be loaded. Its id is a file, a folder or UNLOADED, and stands for all in there.
    unloaded: bool = False
    replaced: tuple[str, ...] = ()  # parts of the runner that the code under test had replaced by the time it ended


Results = tuple[Result, ...]


@dataclass(frozen=True)
class Selection:
    """Which invariants the user asked for."""

    paths: tuple[str, ...] = ()  # from the project's folder; empty means suite.paths
    keyword: str | None = None
    tier: str | None = None
    changed: tuple[str, ...] | None = None  # --changed: the files that differ, from the project's folder


@dataclass(frozen=True)
class Job:
    root: Path  # the tree to run in: the user's, or the scratch worktree
    folder: Path  # the project's folder inside that tree
    url: str  # empty for a suite that is not live
    env: Mapping[str, str]  # complete, with any TARGET_URL and without provider keys
    # Blocks until the service answers, or raises. A runner may boot first, but runs none of the user's code before it.
    wait: Callable[[], None]
    deadline: float  # time.monotonic(); past it the suite is stopped with OverBudget
    only: frozenset[str] | None = None  # ids; a runner that cannot select may run and return more
    until_failure: bool = False  # a runner that can may skip what follows the first failure
    # Called before each invariant with its id, and with None after it, while the suite waits.
    # When given, invariants run one at a time. A runner that cannot tell never calls it.
    switch: Callable[[str | None], None] | None = None
    report: Callable[[Result], None] | None = None  # live progress
    flush_log: Callable[[], None] = lambda: None  # reads all that the service has printed by now
    limits: Limits | None = None  # of the sandbox, if the suite may import a patch
    left_out: tuple[str, ...] = ()  # other suites' paths that lie inside this one's, from the project's folder
    protect: Callable[[Collection[str]], None] = lambda _: None  # takes more judging files, named from the root


class Suite(Protocol):
    selection: Selection

    def run(self, job: Job) -> Results:
        """Make one pass, in order, with no re-runs or triage. Raise SuiteBroken rather than give nothing."""

    def close(self) -> None: ...


def split_id(invariant: str) -> tuple[str, str]:
    """Split an id into its suite's `NAME:`, which may be empty, and the runner's own id."""
    end = found.end() if (found := _SUITE_NAME.match(invariant)) else 0
    return invariant[:end], invariant[end:]


def containers_of(invariant: str) -> Iterator[str]:
    """Give the ids of the `unloaded` results that would stand for this invariant: its file, folders and suite."""
    prefix, own = split_id(invariant)
    path = own.partition("::")[0]
    while path:
        yield prefix + path
        path = path.rpartition("/")[0]
    yield prefix + UNLOADED


def is_among(invariant: str, ids: frozenset[str]) -> bool:
    """Tell whether the ids hold this invariant, or a result that stands for it."""
    return invariant in ids or not ids.isdisjoint(containers_of(invariant))
