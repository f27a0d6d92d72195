"""`loopd diff`."""

from pathlib import Path

import click

from loopd.cli import options, output
from loopd.cli.running import showing_progress
from loopd.reports import log
from loopd.run.diff import diff


@click.command("diff")
@click.argument("ref", required=False)
@options.config
@options.as_json
def command(ref: str | None, config: Path | None, as_json: bool) -> None:
    repo, settings = options.open_project(config)
    with showing_progress(settings):
        report = diff(repo, settings, ref, [log.event])
    output.add_job_summary(report)
    output.finish(report, as_json)
