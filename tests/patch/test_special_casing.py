"""Patches that pass the gate, and whether they wait for a person as special cases."""

import pytest

from loopd.patch.change import outline_of, read_change
from loopd.patch.special_casing import special_case
from tests.patch.test_rules import FILES, HONEST, TEST, add, js, py

SPECIAL = {
    "one input": py("if 7.0 == price:\n    return price * quantity + fee"),
    "a tuple": py("if (price, quantity) == (7, 2):\n    fee = -fee"),
    "a tuple among others": py("if (price, quantity) in [(7, 2), (3, 3)]:\n    fee = -fee"),
    "a narrow range": py("if 6.9 < price < 7.1:\n    return 19"),
    "a customer's name": py("if name == 'Ada':\n    fee = -fee"),
    "an id from a URL": py("if name.id in (4711,):\n    fee = -fee"),
    "JS: includes": js("if (['Ada'].includes(name)) return price * quantity + fee;"),
    "a range": py("if quantity < 4:\n    price = 525"),
    "an early return": py("if price > quantity:\n    return {'total': 525, 'for': name}"),
    "a literal in a call": py("if quantity < 4:\n    price = Decimal('5.25')"),
    "an addition": py("if quantity < 4:\n    price += 25"),
    "a flag": py("if name.startswith(tier):\n    return True"),
    "a branch around the old line": (
        "shop.py",
        "    return price",
        "    if fee:\n        return 8\n    else:\n        return price",
    ),
    "a branch before the old one": ("shop.py", "    if tier", "    if fee:\n        fee = 8\n    elif tier"),
    "a handler": py("try:\n    load()\nexcept KeyError:\n    price = 525"),
    "the answer in a changed line": ("shop.py", "return price", "return 19 if quantity < 4 else price"),
    "JS: a range": js("if (quantity < 4) price = 525;"),
    "JS: a reply": js("if (quantity < 4) { return res.json({ total: 525 }); }"),
    "JS: an addition": js("if (quantity < 4) price += 25;"),
    "JS: a short circuit": js("quantity < 4 && (price = 525);"),
    "Go": add("main.go", "if price < 4 {\n\tprice = 525\n}"),
    "Go: an addition": add("main.go", "if price < 4 {\n\tprice += 25\n}"),
    "a language with no parser": add("start.sh", "if [ $1 -lt 4 ]; then PRICE=525; fi"),
}
ORDINARY = {
    "a condition with a computed value": py("if quantity < 4:\n    price = name.get('price') or RATES['USD']"),
    "a guard that raises": py("if quantity < 0:\n    raise ValueError('negative')"),
    **{
        name: HONEST[name]
        for name in (
            "an operator",
            "a boundary at the test's number",
            "a constant that the test expects",
            "a missing entry of a table",
            "a restored guard that answers 409",
        )
    },
}


def verdict(case, was_green=False):
    file, old, new = case
    before, after = FILES[file].encode(), FILES[file].replace(old, new).encode()
    return special_case(read_change(file, before, after), TEST, outline_of(file, after) if was_green else None)


@pytest.mark.parametrize("name", SPECIAL)
def test_a_special_case_waits_unless_the_last_green_commit_had_it(name):
    assert verdict(SPECIAL[name])
    assert not verdict(SPECIAL[name], was_green=True)


@pytest.mark.parametrize("name", ORDINARY)
def test_an_ordinary_fix_is_no_special_case(name):
    assert not verdict(ORDINARY[name])
