"""The environment of a pass: where its service, suite and commands run, and what they are told."""

import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from loopd.limits import Limits
from loopd.trace.redirect import BOOT, redirect


@dataclass(frozen=True)
class Environment:
    tree: Path  # holds the code: the user's own tree, or the scratch worktree
    folder: Path  # the project's folder in that tree
    variables: Mapping[str, str]  # complete, and without provider keys
    placeholders: Mapping[str, str]  # what {name} stands for in a command
    url: str = ""
    users_tree: Path | None = None  # given if commands must be kept from running the code that is there
    limits: Limits | None = None  # None if it is not sandboxed
    command_variables: Mapping[str, str] = field(default_factory=dict)  # for the service and commands, not the suite

    @property
    def client_variables(self) -> dict[str, str]:
        """The suite and the commands are told the service's address too."""
        return {**self.variables, "TARGET_URL": self.url} if self.url else dict(self.variables)

    def with_variables(self, **variables: str) -> Self:
        return replace(self, variables={**self.variables, **variables})

    def with_placeholders(self, **placeholders: str) -> Self:
        return replace(self, placeholders={**self.placeholders, **placeholders})

    def also_writing(self, *paths: Path) -> Self:
        return replace(self, limits=self.limits and self.limits.also_writing(*paths))

    def also_reading(self, *paths: Path) -> Self:
        return replace(self, limits=self.limits and self.limits.also_reading(*paths))

    def also_connecting(self, *addresses: str) -> Self:
        """Allow each HOST:PORT, Unix socket or folder of sockets."""
        return replace(self, limits=self.limits and self.limits.also_connecting(*addresses))

    def invocation(self, command: str, variables: Mapping[str, str]) -> tuple[str, dict[str, str]]:
        """Fill in a command, and point it and its variables at this tree, or it might run unpatched code."""
        command, variables = fill(command, self.placeholders), {**variables, **self.command_variables}
        if self.users_tree is None:
            return command, dict(variables)
        command = moved(command, self.users_tree, self.tree)
        command = re.sub(r"\bPYTHONPATH=", lambda _: f"PYTHONPATH={shlex.quote(str(BOOT))}:", command)
        return command, redirect(variables, self.users_tree, self.tree)


def moved(text: str, users_tree: Path, worktree: Path) -> str:
    """Replace each path in the user's tree by the same path in the worktree, if that exists."""

    def move(match: re.Match[str]) -> str:
        inside = f"{worktree}{match[1] or ''}"
        return inside if os.path.exists(inside) else match[0]

    return re.sub(re.escape(str(users_tree)) + r"""(/[^\s'":;&|]*)?(?![\w.-])""", move, text)


def fill(command: str, values: Mapping[str, str]) -> str:
    """Replace each {name} by one word for the shell. Other braces are the shell's own."""
    return re.sub(r"(?<!\$)\{(\w+)\}", lambda m: shlex.quote(values[m[1]]) if m[1] in values else m[0], command)
