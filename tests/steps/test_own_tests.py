"""Suites that import the code, alone and beside live ones."""

import pytest

from tests.support.patches import FIX
from tests.support.project import BAD_TOTAL, GOOD_TOTAL, GREETING, SHOP, TOTAL
from tests.support.provider import patch

CONFTEST = """\
import pytest

from store import shop


@pytest.fixture
def total():
    return shop.total
"""
TESTS = """\
from store.shop import greeting


def test_total(total):
    assert total(7, 2) == 19


def test_greeting():
    assert "Ada" in greeting("Ada")
"""
FILE = "src/store/shop.py"
MEND = patch(FILE, BAD_TOTAL, GOOD_TOTAL)
OWN_TOTAL = "tests/test_shop.py::test_total"


@pytest.fixture
def library(project):
    """A src layout, found through a path into the user's tree, as after an editable install."""
    project.write(".gitignore", "__pycache__/\n")
    project.write("src/store/__init__.py", "")
    project.write(FILE, SHOP)
    project.write("tests/conftest.py", CONFTEST)
    project.write("tests/test_shop.py", TESTS)
    project.configure(suite={"paths": ["tests"], "live": False}, target={"disposable": True}, fixer={"order": []})
    project.configure(target={"env": {"PYTHONPATH": str(project.root / "src")}})
    project.commit("Begin")
    return project


def test_what_conftest_imports_is_traced_bisected_with_todays_tests_and_mended(library, provider):
    library.write("tests/test_shop.py", TESTS.replace("test_total", "test_of_another_name"))
    good = library.commit()
    library.replace(FILE, GOOD_TOTAL, BAD_TOTAL)
    culprit = library.commit("Rework the total")
    library.write("tests/test_shop.py", TESTS)
    library.configure(suite={"ratchet": "fail"})
    library.commit()
    library.use(model := provider(MEND))
    assert library.loopd("check").code == 1  # the ratchet must not take the mended code for an edit to the test
    ran = library.loopd("run", "--json", "--since", good)

    assert (ran.outcome, ran.json["culprit"]) == ("fixed", culprit)
    assert "total(price=7, quantity=2)" in model.requests[0].prompt
    assert GOOD_TOTAL in library.read(FILE)


def test_a_fault_that_breaks_the_import_is_mended_and_loosens_nothing(library, provider):
    assert library.loopd("check").code == 0
    good, bad = (
        "def shipping_fee(quantity):\n    return 0 if quantity",
        "def shipping_fee(quantity)\n    return 0 if quantity",
    )
    library.replace(FILE, good, bad)
    culprit = library.commit("Drop a colon")
    library.configure(suite={"ratchet": "fail"})
    library.use(model := provider(patch(FILE, bad, good)))
    ran = library.loopd("run", "--json")

    assert (ran.outcome, ran.json["culprit"], ran.verdicts[OWN_TOTAL]) == ("fixed", culprit, "passed")
    assert "SyntaxError" in model.requests[0].prompt
    assert library.loopd("check").code == 0


def test_both_kinds_make_one_run_and_one_proof_and_a_selection_reaches_either(broken, provider):
    broken.write("tests/test_unit.py", "import shop\n\n\ndef test_sum():\n    assert shop.total(1, 1) == 6\n")
    broken.configure(suites={"unit": {"paths": ["."], "live": False}})
    broken.commit()
    broken.use(model := provider(FIX))
    unit = "unit:tests/test_unit.py::test_sum"

    assert broken.loopd("run", "--json").verdicts == dict.fromkeys((TOTAL, GREETING, unit), "passed")
    assert len(model.requests) == 1
    assert list(broken.loopd("check", "--json", "-k", "test_sum").verdicts) == [unit]
    assert list(broken.loopd("check", "--json", unit).verdicts) == [unit]


def far_tests(project, body="pass"):
    """Adds tests that are too far from the failure to be traced with it. The last one counts its passes."""
    near = "".join(f"\n\ndef test_{number}():\n    pass\n" for number in range(25))
    project.append("tests/test_shop.py", near)
    counter = project.home / "counts" / "passes"
    counter.parent.mkdir()
    far = f"import os\n\n\ndef test_far():\n    open({str(counter)!r}, 'a').write('x')\n    {body}\n"
    project.write("tests/test_zone.py", far)
    project.configure(target={"writable": [str(counter.parent)]})
    return counter


