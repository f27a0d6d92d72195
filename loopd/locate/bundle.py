"""The failure bundle is all that a fixer is told."""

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
    score: float = 1  # from 0 to 1, relative to the best suspect


@dataclass(frozen=True)
class Culprit:
    """The culprit is the change that broke an invariant."""

    commit: str
    parent: str
    subject: str
    diff: str  # of patchable files only
    uncommitted: bool = False  # then `commit` is loopd's snapshot
    message: str = ""  # the commit's whole message


@dataclass(frozen=True)
class SinceGreen:
    """This is all that changed since an invariant last held. It stands in for a culprit that is not known."""

    commit: str  # where it last held
    diff: str
    subjects: tuple[str, ...] = ()  # of the commits since, newest first


@dataclass(frozen=True)
class LinesRun:
    """This says which lines of one passage ran."""

    file: str
    start_line: int
    end_line: int
    any_ran: bool
    skipped: tuple[tuple[int, int, str], ...]  # for each branch: its first line, its last, and the text of the first


@dataclass(frozen=True)
class RunTime:
    """This is what the service did while one failing invariant was traced."""

    traced_as: str  # its id, or EVERY_INVARIANT
    lines: tuple[LinesRun, ...]
    returns: tuple[Returned, ...]
    caught: tuple[Caught, ...]


@dataclass(frozen=True)
class Tried:
    """This is an earlier patch for the same failure."""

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

    @property
    def code(self) -> tuple[Passage, ...]:
        """Give the code that a reader is shown, which is every suspect until passages have been chosen."""
        return self.suspects if self.passages is None else self.passages
