"""The action's and the workflows' own scripts, run by bash as a runner would. None of this ran on GitHub."""

import copy
import json
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
import yaml

from tests.ci.conftest import EXAMPLES, ROOT, run
from tests.support.patches import FIX
from tests.support.project import BAD_TOTAL

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
WORKFLOWS = [EXAMPLES / "gate.yml", EXAMPLES / "nightly.yml", *(ROOT / ".github" / "workflows").glob("*.yml")]


def steps_of(workflow):
    return [step for job in yaml.safe_load(workflow.read_text())["jobs"].values() for step in job["steps"]]


def run_step(project, step, context, env=()):
    """Gives the finished process, and the step's outputs."""
    given = {name: context[re.fullmatch(r"\$\{\{ (.*) }}", text)[1]] for name, text in step.get("env", {}).items()}
    outputs = project.home / "outputs"
    outputs.write_text("")
    runner = {"GITHUB_OUTPUT": outputs, "GITHUB_STEP_SUMMARY": project.home / "summary", "RUNNER_TEMP": project.home}
    bash = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
    done = run(bash, project.root, {**project.env, **runner, **given, **dict(env)})
    return done, dict(line.split("=", 1) for line in outputs.read_text().splitlines())


def act(project, env=(), **inputs):
    context = {f"inputs.{name}": inputs.get(name, spec.get("default", "")) for name, spec in ACTION["inputs"].items()}
    context["steps.install.outputs.bin"] = Path(sys.executable).parent
    return run_step(project, ACTION["runs"]["steps"][-1], context, env)


def test_the_gate_fails_with_a_summary_an_annotation_and_junit(shop):
    shop.break_total()
    junit = shop.home / "a $(b) *.xml"
    done, outputs = act(shop, junit=str(junit))
    assert (done.returncode, outputs["outcome"], outputs["branch"]) == (1, "red", "")
    assert outputs.keys() == ACTION["outputs"].keys()
    assert json.loads(Path(outputs["report"]).read_text())["outcome"] == "red"
    assert re.search(r"^::error file=shop\.py,line=\d+,.*assert 9 == 19", done.stderr, re.MULTILINE)
    assert "assert 9 == 19" in (shop.home / "summary").read_text()
    assert "<failure" in junit.read_text()


def test_diff_writes_the_summary_fails_no_job_and_leaves_the_services_environment_alone(shop, provider):
    model = provider({"requests": []})
    shop.configure(providers={"own": {**model.table(), "api_key_env": "OWN_KEY"}}, fixer={"order": ["own"]})
    shop.configure(target={"disposable": True, "start": '! env | grep -q "^ACTION_" && python app.py'})
    shop.commit()
    shop.break_total()
    done, outputs = act(
        shop, command="diff", since="HEAD^", key="OWN_KEY=sk-own", requests="GET /total?price=7&quantity=2\n\n"
    )
    assert (done.returncode, outputs["outcome"]) == (0, "changed")
    assert model.requests[0].headers["authorization"] == "Bearer sk-own"
    assert "from `--request`" in (shop.home / "summary").read_text()
    assert "`/body/value` was `19`, and is `9`" in (shop.home / "summary").read_text()


@pytest.mark.parametrize("inputs", [{"command": "reset"}, {"command": "run", "propose": "yes"}, {"since": "a; b"}])
def test_bad_inputs_are_errors(shop, inputs):
    done, outputs = act(shop, **inputs)
    assert (done.returncode, outputs["outcome"]) == (2, "error")


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, as a container job has")
def test_git_reads_the_checkout_in_a_container_job(shop):
    os.chown(shop.root, 1001, 1001)
    env = {"GITHUB_WORKSPACE": str(shop.root), "GIT_CONFIG_GLOBAL": str(shop.home / "job.gitconfig")}
    assert "dubious ownership" in run(["git", "status"], shop.root, shop.env | env).stderr
    run_step(shop, next(step for step in ACTION["runs"]["steps"] if step["id"] == "trust"), {}, env)
    assert shop.loopd("status", "--json", env=env).json["state"] == "unknown"


