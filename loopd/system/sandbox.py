"""Start a process that can write only to given places. Linux enforces that with Landlock, which needs no root."""

import os
import sys
from collections.abc import Callable, Sequence
from concurrent import futures
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

# Ordinary programs write to these: /dev/shm holds semaphores, and /dev/ptmx and /dev/pts make terminals.
DEVICES = tuple(
    Path("/dev", name) for name in ("null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts", "shm", "mqueue")
)


@cache
def why_unavailable() -> str | None:
    """Say why this system has no sandbox, or give None if it has one."""
    if sys.platform != "linux":
        return "it needs Linux"
    try:
        confined((), lambda: None)
    except (OSError, ValueError):  # the library cannot parse every kernel's version, when it explains a refusal
        return "this kernel or container does not offer Landlock"
    return None


def confined(writable: Sequence[Path] | None, start: Callable[[], T]) -> T:
    """Call `start` so that the processes it starts write only to these places. None means anywhere.

    Landlock binds the calling thread and its children for good, so a thread is spent on each call.
    """
    if writable is None:
        return start()

    def restrict_and_start() -> T:
        _restrict_this_thread([*DEVICES, *writable])
        return start()

    with futures.ThreadPoolExecutor(1) as pool:
        return pool.submit(restrict_and_start).result()


def _restrict_this_thread(writable: Sequence[Path]) -> None:
    from landlock import FSAccess, Ruleset  # type: ignore[import-untyped]  # noqa: PLC0415

    harmless = FSAccess.EXECUTE | FSAccess.READ_FILE | FSAccess.READ_DIR | FSAccess.IOCTL_DEV
    writes = FSAccess.all() & ~harmless
    ruleset = Ruleset(writes)
    try:
        for path in writable:
            with suppress(FileNotFoundError, PermissionError):
                ruleset.allow(path, rules=writes if path.is_dir() else writes & FSAccess.all_file())
        ruleset.apply()
    finally:
        os.close(ruleset._fd)  # the library never does
