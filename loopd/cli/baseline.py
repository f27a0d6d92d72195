"""`loopd baseline`."""

from pathlib import Path

import click

from loopd.cli import options, output
from loopd.cli.running import perform
from loopd.reports.values import BaselineReport
from loopd.run import baseline
from loopd.run.request import Request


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
        output.note("No baseline was written, since not every invariant could be judged.", "yellow")
        output.finish(record, as_json, log_format)
    file = baseline.record(settings.project, failures)
    output.finish(BaselineReport(record, str(file), len(failures)), as_json)
