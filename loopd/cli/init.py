"""`loopd init`."""

from pathlib import Path

import click

from loopd.cli import options
from loopd.onboarding.init import initialise
from loopd.reports.log import print_lines


@click.command("init")
@click.option("--start", metavar="COMMAND", help="How to start the service, with {port} where its port goes.")
@options.target_url
@click.option("--agents", is_flag=True, help="Also add the Stop hook, the MCP entry and a section of AGENTS.md.")
def command(start: str | None, target_url: str | None, agents: bool) -> None:
    if start is not None and target_url is not None:
        raise click.UsageError("Give --start or --target-url, not both.")

    print_lines(initialise(Path.cwd().resolve(), start, target_url, agents))
