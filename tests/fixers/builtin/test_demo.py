import pytest

from loopd.demo.build import FAULTS, MARKET, build
from loopd.errors import UserError
from tests.secret_forms import marked_bundles


def test_the_demo_is_one_commit_of_the_market_with_its_faults(project, monkeypatch):
    hook = project.write("hooks/pre-commit", "#!/bin/sh\nexit 1\n", executable=True)
    ignore = project.write("ignore", "*.toml\n")
    settings = f"[commit]\ngpgSign = true\n[core]\nhooksPath = {hook.parent}\nexcludesFile = {ignore}\n"
    (project.home / ".gitconfig").write_text(settings)
    monkeypatch.setenv("HOME", str(project.home))
    monkeypatch.setenv("GIT_DIR", str(project.root / ".git"))
    folder = project.home / "new" / "the market"
    build(folder)

    def git(*arguments):
        return project.git("-C", str(folder), *arguments)

    assert git("log", "--format=%s") == "Open the market"
    assert git("status", "--porcelain", "--ignored") == ""
    assert {".gitignore", "loopd.toml", "invariants/test_escrow.py"} <= set(git("ls-files").split())
    differing = {file for file in git("ls-files").split() if (folder / file).read_text() != (MARKET / file).read_text()}
    assert differing == {file for file, _, _ in FAULTS}
    assert project.git("rev-list", "--all") == ""


@pytest.mark.parametrize("name", [".", "notes.txt", "notes.txt/below"])
def test_a_place_that_is_in_use_is_refused(tmp_path, name):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(UserError):
        build(tmp_path / name)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("notes.txt", "mine")]


def test_the_demo_mends_each_fault_with_a_commit_of_its_own(project):
    folder = project.home / "market"
    ran = project.loopd("demo", str(folder), "--json")
    assert (ran.code, ran.outcome) == (0, "fixed")
    assert list(ran.verdicts.values()) == ["passed"] * 5
    assert ran.statuses == ["landed"] * 3
    assert marked_bundles(project) == []
    assert sorted(patch["files"] for patch in ran.json["patches"]) == sorted([file] for file, _, _ in FAULTS)
    for file, _, _ in FAULTS:
        assert project.git("-C", str(folder), "show", f"HEAD:{file}") == (MARKET / file).read_text().rstrip("\n")
    assert all(patch["commit"][:7] in (folder / "LOOP.md").read_text() for patch in ran.json["patches"])
