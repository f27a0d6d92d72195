"""Read the ledger for the run that is under way or was killed. Nothing here writes, or takes the lock."""

from base64 import b64decode
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from loopd.state import events as e
from loopd.state.notes import NoteFolder, open_ledger
from loopd.state.record import Record
from loopd.state.store import Store

TAKE_OUT = "`loopd check` takes it out, and keeps your own edits."
_LEFT_BEHIND = {
    "service": "Its service may still be running.",
    "command": "A command of its own may still be running.",
    "publish": "A commit is half made.",
    "databases": "Its databases have not been dropped.",
    "deploy": "The URL may still serve one of its patches.",
}


@dataclass(frozen=True)
class UnfinishedRun:
    """This is the run that the ledger names. It may not be in the index yet."""

    run_id: str  # empty if the run has ended, and only what it left is noted
    record: Record | None  # None for a command that keeps none
    running: bool
    left: tuple[str, ...] = ()  # a sentence for each thing that it left behind


def unfinished_run(home: Path, store: Store) -> UnfinishedRun | None:
    ledger = open_ledger(home)
    # The lock is looked at twice, so that a run which begins or ends meanwhile is not taken for a killed one.
    running = _is_held(home / "lock")
    run_id = (ledger.get("run") or {}).get("run_id", "")
    kinds = {name.partition("-")[0] for name in ledger.names()}
    running = running or _is_held(home / "lock")
    if not run_id and (running or kinds.isdisjoint(("databases", "deploy"))):
        return None
    record = store.read_if_intact(run_id) if run_id else None
    if running:
        return None if record and record.has_ended else UnfinishedRun(run_id, record, True)
    left = [text for kind, text in _LEFT_BEHIND.items() if kind in kinds]
    if files := ", ".join(_still_patched(ledger)):
        left.insert(0, f"Its patch is still in {files}.")
        record = record and _with_patches_left(record, f"The run was killed, and its patch is still in {files}.")
    return UnfinishedRun(run_id, record, False, tuple(left))


def listed_runs(rows: list[dict[str, Any]], unfinished: UnfinishedRun | None) -> list[dict[str, Any]]:
    """Add a killed run to the rows of the index, which gets it only from the next run."""
    if not unfinished or unfinished.running or not unfinished.record or unfinished.record.has_ended:
        return rows
    return [*rows, unfinished.record.summary()]


def as_the_ledger_has_it(record: Record, unfinished: UnfinishedRun | None) -> Record:
    """Give a run's record, with what it left in the user's files if it was killed."""
    is_that_run = unfinished and unfinished.run_id == record.start.run_id
    return (unfinished.record if unfinished and is_that_run else None) or record


def _still_patched(ledger: NoteFolder) -> list[str]:
    if ledger.get("publish") or not (note := ledger.get("edits")):
        return []
    befores = {file: before if before is None else b64decode(before) for file, (before, _) in note["files"].items()}
    paths = {file: Path(note["root"], file) for file in befores}
    return [file for file, path in paths.items() if path.is_file() and path.read_bytes() != befores[file]]


def _with_patches_left(record: Record, problem: str) -> Record:
    at, reason = record.events[-1].at, f"{problem} {TAKE_OUT}"
    settled = {event.number for event in record.all(e.PatchSettled)}
    left = [
        e.PatchSettled(at=at, number=tried.number, status="applied", reason=reason, verified=False)
        for tried in record.all(e.PatchTried)
        if tried.number not in settled
    ]
    return Record([*record.events, *left], left_behind=reason)


def _is_held(lock: Path) -> bool:
    """Decide whether the lock is held. It names its last holder, who has it open only while holding it."""
    with suppress(psutil.Error, OSError, ValueError):
        holder = psutil.Process(int(lock.read_text()))
        try:
            return any(Path(file.path) == lock for file in holder.open_files())
        except psutil.AccessDenied:  # another user's, so all we can ask is whether it is old enough to be the same
            return holder.status() != psutil.STATUS_ZOMBIE and holder.create_time() < lock.stat().st_mtime + 2
    return False
