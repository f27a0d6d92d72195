"""Choose the address of a service that loopd starts, and reach it on whichever loopback it binds."""

import os
import socket
import tempfile
import time
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext, suppress
from pathlib import Path
from urllib.parse import urlsplit

from loopd.errors import Busy, UserError
from loopd.system import lock
from loopd.system.relay import Relay, accepts

IPV4, IPV6 = "127.0.0.1", "::1"
SECOND_BIND_SECONDS = 0.3  # a server that binds both may do so one after the other


class ServiceAddress:
    """The URL is fixed before the service starts. So one that binds ::1 alone is reached through a relay."""

    def __init__(self, configured: str | None) -> None:
        self._held = ExitStack()
        self.url = configured or f"http://{IPV4}:{self._hold_a_free_port()}"
        self.host, self.port = _host_and_port(self.url)
        if configured and self.is_served():
            raise UserError(
                f"Something already listens at {configured}, and loopd cannot know which code it runs.",
                "Stop it, or drop target.url and put {port} in target.start, so that loopd picks a free port.",
            )
        self._may_relay = self.host in (IPV4, "localhost") and not accepts(IPV6, self.port)
        self._ipv6_since: float | None = None

    def release(self) -> None:
        """Free the port for the service. It was held until now, since a build can take minutes."""
        self._held.close()

    def close(self) -> None:
        self._held.close()

    def is_served(self) -> bool:
        return accepts(self.host, self.port)

    def follow_to_ipv6(self) -> None:
        """Start the relay, once the service has listened on ::1 alone for a while."""
        if not self._may_relay or not accepts(IPV6, self.port):
            return
        self._ipv6_since = self._ipv6_since or time.monotonic()
        if self.is_served():
            self._may_relay = False
        elif time.monotonic() - self._ipv6_since >= SECOND_BIND_SECONDS:
            with suppress(OSError):  # the service has bound it after all
                self._held.enter_context(closing(Relay((IPV4, self.port), (IPV6, self.port))))
                self.host, self._may_relay = IPV6, False

    def _hold_a_free_port(self) -> int:
        placeholder = self._held.enter_context(socket.socket())
        placeholder.bind((IPV4, 0))
        return int(placeholder.getsockname()[1])


def turn_at(configured: str | None, seconds: float) -> AbstractContextManager[None]:
    """Have runs that share a fixed port, such as those of two worktrees, use it one after the other."""
    if not configured:
        return nullcontext()
    port = _host_and_port(configured)[1]
    busy = Busy(
        f"Another loopd run has held port {port} for {seconds:g} s.",
        "Try again when it ends, or drop target.url and put {port} in target.start.",
    )
    return lock.awaited(Path(tempfile.gettempdir(), f"loopd-{os.getuid()}-port-{port}.lock"), seconds, busy)


def address_of(url: str) -> str:
    host, port = _host_and_port(url)
    return f"{host}:{port}"


def _host_and_port(url: str) -> tuple[str, int]:
    parts = urlsplit(url)
    return parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)
