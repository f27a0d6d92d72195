"""Notice when the files that judge a patch change while its code runs."""

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

Signature = tuple[int, int, int]


@contextmanager
def watching(root: Path, judges: Collection[str], is_judge: Callable[[str], bool]) -> Iterator[set[str]]:
    """Give a set that, after the block, holds each judge that was written, removed or added beside the others."""
    folders = {str(folder) for file in judges for folder in PurePosixPath(file).parents}
    before = {file: _signature(root / file) for file in judges}
    present = _files_in(root, folders)
    changed: set[str] = set()
    try:
        yield changed
    finally:
        changed.update(file for file, signature in before.items() if _signature(root / file) != signature)
        changed.update(filter(is_judge, _files_in(root, folders) - present))


def _signature(path: Path) -> Signature | None:
    """Use the inode's change time, which shows a file that was rewritten and put back, and which no process can set."""
    with suppress(OSError):
        status = path.lstat()
        return status.st_ino, status.st_size, status.st_ctime_ns
    return None


def _files_in(root: Path, folders: Collection[str]) -> set[str]:
    found: set[str] = set()
    for folder in folders:
        with suppress(OSError), os.scandir(root / folder) as entries:
            found.update(os.path.normpath(f"{folder}/{entry.name}") for entry in entries if not entry.is_dir())
    return found
