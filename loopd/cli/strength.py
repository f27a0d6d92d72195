"""`loopd strength`."""

from pathlib import Path

import click

from loopd.cli import options, output
from loopd.cli.running import showing_progress
from loopd.drafts.strength import strength
from loopd.reports import log
from loopd.results import Selection


@click.command("strength")
@click.option(
    "--seconds",
    type=click.FloatRange(0, min_open=True),
    default=120,
    metavar="N",
    help="Plant no fault after this long. Default: 120.",
)
@options.config
@options.as_json
def command(seconds: float, config: Path | None, as_json: bool) -> None:
    repo, settings = options.open_project(config)
    with showing_progress(settings):
        report = strength(repo, settings, Selection(), seconds, [log.event])
    output.finish(report, as_json)
