"""A run has its own line of history: a snapshot of the user's tree, then every attempt, under refs/loopd/<run id>."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from loopd.repo import snapshot
from loopd.repo.git import Repo
from loopd.repo.snapshot import Snapshot

if TYPE_CHECKING:
    from loopd.repo.scratch import Scratch


def run_ref(run_id: str) -> str:
    return f"refs/loopd/{run_id}"


def run_branch(run_id: str) -> str:
    return f"loopd/{run_id}"


class Workspace:
    """Nothing is made until it is first needed, so a green run pays for none of it."""

    def __init__(self, repo: Repo, run_id: str, scratch: "Callable[[], Scratch]", committed_only: bool) -> None:
        self.repo = repo
        self.run_id = run_id
        self.committed_only = committed_only
        self._make_scratch = scratch
        self._scratch: Scratch | None = None
        self._tip: str | None = None

    @cached_property
    def base(self) -> Snapshot:
        """Give the snapshot at which the run began."""
        return self.look()

    @cached_property
    def latest(self) -> Snapshot:
        """Give the user's tree as it was when we last looked."""
        return self.base

    def look(self) -> Snapshot:
        """Take a new snapshot. From here until `close`, the repo stays open for the questions that follow."""
        self.repo.keep_open()
        seen = snapshot.take(self.repo)
        if self.committed_only and seen.head:
            seen = Snapshot(seen.head, seen.head, seen.left_out)
        self.latest = seen
        if self._scratch:
            self._scratch.prepare(seen)
        return seen

    @property
    def tip(self) -> str:
        return self._tip or self.base.commit

    def scratch(self) -> "Scratch":
        if self._scratch is None:
            scratch = self._make_scratch()
            try:
                scratch.prepare(self.latest)
            except BaseException:
                scratch.close()
                raise
            self._scratch = scratch
        return self._scratch

    def apply(self, contents: Mapping[str, bytes], message: str) -> str:
        return self._advance(self.scratch().commit(self.tip, contents, message))

    def go_back_to(self, commit: str, message: str) -> str:
        """Go back by a further commit, so that the attempt stays on record."""
        return self._advance(self.repo.private_commit(f"{commit}^{{tree}}", self.tip, message))

    def propose(self, commit: str) -> None:
        """Point the run's branch at this commit."""
        ref = run_ref(self.run_id)
        # git reads `loopd/<id>` as refs/loopd/<id> first, so merging or pushing the branch would take the snapshot.
        if attempts := self.repo.resolve(ref):
            self.repo.output("update-ref", "-d", ref)
            self.repo.output("update-ref", f"{ref}/attempts", attempts)
        self.repo.output("update-ref", f"refs/heads/{run_branch(self.run_id)}", commit)

    def close(self) -> None:
        self.repo.close()
        if self._scratch:
            self._scratch.close()

    def _advance(self, commit: str) -> str:
        self.repo.output("update-ref", run_ref(self.run_id), commit)
        self._tip = commit
        return commit
