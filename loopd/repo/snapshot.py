"""Record the working tree, or given file contents, without touching the user's index."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from loopd.redaction import is_secret_file
from loopd.repo.git import FOLDER_MODE, LOG_FILE, GitFailed, Repo, TreeEntry
from loopd.system import polling

MAX_UNTRACKED_BYTES = 10_000_000
INSTALLED = frozenset({".venv", "venv", "node_modules"})


@dataclass(frozen=True)
class Snapshot:
    commit: str  # HEAD itself if nothing is uncommitted
    head: str | None
    left_out: tuple[str, ...] = ()  # uncommitted, but secret, large or a repo of its own


def take(repo: Repo) -> Snapshot:
    """Commit the working tree as it is. No ref moves."""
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
        polling.retry(lambda: repo.output(*command, stdin=listing, env=env), on=GitFailed, attempts=4)
        tree = repo.line("write-tree", env=env)
    if head and tree == repo.resolve(head, "tree"):
        return Snapshot(head, head, tuple(left_out))
    return Snapshot(repo.private_commit(tree, head, "Snapshot of uncommitted work"), head, tuple(left_out))


def tree_with(repo: Repo, commit: str, blobs: Mapping[str, bytes]) -> str:
    """Write the commit's tree with these contents, stored as they are, and give its id."""
    return _write_folder(repo, commit, "", blobs)


def _write_folder(repo: Repo, commit: str, folder: str, blobs: Mapping[str, bytes]) -> str:
    """Write only the folders that change, so that the size of the repo does not matter."""
    entries = repo.entries(commit, folder)
    below: dict[str, dict[str, bytes]] = {}
    for file, content in blobs.items():
        name, _, rest = file.partition("/")
        if rest:
            below.setdefault(name, {})[rest] = content
        else:
            old = entries.get(name)
            entries[name] = TreeEntry(old.mode if old and old.mode != FOLDER_MODE else "100644", repo.store(content))
    for name, inside in below.items():
        entries[name] = TreeEntry(FOLDER_MODE, _write_folder(repo, commit, os.path.join(folder, name), inside))
    # git sorts a folder as if its name ended in a slash.
    names = sorted(entries, key=lambda name: os.fsencode(name + "/" * (entries[name].mode == FOLDER_MODE)))
    rows = (os.fsencode(f"{entries[name].mode} {name}\0") + bytes.fromhex(entries[name].id) for name in names)
    return repo.store(b"".join(rows), "tree")


@contextmanager
def side_index(repo: Repo, commit: str | None) -> Iterator[dict[str, str]]:
    """Give the environment in which git uses an index of our own, filled from `commit`."""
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
