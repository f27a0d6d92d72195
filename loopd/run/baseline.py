"""The baseline lists the failures that a project had when it took up loopd, so that only new ones block."""

import json
import os
from collections.abc import Iterable
from pathlib import Path

from pydantic import BaseModel, ConfigDict, ValidationError

from loopd import hidden
from loopd.config.load import BASELINE_FILE, Settings, read_text
from loopd.errors import UserError
from loopd.redaction import Redactor
from loopd.repo import history
from loopd.repo.git import Repo
from loopd.results import Result, Results
from loopd.state.events import Finding
from loopd.state.notes import NoteFolder, project_note
from loopd.system.files import write_whole

FORMAT = 1


class _BaselineFile(BaseModel):
    model_config = ConfigDict(defer_build=True)

    format: int = FORMAT
    id: str = ""  # new each time that it is recorded, so that earlier passes are forgotten
    known: list[str]


def record(project: Path, failures: Iterable[Finding]) -> Path:
    known = sorted({hidden.baseline_key(failure, failure.id) for failure in failures})
    content = _BaselineFile(id=os.urandom(6).hex(), known=known).model_dump()
    write_whole(project / BASELINE_FILE, f"{json.dumps(content, indent=2)}\n".encode())
    return project / BASELINE_FILE


class Baseline:
    """Knows which failures are old. One that has passed since, on this line of history, is no longer among them."""

    def __init__(self, settings: Settings, repo: Repo, notes: NoteFolder, redactor: Redactor) -> None:
        self.notes, self.redactor = notes, redactor
        self.name = project_note("baseline", settings.from_root())
        self.file = _read(settings.project / BASELINE_FILE)
        note = (notes.get(self.name) if self.file.known else None) or {}
        # The ids that have passed since, by the commit at which they did.
        self.passed: dict[str, list[str]] = note.get("passed", {}) if note.get("id") == self.file.id else {}
        ours = (keys for commit, keys in self.passed.items() if history.is_ours(repo, commit))
        self.known = set(self.file.known).difference(*ours)

    def knows(self, result: Result) -> bool:
        return bool(self.known) and self._key(result) in self.known

    def learn(self, results: Results, head: str | None) -> int:
        """Remember the known failures that pass now, and give how many there are."""
        mended = [result for result in results if result.verdict == "passed" and self.knows(result)]
        if mended and head:
            self.passed.setdefault(head, []).extend(map(self._key, mended))
            self.notes.put(self.name, {"id": self.file.id, "passed": self.passed})
        return len(mended)

    def _key(self, result: Result) -> str:
        return hidden.baseline_key(result, self.redactor.text(result.id))


def _read(path: Path) -> _BaselineFile:
    if not path.exists():
        return _BaselineFile.model_construct(known=[])
    try:
        file = _BaselineFile.model_validate_json(read_text(path))
    except ValidationError as error:
        problem = error.errors()[0]["msg"]
        raise UserError(f"{path} is not a baseline: {problem}.", "Mend it, or run `loopd baseline` again.") from None
    if file.format > FORMAT:
        raise UserError(f"{path} was written by a newer loopd.", "Upgrade loopd to read it.")
    return file
