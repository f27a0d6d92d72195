"""Edit the user's own files. Each edit is noted first, so that it can be undone after a crash."""

import errno
import glob
import os
import shutil
from base64 import b64decode, b64encode
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from loopd.patch.transfer import transfer
from loopd.repo.git import Change
from loopd.state.notes import NoteFolder
from loopd.system import polling


class Moved(Exception):
    """The user changed something while we were about to."""


def read(path: Path) -> bytes | None:
    """Read a regular file that is reached through no link. Give None for anything else."""
    return path.read_bytes() if path.is_file() and path.resolve() == path else None


def write(root: Path, change: Change, ledger: NoteFolder) -> None:
    """Write all of the change, or write none and raise Moved. The note stays until `keep` or `undo`."""
    from loopd.patch.paths import why_taken  # noqa: PLC0415

    created = [file for file, (before, _) in change.items() if before is None]
    if any(why_taken(root, file) for file in created):  # before the note, or `undo` could take that file for ours
        raise Moved
    files = {
        file: [side if side is None else b64encode(side).decode() for side in sides] for file, sides in change.items()
    }
    folders = {str(folder) for file in created for folder in Path(file).parents if not (root / folder).exists()}
    ledger.put("edits", {"root": str(root), "files": files, "folders": sorted(folders, reverse=True)})
    try:
        for file, (before, after) in change.items():
            _write(root, file, before, after, ledger)
    except BaseException:
        undo(ledger)
        raise


def _write(root: Path, file: str, before: bytes | None, after: bytes | None, ledger: NoteFolder) -> None:
    if before is not None and after is not None:
        _swap(root / file, before, after, ledger)
    elif after is not None:
        _create(root / file, after, ledger)
    elif before is not None:
        _delete(root / file, before)
        _remove_empty(root / folder for folder in Path(file).parents[:-1])  # as git does


def keep(ledger: NoteFolder) -> None:
    ledger.drop("edits")


def undo(ledger: NoteFolder) -> list[str]:
    """Take our lines out again, around whatever the user has done since. Give the files where their edit won."""
    note = ledger.get("edits")
    if note is None:
        return []
    contested = []
    for file, sides in note["files"].items():
        path = Path(note["root"]) / file
        before, after = (side if side is None else b64decode(side) for side in sides)
        with suppress(FileNotFoundError, NotADirectoryError):
            _beside(path).unlink()
        if not _take_out(path, before, after, ledger):
            contested.append(file)
    _remove_empty(Path(note["root"], folder) for folder in note.get("folders", ()))
    ledger.drop("edits")
    return contested


def _take_out(path: Path, before: bytes | None, after: bytes | None, ledger: NoteFolder) -> bool:
    """Tell whether our lines are gone. An editor may be half way through saving, so look more than once."""
    with suppress(Moved):
        polling.retry(lambda: _restore(path, before, after, ledger), on=Moved, attempts=5)
        return True
    return False


def _restore(path: Path, before: bytes | None, after: bytes | None, ledger: NoteFolder) -> None:
    if (now := read(path)) == before:
        return
    if before is None:
        _delete(path, after)
    elif after is None:
        _create(path, before, ledger)
    else:
        _restore_lines(path, before, after, now, ledger)


def _restore_lines(path: Path, before: bytes, after: bytes, now: bytes | None, ledger: NoteFolder) -> None:
    if now is None:
        raise Moved
    restored = transfer(after, before, now)
    if restored is None:
        if transfer(before, after, now) is None:  # neither our lines nor the old ones are there
            raise Moved
    # Where the change only removed lines, putting them back always "works". It must bring the file closer.
    elif _distance(restored, before) < _distance(now, before):
        _swap(path, now, restored, ledger)


def _distance(one: bytes, other: bytes) -> int:
    left, right = Counter(one.splitlines()), Counter(other.splitlines())
    return ((left - right) + (right - left)).total()


def _create(path: Path, content: bytes, ledger: NoteFolder) -> None:
    """Make the file in one step, unless something is there."""
    draft = ledger.folder / "draft"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.unlink(missing_ok=True)  # after a crash, it may be a second name for a file of the user's
        draft.write_bytes(content)
        try:
            path.hardlink_to(draft)
        except OSError:  # another file system, or one without hard links
            with path.open("xb") as stream:
                stream.write(content)
    except (FileExistsError, NotADirectoryError):
        raise Moved from None
    finally:
        draft.unlink(missing_ok=True)


def _delete(path: Path, expected: bytes | None) -> None:
    """Delete the file if it still holds what we expect, with the bytecode that would keep its folder from going."""
    if read(path) != expected:
        raise Moved
    path.unlink()
    if path.suffix == ".py" and not (caches := path.with_name("__pycache__")).is_symlink():
        for cache in caches.glob(f"{glob.escape(path.stem)}.*.pyc"):
            with suppress(OSError):
                cache.unlink()
        _remove_empty([caches])


def _remove_empty(folders: Iterable[Path]) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()


def _swap(path: Path, expected: bytes, content: bytes, ledger: NoteFolder) -> None:
    """Replace the file in one step, if it still holds what we expect."""
    draft = ledger.folder / "draft"  # not in the tree, where `git add -A` could catch it
    try:
        try:
            _swap_through(draft, path, expected, content)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            draft.unlink()
            draft = _beside(path)
            _swap_through(draft, path, expected, content)
    except FileNotFoundError:
        raise Moved from None
    finally:
        draft.unlink(missing_ok=True)


def _swap_through(draft: Path, path: Path, expected: bytes, content: bytes) -> None:
    draft.unlink(missing_ok=True)  # as in `_create`
    draft.write_bytes(content)
    shutil.copymode(path, draft)
    status = path.stat()
    if os.geteuid() == 0:
        os.chown(draft, status.st_uid, status.st_gid)
    if int(draft.stat().st_mtime) <= int(status.st_mtime):
        # Python trusts its bytecode while a file's size and whole second are the same.
        os.utime(draft, (status.st_atime, int(status.st_mtime) + 1))
    with path.open("rb") as old:
        if old.read() != expected or os.fstat(old.fileno()).st_ino != path.stat().st_ino:
            raise Moved
        draft.replace(path)
        old.seek(0)
        if (late := old.read()) != expected:  # saved in that very instant: the user's version wins
            path.write_bytes(late)
            raise Moved


def _beside(path: Path) -> Path:
    return path.with_name(f".{path.name}.loopd")
