"""The action's and the workflows' own scripts, run by bash as a runner would. None of this ran on GitHub."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest
import yaml

from tests.ci.conftest import EXAMPLES, ROOT, run

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
WORKFLOWS = [EXAMPLES / "gate.yml", EXAMPLES / "nightly.yml", *(ROOT / ".github" / "workflows").glob("*.yml")]


def steps_of(workflow):
    return [step for job in yaml.safe_load(workflow.read_text())["jobs"].values() for step in job["steps"]]


def run_step(project, step, context, env=()):
    """Gives the finished process, and the step's outputs."""
    given = {name: context[re.fullmatch(r"\$\{\{ (.*) }}", text)[1]] for name, text in step["env"].items()}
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


def test_the_nightly_remembers_the_last_green_in_its_cache_and_opens_a_pull_request(shop, hub):
    shop.configure(target={"disposable": True}, fixer={"order": ["builtin"]})
    shop.commit()
    cache = {"LOOP_STATE_DIR": str(shop.home / "cache")}
    assert act(shop, cache, command="run")[1]["outcome"] == "green"
    shutil.rmtree(shop.root / ".git" / "loopd")  # the next night has a new machine
    (shop.root / "LOOP.md").unlink()
    broken = shop.break_total()

    done, outputs = act(shop, cache, command="run")
    assert (done.returncode, outputs["outcome"], shop.git("rev-parse", "HEAD")) == (1, "proposed", broken)
    assert f"Culprit: {broken[:12]}" in (shop.home / "summary").read_text()

    context = {"steps.loopd.outputs.branch": outputs["branch"], "secrets.LOOPD_PULL_REQUEST_TOKEN || github.token": "t"}
    assert run_step(shop, steps_of(EXAMPLES / "nightly.yml")[-1], context)[0].returncode == 0
    [pull] = hub.pulls
    assert (pull["head"], pull["base"]) == (outputs["branch"], "main")
    assert "## Proposed" in pull["body"]
    assert "assert 9 == 19" in pull["body"]
    assert shop.git("ls-remote", "origin").split()[1::2] == [f"refs/heads/{outputs['branch']}"]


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
