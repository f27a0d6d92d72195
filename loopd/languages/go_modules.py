"""Find the files that Go's tools name by import path."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

_NO_MODULES = frozenset({"node_modules", "vendor", "testdata"})


def modules_in(worktree: Path) -> dict[str, str]:
    """Find the folder of each module in the worktree."""
    found: dict[str, str] = {}
    for parent, folders, _ in os.walk(worktree):
        folders[:] = [name for name in folders if name not in _NO_MODULES and not name.startswith(".")]
        file = Path(parent, "go.mod")
        if file.is_file() and (name := re.search(rb'(?m)^module\s+"?([^\s"]+)', file.read_bytes())):
            found.setdefault(os.fsdecode(name[1]), parent)
    return found


def path_in(name: str, modules: Mapping[str, str]) -> str:
    """Give the absolute path of a file that is named by its package's import path."""
    if os.path.isabs(name):
        return os.path.realpath(name)
    module = max((each for each in modules if name.startswith(f"{each}/")), key=len, default=None)
    return os.path.normpath(modules[module] + name[len(module) :]) if module else ""
