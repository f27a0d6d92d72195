"""`loopd run`."""

from typing import Any

import click

from loopd.cli import options, output
from loopd.cli.running import perform
from loopd.run.request import Request


@click.command("run")
@options.verifying
@click.option("--max-iterations", type=click.IntRange(min=1), metavar="N", help="Overrides loop.max_iterations.")
@click.option("--propose", is_flag=True, help="Leave patches on a separate branch, for `loopd apply`.")
def command(**flags: Any) -> None:
    repo, settings = options.open_project(flags["config"], flags["target_url"], flags["max_iterations"])

    since = options.commit_named(repo, flags["since"])
    selection = options.selection(repo, settings, flags, since)
    request = Request("run", selection, since=since, propose=flags["propose"], accept=flags["accept"])
    record = perform(request, repo, settings, flags["log_format"])
    output.finish(record, flags["as_json"], flags["log_format"])
