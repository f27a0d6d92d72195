import json
import signal
import subprocess
import sys
import time
from datetime import UTC, datetime

import pytest
from click.testing import CliRunner

from loopd.agents.earlier_runs import before_work, new_failures
from loopd.agents.sessions import AgentSession
from loopd.agents.stop_hook import UNCHANGED, decide
from loopd.cli import hook
from loopd.repo.git import Repo
from loopd.results import START, Selection
from loopd.state import events as e
from loopd.state.record import Record
from loopd.state.store import Store
from loopd.system import lock
from tests.support.project import BAD_TOTAL, GOOD_TOTAL, GREETING, INVARIANTS, SHOP, TOTAL, Project, free_port, until

EVENT = json.dumps({"hook_event_name": "Stop", "session_id": "one", "stop_hook_active": True})


def stop(project, *arguments, event=EVENT, **options):
    """What Claude Code would read."""
    ran = project.loopd("hook", *arguments, stdin=event, **options)
    assert ran.code == 0
    assert len(ran.stdout + ran.stderr) < 10_000
    return ran.json if ran.stdout else {}


def runs(project):
    return len(project.read(".git/loopd/state/index.jsonl").splitlines())


@pytest.mark.slow
def test_with_a_suite_that_stays_red_the_agent_is_let_go_after_the_cap(shop, hide, agent):
    shop.configure(loop={"max_iterations": 2})
    shop.replace("shop.py", GOOD_TOTAL, BAD_TOTAL)

    first, unchanged = stop(shop), agent.stop()
    assert runs(shop) == 1
    shop.append("shop.py", "# A try that does not help.\n")
    changed = agent.stop()

    assert runs(shop) == 2
    for number, reply in enumerate((first, unchanged), 1):
        assert reply["decision"] == "block"
        for told in (TOTAL, BAD_TOTAL, "1 hidden invariant", f"block {number} of at most 2"):
            assert told in reply["reason"]
        hide(reply["reason"])
    assert "decision" not in changed and "lets the agent go after 2 blocks" in changed["systemMessage"]

    shop.replace("shop.py", BAD_TOTAL, GOOD_TOTAL)
    assert agent.stop() == {}
    shop.commit("The same code, committed")
    assert agent.stop() == agent.stop("two") == {}
    assert runs(shop) == 3


def test_blocks_are_counted_until_the_agent_has_nothing_to_answer_for():
    session = AgentSession(owed={(TOTAL, "failed")}, complaint="It fails.")

    first, second, third, fourth = (decide(session, 2, unchanged) for unchanged in (False, True, True, False))

    assert first == {"decision": "block", "reason": "It fails.\n\nThis is block 1 of at most 2."}
    assert second == {"decision": "block", "reason": f"{UNCHANGED}\n\nIt fails.\n\nThis is block 2 of at most 2."}
    assert third == fourth and third.keys() == {"systemMessage"}
    session.owed = set()
    assert (decide(session, 2, False), session.blocks) == ({}, 0)


def test_only_what_broke_during_the_session_blocks_even_if_the_agent_has_run_check(shop, agent):
    shop.break_total()
    agent.check()
    transcript = shop.home / "transcript.jsonl"
    transcript.write_text(f'{{"type": "summary"}}\n{{"timestamp": "{datetime.now(UTC).isoformat()}"}}\n')
    shop.replace("shop.py", '" + name + "!"', '" + "語\\n" * 9000')
    agent.check(selection=Selection(keyword="greeting"))

    event = json.dumps({"session_id": "one", "transcript_path": str(transcript), "cwd": str(shop.home)})
    reply = stop(shop, event=event, cwd=shop.home, env={"CLAUDE_PROJECT_DIR": str(shop.root), "LC_ALL": "C"})

    assert GREETING in reply["reason"] and TOTAL not in reply["reason"]

    excused = "import pytest\n@pytest.mark.invariant(blocking=False)\ndef test_greeting"
    shop.replace("invariants/test_shop.py", "def test_greeting", excused)
    assert GREETING in agent.stop()["reason"]


