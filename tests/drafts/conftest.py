import pytest

from loopd.drafts import caller


@pytest.fixture(autouse=True)
def no_pause_before_a_second_look(monkeypatch):
    monkeypatch.setattr(caller, "SECOND_LOOK_SECONDS", 0)
