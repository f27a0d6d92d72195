"""Ask the frameworks in a started service for their routes.

The probe in each process connects to a socket. Sent a byte, it answers with one line: a JSON list of OpenAPI documents.
These add `x-framework`; on an operation, `x-built-in` for the framework's own pages; and `x-model` on an operation, or
on a field that refers to a row, with `x-key` if it does not do so by id.

Flask, Express and some of Django's views describe no body. So to a request with the header `x-loopd-fields`, the reply
has the same header, with the fields that the handler looked for: `user user/email`.
"""

import json
import os
import socket
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from loopd.trace.redirect import BOOT
from loopd.trace.tracer import MAX_SOCKET_FOLDER

ANSWER_SECONDS = 20.0
MAX_BYTES = 50_000_000


@dataclass(frozen=True)
class RouteTables:
    folder: Path
    listener: socket.socket

    def env(self, env: Mapping[str, str]) -> dict[str, str]:
        """Add to an environment that `redirect` has made, which loads the probe for Python."""
        preload = "--require " + json.dumps(str(BOOT / "routes.cjs"), ensure_ascii=False)
        options = f"{preload} {env.get('NODE_OPTIONS', '')}".strip()
        return {**env, "LOOPD_ROUTES": str(self.folder / "socket"), "NODE_OPTIONS": options}

    def read(self) -> list[dict[str, Any]]:
        """Give the documents of a service that is ready. A probe answers only once."""
        probes = []
        with suppress(OSError):
            while True:
                probes.append(self.listener.accept()[0])
        deadline = time.monotonic() + ANSWER_SECONDS
        documents: list[dict[str, Any]] = []
        # The newest comes first, since a launcher that waits for its child may never answer.
        for probe in reversed(probes):
            with probe, probe.makefile("rb") as lines, suppress(OSError, ValueError):
                probe.settimeout(1 if documents else max(deadline - time.monotonic(), 1))
                probe.send(b"?")
                documents += [each for each in json.loads(lines.readline(MAX_BYTES)) if each not in documents]
        return documents


@contextmanager
def listening() -> Iterator[RouteTables]:
    parent = None if len(os.fsencode(tempfile.gettempdir())) <= MAX_SOCKET_FOLDER else "/tmp"
    with tempfile.TemporaryDirectory(prefix="loopd-", dir=parent) as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"{folder}/socket")
        listener.listen(128)
        listener.setblocking(False)
        yield RouteTables(Path(folder), listener)
