"""What a traced service was seen to do. Files are named from the repo's root."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

EVERY_INVARIANT = "*"  # the id under which a suite is traced when it cannot say which invariant is running

Lines = Mapping[str, frozenset[int]]


@dataclass(frozen=True)
class Returned:
    """One call of one of the project's functions. Values are short texts, not yet redacted."""

    file: str
    line: int  # where it returned
    function: str
    arguments: tuple[tuple[str, str], ...]  # names and values
    result: str
    raised: bool = False  # the result is then the exception that left the function
    at: float = field(default=0.0, compare=False)  # time.time()


@dataclass(frozen=True)
class Caught:
    """An exception that one of the project's functions caught, and did not raise again."""

    file: str
    line: int  # the function's statement that failed
    function: str
    error: str
    variables: tuple[tuple[str, str], ...]
    at: float = field(default=0.0, compare=False)  # time.time()


@dataclass(frozen=True)
class Coverage:
    lines: Mapping[str, Lines] = field(default_factory=dict)  # by invariant
    loaded: frozenset[str] = frozenset()  # imported or opened, at any time
    strays: frozenset[str] = frozenset()  # executed from the user's tree, though the worktree has its own copy
    note: str = ""  # why tracing was not possible
    startup: Lines = field(default_factory=dict)  # before the first invariant
    returns: Mapping[str, tuple[Returned, ...]] = field(default_factory=dict)  # by invariant, in the order of return
    caught: Mapping[str, tuple[Caught, ...]] = field(default_factory=dict)  # by invariant


def combined(parts: Sequence[Coverage]) -> Coverage | None:
    """Join what several suites traced. Only EVERY_INVARIANT can be in more than one."""
    if len(parts) < 2:
        return next(iter(parts), None)
    lines = {invariant: ran for each in parts for invariant, ran in each.lines.items()}
    if EVERY_INVARIANT in lines:
        lines[EVERY_INVARIANT] = _union([each.lines.get(EVERY_INVARIANT, {}) for each in parts])
    return Coverage(
        lines,
        frozenset().union(*(each.loaded for each in parts)),
        frozenset().union(*(each.strays for each in parts)),
        min(each.note for each in parts),
        _union([each.startup for each in parts]),
        {invariant: found for each in parts for invariant, found in each.returns.items()},
        {invariant: found for each in parts for invariant, found in each.caught.items()},
    )


def _union(parts: Sequence[Lines]) -> Lines:
    return {file: frozenset().union(*(each.get(file, ()) for each in parts)) for part in parts for file in part}
