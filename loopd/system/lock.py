"""One run for each repo, or fixed port. The system drops a lock when its holder dies."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from loopd.errors import Busy
from loopd.system.polling import poll


@contextmanager
def held(folder: Path) -> Iterator[None]:
    folder.mkdir(exist_ok=True)
    with (folder / "lock").open("a+b", buffering=0) as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            holder = os.pread(lock.fileno(), 20, 0).decode() or "unknown"
            raise Busy(f"Another loopd run holds this repo (process {holder}).", "Try again when it ends.") from None
        with suppress(OSError):  # a full disk must not keep us from cleaning up
            lock.truncate(0)
            lock.write(str(os.getpid()).encode())
        yield


@contextmanager
def awaited(file: Path, seconds: float, busy: Busy) -> Iterator[None]:
    """Hold a lock on this file, or raise `busy` if another process keeps it for so long."""
    lock = os.open(file, os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600)

    def take() -> bool:
        with suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        return False

    try:
        if not poll(take, seconds):
            raise busy
        yield
    finally:
        os.close(lock)


def is_held(file: Path) -> bool:
    """Tell whether another program has locked this file."""
    try:
        with file.open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
