"""Find the failures that a waiting proposal answers, so that no provider is asked about them again."""

from contextlib import suppress

from loopd.errors import OverBudget, UserError
from loopd.run import proposals
from loopd.run.context import Context
from loopd.run.request import Request
from loopd.state.events import Progress
from loopd.state.record import PatchStory, Record
from loopd.steps.verdicts import Verdicts
from loopd.steps.verifier import Verifier
from loopd.targets.sandboxing import was_barred
from loopd.targets.target import Code

MOST_TRIED = 10
ONLY_PROPOSING = "the run was asked only to propose"


def unanswered(context: Context, first: Verdicts) -> set[str]:
    return {failure.id for failure in first.fixable(context.config)} - context.journal.record.answered


def for_review(context: Context, request: Request) -> list[Record]:
    """List the proposals that this run leaves waiting."""
    return [proposal for proposal in context.proposals.waiting() if not _may_land(proposal, context, request)]


def to_land(context: Context, request: Request) -> list[PatchStory]:
    """List the waiting patches that this run tries before it asks a provider."""
    landing = (each for each in context.proposals.waiting() if _may_land(each, context, request))
    return [patch for each in landing for patch in each.waiting]


def tell_of_those_that_fail_alike(context: Context, request: Request) -> None:
    for proposal in for_review(context, request):
        if alike := proposals.answered_by(proposal, context.journal.record):
            context.journal.emit(proposals.seen(proposal, sorted(alike)))


def try_on_the_rest(
    context: Context, request: Request, verifier: Verifier, first: Verdicts, can_try_patches: bool
) -> None:
    """Run the suite with each waiting patch, since it may also mend a failure that is new or is worded otherwise."""
    journal = context.journal
    for proposal in for_review(context, request)[:MOST_TRIED]:
        if not (rest := unanswered(context, first)):
            return
        own = {each for patch in proposal.waiting for each in patch.mends}
        can_try = can_try_patches and context.abilities.starts_each_pass
        if after := can_try and _with_its_patches(proposal, context, verifier):
            mended = {each for each in rest if each in after.passing or each in after.loaded}
            if own <= rest & after.having("failed"):
                journal.emit(proposals.seen(context.store.add_to(proposal, [proposal.closing("inapplicable")])))
                continue
        else:
            # A branch does not say how they failed.
            mended = rest & set(proposals.answered_by(proposal, journal.record) if proposal.failures else own)
        if mended:
            journal.emit(proposals.seen(proposal, sorted(mended)))


def _may_land(proposal: Record, context: Context, request: Request) -> bool:
    """Tell whether only --propose or the sandbox held it back, and neither would in this run by hand."""

    def is_free(reason: str) -> bool:
        return reason == ONLY_PROPOSING or (was_barred(reason) and context.shell.sandbox.serves_patches)

    is_asked = (request.command, request.trigger, request.propose) == ("run", "manual", False)
    return is_asked and all(is_free(patch.settled.reason) for patch in proposal.waiting)


def _with_its_patches(proposal: Record, context: Context, verifier: Verifier) -> Verdicts | None:
    repo, base = context.repo, context.workspace.base.commit
    files: dict[str, bytes | None] = {}
    if all(proposals.add_patch(repo, patch, files, lambda file: repo.file(base, file)) for patch in proposal.waiting):
        context.journal.emit(Progress(text=f"Trying the proposal of run {proposal.start.run_id}"))
        contents = {file: content for file, content in files.items() if content is not None}
        with suppress(UserError, OverBudget):
            return verifier.run(Code(context.workspace.scratch().commit(base, contents, "A proposal")), "proposal")
    return None
