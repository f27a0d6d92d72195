from pathlib import Path

import pytest

from tests.release.recording import Recording

RELEASES = ["format1", "baseline1"]  # each is named for the format that it brought


@pytest.fixture(params=RELEASES)
def recording(request, project):
    """What a release recorded. The project stays empty."""
    return Recording(Path(__file__).with_name(request.param), project)


@pytest.fixture
def old(recording):
    """The same, with the project as that release left it: the total fixed, the greeting broken, a patch proposed."""
    recording.restore()
    recording.project.configure(suite={"rerun": False})  # which spares each red run a pass
    return recording
