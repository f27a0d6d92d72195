"""An entry of LOOP.md goes to the branch that its run began on."""

import pytest

from loopd.config.load import load
from loopd.redaction import Redactor
from loopd.repo.committer import Committer
from loopd.run.loop_md import LoopMd
from loopd.state.events import RunEnded, RunStarted
from loopd.state.notes import open_ledger
from loopd.state.store import Journal


def begin(repo, run_id):
    journal, branch = Journal(run_id, None, Redactor(()), ()), repo.branch()
    branch = branch and branch.removeprefix("refs/heads/")
    journal.emit(RunStarted(run_id=run_id, command="run", head=repo.head(), branch=branch))
    committer = Committer(repo, lambda: pytest.fail("Only hooks need the worktree."), repo.env, 60)
    return LoopMd(repo, load(repo.root, repo.root), journal, open_ledger(repo.home), committer)


def finish(log):
    log.journal.emit(RunEnded(outcome="green"))
    log.append(log.journal.record)
    log.commit(log.journal.record)


def runs_in(project, name):
    return [line.split()[-1] for line in project.git("show", name).splitlines() if line.startswith("## ")]


def test_an_entry_waits_until_its_branch_is_back_or_gone(shop, open_repo):
    repo = open_repo()
    finish(begin(repo, "first"))
    for branch, run_id in (("topic", "on-main"), ("other", "on-topic")):
        log = begin(repo, run_id)
        shop.git("switch", "-q", "-c", branch)
        finish(log)
    assert (shop.git("status", "--porcelain"), runs_in(shop, "other:LOOP.md")) == ("", ["first"])
    assert begin(repo, "quiet").was_green()

    shop.git("switch", "-q", "main")
    shop.git("branch", "-D", "topic")
    log = begin(repo, "last")
    assert not log.was_green()
    finish(log)
    assert runs_in(shop, "main:LOOP.md") == ["first", "on-main", "on-topic", "last"]
    assert begin(repo, "quiet").was_green()


def test_a_detached_head_may_move_forward_but_not_elsewhere(broken, open_repo):
    repo, start = open_repo(), broken.git("rev-parse", "HEAD")
    broken.git("switch", "-q", "--detach")
    broken.commit()
    assert repo.switch_since(None, start) is None
    assert "another commit is checked out" in repo.switch_since("main", start)
    broken.git("switch", "-q", "--detach", "main^")
    assert "began on a detached HEAD" in repo.switch_since(None, start)


def test_a_log_that_a_sparse_checkout_omits_keeps_its_entries(shop, open_repo):
    repo = open_repo()
    finish(begin(repo, "first"))
    shop.git("sparse-checkout", "set", "--no-cone", "/*", "!/LOOP.md")
    finish(begin(repo, "second"))
    assert (shop.git("status", "--porcelain"), runs_in(shop, "HEAD:LOOP.md")) == ("", ["first", "second"])
