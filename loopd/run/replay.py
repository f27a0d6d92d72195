"""What `apply` and `revert` do with an earlier run's patches."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from loopd.errors import UserError
from loopd.repo import history
from loopd.repo.committer import Committer, NotCommitted
from loopd.repo.edits import Moved
from loopd.repo.git import Repo
from loopd.repo.plan import Plan
from loopd.repo.publish import publish
from loopd.repo.workspace import run_branch, run_ref
from loopd.results import START, Selection
from loopd.run import commands, proposals, review_refs
from loopd.run.context import Context
from loopd.state.events import Event, PatchSettled, ProposalClosed, RunEnded
from loopd.state.notes import NoteFolder
from loopd.state.record import PatchStory, Record
from loopd.state.store import Journal, Store
from loopd.steps.acceptance import NO_LONGER_HOLDS
from loopd.steps.messages import commit_message
from loopd.steps.verdicts import Verdicts
from loopd.steps.verifier import Verifier
from loopd.system.process import uninterrupted
from loopd.text import one_line

if TYPE_CHECKING:
    from loopd.run.fixing import Fixing


def apply(
    context: Context,
    source: Record,
    verifier: Verifier,
    fixing: "Fixing",
    judged: Callable[[Verdicts], None],
) -> RunEnded:
    """Land a run's proposed patches, through the same verification as any landing, where the target allows one."""
    repo, store, config, journal = context.repo, context.store, context.config, context.journal
    source = _as_proposed(source, store)
    patches = context.proposals.as_it_stands(source).waiting or source.waiting or _patches(source, "proposed")
    commits = [_commit_of(patch, source, repo) for patch in patches]
    can_verify = context.abilities.takes_patches
    first = commands.verify(verifier, config, journal, on_red=lambda: None) if can_verify else Verdicts(())
    if first.obstacle:
        raise UserError("The patches cannot be verified here.", first.obstacle)
    if can_verify and (unneeded := _if_unneeded(context, source, patches, first, fixing)):
        judged(first)
        return unneeded
    can_verify = can_verify and fixing.can_try_patches(first)  # if not, the person who applies it has reviewed it
    repo.output("update-ref", run_ref(journal.run_id), commits[-1])
    for patch, commit in zip(patches, commits, strict=True):
        journal.emit(patch.tried.model_copy(update={"commit": commit, "at": time.time()}))
    journal.note("apply", f"These are the patches that run {source.start.run_id} proposed.")
    final = fixing.land(source.start.run_id, list(zip(patches, commits, strict=True)), first, can_verify)
    landed = [patch.settled for patch in journal.record.patches if patch.settled.status != "proposed"]
    _tell(store, source, landed)
    if len(landed) == len(patches):
        review_refs.forget_dismissal(repo, source.start.run_id)
    else:
        _leave_with_its_run(context, source.start.run_id)
    if can_verify:
        judged(final)
    if can_verify and len(landed) == len(patches):
        # Otherwise `diff`, bisect and the Stop hook would take the commit that was mended for the last green one.
        is_proven, memory = context.abilities.names_its_code and not final.untested, context.memory
        memory.learn(final, repo.head(), is_proven, memory.ratchet(final, Selection()), accept=False)
    end = commands.ending(final, journal.record, config, lambda: fixing)
    if not can_verify and end.outcome != "proposed":
        end = RunEnded(
            outcome="applied", message="The patches are in, unverified. Once the service has them, run `loopd check`."
        )
    return end.model_copy(update={"branch": source.end.branch}) if end.outcome == "proposed" else end


def _as_proposed(source: Record, store: Store) -> Record:
    """Go from an `apply` that could not land its patches to the run that proposed them."""
    earlier = source.earlier_proposals if source.start.command == "apply" else []
    return (earlier and store.read_if_intact(earlier[0].proposed_by)) or source


def _if_unneeded(
    context: Context, source: Record, patches: list[PatchStory], first: Verdicts, fixing: "Fixing"
) -> RunEnded | None:
    """Give the run's ending, if all that the patches mend passes without them."""
    mends = frozenset().union(*(patch.mends for patch in patches))
    if not mends or not mends <= first.having("passed") | first.loaded | ({START} if first.passing else set()):
        return None
    message = f"What run {source.start.run_id} proposed to mend holds without its patches, so nothing was applied."
    end = commands.ending(first, context.journal.record, context.config, lambda: fixing)
    return end.model_copy(update={"message": message})


