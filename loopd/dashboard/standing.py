"""Is everything holding? The answer is yes only when every invariant is known to."""

import time
from collections import Counter
from dataclasses import dataclass
from typing import Any, Literal

from loopd.dashboard.history import STRIP_RUNS, Column, History, Mark
from loopd.results import BEFORE
from loopd.state.record import timestamp
from loopd.text import count

HOLDING = ("passed", "mended", "flaky")
UNJUDGED = ("infra", "timeout", "missing", "unknown")
_ORDER = ("failed", *UNJUDGED, "flaky", "skipped")
# What the ratchet remembers of an invariant once its slip is accepted.
_ACCEPTED: dict[str, tuple[str | None, ...]] = {"missing": (None,), "skipped": ("skipped",), "edited": HOLDING}
_ENDINGS = {
    "error": "The last run ended in an error",
    "interrupted": "The last run was interrupted",
    "reverted": "Patches were undone, and nothing has been checked since",
}


@dataclass(frozen=True)
class Invariant:
    id: str
    last: Mark
    seen: Column | None  # the run that gave `last`
    strip: list[tuple[Column, Mark | None]]
    stale: bool  # code has been committed since
    loosened: bool  # it slipped past the ratchet, and that has not been accepted

    @property
    def flakes(self) -> tuple[int, int]:
        """How often it was flaky, and how often it was judged."""
        states = Counter(mark.state for _, mark in self.strip if mark)
        return states["flaky"], sum(states[each] for each in (*HOLDING, "failed"))


@dataclass(frozen=True)
class Answer:
    tone: Literal["good", "bad", "warn", "unknown"]
    title: str
    detail: str = ""


class Standing:
    def __init__(self, history: History) -> None:
        self.unfinished = unfinished = history.unfinished()
        past, known, head = history.past(), history.known(), history.repo.head()
        self.rows, self.columns = past.rows, past.columns
        self.running = bool(unfinished and unfinished.running)
        if unfinished and all(column.run_id != unfinished.run_id for column in self.columns):
            column = Column.of(unfinished.record)
            if not unfinished.running:
                self.rows = [*self.rows, unfinished.record.summary()]
            if column.marks or not unfinished.running:
                self.columns = [*self.columns, column]
        live = unfinished.run_id if unfinished and unfinished.running else None
        self.latest = next((column for column in reversed(self.columns) if column.run_id != live), None)

        seen = {name: column for column in (*past.earlier, *self.columns) for name in column.marks}
        newest = next((column for column in reversed(self.columns) if column.marks), None)
        self.invariants = []
        for name in sorted({*known, *seen}):
            source, remembered = seen.get(name), known.get(name, {})
            last = source.marks[name] if source else Mark("failed" if remembered["verdict"] == "failed" else "unknown")
            if not remembered and _has_left(name, last, in_newest_run=source is newest):
                continue
            commit = remembered.get("seen")
            stale = bool(head and remembered) and not (commit and history.same_code(commit, head))
            strip = [(column, column.marks.get(name)) for column in self.columns[-STRIP_RUNS:]]
            loosened = remembered.get("verdict") not in _ACCEPTED[last.slip] if last.slip else False
            self.invariants.append(Invariant(name, last, source, strip, stale and last.state in HOLDING, loosened))
        self.invariants.sort(key=lambda each: (*_ORDER, each.last.state).index(each.last.state))

    def having(self, *states: str, blocking: bool = False) -> list[Invariant]:
        return [each for each in self.invariants if each.last.state in states and each.last.blocking >= blocking]

    @property
    def holding(self) -> int:
        return len(self.having(*HOLDING))

    @property
    def answer(self) -> Answer:
        latest, total = self.latest, count(len(self.invariants), "invariant")
        if broken := self.having("failed", blocking=True):
            waits = "A patch waits for review." if latest and latest.outcome == "proposed" else ""
            return Answer("bad", f"{len(broken)} of {total} {'is' if len(broken) == 1 else 'are'} failing", waits)
        if latest is None:
            return Answer("unknown", "The first run is under way" if self.running else "Nothing has been checked yet")
        if latest.outcome in ("red", "proposed"):
            return Answer("bad", f"The last run ended {latest.outcome}", latest.message)
        if latest.outcome in _ENDINGS:
            return Answer("unknown", _ENDINGS[latest.outcome], latest.message)
        if any(each.loosened for each in self.invariants):
            return Answer("warn", "The suite asks less than it did", "If that is meant, run: loopd check --accept")
        if unjudged := self.having(*UNJUDGED, blocking=True):
            return Answer("warn", f"{len(unjudged)} of {total} could not be judged", latest.message)
        if latest.outcome == "inconclusive" or not latest.marks or not self.holding:
            return Answer("unknown", "The last run proved nothing", latest.message)
        if stale := sum(each.stale for each in self.invariants):
            detail = f"{stale} of {total} {'has' if stale == 1 else 'have'} not run since the latest commit."
            return Answer("unknown", "Nothing was failing when last checked", detail)
        others = Counter(each.last.state for each in self.invariants if each.last.state not in ("passed", "mended"))
        detail = ", ".join(f"{number} {state}" for state, number in others.items())
        if others.keys() - {"flaky", "skipped"}:
            return Answer("warn", "No blocking invariant is failing", f"Of {total}: {detail}.")
        if others["skipped"]:
            return Answer("good", "Everything that runs is holding", f"Of {total}: {detail}.")
        return Answer("good", "Everything is holding", f"Of {total}: {detail}." if others else "")

    @property
    def flakes(self) -> tuple[int, int]:
        each = [invariant.flakes for invariant in self.invariants]
        return sum(flaky for flaky, _ in each), sum(judged for _, judged in each)

    @property
    def patches(self) -> Counter[str]:
        totals = Counter[str]()
        for row in self.rows:
            if row["patches"] and row["command"] == "run":  # apply and revert list an earlier run's patches again
                totals.update(row["patches"])
        return totals

    def spend(self, hours: float | None = None) -> dict[str, Any]:
        since = timestamp(time.time() - hours * 3600) if hours else ""
        used = [row["usage"] for row in self.rows if row["started"] >= since]
        if self.unfinished and self.running:
            used.append(self.unfinished.record.usage)
        costs = [each["cost"] for each in used if each["cost"] is not None]
        tokens = sum(each["input_tokens"] + each["output_tokens"] for each in used)
        return {"tokens": tokens, "cost": sum(costs) if costs else None}


def _has_left(name: str, last: Mark, in_newest_run: bool) -> bool:
    """For one that the ratchet does not know: its removal was accepted, or it never was a working invariant."""
    return last.state == "missing" or (not in_newest_run and (last.state == "skipped" or name == BEFORE))
