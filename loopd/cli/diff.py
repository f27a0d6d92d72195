"""`loopd diff`."""

import os
import sys
from pathlib import Path

import click

from loopd.cli import options, output
from loopd.cli.running import showing_progress
from loopd.reports import github, log
from loopd.run.diff import DiffReport, diff
from loopd.system.files import append_whole


@click.command("diff")
@click.argument("ref", required=False)
@options.config
@options.as_json
def command(ref: str | None, config: Path | None, as_json: bool) -> None:
    repo, settings = options.open_project(config)
    with showing_progress(settings):
        report = diff(repo, settings, ref, [log.event])
    if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        _tell_github(report, Path(summary))
    if as_json:
        output.print_json(report.as_json())
    else:
        log.print_lines(report.lines())
    sys.exit(report.exit_code)


def _tell_github(report: DiffReport, summary: Path) -> None:
    data = "".join(f"{item}\n" for item in report.markdown()).encode()
    try:
        if len(data) + (summary.stat().st_size if summary.exists() else 0) <= github.MAX_SUMMARY_BYTES:
            append_whole(summary, data)
    except OSError as error:  # the report matters more
        text = f"Cannot write the job summary: {error.strerror}. Check GITHUB_STEP_SUMMARY."
        log.print_lines([(text, "")], sys.stderr)
