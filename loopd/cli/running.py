"""What the commands that make a run share."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import click

from loopd.cli import options, output
from loopd.config.load import Settings
from loopd.errors import Interrupted
from loopd.repo.git import Repo
from loopd.reports import log, progress
from loopd.run.request import Request
from loopd.run.secrets import redactor_for
from loopd.run.session import execute
from loopd.state.record import Record
from loopd.system.process import stoppable


def perform(request: Request, repo: Repo, settings: Settings, log_format: str) -> Record:
    log.configure(log_format, redactor_for(settings))
    with stoppable(), progress.shown():
        return execute(request, repo, settings, [log.event])


@contextmanager
def showing_progress(settings: Settings) -> Iterator[None]:
    """Set the log up for a command that makes no run, and let a stop signal end it cleanly."""
    log.configure("text", redactor_for(settings))
    try:
        with stoppable(), progress.shown(in_a_pipe_too=True):
            yield
    except Interrupted as stop:
        sys.exit(128 + stop.signal_number)


def about_a_run(name: Literal["apply", "revert"]) -> click.Command:
    """Make a command that acts on an earlier run's patches."""

    @click.command(name)
    @click.argument("run")
    @options.target_url
    @options.config
    @options.as_json
    @options.log_format
    def command(run: str, target_url: str | None, config: Path | None, as_json: bool, log_format: str) -> None:
        repo, settings = options.open_project(config, target_url)
        output.finish(perform(Request(name, subject=run), repo, settings, log_format), as_json, log_format)

    return command
