"""The runners that loopd drives itself. bench/benchmarks/runners.py takes each real one from a fault to a fix."""

import json
import os
import shlex
import shutil
import time

import pytest
from pydantic import ValidationError

from loopd.config.schema import SuiteConfig
from loopd.errors import NothingMatches
from loopd.results import UNLOADED, Frame, Job, Selection
from loopd.suites.native.events import EventReport
from loopd.suites.native.go import translated
from loopd.suites.native.runner import RunnerRequest
from loopd.suites.native.suite import RUNNERS, NativeSuite
from loopd.suites.source import SuiteSources
from loopd.suites.triage import classify_in_process
from loopd.trace.tracer import Tracer
from tests.support.provider import patch

needs_node = pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")
PRICES = "exports.total = (quantity) => 3 * quantity + 2;\nexports.label = () => 'Item';\n"
TESTS = """\
const assert = require("node:assert");
const { after, before, describe, test } = require("node:test");
const { label, total } = require("./prices.js");

describe("shop", () => {
  test("total", () => assert.strictEqual(total(1), 5));
  test("label", () => assert.strictEqual(label(), "Item"));
});
"""
SERVED = """\
require("node:test")("order", async () => {
  const server = require("node:http").createServer((request, response) => {
    request.on("data", (body) => response.writeHead(201).end(`costs ${require("./prices.js").total(body)}`));
  });
  const { port } = await new Promise((resolve) => server.listen(0, "127.0.0.1", () => resolve(server.address())));
  const text = await (await fetch(`http://127.0.0.1:${port}/orders?a=1`, { method: "POST", body: "2" })).text();
  server.close().closeAllConnections();
  require("node:assert").ok(text.endsWith(" 8"));
});
"""
HOOKS = """
describe("seeded", () => {
  before(() => { throw new Error("no seed"); });
  test("first", () => {});
});
describe("cleaned", () => {
  after(() => { throw new Error("no clean-up"); });
  test("last", () => {});
});
"""


def write(root, **files):
    for name, text in files.items():
        (root / name.replace("__", ".")).write_text(text)


def run(root, selection=None, config=(), env=os.environ, **job):
    suite = NativeSuite(SuiteConfig(**{"kind": "node", **dict(config)}), selection or Selection(), root, root, env)
    results = suite.run(Job(root, root, "", env, lambda: None, time.monotonic() + 120, **job))
    return {result.id: result for result in results}


def verdicts(results):
    return {name: result.verdict for name, result in results.items()}


def words(root, kind, command=None, **request):
    runner = RUNNERS[kind](SuiteConfig(kind=kind, command=command), root, root, os.environ)
    return shlex.split(runner.invocation(RunnerRequest(root, root, root, **{"places": (), **request}), {})[0])


def test_these_kinds_run_all_that_the_runner_finds_in_process():
    assert (SuiteConfig(kind="go").live, SuiteConfig(kind="go").paths) == (False, (".",))
    for wrong in ({"live": True}, {"command": "jest {only}"}):
        with pytest.raises(ValidationError, match='use kind = "command"'):
            SuiteConfig(kind="jest", **wrong)


@pytest.mark.parametrize(
    ("command", "start"),
    [("npm test", "npm test -- --ci"), ("npm test -- -i", "npm test -- -i --ci"), ("yarn test", "yarn test --ci")],
)
def test_options_reach_the_runner_through_a_script(tmp_path, command, start):
    assert " ".join(words(tmp_path, "jest", command)).startswith(start)


def test_each_runner_is_given_only_the_chosen_tests(tmp_path):
    jest = words(tmp_path, "jest", places=("a[1].test.js",), names=("costs $5 (net)",))
    assert r"--testNamePattern=(?:^| )costs\ \$5\ \(net\)$" in jest
    assert any(word.endswith(r"/a\[1\]\.test\.js(/|$)") for word in jest)
    go = words(tmp_path, "go", places=("api/a_test.go", "store"), names=("TestA/one", "TestA/two", "TestB"))
    assert go[-4:-1] == ["-run=^TestA$|^TestB$", "./api", "./store/..."]


def test_a_script_for_node_keeps_its_setup_and_loses_its_files_and_reporter(tmp_path):
    scripts = {"pretest": "tsc", "test": "A=1 node --test --test-reporter=tap --import ./setup.js 'test/*.js' && echo"}
    write(tmp_path, package__json=json.dumps({"scripts": scripts}), setup__js="", a__test__js="")
    line = words(tmp_path, "node", "npm test", places=("a.test.js",))[-1]
    assert line.startswith("tsc && A=1 node --test --test-reporter=file:")
    assert line.endswith(" --import ./setup.js ./a.test.js && echo")
    assert "=tap" not in line


@needs_node
def test_node_gives_verdicts_with_hooks_and_traces_each_test(tmp_path):
    write(tmp_path, prices__js=PRICES.replace("+ 2", "+ 4"), shop__test__js=TESTS + HOOKS)
    with Tracer(tmp_path, tmp_path) as tracer:
        results = run(tmp_path, env=tracer.env(os.environ), switch=tracer.switch)
        lines = tracer.collect().lines
    assert {name.partition("::")[2]: each.message.splitlines()[:1] for name, each in results.items()} == {
        "shop > total": ["AssertionError [ERR_ASSERTION]: Expected values to be strictly equal:"],
        "shop > label": [],
        "seeded > first": ["Error: no seed"],
        "cleaned > last": ["Outside the test: Error: no clean-up"],
    }
    assert results["shop.test.js::shop > total"].location == Frame("shop.test.js", 6, "total")
    assert lines["shop.test.js::shop > label"]["prices.js"] == {2}


