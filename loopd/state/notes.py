"""Small JSON files that outlast a run: what loopd remembers, and the ledger of what a crash would leave to undo."""

import hashlib
import json
from pathlib import Path
from typing import Any

from loopd.system.files import write_whole

FORMAT = 1


class NoteFolder:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def put(self, name: str, note: dict[str, Any]) -> None:
        write_whole(self.folder / f"{name}.json", json.dumps({"format": FORMAT, **note}).encode())

    def get(self, name: str) -> dict[str, Any] | None:
        try:
            note = json.loads((self.folder / f"{name}.json").read_bytes())
        except (FileNotFoundError, ValueError):
            return None
        return note if isinstance(note, dict) else None

    def drop(self, name: str) -> None:
        (self.folder / f"{name}.json").unlink(missing_ok=True)

    def names(self) -> list[str]:
        return sorted(path.stem for path in self.folder.glob("*.json"))


def project_note(subject: str, project: str) -> str:
    """Name a note that belongs to one project, since all the projects of a repo share a store."""
    return f"{subject}-{hashlib.sha256(project.encode(errors='replace')).hexdigest()[:12]}"


def open_ledger(home: Path) -> NoteFolder:
    return NoteFolder(home / "ledger")
