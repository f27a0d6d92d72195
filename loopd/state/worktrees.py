"""Each linked worktree has folders of its own, named as the main worktree's with `-<its name>` added.

Earlier versions kept one history and one ledger for all the worktrees of a repo.
"""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from loopd.state.notes import open_ledger
from loopd.system import lock

_HOME = "loopd"
_NOT_SHARED = "one-worktree"  # marks a store that no other worktree has written to


def home_of(git_dir: Path, common_dir: Path) -> Path:
    return common_dir / (_HOME if git_dir == common_dir else f"{_HOME}-{git_dir.name}")


def main_home(home: Path) -> Path:
    return home.with_name(_HOME)


def suffix(home: Path) -> str:
    """Give what this worktree adds to a folder's name, which is nothing for the main worktree."""
    return home.name.removeprefix(_HOME)


def linked_homes(home: Path) -> list[Path]:
    """Give the home of each linked worktree that git lists, whether loopd has run there or not."""
    return [home_of(git_dir, home.parent) for git_dir in home.parent.glob("worktrees/*")]


def abandoned_homes(home: Path) -> list[Path]:
    """Give the homes of removed worktrees, but for those with a run that is under way or was killed."""
    gone = set(home.parent.glob(f"{_HOME}-*")).difference(linked_homes(home))
    return [each for each in gone if (each / "lock").exists() and not open_ledger(each).names()]


def mark_not_shared(store: Path) -> None:
    store.mkdir(parents=True, exist_ok=True)
    (store / _NOT_SHARED).touch()


def split(shared: Path, copies: list[Path]) -> None:
    """Copy a store that was shared, once. Its runs do not say where they were made, so each worktree gets them all."""
    if not copies or (shared / _NOT_SHARED).exists() or not (shared / "runs").is_dir():
        return
    for copy in copies:
        draft = copy.with_name(f".{copy.name}.{os.getpid()}.draft")
        try:
            shutil.copytree(shared, draft)
            mark_not_shared(draft)
            with suppress(OSError):  # another process was quicker
                draft.rename(copy)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
    mark_not_shared(shared)


def take_over_ledger(home: Path, root: Path, runs: Path) -> None:
    """Move a shared ledger here if its killed run is among these runs, and changed no other worktree's files."""
    shared, ours = open_ledger(main_home(home)), open_ledger(home)
    run_id = (shared.get("run") or {}).get("run_id")
    if not run_id or not (runs / run_id).is_dir() or ours.names() or lock.is_held(main_home(home) / "lock"):
        return
    if all(note["root"] == str(root) for name in ("edits", "publish") if (note := shared.get(name))):
        with suppress(OSError):  # another worktree was quicker
            home.mkdir(exist_ok=True)
            shared.folder.rename(ours.folder)
