"""Run the CLI in a real process that is forked from one which has imported loopd and the SDKs.

Those imports would otherwise be a third of the suite's time. `Project.spawn` starts a fresh interpreter instead.
"""

import atexit
import multiprocessing
import os
import sys
import tempfile
from multiprocessing import forkserver
from pathlib import Path

from loopd.cli import main

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload([__name__, "tests.support.warm", "openai.resources.chat"])


def start():
    """Call this before a test changes the environment, which the server would inherit."""
    forkserver.ensure_running()


def spawn(arguments, env, cwd, streams=(os.devnull,) * 3):
    """Gives a `multiprocessing.Process`. The streams are the files for stdin, stdout and stderr."""
    child = _context.Process(target=_become_the_cli, args=(arguments, env, cwd, streams))
    child.start()
    return child


def run(arguments, env, cwd, stdin, seconds):
    """Gives the exit code, stdout and stderr."""
    with tempfile.TemporaryDirectory() as folder:
        streams = [Path(folder, name) for name in ("stdin", "stdout", "stderr")]
        for stream, text in zip(streams, (stdin, "", ""), strict=True):
            stream.write_text(text)
        child = spawn(arguments, env, cwd, streams)
        try:
            child.join(seconds)
            assert child.exitcode is not None, f"loopd did not end in {seconds} s"
        finally:
            child.kill()
        return child.exitcode, streams[1].read_text(), streams[2].read_text()


def _become_the_cli(arguments, env, cwd, streams):
    for number, stream in enumerate(streams):
        opened = os.open(stream, os.O_WRONLY | os.O_APPEND if number else os.O_RDONLY)
        os.dup2(opened, number)
    sys.stdin = os.fdopen(0, closefd=False)
    os.environ.clear()
    os.environ.update(env)
    os.chdir(cwd)
    tempfile.tempdir = None
    sys.argv = ["loopd", *arguments]
    try:
        main()
    finally:
        atexit._run_exitfuncs()  # multiprocessing leaves without them
