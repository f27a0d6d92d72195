"""Flags that several commands share, and what they turn into."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from loopd.config.load import Settings, load
from loopd.errors import UserError
from loopd.repo.git import Repo
from loopd.results import Selection

F = TypeVar("F", bound=Callable[..., Any])

config = click.option(
    "--config", type=click.Path(dir_okay=False, path_type=Path), help="The config file. Default: the nearest one."
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object, and nothing else, on stdout.")
log_format = click.option(
    "--log-format",
    type=click.Choice(["text", "json"]),
    default="text",
    envvar="LOOP_LOG_FORMAT",
    help="With json, stderr has one structured event a line.",
)
target_url = click.option("--target-url", metavar="URL", help="A running service, instead of the config's target.")


def verifying(command: F) -> F:
    """The flags of `run` and `check`."""
    flags = (
        click.argument("paths", nargs=-1, type=click.Path()),
        target_url,
        config,
        click.option("-k", "keyword", metavar="EXPRESSION", help="Only invariants whose names match, as in pytest."),
        click.option("--tier", metavar="NAME", help="Only invariants of this tier."),
        click.option("--changed", is_flag=True, help="Only invariants that the changed files can affect."),
        click.option("--since", metavar="REF", help="A commit at which the invariants held, to bisect from."),
        click.option("--accept", is_flag=True, help="Accept that invariants were removed, skipped or edited."),
        as_json,
        log_format,
    )
    for flag in reversed(flags):
        command = flag(command)
    return command


def open_project(
    config: Path | None, target_url: str | None = None, max_iterations: int | None = None
) -> tuple[Repo, Settings]:
    cwd = Path.cwd()
    try:
        repo = Repo.around(cwd)
    except UserError:
        # From cron, a path to the config is enough to say which repo is meant.
        if config is None or not config.is_file():
            raise
        repo = Repo.around(cwd := config.resolve().parent)
    return repo, load(cwd, repo.root, config, target_url, max_iterations)


def commit_named(repo: Repo, name: str | None) -> str | None:
    commit = repo.resolve(name) if name else None
    if name and not commit:
        raise UserError(
            f"--since {name} names no commit here.", "Check it. A shallow clone needs `git fetch --unshallow`."
        )
    return commit


def selection(repo: Repo, settings: Settings, flags: dict[str, Any], since: str | None) -> Selection:
    def from_project(path: str) -> str:
        file, separator, test = path.partition("::")
        return os.path.relpath(os.path.realpath(file), settings.project) + separator + test

    changed = None
    if flags["changed"]:
        changed = tuple(os.path.relpath(repo.root / file, settings.project) for file in repo.changed_since(since))
    return Selection(tuple(map(from_project, flags["paths"])), flags["keyword"], flags["tier"], changed)
