"""What a process in the sandbox may write, read, see and connect to."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

ConfigEntry = tuple[str, str]  # a key of [target], and one entry for its list
KEYS = ("writable", "readable", "connect", "pass_env")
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
class SeenAccess:
    """What the processes that share some limits have done."""

    sockets: set[int | str] = field(default_factory=set)  # that they bound, by inode or path
    addresses: set[str] = field(default_factory=set)  # outside the limits, as are the following
    databases: set[str] = field(default_factory=set)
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
    enforced: bool = True
    watched: bool = False  # whether files outside the limits are noted in `accesses`, which is slow
    accesses: SeenAccess = field(default_factory=SeenAccess, compare=False)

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
            "asked": [*NETWORK_CALLS * (self.connect is not None), *FILE_CALLS * self.watched],
        }


def variables_within(limits: Limits | None, variables: Mapping[str, str]) -> dict[str, str]:
    withheld = limits.withheld if limits and limits.enforced else ()
    return {name: value for name, value in variables.items() if name not in withheld}


@dataclass(frozen=True)
class TrialLimits:
    """Other limits than the config's, under which unpatched code is tried to learn what it needs."""

    added: frozenset[ConfigEntry] = frozenset()
    enforced: bool = True
    watched: bool = False
