"""`loopd draft`."""

from pathlib import Path

import click

from loopd.cli import options, output
from loopd.cli.running import showing_progress
from loopd.drafts.consent import given_route
from loopd.drafts.drafting import draft
from loopd.drafts.sentence import draft_from
from loopd.errors import OverBudget, UserError
from loopd.reports import log
from loopd.run.context import open_context


@click.command("draft")
@click.argument("sentence", required=False)
@click.option(
    "--route", "routes", multiple=True, metavar="ROUTE", help='A route that is safe to call, such as "GET /orders".'
)
@options.target_url
@options.config
@options.as_json
def command(
    sentence: str | None, routes: tuple[str, ...], target_url: str | None, config: Path | None, as_json: bool
) -> None:
    given = [given_route(each) for each in routes]
    repo, settings = options.open_project(config, target_url)
    try:
        with showing_progress(settings), open_context(repo, settings, [log.event]) as context:
            report = draft(context, given) if sentence is None else draft_from(sentence, context, given)
    except OverBudget as limit:
        raise UserError(
            f"Drafting ran out of its budget: {limit}", "Raise it in [budget]. Nothing was written."
        ) from None
    output.finish(report, as_json)
