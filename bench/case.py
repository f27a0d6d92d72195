"""What a benchmark gives the runner.

A benchmark is a module in `benchmarks/` with a function `cases()`. It may also have `FIGURES`, which sum up its rows,
and `TIMED = True`, if its cases must run one at a time. Without `FIGURES`, the report shows each row whole.
"""

import statistics
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from bench.support.project import Project

SETS = ("tuning", "held-out")

Row = dict[str, Any]  # the report lists its `miss` and its `error`, and an error fails the run
Figure = Callable[[list[Row]], str]


@dataclass(frozen=True)
class Case:
    name: str
    measure: Callable[[Project], Row]  # it is given an empty repo
    set: str = ""  # one of SETS, if the benchmark holds cases out
    group: str = ""  # each group has a table of its own

    @property
    def id(self) -> str:
        return f"{self.group}/{self.name}".removeprefix("/")


def share(holds: Callable[[Row], float]) -> Figure:
    """Count the rows for which something holds. A row may count as a fraction, and one with an error never counts."""

    def figure(rows: list[Row]) -> str:
        count = sum(holds(row) for row in rows if "error" not in row)
        return f"{round(count, 1):g} of {len(rows)} ({count / len(rows):.0%})"

    return figure


def median(key: str) -> Figure:
    def figure(rows: list[Row]) -> str:
        values = [row[key] for row in rows if key in row]
        return f"{round(statistics.median(values), 1):,g}" if values else ""

    return figure


def checked(checks: Iterable[tuple[str, bool]]) -> Row:
    """Make a row of things that must all be true."""
    row = dict(checks)
    failed = [name for name, holds in row.items() if not holds]
    return {**row, "error": f"not true: {'; '.join(failed)}"} if failed else row
