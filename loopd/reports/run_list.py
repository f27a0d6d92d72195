"""This lists past runs from the rows of the index, with totals, for `loopd log`."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from loopd.reports.json import SCHEMA
from loopd.reports.terminal import COLOURS, Line

Rows = Sequence[Mapping[str, Any]]  # oldest first


def report(rows: Rows, limit: int) -> dict[str, Any]:
    return {"schema": SCHEMA, "runs": rows[::-1][:limit], "totals": _totals(rows)}


def lines(rows: Rows, limit: int) -> Iterator[Line]:
    for row in rows[::-1][:limit]:
        yield _line(row), COLOURS.get(row["outcome"], "yellow")
    summary = ", ".join(f"{name.replace('_', ' ')}: {number:,}" for name, number in _totals(rows).items())
    yield f"In all: {summary}" if rows else "No runs yet.", "bold"


def patch_counts(rows: Rows) -> Counter[str]:
    """Count the patches of each status."""
    counts = Counter[str]()
    for row in rows:
        if row["patches"] and row["command"] == "run":  # apply and revert list an earlier run's patches again
            counts.update(row["patches"])
    return counts


def _line(row: Mapping[str, Any]) -> str:
    verdicts = [f"{number} {verdict}" for verdict, number in row["verdicts"].items()]
    patches = [f"{number} {status}" for status, number in row["patches"].items()]
    patches += [row["closed"]] if row.get("closed") else []
    details = ", ".join(verdicts) + (f"; patches: {', '.join(patches)}" if patches else "")
    return f"{row['run_id']}  {row['command']:<6} {row['outcome']:<12} {row['seconds']:>7.1f} s  {details}".rstrip()


def _totals(rows: Rows) -> dict[str, int]:
    patches = patch_counts(rows)
    return {
        "runs": len(rows),
        "iterations": sum(row["iterations"] for row in rows),
        "passes": sum(row["verdicts"].get("passed", 0) for row in rows),
        "real_failures": sum(row["verdicts"].get("failed", 0) + row["mended"] for row in rows),
        "infrastructure_failures": sum(row["verdicts"].get("infra", 0) for row in rows),
        "patches": patches.total(),
        "patches_landed": patches["landed"],
        "tokens": sum(row["usage"]["input_tokens"] + row["usage"]["output_tokens"] for row in rows),
    }
