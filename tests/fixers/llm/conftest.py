import pytest

from tests.fixers.llm.rig import Rig


@pytest.fixture
def rig(tmp_path):
    return Rig(tmp_path)


@pytest.fixture(params=["openai", "anthropic"])
def kind(request):
    return request.param
