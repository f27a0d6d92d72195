"""Which invariants run, and what is said when none can."""

import subprocess
import sys

import pytest

from loopd.errors import SuiteBroken
from loopd.results import Selection

MARKED = """
    import pytest

    def test_plain(): pass

    @pytest.mark.invariant(tier="nightly", guards="billing/")
    def test_billing(): pass

    @pytest.mark.invariant(guards=["prompts/*.txt", "chat.py"])
    def test_chat(): pass
"""


@pytest.mark.parametrize(
    ("selection", "expected"),
    [
        (Selection(tier="commit"), ["test_plain", "test_chat"]),
        (Selection(changed=("billing/tax/vat.py",)), ["test_plain", "test_billing"]),
        (Selection(changed=("invariants/test_it.py",), keyword="not plain"), ["test_billing", "test_chat"]),
        (Selection(paths=("invariants/test_it.py::test_chat",)), ["test_chat"]),
    ],
)
def test_selection(runner, selection, expected):
    assert list(runner.run(MARKED, selection)) == expected


def test_selecting_nothing_is_a_skip(runner):
    (result,) = runner.run(MARKED, Selection(tier="nightly", changed=("chat.py",))).values()
    assert result.verdict == "skipped"
    assert result.message == "No invariant in the tier 'nightly' guards the files that changed."


def test_only_loads_just_the_files_that_it_needs(runner):
    runner.project.write("invariants/test_broken.py", "import no_such_module")
    only = frozenset({"invariants/test_it.py::test_chat", "invariants/test_it.py::gone", "invariants/test_gone.py::a"})
    assert list(runner.run(MARKED, job=runner.job(only=only))) == ["test_chat"]


def test_hidden_files_run_wherever_they_are_unless_paths_exclude_them(runner):
    hidden = ("invariants/test_inside.py", "invariants/.private/extra.py", "more/test_*.py", "more/cases.json")
    for name, file in zip("abc", (*hidden[:2], "more/test_outside.py"), strict=True):
        runner.project.write(file, f"def test_{name}(): pass")
    runner.project.write("more/cases.json", "[]")
    results = runner.run("def test_seen(): pass", hidden=hidden)
    assert {name for name, result in results.items() if result.hidden} == {"test_a", "test_b", "test_c"}
    assert not results["test_seen"].hidden
    assert set(runner.run(None, Selection(paths=("invariants",)), hidden=hidden)) == {"test_a", "test_b", "test_seen"}


def test_ids_are_from_the_project_and_locations_from_the_root(runner):
    runner.project.write("pytest.ini", "[pytest]\n")
    runner.project.write("apps/shop/invariants/test_it.py", "class TestA:\n    def test_b(self): pass\n")
    (result,) = runner.suite(folder="apps/shop").run(runner.job(folder="apps/shop"))
    assert result.id == "invariants/test_it.py::TestA::test_b"
    assert (result.location.file, result.location.function) == ("apps/shop/invariants/test_it.py", "TestA.test_b")


@pytest.mark.parametrize(
    ("file", "content", "said"),
    [
        ("invariants/test_it.py", "", "no invariants in invariants"),
        ("invariants/test_it.py", "import no_such_module", "Install what is missing"),
        ("invariants/conftest.py", "def (", "SyntaxError"),
        ("invariants/conftest.py", "import os; os._exit(0)", "cannot be collected"),
        ("elsewhere.py", "", "does not exist"),
        ("invariants/test_it.py", MARKED.replace("tier=", "teir="), "has no option 'teir'"),
        ("invariants/test_it.py", MARKED.replace('tier="nightly"', "repeat=2, need=3"), "from 1 to repeat"),
    ],
)
def test_a_suite_that_cannot_run_says_why(runner, file, content, said):
    runner.project.write(file, content)
    with pytest.raises(SuiteBroken, match=said):
        runner.run()


def test_a_hidden_file_that_cannot_be_collected_shows_nothing_of_itself(runner):
    runner.project.write("invariants/test_more.py", "raise ValueError('the hidden input')")
    with pytest.raises(SuiteBroken, match=r"test_more\.py") as caught:
        runner.run(MARKED, hidden=("invariants/test_more.py",))
    assert "the hidden input" not in str(caught.value)


