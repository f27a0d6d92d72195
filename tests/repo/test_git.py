"""A repo gives git's own answers, in every kind of clone, and leaves no process behind."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from loopd.repo.command import GitCommand
from loopd.repo.git import ANONYMOUS, GitFailed, Repo
from loopd.repo.snapshot import tree_with
from loopd.system import lock
from tests.support.project import SHOP, until

ODD_NAMES = ["a b", "a.b", "a/b", "a/c/d", "a0", "line\nfeed/x", "return\r", "HEAD", "-rf", "[id].py", "é", "x blob 1"]
if sys.platform == "linux":
    ODD_NAMES.append(os.fsdecode(b"not utf-8 \xff"))
CLONES = {
    "alternates": ["--shared"],
    "shallow": ["--no-local", "--depth=1"],
    "partial": ["--no-local", "--filter=blob:none"],
}


def python(project, script, **options):
    return subprocess.Popen([sys.executable, "-P", "-c", script], cwd=project.root, env=project.env, **options)


@pytest.mark.parametrize("kind", ["sha1", "sha256", "linked", *CLONES])
def test_odd_files_are_read_and_written_as_git_would(project, open_repo, kind):
    if kind == "sha256":
        shutil.rmtree(project.root / ".git")
        project.git("init", "-q", "--object-format=sha256")
        project.env.update(ANONYMOUS)
    for name in ODD_NAMES:
        project.write(name, os.fsencode(name), executable=name == "a/b")
    (project.root / "link").symlink_to("a")
    head = project.commit()
    if kind == "linked":
        project.git("worktree", "add", "-q", "--detach", "--no-checkout", "../other")
    elif kind in CLONES:
        project.git("config", "uploadpack.allowFilter", "true")
        project.git("clone", "-q", "--no-checkout", *CLONES[kind], ".", "../other")
    if (project.home / "other").exists():
        project.root = project.home / "other"
    repo = open_repo()

    assert repo.head() == repo.resolve(head[:10]) == head
    assert [repo.blob(head, name) for name in ODD_NAMES] == [os.fsencode(name) for name in ODD_NAMES]
    assert [repo.blob(head, name) for name in ("a", "no such", "no\nsuch", "../outside")] == [None] * 4
    assert repo.modes(head, *ODD_NAMES, "link", "a", "no/such") == repo.modes(head)

    blobs = dict.fromkeys([*ODD_NAMES[1:], "a/new", "new/folder/file", "a-"], b"")
    tree = tree_with(repo, head, blobs)
    project.git("reset", "-q", "--hard")
    for name in blobs:
        project.write(name, b"")
    project.git("add", "-A")
    assert tree == project.git("write-tree")
    assert repo.change(head, tree).keys() == blobs.keys()


def test_a_folder_that_git_cannot_read_is_not_written_as_empty(shop, open_repo):
    folder = shop.git("rev-parse", "HEAD:invariants")
    (shop.root / ".git/objects" / folder[:2] / folder[2:]).unlink()
    with pytest.raises(GitFailed, match="cannot read HEAD:invariants"):
        tree_with(open_repo(), "HEAD", {"invariants/new.py": b""})


def test_an_open_repo_sees_what_other_processes_do(project, open_repo):
    repo = open_repo()
    assert (repo.head(), repo.branch()) == (None, "refs/heads/main")
    first = project.commit()
    for number, then in enumerate(["status", "gc -q", "switch -c topic", "pack-refs --all", "switch --detach"]):
        project.write(f"{number}.txt", then)
        head = project.commit()
        project.git(*then.split())
        assert repo.head() == repo.resolve("HEAD") == head
        assert repo.branch() == (project.git("symbolic-ref", "-q", "HEAD", check=False) or None)
        assert repo.blob("HEAD", f"{number}.txt") == then.encode()
        assert len(repo.changed_files(first, "HEAD")) == number + 1


def test_a_bad_name_or_a_killed_reader_spoils_no_later_answer(shop, open_repo):
    repo, head = open_repo(), shop.git("rev-parse", "HEAD")
    for name in ("@{upstream}", "HEAD@{99}", "--all", "", "HEAD\nHEAD", "0" * 40):
        assert (repo.resolve(name), repo.resolve("main")) == (None, head)
    (reader,) = shop.processes()
    reader.kill()
    until(lambda: not shop.processes())
    assert repo.resolve("main") == head


def test_threads_get_their_own_answers_while_another_closes_the_repo(shop, open_repo):
    repo, files = open_repo(), ["shop.py", "app.py", "loopd.toml"] * 30

    def read(file):
        if file == "loopd.toml":
            repo.close()
            repo.keep_open()
        return repo.blob("HEAD", file).decode()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(read, files)) == [shop.read(file) for file in files]


def test_only_an_open_repo_keeps_a_process_and_that_holds_no_lock(shop, open_repo):
    repo = open_repo()
    with lock.held(repo.home):
        repo.blob("HEAD", "shop.py")
    with lock.held(repo.home):
        assert len(shop.processes()) == 1
    repo.close()
    assert not shop.processes()
    assert repo.blob("HEAD", "shop.py") == SHOP.encode()
    assert not shop.processes()


def test_the_reader_ends_when_loopd_is_killed(shop):
    script = (
        "import pathlib; from loopd.repo.git import Repo; repo = Repo.around(pathlib.Path.cwd()); "
        "repo.keep_open(); print(repo.resolve('main'), flush=True); input()"
    )
    with python(shop, script, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        assert len(shop.processes()) == 2
        child.kill()
    until(lambda: not shop.processes())


def test_a_fetch_that_hangs_in_a_partial_clone_is_ended(shop):
    shop.git("config", "uploadpack.allowFilter", "true")
    shop.git("clone", "-q", "--no-checkout", *CLONES["partial"], ".", "../clone")
    command = GitCommand(shop.home / "clone", shop.env, ["remote.origin.uploadpack=sleep 600; :"], seconds=0.5)

    assert command.read("HEAD:shop.py") is None
    until(lambda: not shop.processes())


def test_the_variables_of_a_hook_do_not_redirect_git(shop, open_repo, monkeypatch):
    for name in ("GIT_DIR", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY", "GIT_WORK_TREE", "GIT_INDEX_FILE"):
        monkeypatch.setenv(name, str(shop.home / "elsewhere"))
    repo = Repo.around(shop.root.rename(shop.home / "$HOME"))
    assert (repo.blob("HEAD", "shop.py"), repo.uncommitted()) == (SHOP.encode(), {})


def test_the_import_runs_no_git_and_leaves_the_environment_alone(project):
    project.write("../bin/git", "#!/bin/sh\necho > ran\n", executable=True)
    project.env.update(PATH=str(project.home / "bin"), GIT_PYTHON_REFRESH="raise")
    script = "import os; before = dict(os.environ); import loopd.repo.git; assert os.environ == before"
    assert python(project, script).wait() == 0
    assert not (project.root / "ran").exists()


def test_a_missing_git_is_named(project):
    ran = project.loopd("check", env={"PATH": str(project.home / "nothing")})
    assert ran.code == 2
    assert "git was not found" in ran.stderr
