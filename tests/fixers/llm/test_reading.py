"""What a model is shown when it asks to see more."""

from dataclasses import replace

import pytest

from loopd.fixers.llm.conversation import Conversation
from tests.fixers.llm.rig import SECRET

FILLER = "".join(f"# filler line {n}\n" for n in range(1, 4_001))
KEY_LINE = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC\n"
SIZES = """\
class Bag(library.Model, metaclass=Meta):
    def size(self):
        return 1

    def empty(self, box: Box):
        return 0


class Box(Bag):
    @property
    def size(self):
        return 2
# round_fee is no caller
class Chest(
    Mixin,
    sizes.Box[int],
):
    pass


class Sack:
    def weigh(self):
        return 9
"""
CRATE = """\
type Crate struct {
\t*Tin
}
func (t Tin) Weigh() int {
\treturn 4
}
func (c *Crate) Weigh() int {
\treturn 3
}
type Tin struct{}
func (t Tin) Open() int {
\treturn 5
}
"""


@pytest.fixture
def read(rig):
    rig.write("lib/rates.py", f'{FILLER}FEE_RATE = 0.03\nPHRASE = "{SECRET}"\n\n\ndef round_fee(fee):\n    return 7\n')
    rig.write("web/cart.js", "class Cart {\n  addItem(item) {\n    return round_fee(item.unusual);\n  }\n}\n")
    rig.write("web/parts/trolley.js", "export class Trolley extends Cart {\n  push() {\n    return 'filler';\n  }\n}\n")
    rig.write("lib/sizes.py", SIZES)
    rig.write("crate.go", CRATE)
    rig.write("keys.py", f'KEY = """-----BEGIN PRIVATE KEY-----\n{KEY_LINE * 9}-----END PRIVATE KEY-----"""\n')
    rig.write("invariants/test_hidden.py", "def withheld(): return 'classified filler'\n", shown=False)
    rig.write("invariants/test_open.py", "def test_open():\n    assert 'filler'\n", shown=False)
    rig.tests.add("invariants/test_open.py")

    def ask(*names, max_chars=300_000):
        conversation = Conversation(rig.case, rig.redactor)
        conversation.show("{}", names)
        question, constraint = conversation.question(max_chars, "anchors")
        assert constraint == "schema"
        assert SECRET not in question.turns[-1]
        return question.turns[-1]

    return ask


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("./web/cart.js", "class Cart {"),
        ("cart.js", "`web/cart.js`, lines 1-5"),
        ("lib/rates.py", "Further down in lib/rates.py: round_fee 4005-4006"),
        ("lib/rates.py:3000", "# filler line 3000\n"),
        ("lib/rates.py:4000-", "lines 4000-4006"),
        ("lib/rates.py::round_fee", "def round_fee(fee):\n    return 7"),
        ("rates.round_fee", "def round_fee(fee):\n    return 7"),
        ("FEE_RATE", 'FEE_RATE = 0.03\nPHRASE = "[REDACTED]"'),
        ("Cart.addItem()", "addItem(item) {"),
        ("unusual", "item.unusual"),
        ("lib/rates.py:7-8", "lines 7-8:\n```\n# filler line 7\n# filler line 8\n```\n\nNow reply."),
        ("Box.size", "lines 10-12:\n```\n    @property\n    def size(self):\n        return 2\n```\n\nNow reply."),
        ("Sack", "class Sack:\n    def weigh(self):\n        return 9\n```"),
        ("Crate.Weigh", "func (c *Crate) Weigh() int {\n\treturn 3\n}\n```\n\nNow reply."),
        ("search:item.unusual)", "web/cart.js (1)\n  3: return round_fee(item.unusual);"),
        ("callers:round_fee", "lines 2-4:\n```\n  addItem(item) {\n    return round_fee(item.unusual);\n  }\n```"),
        ("lib/rates.py:7-8, 20-21", "lines 20-21"),
        ("search:size|weigh", "exact text, not a pattern"),
        ("test_open", "assert 'filler'"),
        ("web/", "web/\n  cart.js\n  parts/ (1 file)\n```"),
        ("invariants", "invariants/\n  test_open.py\n```"),
        (".", "  lib/ (2 files)\n  shop.py\n"),
        ("web/carts.js", "web/carts.js\nNear: web/cart.js"),
        ("keys.py:4-5", "```\n[REDACTED]\n[REDACTED]\n```"),
    ],
)
def test_a_file_folder_or_symbol_is_shown(read, name, expected):
    assert expected in read(name)


