"""Find the tree and the config as they were when an agent began its turn."""

import json
import os
import re
import tempfile
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from pydantic import BaseModel

from loopd import hidden
from loopd.config.load import Settings, load
from loopd.errors import UserError
from loopd.redaction import is_secret_file
from loopd.repo import snapshot
from loopd.repo.git import Repo
from loopd.suites.selecting import files_of

_NOT_SOURCE = {*snapshot.INSTALLED, "__pycache__"}


class Beginning(BaseModel):
    commit: str  # a snapshot, so the user's uncommitted work is in it
    head: str | None
    at: float | None  # None if it is not known when the agent began


def as_it_is(repo: Repo, settings: Settings | None) -> Beginning:
    """Take a snapshot of the tree, with the config and the invariants even if git ignores them."""
    at, taken = time.time(), snapshot.take(repo)
    ignored = _ignored_invariants(repo, settings) if settings else []
    commit = with_working_files(repo, taken.commit, ignored)
    return Beginning(commit=commit, head=taken.head, at=at)


def as_it_was(repo: Repo, at: float, now: Beginning, earlier: Beginning | None) -> Beginning:
    """Rebuild the tree of a past moment: what was checked out then, and the files that nothing has written since."""
    head = _head_at(repo, at)
    base = earlier.commit if earlier and earlier.head == head and repo.resolve(earlier.commit) else head
    if base is None:
        return now.model_copy(update={"at": None})
    users = [file for file in repo.changed_files(base, now.commit) if _last_changed(repo.root / file) < at]
    return Beginning(commit=with_working_files(repo, base, users), head=head, at=at)


def with_working_files(repo: Repo, commit: str, files: Iterable[str]) -> str:
    """Make a private commit in which these files are as the working tree has them."""
    if not (files := list(files)):
        return commit
    return repo.private_commit(
        snapshot.write_working_tree(repo, commit, files), commit, "Record the tree for the Stop hook"
    )


def settings_at(repo: Repo, commit: str, folder: Path, config: Path | None) -> Settings | None:
    """Load the config that a commit holds for this folder. Give None if it has none that can be used."""

    def existed(path: Path) -> bool:
        return bool(repo.entries(commit, os.path.relpath(path, repo.root)))

    folders = [each for each in (folder, *folder.parents) if each.is_relative_to(repo.root)]
    usual = [each / name for each in folders for name in ("loopd.toml", "pyproject.toml")]
    for file in [(folder / config).resolve()] if config else usual:
        content = file.is_relative_to(repo.root) and repo.file(commit, str(file.relative_to(repo.root)))
        if content and (file.name != "pyproject.toml" or b"tool.loopd" in content):
            with tempfile.TemporaryDirectory(prefix="loopd-") as scratch, suppress(UserError):
                (copy := Path(scratch, file.name)).write_bytes(content)
                return replace(load(file.parent, repo.root, copy, exists=existed), file=file)
            break
    return None


def turn_began(transcript: object, after: float | None) -> float | None:
    """Read from a transcript when its session began or, given a time, when the user next wrote."""
    if not isinstance(transcript, str):
        return None
    with suppress(OSError, ValueError, RuntimeError), Path(transcript).expanduser().open("rb") as stream:
        for line in stream:
            with suppress(ValueError, LookupError, TypeError):
                entry = json.loads(line)
                at = datetime.fromisoformat(entry["timestamp"]).timestamp()
                if after is None or (at > after and entry["type"] == "user"):
                    return at
    return None


def _head_at(repo: Repo, at: float) -> str | None:
    """Ask the reflog, which an amend or a rebase does not rewrite. A newer worktree gives its first commit."""
    log = repo.git_dir / "logs" / "HEAD"
    moves = re.findall(r"(\w+) HEAD@\{(\d+)", repo.answer("log", "-g", "--date=unix", "--format=%H %gd") or "")
    if not moves:
        return repo.answer("rev-list", "-1", f"--min-age={int(at)}", "HEAD") or repo.head()
    if log.exists() and log.stat().st_mtime < at:
        return repo.head()
    # The reflog counts whole seconds, but the file's own time has shown that the last move came later.
    earlier = moves[log.exists() :]
    return str(next((commit for commit, second in earlier if int(second) <= at), moves[-1][0]))


def _last_changed(path: Path) -> float:
    """Give the time at which a file was last written, moved or deleted. No program can set it back."""
    return next(each for each in (path, *path.parents) if os.path.lexists(each)).lstat().st_ctime


def _ignored_invariants(repo: Repo, settings: Settings) -> list[str]:
    places = files_of(hidden.all_paths(settings.config), settings.project)
    named = [settings.from_root(str(each)) for each in (*places, settings.file) if each and each != "."]
    if not (inside := [each for each in named if not each.startswith("..")]):
        return []
    files = repo.fields("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--", *inside)
    return [
        file
        for file in files
        if (file in inside or file.endswith(snapshot.SOURCE_SUFFIXES))
        and _NOT_SOURCE.isdisjoint(file.split("/"))
        and not is_secret_file(file)
    ]
