"""Tell a person's saves from the changes that a run or the service makes to the uncommitted files."""

import hashlib
import stat
from collections.abc import Collection
from pathlib import Path, PurePath

from loopd.repo.git import LOG_FILE, Repo
from loopd.repo.service_output import kind_of, written_by_the_service
from loopd.repo.snapshot import INSTALLED

Files = dict[str, str]  # a digest for each uncommitted file

MAX_HASHED_BYTES = 1_000_000
# A file that changes during so many runs in a row is the service's.
RUNS_FROM_THE_START = 3
RUNS_IN_A_ROW = 20  # for one that an earlier run left alone: an agent may save it during many


class SaveTracker:
    def __init__(self, repo: Repo) -> None:
        self.repo = repo
        self.verified: Files = {}  # what the latest run saw, with its own changes
        self._untracked: set[str] = set()
        self._streaks: dict[str, int] = {}  # for each kind of file that changed during the latest run
        self._runs = 0
        self._services: set[str] = set()  # kinds of file

    def before_run(self) -> None:
        self.verified = self._look()

    def after_run(self, patched: Collection[str]) -> None:
        now = self._look()
        changed = _differing(self.verified, now)
        committed = changed - now.keys() - self._untracked
        kinds = {self._kind(file) for file in changed - committed if file not in patched}
        self._streaks = {kind: self._streaks.get(kind, 0) + 1 for kind in kinds}
        self._runs += 1
        enough = min(max(self._runs, RUNS_FROM_THE_START), RUNS_IN_A_ROW)
        self._services |= {kind for kind, streak in self._streaks.items() if streak >= enough}
        output = written_by_the_service(changed, self._untracked, self._tracked, self._keeps_changing)
        for file in changed:
            if file in patched or file in output:
                self.verified.pop(file, None)
                if file in now:
                    self.verified[file] = now[file]

    def has_new_saves(self) -> bool:
        changed = _differing(self.verified, self._look())
        return bool(changed - {file for file in self._data(changed) if self._kind(file) in self._streaks})

    def was_edited_since(self, earlier: Files) -> bool:
        """Tell whether an edit since then is worth paying a model again for. A doubt counts as no."""
        changed = {file for file in _differing(earlier, self.verified) if self._kind(file) not in self._streaks}
        present = {file for file in changed if (self.repo.root / file).exists() or file in self.verified}
        return bool(present - self._data(present))

    def _keeps_changing(self, file: str) -> bool:
        kind = self._kind(file)
        return kind in self._services and self._streaks.get(kind, 0) >= RUNS_FROM_THE_START

    def _look(self) -> Files:
        statuses = {
            file: status
            for file, status in self.repo.uncommitted().items()
            if PurePath(file).name != LOG_FILE
            and (status != "??" or (INSTALLED | {"__pycache__"}).isdisjoint(file.split("/")))
        }
        gone = (self._untracked & self.verified.keys()) - statuses.keys()
        self._untracked = gone | {file for file, status in statuses.items() if status == "??"}
        return {file: _digest(self.repo.root / file) for file in statuses}

    def _kind(self, file: str) -> str:
        return kind_of(file, self._untracked)

    def _data(self, files: set[str]) -> set[str]:
        return written_by_the_service(files, self._untracked, self._tracked)

    def _tracked(self) -> list[str]:
        return self.repo.fields("ls-files", "-z")


def _differing(one: Files, other: Files) -> set[str]:
    return {file for file, _ in one.items() ^ other.items()}


def _digest(path: Path) -> str:
    try:
        status = path.lstat()
        if stat.S_ISREG(status.st_mode) and status.st_size <= MAX_HASHED_BYTES:
            return hashlib.sha256(path.read_bytes()).hexdigest()[:16]
    except OSError:
        return "missing"
    return f"{status.st_size} {status.st_mtime_ns}"
