"""Drafts are made from a store in this process, and then run against it, with and without a fault."""

import ast
import inspect
import json
import math
import threading
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import pytest

from loopd.drafts import routes
from loopd.drafts.caller import Caller
from loopd.drafts.consent import Consent, given_route
from loopd.drafts.explorer import NOT_DISPOSABLE, Explorer
from loopd.drafts.maps import FieldNames
from loopd.drafts.openapi import Operation, api_of
from loopd.drafts.relations import first_state, relations
from loopd.drafts.source import render
from loopd.probes.suite._loopd_suite.client import Client
from loopd.redaction import Redactor
from loopd.traffic.calls import Call, HttpReply, HttpRequest
from tests.drafts.store import Store


@contextmanager
def serving(store):
    with store.server() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def explored(store, may_write=True, variables=None, headers=None, others=None, given=(), log=None):
    with serving(store) as url:
        api = None if others else api_of(store.document(), "/openapi.json")
        consent = None if may_write else Consent([given_route(each) for each in given], api.operations)
        caller = Caller(url, headers or {}, consent, math.inf, FieldNames([inspect.getsource(Store)]))
        return Explorer(caller, api, others(caller) if others else [], Redactor(), log=log).explore(variables or {})


def failing(findings, store):
    """Run each draft once, as pytest would but at less cost, and name those that fail."""
    names, failed = {}, set()
    exec(render(findings.drafts, findings.definitions).replace("@pytest.fixture\n", ""), names)

    def call(name, given):
        if name not in given:
            given[name] = names[name](*(call(each, given) for each in inspect.signature(names[name]).parameters))
        return given[name]

    with serving(store) as url:
        for draft in findings.drafts:
            marks = getattr(names[draft.name], "pytestmark", [])
            last_case = {mark.args[0]: mark.args[1][-1] for mark in marks if mark.name == "parametrize"}
            try:
                with ExitStack() as cleanup:
                    call(draft.name, {"loopd_http": Client(url), "loopd_cleanup": cleanup.callback, **last_case})
            except AssertionError:
                failed.add(draft.name)
    return failed


@pytest.fixture(scope="module")
def findings():
    return explored(Store())


def test_drafts_from_an_empty_store_hold_and_cover_it(findings):
    assert failing(findings, Store()) == set()
    checked = {route for draft in findings.drafts for route in draft.routes}
    assert set(map(str, findings.operations)) - checked == set()
    assert findings.problems == []


@pytest.mark.parametrize(
    ("fault", "noticed_by"),
    [
        ("total", "a_new_order_reads_back_as_it_was_sent"),
        ("amount", "a_new_order_reads_back_as_it_was_sent"),
        ("filter", "products_can_be_filtered"),
        ("sort", "products_can_be_sorted"),
        ("limit", "products_come_in_pages"),
        ("count", "products_are_counted"),
        ("put", "a_put_replaces_the_product"),
        ("delete", "a_deleted_product_is_gone"),
        ("type", "health_can_be_read"),
    ],
)
def test_a_silent_fault_is_noticed(findings, fault, noticed_by):
    one = replace(findings, drafts=[draft for draft in findings.drafts if draft.name == f"test_{noticed_by}"])
    assert failing(one, Store(fault=fault)) == {f"test_{noticed_by}"}


@pytest.mark.parametrize(
    ("fault", "problem"),
    [
        ("filter", ("GET /products", "The parameter min_price has no effect on price.")),
        ("limit", ("GET /products", "With limit=2 it gives 3 rows.")),
        ("put", ("PUT /products/{id}", "It answers 200, but name is not changed.")),
        ("delete", ("DELETE /products/{id}", "A deleted product still answers 200.")),
        ("type", ("GET /health", "It differs from the document: reply.ok is string, not boolean.")),
    ],
)
def test_what_is_wrong_already_is_reported_and_not_drafted(fault, problem):
    found = explored(Store(fault=fault))
    assert problem in found.problems
    assert failing(found, Store()) == set()


@pytest.mark.parametrize("login", ["form", "bearer", "cookie", "basic"])
def test_drafts_sign_up_and_log_in(login):
    found = explored(Store(login))
    assert {"test_a_wrong_password_is_refused", "test_a_deleted_product_is_gone"} <= {d.name for d in found.drafts}
    assert failing(found, Store(login)) == set()
    assert "t0ken" not in render(found.drafts, found.definitions)


