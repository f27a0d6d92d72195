"""A command's result goes to stdout, and its progress to the log."""

import json
import os
import sys
from typing import Any, NoReturn

import click

from loopd.errors import Busy
from loopd.redaction import Redactor, secret_values
from loopd.reports import terminal
from loopd.reports.json import report
from loopd.reports.log import print_lines
from loopd.state import events as e
from loopd.state.record import Record


def conclude(record: Record, as_json: bool, log_format: str = "text") -> NoReturn:
    if as_json:
        print_json(report(record))
    if record.end.outcome in ("error", "busy"):
        if log_format == "text":
            print_lines(terminal.conclusion(record), sys.stderr)
    elif not as_json:
        print_lines(terminal.conclusion(record))
    sys.exit(record.exit_code)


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
    conclude(Record([e.RunStarted(run_id="", command=command, at=end.at), end]), as_json)


def print_json(data: dict[str, Any]) -> None:
    # The same text, spelt so that a CI runner finds no command in it.
    click.echo(json.dumps(data).replace("##[", "#\\u0023["))
