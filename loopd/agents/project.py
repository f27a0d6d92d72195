"""Open the project that an agent works in."""

from pathlib import Path

from loopd.config.load import Settings, load
from loopd.repo.git import Repo


def open_at(folder: Path, config: Path | None) -> tuple[Repo, Settings]:
    """A client may start us anywhere, so a config that is named also says which repo is meant."""
    if config:
        config = folder / config
        folder = config.parent if config.is_file() else folder
    repo = Repo.around(folder := folder.resolve())
    return repo, load(folder, repo.root, config)
