"""kind = "command", with real runners."""

import shutil
import sys
from dataclasses import replace

import pytest

from loopd.config.schema import Config
from loopd.errors import SuiteBroken
from loopd.results import Frame, Selection
from loopd.steps.verdicts import Verdicts
from loopd.suites.triage import classify
from tests.support.node import PLAYWRIGHT, VITEST, node_modules
from tests.support.project import free_port, until

NODE = "node --test --test-reporter=junit --test-reporter-destination={junit} invariants/*.mjs"
NODE_HEADER = """import { test, describe } from 'node:test'; import assert from 'node:assert/strict';
const expect = (got) => ({ toBe: (wanted) => assert.equal(got, wanted) }), slow = { timeout: 20 };"""
RUNNERS = {
    "node": (None, NODE, NODE_HEADER),
    "vitest": (
        VITEST,
        "node_modules/.bin/vitest run --no-cache --pool=threads --reporter=junit --outputFile={junit}",
        "import { test, describe, expect } from 'vitest';\n",
    ),
    "playwright": (
        PLAYWRIGHT,
        "PLAYWRIGHT_JUNIT_OUTPUT_FILE={junit} node_modules/.bin/playwright test --reporter=junit --workers=1",
        "import { test, expect } from '@playwright/test';\nconst describe = test.describe;",
    ),
}
TESTS = """
describe('orders', () => {
  test('wrong', async () => {
    const order = await (await fetch(process.env.TARGET_URL)).json();
    expect(order.value).toBe(503);
  });
  test('right', () => {});
});
test('refused', async () => { await fetch(process.env.CLOSED_URL); });
test.skip('skipped', () => {});
"""
PASSING = '<testsuite><testcase name="a"/></testsuite>'
needs_node = pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")


def run(runner, command, selection=None, job=None, **config):
    return runner.suite(selection, kind="command", command=command, **config).run(job or runner.job())


@needs_node
@pytest.mark.parametrize("name", RUNNERS)
def test_real_runners(runner, name):
    packages, command, header = RUNNERS[name]
    if packages:
        (runner.project.root / "node_modules").symlink_to(node_modules(packages))
    file, hidden = "invariants/shop.test.mjs", "invariants/more.test.mjs"
    runner.project.write(file, header + TESTS + ("" if name == "playwright" else "test.todo('later');"))
    runner.project.write(hidden, header + "\nfor (const n of [1]) test(`unseen ${n}`, () => {});")
    job = runner.job(env={"CLOSED_URL": f"http://127.0.0.1:{free_port()}"})
    results = classify(run(runner, command, job=job, hidden=(hidden,)), [])
    by_title = {result.location.function: result for result in results}
    assert {title: (result.verdict, result.hidden) for title, result in by_title.items()} == {
        "wrong": ("failed", False),
        "right": ("passed", False),
        "refused": ("infra", False),
        "skipped": ("skipped", False),
        "unseen 1": ("passed", True),
        **({} if name == "playwright" else {"later": ("skipped", False)}),
    }
    wrong = by_title["wrong"]
    assert wrong.location == Frame(file, 4, "wrong")
    assert wrong.frames[0] == Frame(file, 6)
    assert "7" in wrong.message
    assert "503" in wrong.message
    assert str(runner.project.root) not in wrong.id + wrong.message + wrong.detail


@needs_node
def test_nodes_oddities(runner):
    runner.project.write("invariants/empty.test.mjs", "")
    runner.project.write(
        "invariants/it.test.mjs",
        NODE_HEADER
        + """
test('twin', () => {});
test('twin', () => {});
test('later', { todo: true }, () => { throw new Error('not yet'); });
test('slow', slow, () => new Promise((done) => setTimeout(done, 500)));
test('busy', async () => {
  assert.equal((await fetch(process.env.TARGET_URL + '?status=503')).status, 200);
});""",
    )
    assert {result.id: result.verdict for result in classify(run(runner, NODE), [])} == {
        "invariants/empty.test.mjs": "skipped",
        "twin": "passed",
        "twin #2": "passed",
        "later": "skipped",
        "slow": "timeout",
        "busy": "infra",
    }
    runner.project.write("invariants/empty.test.mjs", "import './missing.mjs';")
    with pytest.raises(SuiteBroken, match="cannot be loaded"):
        run(runner, NODE)


def test_pytest_as_a_command(runner):
    source = "class TestA:\n    def test_b(self):\n        assert 1 == 2\n"
    runner.project.write("invariants/test_it.py", source + "def test_lucky(tries=[1, 0]): assert tries.pop()\n")
    result, lucky = run(runner, f"{sys.executable} -m pytest -p rerunfailures --reruns=1 --junitxml={{junit}}")
    assert (lucky.verdict, lucky.message) == ("failed", "Failed, and pytest-rerunfailures ran it again.")
    assert (result.verdict, result.location) == ("failed", Frame("invariants/test_it.py", 2, "TestA.test_b"))
    assert result.frames == (Frame("invariants/test_it.py", 3),)


def test_an_exit_code_is_one_invariant(runner):
    runner.project.write("check.sh", 'echo "the total at $TARGET_URL is wrong"; exit $CODE')
    (red,), (green,) = (run(runner, "sh check.sh", job=runner.job(env={"CODE": code})) for code in "10")
    assert (red.verdict, green.verdict, red.id) == ("failed", "passed", green.id)
    assert f"the total at {runner.url} is wrong" in red.message
    assert red.location == Frame("check.sh", 1)


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("true {junit}", "wrote no report"),
        (": > {junit}", "not JUnit XML"),
        ("echo '<testsuite><testcase' > {junit}", "not JUnit XML"),
        ("echo '<html/>' > {junit}", "not JUnit XML"),
        ("echo '<testsuites/>' > {junit}", "has no tests"),
        ("""echo '<testsuite><testcase name="a"/><error message="no"/></testsuite>' > {junit}""", "outside its tests"),
        (f"echo '{PASSING}' > {{junit}}; exit 1", "reported no failure"),
        ("no-such-runner", "cannot be run"),
    ],
)
def test_a_bad_report_is_never_green(runner, command, said):
    with pytest.raises(SuiteBroken, match=said):
        run(runner, command)


