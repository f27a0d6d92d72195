"""Patches are tried in the scratch worktree. It is kept between runs, since a large checkout is slow."""

import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from loopd.errors import UserError
from loopd.repo.carry import Carrier
from loopd.repo.git import Git, GitFailed, Repo
from loopd.repo.snapshot import Snapshot


class Scratch:
    def __init__(self, repo: Repo, carrier: Carrier, setup: Callable[[Path], None]) -> None:
        self.repo = repo
        self.carrier = carrier
        self.setup = setup
        self.root = _folder_for(repo) / repo.root.name
        self.git = Git(self.root, ("core.sparseCheckout=false",))
        self.git_dir = _git_dir(repo)
        self._caches = self.root.parent / ".package-caches"
        self._kept: list[str] | None = None  # untracked paths that stay from one start to the next

    def prepare(self, snapshot: Snapshot) -> None:
        """Make it ready for this snapshot and commits like it. Run `setup` the first time."""
        self._snapshot = snapshot
        self.carrier.survey(self.repo.modes(snapshot.commit), snapshot.left_out)
        if self._kept is not None:
            return
        _claim_user_folder()
        try:
            self._open(snapshot.commit)
        except (GitFailed, OSError):  # never made, or damaged by a crash or a cleaner of temporary files
            self._create(snapshot.commit)
            self._open(snapshot.commit)
        self._caches.mkdir(exist_ok=True)
        self.carrier.carry(self.root)
        self.setup(self.root)
        self._kept = self.git.fields("ls-files", "-z", "--others", "--directory")

    def checkout(self, commit: str, overlay: Mapping[str, bytes] | None = None) -> None:
        """Hold this commit with the overlay's files, and nothing that an earlier service left behind."""
        self._reset(commit)
        kept = {*(self._kept or ()), *self.carrier.paths()}
        spared = ["-e/" + re.sub(r"[^\w/]", r"\\\g<0>", path) for path in kept]
        self.git.attempt("clean", "-fdxq", "-e__pycache__", *spared)
        self.carrier.carry(self.root)
        for file, content in {**self._snapshot.hidden_edits_on(self.repo, commit), **(overlay or {})}.items():
            path = self.root / file
            if path.resolve() != path:
                raise UserError(f"{file} is linked into the worktree, so it cannot be patched.", "Take it out of link.")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)

    def commit(self, parent: str, contents: Mapping[str, bytes], message: str) -> str:
        """Make a private commit of working files, converted as `git add` would."""
        self.checkout(parent, contents)
        self.git.output("update-index", "--add", "--", *contents)
        return self.repo.private_commit(self.git.line("write-tree"), parent, message)

    def writable(self) -> list[Path]:
        """List the folders outside the worktree in which package managers write. They exist after `prepare`."""
        return [self._caches]

    def close(self) -> None:
        self.carrier.take_back_secrets(self.root)

    def _reset(self, commit: str) -> None:
        # In a large repo, looking is much quicker than writing the index again.
        if not self.git.attempt("diff-index", "--quiet", commit, "--").ok:
            self.git.output("read-tree", "-u", "--reset", commit)
        if (self.git_dir / "HEAD").read_bytes() != os.fsencode(f"{commit}\n"):
            self.git.output("update-ref", "--no-deref", "HEAD", commit)

    def _open(self, commit: str) -> None:
        # Without this file git would look further up, and might find and reset somebody's real repo.
        if (self.root / ".git").read_bytes() != self._pointer():
            raise FileNotFoundError
        self._reset(commit)
        self.git.output("clean", "-ffdxq")

    def _pointer(self) -> bytes:
        return b"gitdir: " + os.fsencode(self.git_dir) + b"\n"

    def _create(self, commit: str) -> None:
        remove(self.repo)
        _remove_abandoned()
        self.root.parent.mkdir(exist_ok=True)
        (self.root.parent / ".owner").symlink_to(self.repo.home)
        self.repo.output("worktree", "add", "-ff", "--detach", "--no-checkout", str(self.root), commit)
        # Moved out of git's list, it stays out of the user's way. The depth is the same, so its links hold.
        Path(self.git.line("rev-parse", "--absolute-git-dir")).rename(self.git_dir)
        (self.root / ".git").write_bytes(self._pointer())
        (self.git_dir / "git-crypt").symlink_to(self.repo.git_dir / "git-crypt")  # where that filter looks for its key
        with suppress(OSError):
            (self.repo.home.parent / "worktrees").rmdir()


def remove(repo: Repo) -> None:
    for folder in (_folder_for(repo), _git_dir(repo)):
        shutil.rmtree(folder, ignore_errors=True)


def _git_dir(repo: Repo) -> Path:
    return repo.home / f"worktree-{_folder_for(repo).name}"


def _user_folder() -> Path:
    # Not under .git or ~/.cache: file watchers and static servers shun paths with a dotted folder.
    return Path(tempfile.gettempdir()).resolve() / f"loopd-{os.getuid()}"


def _folder_for(repo: Repo) -> Path:
    return _user_folder() / hashlib.sha256(os.fsencode(repo.root)).hexdigest()[:12]


def _claim_user_folder() -> None:
    folder = _user_folder()
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.is_symlink() or folder.stat().st_uid != os.getuid():
        raise UserError(f"{folder} belongs to someone else.", "Remove it, or set TMPDIR to a folder of your own.")


def _remove_abandoned() -> None:
    """Remove the worktrees of repos that are gone."""
    for owner in _user_folder().glob("*/"):
        if (owner / ".owner").is_symlink() and not (owner / ".owner").exists():
            shutil.rmtree(owner, ignore_errors=True)
