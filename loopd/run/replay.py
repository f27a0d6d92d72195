"""What `apply` and `revert` do with an earlier run's patches."""

from dataclasses import replace

from loopd.errors import UserError
from loopd.repo.committer import NotCommitted
from loopd.repo.edits import Moved
from loopd.repo.plan import Plan
from loopd.repo.publish import publish
from loopd.repo.workspace import run_ref
from loopd.run import commands
from loopd.run.parts import Parts
from loopd.state.events import PatchSettled, RunEnded
from loopd.state.record import PatchStory, Record
from loopd.steps.attempts import Attempt
from loopd.steps.messages import commit_message
from loopd.steps.verdicts import Verdicts
from loopd.system.process import uninterrupted
from loopd.text import one_line


def apply(parts: Parts) -> tuple[RunEnded, bool]:
    """Through the same verification as any landing, where the target allows one."""
    source, patches = _patches(parts, "proposed")
    attempts = []
    for patch in patches:
        tried = patch.tried
        commit = next(
            (each for each in (tried.commit, patch.settled.commit) if each and parts.repo.resolve(each)), None
        )
        if commit is None:
            raise UserError(
                f"This clone lacks the commits of run {source.start.run_id}.", "Fetch and merge its branch."
            )
        mends = frozenset(patch.judged.mended if patch.judged else ())
        message = commit_message(tried, source.start.run_id)
        attempts.append(Attempt(tried.number, commit, message, frozenset(tried.invariants), mends=mends))

    can_verify = parts.mending.referee.can_verify
    first = commands.verify(parts) if can_verify else Verdicts(())
    if first.obstacle:
        raise UserError("The patches cannot be verified here.", first.obstacle)
    parts.repo.output("update-ref", run_ref(parts.run_id), attempts[-1].commit)
    for patch, attempt in zip(patches, attempts, strict=True):
        parts.journal.emit(patch.tried.model_copy(update={"commit": attempt.commit}))
    parts.journal.note("apply", f"These are the patches that run {source.start.run_id} proposed.")
    final = parts.mending.lander.settle(attempts, first, replace(first, commit=None))
    _tell(
        parts, source, [patch.settled for patch in parts.journal.record.patches if patch.settled.status != "proposed"]
    )
    end = commands.ending(parts, final)
    if not can_verify and end.outcome != "proposed":
        end = RunEnded(outcome="applied", message="The patches are in, unverified. Deploy them and run loopd again.")
    return end, True


def revert(parts: Parts) -> tuple[RunEnded, bool]:
    """All of them or none, newest first."""
    repo = parts.repo
    source, patches = _patches(parts, "landed", "applied")
    run_id, head = source.start.run_id, repo.head() or ""
    plan, settled = Plan(repo, parts.committer, repo.branch(), head, head), []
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
            publish(repo, plan.branch, head, plan.tip, plan.working, parts.ledger)
            _tell(parts, source, [event for _, event in settled])
    except (NotCommitted, Moved) as problem:
        reason = one_line(str(problem), 2000) or "the tree changed meanwhile"
        raise UserError(f"Run {run_id} cannot be reverted: {reason}.", "Mend that, or use `git revert`.") from None
    for patch, event in settled:
        parts.journal.emit(patch.tried)
        parts.journal.emit(event)
    if plan.tip != head:
        parts.committer.announce()
    return RunEnded(outcome="reverted", message=f"The patches of run {run_id} are undone. Nothing was verified."), True


def _patches(parts: Parts, *statuses: str) -> tuple[Record, list[PatchStory]]:
    commands.insist_on_a_commit(parts)
    source = parts.store.find(parts.request.subject)
    if patches := [patch for patch in source.patches if patch.settled.status in statuses]:
        return source, patches
    run_id = source.start.run_id
    raise UserError(f"Run {run_id} has no {statuses[0]} patch.", f"`loopd show {run_id}` tells what became of each.")


def _tell(parts: Parts, source: Record, events: list[PatchSettled]) -> None:
    """The earlier run's record shows what has become of its patches."""
    for event in events:
        parts.store.append(source.start.run_id, event)
    parts.store.list_run(Record([*source.events, *events]))
