"""`loopd show` prints one run's decision trace."""

from pathlib import Path

import click

from loopd.cli import options, output
from loopd.reports import view
from loopd.reports.values import RunTrace
from loopd.run.status import present_view, status_of
from loopd.state.store import Store
from loopd.state.unfinished import as_the_ledger_has_it, unfinished_run


@click.command("show")
@click.argument("run", required=False)
@options.config
@options.as_json
def command(run: str | None, config: Path | None, as_json: bool) -> None:
    repo, settings = options.open_project(config)
    store = Store.of(repo.home, settings)
    record = as_the_ledger_has_it(store.find(run), unfinished_run(repo.home, store))
    is_ours = record.start.project == settings.from_root()
    now = present_view(record, repo, settings, lambda: status_of(repo, settings)) if is_ours else view.of_run(record)
    output.finish(RunTrace(record, now), as_json)
