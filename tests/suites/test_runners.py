"""Every runner that has a recipe, from the reports in reports/. test_reports.py says how they were made."""

import json
from collections import Counter

import pytest

from loopd.config.schema import Config, SuiteConfig
from loopd.errors import SuiteBroken
from loopd.languages.postman import collection_in
from loopd.patch.protected import Protection
from loopd.results import Frame, Result, Selection
from loopd.suites.protected_files import protected_files
from loopd.suites.source import source_of
from loopd.suites.triage import classify, lost_connection
from tests.suites.test_reports import REPORTS, install

COLLECTION, ENVIRONMENT = "invariants/shop.postman_collection.json", "invariants/local.postman_environment.json"
JAVA = "src/test/java/shop"
# The id of a test that fails in each red report. The release gave these too, where it could read the report.
FAILING = {
    "jest": "orders::orders small ones cost five",
    "vitest": "invariants/shop.test.mjs::orders > small ones > cost five (net)",
    "mocha": "Mocha Tests::orders small ones::cost five (net)",
    "playwright": "invariants/shop.spec.mjs::orders \u203a small ones \u203a cost five (net)",
    "newman": "Orders / Small order::OrdersSmallOrder::costs five (net)",
    "schemathesis": "schemathesis::GET /total",
    "go": "example.com/shop/invariants::TestTotal",
    "maven": "shop.OrdersTest::smallOnesCostFive",
}
NAMED = {
    "newman": f"newman {COLLECTION} {ENVIRONMENT}",
    "schemathesis": "schemathesis invariants/openapi.yaml",
    "go": "gotestsum",
    "maven": "mvn",
}


def config(tool, report="red", then=""):
    """Give a suite whose command names the runner, notes the arguments for it, and hands over a recorded report."""
    source = report if tool == "maven" else f"{report}.xml"
    command = f": {NAMED.get(tool, tool)}; printf '%s\\n' ran {{only}} >>calls; cp -r ./${{R-{source}}} {{junit}}{then}"
    return {"kind": "command", "command": command, "paths": ("src/test" if tool == "maven" else "invariants",)}


def replay(runner, tool, report="red", then=""):
    return {result.id: result for result in runner.suite(**config(tool, report, then)).run(runner.job())}


@pytest.mark.parametrize(
    ("tool", "counts", "message", "outside"),
    [
        ("jest", (5, 2, 3), "Expected: 5\nReceived: 7", "receipts::receipts are printed"),
        ("vitest", (3, 2, 3), "expected 7 to be 5", "invariants/shop.test.mjs::refunds > are paid"),
        ("mocha", (4, 2, 1), "7 !== 5", "Mocha Tests::refunds::are listed"),
        ("playwright", (3, 1, 2), "Expected: 5\nReceived: 7", None),
        ("newman", (5, 2, 1), "expected 7 to deeply equal 5", "Receipt::has a line"),
        ("schemathesis", (1, 1, 0), "Response violates schema\n10 is not one of 5 or 8", None),
        ("go", (2, 4, 1), "the total is 7", "example.com/shop/invariants/refunds::TestPaid"),
        ("maven", (1, 2, 1), "expected:<5> but was:<7>", "shop.RefundsTest::arePaid"),
    ],
)
def test_each_failure_has_its_message_and_an_id_that_passes_once_mended(runner, tool, counts, message, outside):
    install(runner.project, tool)
    red, green = replay(runner, tool), replay(runner, tool, "green")
    verdicts = Counter(result.verdict for result in red.values())
    assert (verdicts["passed"], verdicts["failed"], verdicts["skipped"]) == counts
    assert red[FAILING[tool]].message.count(message) == 1
    assert {green[name].verdict for name, result in red.items() if result.verdict == "failed"} == {"passed"}
    assert [name for name in red if red[name].message.startswith("Outside the test")] == [outside] * bool(outside)
    assert all(red[name].location and red[name].location == green[name].location for name in red)
    assert not any(" ID: " in result.message + result.detail for result in red.values())


