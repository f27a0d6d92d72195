"""The one protocol to child processes."""

import signal
import sys

import pytest

from loopd.system.children import Child

WORKER = """
import pathlib, time
from loopd.system.children import serve_parent

def work(order, send):
    try:
        print("a stray line", flush=True)
        send(order)
        time.sleep(600)
    finally:
        send({"too long for a pipe that nobody reads": "x" * 1_000_000})
        pathlib.Path("cleaned-up").touch()

serve_parent(work)
"""


def python(source, folder=None):
    return Child([sys.executable, "-c", source], cwd=folder)


def test_a_worker_echoes_any_text_and_cleans_up_when_its_pipe_closes(tmp_path):
    worker, order = python(WORKER, tmp_path), {"text": "語\n\udce9" * 100_000}
    worker.send(order)

    assert worker.receive(60) == order
    assert worker.receive(0) is None
    assert worker.stop() == 0
    assert (tmp_path / "cleaned-up").exists()


@pytest.mark.parametrize("rest", ["", '{"cut": ', "no message\n", "[1]\n"])
def test_what_is_no_whole_message_ends_the_exchange(rest):
    child = python(f"print('{{}}'); print({rest!r}, end='')")
    assert child.receive() == {}
    with pytest.raises(EOFError):
        child.receive()
    child.send({"to": "nobody"})
    child.stop()


def test_a_child_that_ignores_its_pipe_can_be_killed():
    child = python("import time; time.sleep(600)")
    child.kill()
    assert (child.is_running(), child.stop()) == (False, -signal.SIGKILL)
