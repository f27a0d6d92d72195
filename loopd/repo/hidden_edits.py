"""Some local edits are hidden from git, by an index flag or by a clean filter. The service sees them on any commit."""

import os
from collections.abc import Collection, Iterable

from loopd.patch.transfer import transfer
from loopd.repo import edits
from loopd.repo.git import Repo

SNAPSHOT_SUBJECT = "Snapshot of uncommitted work"


def stripped_by_filters(repo: Repo, tracked: Collection[str]) -> list[str]:
    """List the files whose clean filter has no smudge filter to put back what it takes out."""
    rows = os.fsdecode(repo.attempt("config", "-z", "--get-regexp", r"^filter\.").stdout).split("\0")
    commands = {key: command for key, _, command in (row.partition("\n") for row in rows)}
    drivers = {key.removeprefix("filter.").removesuffix(".clean") for key in commands if key.endswith(".clean")}
    one_way = {name for name in drivers if commands.get(f"filter.{name}.smudge", "") in ("", "cat")}
    return [file for file, name in repo.attributes(tracked, "filter").items() if name in one_way] if one_way else []


def read_edited(repo: Repo, head: str, files: Iterable[str]) -> dict[str, bytes]:
    """Read those of these working files that differ from the commit's."""
    contents = {file: content for file in files if (content := edits.read(repo.root / file)) is not None}
    return {file: content for file, content in contents.items() if content != repo.file(head, file)}


def overlay(repo: Repo, head: str, snapshot: str, hidden: dict[str, bytes], commit: str) -> dict[str, bytes]:
    """Give the files to write over a checkout of `commit`, so that it has the hidden edits too."""
    grew_from_a_snapshot = repo.line("rev-list", "-1", f"--grep=^{SNAPSHOT_SUBJECT}$", commit, f"^{head}")
    base, files = snapshot if grew_from_a_snapshot else head, {}
    for file, local in hidden.items():
        if (content := repo.file(commit, file)) is None:
            continue
        edited = transfer(repo.file(base, file) or b"", local, content)
        if edited is None:  # the commit has other lines there: a patch wins, and an older version does not
            edited = content if grew_from_a_snapshot else local
        if edited != content:
            files[file] = edited
    return files
