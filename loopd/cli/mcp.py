from pathlib import Path

import click

from loopd.cli import options


@click.command("mcp")
@options.config
def command(config: Path | None) -> None:
    """Serve loopd's tools to a coding agent, over stdio."""
    from loopd.agents.server import serve

    serve(config)
