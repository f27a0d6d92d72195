"""Follow the invariants that were deleted or loosened, until they are put back or a person accepts that.

The ratchet calls a change out once, and learns from every branch and target. The status must do neither.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from loopd.results import STAND_INS, Result, Selection
from loopd.run.memory import Remembered, loosening, migrated_hash
from loopd.state.check_log import Change, Watched

_JUDGED = ("passed", "flaky", "failed")


@dataclass(frozen=True)
class SuiteSeen:
    """This is the suite as one run saw it."""

    results: Mapping[str, Result]  # by their redacted ids
    selection: Selection
    branch: str | None
    head: str | None
    target: str | None  # None under --target-url
    accept: bool


def follow(
    watched: Iterable[Watched],
    called_out: Mapping[str, Remembered],
    seen: SuiteSeen,
    is_ours: Callable[[str], bool],
    shown: Callable[[str], str],
) -> tuple[list[Watched], set[str]]:
    """Give what to watch from now on, and the invariants that this run found loosened and did not accept."""

    def watch(key: str, verdict: str, source: str, commit: str | None) -> Watched:
        branch, target = seen.branch, seen.target or ""
        return Watched(
            id=key, shown=shown(key), verdict=verdict, hash=source, seen=commit, branch=branch, target=target
        )

    migrated = (e.model_copy(update={"hash": migrated_hash(e.hash, seen.results.get(e.id))}) for e in watched)
    entries = {(each.id, each.branch): each for each in migrated}
    for key, old in called_out.items():
        entries.setdefault((key, seen.branch), watch(key, old["verdict"], old["hash"], old.get("seen")))

    kept: dict[tuple[str, str | None], Watched] = {}
    loosened = set()
    for place, entry in entries.items():
        is_here = entry.branch == seen.branch
        change = _change(entry, seen) if is_here or entry.change else None
        if change and (is_here or not entry.seen or is_ours(entry.seen)):
            if not seen.accept:
                loosened.add(entry.id)
                kept[place] = entry
                kept[entry.id, seen.branch] = entry.model_copy(update={"change": change, "branch": seen.branch})
        elif not (is_here and _is_settled(entry, seen)):
            kept.setdefault(place, entry)

    for key, result in seen.results.items():
        is_invariant = key not in STAND_INS and not result.unloaded
        if seen.target and result.verdict == "failed" and result.blocking and is_invariant:
            kept.setdefault((key, seen.branch), watch(key, "failed", result.source_hash, seen.head))
    return list(kept.values()), loosened


def _change(entry: Watched, seen: SuiteSeen) -> Change | None:
    now = seen.results.get(entry.id)
    if now and entry.verdict == now.verdict == "failed" and not now.blocking and not now.known:
        return "non-blocking" if entry.change in (None, "non-blocking") else None
    return loosening(entry.id, {"verdict": entry.verdict, "hash": entry.hash}, seen.results, seen.selection)


def _is_settled(entry: Watched, seen: SuiteSeen) -> bool:
    """Tell whether this run judged the invariant as it was. Another target says nothing of this one's failure."""
    now = seen.results.get(entry.id)
    is_same_target = seen.target == entry.target or (bool(entry.change) and seen.target is not None)
    return bool(now and now.verdict in _JUDGED and is_same_target)
