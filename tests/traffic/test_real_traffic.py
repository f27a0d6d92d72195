"""Compressed and large bodies, and protocols that name their operation in the body."""

import gzip
import json
import random

import brotli
import pytest
import zstandard

from loopd.traffic.calls import HttpReply, HttpRequest
from loopd.traffic.compare import Sample, changed_fields
from loopd.traffic.decoding import decompress
from loopd.traffic.reproduction import failure_to_reproduce
from loopd.traffic.slots import Routes


def sample(body, status=200):
    return Sample(HttpRequest("GET", "/"), HttpReply(status, (), json.dumps(body).encode()))


@pytest.mark.parametrize(
    ("encoding", "compress"),
    [
        ("br", lambda data: brotli.compress(data, quality=1)),
        ("zstd", lambda data: zstandard.compress(data[:2]) + zstandard.compress(data[2:])),
        ("gzip, BR", lambda data: brotli.compress(gzip.compress(data))),
    ],
)
def test_a_body_is_decoded_up_to_the_limit_and_a_broken_one_stays(encoding, compress):
    assert decompress(compress(b"hello"), encoding, 1000) == (b"hello", True)
    assert decompress(compress(b"0" * 10**6), encoding, 5000) == (b"0" * 5000, False)
    assert decompress(b"not compressed at all", encoding, 1000) == (b"not compressed at all", True)


@pytest.mark.parametrize(
    ("body", "operation"),
    [
        ({"query": '{ all: orders(where: {a: "}"}) { id } me { name } }'}, "#me,orders"),
        (
            {"query": "# hi\nquery A($n: Int = 1) { price(n: $n) @skip(if: false) ...F } fragment F on Q { x }"},
            "#price",
        ),
        ({"query": "query A { a } mutation B { pay { id } }", "operationName": "B"}, "#pay"),
        ({"operationName": "Stored", "extensions": {"persistedQuery": {}}}, "#Stored"),
        ({"jsonrpc": "2.0", "method": "orders.get", "id": 1}, "#orders.get"),
        ([{"jsonrpc": "2.0", "method": "b"}, {"jsonrpc": "2.0", "method": "a"}], "#a,b"),
        ({"query": "red shoes"}, ""),
        ({"method": "card", "id": 4}, ""),
    ],
)
def test_a_route_is_told_apart_by_its_operation(body, operation):
    assert Routes(()).of(HttpRequest("POST", "/api", (), json.dumps(body).encode())) == f"POST /api{operation}"


def test_an_operation_in_the_query_counts_too():
    assert Routes(()).of(HttpRequest("GET", "/api?query=%7Bme%7Bid%7D%7D")) == "GET /api#me"


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_one_changed_value_shows_among_thousands_of_noisy_rows(is_shuffled):
    chance = random.Random(5)

    def reply(last_price):
        rows = [{"id": n, "on": chance.random() < 0.5, "price": {"net": 5}} for n in range(5000)]
        rows[-1]["price"] = {"net": last_price}
        return sample(chance.sample(rows, len(rows)) if is_shuffled else rows)

    assert changed_fields([reply(5), reply(5)], [reply(5), reply(5)]) == ()
    [field] = changed_fields([reply(5), reply(5)], [reply(6), reply(6)])
    assert (field.at, field.before, field.after) == ("/body/4999/price/net", 5, 6)


def test_a_long_list_that_lost_an_item_shows_where():
    fields = changed_fields([sample(list(range(900)))], [sample([*range(400), *range(401, 900)])])
    assert [(each.at, each.before, each.after) for each in fields] == [
        ("/body/length", 900, 899),
        ("/body/400", 400, 401),
    ]


@pytest.mark.parametrize(
    ("recorded", "replayed", "said"),
    [
        (sample({"id": 1, "by": {"ab12cd34ef": 1}}), [sample({}, 500), sample({"id": 2, "by": {}}, 201)], ""),
        (sample({"data": {"me": {"id": 1}}}), [sample({"data": None, "errors": []})], "had /body/data/me"),
        (sample([{"id": 1}]), [sample([])], "had /body/*"),
        (sample({}, 422), [sample({}, 401)], "got 422 in the suite, and 401"),
    ],
)
def test_a_replay_reproduces_a_reply_of_the_same_status_and_shape(recorded, replayed, said):
    why = failure_to_reproduce(recorded, replayed)
    assert why.startswith(said) and bool(why) == bool(said)
