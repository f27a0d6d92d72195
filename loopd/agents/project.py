"""Open the project that an agent works in."""

from contextlib import closing
from pathlib import Path

from loopd.config.load import Settings, load
from loopd.errors import UserError
from loopd.repo.git import Repo


def working_copy(project: Path, cwd: Path) -> Path:
    """Give the project, wherever the agent has wandered, or its twin if the agent works in a linked worktree."""
    try:
        ours, theirs = Repo.around(project), Repo.around(cwd)
    except UserError:
        return project
    return theirs.root / project.relative_to(ours.root) if theirs.common_dir == ours.common_dir else project


def open_at(folder: Path, config: Path | None) -> tuple[Repo, Settings]:
    """Open the repo and its settings. A client may start us anywhere, so a named config also says which repo."""
    if config:
        config = folder / config
        folder = config.parent if config.is_file() else folder
    repo = Repo.around(folder := folder.resolve())
    return repo, load(folder, repo.root, config)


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
