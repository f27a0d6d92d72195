"""`loopd watch` runs the daemon."""

import sys
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import click

from loopd.cli import options
from loopd.daemon.configuration import Configuration
from loopd.daemon.watch import watch
from loopd.reports import terminal
from loopd.reports.console import print_lines
from loopd.state.record import Record


@click.command("watch")
@options.target_url
@options.config
@click.option("--propose", is_flag=True, help="Leave patches on a separate branch, for `loopd apply`.")
@click.option("--ui", is_flag=True, help="Serve the dashboard too.")
@click.option("--ui-port", type=click.IntRange(0, 65535), metavar="PORT", help="Serve it on this port. Default: 8377.")
@options.log_format
def command(
    target_url: str | None, config: Path | None, propose: bool, ui: bool, ui_port: int | None, log_format: str
) -> None:
    repo, settings = options.open_project(config, target_url)

    def conclude(record: Record) -> None:
        if log_format == "text":
            print_lines(terminal.lines(record), sys.stderr)

    configuration = Configuration(repo, settings, lambda: options.open_project(config, target_url)[1], log_format)
    dashboard: AbstractContextManager[str | None] = nullcontext()
    if ui or ui_port is not None:
        # The flag chooses a second command. Its web server would cost an idle daemon the room for a warm pytest.
        from loopd.dashboard.server import serving  # noqa: PLC0415

        dashboard = serving(repo, settings, 8377 if ui_port is None else ui_port)
    watch(repo, configuration, propose, dashboard, conclude)
