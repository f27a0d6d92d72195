"""What `run` and `check` do, between taking the lock and writing the record."""

from contextlib import suppress

from loopd.errors import OverBudget, UserError
from loopd.run.parts import Parts
from loopd.state.events import Outcome, RunEnded
from loopd.steps.verdicts import Verdicts, finding
from loopd.targets.target import Code

SUSPECTS_REPORTED = 10


def verify_and_mend(parts: Parts) -> tuple[RunEnded, bool]:
    """Gives the ending, and whether it belongs in LOOP.md."""
    request, suite, journal = parts.request, parts.config.suite, parts.journal
    mends = request.command == "run"
    if mends:
        insist_on_a_commit(parts)
        _ = parts.endpoints  # a mistake in the providers should not wait for a red day to show
    final = first = verify(parts)
    slips = parts.memory.ratchet(first, request.selection)
    for slip in slips:
        journal.emit(slip)

    if first.fixable(suite) and not first.obstacle:
        if mends and request.worth_mending:
            mends = request.worth_mending(first.fixable(suite))
        if mends:
            final = _mend(parts, first)
        elif request.explain:
            _explain(parts, first)

    target = parts.config.target
    # An entry in LOOP.md has told the reviewer, so only a ratchet that fails the run goes on calling a slip out.
    accepted = request.accept or (mends and suite.ratchet == "report")
    head = journal.record.start.head if final is first else parts.repo.head()
    parts.memory.learn(final, head, bool(target.start or target.version), slips, accepted)
    end = ending(parts, final)
    if slips and suite.ratchet == "fail" and not request.accept and end.outcome != "proposed":
        message = "The suite asks less than it did. If that is meant, run `loopd check --accept`."
        end = end.model_copy(update={"outcome": "red", "message": message})
    return end, mends and (end.outcome != "green" or bool(slips) or not parts.logbook.was_green())


def verify(parts: Parts) -> Verdicts:
    first = parts.verifier.first()
    target, note = parts.config.target, parts.journal.note
    if not target.start and not target.version:
        note("version", "The served commit is unknown. Set target.version to have loopd check it.")
    if parts.config.suite.kind == "testsprite":
        note(
            "testsprite",
            "TestSprite calls the URL that is saved in its environment. loopd cannot tell if that is this one.",
        )
    if first.obstacle:
        note("obstacle", first.obstacle)
    return first


def insist_on_a_commit(parts: Parts) -> None:
    if parts.journal.record.start.head is None:
        raise UserError("This repo has no commits yet, so a patch has nowhere to land.", "Commit your files first.")


def ending(parts: Parts, final: Verdicts) -> RunEnded:
    statuses = {patch.settled.status for patch in parts.journal.record.patches}
    outcome: Outcome = final.outcome(parts.config.suite)
    if "proposed" in statuses:
        outcome = "proposed"
    elif outcome == "green" and statuses & {"landed", "applied"}:
        outcome = "fixed"

    suspects = {}
    if failing := final.failing(parts.config.suite):
        investigator = parts.mending.investigator
        if not failing <= investigator.suspects.keys():
            with suppress(UserError, OverBudget):  # the verdicts stand without them
                investigator.survey(final, trace=False)
        suspects = {each: investigator.suspects.get(each, ())[:SUSPECTS_REPORTED] for each in failing}
    findings = tuple(finding(result, suspects.get(result.id, ())) for result in final.results)
    message = "No invariant passed, so nothing is proven." if outcome == "inconclusive" and not final.passing else ""
    return RunEnded(outcome=outcome, findings=findings, message=message)


def _mend(parts: Parts, first: Verdicts) -> Verdicts:
    config = parts.config
    final = parts.mending.loop.mend(first)
    if final is not first and config.target.start and not config.suite.rerun:
        # With no re-run, nothing has shown that the worktree fails without the patch as the user's tree does.
        try:
            final = parts.verifier.run(Code(), "landed")
        except OverBudget as spent:
            parts.journal.note(
                "budget", f"The patches hold in the worktree, but were not verified in your tree: {spent}."
            )
    if final.fixable(config.suite) and parts.journal.record.iterations == config.loop.max_iterations:
        parts.journal.note("cap", f"Reached the cap on iterations ({config.loop.max_iterations}).")
    return final


def _explain(parts: Parts, verdicts: Verdicts) -> None:
    investigator, done = parts.mending.investigator, set[str]()
    try:
        while group := investigator.next_group(verdicts, skip=done):
            done |= group.ids
            investigator.case(group, iteration=0)
    except OverBudget as spent:
        parts.journal.note("budget", f"Not every failure is explained: {spent}.")