def _leave_with_its_run(context: Context, run_id: str) -> None:
    """What could not land stays one proposal, on its first branch. It is over if the code has left it behind."""
    journal, store = context.journal, context.store
    context.repo.output("update-ref", "-d", f"refs/heads/{run_branch(journal.run_id)}")
    stale = [each.tried.number for each in journal.record.patches if each.settled.reason.startswith(NO_LONGER_HOLDS)]
    if source := store.read_if_intact(run_id):
        if stale:
            source = store.add_to(source, [ProposalClosed(how="inapplicable", numbers=tuple(stale))])
        answers = frozenset().union(*(patch.invariants for patch in source.waiting))
        journal.emit(proposals.seen(context.proposals.as_it_stands(source), sorted(answers)))


def revert(
    source: Record, repo: Repo, store: Store, ledger: NoteFolder, journal: Journal, committer: Committer
) -> RunEnded:
    """Revert all of a run's patches or none, newest first."""
    patches = _patches(source, "landed", "applied")
    run_id, head = source.start.run_id, repo.head() or ""
    plan, settled = Plan(repo, committer, repo.branch(), head, head), []
    try:
        if operation := repo.operation_under_way():
            raise NotCommitted(f"a {operation} is under way")
        for patch in reversed(patches):
            landed = patch.settled.commit
            if landed and not repo.is_ancestor(landed, head):
                raise NotCommitted(f"{landed[:12]} is not on this branch")
            commit = landed or patch.tried.commit
            subject = commit_message(patch.tried, run_id).partition("\n")[0]
            message = f'Revert "{subject}"\n\nThis reverts commit {landed}.\n\nLoopd-Reverts: {run_id}\n'
            made = plan.add(repo.change(commit, f"{commit}^"), message if landed else None)
            how = f"by {made}" if made else "in the working file"
            reason = f"{landed or 'it'} was reverted {how}"
            settled.append(
                (patch, PatchSettled(number=patch.tried.number, status="reverted", commit=made, reason=reason))
            )
        with uninterrupted():
            publish(repo, plan.branch, head, plan.tip, plan.working, ledger)
            _tell(store, source, [event for _, event in settled])
    except (NotCommitted, Moved) as problem:
        reason = one_line(str(problem), 2000) or "the tree changed meanwhile"
        raise UserError(f"Run {run_id} cannot be reverted: {reason}.", "Mend that, or use `git revert`.") from None
    for patch, event in settled:
        for each in (patch.tried, event):
            journal.emit(each.model_copy(update={"at": time.time()}))
    if plan.tip != head:
        committer.announce()
    return RunEnded(outcome="reverted", message=f"The patches of run {run_id} are undone. Nothing was verified.")


def _commit_of(patch: PatchStory, source: Record, repo: Repo) -> str:
    if commit := history.first_present(repo, patch.commits):
        return commit
    raise UserError(f"This clone lacks the commits of run {source.start.run_id}.", "Fetch and merge its branch.")


def _patches(source: Record, *statuses: str) -> list[PatchStory]:
    if patches := [patch for patch in source.patches if patch.settled.status in statuses]:
        return patches
    run_id = source.start.run_id
    raise UserError(f"Run {run_id} has no {statuses[0]} patch.", f"`loopd show {run_id}` tells what became of each.")


def _tell(store: Store, source: Record, events: list[PatchSettled]) -> None:
    """Add what has become of these patches to each record that has them: the proposal's, and those of `apply`."""
    commits = {patch.tried.number: patch.tried.commit for patch in source.patches}
    others = (row["run_id"] for row in store.rows() if row["patches"] and row["run_id"] != source.start.run_id)
    for record in (source, *filter(None, map(store.read_if_intact, others))):
        same = {patch.tried.number for patch in record.patches if patch.tried.commit == commits.get(patch.tried.number)}
        told: list[Event] = [event for event in events if event.number in same]
        if told and record.start.command != "revert":
            store.add_to(record, told)
