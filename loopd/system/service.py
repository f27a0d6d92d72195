"""One running copy of the user's service, and what it prints."""

import os
import selectors
import subprocess
import threading
import time
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import psutil

from loopd.limits import Limits, variables_within
from loopd.results import LogLines
from loopd.system import orphans, process, sandbox

MAX_LOG_BYTES = 2_000_000
MAX_LINE_BYTES = 20_000


class Service:
    def __init__(self, command: str, cwd: Path, env: Mapping[str, str], limits: Limits | None = None) -> None:
        self.tag = os.urandom(8).hex()
        self._older = frozenset(psutil.pids())
        source, sink = os.pipe()
        try:
            self.child = sandbox.confined(
                limits,
                lambda: subprocess.Popen(
                    process.shell(command),
                    cwd=cwd,
                    env={**variables_within(limits, env), orphans.SERVICE_TAG: self.tag},
                    stdin=subprocess.DEVNULL,
                    stdout=sink,
                    stderr=sink,
                    start_new_session=True,
                ),
            )
        except BaseException:
            os.close(source)
            raise
        finally:
            os.close(sink)
        self.pid = self.child.pid
        self._log = _Log(source)

    def status(self) -> int | None:
        """Give its exit status, or None while it runs."""
        return self.child.poll()

    def log(self) -> LogLines:
        self.flush()
        return self._log.lines()

    def flush(self) -> None:
        self._log.read()

    def processes(self) -> list[psutil.Process]:
        return orphans.find(orphans.SERVICE_TAG, self.tag, self.pid, self._older)

    def stop(self) -> None:
        orphans.end(orphans.SERVICE_TAG, self.tag, self.pid, self._older)
        process.wait(self.child, 1)


class _Log:
    """The newest whole lines from a pipe. They are held in memory only, since a log may hold secrets."""

    def __init__(self, pipe: int) -> None:
        os.set_blocking(pipe, False)
        self._pipe: int | None = pipe
        self._lock = threading.Lock()
        self._chunks: deque[tuple[float, bytes]] = deque()
        self._size, self._partial, self._skipping = 0, b"", False
        threading.Thread(target=self._listen, args=(pipe,), daemon=True).start()

    def lines(self) -> LogLines:
        with self._lock:
            chunks = [*self._chunks, (time.time(), self._partial)]
        return [(at, text.decode(errors="replace")) for at, text in chunks]

    def read(self) -> bool:
        """Take what is waiting, and tell whether any writer is left."""
        with self._lock, suppress(BlockingIOError):
            if self._pipe is None or not (data := os.read(self._pipe, MAX_LOG_BYTES)):
                self._pipe = None
                return False
            self._keep(data)
        return True

    def _listen(self, pipe: int) -> None:
        with selectors.DefaultSelector() as selector:
            selector.register(pipe, selectors.EVENT_READ)
            while self.read():
                selector.select()
        os.close(pipe)

    def _keep(self, data: bytes) -> None:
        """Keep whole lines. An overlong one is dropped, as a cut could split a secret."""
        if self._skipping:
            _, found, data = data.partition(b"\n")
            self._skipping = not found
        lines, newline, self._partial = (self._partial + data).rpartition(b"\n")
        lines += newline
        if len(self._partial) > MAX_LINE_BYTES:
            lines, self._partial, self._skipping = lines + b"[an overlong line was left out]\n", b"", True
        if lines:
            self._chunks.append((time.time(), lines))
            self._size += len(lines)
        while self._size > MAX_LOG_BYTES:
            self._size -= len(self._chunks.popleft()[1])
