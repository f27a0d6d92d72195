"""Bring into the scratch worktree what a service needs and git does not hold."""

import io
import os
import shutil
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from dotenv.parser import parse_stream

from loopd.config.load import Settings, read_text
from loopd.config.schema import TargetConfig
from loopd.errors import UserError
from loopd.repo import install_commands
from loopd.repo.snapshot import INSTALLED, beside_copies

_MANIFESTS = ("package.json", "pyproject.toml", "requirements.txt")


def installs_dependencies(config: TargetConfig, folder: Path) -> bool:
    """Tell whether a pass in this folder would write into `node_modules` or a virtual environment."""
    return install_commands.writes_dependencies(filter(None, (config.build, config.prepare, config.start)), folder)


class Carrier:
    def __init__(self, settings: Settings, withheld: Collection[str]) -> None:
        self.settings = settings
        self.withheld = withheld  # names of provider keys
        target = settings.config.target
        self.asked_links = self._inside("link", target.link)
        self.copies = self._inside("copy", target.copied)
        self.links: set[str] = set()
        self.env_files: set[str] = set()

    def survey(self, modes: Mapping[str, str], left_out: Iterable[str]) -> None:
        """Decide what to carry for a snapshot with these files."""
        root = self.settings.root
        folders = {root, self.settings.project, *((root / f).parent for f in modes if f.endswith(_MANIFESTS))}
        self.links = {*self.asked_links, *(file for file, mode in modes.items() if mode == "160000")}
        self.env_files = set()
        nearby = [entry for folder in folders if folder.is_dir() for entry in folder.iterdir()]
        for path in nearby:
            file = str(path.relative_to(root))
            if _is_env_file(path):
                self.env_files.add(file)
            elif file not in modes and (path.name in INSTALLED or os.path.exists(path / "pyvenv.cfg")):
                self.links.add(file)
        for file in beside_copies(root, left_out, self.copies):
            (self.env_files if _is_env_file(root / file) else self.links).add(file)
        self.links -= set(self.copies)

    def paths(self) -> list[str]:
        return [*self.links, *self.copies, *self.env_files]

    def carry(self, worktree: Path) -> None:
        """Copy files afresh for each start, so that a database begins the same. Copy folders once."""
        root = self.settings.root
        for file in self.links:
            if (root / file).exists() and not (worktree / file).is_symlink():
                _make_room(worktree, file)
                (worktree / file).symlink_to(root / file)
        for file in self.copies:
            if (root / file).is_file():
                _make_room(worktree, file)
                shutil.copy2(root / file, worktree / file)
                with suppress(FileNotFoundError):  # SQLite may hold its newest rows beside the database
                    shutil.copy2(root / f"{file}-wal", worktree / f"{file}-wal")
            elif (root / file).is_dir() and not (worktree / file).exists():
                shutil.copytree(root / file, worktree / file, symlinks=True)
        for file in self.env_files:
            if (root / file).is_file():
                _make_room(worktree, file)
                (worktree / file).write_text(self._without_keys(read_text(root / file)), encoding="utf-8")

    def take_back_secrets(self, worktree: Path) -> None:
        for file in self.env_files:
            (worktree / file).unlink(missing_ok=True)

    def _without_keys(self, text: str) -> str:
        return "".join(
            line.original.string for line in parse_stream(io.StringIO(text)) if line.key not in self.withheld
        )

    def _inside(self, key: str, paths: Iterable[str]) -> list[str]:
        files = [self.settings.from_root(path) for path in paths]
        for file in files:
            if file.split("/")[0] in ("..", ".", ".git"):
                raise UserError(
                    f"target.{key} names {file}, which is not a path inside the repo.", "Mend or remove it."
                )
        return files


def _is_env_file(path: Path) -> bool:
    sample = path.suffix in (".example", ".sample", ".template")
    return (path.name == ".env" or path.name.startswith(".env.")) and not sample and path.is_file()


def _make_room(worktree: Path, file: str) -> None:
    path = worktree / file
    if not path.parent.resolve().is_relative_to(worktree):
        # Clearing it would reach through the link, into the user's own files.
        raise UserError(f"{file} lies inside a folder that is linked.", "List only one of the two in link and copy.")
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
