"""When the daemon runs, when it does not, and what it outlives."""

import fcntl
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.daemon.rig import EVERY_SECOND, MEND
from tests.support.project import BAD_TOTAL, GOOD_TOTAL, GREETING, TOTAL, Project, free_port

# Emptying the gate lets one run through, and removing it lets them all.
GATED = """
def test_waits_at_the_gate():
    import contextlib, os, pathlib, time

    gate = pathlib.Path(os.environ["HOME"], "gate")
    with contextlib.suppress(FileNotFoundError):
        with gate.open("r+") as file:
            file.write("reached")
        while gate.read_text():
            time.sleep(0.02)
"""
SCRIBBLES = """
import os

for name in ("app.log", "state.json", f"uploads/{os.getpid()}.json"):
    os.makedirs(os.path.dirname(name) or ".", exist_ok=True)
    with open(name, "w") as file:
        file.write(str(os.getpid()))
"""


def hold_a_run(shop, daemon):
    gate = shop.home / "gate"
    gate.touch()
    shop.commit("Start a run")
    daemon.until(gate.read_text)
    return gate


def inotify_watches(pid):
    text = ""
    for file in Path(f"/proc/{pid}/fdinfo").iterdir():
        with suppress(FileNotFoundError):  # closed meanwhile
            text += file.read_text()
    return text


def fence(shop, daemon):
    """Whatever was due has run once a later commit has been verified."""
    daemon.ran(head=shop.commit("Fence"), trigger="commit")


