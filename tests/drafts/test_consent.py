"""What `loopd draft` sends to a target that is not disposable, and how it survives a route that ends the service."""

import sqlite3
from contextlib import closing

import pytest

from loopd.drafts.consent import Consent, DraftRequest, given_route
from loopd.drafts.openapi import PREFIXES, ROUTES, Operation
from loopd.errors import UserError

APP = """\
import json, os
from http.server import BaseHTTPRequestHandler, HTTPServer

tokens = {"Bearer given-token"}


class Handler(BaseHTTPRequestHandler):
    def respond(self):
        with open(os.environ["REQUESTS"], "a") as log:
            print(self.command, self.path, file=log)
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path, status = self.path.partition("?")[0], 200
        if os.environ.get("LOGIN") and path != "/health" and self.headers.get("Authorization") not in tokens:
            status, reply = 401, {}
        elif path == "/health":
            reply = {"ok": True, "next": "http://" + self.headers["Host"] + "/" + "linked"}
        elif path == "/cron/charge-subscriptions":
            reply = {"charged": 3}
        elif path == "/quote":
            reply = {"total": 3}
        elif path == "/report":
            reply = {"pages": 3}
        elif path == "/leave":
            reply = {"ok": not tokens.clear()}
        elif path == "/halt":
            os._exit(0)
        elif path.endswith("docs"):
            reply = {"url": "/cron/charge-subscriptions"}
        else:
            status, reply = 404, {}
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = respond


HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""
NOTES = """\
import sqlite3
from pathlib import Path
from flask import Flask, request

app = Flask(__name__)


def run(*query):
    with sqlite3.connect(Path.home() / "notes.db") as db:
        return db.execute(*query).fetchall()


@app.get("/notes")
def notes():
    return [{"id": number, "text": text} for number, text in run("select rowid, text from notes")]


@app.post("/notes")
def add():
    run("insert into notes values (?)", [request.json.get("text")])
    return {}, 201
"""


def add_app(project, env=None, **target):
    log = project.home / "requests"
    project.write("app.py", APP)
    env = {"REQUESTS": str(log), **(env or {})}
    project.configure(target={"start": "python -S app.py", "ready": "/health", "env": env, **target})
    project.commit()
    return log


def test_only_the_ready_path_the_suites_requests_and_given_routes_are_sent(project):
    project.write(
        "invariants/test_own.py",
        'def test_own(loopd_http):\n    assert loopd_http.get("/quote?n=2").json()\n'
        '    assert loopd_http.get("/quote", params={"n": 6 * 7}).json()\n',
    )
    log = add_app(project)
    report = project.loopd("draft", "--route", "/report", "--route", "post /quote", "--json").json
    sent = set(log.read_text().splitlines()) - {f"GET {prefix}{route}" for prefix in PREFIXES for route in ROUTES}
    assert sent == {"GET /health", "GET /quote?n=2", "GET /quote?n=42", "GET /report", "POST /quote"}
    assert set(report["covered"]) == {"GET /health", "GET /quote", "GET /report", "POST /quote"}
    listed = {each["route"] for each in report["uncovered"] if "not called" in each["reason"]}
    assert listed == {"GET /linked"}
    assert not any(word in project.read("invariants/test_routes.py") for word in ("cron", "42"))


def test_plain_init_and_draft_leave_a_database_in_home_alone(project):
    project.write("app.py", NOTES)
    with closing(sqlite3.connect(file := project.home / "notes.db")) as db:
        db.executescript("create table notes (text); insert into notes values ('mine');")
    before = file.read_bytes()
    assert project.loopd("init").code == 0
    assert "disposable = false" in project.read("loopd.toml")
    ran = project.loopd("draft")
    assert (ran.code, file.read_bytes()) == (0, before)
    assert "Not called, since the target is not disposable:\n  GET /notes\n  POST /notes" in ran.stdout


def test_a_route_that_ends_the_service_or_the_login_is_left_out(project):
    add_app(project, {"LOGIN": "1"}, disposable=True)
    given = [part for path in ("/halt", "/leave", "/quote", "/report") for part in ("--route", path)]
    report = project.loopd("draft", *given, "--json", env={"LOOPD_TOKEN": "given-token"}).json
    reasons = {each["route"]: each["reason"] for each in report["uncovered"]}
    assert "stopped answering" in reasons["GET /halt"] and "ends the login" in reasons["GET /leave"]
    assert {"GET /quote", "GET /report"} <= set(report["covered"])


@pytest.mark.parametrize(
    ("method", "target", "is_covered"),
    [
        ("GET", "/orders/7?limit=2", True),
        ("GET", "/orders/..", False),
        ("GET", "/orders/7/refund", False),
        ("DELETE", "/orders/7", False),
        ("GET", "/reset", False),
        ("GET", "/flush", True),
        ("GET", "/do?action=list", True),
        ("GET", "/do", False),
        ("GET", "/do?action=charge", False),
    ],
)
def test_what_consent_covers(method, target, is_covered):
    documented = [Operation("GET", "/orders/{id}"), Operation("DELETE", "/orders/{id}"), Operation("GET", "/reset")]
    consent = Consent([given_route("/flush")], documented, [DraftRequest.of("GET", "/do?action=list")])
    assert consent.covers(DraftRequest.of(method, target)) == is_covered


@pytest.mark.parametrize("text", ["", "orders", "FETCH /orders", "http://127.0.0.1/orders", "//host/a", "GET /a b"])
def test_what_is_no_route_is_refused(text):
    with pytest.raises(UserError, match="is not a route"):
        given_route(text)
