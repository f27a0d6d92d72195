"""Find the patches that a person has turned down, by reverting them or by dismissing their proposal."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from typing import Literal

from loopd.languages.language import lines_of, text_of
from loopd.patch.diff import differences
from loopd.repo import history
from loopd.repo.git import Change, Repo
from loopd.state.store import Store, has_dismissed_proposal

SEARCHED_COMMITS = 2000
_COMMENT = re.compile(r"(?:^|\s)(?:#|//|--\s).*|/\*.*?\*/")

LineEdit = tuple[str, tuple[str, ...], tuple[str, ...]]  # a file, the lines that go from it, and those that come


@dataclass(frozen=True)
class Rejection:
    how: Literal["reverted", "dismissed"]
    name: str  # of the commit or the run
    run_id: str  # empty if that is not known
    made_on: str  # a commit
    edits: set[LineEdit]  # what the patch did
    invariants: frozenset[str]  # those that it was for

    def stands_for(self, invariants: Collection[str], repo: Repo, last_green: Callable[[str], str | None]) -> bool:
        """Tell whether one of these invariants has not held since."""
        greens = set(map(last_green, invariants))
        return not all(green and green != self.made_on and repo.is_ancestor(self.made_on, green) for green in greens)


def rejections(repo: Repo, store: Store, project: str, head: str) -> list[Rejection]:
    """List them all. Another project's patch stays rejected here too, but its invariants are not this project's."""

    def is_ours(run_id: str) -> bool:
        record = store.read_if_intact(run_id) if re.fullmatch("[0-9a-z-]+", run_id) else None
        return not record or record.start.project == project

    found = (*_reverted_by_commits(repo, head), *_reverted_in_the_files(repo, store), *_dismissed(repo, store))
    return [each if is_ours(each.run_id) else replace(each, invariants=frozenset()) for each in found]


def edits_of(change: Change) -> set[LineEdit]:
    """Reduce a change to what it does, without anchors, comments and spacing."""
    edits = set()
    for file, sides in change.items():
        old, new = ([code for line in lines_of(text_of(side or b"")) if (code := _bare(line))] for side in sides)
        # An insertion is known by the line before it.
        edits |= {
            (file, tuple(old[a:b] or old[max(a - 1, 0) : a]), tuple(new[c:d])) for a, b, c, d in differences(old, new)
        }
    return edits


def edits_in(repo: Repo, commits: Collection[str]) -> set[LineEdit]:
    """Give the edits of a patch, from the first of its commits that this clone has."""
    commit = history.first_present(repo, commits)
    return edits_of(repo.change(f"{commit}^", commit)) if commit else set()


def _bare(line: str) -> str:
    return "".join(_COMMENT.sub("", line).split())


def _reverted_by_commits(repo: Repo, head: str) -> Iterator[Rejection]:
    recent = history.messages(repo, f"--max-count={SEARCHED_COMMITS}", head)
    for commit, message in recent.items():
        named = re.search(r"^This reverts commit (\w+)", message, re.MULTILINE)
        original = recent.get(named[1], "") if named else ""
        if ("\nLoopd-Reverts:" in message or "\nLoopd-Run:" in original) and (parent := repo.resolve(f"{commit}^")):
            invariants = frozenset(history.trailers(original, "Loopd-Invariant"))
            edits = edits_of(repo.change(commit, parent))
            run_id = "".join(history.trailers(original, "Loopd-Run")[:1])
            yield Rejection("reverted", f"commit {commit[:12]}", run_id, parent, edits, invariants)


def _reverted_in_the_files(repo: Repo, store: Store) -> Iterator[Rejection]:
    """A patch that was only ever in the working file leaves no commit when it is reverted."""
    for row in store.rows():
        record = store.read_if_intact(row["run_id"]) if row["outcome"] == "reverted" else None
        for patch in record.patches if record else ():
            if record and record.start.head and not patch.settled.commit:
                run_id, edits = row["run_id"], edits_in(repo, [patch.tried.commit])
                yield Rejection("reverted", f"run {run_id}", run_id, record.start.head, edits, patch.invariants)


def _dismissed(repo: Repo, store: Store) -> Iterator[Rejection]:
    for record in store.proposals(has_dismissed_proposal):
        for patch in record.proposed:
            if record.state_of(patch) == "dismissed" and record.start.head:
                run_id, edits = record.start.run_id, edits_in(repo, patch.commits)
                yield Rejection("dismissed", f"run {run_id}", run_id, record.start.head, edits, patch.invariants)
