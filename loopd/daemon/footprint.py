"""The daemon's memory between runs."""

import ctypes
import gc
import sys
from contextlib import suppress

import psutil

MAX_IDLE_BYTES = 99_000_000
_LIBC = ctypes.CDLL(None)


def shrink() -> None:
    """Gives back what ranking suspects took. A few cached words are enough to hold on to most of it."""
    if words := sys.modules.get("loopd.locate.document"):
        words.stem.cache_clear()
    gc.collect()
    with suppress(AttributeError):  # only glibc has it
        _LIBC.malloc_trim(0)


def is_too_large() -> bool:
    daemon, total = psutil.Process(), 0
    for each in (daemon, *daemon.children(recursive=True)):
        with suppress(psutil.Error):
            total += each.memory_info().rss
    return total > MAX_IDLE_BYTES
