import gzip
import socket
import zlib
from contextlib import closing

import pytest

from loopd.traffic import proxy as proxy_module
from loopd.traffic.proxy import Proxy, can_record
from loopd.traffic.recording import Recording

CLOSE = None


def get(path="/", *headers):
    return "\r\n".join([f"GET {path} HTTP/1.1", "Host: shop", *headers, "", ""]).encode()


def post(body, *headers):
    return get("/", f"Content-Length: {len(body)}", *headers).replace(b"GET", b"POST") + body


def reply(body=b"", *headers, status=200):
    return "\r\n".join([f"HTTP/1.1 {status} X", f"Content-Length: {len(body)}", *headers, "", ""]).encode() + body


def record(script):
    """Has a client and a server speak in turns through a proxy, and checks that each hears what the other said."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        proxy = Proxy(f"http://127.0.0.1:{listener.getsockname()[1]}")
        with (
            socket.create_connection(("127.0.0.1", proxy.port)) as client,
            listener.accept()[0] as server,
            closing(proxy),
        ):
            for index, said in enumerate(script(proxy) if callable(script) else script):
                speaker, hearer = (server, client) if index % 2 else (client, server)
                if said is CLOSE:
                    speaker.shutdown(socket.SHUT_WR)
                    assert hearer.recv(1) == b""
                elif said:
                    speaker.sendall(said)
                    assert hearer.recv(len(said), socket.MSG_WAITALL) == said
    return Recording(proxy, ())


def summary(script):
    return [
        (
            call.request.path,
            call.request.body,
            call.reply and (call.reply.status, call.reply.body),
            call.replayable and not call.is_stream,
        )
        for call in record(script).calls
    ]


CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n"
UPGRADE = ("Connection: Upgrade", "Upgrade: websocket")
CONVERSATIONS = {
    "keep-alive": (
        [get("/a?b=1"), reply(b"one", "Location: /b", status=302), post(b"x=1"), reply(b"two")],
        [("/a?b=1", b"", (302, b"one"), True), ("/", b"x=1", (200, b"two"), True)],
    ),
    "pipelined": (
        [get("/a") + get("/b"), reply(b"a") + reply(b"b")],
        [("/a", b"", (200, b"a"), True), ("/b", b"", (200, b"b"), True)],
    ),
    "a reply that comes after the next request is given to neither": (
        [get("/a") + get("/b"), reply(b"a"), get("/c"), reply(b"b") + reply(b"c")],
        [("/a", b"", (200, b"a"), True), ("/b", b"", None, True), ("/c", b"", None, True)],
    ),
    "100-continue": (
        [post(b"abc", "Expect: 100-continue")[:-3], b"HTTP/1.1 100 Continue\r\n\r\n", b"abc", reply(b"ok")],
        [("/", b"abc", (200, b"ok"), True)],
    ),
    "HEAD": ([get().replace(b"GET", b"HEAD"), reply(b"abc")[:-3]], [("/", b"", (200, b""), True)]),
    "chunks": ([get(), CHUNKED + b"1\r\nc\r\n0\r\n\r\n"], [("/", b"", (200, b"abc"), True)]),
    "ended by a close": ([get(), b"HTTP/1.0 200 OK\r\n\r\nabc", b"", CLOSE], [("/", b"", (200, b"abc"), True)]),
    "gzip": ([get(), reply(gzip.compress(b"abc"), "Content-Encoding: gzip")], [("/", b"", (200, b"abc"), True)]),
    "deflate": ([get(), reply(zlib.compress(b"abc"), "Content-Encoding: deflate")], [("/", b"", (200, b"abc"), True)]),
    "an endless stream": ([get(), CHUNKED], [("/", b"", (200, b"ab"), False)]),
    "a stream that its client left": (
        [get(), b"HTTP/1.0 200 OK\r\n\r\ndata: 1\n\n", CLOSE, CLOSE],
        [("/", b"", (200, b"data: 1\n\n"), False)],
    ),
    "a WebSocket": (
        [get("/ws", *UPGRADE), reply(b"", *UPGRADE, status=101), get("/in-a-frame"), b"\x81\x02hi"],
        [("/ws", b"", (101, b""), False)],
    ),
    "no reply": ([get(), CLOSE], [("/", b"", None, True)]),
    "HTTP/2": ([b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", b"\0\0\0\4\0\0\0\0\0", b"\0\0\0\4\1\0\0\0\0"], []),
    "TLS": ([b"\x16\x03\x01\x02\x00\x01", b"\x16\x03\x03"], []),
}


@pytest.mark.parametrize("name", CONVERSATIONS)
def test_a_conversation_passes_unchanged_and_is_read_back(name):
    script, expected = CONVERSATIONS[name]
    assert summary(script) == expected


def test_a_body_past_the_limit_is_cut_and_the_next_call_is_whole(monkeypatch):
    monkeypatch.setattr(proxy_module, "MAX_MESSAGE_BYTES", 200)
    upload, download, last = summary([post(b"u" * 999), reply(b"ok"), get(), reply(b"d" * 999), get("/z"), reply(b"z")])
    assert 0 < len(upload[1]) < 200 and upload[2:] == ((200, b"ok"), False)
    assert 0 < len(download[2][1]) < 200 and not download[3]
    assert last == ("/z", b"", (200, b"z"), True)


def test_a_pass_keeps_a_bounded_amount_and_still_passes_the_rest_on(monkeypatch):
    monkeypatch.setattr(proxy_module, "MAX_PASS_BYTES", 3000)
    monkeypatch.setattr(proxy_module, "MAX_HEADS_BYTES", 6000)
    kept = summary([get(), reply(b"d" * 2200)] * 20)
    assert [is_whole for *_, is_whole in kept] == [True, False, False, False]


def test_a_small_reply_that_inflates_is_cut():
    (call,) = record(
        [get(), reply(gzip.compress(bytes(proxy_module.MAX_MESSAGE_BYTES + 1)), "Content-Encoding: gzip")]
    ).calls
    assert len(call.reply.body) == proxy_module.MAX_MESSAGE_BYTES and not call.replayable


def test_only_a_local_service_in_the_clear_is_recorded():
    urls = ["http://localhost:8000/api", "https://localhost:8443", "http://shop.test:8000", "http://localhost"]
    assert list(map(can_record, urls)) == [True, False, False, False]


@pytest.mark.parametrize(
    ("text", "encode", "is_shown"),
    [
        ("http://localhost:{}/a", bytes, True),
        ("?next=http%3A%2F%2Flocalhost%3A{}", bytes, True),
        ("http://127.0.0.1:{}", gzip.compress, True),
        ('{{"total":{0}, "at": "12:{0}1"}}', bytes, False),
    ],
)
def test_a_reply_that_names_the_services_own_port_is_noticed(text, encode, is_shown):
    headers = ["Content-Encoding: gzip"] * (encode is not bytes)
    recording = record(lambda proxy: [get(), reply(encode(text.format(proxy.service_port).encode()), *headers)])
    assert recording.shows_the_services_port() == is_shown


@pytest.mark.parametrize(
    ("header", "status", "body", "expected"),
    [
        ("Origin: {}", 403, b"", True),
        ("Origin: http://elsewhere.test", 403, b"", False),
        ("Origin: {}", 200, b"", False),
        ("A: b", 400, b"Invalid host header", True),
        ("A: b", 421, b"", True),
        ("A: b", 403, b"Not yours", False),
    ],
)
def test_a_check_of_host_or_origin_is_suspected(header, status, body, expected):
    recording = record(lambda proxy: [get("/", header.format(proxy.origin)), reply(body, status=status)])
    assert recording.may_have_been_turned_away() == expected
