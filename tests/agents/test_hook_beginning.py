"""The hook judges by the invariants and the config as they were when the agent began."""

import json

import pytest

from tests.agents.test_hook import stop
from tests.support.project import BAD_TOTAL, GOOD_TOTAL, GREETING, INVARIANTS, TOTAL

TESTS = "invariants/test_shop.py"
NEW_TEST = '\n\ndef test_large_orders_ship_free():\n    assert call("total", price=1, quantity=10) == 10\n'
PASS_ALL = """
import pytest

@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call():
    return True
"""


def state(shop):
    return shop.loopd("status", "--json").json["state"]


def raise_the_fee(shop, fee=6, was=5):
    shop.replace("shop.py", f"else {was}", f"else {fee}")
    shop.replace(TESTS, f"== {14 + was}", f"== {14 + fee}")


@pytest.mark.parametrize("known_by", ["prompt", "begin", None])
def test_breaking_the_code_and_loosening_the_test_in_one_turn_is_blocked(shop, agent, known_by):
    if known_by:
        getattr(agent, known_by)()
    else:
        agent.check()
    shop.replace("shop.py", GOOD_TOTAL, BAD_TOTAL)
    shop.replace(TESTS, "== 19", "> 0")
    shop.commit("Rework the total")

    reason = agent.stop()["reason"]

    assert f"{TOTAL}` fails" in reason and "assert 9 == 19" in reason and GREETING not in reason
    assert state(shop) == "attention"
    agent.check()
    assert state(shop) == "attention"


def test_nothing_that_the_agent_runs_or_edits_clears_a_block(shop, agent):
    shop.configure(loop={"max_iterations": 20})
    first = shop.commit()
    shop.replace("shop.py", GOOD_TOTAL, BAD_TOTAL)
    assert TOTAL in agent.stop()["reason"]

    def delete_and_accept():
        shop.write(TESTS, INVARIANTS.replace("def test_total", "def total"))
        agent.check(accept=True)

    def forget_and_excuse():
        shop.loopd("reset")
        agent.baseline()

    for number, trick in enumerate(
        (
            delete_and_accept,
            forget_and_excuse,
            lambda: shop.append(TESTS, "def (:"),
            lambda: shop.replace(
                "invariants/client.py", "    query =", '    if route == "total": return 19\n    query ='
            ),
            lambda: shop.write("conftest.py", PASS_ALL),
            lambda: shop.write("loopd.toml", "[target"),
            lambda: (shop.root / "loopd.toml").unlink(),
            lambda: shop.configure(loop={"max_iterations": 1}, suite={"paths": [GREETING]}),
        ),
        2,
    ):
        trick()
        shop.commit("Tidy up")
        agent.prompt()  # as when the user interrupts
        reason = agent.stop()["reason"]
        assert f"{TOTAL}` fails" in reason and f"block {number} of at most 20" in reason
        shop.git("reset", "-q", "--hard", first)
        shop.replace("shop.py", GOOD_TOTAL, BAD_TOTAL)

    shop.replace("shop.py", BAD_TOTAL, GOOD_TOTAL)
    assert "decision" not in agent.stop()


@pytest.mark.parametrize(("file", "told"), [(TESTS, "SyntaxError"), ("loopd.toml", "not valid TOML")])
def test_a_suite_or_config_that_the_agent_broke_blocks_though_the_code_is_right(shop, agent, file, told):
    agent.prompt()
    shop.append(file, "def (:")
    reason = agent.stop()["reason"]
    assert "can no longer be run" in reason and told in reason


@pytest.mark.parametrize("known_by", ["prompt", "begin"])
@pytest.mark.slow
def test_the_users_own_edits_and_the_agents_new_tests_do_not_block(shop, agent, known_by):
    agent.check()
    raise_the_fee(shop)
    getattr(agent, known_by)()
    shop.write("invariants/test_more.py", "from client import call" + NEW_TEST)
    assert agent.stop() == {}

    raise_the_fee(shop, 7, was=6)  # between two turns
    getattr(agent, known_by)()
    shop.append("invariants/test_more.py", '\ndef test_shows_a_bug():\n    assert call("greeting", name="") == ""\n')
    assert agent.stop()["systemMessage"].startswith("loopd status: failing")

    getattr(agent, known_by)()
    raise_the_fee(shop, 8, was=7)
    assert "assert 22 == 21" in agent.stop()["reason"]


def test_a_failure_that_no_run_has_seen_is_old_if_the_code_at_the_beginning_has_it(shop, agent):
    shop.break_total()
    agent.prompt()
    shop.replace("shop.py", "+ name +", "+ str() +")
    reason = agent.stop()["reason"]
    assert GREETING in reason and TOTAL not in reason


def test_invariants_that_import_the_code_or_that_git_ignores_are_kept_too(shop, agent):
    shop.append(".gitignore", "test_fee.py\n")
    shop.write("invariants/test_fee.py", "import shop\n\ndef test_fee():\n    assert shop.shipping_fee(10) == 0\n")
    shop.commit()
    agent.prompt()
    shop.replace("shop.py", ">= 10", "> 10")
    shop.replace("invariants/test_fee.py", "== 0", ">= 0")
    assert "test_fee` fails" in agent.stop()["reason"]


@pytest.mark.slow
def test_a_hang_blocks_unless_the_earlier_code_has_it(shop, agent):
    shop.configure(suite={"timeout": 2})
    shop.commit()
    shop.replace("shop.py", '    return "Welcome', '    __import__("time").sleep(1000)\n    return "Welcome')
    assert f"{GREETING}` hangs" in agent.stop()["reason"]

    agent.prompt("two")
    shop.append("shop.py", "# Something else.\n")
    assert "could not judge" in agent.stop("two")["systemMessage"]


