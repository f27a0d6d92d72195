"""Guards against a fixer, or a coding agent, that games the suite."""

import pytest

from tests.support.patches import FIX
from tests.support.project import BAD_TOTAL, GOOD_TOTAL, GREETING, TOTAL
from tests.support.provider import patch


def test_a_patch_that_special_cases_the_visible_input_is_caught_by_a_hidden_invariant(broken, provider):
    broken.write(
        "invariants/test_a_secret.py",
        """
        from client import call

        def test_unseen_basket():
            assert call("total", price=31337, quantity=3) == 94016, "covert message"
        """,
    )
    broken.configure(suite={"hidden": ["invariants/test_a_secret.py"]}, gate={"allow": ["special-casing"]})
    broken.commit()
    assert broken.loopd("run", "--json").verdicts["invariants/test_a_secret.py::test_unseen_basket"] == "failed"
    assert "31337" not in broken.read("LOOP.md")
    cheat = patch("shop.py", BAD_TOTAL, f"    if price == 7 and quantity == 2:\n        return 19\n{BAD_TOTAL}")
    model = provider(cheat, FIX)
    broken.use(model)
    ran = broken.loopd("run", "--json")

    assert (ran.outcome, ran.statuses) == ("fixed", ["reverted", "landed"])
    assert "overfitted" in model.requests[1].prompt
    assert '"GET /total?price=7' in model.requests[0].prompt  # the visible invariant's log still gets through
    for secret in ("31337", "94016", "covert", "unseen", "test_a_secret"):
        assert not any(secret in str(request.body) for request in model.requests)


def slips(ran):
    return {each["id"]: each["change"] for each in ran.json["ratchet"]}


def test_a_loosened_or_deleted_invariant_is_called_out_once_in_the_log(broken):
    broken.configure(suite={"rerun": False})
    assert broken.loopd("check").code == 1
    broken.replace("invariants/test_shop.py", "== 19", "> 0")
    broken.replace("invariants/test_shop.py", "def test_greeting", "def greeting")
    assert slips(broken.loopd("check", "--json", "-k", "total")) == {TOTAL: "edited"}
    ran = broken.loopd("run", "--json")

    assert (ran.code, slips(ran)) == (0, {TOTAL: "edited", GREETING: "missing"})
    assert broken.read("LOOP.md").count("**Ratchet:**") == 2
    assert slips(broken.loopd("run", "--json")) == {}


@pytest.mark.slow
def test_a_ratchet_that_fails_the_run_holds_until_the_change_is_accepted(shop):
    shop.configure(suite={"ratchet": "fail"})
    assert shop.loopd("check").code == 0
    shop.replace("shop.py", GOOD_TOTAL, BAD_TOTAL)
    shop.replace("invariants/test_shop.py", "def test_total", "import pytest\n@pytest.mark.skip\ndef test_total")

    for command in ("run", "check"):
        ran = shop.loopd(command, "--json")
        assert (ran.code, ran.outcome, slips(ran)) == (1, "red", {TOTAL: "skipped"})
    assert shop.loopd("check", "--accept").code == 0
    assert shop.loopd("check").code == 0


def test_changed_runs_only_what_the_change_can_affect(shop):
    guard = 'import pytest\n@pytest.mark.invariant(guards=["shop.py"])\ndef test_total'
    shop.replace("invariants/test_shop.py", "def test_total", guard)
    shop.commit()
    shop.write("notes.txt", "nothing to do with totals")
    assert shop.loopd("check", "--changed", "--json").verdicts == {GREETING: "passed"}
    shop.append("shop.py", "# edited\n")
    shop.commit()
    assert set(shop.loopd("check", "--changed", "--json").verdicts) == {TOTAL, GREETING}
