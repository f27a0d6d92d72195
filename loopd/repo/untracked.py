"""Link or copy into the scratch worktree the untracked files that a service needs."""

import io
import shutil
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from dotenv.parser import parse_stream

from loopd.config.load import Settings, read_text
from loopd.errors import UserError
from loopd.repo.git import Git
from loopd.repo.packages import mirror
from loopd.repo.packages.dependencies import PYTHON_MANIFESTS, Dependencies, index_file
from loopd.repo.packages.installing import Confine
from loopd.repo.packages.lock_files import NODE_LOCKS, PYTHON_LOCKS
from loopd.repo.packages.relocation import Relocation
from loopd.repo.snapshot import beside_copies

_MANIFESTS = ("package.json", *PYTHON_MANIFESTS)
# A package manager reads these, and some projects keep them out of git.
_PACKAGE_SETTINGS = frozenset(
    {".npmrc", ".yarnrc", ".yarnrc.yml", ".python-version", "poetry.toml", "uv.toml", *NODE_LOCKS, *PYTHON_LOCKS}
)


class UntrackedFiles:
    dependencies: Dependencies  # known after `survey`

    def __init__(self, settings: Settings, withheld: Collection[str], confine: Confine) -> None:
        self.confine = confine
        self.settings = settings
        self.withheld = withheld  # names of provider keys
        target = settings.config.target
        self.asked_links = self._inside("link", target.link)
        self.asked_copies = self._inside("copy", target.copied)
        self.modes: Mapping[str, str] = {}
        self.links: set[str] = set()
        self.copies: list[str] = []
        self.env_files: set[str] = set()
        self.package_settings: set[str] = set()

    def survey(self, modes: Mapping[str, str], left_out: Iterable[str]) -> None:
        """Decide what to link and copy for a snapshot with these files."""
        root, project = self.settings.root, self.settings.project
        packages = ((root / file).parent for file in modes if file.endswith(_MANIFESTS) and "node_modules/" not in file)
        folders = [folder for folder in {root, project, *packages} if folder.is_dir()]
        nearby = {str(entry.relative_to(root)): entry for folder in folders for entry in folder.iterdir()}
        left_out = list(beside_copies(root, left_out, self.asked_copies))
        self.modes = modes
        self.env_files = {file for file in (*nearby, *left_out) if _is_env_file(root / file)}
        # Env files by other names come only if they are brought anyway, and may hold a provider's key too.
        brought = (*left_out, *self.asked_links, *self.asked_copies)
        self.env_files |= {file for file in brought if file.endswith((".env", ".envrc")) and (root / file).is_file()}
        self.package_settings = {
            file for file, path in nearby.items() if path.name in _PACKAGE_SETTINGS and file not in modes
        }
        submodules = (file for file, mode in modes.items() if mode == "160000")
        links = {*self.asked_links, *submodules, *left_out} - {*self.env_files, *self.package_settings}
        links -= set(self.asked_copies)
        self.dependencies = Dependencies(self.settings, self.withheld, modes, folders, links, self.confine)
        self.links = links - self.dependencies.places
        self.copies = [file for file in self.asked_copies if file not in self.dependencies.places]

    def paths(self) -> list[str]:
        """List what `bring_into` brings. A copy that the user does not have is left out, so that no pass's is kept."""
        copies = (file for file in self.copies if (self.settings.root / file).exists())
        return [*self.links, *copies, *self.env_files, *self.package_settings]

    def bring_into(self, worktree: Path) -> None:
        """Link what is to be linked, and make every copy fresh, so that a database begins the same at each start."""
        root = self.settings.root
        for file in self.links:
            if (root / file).exists() and not (worktree / file).is_symlink():
                _make_room(worktree, file)
                (worktree / file).symlink_to(root / file)
        for file in (*self.copies, *self.package_settings):
            if (root / file).is_file():
                _make_room(worktree, file)
                shutil.copy2(root / file, worktree / file)
                with suppress(FileNotFoundError):  # SQLite may hold its newest rows beside the database
                    shutil.copy2(root / f"{file}-wal", worktree / f"{file}-wal")
            elif (root / file).is_dir():
                self._refresh_folder(worktree, file)
        for file in self.env_files:
            if (root / file).is_file():
                _make_room(worktree, file)
                (worktree / file).write_text(self._without_keys(read_text(root / file)), encoding="utf-8")

    def take_back_secrets(self, worktree: Path) -> None:
        for file in (*self.env_files, *self.package_settings):
            (worktree / file).unlink(missing_ok=True)

    def _refresh_folder(self, worktree: Path, folder: str) -> None:
        """Leave the files that git holds as they are in the commit, or a patch to one would be undone."""
        root = self.settings.root
        source, copy = (root / folder).resolve(), mirror.place_in(worktree, folder)
        tracked = (*self.modes, *Git(worktree).fields("ls-files", "-z", "--", folder))
        spared = {file.removeprefix(f"{folder}/") for file in tracked if file.startswith(f"{folder}/")}
        relocation = Relocation(source, {source: copy}, root, worktree)
        mirror.refresh(source, copy, index_file(worktree, folder), relocation, spared)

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
    mirror.remove(mirror.place_in(worktree, file))
