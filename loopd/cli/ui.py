"""`loopd ui` serves the dashboard until it is told to stop."""

import math
from contextlib import suppress
from pathlib import Path

import click

from loopd.cli import options
from loopd.dashboard.server import serving
from loopd.errors import Interrupted
from loopd.system.polling import poll
from loopd.system.process import stoppable


@click.command("ui")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8377,
    metavar="PORT",
    help="The port, or 0 for any free one. Default: 8377.",
)
@options.config
def command(port: int, config: Path | None) -> None:
    repo, settings = options.open_project(config)
    with suppress(Interrupted), stoppable(), serving(repo, settings, port) as url:
        click.echo(f"The dashboard is at {url}")
        # Only a signal ends this. It wakes up now and then, since the signal may reach one of the server's threads.
        poll(lambda: False, math.inf, longest_pause=1)
