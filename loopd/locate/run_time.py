"""Add to a bundle the calls and the caught exceptions that the tracer saw."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from loopd.locate.bundle import Bundle, Excerpt, RunTime
from loopd.text import count
from loopd.trace.coverage import Caught, Coverage, Returned

MAX_RETURNS = 3
RETURNS_OF_A_FUNCTION = 2
MAX_CAUGHT = 2


def with_run_time(bundle: Bundle, coverage: Coverage, traced_as: str, files: Collection[str]) -> Bundle:
    """Add what happened in `files` while the invariant `traced_as` ran."""
    returns, more = _returns(coverage.returns.get(traced_as, ()), bundle.code)
    caught = _caught([each for each in coverage.caught.get(traced_as, ()) if each.file in files], bundle.code)
    left_out = bundle.left_out
    if more:
        left_out += (f"{count(more, 'more call')} of the functions shown",)
    if len(caught) > MAX_CAUGHT:
        left_out += (count(len(caught) - MAX_CAUGHT, "more swallowed exception"),)
    return replace(bundle, run_time=RunTime(traced_as, returns, tuple(caught[:MAX_CAUGHT])), left_out=left_out)


def with_values_masked(bundle: Bundle, mask: Callable[[str], str]) -> Bundle:
    def named(values: tuple[tuple[str, str], ...]) -> tuple[tuple[str, str], ...]:
        return tuple((name, mask(value)) for name, value in values)

    if not (seen := bundle.run_time):
        return bundle
    returns = tuple(replace(each, arguments=named(each.arguments), result=mask(each.result)) for each in seen.returns)
    caught = tuple(replace(each, variables=named(each.variables), error=mask(each.error)) for each in seen.caught)
    return replace(bundle, run_time=replace(seen, returns=returns, caught=caught))


def _rank(file: str, line: int, passages: Sequence[Excerpt]) -> int:
    """Give the place of the passage that holds a line, or a place after them all."""
    holders = (n for n, each in enumerate(passages) if each.file == file and each.start_line <= line <= each.end_line)
    return next(holders, len(passages))


def _returns(returns: Sequence[Returned], passages: Sequence[Excerpt]) -> tuple[tuple[Returned, ...], int]:
    """Choose the last few distinct calls of the likeliest functions, in their order. Count the rest."""
    latest_first = [
        each for each in dict.fromkeys(returns[::-1]) if _rank(each.file, each.line, passages) < len(passages)
    ]
    calls: dict[tuple[str, str], list[Returned]] = defaultdict(list)
    for each in sorted(latest_first, key=lambda each: _rank(each.file, each.line, passages)):
        calls[each.file, each.function].append(each)
    chosen = [each for some in calls.values() for each in some[:RETURNS_OF_A_FUNCTION]][:MAX_RETURNS]
    return tuple(each for each in latest_first[::-1] if each in chosen), len(latest_first) - len(chosen)


def _caught(caught: Sequence[Caught], passages: Sequence[Excerpt]) -> list[Caught]:
    """Keep the last exception from each place, with those in the likeliest code first, and then the latest."""
    last: dict[tuple[str, int], Caught] = {}
    for each in reversed(caught):
        last.setdefault((each.file, each.line), each)
    return sorted(last.values(), key=lambda each: _rank(each.file, each.line, passages))
