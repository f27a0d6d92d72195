import os
import tempfile

import pytest

from loopd.repo.git import Repo


@pytest.fixture
def broken(shop):
    """Break the shop's total. Tracing is off, since it is slow and plays no part in landing."""
    shop.configure(loop={"trace": False})
    shop.break_total()
    return shop


@pytest.fixture
def open_repo(project, monkeypatch):
    """Open the project's repo in this process, as a run does, with none of the developer's git settings."""
    for name in [name for name in os.environ if name.startswith(("GIT_", "XDG_", "EMAIL"))]:
        monkeypatch.delenv(name)
    for name in ("HOME", "GIT_CONFIG_NOSYSTEM"):
        monkeypatch.setenv(name, project.env[name])
    monkeypatch.setattr(tempfile, "tempdir", project.env["TMPDIR"])
    opened = []

    def start():
        opened.append(Repo.around(project.root))
        opened[-1].keep_open()
        return opened[-1]

    yield start
    for repo in opened:
        repo.close()
