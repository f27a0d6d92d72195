"""Give each pass in the scratch worktree its limits. A patch runs inside them, or not at all."""

import os
import re
import shutil
import stat
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from loopd.config.load import Settings
from loopd.errors import CannotJudge
from loopd.limits import Limits, SeenAccess, TrialLimits
from loopd.redaction import has_a_secrets_name, is_secret_file
from loopd.repo.packages.install_commands import cache_folder
from loopd.system import sandbox
from loopd.targets.address import address_of
from loopd.targets.environment import Environment
from loopd.text import decode

if TYPE_CHECKING:
    from loopd.repo.scratch import Scratch

_REGISTRY_SETTINGS = (".npmrc", ".yarnrc", ".yarnrc.yml", ".pip", ".config/pip", ".config/uv", ".config/pypoetry")
_NO_SANDBOX, _NO_NETWORK_LIMIT = "there is no sandbox here", "the sandbox cannot limit the network here"
_UNFIT, _DEV_SERVER = "your own code does not work in the sandbox", "your dev server would run it"


class Untried(CannotJudge):
    """The patch was not run, since it could not be confined."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(f"No patch can be tried: {cause}.", remedy)
        self.cause = cause


class Sandbox:
    def __init__(self, settings: Settings, variables: Mapping[str, str]) -> None:
        self.settings, self.target, self.variables = settings, settings.config.target, variables
        self.accesses = SeenAccess()
        self.has_run_a_patch = False
        self.trial: TrialLimits | None = None
        self._fails_inside: Callable[[], bool] | None = None  # a check that unpatched code passes only outside
        self._needs: str | None = None

    @property
    def is_on(self) -> bool:
        """Tell whether code in the worktree is confined. If patches are barred, only the user's own runs there."""
        if self.target.sandbox == "off" or sandbox.why_unavailable():
            return False
        return self.trial is not None or not self.bars_patches

    @property
    def bars_patches(self) -> bool:
        return self._fails_inside is not None or (self.target.sandbox == "require" and bool(self.lack()))

    @property
    def serves_patches(self) -> bool:
        """Tell whether the service may run a patch, as far as the passes so far have shown."""
        return not self.bars_patches and not self.why_unserved()

    def lack(self) -> str | None:
        """Say what this system cannot enforce."""
        if why := sandbox.why_unavailable():
            return f"{_NO_SANDBOX}, since {why}"
        if self._entries("connect") is not None and not self.target.disposable and not sandbox.can_limit_the_network():
            return f"{_NO_NETWORK_LIMIT}, since seccomp takes no listener"
        return None

    def why_untried(self) -> Untried | None:
        """Say why no patch may run, with the lines that would let one. Finding those takes some passes."""
        if self._fails_inside and self._needs is None:
            from loopd.targets.missing_lines import explain  # noqa: PLC0415

            self._needs = explain(self, self._fails_inside)
            if not self._needs:  # it had failed by chance
                self._fails_inside = self._needs = None
        if self._needs:
            return Untried(_UNFIT, self._needs)
        if not self.bars_patches:
            return None
        line = 'sandbox = "auto"' if sandbox.why_unavailable() else 'connect = ["*"]'
        return Untried(self.lack() or "", f"To try patches all the same, put this in [target]: {line}")

    def why_unserved(self) -> Untried | None:
        """Say why the service may run no patch, though a command might."""
        if self.target.reload and self.target.sandbox != "off":
            remedy = 'To try patches there with no limits, put this in [target]: sandbox = "off"'
            return Untried(f"{_DEV_SERVER}, and loopd cannot confine that", remedy)
        return self.why_untried()

    def admit_patch(self) -> None:
        """Raise Untried unless a patch may run now."""
        if untried := self.why_untried():
            raise untried
        self.has_run_a_patch = True

    def works(self, check: Callable[[], bool], quick_check: Callable[[], bool] | None = None) -> bool:
        """Tell whether unpatched code passes a check. If it does so only outside the sandbox, patches are barred.

        Once a patch has run, it may be the cause of the failure, so nothing is tried outside.
        """
        if check():
            return True
        if self.has_run_a_patch or not self.is_on:
            return False
        self._fails_inside, works = quick_check or check, False
        try:
            works = check()
        finally:
            if not works:
                self._fails_inside = None
        return works

    @contextmanager
    def trying(self, trial: TrialLimits) -> Iterator[SeenAccess]:
        self.trial, self.accesses = trial, SeenAccess()
        try:
            yield self.accesses
        finally:
            self.trial, self.accesses = None, SeenAccess()

    def around(self, environment: Environment) -> Environment:
        """Confine an environment in the scratch worktree, if the sandbox is on. See `with_dependencies` too."""
        if not self.is_on:
            return environment
        temp = private_temp(environment.tree)
        temp.mkdir(mode=0o700, exist_ok=True)
        writable, connect = self._paths("writable"), self._entries("connect")
        self.make_writable()
        is_open = connect is None or self.target.disposable or not sandbox.can_limit_the_network()
        limits = Limits(
            writable=tuple(writable),
            readable=(*self._readable.readable, environment.tree.parent, *self._paths("readable")),
            listable=self._readable.listable,
            connect=None if is_open else tuple(map(self._address, connect or ())),
            withheld=self.secrets - set(self._entries("pass_env") or ()),
            enforced=self.trial is None or self.trial.enforced,
            watched=bool(self.trial and self.trial.watched),
            accesses=self.accesses,
        )
        java = f'{environment.variables.get("JAVA_TOOL_OPTIONS", "")} "-Djava.io.tmpdir={temp}"'.strip()
        confined = replace(environment, limits=limits.also_writing(temp, environment.tree))
        # The JVM ignores TMPDIR, and git stops at a config that it cannot read.
        confined = confined.with_variables(TMPDIR=str(temp), JAVA_TOOL_OPTIONS=java, GIT_CONFIG_GLOBAL=os.devnull)
        return confined.also_connecting(address_of(environment.url)) if environment.url else confined

    def make_writable(self) -> None:
        """Make what `writable` lacks, since only what exists can be allowed. A name with a suffix is a file's."""
        for path in self._paths("writable") if self.is_on and not self.trial else ():
            with suppress(OSError):
                if not path.exists():
                    (path.parent if path.suffix else path).mkdir(parents=True, exist_ok=True)
                    path.touch()

    def around_install(self, environment: Environment) -> Environment:
        """Confine `setup` or an install, if an earlier patch may have left code in the caches that it uses.

        They are run for the user's own commits alone, so they may fetch packages, with the user's settings for that.
        """
        if not self.has_run_a_patch or (confined := self.around(environment)).limits is None:
            return environment
        home = Path(self.variables.get("HOME", "/"))
        limits = confined.limits.also_writing(cache_folder(environment.tree))
        limits = limits.also_reading(*(home / name for name in _REGISTRY_SETTINGS))
        return replace(confined, limits=replace(limits, connect=None))

    @cached_property
    def secrets(self) -> frozenset[str]:
        """Name the variables that are withheld unless `pass_env` lists them."""
        names = {name for name in self.variables if has_a_secrets_name(name) and not name.startswith("LOOPD_")}
        for file in (file for folder in {self.settings.project, self.settings.root} for file in folder.glob(".env*")):
            if is_secret_file(file.name) and file.is_file():  # not a sample
                with suppress(OSError):
                    names -= set(re.findall(r"(?m)^\s*(?:export\s+)?(\w+)\s*=", decode(file.read_bytes())[0]))
        return frozenset(names - self.target.env.keys())

    @cached_property
    def _readable(self) -> Limits:
        from loopd.targets.readable import Readable  # noqa: PLC0415

        found = Readable(self.settings, self.variables)
        return Limits(readable=tuple(found.paths()), listable=tuple(found.listable))

    def _entries(self, key: str) -> list[str] | None:
        """Give a list of the config, with what the trial adds. Give None for a `connect` that allows everything."""
        entries = [
            *getattr(self.target, key),
            *(value for name, value in (self.trial or TrialLimits()).added if name == key),
        ]
        return None if key == "connect" and "*" in entries else entries

    def _paths(self, key: str) -> list[Path]:
        return [(self.settings.project / os.path.expanduser(path)).resolve() for path in self._entries(key) or ()]

    def _address(self, entry: str) -> str:
        return str(self.settings.project / os.path.expanduser(entry)) if "/" in entry and entry[0] != "@" else entry


