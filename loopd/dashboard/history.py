"""What is stored of past runs and of the one under way. Reads only, and never takes the lock."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import psutil

from loopd.config.load import Settings
from loopd.errors import UserError
from loopd.redaction import Redactor
from loopd.repo.git import Repo
from loopd.run.memory import Memory
from loopd.state import events as e
from loopd.state.notes import NoteFolder
from loopd.state.record import Record
from loopd.state.store import Store
from loopd.text import one_line

STRIP_RUNS = 40
SEARCHED_RUNS = 2000  # for an invariant that the latest runs did not select


@dataclass(frozen=True, slots=True)
class Mark:
    """What one run found of one invariant."""

    state: str  # a verdict, "mended", "missing" or "unknown"
    message: str = ""
    blocking: bool = True
    hidden: bool = False
    slip: str = ""  # what the ratchet said of it


@dataclass(frozen=True)
class Column:
    run_id: str
    at: float
    outcome: str
    message: str
    marks: Mapping[str, Mark]

    @classmethod
    def of(cls, record: Record) -> "Column":
        first = next((each.findings for each in record.all(e.Verified)), ())
        broken = {finding.id for finding in first if finding.verdict == "failed"}
        slips = {slip.id: slip.change for slip in record.all(e.Ratcheted)}
        marks = {name: Mark("missing", slip="missing") for name in slips}
        end = record.end
        for found in end.findings:
            state = "mended" if found.verdict == "passed" and found.id in broken else found.verdict
            message = one_line(found.message.strip().partition("\n")[0])
            marks[found.id] = Mark(state, message, found.blocking, found.hidden, slips.get(found.id, ""))
        return cls(record.start.run_id, end.at, end.outcome, end.message, marks)


@dataclass(frozen=True)
class Past:
    rows: list[dict[str, Any]]  # of the index, oldest first
    columns: list[Column]  # the latest runs, oldest first
    earlier: list[Column]  # older ones that hold an invariant's last verdict, oldest first


@dataclass(frozen=True)
class Unfinished:
    """The run that the ledger names. It may not be in the index yet."""

    run_id: str
    record: Record
    running: bool


class History:
    def __init__(self, repo: Repo, settings: Settings) -> None:
        self.repo = repo
        self.project = settings.from_root()
        self.store = Store.of(repo.home, settings)
        # An open page asks every few seconds, and nearly always nothing has changed.
        self._past = lru_cache(maxsize=1)(self._read_past)
        self.same_code = lru_cache(maxsize=256)(self._same_code)

    def past(self) -> Past:
        try:
            stat = self.store.index.stat()
        except FileNotFoundError:
            return Past([], [], [])
        return self._past((stat.st_ino, stat.st_size, stat.st_mtime_ns))

    def known(self) -> dict[str, dict[str, Any]]:
        """The suite as the ratchet knows it, whichever part of it the latest runs selected."""
        return Memory(self.repo, self.store, self.project, Redactor(())).known

    def unfinished(self) -> Unfinished | None:
        if not (run_id := (NoteFolder(self.repo.home / "ledger").get("run") or {}).get("run_id")):
            return None
        # In this order, so that a run which ends meanwhile is not taken for a killed one.
        running = _is_held(self.repo.home / "lock")
        record = self._read(run_id)
        return Unfinished(run_id, record, running and not record.has_ended) if record else None

    def _read_past(self, _version: object) -> Past:
        rows = self.store.rows()
        columns = [self._column(row["run_id"]) for row in rows[-STRIP_RUNS:]]
        wanted = set(self.known()).difference(*(column.marks for column in columns))
        return Past(rows, columns, list(self._search(rows[-SEARCHED_RUNS:-STRIP_RUNS], wanted))[::-1])

    def _search(self, rows: list[dict[str, Any]], wanted: set[str]) -> Iterator[Column]:
        for row in reversed(rows):
            if not wanted:
                return
            with suppress(OSError):
                # Looking for the name costs far less than parsing the run.
                stored = (self.store.runs / row["run_id"] / "events.jsonl").read_bytes()
                if any(json.dumps(name).encode() in stored for name in wanted):
                    column = self._column(row["run_id"])
                    marks = {name: column.marks[name] for name in wanted.intersection(column.marks)}
                    wanted -= marks.keys()
                    yield Column(column.run_id, column.at, column.outcome, column.message, marks)

    def _column(self, run_id: str) -> Column:
        record = self._read(run_id)
        return Column.of(record) if record else Column(run_id, 0, "error", "Its record cannot be read.", {})

    def _read(self, run_id: str) -> Record | None:
        with suppress(UserError, ValueError, OSError):
            if (record := self.store.read(run_id)) and record.all(e.RunStarted):
                return record
        return None

    def _same_code(self, one: str, other: str) -> bool:
        try:
            return self.repo.same_code(one, other)
        except UserError:  # a commit that is gone
            return False


def _is_held(lock: Path) -> bool:
    """The lock names its last holder, who has it open only while holding it."""
    try:
        holder = psutil.Process(int(lock.read_text()))
        try:
            return any(Path(file.path) == lock for file in holder.open_files())
        except psutil.AccessDenied:  # another user's, so all we can ask is whether it is old enough to be the same
            return holder.status() != psutil.STATUS_ZOMBIE and holder.create_time() < lock.stat().st_mtime + 2
    except (psutil.Error, OSError, ValueError):
        return False
