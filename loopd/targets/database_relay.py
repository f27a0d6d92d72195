"""Let confined code reach the pass's database, and no other on the same server.

The relay reads each connection's start-up message, which names the database. So it speaks plain text to the service,
on the loopback, and TLS to the server if loopd's own connection does.
"""

import asyncio
import re
import socket
import ssl
import struct
import threading
from collections.abc import Coroutine, Mapping
from contextlib import closing, suppress
from typing import Any, NamedTuple

from loopd.errors import UserError
from loopd.system.network import is_loopback
from loopd.targets.database_url import DatabaseUrl
from loopd.targets.environment import Environment

HOST = "127.0.0.1"
CANCEL, ASKS_FOR_TLS, ASKS_FOR_GSS = 80877102, 80877103, 80877104
MAX_STARTUP_BYTES = 10_000  # as in the server
CHUNK_BYTES = 1 << 16
_OFFERS_SASL = struct.pack("!I", 10)

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class ServerAddress(NamedTuple):
    host: str  # a name, or the folder of a Unix socket
    address: str  # the name's IP address
    port: int
    tls: ssl.SSLContext | None


class DatabaseRelay:
    def __init__(
        self, server: ServerAddress, database: str, makes_its_own: bool = False, refused: set[str] | None = None
    ) -> None:
        """With `makes_its_own`, the client is a test runner, which may make further databases named after this one."""
        self.server, self.database, self.makes_its_own = server, database, makes_its_own
        self.refused = set() if refused is None else refused  # the other databases that were asked for
        listener = socket.create_server((HOST, 0), backlog=socket.SOMAXCONN)
        self.port: int = listener.getsockname()[1]
        self._loop, self._stopped = asyncio.new_event_loop(), asyncio.Event()
        self._thread = threading.Thread(target=self._run, args=(self._serve(listener),), daemon=True)
        self._thread.start()

    def lead(self, environment: Environment, url: DatabaseUrl, variables: Mapping[str, str]) -> Environment:
        """Name the relay in place of the server, in {database_url} and in those variables that lead to the server."""
        changed = {name: new for name, value in variables.items() if (new := self._redirected(value)) != value}
        for_libpq = {"PGHOST": HOST, "PGPORT": str(self.port)}
        for_libpq |= {name: "disable" for name in ("PGSSLMODE", "PGCHANNELBINDING") if name in variables}
        return (
            environment.with_variables(**{**changed, **for_libpq})
            .with_placeholders(database_url=self._redirected(url.naming(self.database)))
            .also_connecting(f"localhost:{self.port}")
        )

    def _redirected(self, value: str) -> str:
        """Redirect a URL or connection string of the pass's database, or the server's host or port on its own."""
        host, _, port, tls = self.server
        is_remote = host[:1] not in ("", "/", "@") and not is_loopback(host)
        parts = {str(port): str(self.port)} | ({host: HOST} if is_remote else {})
        if self.database not in value:
            return parts.get(value, value)
        with suppress(UserError):
            return DatabaseUrl.parse(value).through(HOST, self.port, bool(tls)).naming(self.database)
        return re.sub(rf"(?<![\w.-])(?:{'|'.join(map(re.escape, parts))})(?![\w.-])", lambda m: parts[m[0]], value)

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._stopped.set)
        self._thread.join()

    def _run(self, main: Coroutine[Any, Any, None]) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:  # which cancels what is left
            runner.run(main)

    async def _serve(self, listener: socket.socket) -> None:
        with closing(await asyncio.start_server(self._accept, sock=listener, backlog=socket.SOMAXCONN)):
            await self._stopped.wait()

    async def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, EOFError, asyncio.CancelledError):
            code, startup = await _startup(reader, writer)
            database = self.database
            if self.makes_its_own and code != CANCEL:
                startup, database = _for_a_runner(startup, database)
            if code != CANCEL and not names_only(startup[8:], database):
                self.refused.add(_database_in(startup))
                writer.write(_refusal(f'loopd lets this pass connect only to its own database, "{self.database}"'))
                return
            from_server, to_server = await self._connect()
            with closing(to_server):
                to_server.write(startup)
                writer.write(await _greeting(from_server))
                await asyncio.gather(_copy(reader, to_server), _copy(from_server, writer))

    async def _connect(self) -> Streams:
        host, address, port, tls = self.server
        if host.startswith(("/", "@")):
            folder = "\0" + host[1:] if host[0] == "@" else host
            return await asyncio.open_unix_connection(f"{folder}/.s.PGSQL.{port}")
        reader, writer = await asyncio.open_connection(address or host, port)
        if tls:
            writer.write(struct.pack("!II", 8, ASKS_FOR_TLS))
            if await reader.read(CHUNK_BYTES) != b"S":
                writer.close()
                raise ConnectionError("the server offers no TLS")
            await writer.start_tls(tls, server_hostname=host or address)
        return reader, writer


