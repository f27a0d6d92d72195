"""Commits made beside the user's index: of the tree as it is, and of given file contents."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from loopd.redaction import is_secret_file
from loopd.repo.git import LOG_FILE, Repo

MAX_UNTRACKED_BYTES = 10_000_000
INSTALLED = frozenset({".venv", "venv", "node_modules"})


@dataclass(frozen=True)
class Snapshot:
    commit: str  # HEAD itself if nothing is uncommitted
    head: str | None
    left_out: tuple[str, ...] = ()  # uncommitted, but secret, large or a repo of its own


def take(repo: Repo) -> Snapshot:
    head = repo.head()
    wanted, left_out = [], []
    for file, status in repo.uncommitted().items():
        path, parts = repo.root / file, file.split("/")
        new = status == "??"
        if parts[-1] == LOG_FILE or (new and (INSTALLED.intersection(parts) or "__pycache__" in parts)):
            continue
        if is_secret_file(file) or file.endswith("/") or (new and _size(path) > MAX_UNTRACKED_BYTES):
            left_out.append(file.rstrip("/"))
        else:
            wanted.append(file)
    if head and not wanted:
        return Snapshot(head, head, tuple(left_out))
    with side_index(repo, head) as env:
        listing = b"".join(os.fsencode(file) + b"\0" for file in wanted)
        command = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
        # A file that is being saved this instant makes git give up.
        if not any(repo.attempt(*command, stdin=listing, env=env).ok for _ in range(3)):
            repo.output(*command, stdin=listing, env=env)
        tree = repo.line("write-tree", env=env)
    if head and tree == repo.resolve(head, "tree"):
        return Snapshot(head, head, tuple(left_out))
    return Snapshot(repo.private_commit(tree, head, "Snapshot of uncommitted work"), head, tuple(left_out))


def tree_with(repo: Repo, commit: str, blobs: Mapping[str, bytes]) -> str:
    """The commit's tree with these contents, stored as they are."""
    with side_index(repo, commit) as env:
        stage(repo, blobs, repo.modes(commit, *blobs), env)
        return repo.line("write-tree", env=env)


def stage(repo: Repo, blobs: Mapping[str, bytes], modes: Mapping[str, str], env: Mapping[str, str]) -> None:
    entries = "".join(
        f"{modes.get(file, '100644')} {repo.line('hash-object', '-w', '--stdin', stdin=content)}\t{file}\0"
        for file, content in blobs.items()
    )
    repo.output("update-index", "--add", "-z", "--index-info", stdin=os.fsencode(entries), env=env)


@contextmanager
def side_index(repo: Repo, commit: str | None) -> Iterator[dict[str, str]]:
    """The environment in which git uses an index of our own, filled from `commit`."""
    folder = repo.home / "drafts"
    folder.mkdir(parents=True, exist_ok=True)
    index = folder / f"index-{os.urandom(6).hex()}"
    env = {"GIT_INDEX_FILE": str(index)}
    try:
        if commit:
            repo.output("read-tree", "--no-sparse-checkout", commit, env=env)
        yield env
    finally:
        index.unlink(missing_ok=True)


def _size(path: Path) -> int:
    try:
        return path.lstat().st_size
    except OSError:
        return 0
