"""Two versions of a noisy shop are compared. Each is served from a thread of this process, so nothing is traced."""

import json
import random
import re
import threading
import time
from contextlib import ExitStack, contextmanager
from http.server import ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

import pytest

from loopd.config.load import load
from loopd.extra_requests import from_json
from loopd.repo.git import Repo
from loopd.run.context import open_context
from loopd.steps import gaps
from loopd.steps.behaviour import Behaviour, Wanted
from loopd.steps.reply_check import GATE_NEIGHBOURS
from loopd.targets.environment import Environment
from loopd.targets.target import Code, Live
from loopd.traffic import first_run, replay
from loopd.traffic.calls import Call, HttpRequest, header
from loopd.traffic.replay import Address, send
from tests.support.project import Project
from tests.traffic.test_random_edits import FILES, randomly_edited

PORTAL = Path(__file__).parents[2] / "bench/data/portal"
NOISY = (PORTAL / "app.py").read_text()
# Without random choices, for which every difference takes nine runs.
SHOP = re.sub(r"random.choice\(\[(\"\w+\").*?\]\)", r"\1", NOISY).replace("random.randrange(2)", "1")
SHOP = SHOP.replace("random.shuffle(listed)", "pass")
COUNTED = SHOP.replace("str(uuid.uuid4())\n    total", "str(len(orders) + 1)\n    total")
STREAM = "request.send_response(200); request.end_headers(); "
STREAM += "[time.sleep(request.wfile.write(b'.') / 99) for _ in 200 * '.']"
NEWS = 'if request.path == "/news":\n        return 200, {}\n    public ='


def version(source=SHOP, *edits):
    for old, new in zip(edits[::2], edits[1::2], strict=True):
        assert old in source
        source = source.replace(old, new)
    return Code(overlay={"app.py": source.encode()})


class InProcess:
    def __init__(self):
        self.requests = []

    @contextmanager
    def serve(self, code):
        names = {"__name__": "shop"}
        exec(code.overlay["app.py"], names)
        route = names["route"]
        names["route"] = lambda request: self.requests.append((request.path, request.body)) or route(request)
        with ThreadingHTTPServer(("127.0.0.1", 0), names["Handler"]) as server:
            server.handle_error = lambda *_: None
            threading.Thread(target=server.serve_forever, args=(0.002,), daemon=True).start()
            try:
                environment = Environment(None, None, {}, {}, f"http://127.0.0.1:{server.server_port}")
                yield Live(environment, wait=lambda _: None, log=list)
            finally:
                server.shutdown()


def record(code, *invariants, more=()):
    """Make the calls of a suite: log in, order, pay and look."""
    calls = []
    with InProcess().serve(code) as live:

        def call(invariant, method, path, body="", **headers):
            request = HttpRequest(
                method, path, tuple((k.replace("_", "-"), v) for k, v in headers.items()), body.encode()
            )
            reply = send(Address(live.environment.url), request, 10)
            calls.append(Call(request, reply, live.environment.url, invariant, time.time()))
            return reply

        csrf = re.search(r'value="(.+?)"', call("login", "GET", "/login").body.decode())[1]
        form = f"user=ann&password=tulip&csrf={csrf}"
        signed_in = call("login", "POST", "/login", form, content_type="application/x-www-form-urlencoded")
        cookie = header(signed_in.headers, "set-cookie").partition(";")[0]
        number = json.loads(call("order", "POST", "/orders", '{"sku": "tea", "quantity": 2}', cookie=cookie).body)["id"]
        assert call("order", "POST", f"/orders/{number}/pay", cookie=cookie).status == 200
        call("order", "GET", f"/orders/{number}", cookie=cookie)
        for path in ("/products", "/shipping?total=600", *more):
            call("browse", "GET", path)
    return [each for each in calls if not invariants or each.invariant in invariants]


@pytest.fixture(scope="module")
def context(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("behaviour").resolve())
    project.configure(target={"start": "unused", "disposable": True})
    project.commit()
    with ExitStack() as stack:
        repo = Repo.around(project.root)
        yield stack.enter_context(open_context(repo, load(project.root, repo.root, None, None, None)))


@pytest.fixture
def target():
    return InProcess()


@pytest.fixture
def behaviour(context, target):
    return Behaviour(
        context.repo, context.workspace, target, context.shell, context.settings, context.budget, context.journal
    )


def shown(comparison):
    return [
        (
            f"{row.method} {re.sub('[0-9a-f-]{36}', 'ID', row.path)}",
            {each.at: (each.before, each.after) for each in row.fields},
        )
        for row in comparison.changes
    ]


def test_moved_code_is_no_change_in_a_service_full_of_noise(behaviour):
    old, new = version(NOISY), version(NOISY, "def now():", "\n\n\ndef now():", "wanted", "asked")
    found = behaviour.compare(old, new, record(new), 15, thorough=True)
    assert found.changes == ()
    assert found.confirmation.compared >= 22
    assert found.reach[1] == ("app.py",)


