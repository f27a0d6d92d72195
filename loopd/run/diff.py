"""`loopd diff` from end to end, for the command line, the MCP server and the action."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from loopd import hidden
from loopd.config.load import Settings
from loopd.errors import CannotJudge, OverBudget, UserError, WillNotStart
from loopd.repo.git import Repo
from loopd.reports.values import DiffReport
from loopd.results import BEFORE, START, Selection
from loopd.run.context import Context, open_context
from loopd.state.events import Emit, Progress, Unreached
from loopd.steps.behaviour import insist_on_a_disposable_target
from loopd.targets.target import Code
from loopd.text import count
from loopd.traffic.calls import Call

NEIGHBOURS = 300


def diff(
    repo: Repo, settings: Settings, ref: str | None = None, views: Iterable[Emit] = (), with_hidden: bool = True
) -> DiffReport:
    """Compare the working tree's replies with those of a commit, by default the last green one, or raise UserError.

    For a coding agent, pass `with_hidden=False`: the calls of hidden invariants are then not sent.
    """
    insist_on_a_disposable_target(settings)
    with open_context(repo, settings, views) as context:
        try:
            return _compare(context, _old_commit(context, ref), with_hidden)
        except OverBudget as spent:
            raise CannotJudge(f"Stopped early: {spent}.", "Raise that budget in loopd.toml.") from None
        except UserError as error:  # it may quote what the service printed
            clean = context.journal.redactor.text
            raise type(error)(clean(error.problem), clean(error.remedy)) from None


def _old_commit(context: Context, ref: str | None) -> str:
    if ref is not None:
        if commit := context.repo.resolve(ref) if ref.isprintable() and ref.strip() else None:
            return commit
        raise UserError(f"{ref!r} names no commit here.", "Check it. A shallow clone needs `git fetch --unshallow`.")
    if commit := context.memory.last_green(START):
        return commit
    raise UserError(
        "There is no last green commit to compare with.",
        "Name a commit, as in `loopd diff HEAD`, or run `loopd check` on a commit whose invariants hold.",
    )


def _compare(context: Context, commit: str, with_hidden: bool) -> DiffReport:
    repo, journal, workspace = context.repo, context.journal, context.workspace
    old, new = Code(commit), Code(workspace.base.commit)
    recorded = _record(context, old, new)
    calls = recorded if with_hidden else hidden.visible(recorded)
    if not any(call.replayable for call in calls):
        raise CannotJudge(
            "The invariants made no request that can be replayed.",
            "Have them call the address in TARGET_URL. Recording needs plain http, and a suite that runs here.",
        )
    behaviour = context.behaviour()
    # Identical code still runs, since a linked file or a dependency may be what changed.
    found = behaviour.compare(old, new, calls, NEIGHBOURS, thorough=True)
    notes = []
    if repo.same_code(commit, workspace.base.commit):
        notes.append("The working tree holds the same code as that commit.")
    if skipped := sum(not call.replayable for call in calls):
        notes.append(f"Left out {count(skipped, 'call')} with a WebSocket, an endless stream or a very large body.")
    if found.unanswered:
        notes.append(
            f"Could not compare {count(found.unanswered, 'request')}, since the service hung or kept stopping."
        )
    clean = journal.redactor.text
    unreached = tuple(Unreached(file=clean(each.file), lines=each.lines) for each in found.unreached)
    return DiffReport(commit, found.changes, unreached, tuple(map(clean, found.untraced)), found.requests, tuple(notes))


def _record(context: Context, old: Code, new: Code) -> Sequence[Call]:
    """Record today's invariants. One that fails stops short, so the old version may then see more of their calls."""
    context.journal.emit(Progress(text="Recording the requests of the invariants"))
    with context.runner(Selection()) as runner:
        try:
            verdicts = runner.record(new)
        except WillNotStart as error:
            raise WillNotStart(f"The working tree does not start. {error.problem}", error.remedy) from None
        if before := verdicts.by_id.get(BEFORE):
            raise CannotJudge(before.message, f"Try {BEFORE} by hand.")
        calls = verdicts.calls()
        if verdicts.having("failed", "timeout", "infra"):
            with suppress(WillNotStart):  # the comparison says so, with the version's name
                calls = max(calls, runner.record(old, todays_suite=True).calls(), key=len)
    return calls
