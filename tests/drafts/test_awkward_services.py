"""Services that limit, stream, rename or misdescribe get sound drafts, and no false accusation."""

import math
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from flask import Flask, request
from werkzeug.serving import make_server

from loopd.drafts import caller as calling
from loopd.drafts.caller import Caller
from loopd.drafts.consent import Consent, given_route
from loopd.drafts.explorer import Explorer
from loopd.drafts.openapi import Operation, api_of
from loopd.drafts.routes import from_tables, joined, served_document
from loopd.drafts.source import HELPERS_FILE, render, render_files
from loopd.probes.drafts.trial import METHODS, SpoiledService
from loopd.probes.suite._loopd_suite.client import Client, seconds_to_wait
from loopd.redaction import Redactor
from tests.drafts.store import Store, shaped, takes
from tests.drafts.test_exploring import explored, failing, serving
from tests.drafts.test_logins import covered


def test_a_rate_limit_is_waited_out(monkeypatch):
    class Limited(Store):
        left = 0

        def answer(self, *request):
            Limited.left -= 1
            return super().answer(*request) if Limited.left >= 0 else (429, {})

    monkeypatch.setattr("time.sleep", lambda _: setattr(Limited, "left", 7))
    found = explored(Limited())
    assert (covered(found), found.problems) == (set(map(str, found.operations)), [])
    assert failing(found, Limited()) == set()


@pytest.mark.parametrize(
    ("status", "header", "seconds"),
    [
        (429, "60", 60),
        (503, "3", 3),
        (429, "", 4),
        (429, "Thu, 01 Jan 1970 00:00:00 GMT", 4),
        (503, "", 0),
        (200, "9", 0),
    ],
)
def test_how_long_to_wait(status, header, seconds):
    assert seconds_to_wait(status, header, tries=2) == seconds


@pytest.mark.parametrize("kind", ["text/event-stream", "application/x-ndjson"])
def test_an_endless_stream_is_called_once(kind, monkeypatch):
    monkeypatch.setattr(calling, "SECONDS", 0.2)
    calls = []

    class Endless(BaseHTTPRequestHandler):
        def do_GET(self):
            calls.append(self.path)
            self.wfile.write(f"HTTP/1.0 200 OK\r\nContent-Type: {kind}\r\n\r\ndata: 1\n\n".encode())
            self.rfile.read()

        def server(port=0):
            return ThreadingHTTPServer(("127.0.0.1", 0), Endless)

    found = explored(Endless, others=lambda _: [Operation("GET", "/events")])
    assert (calls, found.drafts, found.problems) == (["/events"], [], [])
    assert "stream" in found.obstacles["GET /events"]


def test_a_change_may_give_a_row_a_new_path(monkeypatch):
    class Slugs(Store):
        def answer(self, method, path, query, body, headers):
            rows = self.tables["products"].values()
            number = next((str(row["id"]) for row in rows if path == f"/products/{row['slug']}"), "0")
            path = f"/products/{number}" if path.startswith("/products/") else path
            slug = {"slug": body["name"].lower()} if "name" in body else {}
            return super().answer(method, path, query, {**body, **slug}, headers)

    found = explored(Slugs())
    assert (found.problems, failing(found, Slugs())) == ([], set())
    assert failing(found, Slugs(fault="put")) == {"test_a_put_replaces_the_product"}
    (put,) = (each for each in found.drafts if each.name == "test_a_put_replaces_the_product")
    spoiled = SpoiledService(Client.request, put.fault)
    for method in METHODS:
        monkeypatch.setattr(Client, method.lower(), spoiled.sender(method))
    assert failing(replace(found, drafts=[put]), Slugs()) == {put.name}  # or the trial would drop it


def test_only_what_a_second_look_confirms_is_reported():
    class Unsteady(Store):
        def document(self):
            whole = super().document()
            return {
                **whole,
                "paths": {**whole["paths"], "/once": {"get": {}}, "/always": {"get": {}}, "/old": {"get": {}}},
            }

        def answer(self, method, path, *rest):
            answer = super().answer(method, path, *rest)
            if path in ("/once", "/always"):
                return 500 if path == "/always" or self.requests.count("GET /once") == 3 else 200, {}
            return answer

    assert dict(explored(Unsteady()).problems) == {
        "GET /always": "It answers 500.",
        "GET /old": "The document names it, but the service has no such route.",
    }


