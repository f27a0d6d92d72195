"""Linked worktrees run at once, and each keeps its own history."""

import copy
import json
import shutil
import threading

import pytest

from loopd.config.load import load
from loopd.repo import edits
from loopd.repo.git import Repo
from loopd.repo.workspace import run_ref
from loopd.run.pruning import forget_all_attempts, prune
from loopd.state.events import RunStarted
from loopd.state.notes import open_ledger
from loopd.state.store import Store
from loopd.system import lock
from tests.repo.landing import BROKEN
from tests.support.patches import after
from tests.support.project import SHOP

pytestmark = pytest.mark.no_reruns


def link(project, name="linked"):
    project.git("worktree", "add", "-q", "-b", name, f"../{name}")
    linked = copy.copy(project)
    linked.root = project.home / name
    return linked


def opened(project):
    repo = Repo.around(project.root)
    return repo, Store.of(repo.home, load(project.root, project.root))


def add_run(repo, store, run_id):
    with lock.held(repo.home):
        store.append(run_id, RunStarted(run_id=run_id, command="run"))
        store.keep_only([*store.rows(), {"run_id": run_id, "command": "run", "patches": {"landed": 1}}])
        repo.output("update-ref", run_ref(run_id), "HEAD")


def listed(project):
    return [row["run_id"] for row in opened(project)[1].rows()]


def refs(project):
    return project.git("for-each-ref", "--format=%(refname:lstrip=2)", "refs/loopd").split()


@pytest.fixture(params=[None, "cache", "../cache"], ids=lambda folder: f"state_dir={folder}")
def main(request, broken, open_repo):
    broken.configure(loop={"state_dir": request.param})
    broken.commit()
    return broken


def test_pruning_and_reset_spare_the_other_worktree(main):
    linked = link(main)
    for project, name in ((main, "main"), (linked, "linked")):
        for number in (1, 2):
            add_run(*opened(project), f"{name}-{number}")

    prune(*opened(linked), keep=1)
    assert (listed(main), listed(linked)) == (["main-1", "main-2"], ["linked-2"])
    assert refs(main) == ["linked-2", "main-1", "main-2"]
    forget_all_attempts(*opened(main))
    assert refs(main) == ["linked-2"]


def test_a_removed_worktree_is_forgotten(broken, open_repo):
    add_run(*opened(link(broken)), "gone")
    add_run(*opened(broken), "here")
    broken.git("worktree", "remove", "../linked")
    prune(*opened(broken), keep=5)
    assert (refs(broken), listed(link(broken, "later"))) == (["here"], [])
    assert not (broken.root / ".git/loopd-linked").exists()


@pytest.mark.parametrize("main", [None, "../cache"], indirect=True)
def test_a_history_that_was_shared_opens_in_each_worktree(main):
    repo, store = opened(main)
    add_run(repo, store, "old")
    store.notes.put("invariants", {"known": True})
    (store.folder / "one-worktree").unlink()  # as the release left it
    linked = link(main)
    add_run(*opened(main), "new")

    assert (listed(main), listed(linked)) == (["old", "new"], ["old"])
    assert opened(linked)[1].find("old").start.run_id == "old"
    assert opened(linked)[1].notes.get("invariants")["known"]
    prune(*opened(main), keep=1)
    assert refs(main) == ["new", "old"]

    forget_all_attempts(*opened(linked))
    shutil.rmtree(opened(linked)[1].folder)
    assert (refs(main), listed(linked)) == (["new"], [])


def test_a_shared_ledger_goes_to_the_worktree_whose_files_it_names(broken, open_repo):
    repo, store = opened(broken)
    add_run(repo, store, "killed")
    (store.folder / "one-worktree").unlink()  # as the release left it
    linked, bystander, shared = link(broken), link(broken, "bystander"), open_ledger(repo.home)
    shared.put("run", {"run_id": "killed"})
    edits.write(linked.root, {"shop.py": (BROKEN.encode(), SHOP.encode())}, shared)

    assert open_ledger(opened(bystander)[0].home).names() == []
    edits.undo(open_ledger(opened(linked)[0].home))
    assert (linked.read("shop.py"), shared.names()) == (BROKEN, [])


@pytest.mark.slow
def test_two_worktrees_are_mended_at_once(broken, provider):
    both_ask = threading.Barrier(2, timeout=120)
    models = [provider(after(both_ask.wait)) for _ in range(2)]
    projects = [broken, link(broken)]
    for project, model in zip(projects, models, strict=True):
        project.use(model)
    broken.append("invariants/test_shop.py", "\ndef test_only_here():\n    pass\n")
    running = [project.spawn("run", "--json") for project in projects]
    reports = [json.loads(each.communicate(timeout=240)[0]) for each in running]

    assert [(report["outcome"], report["ratchet"]) for report in reports] == [("fixed", [])] * 2
    assert [listed(project) for project in projects] == [[report["run_id"]] for report in reports]
    assert [project.read("shop.py") for project in projects] == [SHOP] * 2
    notes = [opened(project)[1].notes for project in projects]
    assert ["test_only_here" in str([*map(each.get, each.names())]) for each in notes] == [True, False]

    assert projects[1].loopd("reset").code == 0
    assert (refs(broken), listed(projects[1])) == ([reports[0]["run_id"]], [])
    assert len(list((broken.home / "tmp").glob("loopd-*/*/*/shop.py"))) == 1
