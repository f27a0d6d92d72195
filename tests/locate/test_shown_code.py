"""Which code a reader is shown, and what it did at run time."""

import re
from dataclasses import replace

import pytest

from loopd import hidden
from loopd.locate import passages
from loopd.locate.bundle import Bundle, Suspect
from loopd.locate.run_time import with_run_time, with_values_masked
from loopd.locate.scope import Scope
from loopd.locate.sources import Sources
from loopd.locate.symbols import Symbols
from loopd.redaction import Redactor
from loopd.reports.prompt import render
from loopd.results import Result
from loopd.trace.coverage import EVERY_INVARIANT, Caught, Coverage, Returned

FEES = """\
from rates import rate_of


def unrelated():
    return "far away"


def fee(amount, member):
    if member:
        amount = 0
    else:
        amount += 1
    return amount * rate_of(amount)


def refund(amount):
    return -amount
"""
FILES = {
    "shop/fees.py": FEES,
    "shop/rates.py": "def rate_of(amount):\n    return 0.3\n\n\ndef spare():\n    return 0\n",
    "shop/app.py": "def idle():\n    return fee(0, True)\n\n\ndef route(cart):\n    return fee(cart.sum, False)\n",
    "shop/steps.py": "def walk(total):\n" + "    total += 1\n" * 49,
    "shop/vendor/lib.py": "vendored = 1\n",
    "other/twin.py": "elsewhere = 1\n",
    "shop/keys.py": 'KEY = """-----BEGIN PRIVATE KEY-----\n' + "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC\n" * 9 + '"""\n',
}
RAN = {"shop/fees.py": frozenset({9, 12, 13}), "shop/rates.py": frozenset({2}), "shop/app.py": frozenset({6})}
FAILURE = Result("test_fee", "failed", "assert 3 == 1")
UNSEEN = Result("test_unseen", "failed", hidden=True)
TRACED = Coverage({FAILURE.id: RAN})


def suspect(file, first=1, last=1):
    text = "".join(FILES[file].splitlines(True)[first - 1 : last])
    return Suspect(file, first, last, text, "it ran", (last,))


FEE = suspect("shop/fees.py", 12, 13)


@pytest.fixture
def page(tmp_path):
    for file, text in FILES.items():
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).write_text(text)

    def build(*suspects, coverage=TRACED, results=(FAILURE,), hidden_source="", **scope):
        symbols, bundle = Symbols(Sources(tmp_path, FILES), Redactor()), Bundle((FAILURE,), (), suspects)
        made = passages.with_passages(bundle, symbols, Scope("shop", **scope))
        for traced_as in hidden.visible_traces(results, results, coverage):
            made = with_run_time(made, coverage, traced_as, FILES)
        assert made.suspects == suspects
        return render(with_values_masked(made, hidden.masking(hidden_source, [FEES])), Redactor())

    return build


def blocks(page):
    return re.findall(r"^`shop/(\S+)`, lines (\d+-\d+)", page, re.MULTILINE)


def test_code_is_in_source_order_and_merged_where_it_touches(page):
    text = page(suspect("shop/fees.py", 16, 17), FEE, suspect("shop/fees.py", 8, 11), suspect("shop/fees.py"))
    assert blocks(text)[:2] == [("fees.py", "1-1"), ("fees.py", "8-17")]
    assert FEES[FEES.index("def fee") :] in text
    assert text.count("amount += 1") == 1


def test_a_suspect_past_the_limit_is_named_and_not_shown(page, monkeypatch):
    monkeypatch.setattr(passages, "CODE_CHARS", 0)
    text = page(FEE, suspect("shop/rates.py", 5, 6), suspect("shop/fees.py", 4, 5))
    assert "amount * rate_of" in text
    assert "far away" not in text
    assert "2 weaker suspects: shop/rates.py:5-6, shop/fees.py:4-5" in text


