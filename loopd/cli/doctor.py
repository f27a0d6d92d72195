"""`loopd doctor`."""

import sys
from pathlib import Path

import click

from loopd.cli import options, output
from loopd.onboarding import doctor
from loopd.reports import progress, terminal
from loopd.reports.console import print_lines
from loopd.state.events import Progress
from loopd.system.process import stoppable


@click.command("doctor")
@options.target_url
@options.config
@options.as_json
def command(target_url: str | None, config: Path | None, as_json: bool) -> None:
    with stoppable(), progress.shown():
        progress.follow(Progress(text="Trying the set-up"))
        report = doctor.examine(
            lambda: options.open_project(config, target_url),
            lambda check: print_lines(terminal.doctor_check(check), sys.stderr if as_json else sys.stdout),
        )
    output.finish(report, as_json)
