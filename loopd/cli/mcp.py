"""`loopd mcp` runs the MCP server."""

from pathlib import Path

import click

from loopd.agents.mcp_server import serve
from loopd.cli import options


@click.command("mcp")
@options.config
def command(config: Path | None) -> None:
    serve(config)
