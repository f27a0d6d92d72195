import gzip
import socket
import zlib
from contextlib import closing

import pytest

from loopd.redaction import MARK, Redactor
from loopd.results import Exchange, Result
from loopd.traffic import proxy as proxy_module
from loopd.traffic.calls import Call, HttpReply, HttpRequest
from loopd.traffic.proxy import Proxy, can_record
from loopd.traffic.recording import Recording, tie, with_exchanges, without_secrets

ORIGIN = "http://127.0.0.1:1"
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
        (call.request.path, call.request.body, call.reply and (call.reply.status, call.reply.body), call.replayable)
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
    assert 0 < len(summary([get(), reply(b"ok")] * 20)) < 6


def test_a_small_reply_that_inflates_is_cut():
    (call,) = record([get(), reply(gzip.compress(bytes(5_000_000)), "Content-Encoding: gzip")]).calls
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


def call(at, path="/", body=b"", headers=()):
    return Call(HttpRequest("GET", path, headers), HttpReply(200, (), body), ORIGIN, at=at)


def ran(name, started, ended, **more):
    return Result(name, "failed", started=started, ended=ended, **more)


def paths(result, calls, results=(), source=""):
    shown = with_exchanges(result, tie(calls, (result, *results)), lambda _: source)
    return [exchange.url.removeprefix(ORIGIN) for exchange in shown.exchanges]


def test_a_call_belongs_to_the_one_invariant_that_was_running():
    results = (ran("a", 2, 6), ran("b", 4, 8), ran("secret", 7, 10, hidden=True))
    tied = [(each.invariant, each.hidden) for each in tie([call(at) for at in (1, 3, 5, 7.5, 9)], results)]
    assert tied == [("", True), ("a", False), ("", False), ("", True), ("secret", True)]


def test_a_visible_failure_gets_no_call_that_a_hidden_invariant_may_have_made():
    together = (ran("b", 1, 9), ran("c", 1, 9), ran("secret", 1, 9, hidden=True))
    assert paths(ran("a", 1, 9), [call(5)], together[:2]) == ["/"]
    assert paths(ran("a", 1, 9), [call(5)], together) == []


def test_where_calls_cannot_be_tied_a_failure_gets_those_that_its_test_names():
    calls = [call(2, "/total?price=7"), call(3, "/total?price=8"), call(4, "/greeting?name=Ada"), call(5, "//[")]
    shown = paths(ran("a", 1, 9), calls, [ran("b", 1, 9)], "await fetch(`${url}/total?price=7`)")
    assert shown == ["/total?price=8", "/total?price=7"]


def test_pytests_own_exchanges_are_not_doubled_but_another_clients_are_added():
    own = (Exchange("GET", "http://upstream.test/x"), Exchange("GET", f"{ORIGIN}/a"))
    result = ran("a", 1, 9, exchanges=own, exchange_count=2)
    clean_up = call(3, "/clean-up", headers=(("user-agent", "python-requests/2"),))
    assert paths(result, [call(2, "/a"), clean_up]) == ["http://upstream.test/x", "/a"]
    assert paths(result, [call(2, "/a"), call(3, "/by-boto")]) == ["http://upstream.test/x", "/a", "/by-boto"]


def test_a_failure_keeps_its_last_ten_calls_with_a_long_reply_whole():
    calls = tie([call(2 + n, f"/{n}", b"word " * 10_000) for n in range(30)], (ran("a", 1, 99),))
    (result,) = without_secrets((with_exchanges(ran("a", 1, 99), calls, str),), calls, set(), Redactor())
    assert [each.url for each in result.exchanges] == [f"{ORIGIN}/{n}" for n in range(20, 30)]
    assert len(result.exchanges[-1].response_body) == 50_000 and len(result.exchanges[0].response_body) < 4100


def test_a_credential_of_the_traffic_is_redacted_where_it_has_no_name_and_in_later_passes():
    calls = [call(2, headers=(("x-api-key", "plum-tart-99"), ("x-tenant", "acme-north-1")))]
    login = Exchange("POST", "/login", 200, '{"password": "plum"}')
    failure = ran("a", 1, 9, message="plum-tart-99 of acme-north-1", log="no key plum-tart-99", exchanges=(login,))
    credentials = set()
    for recorded in (calls, []):
        (shown,) = without_secrets((failure,), recorded, credentials, Redactor())
        assert (shown.message, shown.log) == (f"{MARK} of acme-north-1", f"no key {MARK}")
        assert shown.exchanges[0].request_body == f'{{"password": "{MARK}"}}'
