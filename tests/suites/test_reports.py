"""Jest and Go suites, from the reports in reports/.

The real runners wrote them from the tests beside them, by `python -m bench.runners --record`: red against a service
that answers 7, green against one that answers 5, and broken with a test file that does not load.
"""

import os
import re
import shutil
from pathlib import Path
from unittest import mock

import pytest

from loopd.config.load import load
from loopd.config.schema import Config, SuiteConfig
from loopd.redaction import Redactor
from loopd.repo.git import Repo
from loopd.results import Frame, Result, Selection
from loopd.run.memory import Memory
from loopd.run.request import Request
from loopd.run.session import execute
from loopd.state.events import Ratcheted
from loopd.state.notes import project_note
from loopd.state.store import Store
from loopd.steps.verdicts import Verdicts
from loopd.suites.protected_files import protected_files
from loopd.suites.source import source_of

REPORTS = Path(__file__).with_name("reports")
JEST, GO = "invariants/shop.test.js", "invariants/shop_test.go"
FIVE, ONE, TWO = "orders small ones cost five", "orders charge for 1 items", "orders charge for 2 items"
# What the second release stored for FIVE and TestTotal. The first stored only the middle one.
HASH_LISTS = {
    "jest": "c0b6b01f07e7476c b97c540d1e07036e a78c7fce10272413",
    "go": "8c84006c0e8c17d8 26f6c3749c32b9a2 5cd3489d2d059023",
}
ORDERS = ["TestOrders", "TestOrders/are_listed", "TestOrders/small_ones"]


def install(project, tool):
    shutil.copytree(REPORTS / tool, project.root, dirs_exist_ok=True)
    return [str(path.relative_to(REPORTS / tool)) for path in (REPORTS / tool).rglob("*.*")]


def check(project):
    with mock.patch.dict(os.environ, project.env, clear=True):
        return execute(Request("check"), Repo.around(project.root), load(project.root, project.root))


def replay(runner, report, **config):
    return runner.run(kind="command", command=f"cat <{report}.xml >{{junit}}", **config)


def test_jests_cases_are_found_by_their_whole_titles_and_a_todo_is_a_skip(runner):
    install(runner.project, "jest")
    results = replay(runner, "red")
    assert {name: (each.verdict, each.location.file, each.location.line) for name, each in results.items()} == {
        FIVE: ("failed", JEST, 5),
        ONE: ("passed", JEST, 9),
        TWO: ("passed", JEST, 9),
        "orders are listed": ("passed", JEST, 12),
        "orders can be returned": ("skipped", JEST, 13),
        "refunds are listed": ("passed", JEST, 17),
        "refunds are paid": ("skipped", JEST, 18),
        " is open": ("passed", JEST, 21),
        " ships abroad": ("skipped", "invariants/later.test.js", 1),
        "receipts are printed": ("failed", "invariants/receipts.test.js", 7),
    }


def test_a_todo_is_told_from_a_test_that_took_no_time(runner):
    install(runner.project, "jest")
    runner.project.write("red.xml", re.sub(r'time="[^"]*"', 'time="0"', runner.project.read("red.xml")))
    runner.project.write("invariants/later.test.js", "later.forEach((title) => test.todo(title));")
    results = replay(runner, "red")
    assert [results[name].verdict for name in ("orders are listed", " ships abroad")] == ["passed", "skipped"]


def test_a_jest_suite_of_only_todos_is_not_green(shop):
    shutil.rmtree(shop.root / "invariants")
    install(shop, "jest")
    shop.configure(suite={"kind": "command", "command": "cp todo.xml {junit}"})
    end = check(shop).end
    assert (end.outcome, [found.verdict for found in end.findings]) == ("inconclusive", ["skipped"])


@pytest.mark.parametrize(
    ("old", "new", "location"),
    [
        ("describe('small ones'", "describe(size", Frame(JEST, 5, "cost five")),
        ("test('cost five'", "test(title", Frame(JEST, 1, FIVE)),
    ],
)
def test_a_jest_case_with_a_computed_title_is_found_when_it_passes_too(runner, old, new, location):
    install(runner.project, "jest")
    runner.project.replace(JEST, old, new)
    assert [replay(runner, report)[FIVE].location for report in ("red", "green")] == [location] * 2