def test_mocha_junit_reporter(runner):
    install(runner.project, "mocha")
    results = replay(runner, "mocha", "red-junit-reporter")
    assert {name: each.location.line for name, each in results.items() if each.verdict == "failed"} == {
        "small ones::cost five (net)::orders small ones cost five (net)": 6,
        "refunds::are listed::refunds are listed": 23,
    }
    assert results["orders::are listed::orders are listed"].location.line == 15


@pytest.mark.parametrize(
    ("hook", "test"),
    [
        ('classname="orders" name="&quot;before each&quot; hook: log in for &quot;cost five (net)&quot;"', "cost five"),
        ('classname="" name="&quot;before all&quot; hook in &quot;{root}&quot;"', "cost five"),
        ('classname="refunds" name="&quot;after all&quot; hook for &quot;are listed&quot;"', "refunds::are listed"),
    ],
)
def test_any_hook_of_mochas_fails_a_test_that_exists(runner, hook, test):
    install(runner.project, "mocha")
    green = replay(runner, "mocha", "green")
    runner.project.replace(
        "green.xml", "</testsuite>", f"<testcase {hook}><failure>no</failure></testcase></testsuite>"
    )
    results = replay(runner, "mocha", "green")
    assert results.keys() == green.keys()
    assert [test in name for name, result in results.items() if result.verdict == "failed"] == [True]


def test_a_skip_has_its_reason(runner):
    install(runner.project, "playwright")
    assert "not yet" in [result.message for result in replay(runner, "playwright").values()]


@pytest.mark.parametrize(
    ("tool", "then", "said"),
    [
        ("jest", "", "broken.test.js cannot be loaded"),
        ("vitest", "", "broken.test.mjs cannot be loaded"),
        ("go", r"; printf '=== Errors\nbroken_test.go:3:9: undefined: missing\n'; exit 2", "does not build"),
    ],
)
def test_other_failures_do_not_hide_a_file_that_does_not_load(runner, tool, then, said):
    install(runner.project, tool)
    runner.project.write("invariants/broken.test.mjs", "test(;")
    with pytest.raises(SuiteBroken, match=said):
        replay(runner, tool, "broken", then)


@pytest.mark.parametrize(
    ("tool", "file", "quoted", "loosened"),
    [
        ("vitest", "invariants/shop.test.mjs", "toBe(5)", "toBe(7)"),
        ("mocha", "invariants/shop.test.js", "total(1), 5", "5, 5"),
        ("mocha", "invariants/client.js", "(await fetch", "5 || (await fetch"),
        ("playwright", "invariants/shop.spec.mjs", "toBe(5)", "toBe(7)"),
        ("newman", COLLECTION, "to.eql(Number", "to.be.least(Number"),
        ("newman", COLLECTION, "pm.response.to.be.json", "true"),
        ("schemathesis", "invariants/openapi.yaml", "enum: [5, 8]", "minimum: 5"),
        ("maven", f"{JAVA}/OrdersTest.java", "assertEquals(5,", "assertEquals(7,"),
        ("maven", f"{JAVA}/Client.java", "return Integer", "return -2 + Integer"),
    ],
)
def test_what_a_test_rests_on_is_quoted_protected_and_under_the_ratchet(runner, tool, file, quoted, loosened):
    root, files = runner.project.root, install(runner.project, tool)
    red = replay(runner, tool)[FAILING[tool]]
    assert any(quoted in text and name == file for name, _, _, text in source_of(root, red, files))
    assert file in protected_files(Config(suite=SuiteConfig(**config(tool))), Selection(), root, root, files).own
    assert red.source_hash == replay(runner, tool, "green")[red.id].source_hash
    runner.project.replace(file, quoted, loosened)
    assert red.source_hash != replay(runner, tool, "green")[red.id].source_hash


