"""Make a git repo of the market example, with three faults in it."""

import shutil
from pathlib import Path

from loopd.errors import UserError
from loopd.repo.git import ANONYMOUS, Git

MARKET = Path(__file__).parent / "market"

# The file, the right text, and the wrong text.
FAULTS = (
    ("reseller.py", '"urgent": 0.043', '"urgent": 0.025'),
    ("buyer.py", "FIT_WEIGHT = 0.68\nPRICE_WEIGHT = 0.32", "FIT_WEIGHT = 0.50\nPRICE_WEIGHT = 0.50"),
    ("escrow.py", '"released": ["delivered"]', '"released": ["awarded", "delivered"]'),
)

# Kept in the repo, since the loop commits there too, and the user may have no identity, or a signer or hooks that ask.
SETTINGS = {
    "user.name": "loopd demo",
    "user.email": "demo@loopd.invalid",
    "commit.gpgSign": "false",
    "core.hooksPath": ".git/hooks",
}
_IDENTITY = {name: SETTINGS["user.name" if name.endswith("NAME") else "user.email"] for name in ANONYMOUS}


def build(folder: Path) -> None:
    """Make a repo with one commit and no green history, so that the faults must be found by search."""
    if shutil.which("git") is None:
        raise UserError("The demo needs git, which is not on the PATH.", "Install git.")
    try:
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise UserError(f"{folder} exists and is not an empty folder.", "Name a new or empty folder for the demo.")
        _copy(folder)
    except OSError as error:
        raise UserError(f"The demo cannot be written to {folder}: {error.strerror}.", "Name another folder.") from None
    for file, right, wrong in FAULTS:
        path = folder / file
        path.write_text(path.read_text("utf-8").replace(right, wrong), "utf-8")
    _git(folder, "init", "--quiet", "--template=", "--initial-branch=main")
    for key, value in SETTINGS.items():
        _git(folder, "config", key, value)
    _git(folder, "add", "--force", ".")  # whatever the user's own ignore file says
    _git(folder, "commit", "--quiet", "--no-gpg-sign", "--message", "Open the market")


def _copy(folder: Path) -> None:
    """Copy contents only: an installed package may be read-only, and holds compiled files."""
    for source in MARKET.rglob("*"):
        name = source.relative_to(MARKET)
        if source.is_file() and not any(part == "__pycache__" or part.endswith("_cache") for part in name.parts):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, folder / name)


def _git(folder: Path, *arguments: str) -> None:
    finished = Git(folder).attempt(*arguments, env=_IDENTITY, seconds=60)
    if not finished.ok:
        raise UserError(f"git {arguments[0]} failed in {folder}: {finished.text}", "Mend that, and use a new folder.")
