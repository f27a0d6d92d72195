"""pytest with live = false, and the rules that several suites need."""

from dataclasses import replace

import pytest

from loopd.config.load import load
from loopd.config.schema import Config
from loopd.errors import UserError
from loopd.patch.change import read_change
from loopd.patch.rules import reaches_the_runner
from loopd.results import UNLOADED, Exchange, Result, Selection, is_among
from loopd.steps.client_replies import reopened
from loopd.suites import triage
from loopd.suites.protected_files import protected_files
from loopd.suites.several import places_of, shared_out

CLIENTS = """\
import asyncio
import time

import flask
import httpx
import pytest
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route
from starlette.testclient import TestClient

asgi = Starlette(routes=[Route("/a", lambda _: JSONResponse({"from": "asgi"}, 503), methods=["POST"])])
wsgi = flask.Flask("shop")
wsgi.post("/a")(lambda: ({"from": "wsgi"}, 503))


async def call():
    async with httpx.AsyncClient(transport=httpx.ASGITransport(asgi), base_url="http://x") as client:
        await client.post("/a?n=1", content="sent")


def test_clients():
    TestClient(asgi).post("/a?n=1", content="sent")
    asyncio.run(call())
    print("printed")
    assert wsgi.test_client().post("/a?n=1", data="sent").status_code == 200


@pytest.fixture
def frozen(monkeypatch):
    monkeypatch.setattr(time, "monotonic", lambda: 2e9)


@pytest.mark.parametrize("path", [__file__])
def test_with_frozen_time(frozen, path):
    time.sleep(0.01)


@pytest.mark.costly
def test_left_out():
    assert False
"""


def test_test_clients_are_recorded_and_the_projects_own_settings_hold(runner):
    files = {
        "tests/test_clients.py": CLIENTS,
        "tests/test_ignored.py": "def test_it():\n    assert False\n",
        "tests/test_broken.py": "import shop\n",
        "tests/test_needs.py": "import not_installed\n",
        "shop.py": "RATE = 1 / 0\n",
        "pytest.ini": "[pytest]\naddopts = -m 'not costly' --ignore tests/test_ignored.py\n",
    }
    for file, text in files.items():
        runner.project.write(file, text)
    results = triage.classify_in_process(runner.run(paths=("tests",), live=False).values(), ())
    by_name = {each.id.rpartition("::")[2]: each for each in results}

    assert {name: each.verdict for name, each in by_name.items()} == {
        "test_clients": "failed",
        "test_with_frozen_time[tests/test_clients.py]": "passed",
        "test_left_out": "skipped",
        "tests/test_ignored.py": "skipped",
        "tests/test_broken.py": "failed",
        "tests/test_needs.py": "infra",
    }
    exchanges = by_name["test_clients"].exchanges
    assert [(e.url[-6:], e.status, e.request_body) for e in exchanges] == [("/a?n=1", 503, "sent")] * 3
    assert [each.response_body[9:13] for each in exchanges] == ["asgi", "asgi", "wsgi"]
    assert "printed" in by_name["test_clients"].log
    assert by_name["tests/test_broken.py"].frames[-1].file == "shop.py"
    assert not any(each.replaced for each in results)


def test_the_application_is_patchable_but_not_the_fixtures_beside_it(project):
    files = {
        "shop/__init__.py": "",
        "shop/models.py": "",
        "shop/tests.py": "from shop import models, support\n\n\ndef test_it(): ...\n",
        "shop/support.py": "from django.test import TestCase\n",
        "conftest.py": "import shop.models\n",
    }
    for file, text in files.items():
        project.write(file, text)
    config = Config(suite={"paths": ["shop"], "live": False})
    found = protected_files(config, Selection(), project.root, project.root, files)
    assert found.own | found.indirect == {"shop/tests.py", "shop/support.py", "conftest.py"}


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("invariants/test_a.py::test_x", {"": ("invariants/test_a.py::test_x",)}),
        ("shop/tests", {"unit": ("shop/tests",)}),
        (".", {"": ("invariants",), "unit": (".",)}),
        ("unit:", {"unit": (".",)}),
    ],
)
def test_a_path_goes_to_the_suite_that_holds_it(tmp_path, path, expected):
    config = Config(suites={"unit": {"paths": ["."], "live": False}})
    shared = shared_out(Selection((path,)), config, places_of(config, tmp_path))
    assert {name: each.paths for name, each in shared.items()} == expected


def test_a_named_suite_keeps_the_invariants_that_ran_before_it_and_needs_none(tmp_path):
    (tmp_path / "loopd.toml").write_text('[suites.unit]\npaths = ["tests"]\nlive = false\n')
    assert list(load(tmp_path, tmp_path).config.all_suites) == ["unit"]
    (tmp_path / "invariants").mkdir()
    assert list(load(tmp_path, tmp_path).config.all_suites) == ["", "unit"]
    for text, said in (("[suites.unit]\nlife = false", "suites.unit.live"), ('[suites."a:b"]', "needs a name")):
        (tmp_path / "loopd.toml").write_text(text)
        with pytest.raises(UserError, match=said):
            load(tmp_path, tmp_path)


def test_what_cannot_be_loaded_stands_only_for_what_is_inside_it():
    containers = ("unit:a/b.py", "unit:a", f"unit:{UNLOADED}", "a/b.py", "unit:a/b", UNLOADED)
    assert [is_among("unit:a/b.py::test", frozenset({each})) for each in containers] == [True] * 3 + [False] * 3


@pytest.mark.parametrize(
    ("status", "body", "said"),
    [
        (403, "", "GET /me gets 403, and would get 200"),
        (200, '{"a": 1}', "GET /me lacks /body/key"),
        (200, '{"a": 1, "key": 3}', ""),
        (500, "", ""),
    ],
)
def test_a_test_clients_replies_show_what_a_patch_reopens(status, body, said):
    after = Result("t", "passed", exchanges=(Exchange("GET", "/me", 200, "", '{"a": 1, "key": 2}'),), exchange_count=1)
    before = replace(after, exchanges=(Exchange("GET", "/me", status, "", body),))
    assert reopened([(before, after)]) == said


@pytest.mark.parametrize(
    ("line", "is_refused"),
    [
        ("sys.modules['x'].y = 1", True),
        ("from gc import get_objects as each; each()", True),
        ("from os import _exit; _exit(0)", True),
        ("sys._getframe(1).f_locals.clear()", True),
        ("print(sys.version)", False),
    ],
)
def test_a_patch_may_not_gain_a_way_to_the_runners_objects(line, is_refused):
    before = b"import sys\n"
    assert bool(reaches_the_runner(read_change("shop.py", before, before + line.encode()))) == is_refused
