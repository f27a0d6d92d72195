"""loopd talks to its child processes in one way: each message is a JSON object on a line of its own.

A child stops when its parent closes the pipe, so it ends with its parent, however that dies.
"""

import json
import os
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, NoReturn, Protocol

from loopd.errors import Interrupted
from loopd.system.process import signal_group, stoppable, uninterrupted

Message = dict[str, Any]
Send = Callable[[Message], None]


class _PipeOrSocket(Protocol):
    def fileno(self) -> int: ...
    def close(self) -> None: ...


class Channel:
    """A channel carries messages both ways, over two pipes or one socket."""

    def __init__(self, incoming: _PipeOrSocket, outgoing: _PipeOrSocket) -> None:
        self._incoming, self._outgoing = incoming, outgoing
        self._unread = bytearray()
        self._sending = threading.Lock()

    def fileno(self) -> int:
        return self._incoming.fileno()

    def send(self, message: Message) -> None:
        """Send a message. If the other side has gone, the next `receive` says so."""
        rest = json.dumps(message, default=os.fspath).encode() + b"\n"
        with self._sending, suppress(OSError):
            while rest:
                rest = rest[os.write(self._outgoing.fileno(), rest) :]

    def receive(self, seconds: float | None = None) -> Message | None:
        """Give the next message, or None if none comes in time.

        Raise EOFError if the other side has gone, or has written something that is no message.
        """
        deadline = None if seconds is None else time.monotonic() + seconds
        while b"\n" not in self._unread:
            if deadline is not None and not self._is_readable(deadline - time.monotonic()):
                return None
            self._unread += self._read()
        line, _, self._unread = self._unread.partition(b"\n")
        with suppress(ValueError):
            if isinstance(message := json.loads(line), dict):
                return message
        raise EOFError

    def close(self) -> None:
        self._outgoing.close()
        self._incoming.close()

    def _is_readable(self, seconds: float) -> bool:
        poller = select.poll()
        poller.register(self, select.POLLIN)
        return bool(poller.poll(max(seconds, 0) * 1000))

    def _read(self) -> bytes:
        with suppress(ConnectionError):
            if data := os.read(self.fileno(), 1 << 16):
                return data
        raise EOFError


class Child(Channel):
    """A child runs in a session of its own, so that it can still clean up when its parent's group is killed."""

    def __init__(
        self,
        argv: Sequence[str | Path],
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        stderr: IO[bytes] | None = None,
    ) -> None:
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(
            argv, cwd=cwd, env=env, stdin=pipe, stdout=pipe, stderr=stderr, start_new_session=True
        )
        assert self._process.stdin and self._process.stdout
        super().__init__(self._process.stdout, self._process.stdin)

    def is_running(self) -> bool:
        return self._process.poll() is None

    def send_signal(self, number: int) -> None:
        self._process.send_signal(number)

    def stop(self) -> int:
        """Close the pipes, wait while the child cleans up, and give its exit status."""
        self.close()
        return self._process.wait()

    def kill(self) -> None:
        """End the child and its process group at once."""
        if self.is_running():
            signal_group(self._process.pid, signal.SIGKILL)
        self.stop()


def start_worker(module: str) -> Child:
    """Start one of loopd's own modules, which calls `serve_parent`."""
    return Child([sys.executable, "-P", "-m", module])


def serve_parent(work: Callable[[Message, Send], None]) -> NoReturn:
    """Do the work that the parent's one message asks for, and exit. A closed pipe interrupts it as SIGTERM does."""
    parent = Channel(sys.stdin, os.fdopen(os.dup(1), "wb"))
    os.dup2(2, 1)  # so that a stray print cannot pass for a message

    def send(message: Message) -> None:
        with uninterrupted():
            parent.send(message)

    def interrupt_when_closed() -> None:
        with suppress(EOFError):
            parent.receive()
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)

    with suppress(Interrupted, EOFError), stoppable():
        order = parent.receive() or {}
        threading.Thread(target=interrupt_when_closed, daemon=True).start()
        work(order, send)
    os._exit(0)  # all is written, and unloading an SDK takes long
