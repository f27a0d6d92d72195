"""Signals, kills, a full disk, and two runs at once."""

import json
import resource
import signal
import subprocess
import sys

import pytest

from tests.support.patches import FIX
from tests.support.project import SHOP, until

WORKERS = """
import os, signal, time
for detach in (False, True):
    if os.fork() == 0:
        if detach:
            os.setsid()
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
        time.sleep(600)
"""


def stall(project):
    """Starts a run whose suite waits until the test lets it go."""
    flag = project.home / "stalled"
    project.append(
        "invariants/test_shop.py",
        f"""
        def test_stalls():
            import os, time
            if not os.path.exists({str(flag)!r}):
                open({str(flag)!r}, "w").close()
                time.sleep(600)
        """,
    )
    project.commit()
    running = project.spawn("run", "--json")
    until(flag.exists)
    return running


def test_sigterm_ends_the_whole_tree_and_a_second_run_is_busy_until_then(shop):
    shop.append("shop.py", WORKERS)
    running = stall(shop)
    second = shop.loopd("run", "--json")
    running.send_signal(signal.SIGTERM)
    stdout, _ = running.communicate(timeout=60)

    assert (second.code, second.outcome) == (4, "busy")
    assert (running.returncode, json.loads(stdout)["outcome"]) == (143, "interrupted")
    assert not shop.processes()
    assert shop.git("status", "--porcelain") == ""


def test_after_sigkill_the_next_run_stops_the_orphans_and_no_other_process(shop):
    running = stall(shop)
    running.kill()
    running.communicate()
    bystander = subprocess.Popen(["python", "app.py"], cwd=shop.root, env={**shop.env, "PORT": "0"})
    assert len(shop.processes()) > 1

    assert shop.loopd("run").code == 0
    assert [process.pid for process in shop.processes()] == [bystander.pid]
    log = shop.git("show", "HEAD:LOOP.md")
    assert log.index("## Interrupted") < log.index("## Green")
    assert [run["outcome"] for run in shop.loopd("log", "--json").json["runs"]] == ["green", "interrupted"]


def test_a_detached_service_is_stopped_by_its_command_also_after_a_crash(shop):
    # As with a container engine, the service is none of loopd's descendants and has none of its environment.
    server = '"$(command -v python)" -c "import os; os.setsid(); import app"'
    up = f'env -i HOME="$HOME" PORT={{port}} {server} >"$HOME/$STACK.log" 2>&1 &'
    shop.configure(
        target={
            "start": f'{up} echo $! > "$HOME/$STACK.pid"',
            "stop": 'kill $(cat "$HOME/$STACK.pid") && mv "$HOME/$STACK.pid" "$HOME/$STACK.stopped"',
            "logs": 'cat "$HOME/$STACK.log"',
            "env": {"STACK": "shop-{run}"},
        }
    )
    running = stall(shop)
    running.kill()
    running.communicate()
    assert len(list(shop.home.glob("shop-loopd-*.pid"))) == 1

    assert shop.loopd("run").code == 0
    assert len(list(shop.home.glob("shop-loopd-*.stopped"))) == 2
    until(lambda: not shop.processes())


def test_a_write_that_fails_loses_nothing_and_the_next_run_finishes_the_job(broken, provider):
    """A limit on file size stands in for a full disk."""
    broken.configure(loop={"trace": False})
    broken.use(provider(FIX))
    before = broken.read("shop.py")
    limited = broken.loopd("run", "--json", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000)))
    assert (limited.code, limited.outcome, broken.read("shop.py")) == (2, "error", before)
    assert "disk space" in limited.stderr
    assert "Traceback" not in limited.stderr
    assert not broken.processes()

    assert broken.loopd("run", "--json").outcome == "fixed"
    assert broken.read("shop.py") == SHOP
    assert f"## Interrupted: run {limited.json['run_id']}" in broken.read("LOOP.md")
    broken.git("fsck", "--strict")


@pytest.mark.parametrize("listening", ["process.stoppable()", "stop.Stop().listening()"])
def test_a_stop_signal_that_arrives_in_a_finalizer_still_stops(listening):
    script = f"""
import signal, time
from loopd.system import process
from loopd import errors
from loopd.daemon import stop

class Garbage:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)

try:
    with {listening}:
        Garbage()
        time.sleep(10)
except errors.Interrupted:
    print("stopped")
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("stopped\n", "")