def test_gos_cases_are_found_by_their_package(runner):
    install(runner.project, "go")
    runner.project.write("invariants/other/shop_test.go", "package other\n\nfunc TestOpen(t *testing.T) {}\n")
    results = replay(runner, "red")
    assert {name: (each.verdict, each.location) for name, each in results.items()} == {
        "TestTotal": ("failed", Frame(GO, 11, "TestTotal")),
        "TestOrders": ("failed", Frame(GO, 17, "TestOrders")),
        "TestOrders/small_ones": ("failed", Frame(GO, 17, "TestOrders")),
        "TestOrders/are_listed": ("passed", Frame(GO, 17, "TestOrders")),
        "TestLater": ("skipped", Frame(GO, 24, "TestLater")),
        "TestOpen": ("passed", Frame(GO, 28, "TestOpen")),
        "TestPaid": ("failed", Frame("invariants/refunds/refunds_test.go", 23, "TestPaid")),
    }
    assert results["TestTotal"].message.startswith("shop_test.go:13: the total is 7")
    assert results["TestLater"].message == "shop_test.go:25: not yet"


def test_go_may_not_answer_from_its_cache(runner):
    install(runner.project, "go")
    command = 'echo "$GOFLAGS" >flags; cp green.xml {junit}'
    runner.run(kind="command", command=command, job=runner.job(env={"GOFLAGS": "-mod=mod"}))
    assert runner.project.read("flags") == "-count=1 -mod=mod\n"


@pytest.mark.parametrize(
    ("tool", "file", "old", "new", "edited"),
    [
        ("jest", JEST, "toBe(5)", "toBeGreaterThan(0)", [FIVE]),
        ("jest", JEST, "toBe(5);", "toBe(5) // five", []),
        ("jest", JEST, "GreaterThan(count)", "GreaterThan(0)", [ONE, TWO]),
        ("go", GO, "got != 5", "got <= 0", ["TestTotal"]),
        ("go", GO, "got != 5 {", "got!=5 { // five }", []),
        ("go", GO, "total(t, 1), fee", "fee, fee", ORDERS),
        ("go", GO, "fee = 5", "fee = 7", ORDERS),
        ("go", "check/check.go", "got != want", "got < want", ORDERS),
        ("go", "invariants/client_test.go", "return value", "return 5", [*ORDERS, "TestTotal"]),
    ],
)
def test_an_edit_shows_in_the_cases_that_rest_on_it(runner, tool, file, old, new, edited):
    install(runner.project, tool)
    red = replay(runner, "red")
    runner.project.replace(file, old, new)
    green = replay(runner, "green")
    assert sorted(name for name in red if red[name].source_hash != green[name].source_hash) == edited


@pytest.mark.parametrize(
    ("tool", "name", "file", "stored"),
    [("jest", FIVE, JEST, "b97c540d1e07036e"), ("go", "TestTotal", GO, "26f6c3749c32b9a2")],
)
@pytest.mark.parametrize("release", ["whole file", "list"])
@pytest.mark.parametrize("is_edited", [False, True])
def test_a_hash_that_a_release_stored_for_a_failure_is_migrated(runner, tool, name, file, stored, release, is_edited):
    install(runner.project, tool)
    repo = Repo.around(runner.project.root)
    store, stored = Store(repo.home / "state"), HASH_LISTS[tool] if release == "list" else stored
    key = replay(runner, "red")[name].id
    store.notes.put(project_note("invariants", "."), {"invariants": {key: {"verdict": "failed", "hash": stored}}})
    if is_edited:
        runner.project.replace(file, "5", "7")
    green, memory = Verdicts((replay(runner, "green")[name],)), Memory(repo, store, ".", Redactor(()))

    assert [each.change for each in memory.ratchet(green, Selection())] == ["edited"] * is_edited
    assert (memory.known[key]["hash"] == green.results[0].source_hash) != is_edited


