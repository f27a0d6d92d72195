"""One running copy of the user's service, and what it prints."""

import os
import subprocess
import threading
import time
from collections import deque
from collections.abc import Mapping
from pathlib import Path

import psutil

from loopd import process
from loopd.target import orphans
from loopd.target.seam import LogLines

MAX_LOG_BYTES = 2_000_000
MAX_LINE_BYTES = 20_000


class Service:
    def __init__(self, command: str, cwd: Path, env: Mapping[str, str]) -> None:
        self.tag = os.urandom(8).hex()
        source, sink = os.pipe()
        try:
            self.child = subprocess.Popen(
                process.shell(command),
                cwd=cwd,
                env={**env, orphans.SERVICE_TAG: self.tag},
                stdin=subprocess.DEVNULL,
                stdout=sink,
                stderr=sink,
                start_new_session=True,
            )
        except BaseException:
            os.close(source)
            raise
        finally:
            os.close(sink)
        # Held in memory only: a log may hold secrets.
        self._chunks: deque[tuple[float, bytes]] = deque()
        self._reader = threading.Thread(target=self._listen, args=(source,), daemon=True)
        self._reader.start()

    def log(self) -> LogLines:
        if self.child.poll() is not None:
            self._reader.join(0.2)  # for its last words
        return [(at, text.decode(errors="replace")) for at, text in self._chunks.copy()]

    def processes(self) -> list[psutil.Process]:
        return orphans.find(orphans.SERVICE_TAG, self.tag, self.child.pid)

    def stop(self) -> None:
        orphans.end(orphans.SERVICE_TAG, self.tag, self.child.pid)
        process.wait(self.child, 1)

    def _listen(self, source: int) -> None:
        """Keep the newest whole lines. An overlong line is dropped whole, as a cut could split a secret."""
        size, partial, skipping = 0, b"", False
        with open(source, "rb", buffering=0) as stream:
            while data := stream.read(65536):
                if skipping:
                    _, found, data = data.partition(b"\n")
                    skipping = not found
                lines, newline, partial = (partial + data).rpartition(b"\n")
                lines += newline
                if len(partial) > MAX_LINE_BYTES:
                    lines, partial, skipping = lines + b"[an overlong line was left out]\n", b"", True
                if lines:
                    self._chunks.append((time.time(), lines))
                    size += len(lines)
                while size > MAX_LOG_BYTES:
                    size -= len(self._chunks.popleft()[1])
        self._chunks.append((time.time(), partial))
