"""A failure reaches the verdict and the fixers, whatever the runner's settings, the baseline or its wording."""

from tests.suites.test_command import NODE, NODE_HEADER, SUBTESTS, needs_node
from tests.support.project import GOOD_TOTAL
from tests.support.provider import patch


def test_an_invariant_that_addopts_deselects_runs_and_is_red(shop):
    shop.configure(suite={"rerun": False})
    shop.write("pytest.ini", "[pytest]\naddopts = -m 'not live'\nmarkers = live\n")
    shop.write("invariants/test_live.py", "import pytest\n@pytest.mark.live\ndef test_live(): assert 1 == 2\n")
    assert shop.loopd("check", "--json").outcome == "red"
    assert shop.loopd("status", "--json").json["state"] == "failing"


@needs_node
def test_a_known_failure_does_not_hide_that_of_a_node_test_with_subtests(shop):
    shop.configure(suite={"kind": "command", "command": NODE, "rerun": False})
    shop.write("invariants/it.test.mjs", NODE_HEADER + SUBTESTS)
    shop.write("loopd.baseline.json", '{"known": ["known"]}')
    checked = shop.loopd("check", "--json")
    assert (checked.outcome, checked.verdicts["parent"]) == ("red", "failed")


def test_a_missing_file_is_the_codes_fault_and_is_mended(shop, provider):
    indent = GOOD_TOTAL[: len(GOOD_TOTAL) - len(GOOD_TOTAL.lstrip())]
    broken = f'{indent}return int(open("shipping-rates-by-region.txt").read())'
    shop.configure(suite={"rerun": False}, loop={"trace": False})
    shop.replace("shop.py", GOOD_TOTAL, broken)
    shop.commit()
    model = provider(patch("shop.py", broken, GOOD_TOTAL))
    shop.use(model)
    assert shop.loopd("run", "--json").outcome == "fixed"
    assert "FileNotFoundError" in model.requests[0].prompt