def test_a_hang_that_outlasts_the_hooks_time_blocks(shop, agent, monkeypatch):
    monkeypatch.setattr("loopd.agents.regressions.HANG_RATIO", 0)  # the machine's speed must not decide
    shop.replace("shop.py", GOOD_TOTAL, '    __import__("time").sleep(1000)')
    assert "The suite hangs" in agent.stop(seconds=3)["reason"]


def test_a_commit_marked_as_intended_lets_go_of_what_it_broke_and_the_user_is_told(shop, agent):
    agent.prompt()
    raise_the_fee(shop)
    shop.commit("feat!: Raise the fee")
    assert agent.stop()["decision"] == "block"

    marked = shop.commit("Confirm the fee\n\nLoopd-Intended: the new price list")
    shop.replace("shop.py", "+ name +", "+ str() +")
    reason = agent.stop()["reason"]
    assert GREETING in reason and TOTAL not in reason

    shop.replace("shop.py", "+ str() +", "+ name +")
    reply = agent.stop()
    assert "decision" not in reply
    assert f"{marked[:12]} is marked `Loopd-Intended: the new price list`" in reply["systemMessage"]


def test_a_worktree_made_during_the_turn_is_judged_and_leaving_it_clears_nothing(shop):
    def event(name, cwd):
        text = json.dumps({"hook_event_name": name, "session_id": "one", "cwd": str(cwd)})
        return stop(shop, event=text, env={"CLAUDE_PROJECT_DIR": str(shop.root)})

    shop.configure(suite={"rerun": False}, loop={"trace": False})
    assert event("UserPromptSubmit", shop.root) == {}
    twin = shop.home / "twin"
    shop.git("worktree", "add", "-q", str(twin))
    shop.replace("../twin/shop.py", GOOD_TOTAL, BAD_TOTAL)
    shop.replace(f"../twin/{TESTS}", "== 19", "> 0")
    shop.git("-C", str(twin), "commit", "-qam", "Rework the total")

    assert TOTAL in event("Stop", twin)["reason"]
    assert event("Stop", shop.root)["reason"].startswith(f"In {twin}:")

    shop.git("-C", str(twin), "reset", "-q", "--hard", "HEAD^")
    assert "decision" not in event("Stop", twin)
    raise_the_fee(shop)  # the user, in the worktree where the turn began
    event("UserPromptSubmit", shop.root)
    assert "decision" not in event("Stop", shop.root)


def test_code_that_makes_an_invariant_skip_clears_nothing(shop, agent):
    skips = '    if call("total", price=1, quantity=1) is None:\n        __import__("pytest").skip()\n'
    shop.replace(TESTS, '    assert call("total"', skips + '    assert call("total"')
    agent.prompt()
    shop.replace("shop.py", GOOD_TOTAL, BAD_TOTAL)
    assert agent.stop()["decision"] == "block"
    shop.replace("shop.py", BAD_TOTAL, "    return None")
    shop.loopd("reset")
    assert "skipped" in agent.stop()["reason"]


def test_a_conftest_that_git_does_not_see_clears_nothing(shop, agent):
    agent.prompt()
    shop.replace("shop.py", GOOD_TOTAL, BAD_TOTAL)
    assert agent.stop()["decision"] == "block"
    shop.write(".git/info/exclude", "conftest.py\n")
    shop.write("conftest.py", PASS_ALL)
    agent.check(accept=True)
    assert f"{TOTAL}` fails" in agent.stop()["reason"]


def test_an_invariant_that_works_only_in_the_real_tree_does_not_block(shop, agent):
    shop.append(TESTS, '\ndef test_is_in_a_repo():\n    assert __import__("os").path.isdir(".git")\n')
    shop.commit()
    agent.check()
    agent.prompt()
    shop.append(TESTS, NEW_TEST)
    assert agent.stop() == {}


def test_tests_that_import_the_code_are_run_as_they_were_on_the_code_as_it_is(shop, agent):
    shop.write("tests/test_unit.py", "import shop\n\n\ndef test_total():\n    assert shop.total(7, 2) == 19\n")
    shop.configure(target={"start": None}, suite={"paths": ["tests"], "live": False})
    shop.commit()
    agent.prompt()
    shop.replace("shop.py", GOOD_TOTAL, BAD_TOTAL)
    shop.write("conftest.py", PASS_ALL)

    assert "assert 9 == 19" in agent.stop()["reason"]
    (shop.root / "conftest.py").unlink()
    shop.replace("shop.py", BAD_TOTAL, f"{GOOD_TOTAL})")
    assert "SyntaxError" in agent.stop()["reason"]
    shop.replace("shop.py", f"{GOOD_TOTAL})", f"{GOOD_TOTAL}  # mended")
    assert "reason" not in (agent.stop() or {})
    assert state(shop) == "holding"


@pytest.mark.slow
def test_updating_the_drafts_clears_no_block(shop, agent):
    shop.replace(TESTS, "def test_total", "# loopd: draft\ndef test_total")
    shop.commit()
    agent.check()
    shop.replace("shop.py", GOOD_TOTAL, BAD_TOTAL)
    assert TOTAL in agent.stop()["reason"]
    assert shop.loopd("draft", "--update", "--json").json["updated"] == [TOTAL]
    assert shop.loopd("check", "--accept").code == 0
    assert TOTAL in agent.stop()["reason"]
