"""`loopd draft --ask`, with a scripted provider."""

import pytest

from loopd.drafts.model_files import ModelFile
from loopd.languages.python_module import Module
from loopd.probes.drafts.trial import ReplySpoiler
from loopd.probes.suite._loopd_suite.client import Client
from loopd.run.known_routes import reached
from loopd.system import sandbox
from loopd.traffic.calls import Call, HttpReply, HttpRequest
from tests.drafts.store import Store
from tests.drafts.test_draft import add_store
from tests.drafts.test_exploring import serving
from tests.drafts.test_logins import ADA

RULES = """\
import pytest

ONE = 99


def total(api, quantity):
    return expect(api.get("/total", params={"price": 7, "quantity": quantity}), 200)["value"]


def test_a_total_has_shipping(api, loopd_cleanup):
    for _ in range(9):
        loopd_cleanup(api.get, "/greeting?name=ada")
    assert total(api, 2) == 19


def test_wrong(api):
    assert total(api, 1) == ONE


def test_vacuous(api):
    assert total(api, 1) or True


def test_only_the_status_of_a_request_that_a_spoiled_reply_led_astray(api):
    name = api.get("/greeting?name=ada").json()["value"]
    assert api.get("/total?price=1&quantity=1" if name[-1] != "x" else "/nowhere").status_code == 200


def test_leaves_a_file(api):
    open(HOME + "/left", "w").close()
    assert total(api, 2) == 19
"""


@pytest.mark.skipif(bool(sandbox.why_unavailable()), reason="needs Landlock")
def test_a_provider_explores_reads_writes_and_mends(shop, provider):
    shop.configure(target={"disposable": True}, fixer={"builtin_seconds": 0.001})
    elsewhere = provider("never asked")
    files = [
        {"name": "rules", "source": f"HOME = {str(shop.home)!r}\n{RULES}"},
        {"name": "spawns", "source": "import subprocess\ndef test_a():\n    subprocess.run(['ls'])"},
    ]
    model = provider(
        {
            "read": ["shipping_fee", "test_shop.py"],
            "requests": ["GET /total?price=2&quantity=3", f"GET {elsewhere.url}/"],
        },
        {"files": files, "done": True},
        {"files": [{"name": "test_rules.py", "source": "ONE = 12"}], "remarks": ["A fee\nis odd."], "done": True},
        {"remarks": ["A fee is odd.", " "], "done": True},
    )
    shop.use(model)
    shop.commit()

    report = shop.loopd("draft", "--ask", "--json").json

    _, explored, tried, gaps = (request.body["messages"][-1]["content"] for request in model.requests)
    for told in ("def shipping_fee", "def test_total_includes_shipping", '{"value": 11}', "names a host"):
        assert told in explored
    for told in ("Kept: 1 test", "assert 12 == 99", "new process", "PermissionError", "still passed"):
        assert told in tried
    assert "send it whole" in tried and "test_draft.py" not in tried
    assert "that no test runs" in gaps
    assert not elsewhere.requests and not (shop.home / "left").exists()
    kept = {"file": "invariants/test_rules.py", "invariants": ["test_a_total_has_shipping", "test_wrong"]}
    assert (report["files"][-1], len(report["dropped"]), report["asked"]["stopped"]) == (kept, 4, "")
    assert report["asked"]["remarks"] == ["A fee is odd."]
    assert shop.read(kept["file"]).count("# loopd: draft\n") == 2 and "HOME" not in shop.read(kept["file"])


@pytest.mark.slow
def test_a_provider_is_logged_in_and_overwrites_no_file(project, provider):
    add_store(project)
    project.configure(fixer={"builtin_seconds": 0.001})
    requests = [
        {"method": "POST", "path": "/products", "body": {"name": "a", "price": 2}, "name": "made"},
        {"method": "GET", "path": "/products/{{made.id}}"},
        {"method": "GET", "path": "/products", "login": "none"},
    ]
    source = 'def test_an_empty_product_is_refused(api):\n    assert expect(api.post("/products"), 422)["error"]\n'
    files = [{"name": "products", "source": source}]
    project.use(model := provider({"requests": requests}, {"files": files}, {"done": True}))
    project.commit()

    report = project.loopd("draft", "--ask", "--json", env=ADA).json

    assert "GET /products/1\n200" in model.requests[1].prompt and "GET /products\n401" in model.requests[1].prompt
    assert "t0ken" not in model.requests[-1].prompt.partition("Real exchanges")[2].partition("Files that ran")[0]
    assert report["files"][-1]["file"] == "invariants/test_products_2.py"
    assert "no `admin`" in model.requests[0].prompt and "LOOPD_USERNAME" in model.requests[0].prompt
    assert project.loopd("check", env=ADA).code == 0


