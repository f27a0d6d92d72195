"""`loopd doctor`."""

import sys
from pathlib import Path

import click

from loopd.cli import options, output
from loopd.onboarding import doctor
from loopd.reports.log import print_lines
from loopd.system.process import stoppable


@click.command("doctor")
@options.target_url
@options.config
@options.as_json
def command(target_url: str | None, config: Path | None, as_json: bool) -> None:
    with stoppable():
        report = doctor.examine(
            lambda: options.open_project(config, target_url),
            lambda check: print_lines(check.lines(), sys.stderr if as_json else sys.stdout),
        )
    if as_json:
        output.print_json(report.as_json())
    else:
        print_lines([report.conclusion()])
    sys.exit(report.exit_code)