def was_barred(reason: str) -> bool:
    """Tell whether a proposal gives the sandbox as the reason why it is untried."""
    return any(f"since {cause}" in reason for cause in (_NO_SANDBOX, _NO_NETWORK_LIMIT, _UNFIT, _DEV_SERVER))


def with_dependencies(environment: Environment, scratch: "Scratch", history: bool = True) -> Environment:
    """Allow what the worktree takes from outside: package caches, its links, generated modules and git's objects."""
    if environment.limits is None:
        return environment
    from loopd.targets import readable  # noqa: PLC0415

    repo, untracked = scratch.repo, scratch.untracked
    modules = readable.generated_modules(repo.root, untracked.modes)
    linked = [(repo.root / link).resolve() for link in untracked.links]
    git, variables = readable.of_git(repo.common_dir, scratch.git_dir, scratch.root.with_name(".git-stand-in"))
    limits = environment.limits.also_reading(*modules, *linked, *(git if history else ()))
    limits = replace(limits, listable=(*limits.listable, *{module.parent for module in modules}))
    limits = replace(limits, writable=(*limits.writable, *scratch.writable()))
    return replace(environment, limits=limits).with_variables(**variables)


def private_temp(worktree: Path) -> Path:
    """Name the sandbox's TMPDIR. The name is short, since the path of a socket in it may have only 100 bytes."""
    return worktree.with_name("temp" if worktree.name == "tmp" else "tmp")


def remove_private_temp(worktree: Path) -> None:
    temp = private_temp(worktree)
    for parent, folders, _ in os.walk(temp):  # some tools leave folders that are read-only
        for folder in (Path(parent, name) for name in folders):
            if not folder.is_symlink():
                with suppress(OSError):
                    folder.chmod(stat.S_IRWXU)
    shutil.rmtree(temp, ignore_errors=True)
