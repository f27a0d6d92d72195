"""`loopd diff`."""

from dataclasses import replace
from pathlib import Path

import click

from loopd import extra_requests
from loopd.cli import options, output
from loopd.cli.running import showing_progress
from loopd.errors import UserError
from loopd.reports import log
from loopd.reports.values import DiffReport
from loopd.run.diff import DiffOptions, diff


@click.command("diff")
@click.argument("ref", required=False)
@click.option(
    "--request",
    "requests",
    multiple=True,
    metavar="TEXT",
    help='Send this too, as in "GET /path?x=1" or \'POST /orders {"qty": 2}\'. May be repeated.',
)
@click.option("--ask", is_flag=True, help="Have the first provider read the change, and choose requests to send.")
@click.option("--keep", type=click.Choice(["old", "new"]), help="Draft invariants that pin that version's replies.")
@click.option(
    "--seconds",
    type=click.FloatRange(0, min_open=True),
    metavar="N",
    help="Give a partial result after this long. Default: budget.seconds.",
)
@options.config
@options.as_json
def command(
    ref: str | None,
    requests: tuple[str, ...],
    ask: bool,
    keep: str | None,
    seconds: float | None,
    config: Path | None,
    as_json: bool,
) -> None:
    try:
        report = _diff(DiffOptions(ref, extra_requests.from_json(list(requests)), ask), keep, seconds, config)
    except extra_requests.BadRequest as error:
        raise UserError(f"In --request, {error}.", "Nothing was sent.") from None
    except (UserError, click.ClickException):
        raise
    except Exception as error:  # Python would exit with 1, which means that a reply changed
        raise UserError(f"loopd met a bug of its own: {error!r}", "Please report it.") from error
    output.add_job_summary(report)
    output.finish(report, as_json)


def _diff(chosen: DiffOptions, keep: str | None, seconds: float | None, config: Path | None) -> DiffReport:
    repo, settings = options.open_project(config)
    if seconds:
        budget = settings.config.budget.model_copy(update={"seconds": seconds})
        settings = replace(settings, config=settings.config.model_copy(update={"budget": budget}))
    if keep:
        from loopd.drafts.pinning import Pinner  # noqa: PLC0415

        chosen = replace(chosen, keep=Pinner(settings, keep).keep)
    with showing_progress(settings):
        return diff(repo, settings, chosen, [log.event])
