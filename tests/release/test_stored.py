"""Today's loopd carries on from what a release left in a repo."""

import html
import json
import re
import shutil
import subprocess
from contextlib import closing
from itertools import takewhile

import pytest

from tests.release.comparing import lost_keys, lost_values, lost_words
from tests.release.recording import (
    BAD_GREETING,
    GOOD_GREETING,
    MEND_GREETING,
    STOP_EVENT,
    in_background,
    running_shop,
    use,
)
from tests.support.project import BAD_TOTAL, GREETING, TOTAL, until
from tests.support.provider import ScriptedProvider
from tests.support.servers import get


def by_kind(log):
    events = {}
    for event in map(json.loads, log.splitlines()):
        events.setdefault(event["event"], []).append(event)
    return events


def test_the_history_comes_back_with_its_commit_ids(old, project):
    assert project.git("rev-parse", "HEAD") == old.commits["head"]
    assert project.read("LOOP.md") == old.text("LOOP.md")


def test_log_lists_the_old_runs(old, project):
    assert lost_values(old.json("printed/log.json"), project.loopd("log", "--json").json) == []
    assert lost_words(old.text("printed/log.txt"), project.loopd("log").stdout) == ""


@pytest.mark.parametrize("outcome", ["fixed", "red", "proposed"])
def test_show_tells_an_old_run(old, project, outcome):
    run = old.runs[outcome]
    assert lost_values(old.json(f"printed/show-{outcome}.json"), project.loopd("show", run, "--json").json) == []
    assert lost_words(old.text(f"printed/show-{outcome}.txt"), project.loopd("show", run).stdout) == ""


def test_the_dashboard_serves_the_old_runs_on_the_old_routes(old, project):
    with in_background(project, "ui", "--port", "0") as server:
        url = re.search(r"http://[\d.:]+", server.stdout.readline())[0]
        for route in ("/healthz", "/static/style.css", "/static/live.js", "/static/icon.svg"):
            assert get(url + route), route
        for route in ("/", "/?all", "/runs", "/runs?page=1"):
            page = get(url + route)
            assert [run for run in old.runs.values() if f"/runs/{run}" not in page] == [], route

        for outcome, run in old.runs.items():
            shown = old.json(f"printed/show-{outcome}.json")
            facts = [run, outcome, *(each["subject"] for each in shown["culprits"])]
            facts += [name for bundle in shown["bundles"] for name in bundle["invariants"]]
            for patch in shown["patches"]:
                facts += [patch["message"], patch["status"], *re.findall(r"(?m)^[-+] +(.*)", patch["diff"])]
            text = html.unescape(re.sub(r"<[^>]*>", "", get(f"{url}/runs/{run}"))).lower()
            assert [fact for fact in facts if fact.lower() not in text] == []


def test_the_old_proposal_is_verified_and_lands(old, project):
    ran = project.loopd("apply", old.runs["proposed"], "--json")
    assert (ran.code, ran.outcome, ran.statuses) == (0, "fixed", ["landed"])
    assert GOOD_GREETING in project.git("show", "HEAD:shop.py")
    assert project.git("status", "--porcelain") == ""
    assert project.loopd("show", old.runs["proposed"], "--json").statuses == ["landed"]


def test_the_old_proposal_is_applied_unverified_where_no_patch_can_be_served(old, project):
    with running_shop(project) as url:
        ran = project.loopd("apply", old.runs["proposed"], "--json", "--target-url", url)
    assert (ran.code, ran.outcome) == (0, "applied")
    assert GOOD_GREETING in project.git("show", "HEAD:shop.py")


def test_the_old_fix_is_reverted(old, project):
    ran = project.loopd("revert", old.runs["fixed"], "--json")
    assert (ran.code, ran.outcome) == (0, "reverted")
    assert BAD_TOTAL in project.git("show", "HEAD:shop.py")
    assert project.git("status", "--porcelain") == ""


