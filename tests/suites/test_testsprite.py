"""kind = "testsprite", against a fake executable that follows the documented output of version 0.18."""

import json

import pytest

from loopd.errors import Interrupted, OverBudget, SuiteBroken
from loopd.suites import testsprite
from loopd.system import process

FAKE = """\
#!/bin/sh
echo "$*" >> calls
case "$1 $2" in
  "--version ") echo "${VERSION:-0.18.0}" ;;
  "run --project") test -z "$REFUSE" || { echo "not today" >&2; exit "$REFUSE"; }
                   test -z "$STALL" || { trap 'echo "$LAUNCHED"; exit 143' TERM; eval "$STALL"; sleep 600 & wait; }
                   test -z "$LAUNCHED" || { echo "$LAUNCHED"; exit; }
                   echo '{"runs": [{"runId": "run-1"}], "results": [{"resultId": "r0", "status": "dispatched"}]}' ;;
  "run wait") test -z "$INTERRUPT" || { kill -TERM $PPID; sleep 600; }
              echo "$WAITED"; exit "$CODE" ;;
  "result get") echo '{"testStatus": "FAILED", "cause": "A lost fee.", "fix": null, "apiOutput": {"total": 9}}' ;;
esac
"""


def waited(*statuses, **more):
    rows = [
        {"resultId": f"r{n}", "title": f"Test {n}", "status": s, "error": "9 is not 19"} for n, s in enumerate(statuses)
    ]
    return json.dumps({"results": rows, "summary": {"total": len(rows), "passed": statuses.count("passed")}, **more})


@pytest.fixture
def run(runner):
    folder = runner.project.write("bin/testsprite", FAKE, executable=True).parent
    suite = runner.suite(kind="testsprite", project="shop", environment="staging")
    path = f"{folder}:{runner.env['PATH']}"
    return lambda seconds=120, **env: suite.run(runner.job(env={"PATH": path, **env}, seconds=seconds))


def test_a_failure_comes_with_its_evidence(run, project):
    passed, failed, blocked = run(WAITED=waited("passed", "failed", "blocked"), CODE="1")
    assert [passed.verdict, failed.verdict, blocked.verdict] == ["passed", "failed", "infra"]
    assert (failed.id, failed.message) == ("Test 1", "failed: 9 is not 19")
    assert failed.detail == 'cause: A lost fee.\napiOutput: {"total": 9}'
    assert project.read("calls").splitlines()[1:] == [
        "run --project shop --env staging --output json",
        "run wait run-1 --timeout 120 --output json",
        "result get r1 --output json",
    ]


@pytest.mark.parametrize(
    ("output", "code", "verdicts", "cancelled"),
    [
        (waited("passed"), 0, ["passed"], False),
        (waited("passed"), 1, ["passed", "infra"], False),
        (waited("passed", runFailures=[{"runId": "run-1"}]), 0, ["passed", "infra"], False),
        (waited("passed", summary={"total": 2, "passed": 1, "skipped": 1}), 0, ["passed", "infra"], False),
        (waited("passed", "running", partial=True), 7, ["passed", "timeout", "timeout"], True),
        (waited(dryRun=True), 0, ["infra"], True),
        ("not JSON", 0, ["infra"], True),
    ],
)
def test_only_a_complete_pass_is_green(run, project, output, code, verdicts, cancelled):
    assert [result.verdict for result in run(WAITED=output, CODE=str(code))] == verdicts
    assert ("run cancel run-1" in project.read("calls")) == cancelled


def test_exit_codes(run):
    for code in (1, 3, 6, 10, 11, 12):
        (result,) = run(REFUSE=str(code))
        assert result.verdict == "infra"
        assert "not today" in result.message
    for code in (2, 4, 5, 13, 14):
        with pytest.raises(SuiteBroken, match="not today"):
            run(REFUSE=str(code))


def test_an_old_or_missing_cli_is_to_be_installed(run, tmp_path):
    for env in ({"VERSION": "0.16.4"}, {"PATH": str(tmp_path)}):
        with pytest.raises(SuiteBroken, match="Install the current CLI"):
            run(**env)


def test_an_interruption_cancels_the_cloud_run(run, project):
    with pytest.raises(Interrupted), process.stoppable():
        run(INTERRUPT="1")
    assert project.read("calls").splitlines()[-1] == "run cancel run-1 --output json"


OWN, HELD = {"runId": "run-1"}, [{"testId": "t9", "runId": "run-0", "resultId": "r9"}]


@pytest.mark.parametrize(
    ("runs", "verdicts"),
    [
        ([{**OWN, "held": []}], ["passed"]),
        ([{**OWN, "held": HELD}], ["passed", "infra"]),
        ([OWN, {"runId": "run-0", "joined": True}], ["passed", "infra"]),
        ([{"runId": "run-0", "joined": True}], ["infra"]),
    ],
)
def test_tests_that_another_run_holds_give_no_green(run, project, runs, verdicts):
    results = run(LAUNCHED=json.dumps({"runs": runs, "results": []}), WAITED=waited("passed"), CODE="0")
    assert [result.verdict for result in results] == verdicts
    assert "run-0" not in project.read("calls")


@pytest.mark.parametrize(("status", "code"), [("passed", "0"), ("failed", "1")])
def test_a_launch_through_a_tunnel_may_be_slow_and_gives_the_result(run, project, monkeypatch, status, code):
    monkeypatch.setattr(testsprite, "LAUNCH_SECONDS", 0)
    stall = f'sleep 0.1; echo "$LAUNCHED"; exit {code}'
    assert [result.verdict for result in run(LAUNCHED=waited(status, runs=[OWN]), STALL=stall)] == [status]
    assert not {"run wait", "run canc"} & {line[:8] for line in project.read("calls").splitlines()}


@pytest.mark.parametrize(("stall", "seconds", "error"), [("kill $PPID", 120, Interrupted), (":", 0, OverBudget)])
def test_a_tunnels_run_is_cancelled_when_loopd_stops(run, project, monkeypatch, stall, seconds, error):
    monkeypatch.setattr(testsprite, "LAUNCH_SECONDS", 1)
    with pytest.raises(error), process.stoppable():
        run(seconds, LAUNCHED=waited("running", runs=[OWN], partial=True), STALL=stall)
    assert project.read("calls").splitlines()[-1] == "run cancel run-1 --output json"
