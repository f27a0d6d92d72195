"""The environment that keeps a service in the scratch worktree."""

import os
from collections.abc import Mapping
from pathlib import Path

from loopd.system import package_variables

BOOT = Path(__file__).resolve().parent.parent / "probes" / "service"


def redirect(env: Mapping[str, str], tree: Path, worktree: Path) -> dict[str, str]:
    """Make Python and the package managers use the worktree's copy of whatever they would take from `tree`."""
    others = [entry for entry in env.get("PYTHONPATH", "").split(os.pathsep) if entry != str(BOOT)]
    return {
        **package_variables.applied(env, tree, worktree),
        "PYTHONPATH": os.pathsep.join([str(BOOT), *(others if env.get("PYTHONPATH") else [])]),
        "LOOPD_TREE": str(tree.resolve()),
        "LOOPD_WORKTREE": str(worktree.resolve()),
    }
