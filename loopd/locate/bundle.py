"""The failure bundle is all that a fixer is told."""

from dataclasses import dataclass

from loopd.results import Results


@dataclass(frozen=True)
class Excerpt:
    file: str  # from the repo's root
    start_line: int
    end_line: int
    text: str  # verbatim, with LF endings


@dataclass(frozen=True)
class Suspect(Excerpt):
    why: str = ""
    lines: tuple[int, ...] = ()  # its most suspicious lines, best first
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
class Tried:
    """This is an earlier patch for the same failure."""

    diff: str
    effect: str


@dataclass(frozen=True)
class Bundle:
    failures: Results  # never a hidden one
    tests: tuple[Excerpt, ...]  # their source, then the helpers that they call
    suspects: tuple[Suspect, ...]  # best first
    culprit: Culprit | None = None
    tried: tuple[Tried, ...] = ()
    hint: str = ""
