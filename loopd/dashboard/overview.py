"""The overview says whether everything is holding. It says yes only when every invariant is known to hold."""

import time
from collections import Counter
from dataclasses import dataclass
from typing import Any, Literal

from loopd.dashboard.history import STRIP_RUNS, Cell, Column, History
from loopd.reports import run_list, view
from loopd.results import BEFORE
from loopd.state.record import timestamp
from loopd.text import count

HOLDING = ("passed", "mended", "flaky")
UNJUDGED = ("infra", "timeout", "missing", "unknown")
_ORDER = ("failed", *UNJUDGED, "flaky", "skipped")
# What the ratchet remembers of an invariant once its change is accepted.
_ACCEPTED: dict[str, tuple[str | None, ...]] = {"missing": (None,), "skipped": ("skipped",), "edited": HOLDING}
_ENDINGS = {
    "error": "The last run ended in an error",
    "interrupted": "The last run was interrupted",
    "reverted": "Patches were undone, and nothing has been checked since",
}


@dataclass(frozen=True)
class InvariantRow:
    id: str
    last: Cell
    seen: Column | None  # the run that gave `last`
    strip: list[tuple[Column, Cell | None]]
    stale: bool  # code has been committed since
    loosened: bool  # it slipped past the ratchet, and that has not been accepted

    @property
    def flakes(self) -> tuple[int, int]:
        """Count how often it was flaky, and how often it was judged."""
        states = Counter(cell.state for _, cell in self.strip if cell)
        return states["flaky"], sum(states[each] for each in (*HOLDING, "failed"))


@dataclass(frozen=True)
class Headline:
    tone: Literal["good", "bad", "warn", "unknown"]
    title: str
    detail: str = ""


class Overview:
    def __init__(self, history: History) -> None:
        unfinished = history.unfinished()
        past, known, head = history.past(), history.known(), history.head()
        self.rows, self.columns = past.rows, past.columns
        self.running = view.of_run(unfinished.record) if unfinished and unfinished.running else None
        if unfinished and all(column.run_id != unfinished.run_id for column in self.columns):
            column = Column.of(self.running or view.of_run(unfinished.record))
            if not unfinished.running:
                self.rows = [*self.rows, unfinished.record.summary()]
            if column.cells or not unfinished.running:
                self.columns = [*self.columns, column]
        live = unfinished.run_id if unfinished and unfinished.running else None
        self.latest = next((column for column in reversed(self.columns) if column.run_id != live), None)

        seen = {name: column for column in (*past.earlier, *self.columns) for name in column.cells}
        newest = next((column for column in reversed(self.columns) if column.cells), None)
        self.invariants = []
        for name in sorted({*known, *seen}):
            source, remembered = seen.get(name), known.get(name, {})
            last = source.cells[name] if source else Cell("failed" if remembered["verdict"] == "failed" else "unknown")
            if not remembered and _has_left(name, last, in_newest_run=source is newest):
                continue
            commit = remembered.get("seen")
            stale = bool(head and remembered) and not (commit and history.same_code(commit, head))
            strip = [(column, column.cells.get(name)) for column in self.columns[-STRIP_RUNS:]]
            loosened = remembered.get("verdict") not in _ACCEPTED[last.ratchet] if last.ratchet else False
            self.invariants.append(InvariantRow(name, last, source, strip, stale and last.state in HOLDING, loosened))
        self.invariants.sort(key=lambda each: (*_ORDER, each.last.state).index(each.last.state))

    def having(self, *states: str, blocking: bool = False) -> list[InvariantRow]:
        return [each for each in self.invariants if each.last.state in states and each.last.blocking >= blocking]

    @property
    def holding(self) -> int:
        return len(self.having(*HOLDING))

    @property
    def headline(self) -> Headline:
        latest, total = self.latest, count(len(self.invariants), "invariant")
        if broken := self.having("failed", blocking=True):
            waits = "A patch waits for review." if latest and latest.outcome == "proposed" else ""
            return Headline("bad", f"{len(broken)} of {total} {'is' if len(broken) == 1 else 'are'} failing", waits)
        if latest is None:
            return Headline("unknown", "The first run is under way" if self.running else "Nothing has been checked yet")
        if latest.outcome in ("red", "proposed"):
            return Headline("bad", f"The last run ended {latest.outcome}", latest.message)
        if latest.outcome in _ENDINGS:
            return Headline("unknown", _ENDINGS[latest.outcome], latest.message)
        if any(each.loosened for each in self.invariants):
            return Headline("warn", "The suite asks less than it did", "If that is meant, run: loopd check --accept")
        if unjudged := self.having(*UNJUDGED, blocking=True):
            return Headline("warn", f"{len(unjudged)} of {total} could not be judged", latest.message)
        if latest.outcome == "inconclusive" or not latest.cells or not self.holding:
            return Headline("unknown", "The last run proved nothing", latest.message)
        if stale := sum(each.stale for each in self.invariants):
            detail = f"{stale} of {total} {'has' if stale == 1 else 'have'} not run since the latest commit."
            return Headline("unknown", "Nothing was failing when last checked", detail)
        others = Counter(each.last.state for each in self.invariants if each.last.state not in ("passed", "mended"))
        detail = ", ".join(f"{number} {state}" for state, number in others.items())
        if others.keys() - {"flaky", "skipped"}:
            return Headline("warn", "No blocking invariant is failing", f"Of {total}: {detail}.")
        if others["skipped"]:
            return Headline("good", "Everything that runs is holding", f"Of {total}: {detail}.")
        return Headline("good", "Everything is holding", f"Of {total}: {detail}." if others else "")

    @property
    def flakes(self) -> tuple[int, int]:
        each = [invariant.flakes for invariant in self.invariants]
        return sum(flaky for flaky, _ in each), sum(judged for _, judged in each)

    @property
    def patches(self) -> Counter[str]:
        return run_list.patch_counts(self.rows)

    def spend(self, hours: float | None = None) -> dict[str, Any]:
        since = timestamp(time.time() - hours * 3600) if hours else ""
        used = [row["usage"] for row in self.rows if row["started"] >= since]
        if self.running:
            used.append(self.running.usage)
        costs = [each["cost"] for each in used if each["cost"] is not None]
        tokens = sum(each["input_tokens"] + each["output_tokens"] for each in used)
        return {"tokens": tokens, "cost": sum(costs) if costs else None}


def _has_left(name: str, last: Cell, in_newest_run: bool) -> bool:
    """Decide whether an invariant that the ratchet does not know was removed on purpose, or never worked."""
    return last.state == "missing" or (not in_newest_run and (last.state == "skipped" or name == BEFORE))
