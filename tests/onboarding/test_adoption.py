"""Which of a project's tests init adopts, and when it runs them."""

import json
import subprocess
from pathlib import Path

import pytest

from loopd.languages.postman import collection_in
from loopd.onboarding.adoption import RECIPES
from loopd.onboarding.init import initialise
from loopd.onboarding.postman_address import FixedAddress, address_variables
from tests.onboarding.test_recognition import FASTAPI, init, package

LIVE = 'import os\n\ndef test_open():\n    assert get(os.environ["TARGET_URL"])\n'
UNIT = "def test_sum():\n    assert 1\n"
FIXTURES = (
    'import os, pytest\n\n@pytest.fixture\ndef base():\n    return os.getenv("TARGET_URL", "http://localhost:8000")\n'
)
SCRIPT = "test('is open', () => fetch(process.env.TARGET_URL));\n"
GO = 'package live\n\nfunc TestOpen(t *testing.T) {\n\thttp.Get(os.Getenv("TARGET_URL"))\n}\n'


def collection(*urls, script="", method="GET", **variables):
    events = [{"listen": "test", "script": {"exec": ["pm.test('answers', () => {});", script]}}]
    items = [
        {"name": f"r{n}", "event": events, "request": {"method": method, "url": url}} for n, url in enumerate(urls)
    ]
    return json.dumps({"info": {"name": "Shop"}, "item": items, "variable": pairs(variables)})


def pairs(variables):
    return [{"key": key, "value": value} for key, value in variables.items()]


def test_the_manual_has_the_recipes_that_init_writes():
    manual = (Path(__file__).parents[2] / "docs/guides/test-runners.md").read_text()
    for runner, recipe in RECIPES.items():
        row = next(line for line in manual.splitlines() if line.startswith(f"| {runner} | `"))
        assert all(part in row for part in recipe.split("PATHS")), runner


@pytest.mark.parametrize(
    ("files", "paths", "command"),
    [
        ({"tests/live/test_a.py": LIVE, "tests/test_b.py": UNIT}, ("tests/live",), None),
        (
            {"tests/conftest.py": FIXTURES, "tests/test_a.py": "def test_a(base): ...\n", "tests/test_b.py": UNIT},
            ("tests/test_a.py", "invariants"),
            None,
        ),
        ({"package.json": package({}, "jest"), "e2e/a.test.js": SCRIPT}, ("e2e",), " jest e2e/ "),
        ({"e2e/a.test.ts": "import { test } from 'vitest';\n" + SCRIPT}, ("e2e",), " vitest run e2e/ "),
        (
            {"package.json": package({}, "mocha"), "test/a.js": SCRIPT, "test/b.js": "it('adds', () => {});"},
            ("test/a.js",),
            " mocha test/a.js ",
        ),
        (
            {
                "playwright.config.ts": "// See https://playwright.test\nuse: { baseURL: process.env.TARGET_URL }",
                "e2e/a.spec.ts": "import { test } from '@playwright/test';\ntest('a', () => {});",
            },
            ("e2e",),
            " playwright test e2e/ ",
        ),
        ({"live/a_test.go": GO, "b_test.go": "package b\nfunc TestB() {}\n"}, ("live",), "-- ./live "),
    ],
)
def test_tests_that_read_the_target_are_adopted_without_the_others(project, files, paths, command):
    config, _ = init(project, {"main.py": FASTAPI, **files})
    assert config.suite.paths == paths
    assert command in config.suite.command if command else config.suite.kind == "pytest"
    assert (project.root / "invariants").exists() == ("invariants" in paths)


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ('post("https://shop.example/orders")', "tests/test_a.py:5 has an address"),
        ('SETTINGS = {"url": "https://shop.example"}', "has an address"),
        ('os.environ["TARGET_URL"] = "http://shop.example"', "has an address"),
        ('BASE = os.getenv("API_URL")', "reads API_URL"),
        ("import helper", "tests/helper.py:1 has an address"),
        ('USER = {"website": "https://ada.example"}  # see "https://shop.example"', ""),
        ('assert reply.location == "https://shop.example"', ""),
    ],
)
def test_a_test_with_an_address_of_its_own_is_left_out(project, line, reason):
    config, told = init(project, {"tests/test_a.py": f"{LIVE}{line}\n", "tests/helper.py": 'HOST = "shop.example:80"'})
    assert config.suite.paths == (("invariants",) if reason else ("tests/test_a.py", "invariants"))
    assert reason in told
    assert ("`loopd draft`" in told) == bool(reason)


def test_invariants_that_are_there_already_stay_in_the_suite_with_a_note(project):
    config, told = init(project, {"invariants/test_a.py": f'{LIVE}post("https://shop.example")\n'})
    assert config.suite.paths == ("invariants",)
    assert "Note: invariants/test_a.py may call something other than the target" in told


