"""Drive the repo's functions as a run does, without a service."""

from loopd.config.load import load
from loopd.repo import publish
from loopd.repo.committer import Committer
from loopd.repo.plan import Plan
from loopd.run.context import Context
from loopd.state.notes import open_ledger
from tests.support.project import BAD_TOTAL, GOOD_TOTAL, SHOP

BROKEN = SHOP.replace(GOOD_TOTAL, BAD_TOTAL)


def hook(project, name, script, folder=".git/hooks"):
    project.write(f"{folder}/{name}", f"#!/bin/sh\n{script}\n", executable=True)


def workspace_of(repo):
    repo.home.mkdir(exist_ok=True)  # as the lock of a run does
    return Context(repo, load(repo.root, repo.root)).workspace


def land(repo, change=None, message="Mend the total\n", seconds=60, workspace=None):
    committer = Committer(repo, lambda: (workspace or workspace_of(repo)).scratch(), repo.env, seconds)
    plan = Plan(repo, committer, repo.branch(), repo.head(), repo.head())
    commit = plan.add(change or {"shop.py": (BROKEN.encode(), SHOP.encode())}, message)
    publish.publish(repo, plan.branch, plan.head, plan.tip, plan.working, open_ledger(repo.home))
    return commit


def mend_and_land(repo):
    """Mend the total as the scratch worktree holds it, and land that."""
    workspace = workspace_of(repo)
    scratch = workspace.scratch()
    scratch.checkout(workspace.tip)
    mended = (scratch.root / "shop.py").read_bytes().replace(BAD_TOTAL.encode(), GOOD_TOTAL.encode())
    attempt = workspace.apply({"shop.py": mended}, "Try it")
    return land(repo, repo.change(f"{attempt}^", attempt), workspace=workspace)


def served(workspace, commit, file):
    """Read a file as a service that is started on this commit would."""
    scratch = workspace.scratch()
    scratch.checkout(commit)
    path = scratch.root / file
    return path.read_text() if path.exists() else None
