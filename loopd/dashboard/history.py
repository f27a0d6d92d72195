"""This reads what is stored of past runs and of the one under way. It never writes, and never takes the lock."""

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
from loopd.reports import view
from loopd.run.memory import Memory
from loopd.state import events as e
from loopd.state.notes import NoteFolder
from loopd.state.record import Record
from loopd.state.store import Store
from loopd.text import one_line

STRIP_RUNS = 40
SEARCHED_RUNS = 2000  # for an invariant that the latest runs did not select


@dataclass(frozen=True, slots=True)
class Cell:
    """A cell holds what one run found of one invariant."""

    state: str  # a verdict, "mended", "missing" or "unknown"
    message: str = ""
    blocking: bool = True
    hidden: bool = False
    ratchet: str = ""  # what the ratchet said of it


@dataclass(frozen=True)
class Column:
    run_id: str
    at: float
    outcome: str
    message: str
    cells: Mapping[str, Cell]

    @classmethod
    def of(cls, run: view.RunView) -> "Column":
        changes = {each.id: each.change for each in run.all(view.RatchetView)}
        cells = {name: Cell("missing", ratchet="missing") for name in changes}
        mended = run.mended
        for each in run.invariants:
            state = "mended" if each.id in mended else each.verdict
            message = one_line(each.message.strip().partition("\n")[0])
            cells[each.id] = Cell(state, message, each.blocking, each.hidden, changes.get(each.id, ""))
        return cls(run.start.run_id, run.ended_at, run.outcome, run.message, cells)


@dataclass(frozen=True)
class PastRuns:
    rows: list[dict[str, Any]]  # of the index, oldest first
    columns: list[Column]  # the latest runs, oldest first
    earlier: list[Column]  # older ones that hold an invariant's last verdict, oldest first


@dataclass(frozen=True)
class UnfinishedRun:
    """This is the run that the ledger names. It may not be in the index yet."""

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

    def past(self) -> PastRuns:
        try:
            stat = self.store.index.stat()
        except FileNotFoundError:
            return PastRuns([], [], [])
        return self._past((stat.st_ino, stat.st_size, stat.st_mtime_ns))

    def head(self) -> str | None:
        return self.repo.head()

    def read(self, run_id: str) -> Record | None:
        return self.store.read(run_id)

    def known(self) -> dict[str, dict[str, Any]]:
        """Give the suite as the ratchet knows it, whichever part of it the latest runs selected."""
        return Memory(self.repo, self.store, self.project, Redactor(())).known

    def unfinished(self) -> UnfinishedRun | None:
        if not (run_id := (NoteFolder(self.repo.home / "ledger").get("run") or {}).get("run_id")):
            return None
        # In this order, so that a run which ends meanwhile is not taken for a killed one.
        running = _is_held(self.repo.home / "lock")
        record = self._read_if_intact(run_id)
        return UnfinishedRun(run_id, record, running and not record.has_ended) if record else None

    def _read_past(self, _version: object) -> PastRuns:
        rows = self.store.rows()
        columns = [self._column(row["run_id"]) for row in rows[-STRIP_RUNS:]]
        wanted = set(self.known()).difference(*(column.cells for column in columns))
        return PastRuns(rows, columns, list(self._search(rows[-SEARCHED_RUNS:-STRIP_RUNS], wanted))[::-1])

    def _search(self, rows: list[dict[str, Any]], wanted: set[str]) -> Iterator[Column]:
        for row in reversed(rows):
            if not wanted:
                return
            with suppress(OSError):
                # Looking for the name costs far less than parsing the run.
                stored = (self.store.runs / row["run_id"] / "events.jsonl").read_bytes()
                if any(json.dumps(name).encode() in stored for name in wanted):
                    column = self._column(row["run_id"])
                    cells = {name: column.cells[name] for name in wanted.intersection(column.cells)}
                    wanted -= cells.keys()
                    yield Column(column.run_id, column.at, column.outcome, column.message, cells)

    def _column(self, run_id: str) -> Column:
        record = self._read_if_intact(run_id)
        if record is None:
            return Column(run_id, 0, "error", "Its record cannot be read.", {})
        return Column.of(view.of_run(record))

    def _read_if_intact(self, run_id: str) -> Record | None:
        with suppress(UserError, ValueError, OSError):
            if (record := self.read(run_id)) and record.all(e.RunStarted):
                return record
        return None

    def _same_code(self, one: str, other: str) -> bool:
        try:
            return self.repo.same_code(one, other)
        except UserError:  # a commit that is gone
            return False


def _is_held(lock: Path) -> bool:
    """Decide whether the lock is held. It names its last holder, who has it open only while holding it."""
    try:
        holder = psutil.Process(int(lock.read_text()))
        try:
            return any(Path(file.path) == lock for file in holder.open_files())
        except psutil.AccessDenied:  # another user's, so all we can ask is whether it is old enough to be the same
            return holder.status() != psutil.STATUS_ZOMBIE and holder.create_time() < lock.stat().st_mtime + 2
    except (psutil.Error, OSError, ValueError):
        return False
