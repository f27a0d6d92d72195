"""Keep the files that one version's `prepare` wrote, such as a SQLite database, while another is checked out."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from loopd.repo.packages import mirror
from loopd.targets.builds import scan

_SQLITE_HEADER = b"SQLite format 3\0"


class NoEarlierDatabase(Exception):
    """No database could be made from the earlier commit. The message says why, in words that follow "since"."""


class KeptData:
    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()
        self._files: list[tuple[Path, str]] = []  # each is saved under its position in this list

    @contextmanager
    def saving(self, roots: Sequence[Path]) -> Iterator[None]:
        """Save each file below these folders that is written in the block."""
        before = scan(roots)
        yield
        for root in roots:
            for path, stamp in scan([root]).items():
                if stamp != before.get(path) and os.path.isfile(path) and not os.path.islink(path):
                    shutil.copy2(path, self._saved(len(self._files)))
                    self._files.append((root, os.path.relpath(path, root)))

    @property
    def holds_sqlite(self) -> bool:
        return bool(sqlite_files([self._folder]))

    def put_back(self) -> None:
        for at, (root, file) in enumerate(self._files):
            path = mirror.place_in(root, file)
            mirror.remove(path)
            if _is_sqlite(self._saved(at)) and (root, f"{file}-wal") not in self._files:
                mirror.remove(path.with_name(f"{path.name}-wal"))  # a fresh copy's would not fit this file
            shutil.copy2(self._saved(at), path)

    def _saved(self, position: int) -> Path:
        return self._folder / str(position)


def sqlite_files(places: Sequence[Path]) -> list[Path]:
    """Find the SQLite databases among these files and folders. None is reached through a link."""
    real = [place for place in places if place.resolve() == place]
    paths = [*real, *map(Path, scan(real))]
    return [path for path in paths if path.is_file() and not path.is_symlink() and _is_sqlite(path)]


def _is_sqlite(path: Path) -> bool:
    with path.open("rb") as stream:
        return stream.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER
