"""Find the changed lines that no request ran."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from loopd.state.events import Unreached
from loopd.trace.coverage import Coverage
from loopd.traffic.changed_code import ChangedCode, RanLines
from loopd.traffic.confirming import NEW, OLD


def united(traces: Iterable[RanLines]) -> dict[str, frozenset[int]]:
    distinct = defaultdict(set)
    for lines in traces:
        for file, numbers in lines.items():
            distinct[file].add(frozenset(numbers))
    return {file: frozenset().union(*each) for file, each in distinct.items()}


def find_unreached(
    views: Sequence[ChangedCode], coverage: Mapping[int, Coverage]
) -> tuple[tuple[Unreached, ...], tuple[str, ...]]:
    """Find the changed rows that no request ran, and the changed files of which that cannot be told.

    Rows that were deleted are looked for in the old version, and are listed by the row that now follows their place.
    """
    ran = {side: united(each.lines.values()) for side, each in coverage.items()}
    traced = {file for side, each in coverage.items() for file in (*ran[side], *each.startup)}
    missed = {side: views[side].missed(ran[side], each.startup) for side, each in coverage.items()}
    lines: dict[str, set[int]] = defaultdict(set)
    untraced = set(views[NEW].unreadable)
    olds = {(hunk.file, hunk.number): hunk for hunk in views[OLD].hunks}
    for new in views[NEW].hunks:
        old = olds.get((new.file, new.number))
        if not views[NEW].is_traceable(new.file, traced):
            untraced.add(new.file)
        elif own := missed.get(NEW, {}).get(new):
            lines[new.file].update(own)
        elif old and len(old.lines) > len(new.lines) and missed.get(OLD, {}).get(old):
            lines[new.file].update(filter(None, new.lines[:1] or (new.gap,)))
    unreached = tuple(Unreached(file=file, lines=tuple(sorted(numbers))) for file, numbers in lines.items())
    return unreached, tuple(sorted(untraced))
