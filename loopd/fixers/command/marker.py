"""Recognise a command provider's checkout. loopd does not run there, whether a hook, MCP or the agent starts it."""

import os
from pathlib import Path

MARKER = ".git/loopd-checkout"


def is_in_a_checkout() -> bool:
    """Go by a file, since an agent may clear the variables of the programs that it starts."""
    here = Path.cwd()
    return any(os.path.exists(folder / MARKER) for folder in (here, *here.parents))


def checkout_prefix(run_id: str) -> str:
    """Name a run's checkouts in the temporary folder, so that the next run can remove those of a killed one."""
    return f"loopd-agent-{run_id[-11:]}-"
