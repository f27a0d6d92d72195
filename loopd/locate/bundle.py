"""The bundle: everything that a fixer is told about one group of failures."""

from dataclasses import dataclass

from loopd.results import Results
from loopd.trace.coverage import Caught, Returned


@dataclass(frozen=True)
class Excerpt:
    file: str  # from the repo's root
    start_line: int
    end_line: int
    text: str  # verbatim, with LF endings


@dataclass(frozen=True)
class Passage(Excerpt):
    why: str = ""
    lines: tuple[int, ...] = ()  # the lines that matter most, best first


@dataclass(frozen=True)
class Suspect(Passage):
    """A function, a run of statements or a small file that may hold the fault."""

    scores: tuple[float, ...] = ()  # of each of its lines, from the first; they compare across suspects


@dataclass(frozen=True)
class Culprit:
    """The change that broke an invariant."""

    commit: str
    parent: str
    subject: str
    diff: str  # of patchable files only
    uncommitted: bool = False  # then `commit` is loopd's snapshot
    message: str = ""  # the commit's whole message
    files: tuple[str, ...] = ()  # all that it changed, but for hidden invariants


@dataclass(frozen=True)
class SinceGreen:
    """Everything that changed since an invariant last held, for when the culprit is not known."""

    commit: str  # where it last held
    diff: str
    subjects: tuple[str, ...] = ()  # of the commits since, newest first


@dataclass(frozen=True)
class Migrations:
    """One folder of database migrations."""

    files: tuple[str, ...]  # the last few by name, and then the latest
    others: int
    latest: Passage


@dataclass(frozen=True)
class RunTime:
    """What the service did while one failing invariant was traced."""

    traced_as: str  # its id, or EVERY_INVARIANT
    returns: tuple[Returned, ...]
    caught: tuple[Caught, ...]


@dataclass(frozen=True)
class Tried:
    """An earlier patch for the same failure."""

    diff: str
    effect: str


@dataclass(frozen=True)
class Bundle:
    failures: Results  # never a hidden one
    tests: tuple[Excerpt, ...]  # their source, then the helpers that they call
    suspects: tuple[Suspect, ...]  # best first, and all of them: the built-in fixers go far down the list
    culprit: Culprit | None = None
    tried: tuple[Tried, ...] = ()
    hint: str = ""
    since_green: SinceGreen | None = None
    passages: tuple[Passage, ...] | None = None  # chosen for a reader, most useful first
    run_time: RunTime | None = None
    left_out: tuple[str, ...] = ()
    migrations: tuple[Migrations, ...] = ()

    @property
    def code(self) -> tuple[Passage, ...]:
        """Give the code that a reader is shown, which is every suspect until passages have been chosen."""
        return self.suspects if self.passages is None else self.passages
