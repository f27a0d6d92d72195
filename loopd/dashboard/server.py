"""Serve the pages on loopback, from a thread."""

import os
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from loopd.config.load import Settings
from loopd.dashboard.app import make_app
from loopd.errors import UserError
from loopd.repo.git import Repo

HOST = "127.0.0.1"


@contextmanager
def serving(repo: Repo, settings: Settings, port: int) -> Iterator[str]:
    """Yields the URL, which answers at once. Port 0 means any free one."""
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        raise UserError(
            f"The dashboard cannot listen on port {port}: {os.strerror(error.errno or 0)}.",
            "Give it another port, or 0 for any free one.",
        ) from None
    with listener:
        config = uvicorn.Config(
            make_app(repo, settings),
            loop="asyncio",
            ws="none",
            lifespan="off",
            log_config=None,
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=2,
        )
        server = uvicorn.Server(config)
        url = f"http://{HOST}:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],), name="dashboard", daemon=True)
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join(10)
