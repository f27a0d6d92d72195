"""`loopd init`."""

import sys
from pathlib import Path

import click

from loopd.cli import options
from loopd.cli.running import perform
from loopd.errors import Interrupted, OverBudget, UserError
from loopd.onboarding.init import initialise
from loopd.onboarding.service_checks import sandbox_advice
from loopd.reports import progress, terminal
from loopd.reports.console import is_terminal, print_lines
from loopd.reports.init import next_steps, summary
from loopd.run.request import Request
from loopd.state.events import Outcome, Progress
from loopd.system.process import stoppable
from loopd.text import one_line


@click.command("init")
@click.option("--start", metavar="COMMAND", help="How to start the service, with {port} where its port goes.")
@options.target_url
@click.option("--disposable", is_flag=True, help="The service's data is throwaway, and its calls cost nothing.")
@click.option("--agents", is_flag=True, help="Also add the Stop hook, the MCP entry and a section of AGENTS.md.")
def command(start: str | None, target_url: str | None, disposable: bool, agents: bool) -> None:
    if start is not None and target_url is not None:
        raise click.UsageError("Give --start or --target-url, not both.")

    def announce(text: str) -> None:
        progress.follow(Progress(text=text.removesuffix(".")))
        if not is_terminal(sys.stderr):
            print_lines([(one_line(text, 1000), "dim")])

    try:
        with stoppable(), progress.shown():
            done = initialise(Path.cwd().resolve(), start, target_url, agents, disposable, announce)
    except Interrupted as stop:
        sys.exit(128 + stop.signal_number)
    print_lines(summary(done))
    config = done.folder and done.folder / "loopd.toml"
    outcome = _check(config) if done.tests == "ready" else None
    if done.needs_advice and outcome in (None, "green", "red"):
        _try_the_sandbox(config, with_suite=outcome is not None)
    print_lines(next_steps(done, outcome))


def _try_the_sandbox(config: Path | None, with_suite: bool) -> None:
    try:
        with stoppable(), progress.shown():
            progress.follow(Progress(text="Trying the service in the sandbox"))
            advice = sandbox_advice(*options.open_project(config), with_suite)
    except Interrupted as stop:
        sys.exit(128 + stop.signal_number)
    except (UserError, OverBudget, OSError):
        advice = "The service could not be tried in the sandbox. `loopd doctor` says why."
    print_lines([(one_line(line, 1000), "yellow") for line in advice.splitlines()])


def _check(config: Path | None) -> Outcome:
    """Run the adopted tests. The set-up has been written, so how they end does not change the exit code."""
    try:
        repo, settings = options.open_project(config)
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
