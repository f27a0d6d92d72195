"""`loopd draft` through the command line, and the trial of drafts."""

from pathlib import Path

import pytest

from loopd.config.load import load
from loopd.drafts.drafting import failures_of
from loopd.drafts.findings import Findings
from loopd.drafts.suite_files import write_new
from loopd.repo.git import Repo
from loopd.run.context import open_context
from tests.drafts import store
from tests.drafts.test_exploring import serving
from tests.support.project import APP


def add_store(project):
    project.write("app.py", Path(store.__file__).read_bytes())
    project.configure(target={"start": "python -S app.py", "ready": "/health", "disposable": True})
    project.commit()


def test_drafts_are_written_once_and_write_only_to_the_projects_own_target(project):
    add_store(project)
    report = project.loopd("draft", "--json").json
    files = sorted(each["file"] for each in report["files"])
    assert files[0] == "invariants/draft_helpers.py"
    assert files[1:] == [f"invariants/test_{name}.py" for name in ("login", "orders", "products", "routes")]
    assert "".join(map(project.read, files)).count("def log_in(") == 1
    assert (report["dropped"], [each["route"] for each in report["uncovered"]]) == ([], [])
    assert project.git("status", "--porcelain", "-uall").splitlines() == [f"?? {file}" for file in files]
    assert "Nothing new" in project.loopd("draft").stdout

    with serving(elsewhere := store.Store("form")) as url:
        assert project.loopd("check", "--target-url", url).code == 0
    assert {request.split()[0] for request in elsewhere.requests} == {"GET"}


LEAVES_A_ROW = """\
def test_a_product_needs_no_name(loopd_http):
    loopd_http.post("/register", json={"username": "a", "password": "b"})
    assert loopd_http.post("/products", json={"price": 1}, headers={"Authorization": "Bearer t0ken"}).json()["id"]
"""
NEEDS_FRESH_DATA = LEAVES_A_ROW.replace('["id"]', '["id"] == 2')


@pytest.mark.slow
def test_drafts_are_also_tried_among_the_tests_that_are_there(project):
    add_store(project)
    project.write("invariants/test_a.py", LEAVES_A_ROW)
    project.write("invariants/test_z.py", NEEDS_FRESH_DATA)
    project.commit()
    ran = project.loopd("draft", "--json")
    assert "not in the suite" in ran.json["dropped"][0]["reason"]
    failing = [name for name, verdict in project.loopd("check", "--json").verdicts.items() if verdict != "passed"]
    assert failing == ["invariants/test_z.py::test_a_product_needs_no_name"]
    assert f"With the new drafts, {failing[0]} fails" in ran.stderr


def test_the_trial_drops_what_cannot_fail_or_runs_only_once(project, monkeypatch):
    add_store(project)
    monkeypatch.setenv("PATH", project.env["PATH"])
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    findings, health = Findings(), 'expect(api.get("/health"), 200)'
    findings.add_test("all", "sound", [f'assert {health}["ok"] is True'], [], "GET values")
    findings.add_test("all", "vacuous", [f"assert {health}"], [], "GET values")
    once = [f'assert {health}["ok"] is True', 'open("mark", "x").close()']
    findings.add_test("all", "once", once, [], "GET values")
    findings.add_test("all", "crashes", [f'assert [1, 2][{health}["ok"] is False and 2] or True'], [], "GET values")
    with open_context(Repo.around(project.root), load(project.root, project.root)) as context:
        failures = failures_of(context, findings.drafts, findings, ("forward", "backward", "spoiled"))
    assert failures.keys() == {"test_vacuous", "test_once", "test_crashes"}
    assert "spoiled" in failures["test_vacuous"]


def test_the_ready_path_is_a_route_where_the_source_names_none(project):
    project.write("app.py", APP.replace('"/health"', '"/" + "state"'))
    project.write("shop.py", "")
    project.configure(target={"start": "python -S app.py", "ready": "/state"})
    project.commit()
    assert project.loopd("draft", "--json").json["covered"] == ["GET /state"]


def test_no_file_is_overwritten(tmp_path):
    files = [write_new(tmp_path / "suite", "test_a.py", text) for text in ("one", "two")]
    assert [(file.name, file.read_text()) for file in files] == [("test_a.py", "one"), ("test_a_2.py", "two")]


def test_a_suite_of_another_kind_is_told_what_to_do(project):
    project.configure(target={"start": "true"}, suite={"kind": "command", "command": "true"})
    ran = project.loopd("draft")
    assert ran.code == 2 and "[suites.drafts]" in ran.stderr


def test_a_failed_start_shows_its_cause(project):
    project.write("app.py", "import atexit\natexit.register(print, 'closing\\n' * 30)\nimport no_such_module\n")
    project.configure(target={"start": "python -S app.py"})
    ran = project.loopd("draft")
    assert ran.code == 2 and "No module named 'no_such_module'" in ran.stderr