@pytest.mark.parametrize(
    "file", ["pom.xml", ".mvn/maven.config", "api/a.postman_environment.json", "a.hurl", "schemathesis.toml", "go.mod"]
)
def test_a_runners_own_files_are_protected(file):
    assert Protection([], []).why(file)


def test_a_request_is_quoted_alone_and_without_its_login(runner):
    root, files = runner.project.root, install(runner.project, "newman")
    red = replay(runner, "newman")[FAILING["newman"]]
    ((_, _, _, text),) = source_of(root, red, files)
    assert "GET {{baseUrl}}/total?quantity={{count}}\nX-Api-Key: " in text
    assert "open-sesame" not in text
    assert "paper" not in text

    runner.project.write(COLLECTION, json.dumps(json.loads(runner.project.read(COLLECTION).replace("paper", "slip"))))
    assert replay(runner, "newman")[red.id].source_hash == red.source_hash
    runner.project.replace(ENVIRONMENT, '"5"', '"7"')
    assert replay(runner, "newman")[red.id].source_hash != red.source_hash


def test_newmans_printed_output_shows_a_skip_that_depends_on_a_condition(runner):
    install(runner.project, "newman")
    results = replay(runner, "newman", "green", r"; printf '↳ Small order\n  GET x\n  -  [skipped] answers\n'")
    assert [name for name, each in results.items() if each.verdict == "skipped" and "answers" in name] == [
        "Orders / Small order::OrdersSmallOrder::answers"
    ]


@pytest.mark.parametrize(
    ("request_name", "blamed"),
    [("Orders / Small order", FAILING["newman"]), ("Look around", "Orders / Large order::OrdersLargeOrder::is JSON")],
)
def test_a_request_that_newman_could_not_send_is_infrastructure(runner, request_name, blamed):
    install(runner.project, "newman")
    report = runner.project.read("red.xml")
    start = next(line for line in report.splitlines() if f'<testsuite name="{request_name}"' in line)
    error = "<system-err>Iteration: 0\nRequestError: Error: connect ECONNREFUSED\n---\n</system-err>"
    runner.project.replace("red.xml", start, start.replace("/>", ">") + error + "</testsuite>" * start.endswith("/>"))
    results = tuple(replay(runner, "newman").values())
    assert [result.id for result in classify(results, []) if result.verdict == "infra"] == [blamed]
    assert [result.id for result in results if lost_connection(result)] == [blamed]


@pytest.mark.parametrize(
    ("message", "verdict"),
    [
        ("expected response to have status code 200 but got 503", "infra"),
        ("expected response to have status code 503 but got 200", "failed"),
        ("expected:<200> but was:<503>\n> assertEquals(200, reply.statusCode());", "infra"),
        ("expected:<200> but was:<503>\n> assertEquals(200, order.total());", "failed"),
        ("Assert status code\n  --> a.hurl:2:6\n   |\n 2 | HTTP 200\n   |      ^^^ actual value is <503>", "infra"),
    ],
)
def test_each_runners_words_for_a_status(message, verdict):
    assert classify((Result("a", "failed", message),), [])[0].verdict == verdict


