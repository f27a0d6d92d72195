"""`loopd dismiss` turns a proposal down."""

from pathlib import Path

import click

from loopd.cli import options, output
from loopd.reports.values import Dismissal
from loopd.run.proposals import Proposals
from loopd.run.status import status_of
from loopd.state.store import Store
from loopd.system import lock


@click.command("dismiss")
@click.argument("run")
@options.config
@options.as_json
def command(run: str, config: Path | None, as_json: bool) -> None:
    repo, settings = options.open_project(config)
    with lock.held(repo.home):
        run_id = Proposals(repo, Store.of(repo.home, settings), settings).dismiss(run).start.run_id
    output.finish(Dismissal(run_id, status_of(repo, settings).next), as_json)
