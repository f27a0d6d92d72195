"""`loopd check`."""

from typing import Any

import click

from loopd.cli import options, output
from loopd.cli.running import perform
from loopd.errors import UserError
from loopd.reports import github, junit
from loopd.run.request import Request


@click.command("check")
@options.verifying
@click.option("--junit", type=click.Path(dir_okay=False), metavar="FILE", help="Write the verdicts as JUnit XML.")
@click.option("--explain", is_flag=True, help="Find the culprit, and build each failure's bundle.")
@click.option("--github", is_flag=True, help="For GitHub Actions: write the job summary, and annotate the code.")
def command(**flags: Any) -> None:
    repo, settings = options.open_project(flags["config"], flags["target_url"])

    since = options.commit_named(repo, flags["since"])
    selection = options.selection(repo, settings, flags, since)
    request = Request("check", selection, since=since, explain=flags["explain"], accept=flags["accept"])
    record = perform(request, repo, settings, flags["log_format"])
    if flags["github"]:
        for annotation in github.annotations(record):
            output.note(annotation)
        output.add_job_summary(record)
    if flags["junit"]:
        try:
            junit.write(record, flags["junit"])
        except OSError as error:
            raise UserError(f"Cannot write {flags['junit']}: {error.strerror}.", "Give --junit another path.") from None
    output.finish(record, flags["as_json"], flags["log_format"])