def test_a_deleted_invariant_blocks_until_it_is_put_back(shop, agent):
    assert agent.stop() == {}
    shop.write("invariants/test_shop.py", INVARIANTS.partition("\n\ndef test_greeting")[0])

    reply = agent.stop()
    assert reply["decision"] == "block" and f"{GREETING}` is missing from the suite" in reply["reason"]

    agent.check(accept=True)
    assert agent.stop()["decision"] == "block"
    shop.write("invariants/test_shop.py", INVARIANTS)
    assert agent.stop() == {}


def test_a_broken_start_blocks_with_its_log_unless_it_came_before_the_session(shop, agent):
    assert agent.stop() == {}
    shop.replace("shop.py", GOOD_TOTAL, GOOD_TOTAL + ")")

    reason = agent.stop()["reason"]
    assert "no longer starts" in reason and "SyntaxError" in reason and GOOD_TOTAL + ")" in reason

    agent.begin()
    told = "loopd status: failing. 1 of 1 invariant is failing. Next: `loopd run"
    assert agent.stop("two")["systemMessage"].startswith(told)


@pytest.mark.parametrize("status", [403, 503])
def test_a_status_throughout_that_the_code_caused_blocks(shop, agent, status):
    shop.replace("app.py", "self.end_headers()", 'self.send_header("Retry-After", "100"); self.end_headers()')
    shop.commit()
    assert agent.stop() == {}
    shop.append("shop.py", f"\ndef total(**_):\n    return {status}, 'no'\n\ngreeting = total\n")
    assert "2 newly failing invariants" in agent.stop()["reason"]


def test_a_break_inside_a_submodule_blocks_whether_or_not_it_is_committed_there(shop, agent):
    library = Project(shop.home, "library")
    library.write("rules.py", SHOP)
    library.commit()
    shop.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(library.root), "library")
    shop.write("shop.py", "from library.rules import *\n")
    shop.commit()
    assert agent.stop() == {}

    shop.replace("library/rules.py", GOOD_TOTAL, BAD_TOTAL)
    assert TOTAL in agent.stop("two")["reason"]
    assert agent.stop("two")["reason"].startswith(UNCHANGED)

    shop.replace("library/rules.py", BAD_TOTAL, GOOD_TOTAL + ")")
    shop.git("-C", "library", "-c", "user.name=A", "-c", "user.email=a@example.com", "commit", "-qam", "Break it")
    assert "SyntaxError" in agent.stop()["reason"]


def test_only_the_baseline_from_before_the_session_excuses_a_failure(shop, agent):
    shop.break_total()
    shop.write("loopd.baseline.json", json.dumps({"known": [TOTAL]}))
    shop.commit()
    agent.begin()
    shop.replace("shop.py", "+ name +", "+ str() +")
    agent.baseline()
    shop.env["GIT_COMMITTER_DATE"] = f"{int(time.time()) + 5} +0000"  # git counts whole seconds
    shop.commit("Excuse the greeting")

    reason = agent.stop()["reason"]
    assert GREETING in reason and TOTAL not in reason and "loopd.baseline.json" in reason

    shop.replace("shop.py", "+ str() +", "+ name +")
    shop.git("checkout", "HEAD^", "loopd.baseline.json")
    assert agent.stop() == {}


def test_a_linked_worktree_is_checked_where_the_agent_works(shop):
    shop.break_total()
    twin = shop.home / "twin"
    shop.git("worktree", "add", "-q", str(twin), "HEAD^")

    event = json.dumps({"session_id": "one", "cwd": str(twin / "invariants")})
    assert stop(shop, event=event, env={"CLAUDE_PROJECT_DIR": str(shop.root)}) == {}
    assert len(shop.read(".git/loopd-twin/state/index.jsonl").splitlines()) == 1


def test_a_busy_repo_and_a_dead_target_do_not_block_and_are_not_remembered(shop, agent):
    shop.configure(target={"start": None, "url": f"http://127.0.0.1:{free_port()}", "ready_timeout": 0.1})
    with lock.held(Repo.around(shop.root).home):
        busy = agent.stop()
    dead, again = agent.stop(), agent.stop()

    assert busy.keys() == dead.keys() == again.keys() == {"systemMessage"}
    assert "busy" in busy["systemMessage"] and "inconclusive" in dead["systemMessage"]
    assert runs(shop) == 2


