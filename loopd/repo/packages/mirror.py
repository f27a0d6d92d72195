"""Keep a private copy of a folder, copying only what has changed on either side."""

import json
import os
import shutil
import stat
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from loopd.errors import UserError
from loopd.system.files import write_whole


class Rewriter(Protocol):
    """It says how the copy differs from the original. Names are relative to the folder."""

    def link(self, name: str, target: str) -> str:
        """Give the target of this link's copy."""

    def rewrites(self, name: str) -> bool:
        """Tell whether this file may name the place where it is."""

    def content(self, name: str, original: bytes) -> bytes:
        """Give the content of this file's copy."""


def refresh(source: Path, copy: Path, index: Path, rewriter: Rewriter, spared: Collection[str] = ()) -> None:
    """Make `copy` hold what `source` holds, but for the spared files. No file is shared, and no link is followed.

    `index` remembers both sides' times of change, which no program can set back.
    """
    before, after = _read_index(index), {}
    if copy.is_symlink() or not copy.is_dir():
        remove(copy)
        copy.mkdir()
    for name, original, path, existing in _pairs(str(source), str(copy), "", spared):
        with suppress(FileNotFoundError):  # the user's own tools may be at work in the source
            if original.is_symlink():
                _copy_link(rewriter.link(name, os.readlink(original)), path, existing)
            elif original.is_file():
                status = original.stat()
                stamps = f"{_stamp(status)} {_stamp(existing.stat(follow_symlinks=False))}" if existing else ""
                if stamps != before.get(name):
                    if existing:
                        remove(Path(path))
                    _copy_file(name, original.path, path, status, rewriter)
                    stamps = f"{_stamp(status)} {_stamp(os.stat(path))}"
                after[name] = stamps
    if after != before:
        write_whole(index, json.dumps(after).encode())


def remove(path: Path) -> None:
    """Remove whatever is there. Of a link, only the link goes."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def place_in(worktree: Path, file: str) -> Path:
    """Give the path of a file in the worktree, and make the folders above it."""
    path = worktree / file
    if not path.parent.resolve().is_relative_to(worktree):
        # Writing it would reach through the link, into the user's own files.
        raise UserError(f"{file} lies inside a folder that is linked.", "List only one of the two in link and copy.")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _pairs(
    source: str, copy: str, prefix: str, spared: Collection[str]
) -> Iterator[tuple[str, os.DirEntry[str], str, os.DirEntry[str] | None]]:
    """Make the folders and remove what is extra. Give each file's name, its original, and its copy's path and entry."""
    originals, copies = _entries(source), _entries(copy)
    for extra in copies.keys() - originals.keys():
        _remove_unless_spared(copies[extra], prefix + extra, spared)
    for short, original in originals.items():
        name, path, existing = prefix + short, f"{copy}/{short}", copies.get(short)
        if name in spared:
            continue
        if not original.is_dir(follow_symlinks=False):
            yield name, original, path, existing
            continue
        if not (existing and existing.is_dir(follow_symlinks=False)):
            if existing:
                os.unlink(path)
            os.mkdir(path)
        yield from _pairs(original.path, path, f"{name}/", spared)


def _entries(folder: str) -> dict[str, os.DirEntry[str]]:
    with suppress(FileNotFoundError), os.scandir(folder) as entries:
        return {entry.name: entry for entry in entries}
    return {}


def _remove_unless_spared(entry: os.DirEntry[str], name: str, spared: Collection[str]) -> None:
    if name in spared:
        return
    if entry.is_dir(follow_symlinks=False) and any(file.startswith(f"{name}/") for file in spared):
        for short, inner in _entries(entry.path).items():
            _remove_unless_spared(inner, f"{name}/{short}", spared)
    else:
        remove(Path(entry.path))


def _copy_link(target: str, path: str, existing: os.DirEntry[str] | None) -> None:
    if existing:
        if existing.is_symlink() and os.readlink(path) == target:
            return
        remove(Path(path))
    os.symlink(target, path)


def _copy_file(name: str, original: str, path: str, status: os.stat_result, rewriter: Rewriter) -> None:
    with open(original, "rb", buffering=0) as reader, open(path, "xb") as writer:
        if rewriter.rewrites(name):
            writer.write(rewriter.content(name, reader.readall()))
        else:
            shutil.copyfileobj(reader, writer)
        writer.flush()
        os.chmod(writer.fileno(), stat.S_IMODE(status.st_mode))
        os.utime(writer.fileno(), ns=(status.st_atime_ns, status.st_mtime_ns))  # a .pyc records its source's time


def _stamp(status: os.stat_result) -> str:
    return f"{status.st_ino}:{status.st_size}:{status.st_ctime_ns}"


def _read_index(index: Path) -> dict[str, str]:
    try:
        return dict(json.loads(index.read_bytes()))
    except (OSError, ValueError):
        return {}
