"""`loopd show`."""

from pathlib import Path

import click

from loopd.cli import options


@click.command("show")
@click.argument("run", required=False)
@options.config
@options.as_json
def command(run: str | None, config: Path | None, as_json: bool) -> None:
    from loopd.cli import output
    from loopd.reports import terminal
    from loopd.reports.json import trace
    from loopd.state.store import Store

    repo, settings = options.open_project(config)
    record = Store.of(repo.home, settings).find(run)
    if as_json:
        output.print_json(trace(record))
        return
    lines = [
        (f"{event.at - record.start.at:7.1f} s  {text}" if index == 0 else f"{'':11}{text}", style)
        for event in record.events
        for index, (text, style) in enumerate(terminal.describe(event, whole=True))
    ]
    output.print_lines([*lines, *terminal.conclusion(record)])
