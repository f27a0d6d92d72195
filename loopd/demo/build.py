"""Make a git repo of the market example, with a history that brings in three faults."""

import shutil
from pathlib import Path

from loopd.demo.history import COMMITS
from loopd.errors import UserError
from loopd.repo.git import ANONYMOUS, Git

MARKET = Path(__file__).parent / "market"

# Kept in the repo, since the loop commits there too, and the user may have no identity, or a signer or hooks that ask.
SETTINGS = {
    "user.name": "loopd demo",
    "user.email": "demo@loopd.invalid",
    "commit.gpgSign": "false",
    "core.hooksPath": ".git/hooks",
}
_IDENTITY = {name: SETTINGS["user.name" if name.endswith("NAME") else "user.email"] for name in ANONYMOUS}


def build(folder: Path) -> str:
    """Make the repo, and return its first commit, at which every invariant holds."""
    if shutil.which("git") is None:
        raise UserError("The demo needs git, which is not on the PATH.", "Install git.")
    try:
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise UserError(f"{folder} exists and is not an empty folder.", "Name a new or empty folder for the demo.")
        _copy(folder)
    except OSError as error:
        raise UserError(f"The demo cannot be written to {folder}: {error.strerror}.", "Name another folder.") from None
    _git(folder, "init", "--quiet", "--template=", "--initial-branch=main")
    for key, value in SETTINGS.items():
        _git(folder, "config", key, value)
    _git(folder, "add", "--force", ".")  # whatever the user's own ignore file says
    _git(folder, "commit", "--quiet", "--no-gpg-sign", "--message", "Open the market")
    first = _git(folder, "rev-parse", "HEAD")
    for subject, edits in COMMITS.items():
        for file, old, new in edits:
            path = folder / file
            path.write_text(path.read_text("utf-8").replace(old, new), "utf-8")
        _git(folder, "commit", "--quiet", "--all", "--no-gpg-sign", "--message", subject)
    return first


def _copy(folder: Path) -> None:
    """Copy contents only: an installed package may be read-only, and holds compiled files."""
    for source in MARKET.rglob("*"):
        name = source.relative_to(MARKET)
        if source.is_file() and not any(part == "__pycache__" or part.endswith("_cache") for part in name.parts):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, folder / name)


def _git(folder: Path, *arguments: str) -> str:
    finished = Git(folder).attempt(*arguments, env=_IDENTITY, seconds=60)
    if not finished.ok:
        raise UserError(f"git {arguments[0]} failed in {folder}: {finished.text}", "Mend that, and use a new folder.")
    return finished.stdout.decode().strip()
