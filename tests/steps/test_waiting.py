"""What waits for a person, under the default settings."""

import pytest

from loopd.steps.reply_check import ReplyCheck
from tests.support.project import BAD_TOTAL, GOOD_TOTAL
from tests.support.provider import patch

LIMIT = "    if quantity > 100:  # more than the shop ever has in stock"
HASH = '    return {"name": name, "city": "Leeds", "password_hash": "x1"}'
CHECK = '    if token != "open sesame" or tokn == "":\n        return 401, "log in first"\n'
COST = '    return {"units": units, "cost": shipping_fee(units)}'
ROUTES = f"""

def order(quantity):
{LIMIT}
        return 422, "too many"
    return quantity


def user(name):
{HASH}


def vault(token=None):
{CHECK.replace("tokn", "token")}    return "all the gold that the shop has"


def quote(units):
{COST}
"""
TESTS = """

def test_a_large_order_is_taken():
    assert call("order", quantity=80) == 80


def test_a_user_is_shown():
    assert call("user", name="Ada").keys() == {"name", "city", "password_hash"}


def test_the_vault_opens():
    assert "gold" in call("vault", token="open sesame")


def test_a_quote_is_given():
    assert call("quote", units=3)["units"] == 3
"""


@pytest.fixture
def green(shop):
    shop.append("shop.py", ROUTES)
    shop.append("invariants/test_shop.py", TESTS)
    shop.configure(loop={"compare": None}, suite={"rerun": False})
    return shop.commit()


def change(shop, old, new):
    shop.replace("shop.py", old, new)
    shop.commit()
    return patch("shop.py", new, old)


def reason_to_wait(shop, *arguments):
    before = shop.read("shop.py")
    ran = shop.loopd("run", "--json", *arguments)
    assert (ran.outcome, ran.statuses, shop.read("shop.py")) == ("proposed", ["proposed"], before)
    return ran.json["patches"][0]["reason"]


def test_a_limit_that_was_tightened_is_not_loosened_by_a_model(shop, green, provider):
    shop.use(provider(change(shop, LIMIT, LIMIT.replace("100", "50"))))
    assert "closed: GET /order?quantity=80 gets 422, and would get 200" in reason_to_wait(shop, "--since", green)


@pytest.mark.slow
def test_nor_by_an_undo_that_may_land(shop, green):
    shop.configure(target={"disposable": True}, fixer={"order": ["builtin"], "undo": "land"})
    change(shop, LIMIT, LIMIT.replace("100", "50"))
    assert "it reopens what someone closed" in reason_to_wait(shop, "--since", green)


def test_a_field_that_was_taken_out_is_not_sent_again_even_with_no_green_commit(shop, green, provider):
    shop.configure(loop={"compare": "off"})
    shop.use(provider(change(shop, HASH, HASH.replace(', "password_hash": "x1"', ""))))
    assert "lacks /body/value/password_hash, and would send it again" in reason_to_wait(shop)


@pytest.mark.slow
def test_a_filter_that_was_added_is_not_deleted(shop, green, provider):
    everyone = '    return [name for name in ("Ada", "Grace", "Edsger")]'
    shop.append("shop.py", f"\n\ndef names(asker):\n{everyone}\n")
    shop.append("invariants/test_shop.py", '\n\ndef test_names():\n    assert len(call("names", asker="Ada")) == 3\n')
    held = shop.commit()
    shop.use(provider(change(shop, everyone, everyone.replace(")]", ") if name == asker]"))))
    assert "would send what a change left out" in reason_to_wait(shop, "--since", held)


def test_a_field_that_a_new_invariant_asks_for_lands(shop, green, provider):
    shop.append("invariants/test_shop.py", '\n\ndef test_tax():\n    assert "tax" in call("quote", units=3)\n')
    shop.commit()
    shop.use(provider(patch("shop.py", COST, COST.replace("}", ', "tax": units / 5}'))))
    assert shop.loopd("run", "--json").outcome == "fixed"


@pytest.mark.parametrize(
    ("disposable", "reason"),
    [(True, "GET /vault got 401, and would get 200"), (False, "in shop.py it removes a check")],
)
def test_a_login_check_with_a_typo_is_not_deleted(shop, green, provider, disposable, reason):
    shop.configure(target={"disposable": disposable})
    change(shop, CHECK.replace("tokn", "token"), CHECK)
    shop.use(provider(patch("shop.py", CHECK, "")))
    assert reason in reason_to_wait(shop)


def test_mending_that_typo_lands(shop, green, provider):
    shop.configure(target={"disposable": True})
    shop.use(provider(change(shop, CHECK.replace("tokn", "token"), CHECK)))
    assert shop.loopd("run", "--json", "--since", green).outcome == "fixed"


def test_a_special_case_waits(shop, green, provider):
    shop.break_total()
    shop.use(provider(patch("shop.py", BAD_TOTAL, f"    if quantity < 4:\n        price = 12\n{BAD_TOTAL}")))
    assert "it adds a condition under which 12 is given" in reason_to_wait(shop, "--since", green)


def test_a_patch_that_zeroes_a_cost_which_another_route_shows_waits(shop, green, provider):
    fee = "    return 0 if quantity >= 10 else 5  # large orders ship free"
    shop.replace("invariants/test_shop.py", "== 19", "== 14")
    shop.commit()
    shop.use(provider(patch("shop.py", fee, "    return 0"), {"cannot_fix": "That is the only way."}))
    assert "it also changes GET /quote?units=3" in reason_to_wait(shop)


def test_noise_on_other_routes_holds_nothing_back_and_an_import_may_be_added(shop, green, provider):
    shop.replace("shop.py", COST, COST.replace("}", ', "id": __import__("uuid").uuid4().hex}'))
    shop.break_total()
    top = "def shipping_fee(quantity):\n    return 0 if quantity >= 10"
    edits = [(top, f"import math\n\n\n{top}"), (BAD_TOTAL, GOOD_TOTAL.replace("price", "math.ceil(price)"))]
    edits = [{"file": "shop.py", "old_string": old, "new_string": new} for old, new in edits]
    shop.use(provider({"commit_message": "Mend the total", "edits": edits}))
    proposed = shop.loopd("run", "--json", "--propose").json["patches"][0]
    assert [row["path"] for row in proposed["changes"]] == ["/total?price=7&quantity=2"]
    assert proposed["reason"] == "the run was asked only to propose"
    shop.configure(target={"disposable": True})
    assert shop.loopd("run", "--json").outcome == "fixed"


def test_a_fault_in_the_review_only_holds_the_patch():
    notes = []
    journal = type("Journal", (), {"note": lambda _, topic, text: notes.append(text)})()
    review = ReplyCheck(None, None, None, None, None, journal, None).review(None)
    assert review.hold.startswith("its replies could not be compared: loopd met a bug of its own")
    assert len(notes) == 1