@needs_node
def test_a_fix_is_proved_in_the_sandbox_by_a_test_that_serves_its_own_port(project, provider):
    wrong = PRICES.replace("+ 2", "+ 4")
    write(project.root, prices__js=wrong, shop__test__js=SERVED)
    model = provider(patch("prices.js", wrong, PRICES))
    project.configure(suite={"kind": "node", "rerun": False})
    project.use(model)
    project.commit()
    assert project.loopd("run", "--json").outcome == "fixed"
    assert all(text in model.requests[0].prompt for text in ("POST /orders?a=1", "costs 10"))


@needs_node
def test_selection_and_a_hash_that_leaves_out_the_application(tmp_path):
    write(tmp_path, prices__js=PRICES, shop__test__js=TESTS, other__test__js=TESTS)
    total = "shop.test.js::shop > total"
    before = run(tmp_path, only=frozenset({total}))
    assert {name.partition("::")[0] for name in before} == {"shop.test.js"}
    write(tmp_path, prices__js=PRICES.replace("+ 2", "+ 4"))
    after = run(tmp_path, Selection(keyword="TOTAL"), left_out=("other.test.js",))
    assert verdicts(after) == {total: "failed"}
    assert after[total].source_hash == before[total].source_hash != ""
    with pytest.raises(NothingMatches):
        run(tmp_path, Selection(paths=("shop.test.js",), keyword="refund"))


@needs_node
@pytest.mark.parametrize(
    ("code", "name", "said"),
    [
        (PRICES.replace("3 * quantity + 2", "process.exit(0)"), "::shop > total", "process ended during this test"),
        (f"{PRICES}console.log('ok 1 - total'); process.exit(0);", "", "It ran no test"),
        (f"{PRICES}require('assert').strictEqual = () => {{}};", "::shop > total", "prices.js has replaced assert."),
        (f"{PRICES})", "", "SyntaxError"),
    ],
    ids=["exit", "forged", "replaced", "syntax"],
)
def test_code_that_breaks_or_changes_the_runner_fails(tmp_path, code, name, said):
    write(tmp_path, prices__js=code, shop__test__js=TESTS)
    results = run(tmp_path)
    assert set(verdicts(results).values()) == {"failed"}
    assert said in results[f"shop.test.js{name}"].message
    assert results[f"shop.test.js{name}"].unloaded == (not name)


@needs_node
def test_a_test_that_never_yields_is_ended(tmp_path):
    wait = "Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0)"
    write(tmp_path, prices__js=PRICES.replace("3 * quantity + 2", wait), shop__test__js=TESTS)
    assert verdicts(run(tmp_path, config={"timeout": 1})) == {"shop.test.js::shop > total": "timeout"}


def test_a_runner_that_does_not_start_is_the_codes_fault_only_if_it_points_there(tmp_path):
    write(tmp_path, models__py="x = (\n", manage__py="")

    def verdict(printed):
        results = run(tmp_path, config={"kind": "jest", "command": f"echo {shlex.quote(printed)}; false"})
        assert list(results) == [UNLOADED]
        return classify_in_process(tuple(results.values()), ())[0].verdict

    assert verdict('  File "models.py", line 1') == "failed"
    assert verdict('  File "manage.py", line 7\nOperationalError: no such socket') == "infra"
    assert verdict("npm error: no such script") == "infra"


def go_results(root, lines, printed="", finished=True):
    write(root, go__mod="module shop\n", a_test__go="package shop\n\nfunc TestA(t *testing.T) {\n\tt.Error()\n}\n")
    events = (dict(zip(("Action", "Test", "Output"), each, strict=False), Package="shop") for each in lines)
    write(root, events="".join(f"{json.dumps(each)}\n" for each in events))
    found = translated(root / "events", root, printed, [str(root)] * finished)
    report = EventReport(found, SuiteSources(root), root, 1)
    report.close(False, "")
    return report


def test_go_names_the_file_and_line_of_a_failure(tmp_path):
    lines = [("run", "TestA"), ("run", "TestA/x"), ("output", "TestA/x", "    a_test.go:4: got 7\n")]
    results = go_results(tmp_path, [*lines, ("fail", "TestA/x"), ("fail", "TestA"), ("fail",)]).results
    assert {name: each.message for name, each in results.items()} == {
        "a_test.go::TestA/x": "a_test.go:4: got 7\n> t.Error()",
        "a_test.go::TestA": "A subtest failed.",
    }
    assert results["a_test.go::TestA/x"].location == Frame("a_test.go", 3, "TestA")


def test_go_failures_that_no_test_reports(tmp_path):
    died = go_results(tmp_path, [("run", "TestA"), ("output", "TestA", "no database\n"), ("fail",)])
    assert "no database" in died.results["a_test.go::TestA"].message
    assert "others may not have run" in died.results["a_test.go::TestA"].unexplained
    unbuilt = go_results(tmp_path, [("output", "", "FAIL\tshop [build failed]\n"), ("fail",)], "undefined: x")
    assert [(each.id, each.message) for each in unbuilt.unloaded.values()] == [("a_test.go", "undefined: x")]
    passes = [("run", "TestA"), ("pass", "TestA"), ("pass",)]
    assert go_results(tmp_path, passes).forged == []
    assert go_results(tmp_path, passes, finished=False).forged == ["a_test.go"]