@pytest.mark.slow
def test_a_provider_is_shown_the_faults_that_the_suite_misses(shop, provider):
    shop.configure(target={"disposable": True})
    more = "    price = min(price, 100)\n    if price == 13:\n        return abs(quantity)\n"
    shop.replace("shop.py", "    return price *", f"{more}    return price *")
    source = (
        'def test_a_price_is_capped(api):\n    assert api.get("/total?price=999&quantity=1").json()["value"] == 105\n'
    )
    shop.use(model := provider({"done": True}, {"files": [{"name": "cap", "source": source}], "done": True}))
    shop.commit()
    asked = shop.loopd("draft", "--ask", "--json").json["asked"]
    assert "price = min(price, 100)" in model.requests[1].prompt.partition("faults that no test catches")[2]
    assert "return abs(quantity)" in model.requests[1].prompt.partition("shop.py that no test runs")[2]
    assert asked["faults_planted"] > asked["faults_missed"] >= asked["faults_caught"] >= asked["invariants"] == 1


@pytest.mark.slow
@pytest.mark.skipif(bool(sandbox.why_unavailable()), reason="needs Landlock")
def test_no_provider_is_asked_about_a_service_that_starts_in_the_sandbox_but_fails_there(shop, provider):
    shop.configure(target={"disposable": True})
    shop.replace("shop.py", "def total(price, quantity):", 'def total(price, quantity):\n    os.environ["SIGNING_KEY"]')
    shop.write("shop.py", f"import os\n{shop.read('shop.py')}")
    shop.use(model := provider({"done": True}, {"done": True}))
    shop.commit()
    ran = shop.loopd("draft", "--ask", "--json", env={"SIGNING_KEY": "made-up"})
    assert 'pass_env = ["SIGNING_KEY"]' in ran.json["asked"]["stopped"]
    assert (ran.code, model.requests) == (1, []) and "GET /total" in ran.json["covered"]


def test_no_provider_is_asked_about_a_target_that_is_not_disposable(shop, provider):
    shop.configure(target={"disposable": False})
    shop.use(model := provider({"done": True}))
    ran = shop.loopd("draft", "--ask")
    assert ran.code == 2 and "disposable" in ran.stderr and not model.requests


def test_a_models_file_gets_what_it_uses_and_keeps_only_definitions():
    source = (
        "import re, json\nprint(1)\npytestmark = []\nUNUSED = 1\ndef test_a(api):\n    assert re.escape(unique('a,'))"
    )
    provided = {"api": "@pytest.fixture\ndef api(loopd_http):\n    return loopd_http"}
    module = Module(ModelFile().with_module(Module(source)).text(provided, ""))
    assert list(module.definitions) == ["pytestmark", "unique", "api", "test_a"]
    assert "LOOPD_DISPOSABLE" in module.definitions["pytestmark"].text and "print" not in module.text


def test_a_spoiled_reply_has_other_values_and_longer_lists(monkeypatch):
    with serving(Store()) as url:
        client = Client(url)
        client.post("/products", json={"price": 2})
        ReplySpoiler(Client, monkeypatch).wrong = 0
        assert client.get("/products").json() == {"items": [{"price": 7, "id": 4}] * 2, "total": 4}


def test_which_routes_are_reached():
    routes = ["GET /users/{id}", "GET /users/me/", "GET /files/{name}.csv", "DELETE /users/{id}", "GET /"]
    sent = [("GET", "/v1/users/me?a=1", 200), ("GET", "/v1/files/a.csv", 302), ("DELETE", "/v1/users/1", 403)]
    calls = [Call(HttpRequest(method, path), HttpReply(status)) for method, path, status in sent]
    assert reached(routes, calls, "/v1") == {"GET /users/me/", "GET /files/{name}.csv"}
