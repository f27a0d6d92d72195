"""Forget old runs. LOOP.md holds the diff of each patch that stood, so it still reads whole."""

import shutil
from collections.abc import Callable
from contextlib import suppress

from loopd.repo.git import GitFailed, Repo
from loopd.state import worktrees
from loopd.state.store import Store, has_dismissed_proposal, has_open_proposal


def prune(repo: Repo, store: Store, keep: int) -> None:
    """Keep the newest runs. Those with a patch count apart, and an open or dismissed proposal always stays."""
    _forget_removed_worktrees(repo, store)
    rows = store.rows()
    busy = [row["run_id"] for row in rows if row["patches"]]
    quiet = [row["run_id"] for row in rows if not row["patches"]]
    wanted = {row["run_id"] for row in rows if has_open_proposal(row) or has_dismissed_proposal(row)}
    wanted.update(store.unrecorded.names())
    if not (old := {*busy[:-keep], *quiet[:-keep]} - wanted):
        return
    for run_id in old.intersection(busy):
        if not store.is_held_elsewhere(run_id):
            _forget_refs(repo, store, run_id)
    for run_id in old:
        shutil.rmtree(store.runs / run_id, ignore_errors=True)
    store.keep_only(row for row in rows if row["run_id"] not in old)


def forget_all_attempts(repo: Repo, store: Store) -> None:
    """Delete the refs of every run, but for those that another worktree may want."""
    if worktrees.linked_homes(repo.home):
        _delete_attempts(repo, lambda run_id: (store.runs / run_id).is_dir() and not store.is_held_elsewhere(run_id))
    else:
        _delete_attempts(repo, lambda _run_id: True)


def _forget_removed_worktrees(repo: Repo, store: Store) -> None:
    """Drop the history of each worktree that is gone, as git drops its reflog. Its branches stay."""
    for home in worktrees.abandoned_homes(repo.home):
        theirs = {run.name for run in Store(home / "state").runs.glob("*")}
        unwanted = {run for run in theirs if not (store.runs / run).is_dir() and not store.is_held_elsewhere(run)}
        _delete_attempts(repo, unwanted.__contains__)
        shutil.rmtree(home, ignore_errors=True)


def _delete_attempts(repo: Repo, is_unwanted: Callable[[str], bool]) -> None:
    # Earlier releases kept a second name for some runs under refs/refs/.
    refs = repo.line("for-each-ref", "--format=%(refname)", "refs/loopd/", "refs/refs/loopd/").splitlines()
    orders = [f"delete {ref}\n" for ref in refs if is_unwanted(ref.partition("/loopd/")[2].partition("/")[0])]
    repo.output("update-ref", "--stdin", stdin="".join(orders).encode())


def _forget_refs(repo: Repo, store: Store, run_id: str) -> None:
    with suppress(GitFailed):
        _delete_attempts(repo, run_id.__eq__)
    record = store.read(run_id)
    # A branch that the user has added to is theirs now, and git itself spares one that is checked out.
    if record and record.end.branch and repo.resolve(f"refs/heads/{record.end.branch}") == record.end.branch_commit:
        repo.attempt("branch", "-D", record.end.branch)
