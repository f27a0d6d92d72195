"""Patches are tried in the scratch worktree. It is kept between runs, since a large checkout is slow."""

import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from loopd.errors import UserError, WillNotStart
from loopd.repo.git import Git, GitFailed, Repo
from loopd.repo.packages import mirror
from loopd.repo.packages.install_commands import cache_folder
from loopd.repo.packages.lock_files import LockFile
from loopd.repo.snapshot import Snapshot
from loopd.repo.untracked import UntrackedFiles

# The lock files in which a commit differs from the snapshot. The empty set stands for the user's own dependencies.
ChangedLocks = frozenset[LockFile]


class Scratch:
    def __init__(self, repo: Repo, untracked: UntrackedFiles, setup: Callable[[Path], None]) -> None:
        self.repo = repo
        self.untracked = untracked
        self.setup = setup
        self.root = _folder_for(repo) / repo.root.name
        self.git = Git(self.root, ("core.sparseCheckout=false",))
        self.git_dir = _git_dir(repo)
        self._aside = self.root.parent / ".set-aside"
        self._heads: set[str] = set()
        self._locks: frozenset[LockFile] = frozenset()  # the snapshot's
        self._installed: ChangedLocks | None = None  # whose dependencies the worktree holds
        self._kept: dict[ChangedLocks, list[str]] = {}  # untracked paths that stay from one start to the next
        self._failures: dict[ChangedLocks, WillNotStart] = {}
        self.shown: str | None = None  # the commit that it holds, until anything is written there

    def prepare(self, snapshot: Snapshot) -> None:
        """Make it ready for this snapshot and commits like it. Run `setup` the first time, and for new lock files."""
        self._snapshot, self.shown = snapshot, None
        self.untracked.survey(self.repo.modes(snapshot.commit), snapshot.left_out)
        self._heads.add(snapshot.head or snapshot.commit)
        locks = self.untracked.dependencies.locks(self.repo, snapshot.commit)
        if self._kept and locks == self._locks:
            return
        self._locks, self._installed, self._kept, self._failures = locks, None, {}, {}
        _claim_user_folder()
        try:
            self._open(snapshot.commit)
        except (GitFailed, OSError):  # never made, or damaged by a crash or a cleaner of temporary files
            self._create(snapshot.commit)
            self._open(snapshot.commit)
        self._install(frozenset())

    def show(self, commit: str) -> None:
        """Hold this commit for a caller that only reads it, so that the next checkout of it has nothing to do."""
        self.checkout(commit)
        self.shown = commit

    def checkout(self, commit: str, overlay: Mapping[str, bytes] | None = None) -> None:
        """Hold this commit with the overlay's files, and nothing that an earlier service left behind.

        Code that is to be served comes with an overlay, though it may be empty, and gets the dependencies that it
        pins, or raises WillNotStart. Code that is only read or committed gets the user's.
        """
        changed = frozenset() if overlay is None else self._changed_locks(commit)
        if changed in self._failures:
            raise self._failures[changed]
        shown, self.shown = self.shown, None
        if shown == commit and changed == self._installed and not overlay:
            return
        self._reset(commit)
        if changed != self._installed:
            self._switch(changed)
        self.git.attempt(
            "clean", "-fdxq", "-e__pycache__", *_excluding([*self._kept[changed], *self.untracked.paths()])
        )
        self.untracked.bring_into(self.root)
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
        return [cache_folder(self.root)]

    def close(self) -> None:
        self.untracked.take_back_secrets(self.root)
        if self._installed != frozenset() and frozenset() in self._kept:
            with suppress(OSError, UserError):  # it only saves the next run a copy
                self._switch(frozenset())
        shutil.rmtree(self._aside, ignore_errors=True)

    def _changed_locks(self, commit: str) -> ChangedLocks:
        changed = self.untracked.dependencies.locks(self.repo, commit) - self._locks
        # Installs can reach the network, so what a patch asks for is never installed.
        if changed and any(head != commit and self.repo.is_ancestor(head, commit) for head in self._heads):
            return frozenset()
        return changed

    def _switch(self, changed: ChangedLocks) -> None:
        """Set the worktree's dependencies aside with all that `setup` made, and put those for `changed` in."""
        if self._installed is not None:
            _move(self._kept[self._installed], self.root, self._aside_for(self._installed))
        self._installed = None
        self.git.attempt("clean", "-ffdxq", *_excluding(self.untracked.paths()))
        if changed in self._kept:
            _move(self._kept[changed], self._aside_for(changed), self.root)
            self._now_holds(changed)
            return
        try:
            self._install(changed)
        except WillNotStart as error:
            self._failures[changed] = error
            raise

    def _aside_for(self, changed: ChangedLocks) -> Path:
        return self._aside / str(list(self._kept).index(changed))

    def _install(self, changed: ChangedLocks) -> None:
        dependencies = self.untracked.dependencies
        self.untracked.bring_into(self.root)
        dependencies.bring(self.root, self._locks, changed)
        self.setup(self.root)
        untracked = {path.rstrip("/") for path in self.git.fields("ls-files", "-z", "--others", "--directory")}
        carried = self.untracked.paths()
        # A folder that holds only what is carried must not keep what a service puts beside it.
        made = {path for path in untracked if not _holds_only(self.root, path, carried)}
        self._kept[changed] = sorted(made | dependencies.places)
        self._now_holds(changed)

    def _now_holds(self, changed: ChangedLocks) -> None:
        self._installed = changed
        self.untracked.dependencies.save_variables(self.root, self._locks | changed)

    def _reset(self, commit: str) -> None:
        self._mend_pointer()
        # In a large repo, looking is much quicker than writing the index again.
        if not self.git.attempt("diff-index", "--quiet", commit, "--").ok:
            self.git.output("read-tree", "-u", "--reset", commit)
        if (self.git_dir / "HEAD").read_bytes() != os.fsencode(f"{commit}\n"):
            self.git.output("update-ref", "--no-deref", "HEAD", commit)

    def _link_filter_key(self) -> None:
        """git-crypt looks for its key here. A link to nothing would stop `node --test`, which walks .git too."""
        link, keys = self.git_dir / "git-crypt", self.repo.git_dir / "git-crypt"
        link.unlink(missing_ok=True)
        if keys.exists():
            link.symlink_to(keys)

    def _open(self, commit: str) -> None:
        self._link_filter_key()
        # Without this file git would look further up, and might find and reset somebody's real repo.
        if (self.root / ".git").read_bytes() != self._pointer():
            raise FileNotFoundError
        self._reset(commit)
        shutil.rmtree(self._aside, ignore_errors=True)
        # These are brought up to date, which is much quicker than copying them again.
        spared = [*self.untracked.dependencies.places, *(set(self.untracked.copies) & set(self.untracked.paths()))]
        self.git.output("clean", "-ffdxq", *_excluding(spared))

    def _mend_pointer(self) -> None:
        """Put `.git` back if a service has replaced it, or git would obey settings that the service wrote."""
        pointer = self.root / ".git"
        if pointer.is_symlink() or not pointer.is_file() or pointer.read_bytes() != self._pointer():
            mirror.remove(pointer)
            pointer.write_bytes(self._pointer())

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
        with suppress(OSError):
            (self.repo.home.parent / "worktrees").rmdir()