def test_fields_are_learned_from_an_indented_error_and_no_error_is_taken_for_a_setting():
    app, sent = Flask(__name__), []
    app.json.compact = False

    @app.post("/quote")
    def quote():
        return {"price": 3} if "city" in request.json else ({"errors": {"city": ["Missing data."]}}, 400)

    @app.route("/settings", methods=["GET", "PUT"])
    def settings():
        sent.append(request.method)
        return {"description": "Not found"}, 404

    service = SimpleNamespace(server=lambda: make_server("127.0.0.1", 0, app))
    found = explored(service, others=lambda _: [Operation("POST", "/quote"), Operation("PUT", "/settings")])
    assert covered(found) == {"POST /quote"} and "PUT" not in sent


def test_a_route_that_hangs_when_asked_for_its_fields_is_still_drafted(monkeypatch):
    monkeypatch.setattr(calling, "ASKING_SECONDS", 1)
    app, over = Flask(__name__), threading.Event()

    @app.post("/quote")
    def quote():
        if isinstance(city := request.json.get("city"), dict):
            over.wait()
        return {"price": 3}, 200 if city else 400, {calling.FIELDS_HEADER: "city"}

    with serving(SimpleNamespace(server=lambda: make_server("127.0.0.1", 0, app, threaded=True))) as url:
        caller = Caller(url, {}, None, math.inf, asks_fields=True)
        found = Explorer(caller, None, [Operation("POST", "/quote")], Redactor()).explore({})
        over.set()
    assert (covered(found), found.avoided) == ({"POST /quote"}, {})


def test_a_document_is_found_at_any_route_of_the_frameworks_table():
    class Elsewhere(Store):
        def answer(self, method, path, *rest):
            return super().answer(method, {"/about": "/openapi.json", "/openapi.json": "/"}.get(path, path), *rest)

    table = api_of({"openapi": "3.1.0", "paths": {"/health": {"get": {}}, "/about": {"get": {}}}}, "Flask")
    with serving(store := Elsewhere()) as url:
        assert served_document(Caller(url, {}, Consent([], ()), math.inf), table) is None
        assert "GET /health" not in store.requests
        assert served_document(Caller(url, {}, None, math.inf), table).source == "/about"


def test_of_two_routes_that_differ_only_in_a_parameter_the_first_is_drafted():
    paths = {"/users/{id}": {"get": {}}, "/users/{name}": {"get": {}}}
    document = {"openapi": "3.1.0", "x-framework": "Flask", "paths": paths}
    both = joined(from_tables([document], ""), api_of(document, "/openapi.json"))
    assert list(map(str, both.operations)) == ["GET /users/{id}"]


def test_recursive_schemas_give_a_short_draft_in_the_documents_own_media_type():
    node = {"$ref": "#/components/schemas/Node"}
    branches = {f"{name}{n}": each for n in range(6) for name, each in (("one", node), ("many", {"items": node}))}
    kind, seen = "application/merge-patch+json", set()
    paths = {
        "/products": {"post": takes(node, kind)},
        "/products/{id}": {"get": {}, "put": takes(node, kind), "delete": {}},
    }
    schemas = {"Node": shaped(name="string", on="boolean", **branches)}

    class Watching(Store):
        def answer(self, method, path, query, body, headers):
            seen.update([headers["Content-Type"]] if body else [])
            return super().answer(method, path, query, body, headers)

    with serving(Watching()) as url:
        document = api_of({"openapi": "3.1.0", "paths": paths, "components": {"schemas": schemas}}, "")
        found = Explorer(Caller(url, {}, None, math.inf), document, [], Redactor()).explore({})
    assert (len(covered(found)), failing(found, Watching()), seen) == (4, set(), {kind})
    assert render(found.drafts, found.definitions).count("\n") < 500


def test_a_later_run_shares_only_what_the_helpers_file_still_has():
    found = explored(Store())
    topics = {topic: [each for each in found.drafts if each.topic == topic] for topic in ("products", "orders")}
    helpers = render_files(topics, found.definitions)[HELPERS_FILE]
    edited = helpers.replace("hex[:8]", "hex[:9]").replace("(reply, status):", "(\n    reply,\n    status,\n):")
    later = render_files(topics, found.definitions, edited)
    assert HELPERS_FILE not in later and "def expect(" not in later["test_orders.py"]
    assert "def unique(" in later["test_orders.py"] and "def product_body(" in later["test_orders.py"]


def test_a_link_to_real_data_stays_out_of_the_drafts():
    class People(Store):
        def answer(self, method, path, *_):
            return 200, {"items": [{"name": "alice", "link": "/people/alice"}]} if path == "/people" else {"age": 3}

    with serving(People()) as url:
        given = [given_route("/people"), given_route("/people/{name}")]
        caller = Caller(url, {}, Consent(given), math.inf)
        found = Explorer(caller, None, [each.operation for each in given], Redactor(), log="").explore({})
    assert covered(found) == {"GET /people", "GET /people/{name}"}
    assert "alice" not in render(found.drafts, found.definitions)