@pytest.mark.parametrize(
    ("login", "variables"),
    [
        ("key", {"LOOPD_TOKEN": "given-key-123"}),
        ("key", {"LOOPD_HEADERS": '{"X-Store-Key": "given-key-123"}'}),
        ("bearer", {"LOOPD_USERNAME": "ada", "LOOPD_PASSWORD": "given-Secret-1"}),
    ],
)
def test_given_credentials_are_used_but_not_written_and_nothing_is_changed(login, variables, monkeypatch):
    store = Store(login)
    found = explored(store, False, variables, json.loads(variables.get("LOOPD_HEADERS", "{}")), given=["POST /login"])
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert failing(found, store) == set()
    assert {each for each in store.requests if not each.startswith("GET")} <= {"POST /login"}
    assert (found.empty_lists, found.obstacles["POST /products"]) == (["GET /products"], NOT_DISPOSABLE)
    text = render(found.drafts, found.definitions)
    assert "given-" not in text and "LOOPD_DISPOSABLE" not in text
    assert failing(found, Store(login, fault="open")) == {"test_a_get_with_no_login_is_refused"}


def test_a_password_is_posted_only_to_a_route_that_was_given():
    found = explored(store := Store("bearer"), False, {"LOOPD_USERNAME": "ada", "LOOPD_PASSWORD": "given-Secret-1"})
    assert {each.split()[0] for each in store.requests} == {"GET"}
    assert '--route "POST /login"' in found.login_problem


def test_a_row_is_found_in_the_list_if_creating_it_answers_nothing():
    found = explored(Store(fault="no reply"))
    assert failing(found, Store(fault="no reply")) == set()
    assert failing(found, Store(fault="put")) == {"test_a_put_replaces_the_product"}


def test_an_open_route_and_a_missing_login_are_reported():
    assert "GET /products" in dict(explored(Store("key", fault="open"), False).problems)
    assert "LOOPD_TOKEN" in explored(Store("key"), False).login_problem


def test_a_filter_by_part_of_a_text_is_drafted():
    class Searching(Store):
        def listing(self, table, query):
            part = query.get("name", "").lower()
            return super().listing({key: row for key, row in table.items() if part in row["name"].lower()}, query)

    found = explored(Searching())
    assert failing(found, Searching()) == set()
    assert failing(found, Store()) >= {"test_products_can_be_filtered"}


def test_foreign_text_stays_text():
    odd = 'x"""]\\\n{1/0}é\U0001f600 api.'
    found = explored(Store(odd_field=odd))
    tree = ast.parse(render(found.drafts, found.definitions), feature_version=(3, 9))
    assert odd in {node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)}
    assert failing(found, Store(odd_field=odd)) == set()


def test_with_no_document_a_suites_traffic_gives_the_routes():
    request = HttpRequest("POST", "/products", body=b'{"name": "bell", "price": 3, "api_key": "k3y-0f-th3-su1te"}')

    def others(caller):
        return [*routes.from_traffic([Call(request, HttpReply(201))], caller.url), Operation("GET", "/products")]

    found = explored(Store(), others=others)
    assert failing(found, Store()) == set()
    assert failing(found, Store(fault="filter")) == {"test_products_can_be_filtered"}
    assert "k3y-0f" not in render(found.drafts, found.definitions)


def test_fields_are_learned_from_what_a_refusal_says():
    class Strict(Store):
        def create(self, table, body):
            if "price" not in body:
                return 422, {"detail": [{"loc": ["body", "price"], "msg": "Field required"}]}
            if not isinstance(body["price"], int):
                return 400, {"error": "price must be a number"}
            if body.get("size") not in ("small", "large"):
                return 400, {"error": '"size" must be one of [small, large]'}
            return super().create(table, body)

    found = explored(Strict(), others=lambda _: [Operation("GET", "/products")])
    assert failing(found, Strict(fault="delete")) == {"test_a_deleted_product_is_gone"}


def test_a_relation_needs_support_and_must_hold_in_every_sample():
    def mined(pairs):
        scenes = [{"sent": {"price": a, "count": b}, "reply": {"total": a * b - 10 * (b > 99)}} for a, b in pairs]
        return relations(scenes, "reply", "sent")

    pairs = [(7, 2), (3, 5), (17, 15), (40, 9)]
    assert mined(pairs) == ['assert reply["total"] == sent["price"] * sent["count"]']
    assert mined(pairs[:2]) == mined([(7, 2)] * 4) == mined([*pairs, (5, 120)]) == []


def test_the_first_state_of_a_row_leaves_out_the_things_that_it_shows():
    scenes = [{"sent": {}, "reply": {"done": False, "author": {"followers": 0}}}] * 5
    assert first_state(scenes, "reply", "sent") == ['assert reply["done"] is False']
