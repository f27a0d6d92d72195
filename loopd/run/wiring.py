"""Make the objects of a run from its settings."""

import os
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from loopd.config.load import Settings
from loopd.errors import UserError, WillNotStart
from loopd.fixers.llm import presets
from loopd.limits import Limits
from loopd.redaction import Redactor, secret_values
from loopd.repo.carry import Carrier
from loopd.repo.committer import Committer
from loopd.repo.git import Repo
from loopd.repo.scratch import Scratch
from loopd.repo.workspace import Workspace
from loopd.results import Selection, Suite
from loopd.run import env_files
from loopd.state.events import Emit, Progress
from loopd.state.notes import NoteFolder, open_ledger
from loopd.state.store import Journal
from loopd.suites.kinds import make_suite
from loopd.system.orphans import RUN_TAG
from loopd.targets.deployed import Deployed
from loopd.targets.environment import Environment
from loopd.targets.isolation import Isolation
from loopd.targets.reloading import Reloading
from loopd.targets.remote import Remote
from loopd.targets.shell import Shell, child_environment, database_server, expand
from loopd.targets.started import Started
from loopd.targets.target import Target

NEAR_ENTRIES = 2000  # names that every run looks at for env files, which takes about 2 ms
ALL_ENTRIES = 1_000_000


def new_run_id() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{os.urandom(2).hex()}"


def withheld(settings: Settings) -> frozenset[str]:
    """Name the variables that the service and the suite do not get."""
    return presets.key_names(settings.config) - set(settings.config.target.pass_env)


def redactor_for(settings: Settings) -> Redactor:
    config = settings.config
    keys = [
        source.get(name, "") for name in presets.key_names(config) for source in (settings.environ, settings.dotenv)
    ]
    named = " ".join([*config.target.headers.values(), config.watch.webhook or ""])
    keys += [value for name, value in {**settings.dotenv, **settings.environ}.items() if f"${{{name}}}" in named]
    written = secret_values({**config.target.headers, **config.target.env}, {})
    known = [*secret_values(settings.environ, settings.dotenv), *_database_passwords(settings)]
    known += [value for value in (*keys, *written) if len(value) >= 8 and "{" not in value]
    folders, target = (settings.project, settings.root), config.target
    commands = filter(None, (target.start, target.build, target.prepare, config.commands.before, config.suite.command))
    near = [*env_files.named_in(commands, settings.project), *env_files.find(folders, NEAR_ENTRIES)]
    return Redactor(
        [*known, *env_files.secrets_in(near)], more=lambda: env_files.secrets_in(env_files.find(folders, ALL_ENTRIES))
    )


def _database_passwords(settings: Settings) -> list[str]:
    try:
        server = database_server(settings)
    except UserError:  # the first pass reports it
        return []
    if server is None:
        return []
    # One that is also a name in the URL, as in postgres:postgres, is no secret, and would be struck out of the code.
    return [password for password in server.passwords if password not in server.public]


def make_shell(settings: Settings, run_id: str, ledger: NoteFolder) -> Shell:
    return Shell(settings, child_environment(settings, withheld(settings)), run_id, ledger)


def make_workspace(repo: Repo, settings: Settings, shell: Shell, emit: Emit) -> Workspace:
    target = settings.config.target

    def setup(worktree: Path) -> None:
        if target.setup:
            emit(Progress(text="Running target.setup"))
            environment = replace(shell.plain_environment(worktree), users_tree=repo.root)
            environment = shell.sandbox.around_install(environment)
            if not (done := shell.run(target.setup, environment)).ok:
                raise WillNotStart(shell.failure("target.setup", done), "Try it by hand in a fresh clone.")

    def confine(worktree: Path, variables: Mapping[str, str]) -> tuple[Mapping[str, str], Limits | None]:
        environment = shell.sandbox.around_install(Environment(worktree, worktree, variables, {}))
        return environment.variables, environment.limits

    def scratch() -> Scratch:
        return Scratch(repo, Carrier(settings, withheld(settings), confine), setup)

    return Workspace(repo, shell.run_id, scratch, committed_only=bool(target.deploy))


def make_target(
    repo: Repo,
    settings: Settings,
    workspace: Workspace,
    shell: Shell,
    ledger: NoteFolder,
    journal: Journal | None = None,
) -> Target:
    config = settings.config.target
    headers = {name: expand(text, settings, f"target.headers.{name}") for name, text in config.headers.items()}
    isolation = Isolation(settings, repo, workspace, shell, journal)
    if config.start:
        return Started(config, headers, repo, isolation, shell, ledger)
    if not config.url:
        raise UserError(
            "There is no target to check.",
            "Give --target-url, or set target.start or target.url in loopd.toml. `loopd init` writes one.",
        )
    if config.deploy:
        return Deployed(config, headers, repo, workspace.scratch, isolation, shell, ledger)
    if config.reload:
        return Reloading(config, headers, repo, lambda: workspace.latest.commit, isolation, shell, ledger)
    return Remote(config, headers, repo, isolation, shell)


def make_committer(repo: Repo, settings: Settings, workspace: Workspace, shell: Shell) -> Committer:
    return Committer(repo, workspace.scratch, shell.env, settings.config.loop.git_timeout)


def open_suite(settings: Settings, selection: Selection, shell: Shell) -> Suite:
    """Make the suite, which the caller closes."""
    env = {**shell.env, RUN_TAG: shell.run_id}
    return make_suite(settings.config.suite, selection, settings.project, settings.root, env)


def warm_suite(repo: Repo, settings: Settings, selection: Selection) -> Suite:
    """Make a suite that serves many runs."""
    return open_suite(settings, selection, make_shell(settings, new_run_id(), open_ledger(repo.home)))
