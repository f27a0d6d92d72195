"""The environment of a pass: where its service, suite and commands run, and what they are told."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self


@dataclass(frozen=True)
class Environment:
    tree: Path  # holds the code: the user's own tree, or the scratch worktree
    folder: Path  # the project's folder in that tree
    variables: Mapping[str, str]  # complete, and without provider keys
    placeholders: Mapping[str, str]  # what {name} stands for in a command
    url: str = ""

    @property
    def client_variables(self) -> dict[str, str]:
        """The suite and the commands are told the service's address too."""
        return {**self.variables, "TARGET_URL": self.url} if self.url else dict(self.variables)

    def with_variables(self, **variables: str) -> Self:
        return replace(self, variables={**self.variables, **variables})

    def with_placeholders(self, **placeholders: str) -> Self:
        return replace(self, placeholders={**self.placeholders, **placeholders})


def fill(command: str, values: Mapping[str, str]) -> str:
    """Replace each {name} by one word for the shell. Other braces are the shell's own."""
    return re.sub(r"(?<!\$)\{(\w+)\}", lambda m: shlex.quote(values[m[1]]) if m[1] in values else m[0], command)
