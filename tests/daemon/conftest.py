import pytest

from tests.daemon.rig import Daemon, Webhook


@pytest.fixture
def watch(project):
    """Starts daemons."""
    started = []

    def start(*flags, **options):
        started.append(Daemon(project, *flags, **options))
        return started[-1]

    yield start
    for daemon in started:
        daemon.close()
        print(daemon.log[-6000:])


@pytest.fixture
def webhook():
    made = Webhook()
    yield made
    made.close()