@pytest.mark.parametrize(
    ("tool", "file", "old", "new", "name"),
    [("jest", JEST, "toBe(5)", "toBeGreaterThan(0)", FIVE), ("go", GO, "got != 5", "got <= 0", "TestTotal")],
)
def test_the_ratchet_reports_a_loosened_test(shop, tool, file, old, new, name):
    shutil.rmtree(shop.root / "invariants")
    install(shop, tool)
    shop.configure(suite={"kind": "command", "command": "cp red.xml {junit}", "rerun": False})
    shop.commit()
    assert check(shop).end.outcome == "red"
    shop.replace(file, old, new)
    shop.configure(suite={"command": "cp green.xml {junit}"})
    assert (name, "edited") in [(slip.id.rpartition("::")[2], slip.change) for slip in check(shop).all(Ratcheted)]


@pytest.mark.parametrize(
    ("tool", "name", "used"),
    [
        ("jest", FIVE, {JEST, "invariants/client.js"}),
        ("go", "TestOrders/small_ones", {GO, "invariants/client_test.go", "check/check.go"}),
    ],
)
def test_a_tests_files_are_judges_and_are_quoted(runner, tool, name, used):
    root, files = runner.project.root, install(runner.project, tool)
    assert {excerpt[0] for excerpt in source_of(root, replay(runner, "red")[name], files)} == used
    assert (
        used
        <= protected_files(Config(suite=SuiteConfig(kind="command", command="run")), Selection(), root, root, files).own
    )


def test_jest_tests_in_a_tests_folder_are_found_and_are_judges(runner):
    root, files = runner.project.root, ["src/__tests__/shop.js", "src/client.js", "src/app.js"]
    runner.project.write(files[0], (REPORTS / "jest" / JEST).read_text().replace("./client", "../client"))
    runner.project.write(files[1], "")
    shutil.copy(REPORTS / "jest/green.xml", root)
    assert replay(runner, "green")[FIVE].location == Frame(files[0], 5, "cost five")
    assert protected_files(
        Config(suite=SuiteConfig(kind="command", command="jest")), Selection(), root, root, files
    ).own == set(files[:2])


def test_go_code_beside_its_tests_is_the_services_and_a_hidden_test_stays_hidden(tmp_path):
    files = {
        "go.mod": "module shop\n",
        "main.go": "package main\nfunc total() int { return 5 }\n",
        "main_test.go": "package main\nfunc TestMain(m *testing.M) {}\n",
        "a_test.go": "package main\nfunc TestA(t *testing.T) { total := newClient().get() }\n",
        "client_test.go": "package main\ntype client struct{}\nvar (\n\tx, newClient = 1, func() client {}\n)\n",
        "get_test.go": "package main\nfunc (c *client) get() {}\n",
        "more_test.go": "package main\nfunc TestMore(t *testing.T) { newClient() }\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    config = SuiteConfig(kind="command", command="run", paths=(".",), hidden=("more_test.go",))
    found = protected_files(Config(suite=config), Selection(), tmp_path, tmp_path, files)
    assert (found.own | found.indirect, found.hidden_files) == (set(files) - {"go.mod", "main.go"}, {"more_test.go"})
    shown = source_of(tmp_path, Result("a", "failed", location=Frame("a_test.go", 2, "TestA")), files)
    assert {excerpt[0] for excerpt in shown} == found.own - found.hidden_files


@pytest.mark.parametrize("tag", ["flakyFailure", "flakyError"])
def test_a_failure_that_the_runner_retried_is_a_failure(runner, tag):
    tried = f'<{tag} message="expected 5"><stackTrace>at Shop.total</stackTrace></{tag}>'
    runner.project.write("it.xml", f'<testsuite><testcase name="a">{tried}</testcase></testsuite>')
    result = replay(runner, "it")["a"]
    assert (result.verdict, result.message, result.detail) == ("failed", "expected 5", "at Shop.total")


def test_tests_that_a_failed_hook_kept_from_running_are_not_called_missing(shop):
    shutil.rmtree(shop.root / "invariants")
    install(shop, "mocha")
    shop.replace("green.xml", '"0"><skipped/></testcase>', '"0"/>')
    shop.replace("red.xml", '"0"><skipped/></testcase>', '"0"/>')
    shop.configure(suite={"kind": "command", "command": "cp green.xml {junit}", "rerun": False})
    assert "Mocha Tests::refunds::are paid" in [found.id for found in check(shop).end.findings]
    shop.configure(suite={"command": "cp red.xml {junit}"})
    assert not check(shop).all(Ratcheted)
