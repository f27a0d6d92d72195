"""Give the worktree its own `node_modules` and virtual environments, so that nothing in it can alter the user's."""

import os
import re
import shutil
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from loopd.config.load import Settings
from loopd.errors import UserError, WillNotStart
from loopd.repo.git import Repo, without_git_variables
from loopd.repo.packages import install_commands, installing, mirror
from loopd.repo.packages.install_commands import cache_folder
from loopd.repo.packages.lock_files import NODE_LOCKS, PYTHON_LOCKS, LockFile, read_locks
from loopd.repo.packages.relocation import Relocation
from loopd.system import package_variables, process

PYTHON_MANIFESTS = ("pyproject.toml", "requirements.txt", "setup.py")

_CACHE_VARIABLES = ("npm_config_cache", "YARN_GLOBAL_FOLDER", "UV_CACHE_DIR", "PIP_CACHE_DIR", "POETRY_CACHE_DIR")


def index_file(worktree: Path, folder: str) -> Path:
    """Give the file that remembers what the copy of this folder holds."""
    return worktree.parent / ".indexes" / folder / "index.json"


class Dependencies:
    """They are the installed packages of one snapshot, whose files are `modes`. Paths are from the repo's root."""

    def __init__(
        self,
        settings: Settings,
        withheld: Collection[str],
        modes: Mapping[str, str],
        folders: Iterable[Path],
        links: Collection[str],
        confine: installing.Confine,
    ) -> None:
        target = settings.config.target
        self.root = settings.root
        self.project = settings.project
        self.modes = modes
        self.how = installing.How(settings.config.commands.timeout, confine)
        self.env = {k: v for k, v in without_git_variables(settings.environ).items() if k not in withheld}
        commands = filter(None, (target.setup, target.build, target.prepare, target.start))
        self.scripts = install_commands.reached(commands, self.project)
        found = {self._name(path): path for folder in folders for path in self._places_in(folder)}
        # `link` saves the copy of a large folder, but only while nothing is known to write there.
        writes = install_commands.writes_dependencies(self.scripts)
        self.linked = {place for place in found if _is_below(place, links) or (place in links and not writes)}
        self.sources = {place: path.resolve() for place, path in found.items() if path.is_dir()}
        usual = [self._name(folder / name) for folder in (self.project, self.root) for name in (".venv", "venv")]
        self.venv = next((place for place in usual if _is_venv(self.root / place)), usual[0])
        if self.venv not in self.sources and (outside := self._outside_venv()):
            self.sources[self.venv] = outside.resolve()
        self.places = {*found, *self.sources} - self.linked  # with those that a pass may make
        self._python_folders = self._lock_folders(place for place, path in self.sources.items() if _is_venv(path))
        self._node_folders = self._lock_folders(place for place in self.sources if _is_node_modules(place))
        self._locks: dict[str, frozenset[LockFile]] = {}

    def locks(self, repo: Repo, commit: str) -> frozenset[LockFile]:
        """Read the lock files that say what the service's dependencies are at this commit."""
        if commit not in self._locks:
            node = read_locks(repo, commit, self._node_folders, NODE_LOCKS)
            self._locks[commit] = node | read_locks(repo, commit, self._python_folders, PYTHON_LOCKS)
        return self._locks[commit]

    def bring(self, worktree: Path, today: Collection[LockFile], changed: Collection[LockFile] = ()) -> None:
        """Copy the user's dependencies into the worktree. Then install what the `changed` lock files pin."""
        cache_folder(worktree).mkdir(exist_ok=True)
        node_locks = {lock.folder: lock in changed for lock in (*today, *changed) if not lock.is_python}
        for place in sorted(self.places):
            replaced = _is_node_modules(place) and _nearest(place, node_locks)
            if place in self.sources and not replaced and (worktree / place).parent.is_dir():
                self._copy(worktree, place, remember=not changed)
            elif os.path.lexists(worktree / place):
                mirror.remove(mirror.place_in(worktree, place))
        self.save_variables(worktree, [*today, *changed])
        # Yarn's Plug'n'Play map holds paths that are right only where it was made.
        mapped = [
            lock for lock in today if lock.name == "yarn.lock" and (self.root / lock.folder / ".pnp.cjs").exists()
        ]
        for lock in {lock.file: lock for lock in (*mapped, *changed)}.values():
            self._install(worktree, lock, today)

    def save_variables(self, worktree: Path, locks: Collection[LockFile]) -> None:
        """Record the variables for commands in the worktree, as it is now."""
        caches = cache_folder(worktree)
        variables = {name: str(caches / name.lower()) for name in _CACHE_VARIABLES}
        # A file that is linked from a cache and then written in place would spoil the cache.
        variables |= {"UV_LINK_MODE": "copy", "POETRY_VIRTUALENVS_IN_PROJECT": "true"}
        for lock in locks:
            if lock.name == "pnpm-lock.yaml":
                settings = {name: str(caches / f"pnpm_{name}") for name in ("store_dir", "cache_dir", "state_dir")}
                settings["package_import_method"] = "clone-or-copy"
                variables |= {f"{tool}_config_{k}": v for tool in ("npm", "pnpm") for k, v in settings.items()}
            elif lock.name == "yarn.lock" and not (worktree / lock.folder / ".yarnrc.yml").exists():
                variables["YARN_CACHE_FOLDER"] = str(caches / "yarn_cache_folder")
        if _is_venv(worktree / self.venv):
            variables["VIRTUAL_ENV"] = str(worktree / self.venv)
        if os.path.isabs(self.env.get("UV_PROJECT_ENVIRONMENT", "")):
            variables["UV_PROJECT_ENVIRONMENT"] = str(worktree / self.venv)
        package_variables.save(worktree, variables)

    def _name(self, path: Path) -> str:
        return str(path.relative_to(self.root))

    def _places_in(self, folder: Path) -> list[Path]:
        """List where a folder has, or may come to have, packages that git does not hold."""
        places = [entry for entry in folder.iterdir() if _is_venv(entry)]
        if self._has_python_manifest(folder):
            places.append(folder / ".venv")
        node_modules = folder / "node_modules"
        if node_modules.is_dir() or self._name(folder / "package.json") in self.modes:
            prefix = f"{self._name(node_modules)}/"
            has_own = node_modules.is_dir() and any(
                file.startswith(prefix) and file.endswith("/package.json") for file in self.modes
            )
            places += [] if has_own else [node_modules]
        return [place for place in places if self._name(place) not in self.modes]

    def _has_python_manifest(self, folder: Path) -> bool:
        return any(self._name(folder / name) in self.modes for name in PYTHON_MANIFESTS)

    def _outside_venv(self) -> Path | None:
        """Find the virtual environment outside the repo that the commands' package manager would use."""
        found = []
        if re.search(r"\buv\b", self.scripts):
            found.append(self.env.get("UV_PROJECT_ENVIRONMENT", ""))
        if re.search(r"\bpoetry\b", self.scripts):  # it names the folder after the project's path
            asked = process.run(["poetry", "env", "info", "--path"], cwd=self.project, env=self.env, seconds=60)
            found.append(os.fsdecode(asked.stdout).strip())
        if re.search(r"\bpip", self.scripts) and install_commands.installs(self.scripts):
            python = shutil.which("python", path=self.env.get("PATH")) or ""
            found.append(os.path.dirname(os.path.dirname(python)))
        venvs = (Path(path) for path in found if os.path.isabs(path) and _is_venv(Path(path)))
        return next((venv for venv in venvs if venv.resolve() not in self.sources.values()), None)

    def _lock_folders(self, installed: Iterable[str]) -> list[str]:
        folders = {os.path.dirname(place) for place in installed}
        if not re.search(r"\b(?:docker|podman)\b", self.scripts):  # an image installs its own
            project = self.project.relative_to(self.root)
            folders |= {"/".join(folder.parts) for folder in (project, *project.parents)}
        return sorted(folders)

    def _copy(self, worktree: Path, place: str, remember: bool) -> None:
        source, copy = self.sources[place], mirror.place_in(worktree, place)
        copied = {path: worktree / name for name, path in self.sources.items()} | {source: copy}
        relocation = Relocation(source, copied, self.root, worktree, cache_folder(worktree) / "pnpm_store_dir")
        index = index_file(worktree, place)
        try:
            mirror.refresh(source, copy, index if remember else index.with_name("other.json"), relocation)
        except OSError as error:
            raise UserError(
                f"{source} could not be copied into the worktree: {error}",
                f"Make room in TMPDIR, or list {place} in target.link if nothing writes there.",
            ) from None

    def _install(self, worktree: Path, lock: LockFile, today: Collection[LockFile]) -> None:
        place = self._venv_for(lock) if lock.is_python else os.path.join(lock.folder, "node_modules")
        if place in self.linked:
            raise WillNotStart(f"{lock.file} differs at that commit, and {place} is linked.", "Take it out of link.")
        env = package_variables.applied(self.env, self.root, worktree)
        try:
            if lock.is_python:
                pinned = {name for other in today if other.folder == lock.folder for name in other.versions}
                installing.uninstall(worktree / place, pinned - lock.versions.keys())
                installing.into_venv(lock, worktree, worktree / place, env, self.how)
            else:
                installing.install(lock, worktree, env, self.how)
        except WillNotStart:
            if not install_commands.installs(self.scripts):
                raise
            mirror.remove(worktree / place)  # the user's commands may succeed, and must find no other versions

    def _venv_for(self, lock: LockFile) -> str:
        venvs = (place for place in (self.venv, *self.sources) if place in self.sources and not _is_node_modules(place))
        return next((place for place in venvs if os.path.dirname(place) == lock.folder), self.venv)


def _is_venv(folder: Path) -> bool:
    return os.path.exists(folder / "pyvenv.cfg")


def _is_node_modules(place: str) -> bool:
    return os.path.basename(place) == "node_modules"


def _is_below(place: str, folders: Iterable[str]) -> bool:
    return any(place.startswith(f"{folder}/") for folder in folders)


def _nearest(place: str, by_folder: Mapping[str, bool]) -> bool:
    """Give the value of the nearest folder above this place."""
    above = ("/".join(folder.parts) for folder in Path(place).parents)
    return next((by_folder[folder] for folder in above if folder in by_folder), False)
