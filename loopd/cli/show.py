from pathlib import Path

import click

from loopd.cli import options


@click.command("show")
@click.argument("run", required=False)
@options.config
@options.as_json
def command(run: str | None, config: Path | None, as_json: bool) -> None:
    """Show a run's whole decision trace. Default: the latest."""
    from loopd.cli import output
    from loopd.journal import as_lines
    from loopd.journal.as_json import trace
    from loopd.journal.store import Store

    repo, settings = options.open_project(config)
    record = Store.of(repo.home, settings).find(run)
    if as_json:
        output.print_json(trace(record))
        return
    lines = [
        (f"{event.at - record.start.at:7.1f} s  {text}" if index == 0 else f"{'':11}{text}", style)
        for event in record.events
        for index, (text, style) in enumerate(as_lines.describe(event, whole=True))
    ]
    output.print_lines([*lines, *as_lines.conclusion(record)])
