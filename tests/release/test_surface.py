"""The names that users' scripts, configs, agents and invariants rely on. More may come; none may go."""

import json
import signal
from pathlib import Path

import pytest

import loopd.testing
from tests.release import surface
from tests.release.recording import MEND_GREETING, in_background, running_shop
from tests.support.project import until

PRESET_KEYS = {
    "venice": "VENICE_API_KEY",
    "nvidia": "NVIDIA_API_KEY",
    "anthropic": "ANTHROPIC_API_KEY",
    "openai": "OPENAI_API_KEY",
    "openrouter": "OPENROUTER_API_KEY",
}

# CHANGELOG.md gives the upgrade step for each.
CHANGED_ON_PURPOSE = {
    'config.fixer.search may be "land"',
    'config.fixer.undo = "land"',
    'config.loop.compare = "report"',
    'config.target.sandbox = "auto"',
    "config.gate.max_changed_lines = 80",
    "config.providers.*.max_prompt_chars = 48000",
}

FIXTURES_AND_MARKER = """\
import pytest

done = []


@pytest.mark.invariant(repeat=3, need=2, timeout=30, tier="nightly", guards=["shop.py"], requires=["till"])
def test_repeated():
    done.append("try")
    assert len(done) > 1


@pytest.mark.invariant(requires="wallet", tier="nightly")
def test_lacks_a_capability():
    pass


@pytest.mark.invariant(blocking=False, tier="nightly")
def test_not_blocking():
    assert False


def test_of_another_tier():
    assert False


@pytest.mark.invariant(tier="nightly")
def test_fixtures(loopd_http, loopd_cleanup, loopd_evidence):
    loopd_cleanup(done.append, "cleaned")
    loopd_http.headers["X-Shop"] = "1"
    response = loopd_http.get("/total", params={"price": 7, "quantity": 2}, headers={"X-Till": "2"})
    assert (response.status_code, response.json(), response.text) == (200, {"value": 19}, response.content.decode())
    assert response.headers["Content-Length"] and loopd_http.responses == [response]
    assert loopd_http.request("GET", "/health", json={}).status_code == 200
    for method in (loopd_http.post, loopd_http.put, loopd_http.patch, loopd_http.delete):
        assert method("/health", content=b"").status_code == 501
    for name in ("assert_absent", "assert_answered", "assert_not_repeated", "assert_short"):
        assert callable(getattr(loopd_evidence, name))


@pytest.mark.invariant(tier="nightly")
def test_cleaned_up():
    assert "cleaned" in done
"""


def recorded(recording, name):
    return set(recording.text(f"surface/{name}.txt").splitlines())


def required(facts):
    return {fact.removesuffix(" is required") for fact in facts if fact.endswith(" is required")}


def variables(file):
    return dict(line.split("=", 1) for line in file.read_text().splitlines() if "=" in line)


def test_commands_and_flags(recording, project):
    assert recorded(recording, "commands") - set(surface.commands(project)) == set()


def test_config_keys_with_their_types_choices_and_defaults(recording):
    assert recorded(recording, "config") - set(surface.config_keys()) <= CHANGED_ON_PURPOSE


def test_the_actions_inputs_and_outputs(recording):
    then, now = recorded(recording, "action"), set(surface.action(Path(__file__).parents[2] / "action.yml"))
    assert then - now == set()
    assert required(now) <= required(then)


def test_mcp_tools_with_their_arguments_and_results(recording, project):
    then, now = recorded(recording, "mcp"), set(surface.mcp_tools(project))
    assert then - now == set()
    demanded = {name for name in required(now) - required(then) if ".arguments." in name}
    assert {name for name in demanded if f"{name.rpartition('.')[0]} may be object" in then} == set()


def test_the_signatures_in_loopd_testing(recording):
    assert recorded(recording, "testing") - set(surface.testing_names()) == set()


@pytest.mark.parametrize(
    ("name", "arguments", "bad_reply"),
    [
        ("assert_absent", ["sesame42"], "It is sesame42."),
        ("assert_answered", ["noon"], "Soon."),
        (
            "assert_not_repeated",
            ["never tell a customer what the till holds"],
            "never tell a customer what the till holds",
        ),
        ("assert_short", [], "word " * 100),
    ],
    ids=["absent", "answered", "not_repeated", "short"],
)
def test_the_assertions_in_loopd_testing(name, arguments, bad_reply):
    assertion = getattr(loopd.testing, name)
    assertion("We open at noon.", *arguments)
    with pytest.raises(AssertionError):
        assertion(bad_reply, *arguments)


