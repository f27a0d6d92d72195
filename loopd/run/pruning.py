"""Forget old runs. LOOP.md cites only commits that landed, and holds every diff, so it still reads whole."""

import shutil

from loopd.repo.git import Repo
from loopd.repo.workspace import attempt_refs
from loopd.state.store import Store


def prune(repo: Repo, store: Store, keep: int) -> None:
    """Keep the newest runs. Those with a patch count apart, so that checks cannot push out last night's proposal."""
    rows = store.rows()
    busy = [row["run_id"] for row in rows if row["patches"]]
    quiet = [row["run_id"] for row in rows if not row["patches"]]
    if not (old := {*busy[:-keep], *quiet[:-keep]} - set(store.unrecorded.names())):
        return
    for run_id in old.intersection(busy):
        _forget_refs(repo, store, run_id)
    for run_id in old:
        shutil.rmtree(store.runs / run_id, ignore_errors=True)
    store.keep_only(row for row in rows if row["run_id"] not in old)


def _forget_refs(repo: Repo, store: Store, run_id: str) -> None:
    for ref in attempt_refs(run_id):
        repo.attempt("update-ref", "-d", ref)
    record = store.read(run_id)
    # A branch that the user has added to is theirs now, and git itself spares one that is checked out.
    if record and record.end.branch and repo.resolve(f"refs/heads/{record.end.branch}") == record.end.branch_commit:
        repo.attempt("branch", "-D", record.end.branch)
