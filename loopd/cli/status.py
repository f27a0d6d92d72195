"""`loopd status` says whether anything needs doing."""

import json
from pathlib import Path

import click

from loopd.cli import options
from loopd.reports import status
from loopd.run.status import status_of


@click.command("status")
@options.config
@options.as_json
def command(config: Path | None, as_json: bool) -> None:
    found = status_of(*options.open_project(config))
    # This leaves out `output` and the log, whose imports would be a tenth of the command's time.
    click.echo(json.dumps(status.as_json(found)) if as_json else status.as_text(found))
