"""Decide what a command may reach. It is what patched code may, with its own login and the whole network."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from loopd.config.load import Settings
from loopd.errors import UserError
from loopd.fixers.command.checkout import Checkout
from loopd.fixers.command.presets import Command, key_names
from loopd.fixers.llm import presets
from loopd.limits import Limits
from loopd.redaction import Redactor, has_a_secrets_name
from loopd.repo.git import Repo
from loopd.repo.scratch import user_folder
from loopd.state.store import Store
from loopd.system import sandbox
from loopd.targets.readable import Readable, without
from loopd.targets.shell import child_environment
from loopd.trace.redirect import redirect

_DATA_STORE = re.compile(r"(?!https?:)[\w+:]+://")  # any URL but a web server's
_HOMES = ("XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_RUNTIME_DIR")


def why_unconfined(command: Command) -> str:
    """Say why the command may not run on this system, or give nothing if it may."""
    if command.table.sandbox == "off" or not (why := sandbox.why_unavailable()):
        return ""
    return (
        f"It was not started: there is no sandbox here, since {why}, so it could write to your tree and read hidden "
        f'invariants. To run it all the same, put this in [providers.{command.name}]: sandbox = "off"'
    )


class Confinement:
    """The variables and limits of one start of a command. It has a TMPDIR and a HOME of its own in `folder`."""

    def __init__(
        self, command: Command, folder: Path, checkout: Checkout, repo: Repo, settings: Settings, redactor: Redactor
    ) -> None:
        self._command, self._settings = command, settings
        self._users_home = Path(settings.environ.get("HOME") or Path.home())
        self.home, self.temp = folder / "home", folder / "tmp"
        self.home.mkdir()
        self.temp.mkdir()
        self._login_links: dict[Path, Path] = {}
        variables = self._variables(redactor)
        self.variables = redirect(variables, settings.root, checkout.root) | {
            "TMPDIR": str(self.temp),
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        self.limits = None
        if command.table.sandbox != "off":
            self.limits = self._limits(checkout, repo, variables).also_reading(folder)
            self._furnish_home(self.limits)

    def keep_login(self) -> None:
        """Put back a login that the program renewed by replacing its link. The old one may no longer work."""
        for link, original in self._login_links.items():
            with suppress(OSError), open(os.open(link, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as stream:
                if link.parent.resolve() == link.parent and (renewed := stream.read(1 << 20)):
                    original.write_bytes(renewed)

    def _variables(self, redactor: Redactor) -> dict[str, str]:
        """Withhold every secret but its own, and all that the project's config and .env say about the service."""
        command, settings = self._command, self._settings
        withheld = {*presets.key_names(settings.config), *settings.dotenv, *settings.config.target.env, "TARGET_URL"}

        def is_given(name: str, value: str) -> bool:
            if name in ("PATH", "HOME") or name.lower().endswith("_proxy"):
                return True
            is_secret = has_a_secrets_name(name) or redactor.text(value) != value
            return not (is_secret or name in withheld or name.startswith("LOOPD_") or _DATA_STORE.match(value))

        variables = {name: value for name, value in child_environment(settings, ()).items() if is_given(name, value)}
        # A preset's key in .env is the app's own, and would take the place of the user's login.
        exported = (*command.preset.keys, *(each.url_variable for each in presets.PRESETS.values()))
        own = {name: settings.environ.get(name) for name in exported if command.preset.keys}
        own |= {name: settings.variable(name) for name in key_names(command.table)}
        return {**variables, **command.preset.variables, **{name: value for name, value in own.items() if value}}

    def _limits(self, checkout: Checkout, repo: Repo, variables: Mapping[str, str]) -> Limits:
        settings, table = self._settings, self._command.table
        listed = (line.removeprefix("worktree ") for line in repo.line("worktree", "list", "--porcelain").split("\n"))
        trees = {repo.root, *(Path(line).resolve() for line in listed if os.path.isabs(line))}
        records = Store.of(repo.home, settings).folder.resolve()
        secret = {repo.common_dir, repo.git_dir, user_folder(), records, self.home.parent, *checkout.withheld}
        secret |= {folder / ".git" for path in checkout.withheld for folder in path.parents}  # as of a submodule

        def allowed(paths: Iterable[Path]) -> tuple[Path, ...]:
            outside = (path.resolve() for path in paths if secret.isdisjoint(path.resolve().parents))
            return tuple(part for path in outside for part in without(path, secret | trees))

        writable = self._paths(table.writable)
        for path in writable:
            if any(path.resolve().is_relative_to(tree) for tree in trees):
                raise UserError(
                    f"writable in [providers.{self._command.name}] names {path}, which is in your tree.", "Remove it."
                )
        toolchain = Readable(settings, variables, self._command.line)
        credentials, settings_file = self._login()
        readable = (*toolchain.paths(), *checkout.links.values(), *self._paths(table.readable), *settings_file)
        return Limits(
            writable=(self.temp, self.home, checkout.root, *allowed([*writable, *credentials])),
            readable=allowed(readable),
        )

    def _paths(self, entries: Iterable[str]) -> list[Path]:
        return [self._settings.project / os.path.expanduser(entry) for entry in entries]

    def _login(self) -> tuple[list[Path], list[Path]]:
        """Link a preset's login and settings into its HOME, and give the two."""
        if not (login := self._command.preset.login):
            return [], []
        elsewhere = self.variables.pop(login.variable, "")
        theirs = Path(elsewhere or self._users_home / login.folder).absolute()
        with suppress(OSError, ValueError):
            state = json.loads(((theirs if elsewhere else theirs.parent) / login.state).read_bytes())
            (self.home / login.state).write_text(
                json.dumps({key: state[key] for key in login.state_keys if key in state})
            )
        (ours := self.home / login.folder).mkdir()
        for name in (login.credentials, login.settings):
            if (theirs / name).is_file():
                (ours / name).symlink_to(theirs / name)
        if (theirs / login.credentials).is_file():
            self._login_links[ours / login.credentials] = theirs / login.credentials
        return [theirs / login.credentials], [theirs / login.settings]

    def _furnish_home(self, limits: Limits) -> None:
        """Link what it may reach of the user's HOME into its own, since programs stop at a HOME they cannot use."""
        table = self._command.table
        named = [*self._paths((*table.writable, *table.readable)), *limits.writable, *limits.readable]
        for path in sorted(named):
            if self._users_home in path.parents and path.exists() and not path.is_relative_to(self.home.parent):
                link = self.home / path.relative_to(self._users_home)
                with suppress(OSError):
                    if link.parent.resolve() == link.parent:
                        link.parent.mkdir(parents=True, exist_ok=True)
                        link.symlink_to(path)
        self.variables = {name: value for name, value in self.variables.items() if name not in _HOMES}
        self.variables["HOME"] = str(self.home)
