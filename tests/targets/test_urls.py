"""Targets that loopd does not start: a URL alone, a deploy command, a reloading server."""

import json

import pytest

from tests.support.patches import FIX, after, useless
from tests.support.project import BAD_TOTAL, SHOP, free_port, until
from tests.support.servers import deploy, get, reloading, staged

DEPLOYED = {"deploy": "sh deploy.sh", "version": "/version", "disposable": True}


def test_a_url_alone_gets_one_unverified_proposal_with_no_config(broken, provider):
    model = provider(FIX)
    url = staged(broken)
    broken.git("rm", "-q", "loopd.toml")
    broken.commit()
    env = {"OPENAI_API_KEY": "a-key-for-the-stand-in", "OPENAI_BASE_URL": f"{model.url}/v1"}
    ran = broken.loopd("run", "--target-url", f"{url}/", "invariants/", "--json", env=env)

    (proposed,) = ran.json["patches"]
    assert (ran.code, ran.outcome, ran.json["iterations"], len(model.requests)) == (1, "proposed", 1, 1)
    assert (proposed["verified"], proposed["commit"]) == (False, broken.git("rev-parse", ran.json["branch"]))
    assert "served commit is unknown" in broken.read("LOOP.md")
    assert BAD_TOTAL in broken.read("shop.py")
    applied = broken.loopd("apply", ran.json["run_id"], "--target-url", url, "--json")
    assert (applied.code, applied.outcome, broken.read("shop.py")) == (0, "applied", SHOP)


def test_a_url_that_is_down_is_inconclusive(shop):
    shop.configure(target={"ready_timeout": 0.3})
    ran = shop.loopd("run", "--json", "--target-url", f"http://127.0.0.1:{free_port()}")
    assert (ran.code, ran.outcome) == (3, "inconclusive")
    assert "was not ready" in shop.read("LOOP.md")


def test_probes_send_headers_and_another_served_commit_is_inconclusive(shop):
    guard = (
        '        if url.path == "/health" and self.headers["X-Pass"] != "let-me-in-4711":\n            status = 401\n'
    )
    shop.replace("app.py", "        try:\n", guard.replace('"/health"', '"/version"') + "        try:\n")
    staged(shop, version="/version", headers={"X-Pass": "${PASS}"})
    assert "PASS" in shop.loopd("check").stderr
    shop.write(".env", "PASS=let-me-in-4711\n")
    assert shop.loopd("run").code == 0
    assert shop.loopd("check").code == 0  # the commit of LOOP.md is no new code

    shop.append("shop.py", "# not deployed\n")
    shop.commit()
    ran = shop.loopd("check", "--json")
    assert (ran.code, ran.outcome) == (3, "inconclusive")
    assert "does not serve" in ran.json["message"]


def test_deploy_proves_each_patch_on_the_url_and_ends_on_the_users_branch(broken, provider):
    model = provider(useless(), FIX)
    broken.use(model)
    url = staged(broken, **DEPLOYED, logs="cat $HOME/live.log")
    broken.append("shop.py", "# unfinished\n")
    ran = broken.loopd("run", "--json")

    assert (ran.outcome, ran.statuses) == ("fixed", ["reverted", "landed"])
    assert '"GET /total' in model.requests[0].prompt
    assert json.loads(get(f"{url}/version"))["value"] == broken.git("rev-parse", "HEAD")
    for commit in (broken.home / "deploys").read_text().split():
        assert "unfinished" not in broken.git("show", f"{commit}:shop.py")
    assert broken.read("shop.py") == SHOP + "# unfinished\n"


def test_someone_elses_deployment_is_left_alone(broken, provider):
    def colleague_deploys():
        broken.git("checkout", "-q", "-b", "theirs")
        broken.append("shop.py", "# theirs\n")
        broken.commit()
        deploy(broken)
        broken.git("checkout", "-q", "main")

    broken.use(provider(after(colleague_deploys)))
    url = staged(broken, **DEPLOYED)
    ran = broken.loopd("run", "--json")

    assert (ran.code, ran.outcome) == (3, "inconclusive")
    assert json.loads(get(f"{url}/version"))["value"] == broken.git("rev-parse", "theirs")


def test_a_killed_run_has_its_deployment_put_back(broken, provider):
    broken.configure(suite={"rerun": False})  # or a control would deploy the branch again while the provider thinks
    model = provider(useless(), after(lambda: running.kill()))
    broken.use(model)
    url = staged(broken, **DEPLOYED)
    head = broken.git("rev-parse", "HEAD")
    running = broken.spawn("run")
    running.communicate()
    assert head not in get(f"{url}/version")

    (broken.home / "deploys-are-down").touch()
    assert "may still serve one of loopd's patches" in broken.loopd("check", "--json").json["message"]
    (broken.home / "deploys-are-down").unlink()
    assert broken.loopd("check", "--json").outcome == "red"
    assert head in get(f"{url}/version")


def test_reload_tries_patches_in_the_users_tree_and_leaves_only_the_good_one(broken, provider):
    broken.use(provider(after(lambda: broken.append("shop.py", "# mine\n"), useless()), FIX))
    url = reloading(broken)
    ran = broken.loopd("run", "--json")

    assert (ran.outcome, ran.statuses) == ("fixed", ["reverted", "landed"])
    assert broken.read("shop.py") == SHOP + "# mine\n"
    assert broken.git("show", "HEAD:shop.py") == SHOP.rstrip("\n")
    assert json.loads(get(f"{url}/total?price=7&quantity=2"))["value"] == 19


@pytest.mark.slow
def test_a_run_killed_with_a_patch_in_the_users_tree_is_undone_around_their_edits(broken, provider):
    broken.append(
        "invariants/test_shop.py",
        "\ndef test_waits():\n    while 'try 1' in open('shop.py').read():\n        __import__('time').sleep(0.05)\n",
    )
    broken.use(provider(useless()))
    reloading(broken)
    before = broken.read("shop.py")
    running = broken.spawn("run")
    until(lambda: "try 1" in broken.read("shop.py"))
    running.kill()
    running.communicate()
    broken.append("shop.py", "# mine\n")
    broken.configure(fixer={"order": []})

    assert broken.loopd("run").code == 1
    assert broken.read("shop.py") == before + "# mine\n"
    assert "## Interrupted" in broken.git("show", "HEAD:LOOP.md")


@pytest.mark.slow
def test_a_killed_runs_patch_does_not_answer_the_next_check(broken, provider):
    """The server is slower to notice that the patch is gone than a check is to ask it."""
    broken.configure(suite={"rerun": False})
    broken.use(provider(FIX))
    url = reloading(broken, seconds_between_looks=2)
    broken.append(
        "invariants/test_shop.py", "\ndef test_waits():\n    while '+ ship' in open('shop.py').read():\n        pass\n"
    )
    running = broken.spawn("run")
    until(lambda: "19" in (get(f"{url}/total?price=7&quantity=2") or ""))
    running.kill()
    running.communicate()

    assert broken.loopd("check", "--json").outcome == "red"