def remove(repo: Repo) -> None:
    for folder in (_folder_for(repo), _git_dir(repo)):
        shutil.rmtree(folder, ignore_errors=True)


def _excluding(paths: Iterable[str]) -> list[str]:
    """Give the options with which `git clean` spares exactly these paths."""
    return ["-e/" + re.sub(r"[^\w/]", r"\\\g<0>", path) for path in paths]


def _holds_only(root: Path, path: str, carried: list[str]) -> bool:
    if path in carried:
        return True
    is_above = any(file.startswith(f"{path}/") for file in carried) and (root / path).is_dir()
    return is_above and all(_holds_only(root, f"{path}/{name}", carried) for name in os.listdir(root / path))


def _move(paths: Iterable[str], source: Path, destination: Path) -> None:
    for path in paths:
        if os.path.lexists(source / path) and (source / path).parent.resolve() == (source / path).parent:
            mirror.remove(target := mirror.place_in(destination, path))
            (source / path).rename(target)


def _git_dir(repo: Repo) -> Path:
    return repo.home / f"worktree-{_folder_for(repo).name}"


def user_folder() -> Path:
    # Not under .git or ~/.cache: file watchers and static servers shun paths with a dotted folder.
    return Path(tempfile.gettempdir()).resolve() / f"loopd-{os.getuid()}"


def _folder_for(repo: Repo) -> Path:
    return user_folder() / hashlib.sha256(os.fsencode(repo.root)).hexdigest()[:12]


def _claim_user_folder() -> None:
    folder = user_folder()
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.is_symlink() or folder.stat().st_uid != os.getuid():
        raise UserError(f"{folder} belongs to someone else.", "Remove it, or set TMPDIR to a folder of your own.")


def _remove_abandoned() -> None:
    """Remove the worktrees of repos that are gone."""
    for owner in user_folder().glob("*/"):
        if (owner / ".owner").is_symlink() and not (owner / ".owner").exists():
            shutil.rmtree(owner, ignore_errors=True)
