"""Run a test runner once, end it if a test hangs, and tell the tracer which test is running."""

import json
import os
import select
import signal
import socket
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from loopd.results import Job
from loopd.suites.common import out_of_time, run_tethered
from loopd.system import process
from loopd.system.children import Message

MIN_IDLE_SECONDS = 300  # outside any test: compiling, or migrating a database
POLL_SECONDS = 0.25


class Execution:
    """The runner's probes add to `events` in the folder, and name each traced test through the socket there."""

    def __init__(
        self,
        job: Job,
        folder: Path,
        seconds: float,
        is_in_a_test: Callable[[], bool],
        trace_as: Callable[[Message], None],
    ) -> None:
        self.job, self.folder, self.seconds = job, folder, seconds
        self.is_in_a_test, self.trace_as = is_in_a_test, trace_as
        self.leader: int | None = None
        self.has_hung = False

    def run(self, command: str, env: Mapping[str, str]) -> process.Finished:
        wake, done = socket.socketpair()
        with wake, socket.socket(socket.AF_UNIX) as listener:
            listener.bind(str(self.folder / "socket"))
            listener.listen()
            watcher = threading.Thread(target=self._watch, args=(listener, wake), daemon=True)
            watcher.start()
            try:
                seconds = self.job.deadline - time.monotonic()
                finished = run_tethered(command, self.job, env, self.folder, seconds, self._started)
            finally:
                done.close()
                watcher.join()
        if finished.timed_out:
            raise out_of_time()
        return finished

    def _started(self, leader: int) -> None:
        self.leader = leader

    def _watch(self, listener: socket.socket, wake: socket.socket) -> None:
        size, since = 0, time.monotonic()
        while wake not in (ready := select.select([listener, wake], [], [], POLL_SECONDS)[0]):
            if ready:
                self._answer(listener)
            if size != (size := os.path.getsize(self.folder / "events")):
                since = time.monotonic()
            silent = time.monotonic() - since
            if self.leader and silent > self.seconds and (silent > MIN_IDLE_SECONDS or self.is_in_a_test()):
                self.has_hung = True
                process.signal_group(self.leader, signal.SIGKILL)
                return

    def _answer(self, listener: socket.socket) -> None:
        """The probe waits until the connection is closed."""
        with suppress(OSError, ValueError), listener.accept()[0] as line, line.makefile("rb") as stream:
            line.settimeout(self.seconds)
            self.trace_as(json.loads(stream.readline()))
