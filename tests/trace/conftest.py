import os
import shutil
import subprocess
import sys
import textwrap
from contextlib import ExitStack
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest

from loopd.system.process import end_group
from loopd.trace.tracer import Tracer
from tests.support.project import free_port, until


def pythons():
    """One interpreter of each version from 3.9 on that this machine has."""
    found = {}
    for path in sorted(Path.home().glob(".pyenv/versions/3.*/bin/python")):
        found[".".join(path.parent.parent.name.split(".")[:2])] = str(path)
    found["{}.{}".format(*sys.version_info)] = sys.executable
    return {version: path for version, path in found.items() if version[2:].isdigit() and int(version[2:]) >= 9}


@pytest.fixture(params=pythons().values(), ids=pythons())
def python(request):
    return request.param


class Bench:
    """A tree, a copy of it as the worktree, and one traced service."""

    def __init__(self, home, stack):
        self.tree = home / "my tree"
        self.worktree = self.tree / ".git" / "scratch"
        self.worktree.mkdir(parents=True)
        self.env = {"PATH": os.environ["PATH"], "HOME": str(home), "npm_config_update_notifier": "false"}
        self.stack = stack
        self.tracer = stack.enter_context(Tracer(self.tree, self.worktree))

    def write(self, file, text, roots=None):
        for root in roots or (self.tree, self.worktree):
            (root / file).parent.mkdir(parents=True, exist_ok=True)
            (root / file).write_text(textwrap.dedent(text))

    def start(self, *command):
        self.port = free_port()
        env = self.tracer.env({**self.env, "PORT": str(self.port)})
        self.child = subprocess.Popen(command, cwd=self.worktree, env=env, start_new_session=True)
        self.stack.callback(end_group, self.child)
        until(lambda: self.get("/health") or self.child.poll() is not None)
        assert self.child.poll() is None

    def run(self, *command):
        env = self.tracer.env(self.env)
        return subprocess.run(command, cwd=self.worktree, env=env, capture_output=True, text=True, timeout=60)

    def get(self, path):
        try:
            with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{self.port}{path}", timeout=60) as response:
                return response.read().decode()
        except OSError:
            return None

    def visit(self, *paths, values=True):
        """Each path is an invariant of that name."""
        for path in paths:
            (self.tracer.switch_with_values if values else self.tracer.switch)(path)
            self.get(path)
            self.tracer.switch(None)
        return self.tracer.collect()

    def converse(self, command, *names):
        """Send each name, as an invariant, to a program that answers each line with a line."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, cwd=self.worktree, env=self.tracer.env(self.env), **pipes) as child:
            for name in ("", *names):
                if name:
                    self.tracer.switch_with_values(name)
                print(name, file=child.stdin, flush=True)
                assert child.stdout.readline() == "\n", f"the program ended in {name!r}"
            return self.tracer.collect()

    def marks(self, coverage, invariant, file):
        """The labels, written as `mark:LABEL` in comments, of the lines that ran."""
        rows = (self.worktree / file).read_text().split("\n")
        ran = [rows[line - 1] for line in coverage.lines[invariant].get(file, ())]
        return {row.partition("mark:")[2] for row in ran if "mark:" in row}


@pytest.fixture
def bench(tmp_path):
    with ExitStack() as stack:
        yield Bench(tmp_path.resolve(), stack)


@pytest.fixture
def node():
    return shutil.which("node") or pytest.skip("needs Node")
