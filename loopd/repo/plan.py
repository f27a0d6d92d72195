"""Work out how changes fit the user's branch and files as they are now. Nothing of theirs is touched."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from loopd.patch.paths import why_taken
from loopd.patch.transfer import Conflict, transfer_file
from loopd.repo import edits
from loopd.repo.committer import Committer, NotCommitted
from loopd.repo.git import REGULAR_MODES, Change, Repo, Sides


@dataclass
class Plan:
    repo: Repo
    committer: Committer
    branch: str | None
    head: str
    tip: str
    working: dict[str, Sides] = field(default_factory=dict)

    def add(self, change: Change, message: str | None) -> str | None:
        """Add a change and give its commit, or None if it has no message or is to lines that are not committed.

        After NotCommitted, the plan is as it was.
        """
        working = self._on_working_files(change, self.working, "it no longer applies: {} has changed in the same place")
        if message is not None and (blobs := on_commit(self.repo, change, self.tip)):
            return self._commit(blobs, message, working)
        self.working = working
        return None

    def add_written(self, blobs: dict[str, bytes], message: str) -> None:
        """Commit content that the working files already hold."""
        self._commit(blobs, message, self.working)

    def _commit(self, blobs: Mapping[str, bytes | None], message: str, working: Change) -> str:
        commit = self.committer.commit(self.tip, blobs, message)
        made = self.repo.change(self.tip, commit)
        if not blobs.keys() <= made.keys():
            raise NotCommitted("a hook took the change out again")
        rewrites = {file: (blobs.get(file, old), new) for file, (old, new) in made.items() if blobs.get(file) != new}
        self.working = self._on_working_files(rewrites, working, "a hook rewrote {} where it has uncommitted edits")
        self.tip = commit
        return commit

    def _on_working_files(self, change: Change, so_far: Change, problem: str) -> dict[str, Sides]:
        result = dict(so_far)
        for file, (before, after) in change.items():
            if before is None and file not in so_far and (why := why_taken(self.repo.root, file)):
                raise NotCommitted(f"{file} cannot be created: it {why}")
            on_disk, now = so_far.get(file) or (edits.read(self.repo.root / file),) * 2
            try:
                result[file] = (on_disk, transfer_file(before, after, now))
            except Conflict:
                raise NotCommitted(problem.format(file)) from None
        return result


def on_commit(repo: Repo, change: Change, commit: str) -> dict[str, bytes | None] | None:
    """Give the commit's files with the change, or None if it lacks the lines, or the room for a new file."""
    blobs, modes = {}, repo.modes(commit, *change)
    for file, (before, after) in change.items():
        if not (_has_room(repo, commit, file) if before is None else modes.get(file) in REGULAR_MODES):
            return None
        try:
            blobs[file] = transfer_file(before, after, repo.file(commit, file), strict=True)
        except Conflict:
            return None
    return blobs


def _has_room(repo: Repo, commit: str, file: str) -> bool:
    folders = map(str, PurePosixPath(file).parents[:-1])
    folder, _, name = file.rpartition("/")
    return name not in repo.entries(commit, folder) and not repo.file_entries(commit, list(folders))
