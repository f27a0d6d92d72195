"""Read HTTP/1 calls out of the bytes that the proxy kept. Bytes of any other protocol give none."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

import h11

from loopd.traffic.calls import Call, Headers, HttpReply, HttpRequest, header
from loopd.traffic.decoding import decompress
from loopd.traffic.proxy import MAX_MESSAGE_BYTES, MAX_PASS_BYTES, Turn


@dataclass
class _HttpMessage:
    head: h11.Request | h11.Response | h11.InformationalResponse | None = None
    body: bytes = b""
    is_whole: bool = False
    rest: bytes = b""  # the bytes after it

    @property
    def headers(self) -> Headers:
        pairs = self.head.headers if self.head else ()
        return tuple((name.decode("latin-1"), value.decode("latin-1")) for name, value in pairs)


def parse(turns: Iterable[Turn], origin: str) -> Iterator[Call]:
    room = MAX_PASS_BYTES  # for what is decompressed
    out_of_step: set[int] = set()  # connections on which a pipelined request was still waiting for its reply
    for turn in turns:
        sent = bytes(turn.sent)
        received = b"" if turn.connection in out_of_step else bytes(turn.received)
        while sent:
            asked = _read(h11.Connection(h11.SERVER, MAX_MESSAGE_BYTES), sent)
            if not isinstance(asked.head, h11.Request) or not asked.head.http_version.startswith(b"1"):
                break
            request = HttpRequest(asked.head.method.decode(), asked.head.target.decode(), asked.headers, asked.body)
            answered = _read(_waiting_for_reply(request), received, turn.was_closed and not turn.is_cut)
            reply, is_whole, is_stream = None, asked.is_whole, False
            if isinstance(answered.head, h11.Response | h11.InformationalResponse):
                encoding = header(answered.headers, "content-encoding")
                body, fits = decompress(answered.body, encoding, min(room, MAX_MESSAGE_BYTES))
                room = max(room - len(body), 0) if encoding else room
                reply = HttpReply(answered.head.status_code, answered.headers, body)
                is_whole = is_whole and fits and reply.status != 101 and (answered.is_whole or not turn.is_cut)
                # With a length it is no stream, though its end was not seen: a client may leave once it has the status.
                is_stream = not answered.is_whole and not header(reply.headers, "content-length")
            else:
                out_of_step.add(turn.connection)
            yield Call(request, reply, origin, at=turn.at, replayable=is_whole, is_stream=is_stream)
            sent, received = asked.rest, answered.rest


def _waiting_for_reply(request: HttpRequest) -> h11.Connection:
    """Make a client that has sent such a request, since the method and an upgrade decide how a reply ends."""
    connection = h11.Connection(h11.CLIENT, MAX_MESSAGE_BYTES)
    upgrade = [("upgrade", "any")] if header(request.headers, "upgrade") else []
    connection.send(h11.Request(method=request.method, target="/", headers=[("host", "any"), *upgrade]))
    connection.send(h11.EndOfMessage())
    return connection


def _read(connection: h11.Connection, data: bytes, then_closed: bool = False) -> _HttpMessage:
    message, body = _HttpMessage(), bytearray()
    connection.receive_data(data)
    if then_closed:
        connection.receive_data(b"")
    with suppress(h11.ProtocolError):
        while not message.is_whole:
            match event := connection.next_event():
                case h11.Request() | h11.Response() | h11.InformationalResponse(status_code=101):
                    message.head = event
                case h11.InformationalResponse():
                    pass
                case h11.Data():
                    body += event.data
                case h11.EndOfMessage():
                    message.is_whole, message.rest = True, connection.trailing_data[0]
                case _:
                    break
    message.body = bytes(body)
    return message
