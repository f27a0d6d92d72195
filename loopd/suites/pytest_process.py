"""One pytest process and its xdist workers, seen as a stream of messages."""

import json
import os
import selectors
import signal
import socket
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from loopd.probes.suite._loopd_suite.wire import MAX_MESSAGE_CHARACTERS, shorten
from loopd.system import process

MAX_SOCKET_FOLDER = 70  # the whole path may have about 100 bytes

Message = dict[str, Any]


@dataclass(eq=False)
class Peer:
    """The process itself, or one of its workers."""

    connection: socket.socket
    unread: bytes = b""

    def answer(self) -> None:
        with suppress(OSError):
            self.connection.send(b"\n")


class PytestProcess:
    def __init__(self, folder: Path, listener: socket.socket, selector: selectors.BaseSelector) -> None:
        self.folder, self.listener, self.selector = folder, listener, selector
        self.leader: Peer | None = None
        self.pid: int | None = None

    def describe(self, job: Message) -> None:
        (self.folder / "job.new").write_text(json.dumps(job))
        (self.folder / "job.new").replace(self.folder / "job.json")

    def output(self) -> str:
        with (self.folder / "output").open("rb") as file:
            file.seek(max(0, os.fstat(file.fileno()).st_size - process.MAX_OUTPUT_BYTES))
            return shorten(file.read().decode(errors="replace").strip(), MAX_MESSAGE_CHARACTERS)

    def receive(self, until: float) -> list[tuple[Peer, Message]]:
        """What has arrived, or will by then. A peer that has gone says `closed`."""
        received: list[tuple[Peer, Message]] = []
        for key, _ in self.selector.select(max(0, until - time.monotonic())):
            if key.data is None:
                connection, _ = self.listener.accept()
                self.selector.register(connection, selectors.EVENT_READ, Peer(connection))
                continue
            peer = key.data
            try:
                data = peer.connection.recv(1 << 20)
            except ConnectionError:
                data = b""
            if not data:
                self.selector.unregister(peer.connection)
                peer.connection.close()
                received.append((peer, {"event": "closed"}))
            *lines, peer.unread = (peer.unread + data).split(b"\n")
            for message in map(json.loads, lines):
                if message["event"] == "hello":
                    self.leader, self.pid = peer, message["pid"]
                received.append((peer, message))
        # The leader's last words come after everything that was sent before them.
        return sorted(received, key=lambda each: each[0] is self.leader)


@contextmanager
def pytest_process() -> Iterator[PytestProcess]:
    """Whatever was launched into it has been killed when the block ends."""
    parent = None if len(os.fsencode(tempfile.gettempdir())) < MAX_SOCKET_FOLDER else "/tmp"
    with (
        tempfile.TemporaryDirectory(prefix="loopd-", dir=parent, ignore_cleanup_errors=True) as folder,
        socket.socket(socket.AF_UNIX) as listener,
        selectors.DefaultSelector() as selector,
    ):
        listener.bind(f"{folder}/socket")
        listener.listen()
        selector.register(listener, selectors.EVENT_READ)
        Path(folder, "output").touch()
        running = PytestProcess(Path(folder), listener, selector)
        try:
            yield running
        finally:
            if running.pid:
                process.signal_group(running.pid, signal.SIGKILL)
            for key in list(selector.get_map().values()):
                if key.data:
                    key.data.connection.close()