def test_pytest_failing_by_itself_is_not_green(runner):
    runner.project.write("invariants/conftest.py", "def pytest_sessionfinish(session): session.exitstatus = 1")
    with pytest.raises(SuiteBroken, match="No invariant failed, but pytest did"):
        runner.run(MARKED)


def test_the_projects_venv_is_used_and_sees_none_of_our_packages(runner):
    venv = runner.project.root / ".venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    with pytest.raises(SuiteBroken, match=r"\.venv/bin/python -m pip install pytest"):
        runner.run(MARKED, python=None)
    with pytest.raises(SuiteBroken, match="not a program"):
        runner.run(python="missing/bin/python")


def test_an_invariant_that_never_runs_is_not_green(runner):
    runner.project.write("invariants/conftest.py", "def pytest_runtestloop(): return True")
    with pytest.raises(SuiteBroken, match="3 invariants still to run"):
        runner.run(MARKED)


LIVE = "import pytest\n@pytest.mark.live\ndef test_live(): assert 0\n"
DROPS = "def pytest_collection_modifyitems(items): items[:] = [i for i in items if 'plain' in i.name]"


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("pytest.ini", "[pytest]\naddopts = -m 'not live' -k plain --deselect invariants/sub --co other"),
        ("pytest.ini", "[pytest]\naddopts = --ignore=invariants/sub --ignore-glob=*_live.py -p xdist -n 1"),
        ("pytest.ini", "[pytest]\nnorecursedirs = sub"),
        ("invariants/conftest.py", f"collect_ignore = ['sub/test_live.py']\n{DROPS}"),
        ("conftest.py", "def pytest_ignore_collect(collection_path): return collection_path.name == 'sub' or None"),
    ],
)
def test_pytests_own_settings_deselect_nothing(runner, file, content):
    runner.project.write(file, content)
    runner.project.write("invariants/sub/test_live.py", LIVE)
    runner.project.write("invariants/sub/node_modules/test_foreign.py", "def test_foreign(): pass")
    runner.project.write("other/test_other.py", "def test_other(): pass")
    assert runner.verdicts("def test_plain(): pass") == {"test_plain": "passed", "test_live": "failed"}


def test_loopds_keyword_selects_in_place_of_the_environments(runner):
    runner.project.write("invariants/conftest.py", DROPS)
    job = runner.job(env={"PYTEST_ADDOPTS": "-k plain -m nothing"})
    assert list(runner.run(MARKED, Selection(keyword="not billing"), job)) == ["test_plain", "test_chat"]


def test_an_ignored_file_that_cannot_be_loaded_is_a_skip_that_says_so(runner):
    runner.project.write("invariants/conftest.py", "collect_ignore = ['test_extra.py']")
    runner.project.write("invariants/test_extra.py", "import no_such_module")
    extra = runner.run("def test_plain(): pass")["invariants/test_extra.py"]
    assert (extra.verdict, extra.message) == ("skipped", "pytest's settings ignore this file, and it cannot be loaded.")


@pytest.mark.parametrize("ending", ["session.exitstatus = 3", "import os; os._exit(1)"])
def test_a_failed_invariant_does_not_explain_pytests_own_failure(runner, ending):
    runner.project.write("invariants/conftest.py", f"def pytest_sessionfinish(session): {ending}")
    with pytest.raises(SuiteBroken, match="do not explain"):
        runner.run("def test_known(): assert 0")


@pytest.mark.parametrize("failure", ["assert 0", "os._exit(1)"])
def test_a_pass_may_end_at_its_first_failure(runner, server, failure):
    source = f"""
        import os, pytest, urllib.request

        @pytest.fixture(scope="session", autouse=True)
        def shared():
            yield
            urllib.request.urlopen(os.environ["TARGET_URL"] + "/tidied")

        def test_a(): pass
        def test_b(): {failure}
        def test_c(): pass
    """
    verdicts = runner.verdicts(source, job=runner.job(until_failure=True))
    assert verdicts == {"test_a": "passed", "test_b": "failed", "test_c": "skipped"}
    assert server.seen == ["GET /tidied"] * (failure == "assert 0")