@pytest.mark.parametrize(("loaded", "shown"), [(RAN, [("steps.py", "26-34")]), ((), [])])
def test_a_trace_shows_the_likeliest_lines_of_a_suspect_that_is_too_long(page, monkeypatch, loaded, shown):
    monkeypatch.setattr(passages, "CODE_CHARS", 400)
    scores = tuple(1 if line == 30 else 0.1 if line == 10 else 0 for line in range(1, 51))
    text = page(FEE, replace(suspect("shop/steps.py", 1, 50), scores=scores), loaded=loaded)
    assert blocks(text) == [("fees.py", "12-13"), *shown]
    assert ("in walk, suspect 2" in text) == bool(shown)


def test_with_no_trace_a_file_elsewhere_is_shown_if_it_outranks_the_whole_project(page):
    assert "elsewhere =" in page(suspect("other/twin.py"), FEE)


@pytest.mark.parametrize(
    ("scope", "shown"),
    [
        ({}, []),
        ({"loaded": {"shop/vendor/lib.py", "shop/app.py"}, "changed": {"other/twin.py"}}, []),
        ({"loaded": {"other/twin.py"}}, ["elsewhere ="]),
        ({"changed": {"shop/vendor/lib.py", "other/twin.py"}}, ["vendored =", "elsewhere ="]),
    ],
)
def test_vendored_and_outside_code_is_shown_only_with_cause(page, scope, shown):
    text = page(suspect("shop/vendor/lib.py"), FEE, suspect("other/twin.py"), **scope)
    assert [word for word in ("vendored =", "elsewhere =") if word in text] == shown
    assert ("Suspects in 1 vendored file" in text) == ("vendored =" not in shown)
    assert ("Suspects in 1 file outside the project" in text) == ("elsewhere =" not in shown)


def test_a_suspect_in_the_middle_of_a_secret_is_redacted(page):
    assert "MIIE" not in page(suspect("shop/keys.py", 4, 5))


def traced_as(invariant):
    returns = [Returned("shop/rates.py", 2, "rate_of", (("amount", str(n)),), "0.3") for n in (*range(9), 8)]
    returns += [Returned("shop/fees.py", 13, "fee", (("amount", "9"), ("password", "'tulip'")), "3.0")]
    returns += [Returned("shop/rates.py", 6, "spare", (), "'not a suspect'")]
    caught = (
        Caught("shop/app.py", 6, "route", "KeyError('tier')", (("cart", "{'sum': 9}"),)),
        Caught("tests/protected.py", 1, "f", "Error('not a source')", ()),
    )
    return Coverage({invariant: RAN}, returns={invariant: tuple(returns)}, caught={invariant: caught})


def test_what_happened_at_run_time_is_told_beside_the_code(page):
    text = page(suspect("shop/fees.py", 8, 13), suspect("shop/rates.py", 1, 2), coverage=traced_as(FAILURE.id))
    assert re.findall(r"rate_of\(amount=(\d)", text) == ["7", "8"]
    assert "-> 0.3\nshop/fees.py:13 fee(amount=9, password=[REDACTED]) -> 3.0\n```" in text
    assert "shop/app.py:6 in route: KeyError('tier')\n  with cart={'sum': 9}\n```" in text
    assert "7 more calls of the functions shown" in text


@pytest.mark.parametrize(
    ("invariant", "results", "is_shown"),
    [(EVERY_INVARIANT, (FAILURE,), True), (EVERY_INVARIANT, (FAILURE, UNSEEN), False), (UNSEEN.id, (UNSEEN,), False)],
)
def test_no_value_of_a_hidden_invariant_is_shown(page, invariant, results, is_shown):
    text = page(replace(FEE, why=""), coverage=traced_as(invariant), results=results)
    assert ["amount=9" in text, "tier" in text] == [is_shown] * 2


def test_what_a_hidden_invariant_left_in_the_service_is_masked_but_a_boolean_never_is(page):
    call = Returned("shop/fees.py", 13, "check_password", (("orders", '[{"amount": 31337, "by": "Zelda"}]'),), "False")
    coverage = replace(TRACED, returns={FAILURE.id: (call,)})
    text = page(FEE, coverage=coverage, hidden_source='post("/buy", json={"amount": 31337, "by": "Zelda"})')
    assert 'check_password(orders=[{"amount": [hidden], "by": "[hidden]"}]) -> False' in text
