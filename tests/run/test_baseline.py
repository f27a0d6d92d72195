"""A suite with old failures can be adopted, and only new ones block."""

import json

import pytest

from loopd.config.load import load
from loopd.errors import UserError
from loopd.redaction import Redactor
from loopd.repo.git import Repo
from loopd.results import Result
from loopd.run import baseline
from loopd.state.events import Finding
from loopd.state.notes import NoteFolder
from tests.support.project import TOTAL
from tests.support.provider import patch

OLD = """
import pytest

@pytest.mark.parametrize("n", range(126))
def test_old(n):
    pytest.fail("old", pytrace=False)
"""


def test_old_failures_neither_block_nor_go_to_a_fixer_and_a_new_one_is_red(shop, provider):
    shop.append("invariants/test_shop.py", OLD)
    shop.configure(suite={"rerun": False})
    model = provider(patch("loopd.baseline.json", '"invariants/test_shop.py::test_old[100]",', f'"{TOTAL}",'))
    shop.use(model)
    recorded = shop.loopd("baseline", "--json")
    shop.commit()
    adopted = shop.loopd("run", "--json")

    assert (recorded.code, recorded.json["baseline"]["known"]) == (0, 126)
    assert (adopted.code, sum(each["known"] for each in adopted.json["invariants"]), model.requests) == (0, 126, [])

    shop.break_total()
    ran = shop.loopd("run", "--json")
    assert (ran.code, ran.json["bundles"][0]["invariants"]) == (1, [TOTAL])
    assert "protected" in {guard["guard"] for guard in ran.json["guards"]}


def opened(project):
    settings = load(project.root, project.root)
    return baseline.Baseline(settings, Repo.around(project.root), NoteFolder(project.home / "notes"), Redactor())


def test_a_failure_that_has_passed_on_this_branch_is_no_longer_known(shop):
    failures = [Finding(id="old", verdict="failed"), Finding(id="covert[31337]", verdict="failed", hidden=True)]
    assert "31337" not in baseline.record(shop.root, failures).read_text()
    shop.commit()
    shop.git("switch", "-qc", "mend")
    assert opened(shop).learn((Result("old", "passed"),), shop.commit()) == 1
    assert not opened(shop).knows(Result("old", "failed"))
    assert opened(shop).knows(Result("covert[31337]", "failed", hidden=True))

    shop.git("switch", "-q", "main")
    assert opened(shop).knows(Result("old", "failed"))
    shop.git("switch", "-q", "mend")
    baseline.record(shop.root, failures)
    assert opened(shop).knows(Result("old", "failed"))


def test_the_file_loads_however_it_was_saved_or_names_its_fault(shop):
    shop.write("loopd.baseline.json", json.dumps({"known": ["old"]}, indent=1).replace("\n", "\r\n").encode("utf-16"))
    assert opened(shop).knows(Result("old", "failed"))
    shop.write("loopd.baseline.json", "<<<<<<< HEAD")
    with pytest.raises(UserError, match="run `loopd baseline` again"):
        opened(shop)