def night(shop, hub, cache=None):
    """Push the branch, and run the nightly's steps in a fresh clone. Gives the run's report."""
    shop.git("push", "-q", "origin", "main")
    clone = copy.copy(shop)
    clone.root = Path(tempfile.mkdtemp(dir=shop.home))
    shop.git("clone", "-q", "--no-local", str(hub.remote), str(clone.root))
    first, *_, last = (step for step in steps_of(EXAMPLES / "nightly.yml") if "run" in step)
    assert run_step(clone, first, {"github.token": "t"})[0].returncode == 0
    outputs = act(clone, {"LOOP_STATE_DIR": str(cache)} if cache else {}, command="run")[1]
    context = {f"steps.loopd.outputs.{name}": value for name, value in outputs.items()}
    assert (
        run_step(clone, last, {**context, "secrets.LOOPD_PULL_REQUEST_TOKEN || github.token": "t"})[0].returncode == 0
    )
    assert clone.git("rev-parse", "HEAD") == shop.git("rev-parse", "HEAD")
    return json.loads(Path(outputs["report"]).read_text())


def test_the_nightly_remembers_the_last_green_in_its_cache_and_opens_a_pull_request(shop, hub):
    shop.configure(target={"disposable": True}, fixer={"order": ["builtin"]})
    shop.commit()
    assert night(shop, hub, shop.home / "cache")["outcome"] == "green"
    broken = shop.break_total()

    report = night(shop, hub, shop.home / "cache")
    assert f"Culprit: {broken[:12]}" in (shop.home / "summary").read_text()
    [pull] = hub.pulls
    assert (pull["head"], pull["base"]) == (report["branch"], "main")
    assert "## Proposed" in pull["body"]
    assert "assert 9 == 19" in pull["body"]
    assert shop.git("ls-remote", "--heads", "origin").split()[1::2] == [
        f"refs/heads/{report['branch']}",
        "refs/heads/main",
    ]


@pytest.mark.no_reruns
@pytest.mark.parametrize("cached", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_an_open_pull_request_waits_and_a_closed_one_is_a_dismissal(shop, hub, provider, cached):
    model, cache = provider(FIX), cached and shop.home / "cache"
    shop.use(model)
    shop.break_total()
    night(shop, hub, cache)
    assert night(shop, hub, cache)["earlier_proposals"][0]["state"] == "waiting"
    assert (len(model.requests), len(hub.pulls)) == (1, 1)

    run(["gh", "pr", "close", "1"], shop.root, shop.env)
    report = night(shop, hub, cache)
    assert (report["outcome"], report["patches"], len(hub.pulls)) == ("red", [], 1)
    assert report["next"][0]["command"] == "loopd check --accept"


@pytest.mark.slow
@pytest.mark.no_reruns
def test_a_pull_request_that_is_not_needed_is_closed_and_that_is_no_dismissal(shop, hub, provider):
    shop.use(provider(FIX))
    shop.break_total()
    night(shop, hub)
    shop.replace("shop.py", BAD_TOTAL, "    return shipping_fee(quantity) + price * quantity")
    shop.commit()
    night(shop, hub)
    assert "hold without it" in hub.pulls[0]["comments"][0]["body"]
    shop.git("revert", "--no-edit", "HEAD")
    night(shop, hub)
    assert [pull["state"] for pull in hub.pulls] == ["CLOSED", "OPEN"]


def test_no_expression_is_pasted_into_a_script():
    steps = [*ACTION["runs"]["steps"], *(step for workflow in WORKFLOWS for step in steps_of(workflow))]
    assert not [step for step in steps if "${{" in step.get("run", "")]


def test_the_workflows_pass_actionlint(project):
    if not shutil.which("actionlint"):
        assert os.environ.get("CI") != "true", "actionlint must be on PATH in CI"
        pytest.skip("needs actionlint on PATH")
    project.write("action/action.yml", (ROOT / "action.yml").read_bytes())
    for workflow in WORKFLOWS:
        project.write(f".github/workflows/{workflow.name}", workflow.read_bytes())
        # Of a local action, it checks the metadata and the names of inputs and outputs too.
        local = workflow.read_text().replace("OWNER/loopd@main", "./action")
        project.write(f".github/workflows/local-{workflow.name}", local)
    assert run(["actionlint"], project.root, project.env).returncode == 0
