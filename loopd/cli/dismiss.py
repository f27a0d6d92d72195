"""`loopd dismiss` turns a proposal down."""

from pathlib import Path

import click

from loopd.cli import options, output
from loopd.reports.json import SCHEMA
from loopd.run import proposals
from loopd.state.store import Store
from loopd.system import lock


@click.command("dismiss")
@click.argument("run")
@options.config
@options.as_json
def command(run: str, config: Path | None, as_json: bool) -> None:
    repo, settings = options.open_project(config)
    with lock.held(repo.home):
        run_id = proposals.dismiss(Store.of(repo.home, settings), run, settings).start.run_id
    if as_json:
        output.print_json({"schema": SCHEMA, "run_id": run_id, "command": "dismiss", "outcome": "dismissed"})
    else:
        click.echo(f"Dismissed the proposal of run {run_id}. `loopd apply` still takes it while that run is kept.")
