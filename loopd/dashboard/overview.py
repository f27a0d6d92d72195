"""The overview shows the status, and below it each invariant of this branch with its latest runs."""

import time
from collections import Counter
from dataclasses import dataclass
from typing import Any

from loopd.dashboard.history import STRIP_RUNS, Cell, Column, History
from loopd.reports import run_list, view
from loopd.results import STAND_INS
from loopd.state.record import timestamp
from loopd.state.unfinished import listed_runs

PASSED = ("passed", "mended")
HOLDING = (*PASSED, "flaky")
_ORDER = ("failed", "infra", "timeout", "missing", "flaky", "skipped")


@dataclass(frozen=True)
class InvariantRow:
    id: str
    last: Cell
    seen: Column  # the run that gave `last`
    strip: list[tuple[Column, Cell | None]]
    stale: bool  # its verdict is not known of the present code
    loosened: str | None  # how, if that has not been accepted

    @property
    def flakes(self) -> tuple[int, int]:
        """Count how often it was flaky, and how often it was judged."""
        states = Counter(cell.state for _, cell in self.strip if cell)
        return states["flaky"], sum(states[each] for each in (*HOLDING, "failed"))


class Overview:
    def __init__(self, history: History) -> None:
        self.status = status = history.status()
        unfinished, ended = history.unfinished(), history.rows()
        self.rows = listed_runs(ended, unfinished)
        latest = view.of_run(unfinished.record) if unfinished and unfinished.record else None
        self.running = latest if unfinished and unfinished.running else None

        own = [row for row in ended if not row.get("other_target")]
        strip = [history.column(row["run_id"]) for row in own[-STRIP_RUNS:]]
        if latest and not latest.has_ended and not latest.start.other_target and latest.invariants:
            strip = [*strip, Column.of(latest)][-STRIP_RUNS:]
        self.checked = status.check.run_id if status.check and status.state != "unknown" else None
        since = _latest_of_the_suite(history, own, strip, status.branch, self.checked)
        loosened = dict(status.loosened)
        seen = {name: column for column in since for name in column.cells}
        self.invariants = []
        for name, column in sorted(seen.items()):
            last = column.cells[name]
            if (last.state == "missing" and name not in loosened) or (name in STAND_INS and column is not since[-1]):
                continue
            cells = [(each, each.cells.get(name)) for each in strip]
            stale = column.run_id != self.checked and (last.state in HOLDING or status.check is None)
            self.invariants.append(InvariantRow(name, last, column, cells, stale, loosened.get(name)))
        self.invariants.sort(key=lambda each: (*_ORDER, each.last.state).index(each.last.state))
        self.newest = strip[-1] if strip else None

    @property
    def passed(self) -> tuple[int, int] | None:
        """Count those that passed and all of them, if the present code has been judged."""
        judged = [each for each in self.invariants if each.seen.run_id == self.checked and each.last.state != "missing"]
        return (sum(each.last.state in PASSED for each in judged), len(judged)) if judged else None

    @property
    def flakes(self) -> tuple[int, int]:
        each = [invariant.flakes for invariant in self.invariants]
        return sum(flaky for flaky, _ in each), sum(judged for _, judged in each)

    @property
    def patches(self) -> Counter[str]:
        return run_list.patch_counts([row for row in self.rows if row["run_id"] != self.status.killed])

    def spend(self, hours: float | None = None) -> dict[str, Any]:
        since = timestamp(time.time() - hours * 3600) if hours else ""
        used = [row["usage"] for row in self.rows if row["started"] >= since]
        if self.running:
            used.append(self.running.usage)
        costs = [each["cost"] for each in used if each["cost"] is not None]
        tokens = sum(each["input_tokens"] + each["output_tokens"] for each in used)
        return {"tokens": tokens, "cost": sum(costs) if costs else None}


def _latest_of_the_suite(
    history: History, rows: list[dict[str, Any]], strip: list[Column], branch: str | None, checked: str | None
) -> list[Column]:
    """Give the whole check that the status rests on. Without one, give this branch's last whole run and those since."""
    whole = [row for row in rows if row["verdicts"] and not row.get("selection") and row["outcome"] != "error"]
    if checked and any(row["run_id"] == checked for row in whole):
        return [history.column(checked)]
    # The first release's rows name no branch.
    here = [row["run_id"] for row in whole if row.get("on_branch", branch) == branch]
    base = [history.column(run_id) for run_id in here[-1:]]
    return base + [each for each in strip if each.branch == branch and (not base or each.at > base[0].at)]