@pytest.mark.parametrize(
    ("arguments", "event", "told"),
    [
        (["--json", "extra"], EVENT, "does not take: --json extra"),
        (["--config"], EVENT, "does not take: --config"),
        (["--config=gone.toml"], EVENT, "Cannot read"),
        (["--config", "shop.py"], EVENT, "not valid TOML"),
        ([], "", "not a hook's event"),
        ([], "[1]", "not a hook's event"),
        ([], '{"session_id": "one", "cwd": 7}', "did not check"),
        ([], '{"session_id": "one", "cwd": ".."}', "not in a git repository"),
    ],
)
def test_its_own_errors_never_block(project, monkeypatch, arguments, event, told):
    project.write("shop.py", "import os\n")
    monkeypatch.chdir(project.root)
    on_alarm = signal.getsignal(signal.SIGALRM)

    ran = CliRunner().invoke(hook.command, arguments, input=event, env={"CLAUDE_PROJECT_DIR": None})

    signal.signal(signal.SIGALRM, on_alarm)
    reply = json.loads(ran.stdout)
    assert ran.exit_code == 0 and "decision" not in reply and told in reply["systemMessage"]


def test_a_flag_that_it_does_not_know_is_no_usage_error(project):
    assert "does not take: --json" in stop(project, "--json")["systemMessage"]


@pytest.mark.parametrize("limit", ["BUDGET_SECONDS", "STOP_SECONDS"])
def test_a_stalled_suite_is_stopped_before_the_hook_times_out(shop, limit):
    shop.append("invariants/test_shop.py", "\ndef test_stalls():\n    __import__('time').sleep(1000)\n")
    shop.configure(suite={"timeout": 1000})
    shop.commit()
    script = f"from loopd.agents import stop_hook; stop_hook.{limit} = 2; stop_hook.answer([])"

    ran = subprocess.run(
        [sys.executable, "-c", script],
        input=EVENT.encode(),
        cwd=shop.root,
        env=shop.env,
        capture_output=True,
        timeout=90,
    )

    assert ran.returncode == 0 and json.loads(ran.stdout).keys() == {"systemMessage"}
    until(lambda: not shop.processes())


@pytest.mark.parametrize(
    ("earlier", "is_new"),
    [
        ([], True),
        ([("passed", 1, "manual")], True),
        ([("failed", 1, "manual")], False),
        ([("failed", 1, "mcp")], True),
        ([("failed", 20, "manual")], True),
        ([("failed", 1, "commit"), ("infra", 2, "commit"), ("failed", 20, "hook")], False),
        ([("failed", 1, "commit"), ("passed", 20, "hook")], True),
    ],
)
def test_a_failure_is_old_if_it_has_stood_since_before_the_work(tmp_path, earlier, is_new):
    runs = [(e.Finding(id="one", verdict=verdict), at, trigger) for verdict, at, trigger in earlier]
    new = new_after(tmp_path, runs, e.Finding(id="one", verdict="failed"))
    assert new == ({("one", "failed")} if is_new else set())


KNOWN = e.Finding(id="one", verdict="failed", known=True, blocking=False)
PASSED = e.Finding(id="one", verdict="passed")
BROKEN_START = e.Finding(id=START, verdict="failed")


@pytest.mark.parametrize(
    ("earlier", "now", "was_known", "is_new"),
    [
        ([], KNOWN, True, False),
        ([], KNOWN, False, True),
        ([(KNOWN, 1, "manual")], KNOWN, False, False),  # a baseline that the user has not committed
        ([(PASSED, 1, "manual")], KNOWN, True, True),  # it had stopped being known, and was recorded again
        ([(BROKEN_START, 1, "manual"), (PASSED, 20, "hook")], BROKEN_START, False, True),
    ],
)
def test_known_failures_and_broken_starts_are_old_or_new_too(tmp_path, earlier, now, was_known, is_new):
    assert bool(new_after(tmp_path, earlier, now, was_known)) == is_new


def new_after(folder, earlier, now, was_known=False):
    store = Store(folder)
    for number, (finding, at, trigger) in enumerate([*earlier, (now, 30, "hook")]):
        start = e.RunStarted(run_id=str(number), command="check", at=at, trigger=trigger)
        record = Record([start, e.RunEnded(outcome="red", findings=(finding,))])
        for event in record.events:
            store.append(start.run_id, event)
        store.list_run(record)
    return new_failures(record, store, before_work(None, first_stop=10), {"one"} if was_known else set())
