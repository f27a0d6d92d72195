"""A model that asks to see more."""

import pytest

from tests.fixers.llm.rig import GOOD, SECRET, TOO_SHORT, schema_of

pytestmark = pytest.mark.no_reruns

FILLER = "".join(f"# filler line {n}\n" for n in range(1, 4_001))  # more than a prompt can hold
KEY_LINE = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC\n"


@pytest.fixture
def read(rig, provider):
    rig.write("lib/rates.py", f'{FILLER}FEE_RATE = 0.03\nPHRASE = "{SECRET}"\n\n\ndef round_fee(fee):\n    return 7\n')
    rig.write("web/cart.js", "class Cart {\n  addItem(item) {\n    return round_fee(item.unusual);\n  }\n}\n")
    sizes = "class Bag:\n    def size(self):\n        return 1\n\n\nclass Box(Bag):\n    @property\n"
    rig.write("lib/sizes.py", f"{sizes}    def size(self):\n        return 2\n# round_fee is no caller\n")
    rig.write("crate.go", "func (t Tin) Weigh() int {\n\treturn 4\n}\nfunc (c *Crate) Weigh() int {\n\treturn 3\n}\n")
    rig.write("keys.py", f'KEY = """-----BEGIN PRIVATE KEY-----\n{KEY_LINE * 9}-----END PRIVATE KEY-----"""\n')
    rig.write("invariants/test_hidden.py", "def withheld(): return 'classified'\n", shown=False)

    def ask(*names, **table):
        server = provider({"read": list(names)}, GOOD)
        assert rig.propose(server, **table)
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
        ("lib/rates.py:7-8", "lines 7-8:\n```\n# filler line 7\n# filler line 8\n```\n\nNow reply."),
        ("Box.size", "lines 7-9:\n```\n    @property\n    def size(self):\n        return 2\n```\n\nNow reply."),
        ("Bag", "class Bag:\n    def size(self):\n        return 1\n```"),
        ("Crate.Weigh", "func (c *Crate) Weigh() int {\n\treturn 3\n}\n```\n\nNow reply."),
        ("search:item.unusual)", "web/cart.js:3: return round_fee(item.unusual);"),
        ("callers:round_fee", "lines 2-4:\n```\n  addItem(item) {\n    return round_fee(item.unusual);\n  }\n```"),
    ],
)
def test_a_file_or_symbol_is_shown(read, name, expected):
    assert expected in read(name)


def test_a_definition_is_preferred_to_a_use(read):
    assert "cart.js" not in read("round_fee")


@pytest.mark.parametrize(
    "name",
    [
        *("invariants/test_hidden.py", "lib/../invariants/test_hidden.py:1-2", "withheld", "Zq81xw"),
        *("search:classified", "callers:withheld", "search:hunter2-Z", "search:MIIEvQ"),
    ],
)
def test_nothing_outside_the_sources_or_inside_a_secret_is_found(read, name):
    assert read(name) == f"Not among the files that you may see:\n```\n{name}\n```\n\nNow reply."


def test_lines_from_the_middle_of_a_secret_are_redacted(read):
    assert "```\n[REDACTED]\n[REDACTED]\n```" in read("keys.py:4-5")


@pytest.mark.parametrize(
    ("names", "table", "told"),
    [
        (["a", "b", "c", "d", "e", "sixth"], {}, "sixth: only 5 things are read at a time."),
        (["rates.py:101-900"], {}, "lib/rates.py:401-900: only 300 lines of one place are shown."),
        (["cart.js:4-200"], {}, "web/cart.js:6-200: the file ends at line 5."),
        (["search:filler"], {}, "filler: only the first 20 matching lines are shown."),
        (["Tin.size"], {}, "Tin.size: none was found in Tin, so each size is shown."),
        (["rates.py:1-200"], {"max_prompt_chars": 6000}, "For lack of room, some or all of: lib/rates.py:1-200"),
    ],
)
def test_what_is_left_out_is_said_with_why(read, names, table, told):
    assert f"Left out:\n```\n{told}" in read(*names, **table)


def test_reading_is_bounded(rig, provider, kind):
    assert rig.propose(provider({"read": ["shop.py"]}), kind) is None
    assert rig.results == ["asked", "asked", "refused", "refused"]


def test_reading_does_not_use_up_the_second_try(rig, provider):
    assert rig.propose(provider({"read": ["shop.py"]}, TOO_SHORT, GOOD))
    assert rig.results == ["asked", "refused", "patch"]
