import base64
import json
import zlib

import pytest
from client import call, get
from requests.auth import HTTPDigestAuth


def test_repeats():
    assert get("/anything?a=1&a=2&b=33&c=1&c=2&c=3&c=4").json()["args"] == {
        "a": ["1", "2"],
        "b": "33",
        "c": ["1", "2", "3", "4"],
    }
    assert call("POST", "/post", data=[("x", "p"), ("x", "q")]).json()["form"] == {"x": ["p", "q"]}


def test_binary_upload():
    body = bytes(range(255, 180, -1))
    echoed = call("POST", "/post", files={"f": ("f.bin", body, "image/png")}).json()["files"]["f"]
    assert echoed == "data:image/png;base64," + base64.b64encode(body).decode()


def test_path_text():
    assert get("/base64/" + base64.urlsafe_b64encode(b"~~~ok???").decode()).text == "~~~ok???"


def test_hidden_headers():
    sent = dict.fromkeys(["X-Request-Id", "X-Request-Start", "X-Varnish", "X-Real-Ip", "Connect-Time", "X-Mine"], "1")
    assert set(get("/anything", headers=sent).json()["headers"]) & set(sent) == {"X-Mine"}


@pytest.mark.parametrize("path", ["/ip", "/anything"])
def test_origin(path):
    sent = {"X-Forwarded-For": "198.51.100.4", "X-Real-Ip": "198.51.100.9"}
    assert get(path, headers=sent).json()["origin"] == "198.51.100.4"
    assert get(path).json()["origin"] == "127.0.0.1"


def test_hidden_page():
    assert get("/hidden-basic-auth/bo/fern", auth=("bo", "moss")).status_code == 404
    assert get("/hidden-basic-auth/bo/fern", auth=("al", "fern")).status_code == 404
    assert get("/hidden-basic-auth/bo/fern", auth=("bo", "fern")).json()["user"] == "bo"


@pytest.mark.parametrize("algorithm", ["MD5", "SHA-256", "SHA-512"])
def test_digest(algorithm):
    path = f"/digest-auth/auth/bo/fern/{algorithm}"
    assert get(path, auth=HTTPDigestAuth("bo", "fern")).status_code == 200
    assert get(path, auth=HTTPDigestAuth("bo", "moss")).status_code == 401


def test_deflate():
    raw = get("/deflate", headers={"X-Pad": "z" * 500}, stream=True).raw.read()
    assert json.loads(zlib.decompress(raw))["headers"]["X-Pad"] == "z" * 500


@pytest.mark.parametrize(("wanted", "text"), [("-1", "j"), ("-7", "defghij"), ("-50", "abcdefghij"), ("2-4", "cde")])
def test_ranges(wanted, text):
    assert get("/range/10", headers={"Range": f"bytes={wanted}"}).text == text


@pytest.mark.parametrize(("asked", "sent"), [(11, 11), (100, 100), (150, 100)])
def test_stream_limit(asked, sent):
    assert [json.loads(line)["id"] for line in get(f"/stream/{asked}").text.splitlines()] == list(range(sent))


def test_drip():
    assert get("/drip?numbytes=-2&duration=0").status_code == 400
    assert get("/drip?numbytes=1&duration=0").content == b"*"


@pytest.mark.parametrize(
    ("header", "value", "status"),
    [
        ("If-None-Match", '"a", W/"k"', 304),
        ("If-None-Match", "*", 304),
        ("If-None-Match", '"a"', 200),
        ("If-Match", '"a", "k"', 200),
        ("If-Match", "*", 200),
        ("If-Match", '"a", "b"', 412),
    ],
)
def test_conditions(header, value, status):
    assert get("/etag/k", headers={header: value}).status_code == status


def test_hops():
    assert get("/relative-redirect/7").headers["Location"] == "/relative-redirect/6"
    assert get("/redirect/7").headers["Location"] == "/relative-redirect/6"
    assert get("/relative-redirect/1").headers["Location"] == "/get"


@pytest.mark.parametrize(("asked", "status"), [(299, 302), (300, 300), (308, 308), (400, 302), (404, 302)])
def test_forwarding(asked, status):
    assert get(f"/redirect-to?url=/ip&status_code={asked}").status_code == status


def test_weights():
    assert get("/status/203:2,204:0,205:0").status_code == 203
    assert {get("/status/200,201").status_code for _ in range(30)} == {200, 201}