def test_tokens_cookies_and_ids_are_carried_so_that_a_change_behind_a_login_shows(behaviour):
    old, new = version(), version(SHOP, 'order["state"] = "paid"', 'order["state"] = "sent"')
    found = behaviour.compare(old, new, record(old), 0)
    assert sorted(shown(found)) == [
        ("GET /orders/ID", {"/body/state": ("paid", "sent")}),
        ("POST /orders/ID/pay", {"/body/state": ("paid", "sent")}),
    ]
    assert {row.source for row in found.changes} == {"order"}
    assert all("sid=" not in row.curl for row in found.changes)


def test_a_short_id_is_carried_but_a_quantity_like_it_is_not(behaviour):
    old, new = (
        version(COUNTED, "len(orders) + 1", "len(orders) + 2"),
        version(COUNTED, "len(orders) + 1", "len(orders) + 7"),
    )
    found = behaviour.compare(old, new, record(old), 0)
    assert {field.at for row in found.changes for field in row.fields} == {"/body/id", "/headers/location"}
    assert {row.path for row in found.changes} == {"/orders", "/orders/7", "/orders/7/pay"}


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        ((">= FREE_FROM", "> FREE_FROM"), ("GET /shipping?total=5000", {"/body/price": (0, 499)})),
        (('== "paid":', '== "lost":'), ("POST /orders/ID/pay", {"/status": (409, 200)})),
        (
            ("else 499", 'else 499 * (request.query.get("rush") != "1")'),
            ("GET /shipping?total=600&rush=1", {"/body/price": (499, 0)}),
        ),
        (
            ("public =", NEWS),
            ("GET /news", {"/status": (404, 200)}),
        ),
    ],
    ids=["a boundary", "a second time", "a new parameter", "a new route"],
)
def test_a_neighbour_shows_what_the_suite_does_not(behaviour, edit, expected):
    old, new = version(), version(SHOP, *edit)
    invariants = ("login", "order") if "orders" in expected[0] else ("browse",)
    found = behaviour.compare(old, new, record(old, *invariants), GATE_NEIGHBOURS)
    assert any(request == expected[0] and expected[1].items() <= fields.items() for request, fields in shown(found))
    assert all(row.source.startswith("a neighbour of ") for row in found.changes)


@pytest.mark.slow
def test_a_write_that_only_one_version_accepts_does_not_spoil_what_follows(behaviour):
    old, new = version(COUNTED), version(COUNTED, '["quantity"] < 1', '["quantity"] < 0')
    found = behaviour.compare(old, new, record(old, "login", "order"), GATE_NEIGHBOURS)
    assert dict(shown(found))["POST /orders"]["/status"] == (422, 201)
    assert all(any(field.at == "/status" for field in row.fields) for row in found.changes)


@pytest.mark.parametrize(
    ("fault", "at"),
    [
        ("time.sleep(2)", "/status"),
        ("request.server.RequestHandlerClass = request.wfile = None", "/status"),
        (
            STREAM,
            "/body",
        ),
    ],
    ids=["hangs", "kills the service", "streams on"],
)
def test_a_request_that_is_never_answered_is_a_change_and_stops_no_other(behaviour, monkeypatch, fault, at):
    monkeypatch.setattr(first_run, "NEIGHBOUR_SECONDS", 0.4)
    edits = (
        "    fee = 0",
        f"    if total == 0:\n        {fault}\n    fee = 0",
        "else 499",
        "else 499 + (total == 601)",
    )
    old, new = version(), version(SHOP, *edits)
    found = dict(shown(behaviour.compare(old, new, record(old, "browse"), 25)))
    assert at in found["GET /shipping?total=0"]
    assert found["GET /shipping?total=601"] == {"/body/price": (499, 500)}


def test_no_neighbour_names_another_host_or_port(behaviour, target):
    new = version(SHOP, "    fee = 0", '    "http://far.invalid/x", "10.0.0.1", 25\n    fee = 0')
    calls = record(new, "browse", more=["/shipping?total=1&smtpPort=7&back=http://near.invalid:81/a"])
    behaviour.compare(version(), new, calls, 80)
    sent = unquote("\n".join(f"{path}&{body.decode()}" for path, body in target.requests))
    assert set(re.findall(r"[?&]smtpPort=([^&]*)", sent)) <= {"7", ""}
    assert set(re.findall(r"[?&]back=([^&]*)", sent)) <= {"http://near.invalid:81/a", ""}
    assert not re.search(r"far\.invalid|10\.0\.0\.1", sent)


def test_recorded_passes_and_replies_gathered_ahead_save_starts(behaviour):
    old, new = version(), version(SHOP, "else 499", "else 599")
    calls = record(old)
    behaviour.remember(old, calls)
    behaviour.gather(old, calls)
    behaviour.gather(old, calls)
    assert behaviour.starts == 1
    behaviour.remember(new, record(new))
    found = behaviour.compare(old, new, calls, 0)
    assert shown(found) == [("GET /shipping?total=600", {"/body/price": (499, 599)})]
    assert behaviour.starts <= 3  # one more if the clock ticked meanwhile


