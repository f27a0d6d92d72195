"""A broken start, and what looks like infrastructure, are faults when the last green commit works."""

import pytest

from tests.support.project import GOOD_TOTAL, GREETING, SHOP, TOTAL
from tests.support.provider import patch

START = "(service start)"


@pytest.fixture
def green(shop):
    """A disposable shop that loopd has seen hold. Its Retry-After spares the tests the pauses."""
    shop.replace(
        "app.py",
        "        self.end_headers()",
        '        self.send_header("Retry-After", "0")\n        self.end_headers()',
    )
    shop.configure(target={"disposable": True}, fixer={"order": ["builtin"], "undo": "land"})
    shop.commit()
    assert shop.loopd("check").code == 0
    return shop


def test_a_syntax_error_is_an_error_in_check_and_is_bisected_and_undone_in_run(green):
    green.replace("shop.py", GOOD_TOTAL, GOOD_TOTAL + ")")
    culprit = green.commit("Tidy the total")
    green.write("notes.txt", "later")
    green.commit()
    checked = green.loopd("check", "--json")
    ran = green.loopd("run", "--json")

    assert (checked.code, checked.verdicts) == (2, {START: "failed"})
    assert "SyntaxError" in checked.json["message"]
    assert (ran.outcome, ran.json["culprit"], ran.verdicts) == ("fixed", culprit, {TOTAL: "passed", GREETING: "passed"})
    assert green.read("shop.py") == SHOP


@pytest.mark.slow
def test_a_model_is_shown_the_log_of_a_bad_import_and_an_unmended_one_is_written_down(green, provider):
    bad = "import shipping_rates_of_every_carrier_we_use"
    green.write("shop.py", f"{bad}\n{SHOP}")
    green.commit("Look up the rates")
    model = provider(patch("shop.py", bad, bad + "_too"), patch("shop.py", bad + "\n", ""))
    green.use(model)
    unmended = green.loopd("run", "--json", "--max-iterations", "1")

    assert (unmended.code, unmended.statuses) == (2, ["reverted"])
    assert "ModuleNotFoundError" in model.requests[0].prompt
    assert "## Error" in green.read("LOOP.md")
    assert green.loopd("run", "--json").outcome == "fixed"


def test_a_start_that_the_last_green_commit_shares_is_no_fault_of_the_code(green):
    green.append("shop.py", "# harmless\n")
    green.configure(target={"start": "exit 3"})
    ran = green.loopd("run", "--json")

    assert (ran.code, ran.verdicts, ran.json["iterations"]) == (2, {}, 0)
    assert not (green.root / "LOOP.md").exists()


def test_forbidden_throughout_is_failed_since_the_last_green_commit_passes(green):
    green.append("shop.py", "\ndef total(**_):\n    return 403, 'no'\n\ngreeting = total\n")
    ran = green.loopd("check", "--json")
    assert (ran.code, set(ran.verdicts.values())) == (1, {"failed"})


@pytest.mark.slow
def test_a_leak_that_drains_a_pool_is_bisected_and_mended(green):
    green.write(
        "pool.py",
        """
        slots = [1, 2, 3]


        def borrow():
            if not slots:
                return 503, "the pool is empty"
            slot = slots.pop()
            slots.append(slot)  # hand it back for the next request
            return "served"
        """,
    )
    green.append("shop.py", "\nfrom pool import borrow\n")
    green.append(
        "invariants/test_shop.py",
        """
        import pytest

        @pytest.mark.parametrize("n", range(5))
        def test_served(n):
            assert call("borrow") == "served"
        """,
    )
    green.commit()
    assert green.loopd("check").code == 0
    green.replace("pool.py", "    slots.append(slot)  # hand it back for the next request\n", "")
    culprit = green.commit("Simplify the pool")
    ran = green.loopd("run", "--json")

    assert (ran.outcome, ran.json["culprit"]) == ("fixed", culprit)
    assert "slots.append(slot)" in green.read("pool.py")
