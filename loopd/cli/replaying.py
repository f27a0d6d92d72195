"""`apply` and `revert` differ only in their name."""

from pathlib import Path
from typing import Literal

import click

from loopd.cli import options


def command(name: Literal["apply", "revert"], summary: str) -> click.Command:
    @click.command(name, help=summary)
    @click.argument("run")
    @options.target_url
    @options.config
    @options.as_json
    @options.log_format
    def replay(run: str, target_url: str | None, config: Path | None, as_json: bool, log_format: str) -> None:
        from loopd.cli import output
        from loopd.run.request import Request

        repo, settings = options.open_project(config, target_url)
        output.conclude(output.perform(Request(name, subject=run), repo, settings, log_format), as_json, log_format)

    return replay
