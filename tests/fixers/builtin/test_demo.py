from contextlib import closing

import pytest

from loopd.demo.build import MARKET, build
from loopd.demo.history import COMMITS, EVEN_WEIGHTS, FAULTS
from loopd.errors import UserError
from tests.secret_forms import marked_bundles
from tests.support.provider import Raw, ScriptedProvider, patch


def test_the_demo_is_the_market_and_then_its_history(project, monkeypatch):
    hook = project.write("hooks/pre-commit", "#!/bin/sh\nexit 1\n", executable=True)
    ignore = project.write("ignore", "*.toml\n")
    settings = f"[commit]\ngpgSign = true\n[core]\nhooksPath = {hook.parent}\nexcludesFile = {ignore}\n"
    (project.home / ".gitconfig").write_text(settings)
    monkeypatch.setenv("HOME", str(project.home))
    monkeypatch.setenv("GIT_DIR", str(project.root / ".git"))
    folder = project.home / "new" / "the market"
    first = build(folder)

    def git(*arguments):
        return project.git("-C", str(folder), *arguments)

    assert git("log", "--reverse", "--format=%s").split("\n") == ["Open the market", *COMMITS]
    assert git("status", "--porcelain", "--ignored") == ""
    assert {".gitignore", "loopd.toml", "invariants/test_escrow.py"} <= set(git("ls-files").split())
    for file in git("ls-files").split():
        assert git("show", f"{first}:{file}") == (MARKET / file).read_text().rstrip("\n")
    assert all(edit.new in (folder / edit.file).read_text() for edits in COMMITS.values() for edit in edits)
    assert project.git("rev-list", "--all") == ""


@pytest.mark.parametrize("name", [".", "notes.txt", "notes.txt/below"])
def test_a_place_that_is_in_use_is_refused(tmp_path, name):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(UserError):
        build(tmp_path / name)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("notes.txt", "mine")]


@pytest.mark.slow
def test_a_model_mends_what_it_can_if_a_key_is_set_and_undo_mends_the_rest(project):
    fix = patch(EVEN_WEIGHTS.file, EVEN_WEIGHTS.new + "\n\n\ndef score", EVEN_WEIGHTS.old + "\n\n\ndef score")
    refusal = Raw(400, {"error": {"message": "Not this one."}})
    script = ScriptedProvider(lambda request: fix if "the thorough seller's score leads" in request.prompt else refusal)
    folder = project.home / "market"
    with closing(script):
        env = {"OPENAI_API_KEY": "made-up-key", "OPENAI_BASE_URL": f"{script.url}/v1"}
        ran = project.loopd("demo", str(folder), "--json", env=env)
    assert (ran.code, ran.outcome) == (0, "fixed")
    subjects = project.git("-C", str(folder), "log", "--format=%s").split("\n")
    assert "Mend the fault" in subjects
    assert sum(subject.startswith("Undo ") for subject in subjects) == 2


def test_the_demo_mends_each_fault_with_a_commit_of_its_own(project):
    folder = project.home / "market"
    ran = project.loopd("demo", str(folder), "--json")
    assert (ran.code, ran.outcome) == (0, "fixed")
    assert list(ran.verdicts.values()) == ["passed"] * 5
    assert ran.statuses == ["landed"] * 3
    assert marked_bundles(project) == []
    assert sorted(patch["files"] for patch in ran.json["patches"]) == sorted([file] for file, _, _ in FAULTS)
    assert [patch["strategy"] for patch in ran.json["patches"]] == ["undo"] * 3
    for edit in (edit for edits in COMMITS.values() for edit in edits):
        committed = project.git("-C", str(folder), "show", f"HEAD:{edit.file}")
        assert (edit.old if edit in FAULTS else edit.new) in committed
    assert all(patch["commit"][:7] in (folder / "LOOP.md").read_text() for patch in ran.json["patches"])
