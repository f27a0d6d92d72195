"""Working files that differ from what git stores: flags that hide edits, filters, and untracked data."""

import os

import pytest

from loopd.repo import snapshot
from tests.repo.landing import BROKEN, hook, mend_and_land, served, workspace_of
from tests.support.project import SHOP

LOCAL = "LOCAL = True\n"
FLAGS = [["--skip-worktree"], ["--assume-unchanged"], ["--skip-worktree", "--assume-unchanged"]]
KEEP = 'id=$(git hash-object "$HOME/in") && mv "$HOME/in" "$HOME/$id" && echo $id'
FILTERS = {
    "pointer": {"clean": f'cat > "$HOME/in" && {KEEP}', "smudge": 'cat "$HOME/$(cat)"'},
    "opaque": {"clean": "gzip -n", "smudge": "gzip -d"},
    "line by line": {"clean": "tr a-z n-za-m", "smudge": "tr a-z n-za-m"},
}


def hide(project, flags, *files):
    for flag in flags:
        project.git("update-index", flag, *files)


def use_filter(project, commands):
    for name, command in commands.items():
        project.git("config", f"filter.ours.{name}", command)
    project.write(".gitattributes", "shop.py filter=ours\n")
    project.git("add", "--renormalize", ".")
    project.commit()


@pytest.mark.parametrize("flags", FLAGS, ids=" ".join)
def test_hidden_edits_are_served_and_never_committed_and_the_flag_stays(broken, open_repo, flags):
    hide(broken, flags, "shop.py", "app.py", ".gitignore")
    broken.append("shop.py", LOCAL)
    (broken.root / "app.py").unlink()
    repo, tags = open_repo(), broken.git("ls-files", "-v")
    workspace = workspace_of(repo)

    assert [served(workspace, workspace.tip, file) for file in ("shop.py", "app.py")] == [BROKEN + LOCAL, None]
    assert mend_and_land(repo) == broken.git("rev-parse", "HEAD")
    assert (broken.git("show", "HEAD:shop.py") + "\n", broken.read("shop.py")) == (SHOP, SHOP + LOCAL)
    assert (broken.git("ls-files", "-v"), broken.git("status", "--porcelain")) == (tags, "")


@pytest.mark.parametrize("index", ["--sparse-index", "--no-sparse-index"])
def test_a_sparse_checkout_deletes_nothing_and_stays_sparse(broken, open_repo, index):
    for file in ("far/away.txt", "near/local.txt"):
        broken.write(file, "committed")
    broken.commit()
    broken.git("sparse-checkout", "set", "--cone", index, "invariants")
    broken.write("near/local.txt", "edited")
    repo = open_repo()
    workspace = workspace_of(repo)

    assert served(workspace, workspace.tip, "far/away.txt") == "committed"
    assert served(workspace, workspace.tip, "near/local.txt") == "edited"
    assert broken.git("show", "--format=", "--name-only", mend_and_land(repo)) == "shop.py"
    tags = broken.git("-c", "sparse.expectFilesOutsideOfPatterns=true", "ls-files", "-v", "far", "near")
    assert tags.splitlines() == ["S far/away.txt", "S near/local.txt"]


@pytest.mark.parametrize("kind", FILTERS)
def test_a_filtered_file_is_mended_around_staged_and_unstaged_edits(broken, open_repo, kind):
    use_filter(broken, FILTERS[kind])
    broken.append("shop.py", "# staged\n")
    broken.git("add", "shop.py")
    broken.append("shop.py", "# unstaged\n")
    mend_and_land(open_repo())

    assert broken.read("shop.py") == SHOP + "# staged\n# unstaged\n"
    assert broken.git("cat-file", "--filters", ":shop.py") == SHOP + "# staged"
    assert broken.git("cat-file", "--filters", "HEAD:shop.py") + "\n" == SHOP
    assert "shipping_fee" not in broken.git("cat-file", "blob", "HEAD:shop.py")


