import io
import os
import pty
import re
import subprocess
import sys

import pytest

from loopd.reports import console, progress, terminal
from loopd.results import Result
from loopd.state import events as e
from loopd.state.record import Record
from loopd.steps.runner import _Count
from tests.support.project import until

STEP = e.Progress(text="Fault 3 of 20", done=2, total=20)
PART = e.Progress(text="Ran [bold]4\x1b[2J", within=True)


def stderr_for(monkeypatch, is_terminal, seconds=0.01):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", stream)
    for name in ("TERMINAL_SECONDS", "PLAIN_SECONDS"):
        monkeypatch.setattr(progress, name, (seconds, seconds))
    return stream


def test_a_terminal_shows_the_step_and_its_part_as_text_and_erases_them_before_a_line(monkeypatch):
    stream = stderr_for(monkeypatch, True)
    with progress.shown():
        progress.follow(STEP)
        progress.follow(PART)
        until(lambda: "Ran [bold]4" in stream.getvalue())
        console.write("A line\n", stream)
    shown = stream.getvalue()
    assert "Fault 3 of 20" in shown and "━" in shown and "\x1b[2J" not in shown
    assert "\x1b[2KA line\n" in shown and shown.endswith(("\x1b[2K", "A line\n"))


def test_a_pipe_gets_plain_lines_only_from_commands_that_are_otherwise_silent(monkeypatch):
    stream = stderr_for(monkeypatch, False)
    with progress.shown():
        progress.follow(e.Progress(text="A run's step"))
        assert not progress._display._thread
    with progress.shown(in_a_pipe_too=True):
        progress.follow(STEP)
        progress.follow(PART)
        until(lambda: re.search(r"(?m)^\[\d\d:\d\d\] Fault 3 of 20: Ran", stream.getvalue()))
        progress.follow(e.Progress(text="The next step"))
        until(lambda: "] The next step\n" in stream.getvalue())
    assert not re.search("[\x1b\r]", stream.getvalue())


def test_short_work_shows_nothing_and_imports_no_rich(monkeypatch):
    stream = stderr_for(monkeypatch, True, seconds=600)
    for name in ("rich", "rich.live", "rich.console", "rich.table"):
        monkeypatch.setitem(sys.modules, name, None)
    with progress.shown():
        progress.follow(STEP)
        console.write("green\n", stream)
    assert stream.getvalue() == "green\n"


def test_a_pass_is_counted_without_naming_an_invariant():
    counted = _Count(3)
    results = [Result("a", "passed"), *[Result("secret[7]", "failed", hidden=True)] * 2, Result("c", "passed")]
    assert [counted.after(each).text for each in results] == [
        "Ran 1 of 3 invariants",
        *["Ran 2 of 3 invariants, 1 failed"] * 2,
        "Ran 3 invariants, 1 failed",
    ]


def test_a_long_traceback_keeps_its_cause():
    message = "It printed:\nTraceback\n" + "  File\n" * 80 + "KeyError: 'PORT'\nMend it."
    record = Record([e.RunStarted(run_id="", command="draft"), e.RunEnded(outcome="error", message=message)])
    lines = [text for text, _ in terminal.conclusion(record)]
    assert {"    | Traceback", "    | KeyError: 'PORT'"} <= set(lines) and len(lines) < 40


@pytest.mark.slow
def test_a_long_check_shows_how_far_it_is_on_a_real_terminal(shop):
    shop.append("invariants/test_shop.py", "\ndef test_slowly():\n    import time; time.sleep(4)\n")
    shop.loopd("check")
    ours, theirs = pty.openpty()
    command, env = [sys.executable, "-m", "loopd", "check"], {**shop.env, "TERM": "xterm"}
    with subprocess.Popen(command, cwd=shop.root, env=env, stdout=theirs, stderr=theirs):
        shown = b""
        while b"green: " not in shown:
            shown += os.read(ours, 65536)
    os.close(ours)
    os.close(theirs)
    assert b"Ran 2 of 3 invariants" in shown and b"test_slowly" not in shown
