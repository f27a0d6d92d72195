from contextlib import suppress

import psutil
import pytest

from tests.support import forked
from tests.support.project import PLAIN_CLIENT, Project
from tests.support.provider import ScriptedProvider


@pytest.fixture
def project(tmp_path):
    """An empty git repo."""
    forked.start()
    made = Project(tmp_path.resolve())
    yield made
    for process in made.processes():
        with suppress(psutil.Error):
            process.kill()


@pytest.fixture
def shop(project, request):
    """A repo with a green service."""
    return project.add_shop(PLAIN_CLIENT, rerun=False if request.node.get_closest_marker("no_reruns") else None)


@pytest.fixture
def provider():
    """Starts scripted providers."""
    started = []

    def start(*replies):
        started.append(ScriptedProvider(*replies))
        return started[-1]

    yield start
    for each in started:
        each.close()


@pytest.fixture
def broken(shop):
    """The shop with a silent fault in its total, committed."""
    shop.break_total()
    return shop
