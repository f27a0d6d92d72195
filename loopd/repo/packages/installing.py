"""Install what a lock file pins, with the package manager that wrote it."""

import csv
import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from loopd.errors import WillNotStart
from loopd.limits import Limits
from loopd.repo.packages import mirror
from loopd.repo.packages.lock_files import LockFile, package_name
from loopd.system import process
from loopd.text import last_lines

_INSTALL = {
    "package-lock.json": "npm ci",
    "npm-shrinkwrap.json": "npm ci",
    "pnpm-lock.yaml": "pnpm install --frozen-lockfile",
    "yarn.lock": "yarn install --frozen-lockfile",
    "uv.lock": 'UV_PROJECT_ENVIRONMENT="$VIRTUAL_ENV" uv sync --frozen --inexact --all-packages',
    "poetry.lock": "poetry install --no-root --no-interaction",
    "requirements.txt": (
        "if python -m pip -V; then python -m pip install -r requirements.txt; "
        "elif command -v uv; then uv pip install -r requirements.txt; "
        "else python -m ensurepip && python -m pip install -r requirements.txt; fi"
    ),
}
_REMEDY = "Give target.setup the command that installs them."


# Gives the variables and the sandbox's limits for an install in a worktree.
Confine = Callable[[Path, Mapping[str, str]], tuple[Mapping[str, str], Limits | None]]


@dataclass(frozen=True)
class How:
    seconds: float
    confine: Confine


def install(lock: LockFile, worktree: Path, env: Mapping[str, str], how: How) -> None:
    if lock.name not in _INSTALL:
        raise WillNotStart(f"loopd cannot install the packages of {lock.file}.", _REMEDY)
    _run(_INSTALL[lock.name], lock, worktree, env, how)


def into_venv(lock: LockFile, worktree: Path, venv: Path, env: Mapping[str, str], how: How) -> None:
    """Install into this virtual environment, which is made if need be."""
    env = {**env, "VIRTUAL_ENV": str(venv), "PATH": f"{venv}/bin{os.pathsep}{env['PATH']}"}
    if lock.name != "uv.lock" and not venv.exists():
        _run('python3 -m venv "$VIRTUAL_ENV"', lock, worktree, env, how)
    install(lock, worktree, env, how)
    for name, info in _installed(venv).items():  # a package of an optional group is left as it was
        version = info.stem.rpartition("-")[2]
        if lock.versions.get(name) and version not in lock.versions[name]:
            raise WillNotStart(f"{name} {version} is installed, but {lock.file} pins another version.", _REMEDY)


def uninstall(venv: Path, names: Collection[str]) -> None:
    """Remove these packages. It needs no pip, which uv leaves out of its environments."""
    for name, info in _installed(venv).items():
        if name in names and name != "pip" and (info / "RECORD").is_file():
            rows = filter(None, csv.reader(os.fsdecode((info / "RECORD").read_bytes()).splitlines()))
            files = [(info.parent / row[0]).resolve() for row in rows]
            for file in filter(lambda file: file.is_relative_to(venv), files):
                mirror.remove(file)
                # A folder that is left would still be importable, as a namespace package.
                for folder in file.parents:
                    if not folder.is_dir() or folder == info.parent or set(os.listdir(folder)) - {"__pycache__"}:
                        break
                    mirror.remove(folder)


def _installed(venv: Path) -> dict[str, Path]:
    """Give the dist-info folder of each package."""
    return {package_name(info.stem.rpartition("-")[0]): info for info in venv.glob("lib/*/site-packages/*.dist-info")}


def _run(command: str, lock: LockFile, worktree: Path, env: Mapping[str, str], how: How) -> None:
    env, limits = how.confine(worktree, env)
    done = process.run(process.shell(command), cwd=worktree / lock.folder, env=env, seconds=how.seconds, limits=limits)
    if not done.ok:
        end = f"timed out after {how.seconds:g} s (commands.timeout)" if done.timed_out else f"exited {done.code}"
        raise WillNotStart(f"Installing the packages of {lock.file} {end}:\n{last_lines(done.text)}", _REMEDY)
