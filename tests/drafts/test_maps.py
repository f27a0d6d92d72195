"""Keys that are data stay out of drafts, and the names of fields stay in."""

import math

import pytest

from loopd.drafts.caller import Caller
from loopd.drafts.explorer import Explorer
from loopd.drafts.maps import FieldNames
from loopd.drafts.openapi import Operation, Schema
from loopd.drafts.source import render
from loopd.redaction import Redactor
from tests.drafts.store import Store
from tests.drafts.test_exploring import failing, serving

SOURCE = """\
SEED = {
    "carol": {"age": 1},
    "dave": {"age": 2},
}

def report(user):
    db.execute("insert into users values ('erin')")
    return {"total": 1, "count": user.age, "owners": [dict(id=1, name=user.name)]}
"""


class Fixed(Store):
    def __init__(self, reply):
        super().__init__()
        self.reply = reply

    def answer(self, method, path, *_):
        return (200, self.reply) if (method, path) == ("GET", "/report") else (404, {})


def drafted(reply, schema=None):
    with serving(Fixed(reply)) as url:
        caller = Caller(url, {}, None, math.inf, FieldNames([SOURCE]))
        operation = Operation("GET", "/report", replies={"200": schema and Schema(schema)})
        found = Explorer(caller, None, [operation], Redactor()).explore({})
    assert found.drafts and failing(found, Fixed(reply)) == set()
    return found, render(found.drafts, found.definitions)


@pytest.mark.parametrize(
    "keys", ["alice bob", "alice", "carol dave", "erin", "a@x.example", "7 8", "my-post", "2031-01-02"]
)
@pytest.mark.parametrize("value", [3, {"age": 3}, [{"id": 1, "name": "x"}]], ids=["scalar", "object", "rows"])
@pytest.mark.parametrize("is_nested", [False, True])
def test_a_map_is_drafted_without_its_keys(keys, value, is_nested):
    def reply(keys, value):
        entries = dict.fromkeys(keys, value)
        return {"total": 2, "owners": {"acme": entries}} if is_nested else entries

    found, text = drafted(reply(keys.split(), value))
    assert not any(f'"{key}' in text for key in [*keys.split(), "acme"])
    assert failing(found, Fixed(reply(["zoe"], value))) == set()
    assert failing(found, Fixed(reply(["zoe"], "wrong")))


def test_a_map_may_hold_values_of_several_types():
    assert "alice" not in drafted({"alice": 3, "bob": "away"})[1]


def test_rows_that_are_maps_give_no_order_or_formula_by_key():
    _, text = drafted([{"alice": n, "bob": 2 * n + 1, "frank": 3 * n + 1} for n in (9, 7, 5, 3, 2)])
    assert "alice" not in text and "frank" not in text


@pytest.mark.parametrize("reply", [{"total": 1}, {"total": 1, "count": 2}, {"from_a_library": 1, "total": "x"}])
def test_a_record_keeps_its_fields(reply):
    found, _ = drafted(reply)
    assert failing(found, Fixed(dict(list(reply.items())[1:])))


def test_the_document_decides_where_it_speaks():
    assert '"size' in drafted({"size": 1}, {"properties": {"size": {"type": "integer"}}})[1]
    assert '"total' not in drafted({"total": 1}, {"type": "object", "additionalProperties": {"type": "integer"}})[1]
