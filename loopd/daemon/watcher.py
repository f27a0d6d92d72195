"""Listen for file events in git's folder and the working tree. They only say when to look: git says what changed."""

import os
import sys
import time
from collections.abc import Generator
from dataclasses import dataclass
from pathlib import Path

import watchfiles

from loopd.daemon.problems import StandingProblems
from loopd.repo.git import LOG_FILE, Repo
from loopd.repo.snapshot import INSTALLED

NEVER_WATCHED = INSTALLED | {".git", "__pycache__", LOG_FILE}
TICK_MS = 200
STEP_MS = 25
MAX_REMEMBERED_PATHS = 2000
WITHOUT_EVENTS_SECONDS = 10
# inotify spends one of a limited number of watches on each folder. Elsewhere a whole tree costs one.
BY_FOLDER = sys.platform == "linux"


@dataclass(frozen=True)
class Accesses:
    git: bool = False
    files: bool = False


class Watcher:
    def __init__(self, repo: Repo) -> None:
        self.repo = repo
        self._problems = StandingProblems()
        self._git_folders = {repo.git_dir, repo.git_dir / "reftable", repo.home.parent / "refs" / "heads"}
        self._events: Generator[set[tuple[watchfiles.Change, str]], None, None] | None = None
        self._with_files = False
        self._ignored: dict[str, bool] = {}
        self._open_at = 0.0

    def wait(self, with_files: bool) -> Accesses:
        """Wait for one tick at most, and say where something happened."""
        if with_files != self._with_files:
            self._with_files = with_files
            self.close()
        if self._events is None and time.monotonic() < self._open_at:
            time.sleep(TICK_MS / 1000)
            return Accesses()
        opening = self._events is None
        try:
            self._events = self._events or self._open()
            changes = next(self._events)
        except (OSError, RuntimeError) as error:
            self.close()
            if not isinstance(error, FileNotFoundError):  # a folder that has just been removed
                self._open_at = time.monotonic() + WITHOUT_EVENTS_SECONDS
                self._problems.report(
                    "events",
                    f"Cannot watch files ({str(error).partition(' about ')[0]}), so changes will be noticed late. "
                    "On Linux, raise fs.inotify.max_user_watches and max_user_instances.",
                )
            return Accesses(True, with_files)
        accesses = self._sort(changes) if changes else Accesses()
        return Accesses(True, with_files) if opening else accesses  # anything may have happened before it listened

    def close(self) -> None:
        events, self._events = self._events, None
        if events:
            events.close()

    def _open(self) -> Generator[set[tuple[watchfiles.Change, str]], None, None]:
        self._ignored.clear()
        folders = [folder for folder in self._git_folders if folder.is_dir()]
        if self._with_files:
            folders += self._source_folders() if BY_FOLDER else [self.repo.root]
        return watchfiles.watch(
            *folders,
            watch_filter=None,
            debounce=TICK_MS,
            step=STEP_MS,
            rust_timeout=TICK_MS,
            yield_on_timeout=True,
            recursive=not BY_FOLDER,
            ignore_permission_denied=True,
        )

    def _source_folders(self) -> list[Path]:
        listed = self.repo.fields("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
        # That also lists folders which merely hold nothing but ignored files.
        ignored = {self.repo.root / path for path in self._ignored_among({p[:-1] for p in listed if p.endswith("/")})}
        folders = []
        for parent, names, _ in os.walk(self.repo.root):
            folders.append(Path(parent))
            names[:] = [name for name in names if name not in NEVER_WATCHED and folders[-1] / name not in ignored]
        return folders

    def _sort(self, changes: set[tuple[watchfiles.Change, str]]) -> Accesses:
        git, files, added = False, set(), set()
        for change, name in changes:
            path = Path(name)
            if path.parent in self._git_folders:
                git = True
            elif path.is_relative_to(self.repo.root):
                file = path.relative_to(self.repo.root)
                if file.parts and not NEVER_WATCHED.intersection(file.parts):
                    files.add(str(file))
                    if path.name == ".gitignore" or (change == watchfiles.Change.added and path.is_dir()):
                        added.add(str(file))
        # Remembered, so that a busy log file does not cost a git command for each line.
        if len(self._ignored) > MAX_REMEMBERED_PATHS:
            self._ignored.clear()
        unknown = files - self._ignored.keys()
        self._ignored |= dict.fromkeys(unknown, False) | dict.fromkeys(self._ignored_among(unknown), True)
        files = {file for file in files if not self._ignored[file]}
        if added & files:
            self.close()  # the next wait lists the folders again
        return Accesses(git, bool(files))

    def _ignored_among(self, paths: set[str]) -> set[str]:
        if not paths:
            return set()
        listing = b"".join(os.fsencode(f"./{path}\0") for path in paths)
        done = self.repo.attempt("--no-literal-pathspecs", "check-ignore", "-z", "--stdin", stdin=listing)
        return {path.removeprefix("./") for path in os.fsdecode(done.stdout).split("\0")[:-1]}