@pytest.mark.parametrize(
    ("tool", "alone", "by_text"),
    [
        ("jest", [r"--testNamePattern=(?:^| )orders\ small\ ones\ cost\ five(?: @\S+)*$"], ["--testNamePattern=five"]),
        ("mocha", [r"--grep=(?:^| )orders\ small\ ones\ cost\ five\ \(net\)(?: @\S+)*$"], ["--grep=five"]),
        ("newman", ["--folder=Open", "--folder=Small order"], ["--folder=Open", "--folder=Small order"]),
        ("schemathesis", [r"--include-name-regex=^GET\ /total$"], ["--include-name-regex=five"]),
        ("go", ["-run=^TestTotal$"], ["-run=five"]),
        ("maven", ["-Dtest=shop.OrdersTest#smallOnesCostFive"], ["-Dtest=*#*five*"]),
    ],
)
def test_the_runner_is_told_which_tests_are_wanted(runner, tool, alone, by_text):
    install(runner.project, tool)
    suite = runner.suite(**config(tool))
    suite.run(runner.job())
    assert [result.id for result in suite.run(runner.job(only=frozenset({FAILING[tool]})))] == [FAILING[tool]]
    narrowed = runner.suite(Selection(keyword="five"), **config(tool)).run(runner.job())
    assert "skipped" not in [result.verdict for result in narrowed]
    calls = [line for line in runner.project.read("calls").splitlines() if "failIfNo" not in line]
    assert calls == ["ran", "ran", *alone, "ran", *by_text]


def test_the_whole_suite_runs_if_the_filter_misses(runner):
    install(runner.project, "jest")
    suite = runner.suite(**config("jest"))
    suite.run(runner.job())
    suite.run(runner.job(only=frozenset({FAILING["jest"]}), env={"R": "todo.xml"}))
    assert runner.project.read("calls").endswith("*$\nran\n")
    with pytest.raises(SuiteBroken, match="names no runner"):
        runner.suite(kind="command", command="./check {junit} {only}")


def test_a_hurl_file_is_one_invariant(runner):
    """Hurl has not been run here: this report is written by hand, in the form of its own samples."""
    runner.project.write("invariants/open.hurl", "GET {{base}}/health\nHTTP 200\n")
    runner.project.write("invariants/total.hurl", 'GET {{base}}/total\nHTTP 200\n[Asserts]\njsonpath "$" == 5\n')
    account = 'Assert failure\n  --> invariants/total.hurl:4:0\n   |\n 4 | jsonpath "$" == 5\n   |   actual:   int <7>'
    runner.project.write(
        "red.xml",
        '<testsuites><testsuite tests="2" errors="0" failures="1">'
        '<testcase id="invariants/open.hurl" name="invariants/open.hurl" time="0.010" />'
        '<testcase id="invariants/total.hurl" name="invariants/total.hurl" time="0.010">'
        f"<failure>{account.replace('<', '&lt;')}</failure></testcase></testsuite></testsuites>",
    )
    results = runner.run(kind="command", command="cp red.xml {junit}")
    assert [(each.verdict, each.message) for each in results.values()] == [("passed", ""), ("failed", account)]
    assert results["invariants/total.hurl"].location == Frame("invariants/total.hurl", 1)


def test_a_collection_is_read_in_each_form_that_newman_takes():
    whole = json.loads((REPORTS / "newman" / COLLECTION).read_text())
    short = {"name": "a", "request": "{{host}}/a", "event": [{"listen": "test", "script": {"exec": 'tests["b"] = 1'}}]}
    parts = {"name": "c", "request": {"url": {"raw": "{{host}}", "protocol": "https", "host": ["c", "test"]}}}
    collection = collection_in(json.dumps({"collection": {**whole, "item": [short, parts, 7]}}))
    assert [(each.url, [test.title for test in each.assertions]) for each in collection.requests] == [
        ("{{host}}/a", ["b"]),
        ("https://c.test", []),
    ]
    assert not any(map(collection_in, ['{"info": 1, "item": []}', '["info", "item"]', '{"info": {}, "item": ']))


def test_a_request_reaches_the_bundle_written_out(shop):
    install(shop, "newman")
    shop.configure(suite={"kind": "command", "command": f": {COLLECTION}; cp red.xml {{junit}}", "rerun": False})
    shop.commit()
    shop.loopd("check", "--explain")
    bundles = "".join(path.read_text() for path in shop.root.glob(".git/loopd/state/runs/*/bundle-*.md"))
    assert "GET {{baseUrl}}/total?quantity={{count}}" in bundles
    assert "open-sesame" not in bundles
