"""A proposal waits until it is applied or dismissed, or its patch reaches the branch by another way."""

import os
import shlex
from collections.abc import Iterator
from functools import cache

from loopd.config.load import Settings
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


def own_run(store: Store, name: str | None, settings: Settings, command: str) -> Record:
    """Find the run that a command acts on. Another project's has its own suite and LOOP.md, so it is refused."""
    record = store.find(name)
    run_id, project = record.start.run_id, record.start.project
    if project == settings.from_root():
        return record
    folder = settings.root / project
    if not folder.is_dir():
        remedy = "That folder is gone. Switch to a branch that has it, or use git itself."
    elif (folder / "loopd.toml").is_file():
        remedy = f"Run `loopd {command} {run_id} --config {shlex.quote(os.path.relpath(folder / 'loopd.toml'))}`."
    else:
        remedy = f"Run `cd {shlex.quote(os.path.relpath(folder))} && loopd {command} {run_id}`, with that run's flags."
    where = "at the repo's root" if project == "." else f"in {project}"
    raise UserError(f"Run {run_id} belongs to another project, the one {where}.", remedy)


def dismiss(store: Store, name: str, settings: Settings) -> Record:
    record = own_run(store, name, settings, "dismiss")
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
