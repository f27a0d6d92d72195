"""`loopd draft`."""

import sys
from pathlib import Path

import click

from loopd.cli import options, output
from loopd.drafts.drafting import draft
from loopd.errors import Interrupted, OverBudget, UserError
from loopd.reports import log
from loopd.run.parts import open_parts
from loopd.run.wiring import redactor_for
from loopd.state.events import Progress
from loopd.system.process import stoppable


@click.command("draft")
@options.target_url
@options.config
@options.as_json
def command(target_url: str | None, config: Path | None, as_json: bool) -> None:
    repo, settings = options.open_project(config, target_url)
    log.configure("text", redactor_for(settings))
    try:
        with stoppable(), open_parts(repo, settings, [log.event]) as parts:
            report = draft(parts)
    except Interrupted as stop:
        sys.exit(128 + stop.signal_number)
    except OverBudget as limit:
        raise UserError(
            f"Drafting ran out of its budget: {limit}", "Raise it in [budget]. Nothing was written."
        ) from None
    finally:
        log.event(Progress(text=""))  # on a terminal, this clears the line
    if as_json:
        output.print_json(report.as_json())
    else:
        log.print_lines(report.lines())
