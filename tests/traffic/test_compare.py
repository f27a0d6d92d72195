"""Noise cancels, and hides no change beside it."""

import json
import random
import uuid

import pytest

from loopd.traffic.calls import HttpReply, HttpRequest
from loopd.traffic.compare import Sample, changed_fields
from loopd.traffic.replay import Address

GET = HttpRequest("GET", "/")
chance = random.Random(1)


def token():
    return str(uuid.UUID(int=chance.getrandbits(128)))


def shuffled(items):
    return chance.sample(items, len(items))


def sample(body, status=200, **headers):
    data = body if isinstance(body, bytes) else (body if isinstance(body, str) else json.dumps(body)).encode()
    return Sample(GET, HttpReply(status, tuple(headers.items()), data))


def compare(old, new, runs=9):
    chance.seed(1)
    sides = ([each if isinstance(each := make(), Sample) else sample(each) for _ in range(runs)] for make in (old, new))
    return {field.at: (field.before, field.after) for field in changed_fields(*sides)}


def products(price):
    return shuffled([{"id": token(), "sku": sku, "price": cost} for sku, cost in (("a", 1), ("b", price), ("c", 3))])


def page(price):
    banner = "<p>Tell a friend</p>" * chance.randrange(2)
    return f'<html>{banner}<input value="{token()}" size="{price}"><p>at 10:00:{chance.randrange(10, 60)}</p></html>'


NOISY = {
    "an id beside it": lambda price: {"id": token(), "price": price},
    "a choice of two": lambda price: {"layout": chance.choice(["grid", "list"]), "price": price},
    "a field that is sometimes there": lambda price: {"price": price} | chance.choice([{}, {"hint": 1}]),
    "a token in the same text": lambda price: {"text": f"Order {token()} costs {price} now"},
    "a token in the same path": lambda price: {"next": f"/v{price}/orders/{token()}"},
    "a token's prefix": lambda price: {"key": f"{'ab'[price % 2]}_{token()}"},
    "random order, with random ids": products,
    "ids as keys": lambda price: {token(): {"price": price}, token(): {"price": price}},
    "a list of any length": lambda price: [{"id": token(), "price": price} for _ in range(chance.randrange(2, 9))],
    "a page with a token, a time and a banner": page,
    "rows in random order": lambda price: "\n".join(shuffled([f"a,{token()},1", f"b,{token()},{price}", "c,,3"])),
    "XML on one line": lambda price: "<a>" + "".join(shuffled([f"<b>{price}</b>", f"<c>{token()}</c>"])) + "</a>\n",
    "a cookie": lambda price: sample("", **{"set-cookie": f"sid={token()}; Max-Age={price}"}),
}


@pytest.mark.parametrize("make", NOISY.values(), ids=NOISY)
def test_noise_is_no_change_and_hides_none(make):
    assert compare(lambda: make(20), lambda: make(20)) == {}
    assert len(compare(lambda: make(20), lambda: make(21))) == 1


@pytest.mark.parametrize(
    ("old", "new", "found"),
    [
        ({"a": 1}, {"a": True}, {"/body/a": (1, True)}),
        ({"a": 1, "b": 2}, {"b": 2.0, "a": 1}, {}),
        ({"a/b": [1]}, {"a/b": [1, 2], "c": None}, {"/body/a~1b/1": (None, 2), "/body/c": (None, None)}),
        ([1, 2, 3], [3, 2, 1], {"/body": ([1, 2, 3], [3, 2, 1])}),
        ("a\nb\nc", "new\na\nb\nc", {"/body/line/1": (None, "new")}),
        ("yes", "no", {"/body": ("yes", "no")}),
        (sample("", 200, vary="A, B"), sample("", 404, vary="B,A"), {"/status": (200, 404)}),
        (sample("a", etag="1", date="1"), sample("b", etag="2", date="2"), {"/body": ("a", "b")}),
        (sample("a", etag="1"), sample("a"), {"/headers/etag": ("1", None)}),
        (sample("a"), Sample(GET, None), {"/status": (200, None)}),
    ],
)
def test_a_change_is_placed_exactly(old, new, found):
    assert compare(lambda: old, lambda: new, runs=2) == found


def test_a_noisy_field_that_changes_its_type_is_a_change():
    assert list(compare(lambda: {"id": token()}, lambda: {"id": chance.random()})) == ["/body/id"]


def test_a_binary_body_is_compared_whole():
    assert list(compare(lambda: b"\xff\0a", lambda: b"\xff\0b")) == ["/body"]


@pytest.mark.parametrize(
    "trace",
    [
        'Traceback (most recent call last):\n  File "{0}.py", line {1}, in {0}\n    {0}()\nKeyError: 1',
        "<pre>TypeError: {0} is undefined<br> &nbsp; &nbsp;at {0} (lib/{0}.js:{1}:7)</pre>",
        '{{"error": "bad", "stack": ["at {0} (lib/{0}.ts:{1}:7)", "{0}"]}}',
        '{{"error": "bad", "file": "{0}.php", "line": {1}}}',
        "failed in {0}.go:{1}",
    ],
)
def test_moved_code_does_not_change_an_error_page(trace):
    assert compare(lambda: sample(trace.format("one", 10), 500), lambda: sample(trace.format("two", 99), 500)) == {}


def test_each_starts_own_address_and_folder_are_no_change():
    def reply(port):
        body = f"http://localhost:{port}/a?back=http%3A%2F%2F127.0.0.1%3A{port} /srv/{port}/app.log".encode()
        answer = HttpReply(302, (("location", f"http://127.0.0.1:{port}/b"),), body)
        return Address(f"http://127.0.0.1:{port}", [f"/srv/{port}"]).sample(GET, answer, 0)

    assert changed_fields([reply(4001)], [reply(4002)]) == ()
