import pytest

from tests.support.project import BAD_TOTAL, GOOD_TOTAL
from tests.support.provider import patch

GREETING = '    return "Welcome to the little shop, " + name + "!"'
FIX = patch("shop.py", BAD_TOTAL, GOOD_TOTAL)
TOO_MUCH = {
    "commit_message": "Mend the total",
    "edits": [
        {"file": "shop.py", "old_string": BAD_TOTAL, "new_string": GOOD_TOTAL},
        {"file": "shop.py", "old_string": GREETING, "new_string": GREETING.replace("little", "grand")},
    ],
}


@pytest.fixture
def gated(shop):
    shop.configure(target={"disposable": True}, suite={"rerun": False}, loop={"compare": "gate"})
    shop.commit()
    return shop


def add_a_route_that_uses_the_total(shop):
    shop.append("shop.py", "\n\ndef quote(price):\n    return {'sum': total(price, 1), 'in': 'EUR'}\n")
    shop.append(
        "invariants/test_shop.py", '\n\ndef test_a_quote_is_given():\n    assert call("quote", price=9)["sum"] > 0\n'
    )
    return shop.commit()


def changed(patch):
    return {row["path"].partition("?")[0]: row["fields"] for row in reversed(patch["changes"])}


@pytest.mark.slow
def test_with_report_the_changes_are_listed_and_the_patch_lands(gated, provider):
    gated.configure(loop={"compare": "report"})
    gated.break_total()
    gated.use(provider(TOO_MUCH))
    ran = gated.loopd("run", "--json")
    assert (ran.outcome, ran.statuses) == ("fixed", ["landed"])
    assert changed(ran.json["patches"][0]).keys() == {"/total", "/greeting"}
    assert "Welcome to the grand shop, Ada!" in gated.read("LOOP.md").partition("GET /greeting")[2]


def test_the_provider_is_told_what_else_it_changed_and_its_narrower_patch_lands(gated, provider):
    gated.break_total()
    gated.use(model := provider(TOO_MUCH, FIX))
    ran = gated.loopd("run", "--json")
    assert (ran.outcome, ran.statuses) == ("fixed", ["reverted", "landed"])
    assert "GET /greeting" in model.requests[1].prompt and "grand shop, Ada!" in model.requests[1].prompt
    assert "little shop" in gated.read("shop.py")


def test_with_no_narrower_patch_the_first_is_proposed(gated, provider):
    gated.break_total()
    gated.use(provider(TOO_MUCH, {"cannot_fix": "That is the only way."}))
    ran = gated.loopd("run", "--json")
    assert (ran.outcome, ran.statuses) == ("proposed", ["proposed"])
    assert "it also changes GET /greeting" in ran.json["patches"][0]["reason"]
    assert BAD_TOTAL in gated.read("shop.py")
    assert GOOD_TOTAL in gated.git("show", f"{ran.json['branch']}:shop.py")


@pytest.mark.slow
def test_another_route_may_go_back_to_its_last_green_reply(gated, provider):
    green = add_a_route_that_uses_the_total(gated)
    gated.replace("shop.py", "EUR", "USD")  # someone's own change, beside the field that the patch puts back
    gated.break_total()
    gated.use(provider(FIX))
    ran = gated.loopd("run", "--json", "--since", green)
    assert (ran.outcome, ran.statuses) == ("fixed", ["landed"])
    assert "/quote" in changed(ran.json["patches"][0])


def test_an_edit_found_by_search_is_only_proposed(gated):
    gated.configure(fixer={"order": ["builtin"], "search": "land"})
    assert "only ever proposed" in gated.loopd("run").stderr
    gated.configure(loop={"compare": "off"}, fixer={"search": "propose"})
    gated.break_total()
    ran = gated.loopd("run", "--json")
    assert (ran.outcome, ran.statuses) == ("proposed", ["proposed"])
    assert "found it by search" in ran.json["patches"][0]["reason"]
