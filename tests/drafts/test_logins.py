"""Drafts log in as real services ask, and say why when they cannot."""

import json
import sys
from base64 import b64encode
from pathlib import Path

import pytest
from flask import Flask, make_response, redirect, request
from werkzeug.serving import make_server

from loopd.drafts.openapi import Operation
from loopd.drafts.source import render
from tests.drafts import store
from tests.drafts.store import Store
from tests.drafts.test_exploring import explored, failing

ADA = {"LOOPD_USERNAME": "ada", "LOOPD_PASSWORD": "given-Secret-1"}
ROOT = {"LOOPD_ADMIN_USERNAME": "root", "LOOPD_ADMIN_PASSWORD": "given-Secret-2"}


class Site:
    """It has no document and no table. Its login is a form, and its pages link to its JSON."""

    def server(self):
        app = Flask(__name__)

        @app.route("/enter", methods=["GET", "POST"])
        def enter():
            if request.form and (request.form.get("nonce"), request.cookies.get("visit")) != ("a&b", "1"):
                return "<h1>Bad CSRF token</h1>", 403
            is_right = (request.form.get("who"), request.form.get("word")) == tuple(ADA.values())
            inputs = '<input type=hidden value="a&amp;b" name=nonce><input name=who><input type=password name=word>'
            reply = make_response(redirect("/") if is_right else f"<p>Try again<form method=post>{inputs}</form>")
            reply.set_cookie(*(("sid", "s3ssion") if is_right else ("visit", "1")))
            return reply

        @app.get("/")
        @app.get("/<path:page>")
        def closed(page=""):
            if request.cookies.get("sid") != "s3ssion":
                return redirect("/enter?next=/")
            pages = {"": '<a href="reports/">Reports</a>', "reports/": "<a href=sales.json?year=2020>Sales</a>"}
            return {"year": int(request.args["year"])} if page == "reports/sales.json" else pages.get(page, ("", 404))

        return make_server("127.0.0.1", 0, app)


class Wrapped(Store):
    """It takes `{"user": {...}}`, and hands the token out where `place` says."""

    def __init__(self, place):
        super().__init__("bearer")
        self.place = place

    def answer(self, method, path, query, body, headers):
        if path not in ("/register", "/login"):
            return super().answer(method, path, query, body, headers)
        if "username" not in body.get("user", {}):
            return 422, {"error": "no"}
        status, reply = super().answer(method, path, query, body["user"], headers)
        return status, self.place if reply else {}


class Expiring(Store):
    """A token lasts for 25 requests, and only root may write products."""

    def __init__(self, fault=""):
        super().__init__("bearer", fault)
        self.users["root"], self.uses = "given-Secret-2", {}

    def is_logged_in(self, headers):
        return self.uses.get(headers.get("Authorization"), 0) > 0

    def answer(self, method, path, query, body, headers):
        token = headers.get("Authorization", "")
        self.uses[token] = self.uses.get(token, 0) - 1
        is_roots = method != "GET" and path.startswith("/products") and self.fault != "anyone"
        if is_roots and self.is_logged_in(headers) and "root" not in token:
            return 403, {}
        status, reply = super().answer(method, path, query, body, headers)
        if (path, status) == ("/login", 200):
            reply = {"access_token": f"{body['username']}.{len(self.requests)}"}
            self.uses[f"Bearer {reply['access_token']}"] = 25
        return status, reply


def covered(found):
    return {route for draft in found.drafts for route in draft.routes}


def test_a_form_with_a_csrf_token_is_filled_in_and_the_links_behind_it_are_followed(monkeypatch):
    for name, value in ADA.items():
        monkeypatch.setenv(name, value)
    found = explored(Site(), variables=ADA, others=lambda _: [], log="")
    assert found.login == "LOOPD_USERNAME, with a cookie from the form at /enter"
    assert {"POST /enter", "GET /reports/sales.json"} <= covered(found)
    assert (failing(found, Site()), found.problems, found.framework) == (set(), [], "")


