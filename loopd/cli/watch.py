"""`loopd watch`."""

from pathlib import Path

import click

from loopd.cli import options


@click.command("watch")
@options.target_url
@options.config
@click.option("--propose", is_flag=True, help="Leave patches on a branch of their own, and yours alone.")
@click.option("--ui", is_flag=True, help="Serve the dashboard too.")
@click.option("--ui-port", type=click.IntRange(0, 65535), metavar="PORT", help="Implies --ui. Default: 8377.")
@options.log_format
def command(
    target_url: str | None, config: Path | None, propose: bool, ui: bool, ui_port: int | None, log_format: str
) -> None:
    repo, settings = options.open_project(config, target_url)

    import sys
    import time
    from contextlib import AbstractContextManager, nullcontext

    from loopd.cli import output
    from loopd.daemon.configuration import Configuration
    from loopd.daemon.voice import Voice
    from loopd.daemon.watch import watch
    from loopd.reports import terminal
    from loopd.state.events import Noted
    from loopd.state.record import Record
    from loopd.text import one_line

    def write(topic: str, text: str) -> None:
        if log_format == "json":
            with output.live_view(log_format) as view:
                view(Noted(topic=topic, text=text))
        else:
            output.print_lines([(f"{time.strftime('%F %T')} {one_line(text, 2000)}", "cyan")], sys.stderr)

    def conclude(record: Record) -> None:
        if log_format == "text":
            output.print_lines(terminal.conclusion(record), sys.stderr)

    voice = Voice(write, lambda: output.live_view(log_format), conclude)
    configuration = Configuration(repo, settings, lambda: options.open_project(config, target_url)[1], voice)
    dashboard: AbstractContextManager[str | None] = nullcontext()
    if ui or ui_port is not None:
        from loopd.dashboard.server import serving

        dashboard = serving(repo, settings, 8377 if ui_port is None else ui_port)
    watch(configuration, propose, dashboard)
