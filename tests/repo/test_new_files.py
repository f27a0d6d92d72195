"""Files that a change creates or deletes, in the user's tree, index and branch."""

import py_compile

import pytest

from loopd.config.load import load
from loopd.patch.protected import Protection
from loopd.repo import edits
from loopd.repo.committer import NotCommitted
from loopd.repo.git import Repo
from loopd.state.notes import open_ledger
from loopd.steps.new_files import NewFiles
from tests.repo.landing import hook, land

NEW = {"tax/rates/vat.py": (None, b"VAT = 20\n"), "tax/__init__.py": (None, b"")}
GONE = {file: sides[::-1] for file, sides in NEW.items()}


@pytest.fixture
def repo(shop):
    repo = Repo.around(shop.root)
    repo.home.mkdir(exist_ok=True)
    return repo


def test_they_are_committed_through_hooks_and_deleted_with_their_folders(shop, repo):
    hook(shop, "pre-commit", "true")
    start = repo.head()
    land(repo, NEW)
    assert (repo.change(start, "HEAD"), shop.git("status", "--porcelain")) == (NEW, "")
    assert repo.diff(start, "HEAD").startswith("--- /dev/null\n+++ b/tax/__init__.py\n--- /dev/null\n+++ b/tax/rates/")

    shop.append("tax/rates/vat.py", "MINE = 1\n")
    with pytest.raises(NotCommitted, match="has changed"):
        land(repo, GONE)
    shop.git("checkout", ".")
    land(repo, GONE)
    assert (repo.resolve("HEAD", "tree"), shop.git("status", "--porcelain")) == (repo.resolve(start, "tree"), "")
    assert not (shop.root / "tax").exists()


def test_undoing_after_a_crash_leaves_only_what_is_the_users(shop, repo):
    (shop.root / "tax").mkdir()
    edits.write(shop.root, NEW, open_ledger(repo.home))
    py_compile.compile(shop.root / "tax/rates/vat.py")
    assert edits.undo(open_ledger(repo.home)) == []
    assert list((shop.root / "tax").iterdir()) == []

    edits.write(shop.root, NEW, open_ledger(repo.home))
    shop.append("tax/rates/vat.py", "MINE = 1\n")
    assert edits.undo(open_ledger(repo.home)) == ["tax/rates/vat.py"]
    assert "MINE" in shop.read("tax/rates/vat.py")


def test_an_untracked_file_is_kept_even_if_it_is_the_same(shop, repo):
    shop.write("tax/rates/vat.py", "VAT = 20\n")
    with pytest.raises(edits.Moved):
        edits.write(shop.root, NEW, open_ledger(repo.home))
    assert shop.git("ls-files", "--others") == "tax/rates/vat.py"


def test_what_the_repo_and_the_suite_refuse(shop, repo):
    shop.append(".gitignore", "build/\n")
    shop.write("notes.txt", "mine")
    files = frozenset(repo.modes("HEAD"))
    protection = Protection([file for file in files if file.startswith("invariants/")], ())
    new_files = NewFiles(repo, load(shop.root, shop.root), files, protection, {"token.py": b""}.get)
    refused = {
        "build/a.py": "ignored",
        "notes.txt": "exists already",
        "invariants/data/a.json": "judge a patch",
        "json.py": "module json",
        "src/requests/__init__.py": "module requests",
    }
    assert {file: why for file, why in refused.items() if why not in new_files.why_not(file)} == {}
    assert [new_files.why_not(file) for file in ("rates.py", "tax/json.py", "token.py", "[id].js")] == [None] * 4
