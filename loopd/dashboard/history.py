"""This reads what is stored of past runs and of the one under way. It never writes, and never takes the lock."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from loopd.config.load import Settings, load
from loopd.errors import UserError
from loopd.repo.git import Repo
from loopd.reports import view, words
from loopd.reports.status import Status
from loopd.run.status import status_of
from loopd.state import events as e
from loopd.state.store import Store
from loopd.state.unfinished import UnfinishedRun, unfinished_run

STRIP_RUNS = 40


@dataclass(frozen=True, slots=True)
class Cell:
    """A cell holds what one run found of one invariant."""

    state: str  # a verdict, "mended" or "missing"
    message: str = ""
    blocking: bool = True
    hidden: bool = False


@dataclass(frozen=True)
class Column:
    run_id: str
    at: float
    branch: str | None
    cells: Mapping[str, Cell]

    @classmethod
    def of(cls, run: view.RunView) -> "Column":
        cells = {each.id: Cell("missing") for each in run.all(e.Ratcheted)}
        mended = run.mended
        for each in run.invariants:
            state = "mended" if each.id in mended else each.verdict
            message = words.gist(each.message)
            cells[each.id] = Cell(state, message, each.blocking, hidden=each.hidden)
        return cls(run.start.run_id, run.ended_at, run.start.branch, cells)


class History:
    """A History holds the runs of one project."""

    def __init__(self, repo: Repo, settings: Settings) -> None:
        self.repo, self.settings = repo, settings
        self.project = settings.from_root()
        self.store = Store.of(repo.home, settings)
        # An open page asks every few seconds, and nearly always nothing has changed.
        self._rows = lru_cache(maxsize=1)(self._read_rows)
        self.column = lru_cache(maxsize=2 * STRIP_RUNS)(self._read_column)

    def status(self) -> Status:
        """Give the status under the config as it is now, which may have been edited since the server began."""
        settings = self.settings
        try:
            if not settings.other_target:
                settings = load(settings.project, settings.root, settings.file)
        except UserError as error:  # past runs can be read meanwhile
            return Status("unknown", "The config cannot be read", details=(str(error),))
        return status_of(self.repo, settings)

    def rows(self) -> list[dict[str, Any]]:
        """List the runs that have ended, oldest first."""
        try:
            stat = self.store.index.stat()
        except FileNotFoundError:
            return []
        return self._rows((stat.st_ino, stat.st_size, stat.st_mtime_ns))

    def unfinished(self) -> UnfinishedRun | None:
        found = unfinished_run(self.repo.home, self.store)
        return found if found and found.record and found.record.start.project == self.project else None

    def _read_rows(self, _version: object) -> list[dict[str, Any]]:
        return [row for row in self.store.rows() if row.get("project", self.project) == self.project]

    def _read_column(self, run_id: str) -> Column:
        record = self.store.read_if_intact(run_id)
        if record is None or record.start.project != self.project:  # the first release's rows name no project
            return Column(run_id, 0, None, {})
        return Column.of(view.of_run(record))
