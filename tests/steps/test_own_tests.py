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
    library.commit()
    library.use(model := provider(MEND))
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
