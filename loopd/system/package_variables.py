"""The variables that keep package managers inside the scratch worktree.

They are saved beside the worktree by the code that fills it, and read by the code that runs commands in it.
"""

import json
import os
from collections.abc import Mapping
from pathlib import Path

from loopd.system.files import write_whole

_HOLD_PATHS = ("PATH", "NODE_PATH", "VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT")


def save(worktree: Path, variables: Mapping[str, str]) -> None:
    write_whole(_file(worktree), json.dumps(dict(variables)).encode())


def applied(env: Mapping[str, str], tree: Path, worktree: Path) -> dict[str, str]:
    """Give `env` with the saved variables, and with the worktree's dependencies in place of the tree's."""
    try:
        saved: dict[str, str] = json.loads(_file(worktree).read_bytes())
    except FileNotFoundError:
        saved = {}
    replaced = {name.lower() for name in saved}  # npm reads its variables in either case
    variables = {name: value for name, value in env.items() if name.lower() not in replaced} | saved
    for name in variables.keys() & _HOLD_PATHS:
        variables[name] = os.pathsep.join(_moved(path, tree, worktree) for path in variables[name].split(os.pathsep))
    if venv := saved.get("VIRTUAL_ENV"):
        path = variables.get("PATH", os.defpath)
        if f"{venv}/bin" not in path.split(os.pathsep):
            variables["PATH"] = f"{venv}/bin{os.pathsep}{path}"
    return variables


def _file(worktree: Path) -> Path:
    return worktree.parent / ".package-variables.json"


def _moved(path: str, tree: Path, worktree: Path) -> str:
    if Path(path).is_relative_to(worktree) or not Path(path).is_relative_to(tree):
        return path
    inside = worktree / Path(path).relative_to(tree)
    return str(inside) if inside.exists() else path
