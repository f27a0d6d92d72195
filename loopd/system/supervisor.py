"""Answer the system calls that the sandbox's seccomp filter asks about. The caller waits meanwhile."""

import errno
import fcntl
import os
import select
import socket
import struct
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path

from loopd.limits import DEVICES, NETWORK_CALLS, Limits
from loopd.probes.suite._loopd_suite.confine import MACHINES
from loopd.system import destinations
from loopd.system.destinations import Destination

_RECEIVE, _SEND, _CONTINUE = 0xC0502100, 0xC0182101, 1
_QUESTION = struct.Struct("QIIiIQ6Q")
_CURRENT_FOLDER = -100
_MESSAGE_BYTES = 64  # of each entry that sendmmsg is given


class Supervisor(threading.Thread):
    def __init__(self, listener: int, limits: Limits) -> None:
        super().__init__(daemon=True)
        self.listener, self.limits, self.accesses = listener, limits, limits.accesses
        self.names = {number: name for name, number in MACHINES[os.uname().machine][1].items()}
        self.allowed = destinations.Allowed(limits.connect or ())

    def run(self) -> None:
        poller = select.poll()
        poller.register(self.listener, select.POLLIN)
        try:
            while poller.poll()[0][1] & (select.POLLIN | select.POLLERR):
                question = bytearray(_QUESTION.size)
                with suppress(OSError):  # the caller was killed or interrupted meanwhile
                    fcntl.ioctl(self.listener, _RECEIVE, question)
                    key, pid, _, number, _, _, *arguments = _QUESTION.unpack(question)
                    error = self._error_for(pid, self.names[number], arguments)
                    fcntl.ioctl(self.listener, _SEND, struct.pack("QqiI", key, 0, -error, 0 if error else _CONTINUE))
        finally:
            os.close(self.listener)  # from here on, the kernel refuses these calls

    def _error_for(self, pid: int, call: str, arguments: Sequence[int]) -> int:
        """Give the error with which the call fails, or 0 to let it go ahead."""
        error = errno.EACCES  # also for a call that cannot be read
        with suppress(OSError, ValueError, OverflowError, struct.error):
            if call not in NETWORK_CALLS:
                self._note_file(pid, call, arguments)
            elif call == "bind":
                self._note_socket(pid, arguments)
                error = 0
            else:
                error = max((self._refusal(each) for each in _destinations(pid, call, arguments)), default=0)
        return error if self.limits.enforced and call in NETWORK_CALLS and call != "bind" else 0

    def _refusal(self, destination: Destination) -> int:
        if destination in self.allowed or destination in self.accesses.sockets:
            return 0
        if isinstance(destination, str) and destination.startswith("/") and not os.path.exists(destination):
            return errno.ENOENT
        holders = destinations.local_sockets(destination)
        if holders and holders <= self.accesses.sockets:
            return 0
        if isinstance(destination, str) or destination[1]:  # resolvers try port 0 to sort their answers
            self.accesses.addresses.add(destinations.written(destination))
        # A service that waits for one of its own processes to listen expects the usual error.
        return errno.ECONNREFUSED if holders == set() else errno.EACCES

    def _note_socket(self, pid: int, arguments: Sequence[int]) -> None:
        self.accesses.sockets.add(os.stat(f"/proc/{pid}/fd/{_signed(arguments[0])}").st_ino)
        path = _destination(pid, arguments[1], arguments[2])
        if isinstance(path, str) and path.startswith("/") and not os.path.exists(path):
            self.accesses.sockets.add(path)

    def _note_file(self, pid: int, call: str, arguments: Sequence[int]) -> None:
        if call not in ("openat", "mkdirat", "unlinkat", "renameat", "renameat2"):
            arguments = [_CURRENT_FOLDER, *arguments]
        path = _resolved(pid, _signed(arguments[0]), _read(pid, arguments[1], 4096).partition(b"\0")[0])
        flags = arguments[2] if call.startswith("open") else os.O_RDONLY if call == "execve" else os.O_WRONLY
        if flags & os.O_PATH or _is_within(path, (*DEVICES, *self.limits.writable, Path("/proc"))):
            return
        if "__pycache__" in path.parts:  # Python does without
            return
        if call.startswith(("unlink", "rename")):
            if path.exists():
                self.accesses.removed.add(path)
        elif flags & (os.O_WRONLY | os.O_RDWR | os.O_CREAT):
            if not (call.startswith("mkdir") and path.exists()):
                self.accesses.written.add(path)
        elif not _is_within(path, self.limits.readable) and path.exists():
            self.accesses.read.add(path)


def _destinations(pid: int, call: str, arguments: Sequence[int]) -> list[Destination]:
    if call in ("connect", "sendto"):
        places = [tuple(arguments[1:3] if call == "connect" else arguments[4:6])]
    else:
        count = min(_signed(arguments[2]), 1024) if call == "sendmmsg" else 1
        places = [struct.unpack("QI", _read(pid, arguments[1] + n * _MESSAGE_BYTES, 12)) for n in range(count)]
    return [found for at, size in places if at and size and (found := _destination(pid, at, size))]


def _destination(pid: int, at: int, size: int) -> Destination | None:
    """Read a socket address. Those that lead only to the kernel give None."""
    data = _read(pid, at, min(_signed(size), 128))
    family, port = int.from_bytes(data[:2], sys.byteorder), int.from_bytes(data[2:4], "big")
    if family in (socket.AF_INET, socket.AF_INET6):
        return destinations.plain(ip_address(data[4:8] if family == socket.AF_INET else data[8:24])), port
    if family == socket.AF_UNIX and data[2:3] == b"\0":
        return os.fsdecode(data[2:].replace(b"\0", b"@"))
    if family == socket.AF_UNIX:
        return str(_resolved(pid, _CURRENT_FOLDER, data[2:].partition(b"\0")[0]))
    if family in (socket.AF_UNSPEC, socket.AF_NETLINK):
        return None
    raise ValueError(family)


def _read(pid: int, at: int, size: int) -> bytes:
    memory = os.open(f"/proc/{pid}/mem", os.O_RDONLY)
    try:
        return os.pread(memory, size, at)
    finally:
        os.close(memory)


def _resolved(pid: int, folder: int, name: bytes) -> Path:
    start = f"/proc/{pid}/cwd" if folder == _CURRENT_FOLDER else f"/proc/{pid}/fd/{folder}"
    path = os.path.join(start, os.fsdecode(name))
    for own, theirs in (("/proc/self/", f"/proc/{pid}/"), ("/dev/fd/", f"/proc/{pid}/fd/")):
        path = theirs + path.removeprefix(own) if path.startswith(own) else path
    return Path(os.devnull if path.startswith("/dev/std") else os.path.realpath(path))


def _signed(argument: int) -> int:
    return (argument + (1 << 31)) % (1 << 32) - (1 << 31)


def _is_within(path: Path, places: Sequence[Path]) -> bool:
    return not {path, *path.parents}.isdisjoint(places)