@pytest.mark.parametrize("by", ["flag", "filter"])
def test_hidden_edits_are_served_once_on_old_commits_and_on_patches(broken, open_repo, by):
    old = broken.git("rev-parse", "HEAD^")
    if by == "flag":
        hide(broken, ["--skip-worktree"], "shop.py")
    else:
        use_filter(broken, {"clean": "sed /^LOCAL/d"})
    broken.append("shop.py", LOCAL)
    repo = open_repo()
    workspace = workspace_of(repo)
    attempt = workspace.apply({"shop.py": (SHOP + LOCAL).encode()}, "Try it")

    seen = [served(workspace, commit, "shop.py") for commit in (old, repo.head(), workspace.base.commit, attempt)]
    assert seen == [SHOP + LOCAL, BROKEN + LOCAL, BROKEN + LOCAL, SHOP + LOCAL]
    hook(broken, "pre-commit", "git add -A")
    mend_and_land(repo)
    assert (broken.git("show", "HEAD:shop.py") + "\n", broken.read("shop.py")) == (SHOP, SHOP + LOCAL)


def test_a_filter_finds_its_key_where_git_crypt_keeps_it(broken, open_repo):
    broken.write(".git/git-crypt/keys/default", "n-za-m")
    cipher = 'key=$(cat "$(git rev-parse --git-dir)/git-crypt/keys/default") && tr a-z "$key"'
    use_filter(broken, {"clean": cipher, "smudge": cipher, "required": "true"})
    mend_and_land(open_repo())
    assert (broken.read("shop.py"), broken.git("status", "--porcelain")) == (SHOP, "")


def test_an_ident_is_committed_unexpanded(broken, open_repo):
    broken.write(".gitattributes", "shop.py ident\n")
    broken.write("shop.py", f"# $Id$\n{BROKEN}")
    broken.commit()
    (broken.root / "shop.py").unlink()
    broken.git("checkout", "shop.py")
    broken.append("shop.py", LOCAL)
    mend_and_land(open_repo())

    assert broken.git("cat-file", "blob", "HEAD:shop.py") + "\n" == f"# $Id$\n{SHOP}"
    assert broken.read("shop.py").endswith(f" $\n{SHOP}{LOCAL}")


@pytest.mark.parametrize(
    ("pattern", "count", "size"),
    [("data/{}.bin", 12, 1_000_000), ("{}.bin", 12, 1_000_000), ("data/{0}/part.{0}", 2600, 20)],
    ids=["in a folder", "beside the code", "many small files"],
)
def test_untracked_data_is_served_but_not_stored(shop, open_repo, pattern, count, size):
    shop.write("data/.gitkeep", "")
    shop.commit()
    for number in range(count):
        shop.write(pattern.format(number), os.urandom(size))
    shop.write("new/module.py", "NEW = 1\n")
    shop.write("small.db", "rows")
    workspace = workspace_of(open_repo())

    for content in ("first", "second"):
        shop.write(pattern.format(0), content)
        assert served(workspace, workspace.look().commit, pattern.format(0)) == content
    assert shop.git("diff", "--name-only", "HEAD", workspace.latest.commit).split() == ["new/module.py", "small.db"]
    assert sum(file.stat().st_size for file in (shop.root / ".git/objects").rglob("*") if file.is_file()) < 20_000
    assert len(workspace.latest.left_out) <= snapshot.MAX_LINKS
    assert all((shop.root / pattern.format(number)).is_file() for number in range(count))


@pytest.mark.parametrize(("copied", "count"), [("data", 12), ("data/0.bin", 300)])
def test_large_data_that_is_listed_in_copy_is_not_linked(shop, open_repo, copied, count):
    shop.configure(target={"copy": [copied]})
    for number in range(count):
        shop.write(f"data/{number}.bin", bytes(12_000_000 // count))
    scratch = workspace_of(open_repo()).scratch()
    (scratch.root / "data/0.bin").write_text("changed by the service")

    assert len(list((scratch.root / "data").iterdir())) == count
    assert not any((shop.root / "data/0.bin").read_bytes())
