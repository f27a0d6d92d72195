"""The environment that keeps a service in the scratch worktree."""

import os
from collections.abc import Mapping
from pathlib import Path

BOOT = Path(__file__).resolve().parent.parent / "probes" / "service"


def redirect(env: Mapping[str, str], tree: Path, worktree: Path) -> dict[str, str]:
    """Make Python import the worktree's copy of whatever an editable install would take from `tree`."""
    others = [entry for entry in env.get("PYTHONPATH", "").split(os.pathsep) if entry != str(BOOT)]
    return {
        **env,
        "PYTHONPATH": os.pathsep.join([str(BOOT), *(others if env.get("PYTHONPATH") else [])]),
        "LOOPD_TREE": str(tree.resolve()),
        "LOOPD_WORKTREE": str(worktree.resolve()),
    }
