"""This finds out whether the project's Python has what loopd needs of it."""

import os
import shlex
from pathlib import Path

from loopd.system import process

_FINDS = "import importlib.util, sys; sys.exit(importlib.util.find_spec(sys.argv[1]) is None)"


def has_module(python: Path, module: str) -> bool:
    return process.run([str(python), "-c", _FINDS, module], cwd=python.parent, env=os.environ, seconds=60).ok


def install_command(python: Path, package: str, project: Path) -> str:
    """Give the command of the tool that manages this environment, which would remove a package unknown to it."""
    if (project / "uv.lock").exists():
        return f"uv add --dev {package}"
    if (project / "poetry.lock").exists():
        return f"poetry add --group dev {package}"
    named = shlex.quote(str(python.relative_to(project) if python.is_relative_to(project) else python))
    if has_module(python, "pip"):
        return f"{named} -m pip install {package}"
    return f"uv pip install --python {named} {package}"
