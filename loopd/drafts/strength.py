"""`loopd strength`: plant faults, count those that the suite catches, and show what the others did to the replies."""

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Literal

from loopd.config.load import Settings
from loopd.drafts.planting import Fault, Planter, insist_on_planting
from loopd.errors import CannotJudge, OverBudget, WillNotStart
from loopd.repo.git import Repo
from loopd.reports.values import StrengthReport, Survivor
from loopd.results import Selection
from loopd.run.context import Context, open_context
from loopd.state.events import ChangedReply, Emit, Progress
from loopd.steps.runner import Runner
from loopd.steps.verdicts import Verdicts

NEIGHBOURS = 40


def strength(
    repo: Repo, settings: Settings, selection: Selection, seconds: float, views: Iterable[Emit] = ()
) -> StrengthReport:
    insist_on_planting(settings)
    with open_context(repo, settings, views) as context, context.runner(selection) as runner:
        return _measure(context, runner, time.monotonic() + seconds)


def plant_by_line(
    context: Context, planter: Planter, traced: Verdicts, deadline: float
) -> Iterator[tuple[Fault, bool]]:
    """Plant one fault on each line, and say whether the invariants that ran that line catch it."""
    lines, tried = traced.coverage.lines if traced.coverage else {}, set()
    for fault in planter.faults(traced):
        if time.monotonic() >= deadline:
            return
        if (fault.file, fault.line) not in tried:
            tried.add((fault.file, fault.line))
            context.journal.emit(Progress(text=f"Planting fault {len(tried)}, in {fault.file}"))
            only = frozenset(each for each in traced.passing if fault.line in lines.get(each, {}).get(fault.file, ()))
            only = only or traced.passing
            if verdicts := planter.run_with(fault, only, until_failure=True):
                yield fault, not only <= verdicts.passing


def _measure(context: Context, runner: Runner, deadline: float) -> StrengthReport:
    planter, journal = Planter(context, runner), context.journal
    journal.emit(Progress(text="Running the invariants"))
    traced, plain = planter.run_clean(), runner.record(planter.clean)
    # One that fails without any fault would seem to catch them all.
    if not (steady := traced.having("passed") & plain.having("passed")):
        raise CannotJudge("No invariant passes, so none can catch a fault.", "`loopd check` says why.")
    faults, calls = planter.faults(traced), plain.calls()
    left_out = plain.having("failed", "timeout", "infra", "passed") - steady
    behaviour = context.behaviour()
    behaviour.remember(planter.clean, calls)
    outcomes: list[Survivor | Literal["caught", "unusable"]] = []

    def judge(fault: Fault) -> Survivor | Literal["caught", "unusable"]:
        if (verdicts := planter.run_with(fault, until_failure=not left_out)) is None:
            return "unusable"
        if verdicts.having("failed", "timeout", "infra") - left_out:
            return "caught"
        code, clean = planter.code_with(fault), journal.redactor.text
        changed: tuple[ChangedReply, ...] = ()
        behaviour.remember(code, verdicts.calls())
        with suppress(WillNotStart):
            changed = behaviour.compare(planter.clean, code, calls, NEIGHBOURS).changes
        return Survivor(clean(fault.file), fault.line, clean(fault.action), changed)

    with suppress(OverBudget):
        for number, fault in enumerate(faults, 1):
            text = f"Fault {number} of {len(faults)}, {outcomes.count('caught')} caught"
            journal.emit(Progress(text=text, done=number - 1, total=len(faults)))
            outcomes.append(judge(fault))
            if time.monotonic() >= deadline:
                break
    report = StrengthReport(
        caught=outcomes.count("caught"),
        survivors=[each for each in outcomes if isinstance(each, Survivor)],
        unusable=outcomes.count("unusable"),
        untried=len(faults) - len(outcomes),
        left_out=len(left_out),
    )
    if not report.planted:
        raise CannotJudge("No fault could be planted in the lines that ran.", "Check that the invariants call it.")
    return report
