"""`loopd draft`."""

from pathlib import Path

import click

from loopd.cli import options, output
from loopd.cli.running import showing_progress
from loopd.drafts.asking import draft_and_ask
from loopd.drafts.consent import given_route
from loopd.drafts.drafting import draft
from loopd.drafts.sentence import draft_from
from loopd.drafts.updating import update_drafts
from loopd.errors import OverBudget, UserError
from loopd.reports import log
from loopd.reports.values import CommandResult
from loopd.run.context import open_context


@click.command("draft")
@click.argument("sentence", required=False)
@click.option(
    "--route", "routes", multiple=True, metavar="ROUTE", help='A route that is safe to call, such as "GET /orders".'
)
@click.option("--ask", is_flag=True, help="Then have a provider explore the service, and write the rest.")
@click.option("--update", is_flag=True, help="Rewrite the drafts that fail now, for a change that was meant.")
@options.target_url
@options.config
@options.as_json
def command(
    sentence: str | None,
    routes: tuple[str, ...],
    ask: bool,
    update: bool,
    target_url: str | None,
    config: Path | None,
    as_json: bool,
) -> None:
    if ask + update + (sentence is not None) > 1:
        raise click.UsageError("Give only one of SENTENCE, --ask and --update.")
    given = [given_route(each) for each in routes]
    repo, settings = options.open_project(config, target_url)
    try:
        with showing_progress(settings), open_context(repo, settings, [log.event]) as context:
            report: CommandResult
            if sentence is not None:
                report = draft_from(sentence, context, given)
            else:
                report = (update_drafts if update else draft_and_ask if ask else draft)(context, given)
    except OverBudget as limit:
        raise UserError(f"Drafting ran out of its budget: {limit}", "Raise it in [budget].") from None
    output.finish(report, as_json)
