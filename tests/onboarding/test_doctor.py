import signal

import pytest

from loopd.repo.git import Repo
from loopd.system import lock, sandbox
from tests.support.postgres import add_database, postgres
from tests.support.project import free_port, until
from tests.support.provider import Raw

__all__ = ["postgres"]

KEY = "quiet-heron-4471-lantern"


def doctor(project, *flags, **options):
    ran = project.loopd("doctor", "--json", *flags, **options)
    return ran, {check["name"]: check for check in ran.json["checks"]}


def having(checks, status):
    return {name for name, check in checks.items() if check["status"] == status}


def test_a_sound_set_up_passes_even_when_red_and_nothing_changes(shop, provider):
    model = provider("OK")
    shop.use(model)
    shop.break_total()
    shop.write(".git/hooks/pre-commit", "#!/bin/sh\ntouch hook-ran\n", executable=True)
    refs = shop.git("for-each-ref")

    ran, checks = doctor(shop)

    assert (ran.code, ran.outcome, having(checks, "warning")) == (0, "ok", {"suite"})
    assert having(checks, "ok") >= {"config", "git", "git.hooks", "target", "worktree", "provider.p1"}
    assert "passed pre-commit" in checks["git.hooks"]["message"]
    assert len(model.requests) == 1
    assert (shop.git("status", "--porcelain", "--ignored"), shop.git("for-each-ref")) == ("", refs)
    assert not shop.processes()
    assert not list(shop.root.glob(".git/loopd/ledger/*"))


def test_it_goes_on_past_each_failure_and_shows_no_secret(shop, provider):
    refusing = provider(Raw(401, {"error": {"message": f"bad key {KEY}"}}))
    shop.configure(
        target={"start": f"echo starting with {KEY}; exit 3"},
        suite={"paths": ["nowhere"]},
        providers={"mine": {**refusing.table(), "api_key_env": "MINE"}},
        fixer={"order": ["mine", "builtin"]},
    )
    shop.write(".git/hooks/commit-msg", "#!/bin/sh\necho no ticket; exit 1\n", executable=True)

    ran, checks = doctor(shop, env={"MINE": KEY})

    assert (ran.code, having(checks, "problem")) == (2, {"git.hooks", "target", "suite", "provider.mine"})
    assert all(checks[name]["remedy"] for name in having(checks, "problem"))
    assert "starting with" in checks["target"]["message"]
    assert "no ticket" in checks["git.hooks"]["message"]
    assert "disposable" in checks["provider.builtin"]["remedy"]
    assert KEY not in ran.stdout + ran.stderr


def test_a_worktree_that_lacks_an_ignored_file(shop):
    shop.append(".gitignore", "rates.txt\n")
    shop.write("rates.txt", "5")
    shop.replace("shop.py", "else 5 ", "else 5 * __import__('os').path.exists('rates.txt') ")
    ran, checks = doctor(shop)
    assert (ran.code, having(checks, "problem")) == (2, {"worktree"})
    assert "passed in your tree, failed in the worktree" in checks["worktree"]["message"]
    assert "target.link" in checks["worktree"]["remedy"]


def test_git_is_examined_even_when_the_config_is_broken(shop):
    shop.configure(target={"redy": "/"})
    shop.git("config", "--remove-section", "user")
    for key, value in {"user.useConfigOnly": "true", "commit.gpgSign": "true", "gpg.program": "false"}.items():
        shop.git("config", key, value)
    for marker in ("shallow", "MERGE_HEAD"):
        shop.write(f".git/{marker}", shop.git("rev-parse", "HEAD") + "\n")

    ran, checks = doctor(shop)

    assert (ran.code, having(checks, "problem")) == (2, {"config", "git.signing"})
    assert having(checks, "warning") == {"git", "git.history", "git.identity"}
    assert "did you mean target.ready" in checks["config"]["message"]


def test_outside_a_repo_it_says_so_in_plain_lines(project):
    ran = project.loopd("doctor", cwd=project.home / "tmp")
    assert ran.code == 2
    assert "To mend: Run loopd inside your service's repo" in ran.stdout


def test_a_url_that_is_down(shop):
    shop.configure(target={"ready_timeout": 0.1})
    _, checks = doctor(shop, "--target-url", f"http://127.0.0.1:{free_port()}")
    assert (having(checks, "problem"), having(checks, "skipped")) == ({"target"}, {"suite"})


def test_a_suite_that_costs_money_is_not_run(shop):
    shop.configure(suite={"kind": "command", "command": "touch paid", "rerun": False})
    ran, checks = doctor(shop)
    assert (ran.code, checks["suite"]["status"], checks["worktree"]["status"]) == (0, "skipped", "ok")
    assert not list(shop.home.rglob("paid"))


def test_it_starts_nothing_while_a_run_holds_the_repo(shop):
    with lock.held(Repo.around(shop.root).home):
        ran, checks = doctor(shop)
    assert (ran.code, ran.outcome, checks["target"]["status"]) == (4, "busy", "skipped")


def test_a_stop_signal_ends_the_service(shop):
    shop.configure(target={"start": 'touch "$HOME/up"; sleep 600', "ready_timeout": 600})
    with shop.spawn("doctor") as child:
        until((shop.home / "up").exists)
        child.send_signal(signal.SIGTERM)
        child.communicate(timeout=60)
    assert (child.returncode, shop.processes()) == (143, [])


def test_a_role_that_may_not_create_databases(shop, postgres):
    role = add_database(shop, postgres)
    postgres.query(f"ALTER ROLE {role} NOCREATEDB")
    ran, checks = doctor(shop)
    assert (ran.code, having(checks, "problem"), checks["target"]["status"]) == (2, {"database"}, "skipped")
    assert "CREATEDB" in checks["database"]["remedy"]


@pytest.mark.skipif(bool(sandbox.why_unavailable()), reason="this system has no Landlock")
def test_a_service_with_a_database_that_does_not_fit_in_the_sandbox(shop, postgres):
    role = add_database(shop, postgres)
    shop.configure(target={"start": "echo > ~/cache && python app.py"}, suite={"rerun": False})
    ran, checks = doctor(shop)
    assert (ran.code, checks["sandbox"]["status"]) == (0, "warning")
    assert having(checks, "ok") >= {"database", "target", "worktree"}
    assert "\nwritable = [" in checks["sandbox"]["message"]
    assert (postgres.databases(role), list(shop.root.glob(".git/loopd/ledger/*"))) == ([], [])
