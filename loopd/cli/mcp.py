"""`loopd mcp`."""

from pathlib import Path

import click

from loopd.cli import options


@click.command("mcp")
@options.config
def command(config: Path | None) -> None:
    from loopd.agents.server import serve

    serve(config)
