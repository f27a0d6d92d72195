"""Start a process inside limits on its writes, reads, variables and connections. Linux enforces them without root."""

import os
import subprocess
import sys
from collections.abc import Callable, Mapping
from concurrent import futures
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, Self, TypeVar

T = TypeVar("T")

# Ordinary programs write to these: /dev/shm holds semaphores, and /dev/ptmx and /dev/pts make terminals.
DEVICES = tuple(
    Path("/dev", name) for name in ("null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts", "shm", "mqueue")
)
NETWORK_CALLS = ("connect", "bind", "sendto", "sendmsg", "sendmmsg")
FILE_CALLS = (
    *("execve", "openat", "mkdirat", "unlinkat", "renameat", "renameat2"),
    *("open", "creat", "mkdir", "unlink", "rename"),
)


@dataclass
class Activity:
    """What the processes that share some limits have done."""

    sockets: set[int | str] = field(default_factory=set)  # that they bound, by inode or path
    addresses: set[str] = field(default_factory=set)  # outside the limits, as are the following
    read: set[Path] = field(default_factory=set)
    written: set[Path] = field(default_factory=set)
    removed: set[Path] = field(default_factory=set)


@dataclass(frozen=True)
class Limits:
    writable: tuple[Path, ...] = ()
    readable: tuple[Path, ...] = ()
    listable: tuple[Path, ...] = ()  # folders whose names may be read, but not their files
    connect: tuple[str, ...] | None = None  # each is HOST:PORT, a socket or a folder of sockets. None is anywhere
    withheld: frozenset[str] = frozenset()  # variables
    enforced: bool = True  # if not, what lies outside is allowed, and noted in `activity`
    activity: Activity = field(default_factory=Activity, compare=False)

    def also_writing(self, *folders: Path) -> Self:
        """Add folders that loopd has made for the process. It may connect to the sockets in them too."""
        return replace(self, writable=(*folders, *self.writable)).also_connecting(*map(str, folders))

    def also_reading(self, *paths: Path) -> Self:
        return replace(self, readable=(*self.readable, *paths))

    def also_connecting(self, *addresses: str) -> Self:
        return self if self.connect is None else replace(self, connect=(*self.connect, *addresses))

    def rules(self) -> dict[str, Any]:
        """Give what `confine` takes, in a form that JSON can carry."""
        return {
            "writable": [str(path) for path in (*DEVICES, *self.writable)],
            "readable": [str(path) for path in self.readable],
            "listable": [str(path) for path in self.listable],
            "enforced": self.enforced,
            "asked": [*NETWORK_CALLS * (self.connect is not None), *FILE_CALLS * (not self.enforced)],
        }


def variables_within(limits: Limits | None, variables: Mapping[str, str]) -> dict[str, str]:
    withheld = limits.withheld if limits and limits.enforced else ()
    return {name: value for name, value in variables.items() if name not in withheld}


@cache
def why_unavailable() -> str | None:
    """Say why this system has no sandbox, or give None if it has one."""
    if sys.platform != "linux":
        return "it needs Linux"
    return None if _can_apply(Limits()) else "this kernel or container does not offer Landlock"


@cache
def can_limit_the_network() -> bool:
    """It cannot where seccomp has a listener already, as in another sandbox of this kind."""
    return _can_apply(Limits(connect=()))


def _can_apply(limits: Limits) -> bool:
    try:
        confined(limits, lambda: None)
    except (OSError, KeyError):  # the latter for a machine whose system calls are unknown
        return False
    return True


def confined(limits: Limits | None, start: Callable[[], T]) -> T:
    """Call `start` so that the processes it starts keep to the limits, if there are any.

    The limits bind the calling thread and its children for good, so a thread is spent on each call.
    """
    if limits is None:
        return start()
    from loopd.probes.suite._loopd_suite.confine import confine  # noqa: PLC0415

    if not limits.enforced:  # vfork may hold Python's lock while the child waits for an answer about its exec
        subprocess._USE_VFORK = False  # type: ignore[misc]
    with futures.ThreadPoolExecutor(1) as thread:
        if (listener := thread.submit(confine, limits.rules()).result()) is not None:
            answer_calls(listener, limits)
        return thread.submit(start).result()


def answer_calls(listener: int, limits: Limits) -> None:
    """Answer the questions of a seccomp filter in the background, until its last process has ended."""
    from loopd.system.supervisor import Supervisor  # noqa: PLC0415

    os.set_inheritable(listener, False)
    Supervisor(listener, limits).start()
