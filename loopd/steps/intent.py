"""Leave alone what someone meant: a commit that is marked so, and a revert."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import groupby

from loopd.languages.language import lines_of, text_of
from loopd.patch.diff import differences
from loopd.patch.values import Refused
from loopd.repo.git import Change, Repo
from loopd.repo.history import messages
from loopd.repo.workspace import Workspace
from loopd.results import Result
from loopd.state.store import Journal, Store
from loopd.steps.bisect import Bisector
from loopd.text import one_line

SEARCHED_COMMITS = 2000
WHAT_TO_DO = "The invariant may be stale: update it if that change was meant, or else apply this proposal."
_MARK = re.compile(r"(?i:^Loopd-Intended:.*)|^BREAKING[ -]CHANGE:.*|\A\w+(?:\([^)\n]*\))?!:.*", re.MULTILINE)
_COMMENT = re.compile(r"(?:^|\s)(?:#|//|--\s).*|/\*.*?\*/")

LineEdit = tuple[str, tuple[str, ...], tuple[str, ...]]  # a file, the lines that go from it, and those that come


def mark_of(message: str) -> str | None:
    """Give the line by which a commit's message says that what it breaks is meant."""
    found = _MARK.search(message)
    return found[0].strip() if found else None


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


def _bare(line: str) -> str:
    return "".join(_COMMENT.sub("", line).split())


@dataclass
class Intent:
    repo: Repo
    workspace: Workspace
    store: Store
    bisector: Bisector
    journal: Journal
    last_green: Callable[[str], str | None]
    meant: set[str] = field(default_factory=set)  # invariants that a marked commit broke
    _asked: set[str] = field(default_factory=set)

    def find_meant(self, failures: Sequence[Result], shown: frozenset[str]) -> None:
        """Add those that a marked commit broke to `meant`. Nothing is bisected unless such a commit is in range."""
        found, marked_since = [], cache(lambda good: list(self._marked(good, self.workspace.base.commit)))
        for invariant in (failure.id for failure in failures if failure.id not in self._asked):
            self._asked.add(invariant)
            good = self.bisector.good(invariant)
            marked = marked_since(good) if good else []
            if marked and (culprit := self.bisector.culprit((invariant,), shown)):
                blamed = (each for each in marked if self._brought(each[0], culprit.parent, culprit.commit))
                if mark := next(blamed, None):
                    found.append((mark, invariant))
        for (commit, line), rows in groupby(sorted(found), key=lambda row: row[0]):
            invariants = [invariant for _, invariant in rows]
            self.meant.update(invariants)
            text = f"Commit {commit[:12]} is marked as meant ({one_line(line)}), so nothing lands for what it broke."
            stale = f"These invariants may be stale: {', '.join(invariants[:10])}. Update them, or revert that commit."
            self.journal.note("stale", f"{text} {stale}")

    def refuse_if_reverted(self, invariants: Sequence[str], change: Change) -> None:
        for name, reverted in self._reverts(invariants):
            if reverted and reverted <= edits_of(change):
                text = f"A person reverted this very patch ({name}), so loopd does not land it again."
                self.journal.note("reverted", f"{text} Mend the code another way, or update the invariant.")
                raise Refused("reverted", text)

    def doubt(self, invariants: Sequence[str], change: Change) -> str:
        """Say why this change may go against what someone meant, if it may."""
        touched = {(file, line) for file, old, _ in edits_of(change) for line in old}
        for name, reverted in self._reverts(invariants):
            if any((file, line) in touched for file, old, _ in reverted for line in old):
                return f"it changes lines that a person put back ({name})"
        for old, new in dict.fromkeys(filter(None, map(self.bisector.breaking_change, invariants))):
            # A marked commit that is known to be the culprit never gets this far.
            for commit, line in self._marked(old, new):
                return f"commit {commit[:12]} is marked as meant ({one_line(line)}), and may be the cause. {WHAT_TO_DO}"
        return ""

    def _marked(self, old: str, new: str) -> Iterator[tuple[str, str]]:
        for commit, message in messages(self.repo, f"{old}..{new}").items():
            if line := mark_of(message):
                yield commit, line

    def _brought(self, commit: str, good: str, bad: str) -> bool:
        """Tell whether a commit is among those that may have broken it, or is the merge that brought them."""
        is_ancestor = self.repo.is_ancestor
        if is_ancestor(commit, bad):
            return not is_ancestor(commit, good)
        return is_ancestor(bad, f"{commit}^2") and not is_ancestor(bad, f"{commit}^")

    def _reverts(self, invariants: Sequence[str]) -> Iterator[tuple[str, set[LineEdit]]]:
        """List the reverted patches, but for those from before these invariants last held."""
        greens = [self.last_green(each) for each in invariants]
        for name, commit, edits in self._all_reverts:
            if not all(green and self.repo.is_ancestor(commit, green) and commit != green for green in greens):
                yield name, edits

    @cached_property
    def _all_reverts(self) -> list[tuple[str, str, set[LineEdit]]]:
        """Each has a name, the commit that it was made on, and what the patch did."""
        found = []
        repo, head = self.repo, self.workspace.base.head or "HEAD"
        recent = messages(repo, f"--max-count={SEARCHED_COMMITS}", head)
        for commit, message in recent.items():
            named = re.search(r"^This reverts commit (\w+)", message, re.MULTILINE)
            is_ours = "\nLoopd-Reverts:" in message or (named and "\nLoopd-Run:" in recent.get(named[1], ""))
            if is_ours and (parent := repo.resolve(f"{commit}^")):
                found.append((f"commit {commit[:12]}", parent, edits_of(repo.change(commit, parent))))
        # A patch that was only ever in the working file leaves no commit when it is reverted.
        for row in self.store.rows():
            record = self.store.read(row["run_id"]) if row["outcome"] == "reverted" else None
            for patch in record.patches if record else ():
                if record and record.start.head and not patch.settled.commit and repo.resolve(patch.tried.commit):
                    change = repo.change(f"{patch.tried.commit}^", patch.tried.commit)
                    found.append((f"run {row['run_id']}", record.start.head, edits_of(change)))
        return found
