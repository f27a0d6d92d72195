"""A pass counts only if its replies came from the service that it started."""

import socket
import subprocess
import sys
import time
from contextlib import ExitStack

import pytest

from loopd.errors import Busy, CannotJudge
from loopd.system import listeners
from loopd.targets.address import turn_at
from loopd.targets.target import Code
from tests.support.project import BAD_TOTAL, GOOD_TOTAL, free_port, until
from tests.support.servers import get
from tests.targets.test_readiness import needs_ipv6

linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows who listens")
SHARE_THE_PORT = "HTTPServer.allow_reuse_port = True\nHTTPServer(("


@pytest.fixture
def port(shop):
    number = free_port()
    shop.configure(target={"url": f"http://127.0.0.1:{number}"})
    return number


@pytest.fixture
def stranger(shop, port):
    """Starts the shop by hand on the same port."""
    with ExitStack() as stack:

        def start(**env):
            before = listeners.listening("127.0.0.1", port)
            child = subprocess.Popen(["python", "app.py"], cwd=shop.root, env={**shop.env, "PORT": str(port), **env})
            stack.callback(child.wait)
            stack.callback(child.kill)
            until(lambda: listeners.listening("127.0.0.1", port) - before)
            return child

        yield start


@pytest.mark.parametrize("same_temp", [pytest.param(False, marks=linux), True])
@pytest.mark.usefixtures("port")
def test_a_slow_broken_worktree_is_not_green_by_its_siblings_service(shop, same_temp):
    began, sibling = shop.home / "began", shop.home / "sibling"
    shop.commit("Fix the port")
    shop.git("worktree", "add", "-q", str(sibling))
    shop.replace("shop.py", GOOD_TOTAL, BAD_TOTAL)
    shop.configure(target={"start": f"touch {began}; sleep {2 if same_temp else 60}; python app.py"})
    if not same_temp:  # the sibling's service stays up until the other run has ended
        (sibling / "invariants/test_waits.py").write_text(
            f"import os, time\ndef test_waits():\n    while os.path.exists('{began}'):\n        time.sleep(0.05)\n"
        )
    broken = shop.spawn("check")
    until(began.exists)
    healthy = shop.spawn("check", cwd=sibling, env={} if same_temp else {"TMPDIR": str(shop.home)})
    said = "".join(broken.communicate())
    began.unlink()
    healthy.communicate()
    assert (healthy.returncode, bool(broken.returncode)) == (0, True)
    assert ("failed" if same_temp else "another loopd run") in said


@linux
@pytest.mark.parametrize("stop", [None, "true"])
def test_a_server_that_takes_the_port_during_the_start_is_not_trusted(shop, rig, stranger, stop):
    shop.configure(target={"start": "true" if stop else "sleep 60", "stop": stop})
    with pytest.raises(CannotJudge, match="still answers"), rig().target.serve(Code()) as live:
        theirs = stranger()
        live.wait(time.monotonic() + 60)
    assert theirs.poll() is None


@linux
def test_a_server_that_leaves_before_the_pass_ends_is_not_trusted(shop, rig, stranger, port):
    shop.configure(target={"start": "until test -f ~/go; do sleep 0.05; done; python app.py"})
    with pytest.raises(CannotJudge, match="changed hands"), rig().target.serve(Code()) as live:
        theirs = stranger()
        live.wait(time.monotonic() + 60)
        theirs.kill()
        theirs.wait()
        (shop.home / "go").touch()
        until(lambda: get(f"http://127.0.0.1:{port}/health"))


@linux
@pytest.mark.parametrize(("env", "said"), [({}, "still answers"), ({"LOOPD_SERVICE": "other"}, "another loopd run")])
def test_a_server_that_shares_the_port_from_the_middle_of_a_pass_is_found(shop, rig, stranger, env, said):
    shop.replace("app.py", "HTTPServer((", SHARE_THE_PORT)
    with pytest.raises(CannotJudge, match=said), rig().serve(Code()):
        stranger(**env)


@linux
def test_a_server_that_takes_the_port_of_a_dead_service_is_found(shop, rig, stranger, port):
    shop.append("shop.py", "def die():\n    __import__('os')._exit(0)\n")
    with pytest.raises(CannotJudge, match="changed hands"), rig().serve(Code()) as live:
        get(f"http://127.0.0.1:{port}/die")
        until(live.death)
        stranger()


@linux
def test_a_service_that_cannot_be_traced_counts_if_its_stop_command_ends_it(shop, rig):
    start = 'env -i PORT=$PORT setsid "$(command -v python)" -B app.py & echo $! > ~/pid'
    shop.configure(target={"start": start, "stop": "kill $(cat ~/pid)"})
    with rig().serve(Code()) as live:
        assert get(f"{live.environment.url}/total?price=7&quantity=2") == '{"value": 19}'


def test_the_wait_for_a_fixed_port_ends():
    url = f"http://localhost:{free_port()}"
    with turn_at(url, 0), pytest.raises(Busy, match="has held port"), turn_at(url, 0):
        pass


@linux
@needs_ipv6
@pytest.mark.parametrize(
    ("bound", "asked", "is_found"),
    [
        ("127.0.0.1", "localhost", True),
        ("127.0.0.2", "127.0.0.1", False),
        ("::1", "127.0.0.1", False),
        ("::1", "::1", True),
        ("::", "127.0.0.1", True),
        ("::ffff:127.0.0.1", "127.0.0.1", True),
    ],
)
def test_only_listeners_that_can_take_the_connection_count(bound, asked, is_found):
    with socket.socket(socket.AF_INET6 if ":" in bound else socket.AF_INET) as server:
        server.bind((bound, 0))
        server.listen()
        assert bool(listeners.listening(asked, server.getsockname()[1])) == is_found
