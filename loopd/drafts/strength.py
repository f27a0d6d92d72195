"""`loopd strength`: plant faults, count those that the suite catches, and show what the others did to the replies."""

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from loopd.config.load import Settings
from loopd.drafts.planting import Fault, Planter, insist_on_planting
from loopd.errors import CannotJudge, OverBudget, WillNotStart
from loopd.repo.git import Repo
from loopd.reports import changes
from loopd.reports.json import SCHEMA
from loopd.results import Selection
from loopd.run.parts import Parts, open_parts
from loopd.state.events import ChangedReply, Emit, Progress
from loopd.steps.runner import Runner
from loopd.text import count, one_line

NEIGHBOURS = 40
SURVIVORS_SHOWN = 20


@dataclass(frozen=True)
class Survivor:
    """No invariant noticed this fault."""

    file: str
    line: int
    fault: str
    changes: tuple[ChangedReply, ...]


@dataclass
class StrengthReport:
    caught: int = 0
    survivors: list[Survivor] = field(default_factory=list)
    unusable: int = 0  # faults that stopped the start, or hung the pass
    untried: int = 0  # for lack of time
    left_out: int = 0  # invariants that do not pass on the code as it is

    @property
    def planted(self) -> int:
        return self.caught + len(self.survivors)

    def as_json(self) -> dict[str, Any]:
        survivors = [{**vars(each), "changes": changes.as_json(each.changes)["changes"]} for each in self.survivors]
        return {"schema": SCHEMA, "command": "strength", "planted": self.planted, **vars(self), "survivors": survivors}

    def lines(self) -> Iterator[tuple[str, str]]:
        missing = [each for each in self.survivors if each.changes]
        for each in missing[:SURVIVORS_SHOWN]:
            yield f"Not caught: {one_line(each.file)}:{each.line}: {one_line(each.fault)}", "bold"
            yield from changes.lines(each.changes[:1], indent="  ")
        if missing[SURVIVORS_SHOWN:]:
            yield f"And {len(missing) - SURVIVORS_SHOWN} more, which --json lists.", ""
        if self.left_out:
            yield f"Left out {count(self.left_out, 'invariant')} that did not pass without any fault.", "yellow"
        if self.untried:
            yield f"There was no time for {count(self.untried, 'more fault')}. --seconds gives more.", "dim"
        yield f"Caught {self.caught} of {count(self.planted, 'planted fault')}.", "bold"
        if self.survivors:
            told = f"Of the {len(self.survivors)} left, {len(missing)} changed a reply"
            yield f"{told}: each of those is an invariant that is missing." if missing else f"{told}.", "bold"


def strength(
    repo: Repo, settings: Settings, selection: Selection, seconds: float, views: Iterable[Emit] = ()
) -> StrengthReport:
    insist_on_planting(settings)
    with open_parts(repo, settings, views) as parts, parts.runner(selection) as runner:
        return _measure(parts, runner, time.monotonic() + seconds)


def _measure(parts: Parts, runner: Runner, deadline: float) -> StrengthReport:
    planter, journal = Planter(parts, runner), parts.journal
    journal.emit(Progress(text="Running the invariants"))
    traced, plain = planter.run_clean(), runner.record(planter.clean)
    # One that fails without any fault would seem to catch them all.
    if not (steady := traced.having("passed") & plain.having("passed")):
        raise CannotJudge("No invariant passes, so none can catch a fault.", "`loopd check` says why.")
    faults, calls = planter.faults(traced), plain.calls()
    behaviour = parts.behaviour()
    behaviour.remember(planter.clean, calls)
    report = StrengthReport(
        untried=len(faults), left_out=len(plain.having("failed", "timeout", "infra", "passed") - steady)
    )

    def judge(fault: Fault) -> None:
        if (verdicts := planter.run_with(fault)) is None:
            report.unusable += 1
        elif steady & verdicts.having("failed", "timeout", "infra"):
            report.caught += 1
        else:
            code, clean = planter.code_with(fault), journal.redactor.text
            changed: tuple[ChangedReply, ...] = ()
            behaviour.remember(code, verdicts.calls())
            with suppress(WillNotStart):
                changed = behaviour.compare(planter.clean, code, calls, NEIGHBOURS).changes
            report.survivors.append(Survivor(clean(fault.file), fault.line, clean(fault.action), changed))

    with suppress(OverBudget):
        for number, fault in enumerate(faults, 1):
            journal.emit(Progress(text=f"Fault {number} of {len(faults)}; {report.caught} caught"))
            judge(fault)
            report.untried -= 1
            if time.monotonic() >= deadline:
                break
    if not report.planted:
        raise CannotJudge("No fault could be planted in the lines that ran.", "Check that the invariants call it.")
    return report
