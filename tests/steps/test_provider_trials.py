"""A model's trials and reads in a whole run, and the place of an undo beside a model."""

import pytest

from tests.support.project import BAD_TOTAL, GOOD_TOTAL, GREETING, TOTAL
from tests.support.provider import patch

GOOD = patch("shop.py", BAD_TOTAL, GOOD_TOTAL)
GREETS = '    return "Welcome to the little shop, " + name + "!"'
HIDDEN = """\
from client import call


def test_unseen():
    assert "Zebedee" in call("greeting", name="Zebedee")
"""


def told(server, number):
    return server.requests[number].body["messages"][-1]["content"]


def test_a_first_trial_is_no_iteration_and_stands_for_the_patchs_first_pass(shop, provider):
    shop.configure(commands={"before": f"echo pass >> {shop.home}/tmp/passes"}, suite={"rerun": False})
    shop.configure(target={"writable": [str(shop.home / "tmp")]})
    server = provider({**GOOD, "trial": True}, {"submit": True})
    shop.use(server)
    shop.break_total()
    ran = shop.loopd("run", "--json")
    assert (ran.outcome, ran.json["iterations"], ran.statuses) == ("fixed", 1, ["landed"])
    assert f"now passes: {TOTAL}" in told(server, 1)
    assert "GET /total?price=7&quantity=2" in told(server, 1)
    assert "9 -> 19" in told(server, 1)
    assert 'HTTP/1.1" 200' in told(server, 1).partition("The service's log")[2]
    assert shop.read("LOOP.md").count("made 1 trial") == 1
    # The failure, the trial, and the check after landing, which is made when there are no re-runs.
    assert (shop.home / "tmp/passes").read_text().count("pass") == 3


@pytest.mark.no_reruns
def test_a_model_reads_tests_and_sees_what_it_broke_but_nothing_hidden(shop, provider):
    shop.write("invariants/test_unseen.py", HIDDEN)
    shop.write("tests/test_unit.py", "def test_greeting():\n    assert 'a greeting'\n")
    shop.write("tests/test_listed.py", "def test_greeting():\n    assert 'Zebedee'\n")
    shop.configure(suite={"hidden": ["invariants/test_unseen.py"]}, gate={"protected": ["test_listed.py"]})
    prints = '    print("SAW", [each.read_text(errors="ignore") for each in Path().glob("inv*/**/*unseen*")])\n'
    prints += '    print("GIT", any(Path(Path(".git").read_text().split()[1]).parents[1].glob("objects/*/*")))\n'
    edits = [
        patch("shop.py", BAD_TOTAL, f"    from pathlib import Path\n{prints}{BAD_TOTAL}"),
        patch("shop.py", GREETS, '    return "Welcome"'),
    ]
    edit_a_test = patch("tests/test_unit.py", "def test_greeting():\n    assert 'a greeting'", "")
    server = provider(
        {"read": ["search:greeting"]}, {"edits": edits, "trial": True}, {**edit_a_test, "trial": True}, GOOD
    )
    shop.use(server)
    shop.break_total()
    ran = shop.loopd("run", "--json")
    assert (ran.outcome, ran.json["iterations"]) == ("fixed", 1)
    assert [row for row in told(server, 1).split("\n") if row.endswith((" (1)", " (2)"))] == [
        *("shop.py (1)", "invariants/test_shop.py (2)", "tests/test_unit.py (2)")
    ]
    assert f"broken (failed): {GREETING}\nstill failed: {TOTAL}" in told(server, 2)
    assert "SAW ['']" in told(server, 2)
    assert "GIT False" in told(server, 2)
    assert "is protected" in told(server, 3)
    assert "Zebedee" not in server.requests[-1].prompt
    assert "test_unseen" not in server.requests[-1].prompt
    assert "SAW" not in shop.read("shop.py")


@pytest.mark.no_reruns
def test_a_fix_that_keeps_a_new_feature_is_preferred_to_its_undo(shop, provider):
    shop.configure(target={"disposable": True}, loop={"compare": "report"})
    feature = "    return price * quantity + shipping_fee(quantity) + (3 if wrapped else 1)"
    fix, wrapped = (
        patch("shop.py", feature, feature.replace("else 1", "else 0")),
        "/total?price=1&quantity=1&wrapped=true",
    )
    server = provider({**fix, "trial": True, "requests": [{"path": wrapped}]}, fix)
    shop.use(server)
    shop.configure(fixer={"order": ["p1", "builtin"], "undo": "land"})
    shop.commit()
    assert shop.loopd("check").code == 0
    shop.replace("shop.py", f"quantity):\n{GOOD_TOTAL}", f"quantity, wrapped=False):\n{feature}")
    shop.commit()
    ran = shop.loopd("run", "--json")
    assert [(each["provider"], each["status"]) for each in ran.json["patches"]] == [("p1", "landed")]
    assert [each["result"] for each in ran.json["provider_calls"]] == ["patch", "trial", "patch"]
    assert f"GET {wrapped}: 200 -> 200" in told(server, 1)
