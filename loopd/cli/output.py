"""Print a command's result and exit. The result goes to stdout, and everything else to stderr."""

import json
import os
import sys
from pathlib import Path
from typing import NoReturn

import click

from loopd.errors import Busy
from loopd.redaction import Redactor, secret_values
from loopd.reports import terminal
from loopd.reports.console import print_lines
from loopd.reports.json import report
from loopd.reports.values import CommandResult, DiffReport
from loopd.state import events as e
from loopd.state.record import Record


def finish(result: CommandResult, as_json: bool, log_format: str = "text") -> NoReturn:
    """Print the result, and exit with its code. A result without one exits with 0."""
    if as_json:
        # The same text, spelt so that a CI runner finds no command in it.
        click.echo(json.dumps(report(result)).replace("##[", "#\\u0023["))
    if isinstance(result, Record) and result.end.outcome in ("error", "busy"):
        if log_format == "text":
            print_lines(terminal.lines(result), sys.stderr)
    elif not as_json:
        print_lines(terminal.lines(result))
    sys.exit(getattr(result, "exit_code", 0))


def note(text: str, style: str = "") -> None:
    print_lines([(text, style)], sys.stderr)


def add_job_summary(result: Record | DiffReport) -> None:
    """Add the result to the job's summary, if this is GitHub Actions."""
    if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        from loopd.reports import github  # noqa: PLC0415

        try:
            github.append_summary(result, Path(summary))
        except OSError as error:  # the result matters more
            note(f"Cannot write the job summary: {error.strerror}. Check GITHUB_STEP_SUMMARY.")


def fail(error: Exception, as_json: bool, command: str) -> NoReturn:
    """Report an error that came before a run began."""
    if isinstance(error, click.ClickException) and not as_json:
        error.show()
        sys.exit(2)
    text = error.format_message() if isinstance(error, click.ClickException) else str(error)
    end = e.RunEnded(
        outcome="busy" if isinstance(error, Busy) else "error",
        message=Redactor(secret_values(os.environ, {})).text(text),
    )
    finish(Record([e.RunStarted(run_id="", command=command, at=end.at), end]), as_json)
