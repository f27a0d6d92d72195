"""`loopd baseline`."""

import sys
from pathlib import Path

import click

from loopd.cli import options, output
from loopd.cli.running import perform
from loopd.reports.json import report
from loopd.reports.log import print_lines
from loopd.run import baseline
from loopd.run.request import Request
from loopd.text import count


@click.command("baseline")
@options.target_url
@options.config
@options.as_json
@options.log_format
def command(target_url: str | None, config: Path | None, as_json: bool, log_format: str) -> None:
    repo, settings = options.open_project(config, target_url)
    record = perform(Request("check", with_baseline=False), repo, settings, log_format)
    blocking = [found for found in record.end.findings if found.blocking]
    failures = [found for found in blocking if found.verdict in ("failed", "timeout")]
    was_judged = record.end.outcome in ("green", "red", "inconclusive") and (failures or record.end.outcome == "green")
    if not was_judged or any(found.verdict == "infra" for found in blocking):
        print_lines([("No baseline was written, since not every invariant could be judged.", "yellow")], sys.stderr)
        output.conclude(record, as_json, log_format)
    file = baseline.record(settings.project, failures)
    if as_json:
        output.print_json({**report(record), "baseline": {"file": str(file), "known": len(failures)}})
    else:
        print_lines([(f"Recorded {count(len(failures), 'known failure')} in {file}. Commit it.", "bold")])