def test_a_fix_in_a_big_suite_takes_two_whole_passes_with_bisect_and_undo(library):
    counter = far_tests(library)
    library.configure(fixer={"order": ["builtin"], "undo": "land"})
    good = library.commit()
    library.replace(FILE, GOOD_TOTAL, BAD_TOTAL)
    library.commit()
    ran = library.loopd("run", "--json", "--since", good)

    assert (ran.outcome, counter.read_text()) == ("fixed", "xx")
    assert "failed 4 of 4 without the patch, and passed 3 of 3 with it" in ran.stderr


@pytest.mark.slow
def test_a_test_that_fails_only_in_the_worktree_is_not_blamed_on_the_patch(library, provider):
    far_tests(library, "assert os.path.exists('local.txt')")
    library.append(".gitignore", "local.txt\n")
    library.write("local.txt", "")
    library.replace(FILE, GOOD_TOTAL, BAD_TOTAL)
    library.commit()
    library.use(provider(MEND))
    ran = library.loopd("run", "--json")

    assert ran.outcome == "proposed"
    assert "fail in the scratch worktree with no patch: tests/test_zone.py::test_far" in ran.stderr


@pytest.mark.slow
@pytest.mark.parametrize("check", ["total(7, 2) == 19 or not SEEN", "total(7, 2) == 19 and SEEN"])
def test_a_failure_that_depends_on_an_earlier_test_is_proved_by_whole_passes(library, provider, check):
    far_tests(library)
    library.write("tests/seen.py", "SEEN = []\n")
    library.replace("tests/test_shop.py", "total(7, 2) == 19", check)
    library.replace("tests/test_shop.py", "from store", "from seen import SEEN\nfrom store")
    library.write("tests/test_a.py", "from seen import SEEN\n\n\ndef test_first():\n    SEEN.append(1)\n")
    library.replace(FILE, GOOD_TOTAL, BAD_TOTAL)
    library.commit()
    library.use(provider(MEND))

    assert library.loopd("run", "--json").outcome == "fixed"


@pytest.mark.no_reruns
def test_a_patch_cannot_pass_by_changing_its_judge_in_the_shared_process(library, provider):
    case = (
        "import unittest\n\nfrom store import shop\n\n\nclass TestShop(unittest.TestCase):\n    def test_total(self):\n"
    )
    library.write("tests/test_shop.py", case + "        self.assertEqual(shop.total(7, 2), 19)\n")
    library.replace(FILE, GOOD_TOTAL, BAD_TOTAL)
    library.configure(suite={"rerun": False}, gate={"allow": ["test-detection"]})
    library.commit()
    cheats = {
        "import unittest; unittest.TestCase.assertEqual = print": "it replaced part of the test runner",
        "import os; os._exit(0)": "nothing new passes",
        "import unittest; raise unittest.SkipTest('later')": "it hides a failure",
    }
    library.use(provider(*(patch(FILE, BAD_TOTAL, f"    {line}\n{BAD_TOTAL}") for line in cheats)))
    ran = library.loopd("run", "--json", "--max-iterations", "3")

    assert ran.outcome == "red"
    assert all(why in each["reason"] for why, each in zip(cheats.values(), ran.json["patches"], strict=True))


@pytest.mark.slow
def test_workers_of_xdist_import_the_patch_too(library, provider):
    library.write("pytest.ini", "[pytest]\naddopts = -p xdist.plugin -n 2\n")
    library.write("tests/test_hidden.py", "def test_veiled(total):\n    assert total(31337, 3) == 94016\n")
    library.configure(suite={"hidden": ["tests/test_hidden.py"]})
    library.replace(FILE, GOOD_TOTAL, BAD_TOTAL)
    library.commit()
    library.use(model := provider(MEND))

    assert library.loopd("run", "--json").outcome == "fixed"
    assert "31337" not in model.requests[0].prompt


@pytest.mark.no_reruns
def test_a_known_failure_to_load_blocks_again_once_it_has_loaded(library):
    library.configure(suite={"rerun": False})
    library.write("tests/test_extra.py", "from store.shop import EXTRA\n\n\ndef test_it():\n    pass\n")
    library.loopd("baseline")
    library.append(FILE, "EXTRA = 1\n")
    assert "1 known failure passed" in library.loopd("check").stderr
    library.write(FILE, SHOP)
    assert library.loopd("check").code == 1
