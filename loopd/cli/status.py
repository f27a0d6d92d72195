"""`loopd status` says whether anything needs doing."""

from pathlib import Path

import click

from loopd.cli import options, output
from loopd.run.status import status_of


@click.command("status")
@options.config
@options.as_json
def command(config: Path | None, as_json: bool) -> None:
    output.finish(status_of(*options.open_project(config)), as_json)