@pytest.mark.slow
def test_commits_fold_and_a_busy_repo_or_broken_config_is_outlived(shop, watch):
    shop.append("invariants/test_shop.py", GATED)
    shop.commit()
    daemon = watch(constants="watch.BUSY_SECONDS = 0.1")
    daemon.ran(trigger="start")

    gate = hold_a_run(shop, daemon)
    last = [shop.commit(f"During the run {number}") for number in range(3)][-1]
    gate.unlink()
    daemon.ran(head=last)
    shop.append("shop.py", "# Saves are off, since the target is not disposable.\n")
    shop.git("checkout", "-q", "-b", "topic")
    daemon.ran(branch="topic")
    assert [run["trigger"] for run in daemon.runs()] == ["start", "commit", "commit", "commit"]

    with (shop.root / ".git/loopd/lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        head = shop.commit("While another run holds the repo")
        assert "holds this repo" in daemon.until(lambda: daemon.said("trouble"))[0]
    daemon.ran(head=head, outcome="green")

    shop.configure(watch={"setle": 1})
    daemon.ran(head=shop.commit("Break the config"), outcome="green")
    fence(shop, daemon)
    [complaint] = daemon.said("config")
    assert "last good config" in complaint and "watch.setle" in complaint
    shop.configure(watch={"setle": None}, target={"start": "python ./app.py"})
    daemon.ran(head=shop.commit("Mend the config"), outcome="green", target="python ./app.py")

    hold_a_run(shop, daemon)
    assert daemon.stop() == 0
    assert daemon.runs()[-1]["outcome"] == "interrupted"
    assert shop.processes() == []


@pytest.mark.slow
def test_saves_only_report_and_the_service_cannot_feed_the_daemon(shop, provider, webhook, watch):
    model = provider(MEND)
    shop.append("shop.py", SCRIBBLES)
    shop.append("invariants/test_shop.py", GATED)
    shop.append(".gitignore", "build/\n")
    shop.write("state.json", "0")
    shop.commit()
    for folder in ("build", "node_modules"):
        shop.write(f"{folder}/deep/index.py", "")
    shop.append(".git/info/exclude", "node_modules\n")
    watching = {"settle": 0.1, "webhook": webhook.url}
    shop.configure(target={"disposable": True}, watch=watching, suite={"rerun": False})
    shop.use(model)
    daemon = watch()
    daemon.until(lambda: len(daemon.runs()) == 3)  # by when it knows the service's files
    if sys.platform == "linux":
        watches = inotify_watches(daemon.child.pid)
        assert not any(f"ino:{(shop.root / name).stat().st_ino:x} " in watches for name in ("build", "node_modules"))

    head = shop.git("rev-parse", "HEAD")
    shop.write("build/out.py", "ignored")
    shop.append("LOOP.md", "\nA remark.\n")
    (shop.root / "shop.py").touch()
    with pytest.raises(subprocess.TimeoutExpired):
        daemon.child.wait(1.5)
    assert len(daemon.runs()) == 3

    gate = shop.home / "gate"
    gate.touch()
    shop.write("new/folder/module.py", "")
    daemon.until(gate.read_text)
    shop.replace("shop.py", GOOD_TOTAL, BAD_TOTAL)  # during a run
    gate.unlink()
    assert daemon.ran(after=4) == daemon.ran(trigger="save", command="check", outcome="red")
    shop.write("new/folder/module.py", "# in a folder that was not there at the start")
    daemon.ran(after=5, trigger="save")
    assert daemon.stop() == 0
    assert (model.requests, webhook.bodies, shop.git("rev-parse", "HEAD")) == ([], [], head)


@pytest.mark.slow
def test_an_outage_is_written_down_once_and_a_dead_webhook_harms_nothing(shop, webhook, watch):
    port = free_port()
    shop.replace(
        "invariants/test_shop.py", "def test_greeting", '@pytest.mark.invariant(tier="quick")\ndef test_greeting'
    )
    shop.replace("invariants/test_shop.py", "from client", "import pytest\nfrom client")
    shop.configure(
        target={"start": None, "url": f"http://127.0.0.1:{port}", "ready_timeout": 0.2},
        watch={"schedules": {"quick": EVERY_SECOND}, "webhook": webhook.url},
    )
    shop.commit()
    webhook.status = 404
    # One retry only, since a later one could cover the commit below.
    daemon = watch(constants="watch.BACK_OFF_SECONDS = (0.1, 600)")
    daemon.ran(trigger="retry")
    daemon.ran(trigger="schedule", command="check")
    head = shop.git("rev-parse", "HEAD")
    assert "HTTP 404" in daemon.until(lambda: daemon.said("webhook"))[0]
    daemon.ticks(1)
    assert shop.git("rev-parse", "HEAD") == head
    assert [(body["event"], body["outcome"]) for body in webhook.bodies] == [("broke", "inconclusive")]

    webhook.status = 200
    with subprocess.Popen([sys.executable, "app.py"], cwd=shop.root, env={**shop.env, "PORT": str(port)}) as service:
        try:
            tick = daemon.ran(trigger="schedule", outcome="green")
            daemon.until(lambda: webhook.events[1:] == ["recovered"])
            shop.commit()
            on_commit = daemon.ran(trigger="commit")
            daemon.stop()
        finally:
            service.kill()
    assert [finding["id"] for finding in tick["findings"]] == [GREETING]
    assert [finding["id"] for finding in on_commit["findings"]] == [TOTAL]
    assert "quiet-path" not in daemon.log


def test_a_linked_worktree_is_watched_and_brought_up_to_date_when_that_is_safe(shop, watch):
    shop.configure(watch={"fast_forward": True, "schedules": {"all": EVERY_SECOND}})
    shop.commit()
    origin = Project(shop.home, "origin")
    origin.git("pull", "-q", str(shop.root), "main")
    linked = shop.home / "linked"
    shop.git("remote", "add", "origin", str(origin.root))
    shop.git("fetch", "-q")
    shop.git("worktree", "add", "-q", "--track", "-b", "unattended", str(linked), "origin/main")

    origin.write("one.txt", "1")
    first = origin.commit()
    daemon = watch(cwd=linked)
    assert daemon.ran(trigger="start")["head"] == first

    (linked / "one.txt").write_text("edited")
    origin.commit()
    daemon.until(lambda: "uncommitted changes" in daemon.said("upstream")[-1])
    shop.git("-C", str(linked), "commit", "-qam", "Local work")
    daemon.ran(head=shop.git("-C", str(linked), "rev-parse", "HEAD"))


def test_bad_settings_are_refused_at_the_start(shop):
    shop.configure(watch={"webhook": "ftp://127.0.0.1/quiet-path"})
    ran = shop.loopd("watch")
    assert ran.code == 2
    assert "watch.webhook is not an http" in ran.stderr and "quiet-path" not in ran.stderr


@pytest.mark.slow
def test_a_warm_pytest_that_is_too_large_is_let_go_when_idle(shop, watch):
    # The daemon is under this limit alone, and over it with its pytest.
    daemon = watch(constants="watch.IDLE_AFTER_SECONDS = 0; runs.MAX_IDLE_BYTES = 75_000_000")
    daemon.ran(outcome="green")
    daemon.until(lambda: daemon.said("memory"))
    assert [process.pid for process in shop.processes()] == [daemon.child.pid]


def test_garbage_is_freed_after_a_run_without_waiting_for_the_collector(shop, watch):
    freed = shop.home / "freed"
    cycle = "import gc; gc.disable(); cycle = type('Cycle', (), {})(); cycle.itself = cycle"
    tell = f"import os, weakref; weakref.finalize(cycle, os.mkdir, {str(freed)!r})"
    daemon = watch(constants=f"{cycle}; {tell}; del cycle")
    daemon.until(freed.exists)
    assert daemon.runs()
