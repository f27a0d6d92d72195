"""`loopd reset`."""

import shutil
from pathlib import Path

import click

from loopd.cli import options, output
from loopd.repo import scratch
from loopd.run.context import Context
from loopd.run.pruning import forget_all_attempts
from loopd.run.recovery import recover
from loopd.state.events import Noted
from loopd.system import lock


@click.command("reset")
@options.config
def command(config: Path | None) -> None:
    repo, settings = options.open_project(config)
    context = Context(repo, settings)
    store, ledger, journal = context.store, context.ledger, context.journal
    with lock.held(repo.home):
        # The ledger is all that knows how to undo a crashed run, so it is used before it goes.
        recover(repo, ledger, store, context.shell, journal)
        for noted in journal.record.all(Noted):
            if noted.topic == "database":
                output.note(noted.text.partition("\n")[0] + "\nloopd forgets them now, so drop them by hand.")
        if ledger.get("deploy"):
            output.note("The URL may still serve one of loopd's patches. Deploy your branch.")
        forget_all_attempts(repo, store)
        scratch.remove(repo)
        for folder in (store.folder, ledger.folder):
            shutil.rmtree(folder, ignore_errors=True)
    click.echo("Cleared the past runs, the last green commits, the ratchet and the scratch worktree.")
