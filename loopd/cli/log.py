"""`loopd log`."""

from collections import Counter
from pathlib import Path
from typing import Any

import click

from loopd.cli import options


@click.command("log")
@click.option("-n", "--limit", type=click.IntRange(min=1), default=20, help="How many to list. Totals cover all.")
@options.config
@options.as_json
def command(limit: int, config: Path | None, as_json: bool) -> None:
    from loopd.cli import output
    from loopd.reports.json import SCHEMA
    from loopd.reports.terminal import COLOURS
    from loopd.state.store import Store

    repo, settings = options.open_project(config)
    rows = Store.of(repo.home, settings).rows()
    shown, totals = rows[::-1][:limit], _totals(rows)
    if as_json:
        output.print_json({"schema": SCHEMA, "runs": shown, "totals": totals})
        return
    lines = [(_line(row), COLOURS.get(row["outcome"], "yellow")) for row in shown]
    summary = ", ".join(f"{name.replace('_', ' ')}: {number:,}" for name, number in totals.items())
    output.print_lines([*lines, (f"In all: {summary}" if rows else "No runs yet.", "bold")])


def _line(row: dict[str, Any]) -> str:
    verdicts = [f"{number} {verdict}" for verdict, number in row["verdicts"].items()]
    patches = [f"{number} {status}" for status, number in row["patches"].items()]
    details = ", ".join(verdicts) + (f"; patches: {', '.join(patches)}" if patches else "")
    return f"{row['run_id']}  {row['command']:<6} {row['outcome']:<12} {row['seconds']:>7.1f} s  {details}".rstrip()


def _totals(rows: list[dict[str, Any]]) -> dict[str, int]:
    totals = Counter({"runs": len(rows)})
    for row in rows:
        verdicts, patches, usage = row["verdicts"], row["patches"], row["usage"]
        totals["iterations"] += row["iterations"]
        totals["passes"] += verdicts.get("passed", 0)
        totals["real_failures"] += verdicts.get("failed", 0) + row["mended"]
        totals["infrastructure_failures"] += verdicts.get("infra", 0)
        if row["command"] == "run":  # apply and revert list an earlier run's patches again
            totals["patches"] += sum(patches.values())
            totals["patches_landed"] += patches.get("landed", 0)
        totals["tokens"] += usage["input_tokens"] + usage["output_tokens"]
    names = (
        "runs",
        "iterations",
        "passes",
        "real_failures",
        "infrastructure_failures",
        "patches",
        "patches_landed",
        "tokens",
    )
    return {name: totals[name] for name in names}
