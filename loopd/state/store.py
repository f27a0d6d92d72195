"""Where runs are kept: a folder of events and bundles for each, and an index with a row for each."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from loopd.config.load import Settings
from loopd.errors import UserError
from loopd.redaction import Redactor
from loopd.state import events as e
from loopd.state import worktrees
from loopd.state.notes import NoteFolder
from loopd.state.record import E, Record
from loopd.system.files import append_whole, write_whole


class Store:
    def __init__(self, folder: Path, others: Iterable[Path] = ()) -> None:
        self.folder = folder
        self._others = list(others)  # the stores of the repo's other worktrees
        self.runs = folder / "runs"
        self.index = folder / "index.jsonl"
        self.notes = NoteFolder(folder / "notes")
        self.unrecorded = NoteFolder(folder / "unrecorded")  # runs that still owe LOOP.md their entry

    @classmethod
    def of(cls, home: Path, settings: Settings) -> "Store":
        """Open the store of the worktree with this home."""
        chosen = settings.variable("LOOP_STATE_DIR") or settings.config.loop.state_dir
        homes = [worktrees.main_home(home), *worktrees.linked_homes(home)]
        folders = {each: each / "state" for each in (*homes, home)}
        if chosen:
            # A folder of our own inside the chosen one, so that clearing it can take nothing of the user's.
            folder = settings.project / Path(chosen).expanduser() / "loopd-state"
            if not Path(chosen).expanduser().is_absolute() and folder.resolve().is_relative_to(settings.root):
                folders = {home: folder}  # each worktree has its own already
            else:
                folders = {each: folder.with_name(folder.name + worktrees.suffix(each)) for each in folders}
        shared, *copies = folders.values()
        worktrees.split(shared, copies)
        store = cls(folders.pop(home), folders.values())
        if worktrees.suffix(home):
            worktrees.take_over_ledger(home, settings.root, store.runs)
        return store

    def is_held_elsewhere(self, run_id: str) -> bool:
        """Tell whether another worktree's store has this run."""
        return any((Store(other).runs / run_id).is_dir() for other in self._others)

    def append(self, run_id: str, event: e.Event) -> None:
        folder = self.runs / run_id
        if not folder.exists():
            worktrees.mark_not_shared(self.folder)
            folder.mkdir(parents=True)
            write_whole(self.folder / ".gitignore", b"*\n")
        line = json.dumps({"event": type(event).__name__, **event.model_dump(mode="json")})
        append_whole(folder / "events.jsonl", line.encode() + b"\n")

    def read(self, run_id: str) -> Record | None:
        events = []
        for data in _lines(self.runs / run_id / "events.jsonl"):
            if data.get("format", e.FORMAT) > e.FORMAT:
                raise UserError(f"Run {run_id} was stored by a newer loopd.", "Upgrade loopd to read it.")
            if kind := e.KINDS.get(data.get("event", "")):
                events.append(kind.model_validate(data))
        return Record(events) if events else None

    def read_if_intact(self, run_id: str) -> Record | None:
        with suppress(UserError, ValueError, OSError):
            if (record := self.read(run_id)) and record.all(e.RunStarted):
                return record
        return None

    def add_to(self, record: Record, events: Sequence[e.Event]) -> Record:
        """Add to an earlier run's record what has become of it since, and give the whole."""
        whole = Record([*record.events, *events])
        for event in events:
            self.append(whole.start.run_id, event)
        self.list_run(whole)
        return whole

    def find(self, name: str | None) -> Record:
        """Find a run by its id, its branch, or an end of its id that no other has. With no name, give the latest."""
        ids = [row["run_id"] for row in self.rows()]
        ids += sorted({path.name for path in self.runs.glob("*")}.difference(ids))  # killed, or under way
        wanted = (name or "").removeprefix("loopd/")
        matches = [each for each in ids if each.startswith(wanted) or each.endswith(wanted)] if name else ids[-1:]
        if len(matches) > 1:
            raise UserError(f"{len(matches)} runs match {name}.", "Give more of the id. `loopd log` lists them.")
        if not matches and wanted and self.is_held_elsewhere(wanted):
            raise UserError(f"Run {wanted} was made in another worktree of this repo.", "Run the command there.")
        if not matches or not (record := self.read(matches[0])):
            raise UserError(f"There is no run {name}." if name else "There are no runs yet.", "`loopd log` lists them.")
        return record

    def list_run(self, record: Record) -> None:
        append_whole(self.index, json.dumps(record.summary()).encode() + b"\n")

    def rows(self) -> list[dict[str, Any]]:
        """List the runs, oldest first. A later row for the same run replaces the earlier."""
        return list({row["run_id"]: row for row in _lines(self.index)}.values())

    def proposals(self, wanted: Callable[[Mapping[str, Any]], bool]) -> Iterator[Record]:
        """Read the runs whose rows are wanted, newest first. Only the rows that have patches are parsed."""
        rows = {row["run_id"]: row for row in _lines(self.index, having='"patches": {"')}
        return filter(None, (self.read_if_intact(run_id) for run_id, row in reversed(rows.items()) if wanted(row)))

    def keep_only(self, rows: Iterable[dict[str, Any]]) -> None:
        write_whole(self.index, "".join(json.dumps(row) + "\n" for row in rows).encode())


def has_open_proposal(row: Mapping[str, Any]) -> bool:
    # `apply` lists an earlier run's patches again, and what it cannot land still waits under that run.
    return row["command"] == "run" and "proposed" in row["patches"] and not row.get("closed")


def has_dismissed_proposal(row: Mapping[str, Any]) -> bool:
    return "proposed" in row["patches"] and row.get("closed") == "dismissed"


class Journal:
    """Every event passes through here, so this is where secrets are taken out."""

    def __init__(self, run_id: str, store: Store | None, redactor: Redactor, views: Iterable[e.Emit]) -> None:
        self.run_id = run_id
        self.store = store
        self.redactor = redactor
        self.views = list(views)
        self.record = Record()

    def clean(self, event: E) -> E:
        data = event.model_dump()
        cleaned = _map_text(data, lambda text: re.sub("[\ud800-\udfff]", "\ufffd", self.redactor.text(text)))
        return event if cleaned == data else type(event).model_validate(cleaned)

    def emit(self, event: e.Event) -> None:
        event = self.clean(event)
        for view in self.views:
            view(event)
        if isinstance(event, e.Progress):
            return
        self.record.events.append(event)
        if store := self.store:
            self.store = None  # if the disk is full, the run must still be able to say so
            store.append(self.run_id, event)
            self.store = store

    def note(self, topic: str, text: str) -> None:
        if not any(noted.text == text for noted in self.record.all(e.Noted)):
            self.emit(e.Noted(topic=topic, text=text))


def _map_text(data: Any, change: Callable[[str], str]) -> Any:
    if isinstance(data, str):
        return change(data) if data else data
    if isinstance(data, dict):
        return {key: _map_text(value, change) for key, value in data.items()}
    return type(data)(_map_text(item, change) for item in data) if isinstance(data, tuple | list) else data


def _lines(path: Path, having: str = "") -> list[dict[str, Any]]:
    """Read lines of JSON, passing over one that a crash cut short."""
    rows = []
    with suppress(FileNotFoundError), path.open(encoding="utf-8", errors="replace") as stream:
        for line in stream:
            if having in line:
                with suppress(ValueError):
                    rows.append(json.loads(line))
    return rows
