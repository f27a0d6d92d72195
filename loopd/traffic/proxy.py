"""The recording proxy stands between a suite and its service, and keeps bounded copies of the bytes that pass."""

import re
import time
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from loopd.system.relay import Relay, Tap

LOOPBACK = "127.0.0.1"
MAX_MESSAGE_BYTES = 10_000_000
MAX_PASS_BYTES = 64_000_000
HEAD_BYTES = 2000  # of each message past that, so that a report can name what it leaves out
MAX_HEADS_BYTES = 4_000_000
TURN_BYTES = 500  # about what an empty turn takes in memory
_INTERIM = re.compile(rb"(?:HTTP/1\.1 10[023][^\r]*\r\n(?:[^\r]+\r\n)*\r\n)*")


@dataclass
class Turn:
    """What a client sent on one connection, and what came back before it spoke again."""

    at: float
    connection: int
    sent: bytearray = field(default_factory=bytearray)
    received: bytearray = field(default_factory=bytearray)
    is_cut: bool = False  # some of it was past a limit
    was_closed: bool = False  # by the service, before the client had left


def can_record(url: str) -> bool:
    """Tell whether the service is local and speaks in the clear."""
    parts = urlsplit(url)
    return parts.scheme == "http" and parts.hostname in (LOOPBACK, "localhost") and bool(parts.port)


class Proxy:
    def __init__(self, service_url: str) -> None:
        self.turns: list[Turn] = []
        self._room = MAX_PASS_BYTES
        parts = urlsplit(service_url)
        self.service_port = parts.port or 0
        self._relay = self._new_relay()
        if self._relay.port == self.service_port:  # the service has not bound it yet
            taken, self._relay = self._relay, self._new_relay()
            taken.close()
        self.port = self._relay.port
        self.origin = f"http://{parts.hostname}:{self.port}"
        self.url = parts._replace(netloc=f"{parts.netloc.rpartition(':')[0]}:{self.port}").geturl()

    @property
    def was_called(self) -> bool:
        return self._relay.connections > 0

    @property
    def has_failed(self) -> bool:
        """Tell whether a connection could not be passed on, so that the suite saw a reset and not a refusal."""
        return self._relay.has_failed

    def close(self) -> None:
        self._relay.close()

    def _new_relay(self) -> Relay:
        return Relay((LOOPBACK, 0), (LOOPBACK, self.service_port), self._new_tap)

    def _new_tap(self) -> Tap:
        connection = self._relay.connections
        turn: Turn | None = None
        client_has_left = False

        def keep(from_client: bool, data: bytes) -> None:
            nonlocal turn, client_has_left
            if not data:
                client_has_left |= from_client
                if turn and not client_has_left:
                    turn.was_closed = True
                return
            if turn and turn.received.startswith(b"HTTP/1.1 101") and from_client:
                return  # the connection speaks another protocol now
            if from_client and (not turn or not _INTERIM.fullmatch(turn.received)):
                turn = self._new_turn(connection)
            if turn:
                self._add(turn, turn.sent if from_client else turn.received, data)

        return keep

    def _new_turn(self, connection: int) -> Turn | None:
        if self._room <= -MAX_HEADS_BYTES:
            return None
        self._room -= TURN_BYTES
        self.turns.append(Turn(time.time(), connection))
        return self.turns[-1]

    def _add(self, turn: Turn, copy: bytearray, data: bytes) -> None:
        kept = data[: min(MAX_MESSAGE_BYTES - len(copy), max(self._room, HEAD_BYTES - len(copy), 0))]
        copy += kept
        self._room -= len(kept)
        turn.is_cut |= len(kept) < len(data)