def test_a_failed_login_says_what_was_sent_and_what_came_back():
    wrong = {**ADA, "LOOPD_PASSWORD": "wrong-Secret"}
    said = explored(Site(), variables=wrong, others=lambda _: [], log="").login_problem
    assert said.startswith("Sent POST /enter as a form with nonce, who, word. It answers 200 Try again.")

    class Echoing(Store):
        def answer(self, method, path, query, body, headers):
            return (401, body) if path == "/login" else super().answer(method, path, query, body, headers)

    said = explored(Echoing("bearer"), False, wrong, given=["POST /login"]).login_problem
    assert said.startswith("Sent POST /login as JSON with username, password. It answers 401 {")
    assert "wrong-Secret" not in said and "Set LOOPD_USERNAME" not in said


@pytest.mark.parametrize("place", [{"user": {"token": "t0ken"}}, {"data": [{"session": {"id": "t0ken"}}]}])
def test_a_wrapped_body_is_sent_and_the_token_is_found_anywhere(place):
    routes = [Operation("POST", "/register"), Operation("POST", "/login"), Operation("GET", "/orders/{id}")]
    found = explored(Wrapped(place), others=lambda _: routes)
    assert (found.login, found.problems) == ("a new account, with a token from POST /login", [])
    assert failing(found, Wrapped(place)) == set()


@pytest.mark.parametrize("method", ["POST", "GET"])
def test_basic_authentication_is_exchanged_for_a_token(method):
    class Exchanging(Store):
        def document(self):
            whole = super().document()
            whole["paths"]["/login"] = {method.lower(): {}}
            return whole

        def answer(self, verb, path, query, body, headers):
            if path != "/login":
                return super().answer(verb, path, query, body, headers)
            pairs = (b64encode(":".join(each).encode()).decode() for each in self.users.items())
            is_right = verb == method and headers.get("Authorization", "").removeprefix("Basic ") in pairs
            return (200, {"access_token": "t0ken"}) if is_right else (401, {})

    found = explored(Exchanging("bearer"))
    assert found.login == f"a new account, with a token from {method} /login"
    assert (covered(found), failing(found, Exchanging("bearer"))) == (set(map(str, found.operations)), set())


def test_an_administrator_stands_beside_the_user_and_tokens_are_renewed(monkeypatch):
    for name, value in ROOT.items():
        monkeypatch.setenv(name, value)
    found = explored(Expiring(), variables=ROOT)
    assert (covered(found), found.problems) == (set(map(str, found.operations)), [])
    refusals = {f"test_a_{method}_by_an_ordinary_user_is_refused" for method in ("post", "put", "delete")}
    assert failing(found, Expiring("anyone")) == refusals
    assert "given-" not in render(found.drafts, found.definitions)


def test_an_administrator_is_logged_in_before_any_route_is_seen_to_need_one():
    found = explored(Expiring("anyone"), variables=ROOT)
    assert "LOOPD_ADMIN_USERNAME" in found.login and "admin" in found.fixtures


@pytest.mark.parametrize(
    "login",
    [
        {"login_command": "sh headers.sh"},
        pytest.param({"login_fixture": "invariants/conftest.py::headers"}, marks=pytest.mark.slow),
    ],
)
def test_the_users_own_command_or_fixture_gives_the_headers(project, login):
    key = {"X-Store-Key": "given-key-123"}
    program = Path(store.__file__).read_text().replace('Store("form")', 'Store("key")')
    project.write("app.py", program)
    project.write("headers.sh", f"test -n \"$TARGET_URL\" && echo '{json.dumps(key)}'\n")
    project.write("invariants/conftest.py", f"import pytest\n\n@pytest.fixture\ndef headers():\n    return {key}\n")
    project.configure(target={"start": f"{sys.executable} -S app.py", "ready": "/health", **login})
    project.commit()
    report = project.loopd("draft", "--json").json
    assert (report["login"], report["dropped"]) == (f"target.{next(iter(login))}", [])
    assert "test_products_are_listed" in project.read("invariants/test_products.py")
    assert project.loopd("check", "-k", "products_are_listed").code == 0


def test_a_newcomer_is_the_same_account_after_a_refusal():
    found, service = explored(Expiring()), Expiring()
    found.drafts.clear()
    found.add_test("login", "refused", ['expect_status(newcomer.post("/products", json={}), 403)'], [], "")
    assert failing(found, service) == set()
    assert service.requests == ["POST /register", "POST /login"]
