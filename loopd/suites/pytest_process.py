"""Listen to one pytest process and its xdist workers, each of which connects to a socket."""

import json
import os
import selectors
import signal
import socket
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from loopd.errors import SuiteBroken
from loopd.limits import Limits
from loopd.probes.suite._loopd_suite.wire import MAX_MESSAGE_CHARACTERS, shorten
from loopd.system import process, sandbox
from loopd.system.children import Channel, Message
from loopd.system.files import read_tail

MAX_SOCKET_FOLDER = 60  # the whole path may have about 100 bytes
CONFINE_SECONDS = 60


class PytestProcess:
    def __init__(
        self, folder: Path, listener: socket.socket, selector: selectors.BaseSelector, limits: Limits | None
    ) -> None:
        self.limits = limits and limits.also_writing(folder)
        self.folder, self.listener, self.selector = folder, listener, selector
        self.leader: Channel | None = None
        self.pid: int | None = None
        self.is_confined = False

    def describe(self, job: Message) -> None:
        (self.folder / "job.json").write_text(json.dumps({**job, "rules": self.limits and self.limits.rules()}))

    def output(self) -> str:
        tail = read_tail(self.folder / "output", process.MAX_OUTPUT_BYTES)
        return shorten(tail.decode(errors="replace").strip(), MAX_MESSAGE_CHARACTERS)

    def receive(self, until: float) -> list[tuple[Channel, Message]]:
        """Give the messages that have arrived, or will by then. A sender that has gone says `closed`."""
        received: list[tuple[Channel, Message]] = []
        for key, _ in self.selector.select(max(0, until - time.monotonic())):
            if key.data is None:
                connection, _ = self.listener.accept()
                if self.limits and not self.is_confined:
                    self._take_filter(connection, self.limits)
                    continue
                self.selector.register(connection, selectors.EVENT_READ, Channel(connection, connection))
                continue
            sender = key.data
            try:
                while message := sender.receive(0):
                    if message["event"] == "hello":
                        self.leader, self.pid = sender, message["pid"]
                    received.append((sender, message))
            except EOFError:
                self.selector.unregister(key.fileobj)
                sender.close()
                received.append((sender, {"event": "closed"}))
        # The leader's last words come after everything that was sent before them.
        return sorted(received, key=lambda each: each[0] is self.leader)

    def _take_filter(self, connection: socket.socket, limits: Limits) -> None:
        """A sandboxed job's first connection says that it is confined, and brings the listener of its filter."""
        with connection:
            connection.settimeout(CONFINE_SECONDS)
            said, listeners, _, _ = socket.recv_fds(connection, 1000, 1)
        for listener in listeners:
            sandbox.answer_calls(listener, limits)
        if said != b"confined":
            problem = f"pytest could not enter the sandbox: {said.decode(errors='replace')}"
            raise SuiteBroken(problem, "Set suite.python to a Python that has ctypes.")
        self.is_confined = True


def short_temp() -> str:
    """Name a folder for temporary files whose path leaves room for a socket's."""
    folder = tempfile.gettempdir()
    return folder if len(os.fsencode(folder)) < MAX_SOCKET_FOLDER else "/tmp"


@contextmanager
def pytest_process(limits: Limits | None) -> Iterator[PytestProcess]:
    """Make the folder and socket for one process, and kill whatever was launched into them at the end."""
    with (
        tempfile.TemporaryDirectory(prefix="loopd-", dir=short_temp(), ignore_cleanup_errors=True) as folder,
        socket.socket(socket.AF_UNIX) as listener,
        selectors.DefaultSelector() as selector,
    ):
        listener.bind(f"{folder}/socket")
        listener.listen()
        selector.register(listener, selectors.EVENT_READ)
        Path(folder, "output").touch()
        running = PytestProcess(Path(folder).resolve(), listener, selector, limits)
        try:
            yield running
        finally:
            if running.pid:
                process.signal_group(running.pid, signal.SIGKILL)
            for key in list(selector.get_map().values()):
                if key.data:
                    key.data.close()