def test_the_gate_learns_which_changes_are_off_some_routes_and_unlike_a_third_version(behaviour):
    green = version()
    broken = version(SHOP, "else 499", "else 599", '"jam": 450', '"jam": 1', '"state": "open"', '"state": "new"')
    patched = version(SHOP, '"jam": 450', '"jam": 2')
    calls = record(patched)
    found = behaviour.compare(broken, patched, calls, 0)
    off = found.off_the_routes_of(call for call in record(broken) if call.invariant == "order")
    assert {each.request.path for each in off} == {"/products", "/shipping?total=600"}
    then = behaviour.against(green, found, off)
    assert [each.request.path for each in off if each.is_unlike(then[each])] == ["/products"]


def test_random_edits_of_other_files_change_no_reply(behaviour):
    rng, calls = random.Random(11), record(version(), "browse")
    for file in rng.sample(sorted(FILES), 8):
        old, new = (
            Code(overlay={**version().overlay, file: each}) for each in (FILES[file], randomly_edited(FILES[file], rng))
        )
        assert behaviour.compare(old, new, calls, 5).changes == ()


def asked(*requests):
    return Wanted(from_json(list(requests)), "asked")


def test_extra_requests_have_the_suites_login_and_use_each_starts_own_replies(behaviour):
    old, new = (
        version(),
        version(SHOP, 'order["state"] = "paid"', 'order["state"] = ["paid", "big"][order["total"] > 2000]'),
    )
    wanted = asked(
        {"method": "POST", "path": "/orders", "body": {"sku": "jam", "quantity": 9}, "name": "made"},
        "POST /orders/{{made.id}}/pay",
        "GET {{made.headers.location}}",
        {"path": "/orders/{{1.id}}", "login": "none"},
        "GET /orders/{{made.number}}",
    )
    found = behaviour.compare(old, new, record(old), 0, wanted)
    assert sorted(shown(found)) == [
        ("GET /orders/ID", {"/body/state": ("paid", "big")}),
        ("POST /orders/ID/pay", {"/body/state": ("paid", "big")}),
    ]
    assert [found.confirmation.replayed(step)[0].status for step in found.extras.steps] == [201, 200, 200, 401, None]
    assert list(gaps.left_out(found)) == ["Not sent, since no reply had {{made.number}}: GET /orders/{{made.number}}."]
    assert list(gaps.doubts(found)) == []


def test_an_extra_write_that_only_one_version_accepts_spoils_no_neighbour(behaviour):
    old, new = (
        version(COUNTED),
        version(COUNTED, '["quantity"] < 1', '["quantity"] < 1 or wanted["quantity"] + 1 == 78'),
    )
    wanted = asked('POST /orders {"sku": "tea", "quantity": 77}')
    found = behaviour.compare(old, new, record(old, "login", "order"), 8, wanted)
    assert [row.fields[0].at for row in found.changes if row.source == "asked"] == ["/status"]
    assert all(row.fields[0].at == "/status" for row in found.changes)


def test_a_replay_that_is_turned_away_where_the_suite_was_not_proves_nothing(behaviour):
    found = behaviour.compare(version(), version(), record(version(), "order"), 0, thorough=True)
    [doubt] = gaps.doubts(found)
    assert found.changes == ()
    assert "POST /orders, got 201 in the suite, and 401 when it was sent again" in doubt


def test_the_first_events_of_an_endless_stream_are_compared(behaviour, monkeypatch):
    monkeypatch.setattr(replay, "STREAM_SECONDS", 0.3)
    head = "request.send_response(200); request.send_header('Content-Type', 'text/event-stream'); request.end_headers()"
    write = "request.wfile.write(9 * b'data: %d\\n\\n'); time.sleep(1)"
    events = f"if request.path == '/ticks':\n        {head}; {write}"
    old, new = (version(SHOP, "public =", f"{events % number}\n    public =") for number in (1, 2))
    [(_, fields)] = shown(behaviour.compare(old, new, (), 0, asked("GET /ticks")))
    assert fields == {f"/body/line/{line}": ("data: 1", "data: 2") for line in (1, 3, 5)}


def test_crashes_come_first_and_then_what_is_newly_open_or_sent(behaviour):
    edits = ("else 499", "else 599", '"state": "open"', '"state": "open", "cost": 1', "public =", NEWS)
    new = version(SHOP, *edits, "    fee = 0", "    1 // total\n    fee = 0")
    found = behaviour.compare(
        version(), new, record(version()), 0, asked("GET /shipping?total=0", {"path": "/news", "login": "none"})
    )
    assert list(dict.fromkeys(row.kind for row in found.changes)) == ["crash", "opened", "exposed", "value"]