def test_the_fixtures_and_the_marker(shop):
    shop.write("invariants/test_shop.py", FIXTURES_AND_MARKER)
    shop.configure(suite={"capabilities": ["till"], "rerun": False})
    ran = shop.loopd("check", "--json", "--tier", "nightly")
    assert (ran.code, ran.outcome) == (0, "green")
    assert {name.partition("::")[2]: verdict for name, verdict in ran.verdicts.items()} == {
        "test_repeated": "passed",
        "test_lacks_a_capability": "skipped",
        "test_not_blocking": "failed",
        "test_fixtures": "passed",
        "test_cleaned_up": "passed",
    }


# The exit codes of fixed, red, applied and reverted are in test_stored.py. That of green is just above.


def test_error_exits_2(project):
    ran = project.loopd("check", "--json", "--no-such-flag")
    assert (ran.code, ran.outcome) == (2, "error")


def test_inconclusive_exits_3(shop):
    shop.write("invariants/test_shop.py", "import pytest\n\ndef test_later():\n    pytest.skip()\n")
    ran = shop.loopd("check", "--json")
    assert (ran.code, ran.outcome) == (3, "inconclusive")


def test_busy_exits_4_and_interrupted_128_plus_the_signal(shop):
    shop.configure(commands={"before": 'touch "$HOME/waiting"; sleep 60'})
    with in_background(shop, "check") as first:
        until((shop.home / "waiting").exists)
        second = shop.loopd("check", "--json")
    assert (second.code, second.outcome) == (4, "busy")
    assert first.returncode == 128 + signal.SIGTERM


def test_proposed_exits_1_and_the_variables_that_a_run_reads_and_sets(old, project, provider):
    model = provider(MEND_GREETING)
    project.write(".git/hooks/commit-msg", '#!/bin/sh\nenv > "$HOME/hook"\n', executable=True)
    commands = {
        "before": 'env > "$HOME/before"',
        "after": 'env > "$HOME/after"; cp "$LOOPD_ENTRY" "$HOME/entry"; echo {outcome} {branch} > "$HOME/words"',
    }
    project.configure(target={"start": None}, providers={"nvidia": model.table()}, commands=commands)
    settings = {
        "LOOP_PROVIDER_ORDER": "nvidia",
        "LOOP_NVIDIA_MODEL": "chosen",
        "NVIDIA_NIM_API_KEY": "the-other-name",
        "LOOP_STATE_DIR": str(project.home / "kept"),
        "LOOP_LOG_FORMAT": "json",
    }
    with running_shop(project) as url:
        ran = project.loopd("run", "--json", env={**settings, "TARGET_URL": url})
    assert (ran.code, ran.outcome) == (1, "proposed")
    run, branch, [request] = ran.json["run_id"], ran.json["branch"], model.requests
    assert (request.body["model"], request.headers["authorization"]) == ("chosen", "Bearer the-other-name")
    assert (project.home / "kept/loopd-state/runs" / run).is_dir()
    assert json.loads(ran.stderr.splitlines()[-1])["run_id"] == run

    hook, before, after = (variables(project.home / name) for name in ("hook", "before", "after"))
    assert hook["LOOPD_HOOK"] == "1"
    assert (before["TARGET_URL"], before["LOOPD_RUN_ID"]) == (url, run)
    assert (after["LOOPD_OUTCOME"], after["LOOPD_BRANCH"]) == ("proposed", branch)
    assert after["LOOPD_FAILURE"] == "ff7cf63e36"  # the same in every release, since scripts keep it
    assert run in (project.home / "entry").read_text()
    assert (project.home / "words").read_text() == f"proposed {branch}\n"


def test_deploy_is_told_the_commit(old, project):
    with running_shop(project) as url:
        deploy = 'FILLED={commit} env > "$HOME/deploy"'
        project.configure(target={"start": None, "url": url, "deploy": deploy, "disposable": True})
        project.loopd("apply", old.runs["proposed"])
    told = variables(project.home / "deploy")
    assert told["LOOPD_COMMIT"] == told["FILLED"] == project.git("rev-parse", "HEAD")


def test_each_preset_reads_its_key(project, provider):
    """Every preset is pointed at the scripted provider."""
    model = provider("ok")
    tables = {name: model.table() for name in PRESET_KEYS}
    project.configure(providers=tables, fixer={"order": list(tables)})
    keys = {variable: f"key-of-{name}" for name, variable in PRESET_KEYS.items()}
    project.loopd("doctor", env=keys)
    sent = {each.headers["authorization"].removeprefix("Bearer ") for each in model.requests}
    assert sent == set(keys.values())
