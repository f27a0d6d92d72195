"""What `run` and `check` do, between taking the lock and writing the record."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from loopd import hidden
from loopd.config.schema import Config
from loopd.errors import WillNotStart
from loopd.results import START, Result, Selection
from loopd.run import waiting
from loopd.run.baseline import Baseline
from loopd.run.check_summary import NOT_STARTED
from loopd.run.context import Context
from loopd.run.known_routes import route_count
from loopd.run.request import Request
from loopd.state.events import Outcome, Ratcheted, RunEnded
from loopd.state.record import Record
from loopd.state.store import Journal
from loopd.steps.verdicts import Verdicts, finding
from loopd.steps.verifier import Verifier
from loopd.targets.abilities import pass_abilities
from loopd.text import count

if TYPE_CHECKING:
    from loopd.run.fixing import Fixing

SUSPECTS_REPORTED = 10


def verify_and_mend(
    context: Context,
    request: Request,
    verifier: Verifier,
    baseline: Baseline | None,
    fixing: Callable[[], "Fixing"],
    judged: Callable[[Verdicts], None],
) -> tuple[RunEnded, bool]:
    """Give the run's ending, and whether it set out to mend."""
    repo, config, journal, memory = context.repo, context.config, context.journal, context.memory
    mends = request.command == "run"

    def ratchet(verdicts: Verdicts) -> list[Ratcheted]:
        found = memory.ratchet(verdicts, request.selection)
        for change in found:
            journal.emit(change)
        return found

    final = first = verify(verifier, config, journal, on_red=lambda: fixing().providers.warm())
    changes = ratchet(first)

    if first.fixable(config) and not first.obstacle:
        waiting.tell_of_those_that_fail_alike(context, request)
        if mends and request.worth_mending:
            mends = request.worth_mending(first.fixable(config))
        if mends and (request.patch or waiting.unanswered(context, first)):
            final = fixing().mend(first)
        elif request.explain:
            fixing().explain(first)

    was_unloaded = final is not first and any(result.unloaded for result in first.results)
    if START in first.by_id or (was_unloaded and not changes):  # only now could the suite be seen
        changes = ratchet(final)
    # LOOP.md and the status tell the reviewer, so only a ratchet that fails the run goes on calling a change out.
    is_barred = any(config.suite_of(change.id).ratchet == "fail" for change in changes)
    accepted = request.accept or (mends and not is_barred)
    head = journal.record.start.head if final.commit == first.commit else repo.head()
    judged(final)
    memory.learn(final, head, context.abilities.names_its_code and not final.untested, changes, accepted)
    loaded = tuple(Result(each, "passed") for each in final.loaded)
    if baseline and (mended := baseline.learn(final.results + loaded, head)):
        text = f"{count(mended, 'known failure')} passed, and will block from now on."
        journal.note("baseline", f"{text} Run `loopd baseline` and commit its file, so that other clones know.")
    if intermittent := hidden.visible(final.by_id[each] for each in sorted(final.intermittent)):
        text = f"Intermittent, on the same code: {hidden.names(intermittent)}."
        journal.note("intermittent", f"{text} A few passes prove no patch for such a failure, so none lands for it.")
    end = ending(final, journal.record, config, fixing)
    if config.has_live_suite and request.selection == Selection() and final.passing - {START}:
        end = end.model_copy(update={"routes": route_count(context, final)})
    if is_barred and not request.accept and end.outcome != "proposed":
        message = "The suite asks less than it did. If that is meant, run `loopd check --accept`."
        end = end.model_copy(update={"outcome": "red", "message": message})
    return end, mends


def verify(verifier: Verifier, config: Config, journal: Journal, on_red: Callable[[], None]) -> Verdicts:
    try:
        first = verifier.first(on_red)
    except WillNotStart:
        journal.note(NOT_STARTED, "The service did not come up, so no invariant ran.")
        raise
    if not pass_abilities(config).names_its_code:
        journal.note("version", "The served commit is unknown. Set target.version to have loopd check it.")
    if any(suite.kind == "testsprite" for suite in config.all_suites.values()):
        text = "TestSprite calls the URL that is saved in its environment. loopd cannot tell if that is this one."
        journal.note("testsprite", text)
    if first.obstacle:
        journal.note("obstacle", first.obstacle)
    return first


def ending(final: Verdicts, record: Record, config: Config, fixing: Callable[[], "Fixing"]) -> RunEnded:
    statuses = {patch.settled.status for patch in record.patches}
    outcome: Outcome = final.outcome(config)
    if "proposed" in statuses:
        outcome = "proposed"
    elif outcome == "green" and statuses & {"landed", "applied"}:
        outcome = "fixed"

    failing = final.failing(config)
    suspects = fixing().suspects(final) if failing else {}
    findings = tuple(
        finding(result, suspects.get(result.id, ())[:SUSPECTS_REPORTED] if result.id in failing else ())
        for result in final.reported
    )
    message = "No invariant passed, so nothing is proven." if outcome == "inconclusive" and not final.passing else ""
    if outcome == "inconclusive":
        message = final.untested or final.unexplained or message
    if outcome == "error":
        message = final.by_id[START].message
    return RunEnded(outcome=outcome, findings=findings, message=message)
