import os
from unittest import mock

import pytest

from tests.agents.rig import Agent

HIDDEN = """\
import pytest
from client import call


@pytest.mark.parametrize("price", [31337])
def test_veiled_total(price):
    assert call("total", price=price, quantity=3) == 94016, "veiled message"
"""


@pytest.fixture
def hide(shop):
    """Adds a hidden invariant that breaks with the total. Gives a test that a text tells nothing of it."""
    shop.write("invariants/test_veiled.py", HIDDEN)
    shop.configure(suite={"hidden": ["invariants/test_veiled.py"]})
    shop.commit("Hide an invariant")

    def tells_nothing(text):
        assert not [word for word in ("veiled", "31337", "94016", "94006") if word in text]

    return tells_nothing


@pytest.fixture
def agent(shop, monkeypatch):
    shop.configure(suite={"rerun": False}, loop={"trace": False})
    shop.commit()
    monkeypatch.chdir(shop.root)
    with mock.patch.dict(os.environ, shop.env, clear=True):
        yield Agent(shop)
