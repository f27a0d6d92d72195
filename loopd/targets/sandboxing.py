"""Decide whether the passes of a run are sandboxed. Only unpatched code can show that they must not be."""

import os
import shutil
import stat
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from loopd.config.load import Settings
from loopd.errors import UserError
from loopd.system import sandbox
from loopd.targets.environment import Environment


class Sandbox:
    def __init__(self, settings: Settings) -> None:
        target = settings.config.target
        self.mode = target.sandbox
        self.writable = [(settings.project / os.path.expanduser(path)).resolve() for path in target.writable]
        self.left_because: str | None = None

    @property
    def is_on(self) -> bool:
        return self.mode != "off" and self.left_because is None and not sandbox.why_unavailable()

    def insist(self) -> None:
        """Raise if the config requires a sandbox and the system has none."""
        if self.mode == "require" and (why := sandbox.why_unavailable()):
            raise UserError(
                f'target.sandbox is "require", but there is no sandbox here: {why}.',
                'Run loopd on Linux 5.13 or later with Landlock enabled, or set target.sandbox = "auto".',
            )

    def warning(self) -> str | None:
        """Say why patched code runs outside the sandbox, unless it does not, or the user asked for that."""
        if self.left_because is not None:
            return (
                "Patched code runs without the sandbox. To keep it on, list the places that the service writes to in "
                f"target.writable.\n{self.left_because}"
            )
        if self.mode == "auto" and (why := sandbox.why_unavailable()):
            return f"Patched code runs without a sandbox, since {why}."
        return None

    def around(self, environment: Environment) -> Environment:
        """Confine an environment in the scratch worktree, if the sandbox is on."""
        self.insist()
        if not self.is_on:
            return environment
        temp = private_temp(environment.tree)
        temp.mkdir(mode=0o700, exist_ok=True)
        for path in self.writable:
            with suppress(OSError):  # it may be a file. Only what exists can be allowed
                path.mkdir(parents=True)
        confined = replace(environment, writable=(temp, environment.tree, *self.writable))
        return confined.with_variables(TMPDIR=str(temp))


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
