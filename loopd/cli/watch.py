from pathlib import Path

import click

from loopd.cli import options


@click.command("watch")
@options.target_url
@options.config
@click.option("--propose", is_flag=True, help="Leave patches on a branch of their own, and yours alone.")
@click.option("--ui", is_flag=True, help="Serve the dashboard too.")
@click.option("--ui-port", type=click.IntRange(0, 65535), metavar="PORT", help="Its port. Implies --ui.")
@options.log_format
def command(
    target_url: str | None, config: Path | None, propose: bool, ui: bool, ui_port: int | None, log_format: str
) -> None:
    """Keep verifying: on commits, saves and schedules."""
    raise click.UsageError("This command is not built yet.")
