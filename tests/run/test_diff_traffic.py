"""Traffic of other kinds than small JSON, from the suite's own client to the report."""

import pytest

from tests.support.provider import patch

pytestmark = pytest.mark.slow

APP = """\
import json, os, time, uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
import brotli
import rules

tokens, orders = set(), {}


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, value = 200, {}
        if self.path == "/ticks":
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            while self.wfile.write(b"data: %d\\n\\n" % rules.TICK):
                time.sleep(0.05)
        elif self.path == "/graphql":
            field = json.loads(body)["query"].strip("{ }")
            try:
                value = {"data": {field: getattr(rules, field)()}}
            except Exception as error:
                value = {"data": {field: None}, "errors": [{"message": str(error)}]}
        elif self.path == "/login":
            tokens.add(token := uuid.uuid4().hex)
            value = {"token": token}
        elif self.headers.get("Authorization", "").removeprefix("Bearer ") not in tokens:
            status = 401
        elif self.command == "POST":
            value = {"id": str(uuid.uuid4()), "size": len(body)}
            orders[value["id"]] = value
        else:
            value = {**orders.get(self.path.rpartition("/")[2], {}), "price": rules.price()}
        data = brotli.compress(json.dumps(value).encode())
        self.send_response(status)
        self.send_header("Content-Encoding", "br")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = answer


ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""
RULES = """\
TICK = 1
RATES = {"net": 10, "tax": 2}


def price():
    return RATES["net"] + 0


def tax():
    return RATES["tax"]
"""
SUITE = """\
import os
import httpx

api = httpx.Client(base_url=os.environ["TARGET_URL"])


def test_order():
    login = {"Authorization": "Bearer " + api.post("/login").json()["token"]}
    order = api.post("/orders", content="word " * 40_000, headers=login).json()
    assert api.get("/orders/" + order["id"], headers=login).json()["size"] == 200_000


def test_ticks():
    with api.stream("GET", "/ticks") as reply:
        assert next(reply.iter_lines()).startswith("data")


def test_graphql():
    api.post("/graphql", json={"query": "{ tax }"})
    assert api.post("/graphql", json={"query": "{ price }"}).status_code == 200
"""


@pytest.fixture
def store(shop):
    for file, text in {"app.py": APP, "rules.py": RULES, "invariants/test_shop.py": SUITE}.items():
        shop.write(file, text)
    shop.configure(target={"disposable": True, "ready": "/login"}, loop={"compare": "gate"})
    shop.commit()
    return shop


def test_changes_show_behind_a_compressed_login_after_an_upload_in_a_stream_and_in_one_operation(store):
    store.replace("rules.py", '"] + 0', '"] + 1')
    store.replace("rules.py", "TICK = 1", "TICK = 2")
    ran = store.loopd("diff", "HEAD", "--json")
    shown = {(each["path"][:8], each["operation"], each["fields"][0]["after"]) for each in ran.json["changes"]}
    assert shown >= {("/orders/", "", 11), ("/graphql", "price", 11), ("/ticks", "", "data: 2")}


def test_a_patch_that_mends_one_query_and_breaks_another_is_proposed(store, provider):
    checked = '    assert api.post("/graphql", json={"query": "{ price }"}).json()["data"]["price"] == 12\n'
    store.append("invariants/test_shop.py", f"\n\ndef test_price():\n{checked}")
    rates = 'TICK = 1\nRATES = {"net": 10, "tax": 2}\n\n\ndef price():'
    store.use(provider(patch("rules.py", rates, rates.replace('10, "tax": 2', "12"))))
    store.commit()
    ran = store.loopd("run", "--json")
    assert ran.outcome == "proposed"
    assert "POST /graphql (tax)" in ran.json["patches"][-1]["reason"]
