"""Pass TCP connections on from one local address to another, byte for byte, with their half-closes and resets."""

import errno
import selectors
import socket
import struct
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

Address = tuple[str, int]
Tap = Callable[[bool, bytes], None]  # sees each piece of one connection, and whether the client sent it

CHUNK_BYTES = 1 << 18
RECHECK_SECONDS = 0.02


@dataclass(eq=False)
class _Side:
    socket: socket.socket
    is_client: bool
    tap: Tap
    other: "_Side" = field(init=False)
    unsent: bytes = b""  # what the other side has said, and this one has not yet taken
    is_connecting: bool = False
    has_ended: bool = False  # it will say no more
    is_broken: bool = False  # it takes no more, though what it said before may still be unread
    events: int = 0

    def wanted_events(self) -> int:
        may_read = not (self.has_ended or self.other.unsent or self.is_connecting or self.other.is_connecting)
        may_write = self.unsent or self.is_connecting
        return (selectors.EVENT_READ if may_read else 0) | (selectors.EVENT_WRITE if may_write else 0)


class Relay:
    """One thread serves every connection. While the destination refuses connections, so does the relay."""

    def __init__(self, source: Address, destination: Address, new_tap: Callable[[], Tap] | None = None) -> None:
        self.destination = destination
        self.connections = 0
        self.has_failed = False  # some connection could not be passed on
        self._new_tap = new_tap or (lambda: lambda _from_client, _data: None)
        self._listener: socket.socket | None = _listen(source)
        self.port: int = self._listener.getsockname()[1]
        self._source = (source[0], self.port)
        self._sides: set[_Side] = set()
        self._stop, self._stopped = socket.socketpair()
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._listener, selectors.EVENT_READ)
        self._selector.register(self._stopped, selectors.EVENT_READ)
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._stop.close()
        self._thread.join()

    def _serve(self) -> None:
        try:
            while self._step():
                pass
        finally:
            self._stop_listening()
            for side in self._sides:
                side.socket.close()
            self._stopped.close()
            self._selector.close()

    def _step(self) -> bool:
        """Handle whatever is ready, and tell whether to go on."""
        ready = self._selector.select(None if self._listener else RECHECK_SECONDS)
        if not self._listener and accepts(*self.destination):
            with suppress(OSError):
                self._listener = _listen(self._source)
                self._selector.register(self._listener, selectors.EVENT_READ)
        for key, events in ready:
            if self._listener and key.fileobj is self._listener:
                self._accept(self._listener)
            elif key.data in self._sides:
                self._pass_on(key.data, events)
        return all(key.fileobj is not self._stopped for key, _ in ready)

    def _accept(self, listener: socket.socket) -> None:
        try:
            accepted = listener.accept()[0]
            onward = socket.socket(socket.AF_INET6 if ":" in self.destination[0] else socket.AF_INET)
        except (BlockingIOError, ConnectionAbortedError):
            return
        except OSError:  # out of file descriptors
            self._refuse()
            return
        self.connections += 1
        tap = self._new_tap()
        client, server = _Side(accepted, True, tap), _Side(onward, False, tap, is_connecting=True)
        client.other, server.other = server, client
        self._sides |= {client, server}
        for each in (accepted, onward):
            each.setblocking(False)
            with suppress(OSError):
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._connected(server, onward.connect_ex(self.destination))

    def _connected(self, server: _Side, error: int) -> None:
        if error in (0, errno.EINPROGRESS):
            server.is_connecting = bool(error)
            self._watch(server)
            return
        if error not in (errno.ECONNRESET, errno.EPIPE):
            self._refuse()
        self._drop(server, reset=True)

    def _pass_on(self, side: _Side, events: int) -> None:
        if side.is_connecting:
            self._connected(side, side.socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR))
            return
        try:
            if events & selectors.EVENT_WRITE:
                _write(side)
            if events & side.wanted_events() & selectors.EVENT_READ:
                _read(side)
        except OSError:
            self._drop(side, reset=True)
            return
        if side.has_ended and side.other.has_ended:
            self._drop(side, reset=False)
        elif any(each.is_broken and each.has_ended for each in (side, side.other)):
            self._drop(side, reset=True)
        else:
            self._watch(side)

    def _watch(self, side: _Side) -> None:
        for each in (side, side.other):
            self._listen_for(each, each.wanted_events())

    def _listen_for(self, side: _Side, events: int) -> None:
        if events != side.events:
            if side.events:
                self._selector.unregister(side.socket)
            if events:
                self._selector.register(side.socket, events, side)
            side.events = events

    def _drop(self, side: _Side, reset: bool) -> None:
        for each in (side, side.other):
            self._listen_for(each, 0)
            self._sides.remove(each)
            if reset:
                with suppress(OSError):
                    each.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            each.socket.close()

    def _refuse(self) -> None:
        self.has_failed = True
        self._stop_listening()

    def _stop_listening(self) -> None:
        if self._listener:
            self._selector.unregister(self._listener)
            self._listener.close()
            self._listener = None


def accepts(host: str, port: int) -> bool:
    try:
        socket.create_connection((host, port), 2).close()
    except TimeoutError:
        return True  # there, but too busy to accept
    except OSError:
        return False
    return True


def _listen(address: Address) -> socket.socket:
    listener = socket.create_server(address, backlog=socket.SOMAXCONN)
    listener.setblocking(False)
    return listener


def _read(side: _Side) -> None:
    try:
        data = side.socket.recv(CHUNK_BYTES)
    except BlockingIOError:
        return
    side.tap(side.is_client, data)
    if data:
        side.other.unsent = data
        _write(side.other)
        return
    side.has_ended = True
    if not side.is_broken:
        with suppress(OSError):
            side.other.socket.shutdown(socket.SHUT_WR)


def _write(side: _Side) -> None:
    try:
        side.unsent = side.unsent[side.socket.send(side.unsent) :]
    except BlockingIOError:
        pass
    except OSError:
        side.unsent, side.is_broken = b"", True
