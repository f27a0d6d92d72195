"""`loopd status` says whether anything needs doing."""

from pathlib import Path

import click

from loopd.cli import options, output
from loopd.reports import status
from loopd.reports.log import print_lines
from loopd.run.status import status_of


@click.command("status")
@options.config
@options.as_json
def command(config: Path | None, as_json: bool) -> None:
    found = status_of(*options.open_project(config))
    if as_json:
        output.print_json(status.as_json(found))
    else:
        print_lines(status.lines(found))