def test_an_earlier_report_is_not_read_again(runner, monkeypatch, tmp_path):
    (tmp_path / "it's odd").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "it's odd"))
    suite = runner.suite(kind="command", command=f"""test -e ran || echo '{PASSING}' > "{{junit}}"; touch ran""")
    assert suite.run(runner.job())[0].verdict == "passed"
    with pytest.raises(SuiteBroken, match="wrote no report"):
        suite.run(runner.job())


def test_a_stalled_command_times_out_and_leftovers_are_ended(runner):
    assert run(runner, "sleep 600; true {junit}", timeout=0.2)[0].verdict == "timeout"
    assert run(runner, "sleep 600 & true")[0].verdict == "passed"
    until(lambda: not runner.project.processes())


def test_what_cannot_be_honoured_is_refused(runner):
    runner.project.write("invariants/more.test.js", "")
    writes = f"echo '{PASSING}' > {{junit}}"
    assert run(runner, writes, Selection(paths=("invariants/",), tier="commit", changed=()))[0].verdict == "passed"
    assert run(runner, writes, Selection(tier="nightly"))[0].verdict == "skipped"
    for command, selection, hidden, said in [
        (writes, Selection(keyword="a"), (), "-k does not work"),
        (writes, Selection(paths=("invariants/more.test.js",)), (), "Naming paths does not work"),
        (writes, None, ("invariants/more.test.js",), "No test in the report"),
        (writes.replace("/>", "><failure/></testcase>"), None, ("invariants/more.test.js",), "whether it is hidden"),
        ("true", None, ("invariants/more.test.js",), "needs a report"),
    ]:
        with pytest.raises(SuiteBroken, match=said):
            run(runner, command, selection, hidden=hidden)


SUBTESTS = """
test('known', () => assert.equal(1, 2));
test('parent', async (t) => { await t.test('child', () => {}); assert.equal(3, 4); });
test('sound', async (t) => { await t.test('child', () => {}); });
"""


@needs_node
def test_node_reports_the_own_failure_of_a_test_with_subtests_and_of_a_hook(runner):
    more = """import { after } from 'node:test';
    test('outer', async (t) => { await t.test('inner', () => assert.fail()); });
    describe('block', () => { after(() => { throw new Error('no clean-up'); }); test('last', () => {}); });"""
    runner.project.write("invariants/it.test.mjs", NODE_HEADER + SUBTESTS + more)
    results = {result.id: result for result in run(runner, NODE)}
    failed = {name for name, result in results.items() if result.verdict == "failed"}
    assert failed == {"known", "parent", "outer::inner", "block::last"}
    assert results.keys() - failed == {"parent::child", "sound", "sound::child", "outer"}
    assert "3 !== 4" in results["parent"].message
    assert results["block::last"].message.startswith("Outside the test, in a hook")
    assert not any(result.unexplained for result in results.values())


@needs_node
def test_nodes_count_shows_a_failure_that_its_own_reporter_drops(runner):
    runner.project.write("invariants/it.test.mjs", NODE_HEADER + SUBTESTS)
    results = run(runner, f"R=junit; {NODE.replace('=junit', '=$R')}")
    assert "Node counted 2 failures, and its report names 1" in results[0].unexplained


@pytest.mark.parametrize(
    ("code", "outcome"), [(1, "green"), (3, "inconclusive"), (137, "inconclusive"), ("1; : --bail=1", "inconclusive")]
)
def test_a_known_failure_explains_only_the_exit_of_failed_tests(runner, code, outcome):
    report = '<testsuite><testcase name="a"/><testcase name="known"><failure/></testcase></testsuite>'
    passed, known = run(runner, f"echo '{report}' > {{junit}}; exit {code}")
    assert Verdicts((passed, replace(known, known=True, blocking=False))).outcome(Config()) == outcome


@pytest.mark.parametrize("other", ["", '<testcase name="b"><skipped/></testcase>'])
@pytest.mark.parametrize("focused", ["it.only('a', () => {});", "describe.only('d', () => { it('a', () => {}) });"])
def test_only_is_refused_where_it_kept_a_test_from_running(runner, focused, other):
    command = """echo '<testsuite><testcase name="a"/>%s</testsuite>' > {junit}"""
    runner.project.write("invariants/it.test.js", f"{focused}\nit('b', () => {{}});")
    with pytest.raises(SuiteBroken, match=r"`\.only` in invariants/it\.test\.js"):
        run(runner, command % other)
    assert len(run(runner, command % '<testcase name="b"/>')) == 2
    runner.project.write("invariants/it.test.js", "// it.only(\nit('a', () => {});\nit('b', (t) => t.skip());")
    assert run(runner, command % other)[0].verdict == "passed"


def test_pytest_as_a_command_may_not_deselect_by_its_own_settings(runner, project):
    project.write("invariants/test_a.py", "def test_fine():\n    pass\n\n\ndef test_live():\n    assert False\n")
    project.write("pytest.ini", "[pytest]\naddopts = -k 'not live'\n")
    command = "python -m pytest -q invariants --junitxml={junit}"
    with pytest.raises(SuiteBroken, match="deselected 1 of"):
        run(runner, command)
    assert [each.verdict for each in run(runner, f"{command} -k fine")] == ["passed"]
