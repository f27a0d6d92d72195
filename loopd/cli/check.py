"""`loopd check`."""

import os
import sys
from pathlib import Path
from typing import Any

import click

from loopd.cli import options, output
from loopd.cli.running import perform
from loopd.errors import UserError
from loopd.reports import github, junit
from loopd.reports.log import print_lines
from loopd.run.request import Request
from loopd.state.record import Record


@click.command("check")
@options.verifying
@click.option("--junit", type=click.Path(dir_okay=False), metavar="FILE", help="Write the verdicts as JUnit XML.")
@click.option("--explain", is_flag=True, help="Find the culprit, and build each failure's bundle.")
@click.option("--github", is_flag=True, help="For GitHub Actions: write the job summary, and annotate the code.")
def command(**flags: Any) -> None:
    repo, settings = options.open_project(flags["config"], flags["target_url"])

    since = options.commit_named(repo, flags["since"])
    selection = options.selection(repo, settings, flags, since)
    request = Request("check", selection, since=since, explain=flags["explain"], accept=flags["accept"])
    record = perform(request, repo, settings, flags["log_format"])
    if flags["github"]:
        _tell_github(record)
    if flags["junit"]:
        try:
            junit.write(record, flags["junit"])
        except OSError as error:
            raise UserError(f"Cannot write {flags['junit']}: {error.strerror}.", "Give --junit another path.") from None
    output.conclude(record, flags["as_json"], flags["log_format"])


def _tell_github(record: Record) -> None:
    """Write the summary, and the annotations on stderr, which leaves stdout to --json."""
    lines = github.annotations(record)
    if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            github.append_summary(record, Path(summary))
        except OSError as error:  # the verdict matters more
            lines.append(f"Cannot write the job summary: {error.strerror}. Check GITHUB_STEP_SUMMARY.")
    print_lines([(line, "") for line in lines], sys.stderr)
