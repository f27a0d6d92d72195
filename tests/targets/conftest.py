import os
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager

import pytest

from loopd.config.load import load
from loopd.repo.git import Repo
from loopd.run.context import Context
from loopd.state.events import Noted
from loopd.targets.target import Code


class Rig:
    """The target of one run, in this process."""

    def __init__(self, project, stack):
        self.repo = Repo.around(project.root)
        self.repo.home.mkdir(exist_ok=True)
        context = stack.enter_context(closing(Context(self.repo, load(project.root, project.root))))
        self.ledger, self.journal, self.shell = context.ledger, context.journal, context.shell
        self.workspace, self.target = context.workspace, context.target

    @property
    def notes(self):
        return "\n".join(noted.text for noted in self.journal.record.all(Noted))

    @property
    def unpatched(self):
        return Code(self.workspace.base.commit)

    def patched(self, file, text):
        return Code(self.workspace.apply({file: text.encode()}, "Try a patch"))

    def run(self, code, command="true"):
        """Runs a command in the environment of a pass."""
        with self.target.prepared(code) as environment:
            return self.shell.run(command, environment)

    @contextmanager
    def serve(self, code):
        with self.target.serve(code) as live:
            live.wait(time.monotonic() + 60)
            yield live


@pytest.fixture
def rig(project, monkeypatch):
    """Makes a Rig for the project as it is then."""
    for name in set(os.environ) - {"PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(name)
    for name, value in project.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(tempfile, "tempdir", project.env["TMPDIR"])
    with ExitStack() as stack:
        yield lambda: Rig(project, stack)
