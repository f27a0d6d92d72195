"""Record the working tree, or given file contents, without touching the user's index."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePath

from loopd.redaction import is_secret_file
from loopd.repo import hidden_edits
from loopd.repo.git import FOLDER_MODE, LOG_FILE, GitFailed, Repo, TreeEntry
from loopd.system import polling

MAX_UNTRACKED_BYTES = 10_000_000  # of one file, and of all together
MAX_LINKS = 200
INSTALLED = frozenset({".venv", "venv", "node_modules"})
_BLOCK_BYTES = 4096  # the least that git needs on disk for one file
SOURCE_SUFFIXES = (".py", ".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts", ".go")
_PLACEHOLDERS = (".gitkeep", ".keep", ".gitignore")


@dataclass(frozen=True)
class Snapshot:
    commit: str  # HEAD itself if nothing is uncommitted
    head: str | None
    left_out: tuple[str, ...] = ()  # uncommitted, but secret, large or a repo of its own
    edits: dict[str, bytes] = field(default_factory=dict)  # files with edits that `git status` does not show

    def hidden_edits_on(self, repo: Repo, commit: str) -> dict[str, bytes]:
        """Give the files to write over a checkout of any commit, so that it has the hidden edits too."""
        if not self.head or not self.edits:
            return {}
        return hidden_edits.overlay(repo, self.head, self.commit, self.edits, commit)


def take(repo: Repo) -> Snapshot:
    """Commit the working tree as it is. No ref moves."""
    head, tags = repo.head(), repo.index_tags()
    flagged = _flagged(repo, tags)
    statuses = {**dict.fromkeys(flagged, " M"), **repo.uncommitted()}
    wanted, left_out, untracked = [], [], {}
    for file, status in statuses.items():
        parts, new = file.split("/"), status == "??"
        if parts[-1] == LOG_FILE or (new and (INSTALLED.intersection(parts) or "__pycache__" in parts)):
            continue
        size = _size(repo.root / file) if new else 0
        if is_secret_file(file) or file.endswith("/") or size > MAX_UNTRACKED_BYTES:
            left_out.append(file.rstrip("/"))
        elif new:
            untracked[file] = max(size, _BLOCK_BYTES)
        else:
            wanted.append(file)
    data = _bulk_data(untracked, tags)
    wanted += [file for file in untracked if file not in data]
    left_out += sorted(data)
    if len(data) > MAX_LINKS:
        occupied = _folders_of([*tags, *wanted])
        left_out = sorted({_outermost(file, occupied) for file in left_out})
    commit = _commit(repo, head, wanted)
    if not head:
        return Snapshot(commit, head, tuple(left_out))
    edited = set(flagged).intersection(repo.changed_files(head, commit)) if flagged else set()
    stripped = hidden_edits.stripped_by_filters(repo, tags)
    edited.update(file for file in stripped if _size(repo.root / file) <= MAX_UNTRACKED_BYTES)
    hidden = hidden_edits.read_edited(repo, head, (file for file in edited if not is_secret_file(file)))
    return Snapshot(commit, head, tuple(left_out), hidden)


def write_working_tree(repo: Repo, commit: str | None, files: Iterable[str]) -> str:
    """Write the commit's tree, with these files as the working tree has them."""
    with side_index(repo, commit) as env:
        listing = b"".join(os.fsencode(file) + b"\0" for file in files)
        command = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
        # A file that is being saved this instant makes git give up.
        polling.retry(lambda: repo.output(*command, stdin=listing, env=env), on=GitFailed, attempts=4)
        return repo.line("write-tree", env=env)


def _commit(repo: Repo, head: str | None, files: list[str]) -> str:
    """Commit these working files on top of HEAD, or give HEAD if they are as it has them."""
    if head and not files:
        return head
    tree = write_working_tree(repo, head, files)
    if head and tree == repo.resolve(head, "tree"):
        return head
    return repo.private_commit(tree, head, hidden_edits.SNAPSHOT_SUBJECT)


def beside_copies(root: Path, left_out: Iterable[str], copies: Collection[str]) -> Iterator[str]:
    """Narrow what was left out, so that no link lies inside a copy, and no copy inside a link."""
    for path in left_out:
        if any(copy.startswith(f"{path}/") for copy in copies) and (root / path).is_dir():
            yield from beside_copies(root, (f"{path}/{name}" for name in os.listdir(root / path)), copies)
        elif is_secret_file(path) or not any(PurePath(path).is_relative_to(copy) for copy in copies):
            yield path


def _flagged(repo: Repo, tags: Mapping[str, str]) -> list[str]:
    """List the files that `git status` is told not to look at. One that a sparse checkout omits is not deleted."""
    flagged = [file for file, tag in tags.items() if tag in "Ssh"]
    if flagged and repo.answer("config", "--type=bool", "core.sparseCheckout") == "true":
        return [file for file in flagged if tags[file] == "h" or os.path.lexists(repo.root / file)]
    return flagged


def _bulk_data(sizes: Mapping[str, int], tracked: Collection[str]) -> set[str]:
    """Pick whole groups of untracked files until the rest is small enough to store: largest first, source last."""
    excess = sum(sizes.values()) - MAX_UNTRACKED_BYTES
    if excess <= 0:
        return set()
    occupied = _folders_of(tracked)
    groups = defaultdict(list)
    for file in sizes:
        place = _outermost(file, occupied)
        if place == file:  # beside tracked files, where only its type sets it apart
            place = f"{os.path.dirname(file)}/*{PurePath(file).suffix.rstrip('0123456789')}"
        groups[file.endswith(SOURCE_SUFFIXES), place].append(file)
    totals = {key: sum(sizes[file] for file in files) for key, files in groups.items()}
    data: set[str] = set()
    for key in sorted(groups, key=lambda key: (key[0], -totals[key])):
        if excess > 0:
            data.update(groups[key])
            excess -= totals[key]
    return data


def _folders_of(files: Iterable[str]) -> set[str]:
    """Give every folder that holds more of these files than a placeholder, at any depth."""
    nearest = {os.path.dirname(file) for file in files if os.path.basename(file) not in _PLACEHOLDERS}
    return nearest | {str(parent) for folder in nearest for parent in PurePath(folder).parents}


def _outermost(file: str, occupied: Collection[str]) -> str:
    """Give the highest folder around a file that is not occupied, or else the file."""
    while (folder := os.path.dirname(file)) and folder not in occupied:
        file = folder
    return file


def tree_with(repo: Repo, commit: str, blobs: Mapping[str, bytes | None]) -> str:
    """Write the commit's tree with these contents, each through its clean filter, and give its id. None deletes."""
    return _write_folder(repo, commit, "", blobs) or repo.store(b"", "tree")


def _write_folder(repo: Repo, commit: str, folder: str, blobs: Mapping[str, bytes | None]) -> str | None:
    """Write only the folders that change, so that the size of the repo does not matter. Give None for an empty one."""
    entries = repo.entries(commit, folder)
    below: dict[str, dict[str, bytes | None]] = {}
    for file, content in blobs.items():
        name, _, rest = file.partition("/")
        if rest:
            below.setdefault(name, {})[rest] = content
        elif content is None:
            entries.pop(name, None)
        else:
            old = entries.get(name)
            mode = old.mode if old and old.mode != FOLDER_MODE else "100644"
            entries[name] = TreeEntry(mode, repo.store_file(os.path.join(folder, name), content))
    for name, inside in below.items():
        if tree := _write_folder(repo, commit, os.path.join(folder, name), inside):
            entries[name] = TreeEntry(FOLDER_MODE, tree)
        else:
            entries.pop(name, None)
    if not entries:
        return None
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