def is_named_after(name: str, database: str) -> bool:
    """Tell whether it is this database, or one that a test runner has named after it, such as test_NAME_gw0."""
    return bool(re.search(rf"{re.escape(database)}(?!\d)", name))


def _for_a_runner(startup: bytes, database: str) -> tuple[bytes, str]:
    """Give the start-up message to send, and the one database that it may name.

    A runner connects to `postgres` to create its database. That may hold data, and the pass's own serves as well.
    """
    body = startup[4:].replace(b"\0database\0postgres\0", b"\0database\0%s\0" % database.encode())
    asked = _database_in(body)
    return struct.pack("!I", len(body) + 4) + body, asked if is_named_after(asked, database) else database


def _database_in(startup: bytes) -> str:
    named = re.search(rb"\0database\0([^\0]*)", startup)
    return named[1].decode(errors="replace") if named else ""


def names_only(parameters: bytes, database: str) -> bool:
    """Tell whether a start-up message leads to this database. Physical replication would read them all."""
    words = parameters.split(b"\0")
    pairs = list(zip(words[::2], words[1::2], strict=False))
    pairs = pairs[: next((at for at, (name, _) in enumerate(pairs) if not name), None)]
    named = {value for name, value in pairs if name == b"database"}
    replication = {value for name, value in pairs if name == b"replication"}
    return named == {database.encode()} and replication <= {b"database", b"false", b"off", b"no", b"0"}


async def _startup(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> tuple[int, bytes]:
    """Decline encryption, and give the next message's code and all of its bytes."""
    while True:
        head = await reader.readexactly(8)
        length, code = struct.unpack("!II", head)
        if not 8 <= length <= MAX_STARTUP_BYTES:
            raise ConnectionError("not a start-up message")
        message = head + await reader.readexactly(length - 8)
        if code not in (ASKS_FOR_TLS, ASKS_FOR_GSS):
            return code, message
        writer.write(b"N")


async def _greeting(reader: asyncio.StreamReader) -> bytes:
    """Give the server's first answer, less the offer of channel binding, at which a client without TLS gives up."""
    kind, length = struct.unpack("!cI", await reader.readexactly(5))
    body = await reader.readexactly(max(length - 4, 0))
    if kind == b"R" and body.startswith(_OFFERS_SASL):
        body = body.replace(b"SCRAM-SHA-256-PLUS\0", b"")
    return _message(kind, body) + (await _greeting(reader) if kind == b"v" else b"")  # v: an older protocol version


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with closing(writer), suppress(OSError):
        while data := await reader.read(CHUNK_BYTES):
            writer.write(data)
            await writer.drain()


def _refusal(text: str) -> bytes:
    return _message(b"E", f"SFATAL\0VFATAL\0C42501\0M{text}\0\0".encode())


def _message(kind: bytes, body: bytes) -> bytes:
    return kind + struct.pack("!I", len(body) + 4) + body
