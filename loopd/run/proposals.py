"""A proposal waits until it is applied or dismissed, or its patch reaches the branch by another way."""

from collections.abc import Iterator
from functools import cache

from loopd.errors import UserError
from loopd.repo import history
from loopd.repo.git import Repo
from loopd.state.events import ProposalClosed
from loopd.state.record import Record
from loopd.state.store import Store


def waiting(repo: Repo, store: Store, project: str) -> Iterator[Record]:
    """Give the runs whose proposals wait for this project on this branch, newest first."""
    return (record for record, is_in in _open(repo, store, project) if not is_in)


def close_those_merged(repo: Repo, store: Store, project: str) -> None:
    """Close each proposal whose patch the branch now holds, so that a later edit there cannot bring it back."""
    for record, is_in in _open(repo, store, project):
        if is_in and repo.branch() == f"refs/heads/{record.start.branch}":
            store.add_to(record, [ProposalClosed(how="merged")])


def dismiss(store: Store, name: str) -> Record:
    record = store.find(name)
    if not record.waiting:
        run_id = record.start.run_id
        raise UserError(f"Run {run_id} has no proposal that waits.", "`loopd status` lists those that do.")
    store.add_to(record, [ProposalClosed(how="dismissed")])
    return record


def _open(repo: Repo, store: Store, project: str) -> Iterator[tuple[Record, bool]]:
    """Give each run that has an open proposal, and whether its patches are in the code already."""

    @cache
    def is_in(diff: str) -> bool:
        # Without the second question, a patch that only removes lines could pass for one that is in.
        apply = ("apply", "--check", "--whitespace=nowarn")
        stdin = diff.removesuffix("\n").encode() + b"\n"
        return repo.attempt(*apply, "--reverse", stdin=stdin).ok and not repo.attempt(*apply, stdin=stdin).ok

    @cache
    def is_ours(branch: str | None, head: str | None) -> bool:
        return repo.branch() == f"refs/heads/{branch}" or not head or history.is_ours(repo, head)

    for run_id in reversed(store.with_open_proposals()):
        record = store.read_if_intact(run_id)
        if not record or not record.waiting or record.start.project != project:
            continue
        if is_ours(record.start.branch, record.start.head):
            yield record, all(is_in(patch.tried.diff) for patch in record.waiting)
