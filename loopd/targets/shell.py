"""Run the user's commands, with the variables that the config gives them."""

import json
import os
import re
import sys
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from loopd.config.load import DISPOSABLE, Settings
from loopd.errors import UserError
from loopd.repo.git import without_git_variables
from loopd.state.notes import NoteFolder
from loopd.system import orphans, process
from loopd.targets.database_url import DatabaseUrl
from loopd.targets.environment import Environment, moved
from loopd.targets.sandboxing import Sandbox
from loopd.text import last_lines, no_break_warning

NOT_FOUND = 127  # a shell's exit status for an unknown command


def child_environment(settings: Settings, withheld: Collection[str]) -> dict[str, str]:
    env = {name: value for name, value in without_git_variables(settings.environ).items() if name not in withheld}
    # Cron activates no venv, yet `python` in a command should mean the project's, or failing all else ours.
    venvs = [folder / name for folder in (settings.project, settings.root) for name in (".venv", "venv")]
    first = [str(venv / "bin") for venv in venvs if (venv / "pyvenv.cfg").exists()][:1]
    env["PATH"] = os.pathsep.join([*first, env["PATH"], str(Path(sys.executable).parent)])
    spared = env.get("no_proxy") or env.get("NO_PROXY")
    # Most clients honour a star only when it stands alone.
    if spared != "*" and any(name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in env):
        env["no_proxy"] = env["NO_PROXY"] = ",".join(filter(None, (spared, "127.0.0.1,localhost,::1")))
    return env | _for_drafts(settings)


def _for_drafts(settings: Settings) -> dict[str, str]:
    """Give what drafted invariants read, so that their files hold no credential and no leave to write."""
    names = [f"LOOPD_{who}{what}" for who in ("", "ADMIN_") for what in ("USERNAME", "PASSWORD", "TOKEN")]
    variables = {name: settings.variable(name) for name in names}
    variables["LOOPD_LOGIN_COMMAND"] = settings.config.target.login_command
    variables[DISPOSABLE] = "1" if settings.takes_writes else None
    if headers := settings.config.target.headers:
        with suppress(UserError):  # making the target reports it
            variables["LOOPD_HEADERS"] = json.dumps(
                {name: expand(text, settings, name) for name, text in headers.items()}
            )
    return {name: value for name, value in variables.items() if value}


def expand(text: str, settings: Settings, key: str) -> str:
    """Fill in each ${NAME} from the environment or .env."""

    def value(match: re.Match[str]) -> str:
        if found := settings.variable(match[1]):
            return found
        raise UserError(f"{key} needs the variable {match[1]}, which is not set.", "Set it in the environment or .env.")

    return re.sub(r"\$\{(\w+)\}", value, text)


def database_server(settings: Settings) -> DatabaseUrl | None:
    written = settings.config.data.postgres
    return DatabaseUrl.parse(expand(written, settings, "data.postgres")) if written else None


def run_name(run_id: str) -> str:
    return f"loopd-{run_id}"


class Shell:
    """Runs the commands that the config names."""

    def __init__(self, settings: Settings, env: Mapping[str, str], run_id: str, ledger: NoteFolder) -> None:
        self.settings = settings
        self.project = settings.from_root()
        self.ledger = ledger
        self.run_id = run_id
        self.seconds = settings.config.commands.timeout
        self.configured = {
            name: expand(value.replace("{run}", run_name(run_id)), settings, f"target.env.{name}")
            for name, value in settings.config.target.env.items()
        }
        self.env = {**env, **self.configured, "LOOPD_RUN_ID": run_id}
        self.sandbox = Sandbox(settings, self.env)

    def environment(self, tree: Path, url: str | None = None, **placeholders: str) -> Environment:
        """Describe a pass in this tree. The scratch worktree may hold a patch, so a pass there is sandboxed."""
        environment = self.unconfined_environment(tree, url, **placeholders)
        return environment if tree == self.settings.root else self.sandbox.around(environment)

    def unconfined_environment(self, tree: Path, url: str | None = None, **placeholders: str) -> Environment:
        """Describe a pass of the user's own code in this tree."""
        environment, root = self.plain_environment(tree, url, **placeholders), self.settings.root
        if tree == root:
            return environment
        names = self.configured.keys() - {"PYTHONPATH"}
        aimed = environment.with_variables(**{name: moved(environment.variables[name], root, tree) for name in names})
        return replace(aimed, users_tree=root)

    def plain_environment(self, tree: Path, url: str | None = None, **placeholders: str) -> Environment:
        """Describe a command that runs as it would by hand. The placeholders are filled into target.env too."""
        variables = dict(self.env)
        for name in self.configured:
            for placeholder, value in placeholders.items():
                variables[name] = variables[name].replace(f"{{{placeholder}}}", value)
        placeholders = {"run": run_name(self.run_id), **placeholders}
        return Environment(tree, tree / self.project, variables, placeholders, url or "")

    def run(self, command: str, environment: Environment) -> process.Finished:
        command, variables = environment.invocation(command, environment.client_variables)
        try:
            return process.run(
                process.shell(command),
                cwd=environment.folder,
                env=variables,
                limits=environment.limits,
                seconds=self.seconds,
                started=lambda pid: self.ledger.put("command", orphans.identity(pid)),
            )
        finally:
            self.ledger.drop("command")

    def failure(self, key: str, done: process.Finished) -> str:
        how = f"timed out after {self.seconds:g} s (commands.timeout)" if done.timed_out else f"exited {done.code}"
        warning = no_break_warning(done.text) if done.code == NOT_FOUND else ""
        return f"{key} {how}" + (f":\n{last_lines(done.text)}" if done.text else "") + warning
