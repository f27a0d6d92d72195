"""`loopd init`."""

import sys
from pathlib import Path

import click

from loopd.cli import options
from loopd.cli.running import perform
from loopd.errors import UserError
from loopd.onboarding.init import initialise, next_steps
from loopd.reports import terminal
from loopd.reports.log import print_lines
from loopd.run.request import Request
from loopd.state.events import Outcome


@click.command("init")
@click.option("--start", metavar="COMMAND", help="How to start the service, with {port} where its port goes.")
@options.target_url
@click.option("--disposable", is_flag=True, help="The service's data is throwaway, and its calls cost nothing.")
@click.option("--agents", is_flag=True, help="Also add the Stop hook, the MCP entry and a section of AGENTS.md.")
def command(start: str | None, target_url: str | None, disposable: bool, agents: bool) -> None:
    if start is not None and target_url is not None:
        raise click.UsageError("Give --start or --target-url, not both.")

    done = initialise(Path.cwd().resolve(), start, target_url, agents, disposable)
    print_lines(done.lines)
    print_lines(next_steps(done, _check() if done.may_check else None))


def _check() -> Outcome:
    """Run the adopted tests. The set-up has been written, so how they end does not change the exit code."""
    try:
        repo, settings = options.open_project(None)
    except UserError as error:
        print_lines([(line, "yellow") for line in error.problem.splitlines()])
        return "error"
    if settings.other_url:
        print_lines([("TARGET_URL is set to another address than target.url, so the tests were not run.", "yellow")])
        return "error"
    record = perform(Request("check"), repo, settings, "text")
    print_lines(terminal.conclusion(record))
    if record.end.outcome == "interrupted":
        sys.exit(record.exit_code)
    return record.end.outcome
