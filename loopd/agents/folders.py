"""Find the folder and worktree that an agent works in, and open the project there."""

import os
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

from loopd.config.load import Settings, load
from loopd.errors import UserError
from loopd.repo.git import Repo


def working_copy(project: Path, cwd: Path) -> Path:
    """Give the project's folder in the worktree that holds `cwd`, or the project itself if none does."""
    return _in_worktree_of(project, cwd) or project


def folder_for_tools(project: Path, roots: Sequence[Path], named: str | None) -> Path:
    """Choose the folder of a tool call: the one that it names, or else the client's root in the project's repo."""
    current = next(filter(None, (_in_worktree_of(project, root) for root in roots)), None)
    is_in_a_repo = _in_worktree_of(project, project) is not None
    current = current or (project if is_in_a_repo or not roots else roots[0])
    if not named:
        return current
    folder = (current / named).resolve()
    if not os.path.isdir(folder):
        raise UserError(f"{folder} is not a folder.", "Give the folder that you work in, or leave `folder` out.")
    moved = _in_worktree_of(project, folder)
    if moved is None and is_in_a_repo:
        raise UserError(f"{folder} is in no worktree of the repo of {project}.", "Start another `loopd mcp` there.")
    return moved if moved and moved.is_relative_to(folder) else folder


def _in_worktree_of(project: Path, folder: Path) -> Path | None:
    """Find the project in the worktree around a folder, which may be inside a submodule."""
    with suppress(UserError, OSError):
        ours, theirs = Repo.around(project), Repo.around(folder)
        while theirs.common_dir != ours.common_dir and theirs.root != theirs.root.parent:
            theirs = Repo.around(theirs.root.parent)
        if theirs.common_dir == ours.common_dir:
            return theirs.root / project.relative_to(ours.root)
    return None


def config_in(folder: Path, config: Path | None) -> Path | None:
    """Give the config's path for this folder. An absolute one is moved into the folder's worktree."""
    if config is None or not config.is_absolute() or not config.parent.is_dir():
        return config
    return working_copy(config.parent.resolve(), folder) / config.name


def repo_at(folder: Path, config: Path | None) -> Repo:
    """Open the repo. A client may start us anywhere, so a named config also says which repo."""
    return Repo.around(_beside(folder, config))


def open_at(folder: Path, config: Path | None) -> tuple[Repo, Settings]:
    repo = repo_at(folder, config)
    return repo, load(_beside(folder, config), repo.root, config and folder / config)


def _beside(folder: Path, config: Path | None) -> Path:
    return ((folder / config).parent if config and (folder / config).parent.is_dir() else folder).resolve()


def submodule_states(repo: Repo) -> list[object]:
    """Describe each submodule that is checked out, at any depth, so that any commit or edit in one shows."""
    states: list[object] = []
    for entry in repo.fields("ls-files", "--stage", "-z"):
        if entry.startswith("160000 ") and ((folder := repo.root / entry.partition("\t")[2]) / ".git").exists():
            with closing(Repo.around(folder)) as inner:
                files = [folder / file for file in inner.uncommitted() if "__pycache__/" not in file]
                edits = [(str(file), file.exists() and file.stat().st_ctime_ns) for file in files]
                states.append((str(folder), inner.head(), edits))
                if inner.root != repo.root:  # git passes over a .git that is no repo
                    states += submodule_states(inner)
    return states
