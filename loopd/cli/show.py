"""`loopd show` prints one run's decision trace."""

from pathlib import Path

import click

from loopd.cli import options, output
from loopd.reports import json, terminal
from loopd.reports.log import print_lines
from loopd.state.store import Store


@click.command("show")
@click.argument("run", required=False)
@options.config
@options.as_json
def command(run: str | None, config: Path | None, as_json: bool) -> None:
    repo, settings = options.open_project(config)
    record = Store.of(repo.home, settings).find(run)
    if as_json:
        output.print_json(json.trace(record))
    else:
        print_lines(terminal.trace(record))
