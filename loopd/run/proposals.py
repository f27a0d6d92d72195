"""Follow each proposal through its life: it waits, and is then applied, dismissed, not needed or not applicable.

A proposal's record holds what has become of it. This module finds out, and adds it there.
"""

import os
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from loopd.config.load import Settings
from loopd.errors import UserError
from loopd.patch.transfer import Conflict, transfer_file
from loopd.repo import edits, history
from loopd.repo.git import Repo
from loopd.results import START, containers_of
from loopd.run import review_refs
from loopd.state import events as e
from loopd.state.fingerprint import common_digest, fingerprint
from loopd.state.record import PatchStory, Record
from loopd.state.store import Store, has_open_proposal


@dataclass(frozen=True)
class Proposals:
    """These are the proposals of one project that concern the branch that is checked out."""

    repo: Repo
    store: Store
    settings: Settings

    def waiting(self) -> list[Record]:
        """Give the runs whose proposals wait, newest first."""
        return [record for record in map(self.as_it_stands, self._open()) if record.waiting]

    def as_it_stands(self, record: Record) -> Record:
        """Add to a copy of the record what the working files say of its proposal. An edit may yet change that."""
        return Record([*record.events, *self._closed_by_the_files(record)], record.left_behind)

    def close_those_settled(self, run: Record) -> Iterator[e.ProposalSeen]:
        """Close each proposal that this run shows to be over, and tell of it."""
        for record in self._open():
            if not self._may_close(record, run):
                continue
            by_files = {number: each for each in self._closed_by_the_files(record) for number in each.numbers}
            closed = [
                e.ProposalClosed(how=how, numbers=(patch.tried.number,))
                for patch in record.waiting
                if (how := self._ending(patch, record, run, by_files.get(patch.tried.number)))
            ]
            if closed and not (after := self.store.add_to(record, closed)).waiting:
                yield seen(after)

    def dismiss(self, name: str) -> Record:
        record = own_run(self.store, name, self.settings, "dismiss")
        if not record.waiting:
            run_id = record.start.run_id
            raise UserError(f"Run {run_id} has no proposal that waits.", "`loopd status` lists those that do.")
        review_refs.keep_dismissal(self.repo, record)
        return self.store.add_to(record, [record.closing("dismissed")])

    def _ending(
        self, patch: PatchStory, proposal: Record, run: Record, by_files: e.ProposalClosed | None
    ) -> e.Closing | None:
        """Say how this run ends the wait of a patch, if it does. An edit that is not committed may only be a try."""
        is_committed = not run.all(e.UncommittedSeen)
        if by_files and by_files.how == "merged":
            return "merged" if is_committed else None
        if proposal.start.judges_like(run.start) and all(holds(each, run) for each in patch.mends):
            return "unneeded" if is_committed or not self._is_a_try(proposal, run) else None
        if patch.mends <= {each for newer in run.waiting for each in newer.invariants}:
            return "inapplicable"
        return by_files.how if by_files and is_committed else None

    def _is_a_try(self, proposal: Record, run: Record) -> bool:
        """Tell whether only uncommitted edits make the suite hold. The status leaves the proposal out meanwhile."""
        then, now = proposal.start.head, run.start.head
        if run.end.outcome != "green" or run.start.selection or proposal.all(e.UncommittedSeen):
            return False
        return bool(then and now and self.repo.resolve(then) and self.repo.same_code(then, now))

    def _open(self) -> Iterator[Record]:
        repo, project = self.repo, self.settings.from_root()

        @cache
        def is_ours(branch: str | None, head: str | None) -> bool:
            return repo.branch() == f"refs/heads/{branch}" or not head or history.is_ours(repo, head)

        for record in self.store.proposals(has_open_proposal):
            if record.waiting and record.start.project == project and is_ours(record.start.branch, record.start.head):
                yield record

    def _may_close(self, record: Record, run: Record) -> bool:
        """Tell whether the run is on the branch that the proposal is for, or that branch is gone."""
        branch = record.start.branch
        is_gone = branch is None or (run.start.branch and not self.repo.resolve(f"refs/heads/{branch}"))
        return branch == run.start.branch or bool(is_gone)

    def _closed_by_the_files(self, record: Record) -> Iterator[e.ProposalClosed]:
        files: dict[str, bytes | None] = {}
        for patch in record.waiting:
            if self._is_in_the_files(patch.tried.diff):
                yield e.ProposalClosed(how="merged", numbers=(patch.tried.number,))
            elif not add_patch(self.repo, patch, files, lambda file: edits.read(self.repo.root / file)):
                yield e.ProposalClosed(how="inapplicable", numbers=(patch.tried.number,))

    def _is_in_the_files(self, diff: str) -> bool:
        # Without the second question, a patch that only removes lines could pass for one that is in.
        apply, stdin = ("apply", "--check", "--whitespace=nowarn"), diff.removesuffix("\n").encode() + b"\n"
        return self.repo.attempt(*apply, "--reverse", stdin=stdin).ok and not self.repo.attempt(*apply, stdin=stdin).ok


def add_patch(
    repo: Repo, patch: PatchStory, files: dict[str, bytes | None], read: Callable[[str], bytes | None]
) -> bool:
    """Put a patch into `files`, which `read` completes, and tell whether it fits there."""
    if not (commit := history.first_present(repo, patch.commits)):
        return False
    try:
        files |= {
            file: transfer_file(before, after, files[file] if file in files else read(file))
            for file, (before, after) in repo.change(f"{commit}^", commit).items()
        }
    except Conflict:
        return False
    return True


def answered_by(proposal: Record, run: Record) -> set[str]:
    """Name the run's failures that the proposal's run met too, and for which there is no point in asking again."""
    ids = {each for patch in proposal.waiting for each in patch.invariants}
    latest: tuple[e.Finding, ...] = ()
    digests = set()
    for event in proposal.events:
        if isinstance(event, e.BundleBuilt):
            latest = event.failures
            digests |= {fingerprint(each).wording for each in latest}
        elif isinstance(event, e.ProviderTried) and event.provider != "builtin":
            ids.update(each.id for each in latest if event.result not in ("error", "retry"))
    digests |= set(map(common_digest, proposal.failures.values()))
    return {
        invariant
        for invariant, sightings in run.failures.items()
        if invariant in ids and any(digests.intersection(fingerprint(each)) for each in sightings)
    }


def seen(record: Record, answers: Sequence[str] = ()) -> e.ProposalSeen:
    """Describe an earlier run's proposal for the run that has met it."""
    return e.ProposalSeen(
        proposed_by=record.start.run_id,
        branch=record.end.branch,
        state=record.proposal_state or "waiting",
        invariants=tuple(answers),
        may_be_meant=record.may_undo_what_was_meant,
    )


def holds(invariant: str, run: Record) -> bool:
    """Tell whether the run shows that this invariant needs no patch: it passes, or nothing asks for it any more."""
    end = run.end
    if found := next((each for each in end.findings if each.id == invariant and each.verdict != "skipped"), None):
        return found.verdict == "passed" or (found.verdict == "failed" and not found.blocking)
    # A start, or a file that did not load, has no verdict of its own once it works.
    passed = [each.id for each in end.findings if each.verdict == "passed"]
    if any(invariant == START or invariant in containers_of(each) for each in passed):
        return True
    is_whole_and_good = end.outcome in ("green", "fixed") and not run.start.selection
    return is_whole_and_good or any(each.id == invariant for each in run.all(e.Ratcheted))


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
