"""Loopback is open to every user of a machine, and the pages quote code and replies. So ask who is calling."""

import os
from contextlib import suppress
from pathlib import Path

from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

SOCKET_TABLES = (Path("/proc/net/tcp"), Path("/proc/net/tcp6"))  # Linux only


class OwnUserOnly:
    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self.app
        if scope["path"] != "/healthz" and _callers(scope["client"][1], scope["server"][1]) - {0, os.geteuid()}:
            app = PlainTextResponse("This dashboard is another user's. Run `loopd ui` yourself.\n", 403)
        await app(scope, receive, send)


def _callers(from_port: int, to_port: int) -> set[int]:
    """Give the users who own a socket between these ports."""
    ends, users = (f":{from_port:04X}", f":{to_port:04X}"), set[int]()
    for table in SOCKET_TABLES:
        with suppress(FileNotFoundError, PermissionError):
            rows = (line.split() for line in table.read_text().splitlines() if ends[1] in line)
            users.update(int(row[7]) for row in rows if (row[1][-5:], row[2][-5:]) == ends)
    return users
