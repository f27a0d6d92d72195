"""`loopd log` lists past runs."""

from pathlib import Path

import click

from loopd.cli import options, output
from loopd.reports.run_list import RunList
from loopd.state.store import Store
from loopd.state.unfinished import listed_runs, unfinished_run


@click.command("log")
@click.option(
    "-n", "--limit", type=click.IntRange(min=1), default=20, metavar="N", help="How many runs to list. Default: 20."
)
@options.config
@options.as_json
def command(limit: int, config: Path | None, as_json: bool) -> None:
    repo, settings = options.open_project(config)
    store = Store.of(repo.home, settings)
    rows = listed_runs(store.rows(), unfinished_run(repo.home, store))
    output.finish(RunList(rows, limit), as_json)
