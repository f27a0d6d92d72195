"""What someone meant is left alone."""

import pytest

from loopd.steps.intent import mark_of
from loopd.steps.rejections import edits_of
from tests.support.patches import FIX
from tests.support.project import BAD_TOTAL, GOOD_TOTAL, GREETING, TOTAL
from tests.support.provider import patch


@pytest.mark.parametrize(
    ("message", "mark"),
    [
        ("Charge for gifts\n\nLoopd-Intended: new prices\n", "Loopd-Intended: new prices"),
        ("feat!: drop v1", "feat!: drop v1"),
        ("fix(api)!: drop v1\n\nWhy.", "fix(api)!: drop v1"),
        ("feat: rates\r\n\r\nBREAKING CHANGE: totals\r\n", "BREAKING CHANGE: totals"),
        ("feat: rates\n\nBREAKING-CHANGE: totals", "BREAKING-CHANGE: totals"),
        ("feat: rates!", None),
        ("Avoid a BREAKING CHANGE: keep v1", None),
        ("Tidy\n\nwow!: no", None),
    ],
)
def test_marks(message, mark):
    assert mark_of(message) == mark


def test_a_patch_is_the_same_whatever_its_comments_spacing_and_neighbours():
    def change(new, neighbour):
        return edits_of({"a.py": (f"{neighbour}\nx = a - b\n".encode(), f"{neighbour}\n{new}\n".encode())})

    assert change("x = a + b", "y = 1") == change("# add\r\nx = a+b  # really", "y = 2") != change("x = a * b", "y = 1")


@pytest.fixture
def disposable(shop):
    shop.configure(target={"disposable": True})
    return shop.commit()


def test_a_marked_commit_gets_no_patch_but_an_accident_beside_it_does(shop, disposable, provider):
    shop.replace("shop.py", '" + name + "!"', 'stranger!"')
    shop.commit("feat!: greet nobody by name")
    shop.break_total()
    model = provider(FIX)
    shop.use(model)
    ran = shop.loopd("run", "--json", "--since", disposable)

    assert (ran.code, ran.verdicts, len(model.requests)) == (1, {TOTAL: "passed", GREETING: "failed"}, 1)
    (stale,) = (note["text"] for note in ran.json["notes"] if note["topic"] == "stale")
    assert f"may be stale: {GREETING}." in stale


def test_a_stale_answer_is_recorded_and_stops_the_group(broken, provider):
    first, second = provider({"stale": "Shipping is a discount now."}), provider(FIX)
    broken.use(first, second)
    ran = broken.loopd("run", "--json")

    assert (ran.code, ran.statuses, len(first.requests), second.requests) == (1, [], 1, [])
    assert "Shipping is a discount now." in broken.read("LOOP.md")


@pytest.mark.slow
def test_a_revert_sticks_in_any_clone_and_undo_may_be_set_to_propose(shop, disposable, provider):
    shop.break_total()
    shop.configure(fixer={"order": ["builtin"], "undo": "propose"}, suite={"rerun": False})
    shop.commit()
    proposed = shop.loopd("run", "--json", "--since", disposable)
    assert proposed.statuses == ["proposed"]
    assert "no control" in shop.read("LOOP.md")
    assert shop.loopd("apply", proposed.json["run_id"]).code == 0
    assert shop.loopd("revert", proposed.json["run_id"]).code == 0
    assert shop.loopd("reset").code == 0

    model = provider(patch("shop.py", BAD_TOTAL, GOOD_TOTAL + "  # in other words"))
    shop.configure(providers={"p": model.table()}, fixer={"order": ["p", "builtin"], "undo": "land"})
    ran = shop.loopd("run", "--json", "--since", disposable)
    assert (ran.outcome, ran.statuses) == ("red", [])
    assert "A person reverted this very patch" in shop.read("LOOP.md")
