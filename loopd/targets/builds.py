"""Keep what `target.build` made of each version of the code, and put it back when that version is served again."""

import os
import shutil
import stat
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from loopd.repo.snapshot import INSTALLED

MAX_BUILDS = 8
_CACHES = frozenset({".git", "__pycache__"})
_DEPENDENCY_CACHES = frozenset({".cache", ".vite", ".vite-temp"})

Stamp = tuple[int, ...]
FOLDER: Stamp = ()


def scan(roots: Iterable[Path]) -> dict[str, Stamp]:
    """Stamp everything below these folders, but for caches. Links are not followed."""
    found: dict[str, Stamp] = {}
    pending = [str(root) for root in roots]
    while pending:
        folder = pending.pop()
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.name in _CACHES or (entry.name in _DEPENDENCY_CACHES and folder.endswith("/node_modules")):
                    continue
                if entry.is_dir(follow_symlinks=False):
                    found[entry.path] = FOLDER
                    pending.append(entry.path)
                elif stamp := _stamp(entry.path):
                    found[entry.path] = stamp
    return found


@dataclass(frozen=True)
class Build:
    saved: Path  # a folder with a copy of each of `files`, named by its position
    files: Sequence[str]
    folders: Sequence[str]
    removed: Sequence[str]
    shared: Mapping[str, Stamp | None]  # what it changed among the dependencies and links, which are not copied
    is_movable: bool  # whether `files` is all of its output, so that it can be put back after another build


class Builds:
    """The output of a build is whatever changed while it ran."""

    def __init__(self, tree: Path, temp: Path, linked: Sequence[Path], has_output_elsewhere: bool) -> None:
        self.tree = tree
        self.temp = temp
        self.linked = linked
        self.has_output_elsewhere = has_output_elsewhere
        self._builds: dict[str, Build] = {}  # least recently used first
        self._in_tree: Build | None = None
        self.folder = tree.parent / ".builds"  # beside the worktree, where sandboxed code cannot write
        self.close()  # a killed run may have left its own

    def close(self) -> None:
        self._builds.clear()
        shutil.rmtree(self.folder, ignore_errors=True)

    def take_out(self) -> None:
        """Remove the last output, since a checkout spares some folders, such as those that `setup` made."""
        for file in self._in_tree.files if self._in_tree else ():
            _unlink(file)
        self._in_tree = None

    def put_back(self, version: str) -> bool:
        """Put this version's output in the tree, and tell whether that was possible."""
        build = self._builds.get(version)
        if build is None or any(_stamp(file) != stamp for file, stamp in build.shared.items()):
            return False
        self._in_tree = self._builds[version] = self._builds.pop(version)
        for file in (*build.removed, *build.files):
            _unlink(file)
        for folder in filter(_is_direct, build.folders):
            os.makedirs(folder, exist_ok=True)
        for number, file in enumerate(build.files):
            if not _is_direct(file) or os.path.lexists(file):
                return False
            os.makedirs(os.path.dirname(file), exist_ok=True)
            shutil.copy2(build.saved / str(number), file, follow_symlinks=False)
        return True

    def make(self, version: str, run_build: Callable[[], None]) -> None:
        """Run the build, and keep its output if it does not raise."""
        self._forget(version, *(name for name, kept in self._builds.items() if not kept.is_movable))
        before = scan([self.tree, self.temp, *self.linked])
        try:
            run_build()
        finally:
            build = self._in_tree = self._compare(before, scan([self.tree, self.temp, *self.linked]))
        build.saved.mkdir(parents=True)
        for number, file in enumerate(build.files):
            shutil.copy2(file, build.saved / str(number), follow_symlinks=False)
        self._builds[version] = build
        self._forget(*list(self._builds)[:-MAX_BUILDS])

    def _compare(self, before: Mapping[str, Stamp], after: Mapping[str, Stamp]) -> Build:
        changed = sorted(path for path in before.keys() | after.keys() if before.get(path) != after.get(path))
        shared = {path: _stamp(path) for path in changed if self._is_shared(path)}
        own = [path for path in changed if path not in shared]
        files = [path for path in own if after.get(path)]
        left_output = any(file.startswith(f"{self.tree}/") for file in files)
        return Build(
            self.folder / os.urandom(6).hex(),
            files,
            [path for path in own if after.get(path) == FOLDER],
            [path for path in own if before.get(path) and not after.get(path)],
            shared,
            is_movable=left_output and not shared and not self.has_output_elsewhere,
        )

    def _is_shared(self, path: str) -> bool:
        if not path.startswith(f"{self.tree}/"):
            return not path.startswith(f"{self.temp}/")
        return not INSTALLED.isdisjoint(path.removeprefix(f"{self.tree}/").split("/"))

    def _forget(self, *versions: str) -> None:
        for version in versions:
            if build := self._builds.pop(version, None):
                shutil.rmtree(build.saved, ignore_errors=True)


def _stamp(path: str) -> Stamp | None:
    """Give what changes when a file or link is written. Sockets and pipes count as missing."""
    try:
        info = os.lstat(path)
    except OSError:
        return None
    if stat.S_ISDIR(info.st_mode):
        return FOLDER
    is_file = stat.S_ISREG(info.st_mode) or stat.S_ISLNK(info.st_mode)
    return (info.st_ino, info.st_size, info.st_mtime_ns, info.st_ctime_ns) if is_file else None


def _is_direct(path: str) -> bool:
    """Tell whether no link lies on the way there, which could lead our writes into the user's files."""
    parent = os.path.dirname(path)
    return os.path.realpath(parent) == parent


def _unlink(file: str) -> None:
    if _is_direct(file):
        with suppress(OSError):
            os.unlink(file)