def test_a_new_run_bisects_from_the_old_green_commit_and_reports_in_the_old_forms(old, project, provider):
    use(project, provider(MEND_GREETING))
    project.configure(target={"disposable": True})
    shutil.rmtree(project.root / ".git/loopd/state/runs" / old.runs["proposed"])  # or no provider would be asked
    ran = project.loopd("run", "--json", "--log-format", "json")
    assert (ran.code, ran.outcome) == (0, "fixed")
    assert ran.json["culprit"] == old.commits["broke the greeting"]

    lost = lost_keys(old.json("printed/run-fixed.json"), ran.json)
    lost += lost_keys(by_kind(old.text("printed/run-fixed.log.jsonl")), by_kind(ran.stderr))
    assert [each for each in lost if not re.search(r"fields\[]\.(before|after) is a", each)] == []  # any JSON value

    before, after = old.text("LOOP.md").encode(), (project.root / "LOOP.md").read_bytes()
    assert after.startswith(before)
    marks = f"run={ran.json['run_id']} outcome=fixed"
    entry = rf"\n<!-- loopd format=\d+ {marks} -->\n.*\n<!-- /loopd {marks} -->\n"
    assert re.fullmatch(entry, after.removeprefix(before).decode(), re.DOTALL)
    assert project.git("status", "--porcelain") == ""


def test_the_ratchet_knows_the_old_invariants(old, project):
    project.replace("invariants/test_shop.py", '"Ada" in', '"shop" in')
    project.replace("invariants/test_shop.py", "def test_total", "def no_test_total")
    project.configure(suite={"ratchet": "fail"})
    ran = project.loopd("check", "--json")
    assert (ran.code, ran.outcome) == (1, "red")
    assert {slip["id"]: slip["change"] for slip in ran.json["ratchet"]} == {TOTAL: "missing", GREETING: "edited"}


def test_the_patch_of_a_killed_run_is_taken_out_of_the_users_file(old, project):
    killed = old.restore_killed("patching")
    assert GOOD_GREETING in project.read("shop.py")
    project.replace("shop.py", "ship free", "ship free, as the user has since noted")

    project.loopd("revert", old.runs["fixed"])
    assert BAD_GREETING in project.read("shop.py")
    assert "as the user has since noted" in project.read("shop.py")
    assert f"run={killed} outcome=interrupted" in project.git("show", "HEAD:LOOP.md")


def test_the_service_of_a_killed_run_is_stopped(old, project):
    killed = old.restore_killed("serving")
    with subprocess.Popen(["sleep", "60"], env={**project.env, "LOOPD_RUN": killed}) as left_behind:
        project.loopd("revert", old.runs["fixed"])
        ended = left_behind.poll() is not None
        left_behind.kill()
    assert ended
    assert (project.home / "stopped").exists()
    assert project.loopd("show", killed, "--json").outcome == "interrupted"


def test_the_hook_goes_on_counting_an_old_sessions_blocks(old, project):
    env = {"CLAUDE_PROJECT_DIR": str(project.root), "LOOP_MAX_ITERATIONS": "7"}
    ran = project.loopd("hook", stdin=STOP_EVENT, cwd=project.home, env=env)
    assert (ran.code, ran.json["decision"]) == (0, "block")
    assert "block 2 of at most 7" in ran.json["reason"]


def test_the_daemon_does_not_pay_again_for_what_it_gave_up_on(old, project, provider):
    model = provider(MEND_GREETING)
    use(project, model)
    with closing(ScriptedProvider("ok")) as webhook:
        project.configure(watch={"webhook": webhook.url})
        with in_background(project, "watch", "--log-format", "json") as daemon:
            events = map(json.loads, daemon.stderr)
            assert next(each for each in events if each["event"] == "RunEnded")["outcome"] == "red"
            project.replace("shop.py", BAD_GREETING, GOOD_GREETING)
            project.commit("Greet by name")
            following = next(each for each in events if each["event"] == "RunStarted")
            kinds = [each["event"] for each in takewhile(lambda each: each["event"] != "RunEnded", events)]
            notice = until(lambda: webhook.requests)[0].body
    assert (following["trigger"], model.requests) == ("commit", [])
    assert notice["event"] == "recovered"
    assert "Ratcheted" not in kinds  # an invariant that nobody edited has the hash that the release gave it


def test_the_status_knows_the_old_proposal_and_takes_no_old_run_for_a_check(old, project):
    proposed = old.runs["proposed"]
    assert project.loopd("status", "--json").json["next"][0]["command"] == f"loopd apply {proposed}"
    project.loopd("dismiss", proposed)
    assert project.loopd("status", "--json").json["state"] == "unknown"


@pytest.mark.parametrize("recording", ["baseline1"], indirect=True)
def test_the_old_baseline_excuses_what_has_not_passed_since(old, project):
    old.restore_baseline()
    project.break_total()
    ran = project.loopd("check", "--json")
    assert (ran.outcome, {each["id"]: each["known"] for each in ran.json["invariants"]}) == (
        "red",
        {TOTAL: False, GREETING: True},
    )
