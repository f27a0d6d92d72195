"""A model that asks to see more."""

import pytest

from tests.fixers.llm.rig import GOOD, SECRET, TOO_SHORT, schema_of

FILLER = "".join(f"# filler line {n}\n" for n in range(1, 4_001))  # more than a prompt can hold


@pytest.fixture
def read(rig, provider):
    rig.write("lib/rates.py", f'{FILLER}FEE_RATE = 0.03\nPHRASE = "{SECRET}"\n\n\ndef round_fee(fee):\n    return 7\n')
    rig.write("web/cart.js", "class Cart {\n  addItem(item) {\n    return round_fee(item.unusual);\n  }\n}\n")
    rig.write("invariants/test_hidden.py", "def withheld(): return 'classified'\n", shown=False)

    def ask(*names):
        server = provider({"read": list(names)}, GOOD)
        assert rig.propose(server)
        assert rig.results == ["asked", "patch"]
        assert len(server.requests[1].prompt) <= 48_000
        assert SECRET not in server.requests[1].prompt
        assert "enum" not in str(schema_of(server.requests[1]))
        return server.requests[1].body["messages"][-1]["content"]

    return ask


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("./web/cart.js", "class Cart {"),
        ("cart.js", "`web/cart.js`, lines 1-5"),
        ("lib/rates.py", "# filler line 1\n"),
        ("lib/rates.py:3000-3010", "# filler line 3000\n"),
        ("lib/rates.py::round_fee", "def round_fee(fee):\n    return 7"),
        ("FEE_RATE", 'FEE_RATE = 0.03\nPHRASE = "[REDACTED]"'),
        ("Cart.addItem()", "addItem(item) {"),
        ("unusual", "item.unusual"),
    ],
)
def test_a_file_or_symbol_is_shown(read, name, expected):
    assert expected in read(name)


def test_a_definition_is_preferred_to_a_use(read):
    assert "cart.js" not in read("round_fee")


@pytest.mark.parametrize(
    "name", ["invariants/test_hidden.py", "lib/../invariants/test_hidden.py", "withheld", "Zq81xw"]
)
def test_nothing_outside_the_sources_or_inside_a_secret_is_found(read, name):
    assert read(name) == f"Not among the files that you may see:\n```\n{name}\n```\n\nNow reply."


def test_reading_is_bounded(rig, provider, kind):
    assert rig.propose(provider({"read": ["shop.py"]}), kind) is None
    assert rig.results == ["asked", "asked", "refused", "refused"]


def test_reading_does_not_use_up_the_second_try(rig, provider):
    assert rig.propose(provider({"read": ["shop.py"]}, TOO_SHORT, GOOD))
    assert rig.results == ["asked", "refused", "patch"]