def test_a_collection_is_adopted_with_its_local_environment(project):
    files = {
        "docs/shop.json": collection("{{api}}/orders"),
        "docs/prod.json": json.dumps({"values": pairs({"api": "https://shop.example/v2"})}),
        "docs/mine.json": json.dumps({"values": pairs({"api": "http://localhost:3000/v1"})}),
        "docs/old.json": collection("https://shop.example/orders"),
    }
    config, told = init(project, {**files, "a.postman_environment.JSON": '{"values": [{"key": "api"},]}'})
    assert "a.postman_environment.JSON is left out, since it is not valid JSON" in told
    assert config.suite.paths == ("docs/shop.json", "docs/mine.json")
    assert 'newman run docs/shop.json -e docs/mine.json --env-var "api=$TARGET_URL/v1" ' in config.suite.command
    assert "docs/old.json is left out, since its request 'r0' does not take its whole address" in told


@pytest.mark.parametrize(
    ("url", "values", "sent"),
    [
        ("{{base}}/a", {}, "/a"),
        ("{{base}}a", {"base": "https://shop.example/v1/"}, "/v1/a"),
        ("{{base}}{{path}}", {"base": "{{root}}/v1", "root": "shop.example:81", "path": "/a"}, "/v1/a"),
        ("http://{{host}}/a", {"host": "shop.example"}, "/a"),
        ("{{host}}:{{port}}/a", {"host": "http://shop.example", "port": "81"}, "/a"),
        ("{{scheme}}://{{host}}:{{port}}/a", {"scheme": "https", "host": "shop.example"}, "/a"),
    ],
)
def test_each_way_to_write_the_address_leads_to_the_target(url, values, sent):
    words = address_variables(collection_in(collection(url)), values, has_port=True)
    script = "".join(f'echo "{each}";' for each in words.values())
    target = "http://127.0.0.1:8123"
    printed = subprocess.check_output(["sh", "-c", f"TARGET_URL={target}; {script}"], text=True)
    for name, value in {**values, **dict(zip(words, printed.split(), strict=True))}.items():
        url = url.replace(f"{{{{{name}}}}}", value)
    assert url == target + sent


@pytest.mark.parametrize(
    "text",
    [
        collection("{{base}}/a", "https://shop.example/b"),
        collection({"raw": "{{base}}/a", "host": ["shop", "example"]}),
        collection("https://{{team}}.shop.example/a"),
        collection("{{team}}{{domain}}/a", domain=".shop.example"),
        collection("{{base}}/a", "{{login}}/b", base="http://shop.example", login="http://login.example"),
        collection("{{base}}/a", "{{next}}", base="http://shop.example"),
        collection("{{base}}/a", base='http://shop.example/"$(id)"'),
        collection("{{base}}/a", script="pm.environment.set('base', 'https://shop.example');"),
        collection("{{base}}/a", script="pm.request.url = other;"),
        collection("{{base}}/a", script="pm.sendRequest({ method: 'POST', url: 'https://login.example' });"),
    ],
    ids=range(10),
)
def test_a_collection_that_could_call_another_address_is_refused(text):
    with pytest.raises(FixedAddress):
        address_variables(collection_in(text), {}, has_port=True)


@pytest.mark.parametrize("disposable", [False, True])
@pytest.mark.parametrize("url", [None, "http://127.0.0.1:8123"])
def test_adopted_tests_are_run_outside_the_sandbox_only_on_a_disposable_target(project, url, disposable):
    """This only asks whether they would be run. Even a GET may write."""
    project.write("shop.json", collection("{{base}}/a"))
    project.write("node_modules/newman/package.json", "{}")
    project.write("main.py", FASTAPI)
    assert (initialise(project.root, None, url, False, disposable).tests == "ready") == disposable


@pytest.mark.parametrize(
    "source",
    [
        "",
        'import sqlite3\nsqlite3.connect("shop.db")',
        'import sqlite3\nsqlite3.connect(Path.home() / "notes.db")',
        'import asyncpg\nos.environ["DATABASE_URL"]',
    ],
)
def test_no_source_makes_a_service_disposable(project, monkeypatch, source):
    monkeypatch.delenv("DATABASE_URL", raising=False)
    config, told = init(project, {"main.py": f"{FASTAPI}{source}\n"})
    assert not config.target.disposable
    assert "set `disposable = true` in loopd.toml. That unlocks" in told


def test_init_runs_what_it_adopts_and_names_the_next_command(shop):
    shop.git("mv", "invariants", "tests")
    (shop.root / "loopd.toml").unlink()
    shop.break_total()
    ran = shop.loopd("init", "--start", "python app.py")
    assert (ran.code, (shop.root / "invariants").exists()) == (0, False)
    assert "test_total_includes_shipping" in ran.stdout
    assert "`loopd baseline`" in ran.stdout.splitlines()[-1]