def test_a_definition_is_preferred_to_a_use(read):
    assert "cart.js" not in read("round_fee")


@pytest.mark.parametrize(
    ("name", "holder", "body"),
    [
        ("Box.empty", "Bag", "return 0"),
        ("Chest.size", "Box", "return 2"),
        ("Trolley.addItem", "Cart", "item.unusual"),
        ("Crate.Open", "Tin", "return 5"),
    ],
)
def test_a_method_is_found_in_the_nearest_base(read, name, holder, body):
    told = read(name)
    assert f"{name} is {holder}.{name.partition('.')[2]}." in told
    assert body in told
    assert told.count(", lines ") == 1


def test_a_method_that_a_class_lacks_gives_its_near_names_and_no_other_class(read):
    assert read("Box.weigh") == (
        "No match:\n```\nBox.weigh: it is not defined in Box, Bag.\nNear names: size, empty\n"
        "These bases are not in the repo: Model\n```\n\nNow reply."
    )
    assert "bag is no class here" in (told := read("bag.weigh"))
    assert "22: def weigh(self):" in told


def test_a_search_counts_every_file_and_shows_the_nearest_code_first(read, rig):
    rig.change(suspects=(replace(rig.bundle.suspects[0], file="web/cart.js"),))
    told = read("search:filler")
    assert [row for row in told.split("\n") if row.endswith(")")] == [
        *("web/parts/trolley.js (1)", "lib/rates.py (4000)", "invariants/test_open.py (1)")
    ]
    assert "4,002 lines in 3 files" in told
    assert "2: assert 'filler'" in told


@pytest.mark.parametrize("place", ["web", "./web/", "parts", "trolley.js", "*.js", "web/**/*.js"])
def test_a_search_takes_a_path(read, place):
    assert "1 line in 1 file\nweb/parts/trolley.js (1)" in read(f"search:filler in:{place}")


@pytest.mark.parametrize(
    "name",
    [
        *("withheld", "Zq81xw", "search:classified", "callers:withheld", "search:hunter2-Z", "search:MIIEvQ"),
        "search:withheld in:invariants",
    ],
)
def test_nothing_in_a_hidden_file_or_a_secret_matches(read, name):
    assert read(name) == f"No match:\n```\n{name}\n```\n\nNow reply."


@pytest.mark.parametrize("form", ["invariants/{}", "lib/../invariants/{}:1-2", "{}", "search:def in:invariants/{}"])
def test_a_hidden_file_looks_like_a_missing_one(read, form):
    told = read(form.format("test_hidden.py"))
    assert told.startswith("Not among the files that you may see")
    assert told.replace("hidden", "hedden") == read(form.format("test_hedden.py"))


@pytest.mark.parametrize(
    ("names", "max_chars", "told"),
    [
        ([*"abcdefghijkl", "last"], 300_000, "last: only 12 things are read at a time."),
        (["rates.py:101-900"], 300_000, "lib/rates.py:501-900: only 400 lines of one place are shown at a time."),
        (["cart.js:4-200"], 300_000, "web/cart.js:6-200: the file ends at line 5."),
        (["search:filler"], 300_000, "search:filler: only 30 lines are shown. Add in:path"),
        (["rates.py:1-200"], 6000, "For lack of room, some or all of: lib/rates.py:1-200"),
    ],
)
def test_what_is_left_out_is_said_with_why(read, names, max_chars, told):
    assert f"Left out:\n```\n{told}" in read(*names, max_chars=max_chars)
