"""Watch which lines one start of a service executes for each invariant."""

import json
import os
import socket
import struct
import tempfile
import time
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

from loopd.trace.coverage import Coverage
from loopd.trace.records import STARTUP, read_coverage
from loopd.trace.redirect import BOOT, redirect

ANSWER_SECONDS = 5.0
NEWCOMER_SECONDS = 0.25  # some servers start a helper process for every request
MAX_SOCKET_FOLDER = 70  # the whole path of a Unix socket must fit 104 bytes on macOS


class Tracer:
    """Python probes read the context's number from a shared page. Node and Go only count, and are asked to report."""

    def __init__(self, tree: Path, worktree: Path) -> None:
        self._tree = tree.resolve()
        self._worktree = worktree.resolve()
        self._contexts: list[str | None] = [None]
        self._began = [time.time_ns()]  # when each context did
        self._probes: dict[socket.socket, int] = {}  # with the number of answers that each owes
        self._key = os.urandom(16)  # never on disk, so that what a killed run leaves cannot be read

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            parent = None if len(os.fsencode(tempfile.gettempdir())) <= MAX_SOCKET_FOLDER else "/tmp"
            temporary = tempfile.TemporaryDirectory(prefix="loopd-", dir=parent, ignore_cleanup_errors=True)
            self.folder = Path(stack.enter_context(temporary))
            self._page = stack.enter_context((self.folder / "context").open("wb", buffering=0))
            self._publish(values=False)
            self._listener = stack.enter_context(socket.socket(socket.AF_UNIX))
            with suppress(OSError):  # they then report only as they exit
                self._listener.bind(str(self.folder / "socket"))
                self._listener.listen(128)
            self._listener.setblocking(False)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_error: object) -> None:
        for probe in self._probes:
            probe.close()
        self._stack.close()

    def env(self, env: Mapping[str, str]) -> dict[str, str]:
        preload = "--require " + json.dumps(str(BOOT / "preload.cjs"), ensure_ascii=False)
        return {
            **redirect(env, self._tree, self._worktree),
            "LOOPD_TRACE": str(self.folder),
            "GOCOVERDIR": str(self.folder),
            "LOOPD_TRACE_KEY": self._key.hex(),
            "NODE_OPTIONS": f"{preload} {env.get('NODE_OPTIONS', '')}".strip(),
        }

    def switch(self, invariant_id: str | None) -> None:
        """From now on, count lines for this invariant, or for none."""
        self._switch(invariant_id, values=False)

    def switch_with_values(self, invariant_id: str | None) -> None:
        """Switch, and also record what the service's functions take, return and catch."""
        self._switch(invariant_id, values=invariant_id is not None)

    def _switch(self, invariant_id: str | None, values: bool) -> None:
        # A report takes milliseconds, so the moment between two invariants is counted with the second.
        if values or self._context == STARTUP or self._contexts[-1] is not None:
            self._ask_probes(ANSWER_SECONDS if self._context == STARTUP else NEWCOMER_SECONDS, values)
        self._contexts.append(invariant_id)
        self._began.append(time.time_ns())
        self._publish(values)

    def collect(self) -> Coverage:
        self._ask_probes(ANSWER_SECONDS, values=False)
        return read_coverage(self.folder, self._contexts, self._began, self._tree, self._worktree, self._key)

    @property
    def _context(self) -> int:
        return len(self._contexts) - 1

    def _publish(self, values: bool) -> None:
        os.pwrite(self._page.fileno(), struct.pack("II", self._context, values), 0)

    def _ask_probes(self, newcomer_seconds: float, values: bool) -> None:
        """Have each write down what it ran, and say whether to record values next. A stuck one is waited for once."""
        known = set(self._probes)
        with suppress(OSError):
            while True:
                self._probes[self._listener.accept()[0]] = 0
        for probe in list(self._probes):
            self._hear(probe, 0)
        asked = [probe for probe, owed in self._probes.items() if not owed]
        for probe in asked:
            self._probes[probe] += 1
            with suppress(OSError):
                probe.send(b"%d %d\n" % (self._context, values))
        began = time.monotonic()
        for probe in asked:
            seconds = ANSWER_SECONDS if probe in known else newcomer_seconds
            self._hear(probe, max(began + seconds - time.monotonic(), 0))

    def _hear(self, probe: socket.socket, seconds: float) -> None:
        probe.settimeout(seconds)
        try:
            answer = probe.recv(1)
        except (BlockingIOError, TimeoutError):
            return
        except OSError:
            answer = b""
        if answer:
            self._probes[probe] -= 1
        else:
            del self._probes[probe]
            probe.close()
