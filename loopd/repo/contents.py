"""Tell what the working tree holds, without writing anything. Staging or committing a file changes nothing here."""

import os
import re
import stat
from collections.abc import Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from loopd.repo import hidden_edits
from loopd.repo.git import ATTRIBUTES_FILE, LOG_FILE, REGULAR_MODES, Git, Repo
from loopd.repo.snapshot import INSTALLED

# Past these limits a file is known by its size and times, which is as safe, but makes a commit of it look like an edit.
MAX_HASHED_FILES = 1000
MAX_HASHED_BYTES = 20_000_000

_NOT_CODE = (LOG_FILE, ATTRIBUTES_FILE)
_NOT_CODE_FOLDERS = INSTALLED | {"__pycache__"}
_LARGE_INDEX_BYTES = 500_000
_SUBMODULE_MODE = "160000"


@dataclass(frozen=True)
class Contents:
    files: dict[str, str]  # each with its mode and id, as git would store it
    untracked: frozenset[str]
    has_unstaged_edits: bool


def read(repo: Repo) -> Contents:
    """Read the tracked and the untracked files, those of submodules too."""
    files, doubtful, untracked = _list(repo)
    own = [file for file in (*files, *untracked) if file.endswith(_NOT_CODE) and os.path.basename(file) in _NOT_CODE]
    attributes = [file for file in own if file.endswith(ATTRIBUTES_FILE)]
    inner = [file for file, entry in files.items() if entry.startswith(_SUBMODULE_MODE)]
    nested = {file for file in untracked if file.endswith("/")}
    for file in own:
        files.pop(file, None)
    untracked.difference_update(own)

    looked_at = doubtful.difference(inner, own) | (untracked - nested)
    staged = {file: files.pop(file) for file in looked_at if file in files}
    files |= (found := _identify(repo, looked_at))
    has_edits = found != staged
    if _names_a_filter([repo.common_dir / "info/attributes", *(repo.root / file for file in attributes)]):
        for file in hidden_edits.stripped_by_filters(repo, files):
            files[f"{file}\0unfiltered"] = repo.answer("hash-object", "--no-filters", "--", file) or ""
    for folder in (*inner, *(folder.rstrip("/") for folder in nested)):
        if submodule := _repo_at(repo.root / folder, repo):
            theirs = read(submodule)
            files.pop(folder, None)
            files |= {f"{folder}/{file}": entry for file, entry in theirs.files.items()}
            untracked.update(f"{folder}/{file}" for file in theirs.untracked)
            has_edits = has_edits or theirs.has_unstaged_edits or folder in doubtful
    return Contents(files, frozenset(untracked), has_edits)


def is_uncommitted(repo: Repo, contents: Contents) -> bool:
    """Tell whether these contents are other code than HEAD holds."""
    if contents.has_unstaged_edits or not repo.head():
        return True
    staged = repo.fields("diff-index", "--cached", "-z", "--name-only", "HEAD", "--")
    return any(os.path.basename(file) not in _NOT_CODE for file in staged)


def written_since(root: Path, files: Iterable[str], nanoseconds: int) -> set[str]:
    """Pick the files that were written since a time, though they may have been put back as they were."""
    written, prefix = set(), f"{root}/"
    for file in files:
        try:
            if os.lstat(prefix + file).st_ctime_ns >= nanoseconds:
                written.add(file)
        except (OSError, ValueError):
            continue
    return written


def unrelated_projects(repo: Repo, files: Collection[str], project: str) -> tuple[str, ...]:
    """List the folders of the repo's other projects, but for those that this one's files name."""
    if project == ".":
        return ()
    folders = {os.path.dirname(file) for file in files if file.endswith("/loopd.toml")}
    beside = [
        each for each in folders if not (Path(project).is_relative_to(each) or Path(each).is_relative_to(project))
    ]
    return tuple(sorted(each for each in beside if not _is_named_in(repo, os.path.basename(each), project)))


def _is_named_in(git: Git, name: str, folder: str) -> bool:
    """Tell whether any file in a folder has this name as a part of a path, a string or an import."""
    pattern = r"""([/."']|import |from )""" + re.sub(r"[^\w-]", ".", name) + r"([^[:alnum:]_-]|$)"
    return git.attempt("grep", "-qIE", "--untracked", "-e", pattern, "--", folder).code != 1


def _list(repo: Repo) -> tuple[dict[str, str], set[str], set[str]]:
    """Give the index, the files that may differ from it, and the untracked ones."""
    command, listed = ("ls-files", "-z", "-v", "--stage"), ("--others", "--exclude-standard")
    index = repo.git_dir / "index"
    if not index.exists() or index.stat().st_size < _LARGE_INDEX_BYTES:
        return _parse(repo.fields(*command, *listed, "--modified"))
    with ThreadPoolExecutor(1) as pool:  # looking at each file takes about as long as all the rest
        modified = pool.submit(repo.fields, "ls-files", "-z", "--modified")
        staged, doubtful, untracked = _parse(repo.fields(*command, *listed))
        return staged, doubtful.union(modified.result()), untracked


def _parse(rows: Iterable[str]) -> tuple[dict[str, str], set[str], set[str]]:
    staged, doubtful, untracked = {}, set(), set()
    for row in rows:
        if row[0] == "?":
            if not row.endswith(".log") and _NOT_CODE_FOLDERS.isdisjoint(row[2:].split("/")):
                untracked.add(row[2:])
            continue
        entry, _, file = row.partition("\t")
        staged[file] = entry[2:-2]
        if row[0] != "H":  # it is modified or unmerged, or git is told not to look at it
            doubtful.add(file)
    return staged, doubtful, untracked


def _identify(git: Git, files: Iterable[str]) -> dict[str, str]:
    """Give the mode and id of each of these files that exists."""
    found: dict[str, os.stat_result] = {}
    for file in sorted(files):
        with suppress(OSError):
            found[file] = os.lstat(f"{git.root}/{file}")
    entries = {file: f"{it.st_size} {it.st_mtime_ns} {it.st_ctime_ns}" for file, it in found.items()}
    if hashed := _smallest(found):
        done = git.attempt("hash-object", "--", *hashed)
        for file, blob in zip(hashed, done.stdout.decode().split() if done.ok else (), strict=False):
            entries[file] = f"{REGULAR_MODES[bool(found[file].st_mode & stat.S_IXUSR)]} {blob}"
    return entries


def _smallest(files: Mapping[str, os.stat_result]) -> list[str]:
    chosen, total = [], 0
    sizes = sorted((it.st_size, file) for file, it in files.items() if stat.S_ISREG(it.st_mode))
    for size, file in sizes[:MAX_HASHED_FILES]:
        if (total := total + size) <= MAX_HASHED_BYTES:
            chosen.append(file)
    return chosen


def _names_a_filter(attribute_files: Iterable[Path]) -> bool:
    return any(file.is_file() and re.search(rb"filter=(?!lfs\b)", file.read_bytes()) for file in attribute_files)


def _repo_at(folder: Path, outer: Repo) -> Repo | None:
    """Open the repo in this folder, unless there is none or it is another worktree of the outer one."""
    if not (folder / ".git").exists():
        return None
    inner = Repo.around(folder)
    return inner if inner.common_dir != outer.common_dir else None
