"""Leave alone what someone meant: a commit that is marked so, a revert and a dismissal."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import groupby

from loopd.patch.values import Refused
from loopd.repo.git import Change, Repo
from loopd.repo.history import messages
from loopd.repo.workspace import Workspace
from loopd.results import Result
from loopd.state.record import WHAT_TO_DO
from loopd.state.store import Journal, Store
from loopd.steps.bisect import Bisector
from loopd.steps.rejections import LineEdit, Rejection, edits_of, rejections
from loopd.text import one_line

_MARK = re.compile(r"(?i:^Loopd-Intended:.*)|^BREAKING[ -]CHANGE:.*|\A\w+(?:\([^)\n]*\))?!:.*", re.MULTILINE)


def mark_of(message: str) -> str | None:
    """Give the line by which a commit's message says that what it breaks is meant."""
    found = _MARK.search(message)
    return found[0].strip() if found else None


@dataclass
class Intent:
    repo: Repo
    workspace: Workspace
    store: Store
    bisector: Bisector
    journal: Journal
    last_green: Callable[[str], str | None]
    meant: set[str] = field(default_factory=set)  # invariants that a marked commit broke
    waiting: list[tuple[str, set[LineEdit]]] = field(default_factory=list)  # the run and edits of each such patch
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

    def tell_of_rejections(self, failures: Sequence[Result]) -> None:
        """Note each patch for these failures that a person has turned down."""
        failing = {failure.id for failure in failures}
        for each in self._rejections:
            if each.stands_for(each.invariants & failing, self.repo, self.last_green):
                self.journal.note("rejected", f"A person {each.how} a patch for this failure ({each.name}).")

    def refuse_if_known(self, invariants: Sequence[str], change: Change) -> None:
        """Refuse a patch that a person has turned down, or that waits already, whoever writes it now."""
        standing = self._standing(invariants)
        edits = edits_of(change) if standing or self.waiting else set()
        for each in standing:
            if each.edits and each.edits <= edits:
                text = f"A person {each.how} this very patch ({each.name}), so loopd does not offer it again."
                self.journal.note("rejected", f"{text} Mend the code another way, or update the invariant.")
                raise Refused(each.how, text)
        for run_id, waiting in self.waiting:
            if waiting and waiting == edits:
                raise Refused("repeat", f"This very patch waits for review already (run {run_id}).")

    def doubt(self, invariants: Sequence[str], change: Change) -> str:
        """Say why this change may go against what someone meant, if it may."""
        edits = edits_of(change)
        touched = {(file, line) for file, old, _ in edits for line in old}
        for each in self._standing(invariants):
            is_on_its_lines = any((file, line) in touched for file, old, _ in each.edits for line in old)
            if each.how == "reverted" and is_on_its_lines:
                return f"it changes lines that a person put back ({each.name})"
            if each.how == "dismissed" and (is_on_its_lines or each.invariants.intersection(invariants)):
                return f"a person dismissed another patch for this ({each.name}). {WHAT_TO_DO}"
        for each in self._rejections:
            if each.how == "dismissed" and each.edits and each.edits <= edits:
                return f"a person dismissed this very patch when the invariant last failed ({each.name})"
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

    def _standing(self, invariants: Sequence[str]) -> list[Rejection]:
        """List the rejections, but for those from before these invariants, and their own that fail, last held."""
        return [
            each
            for each in self._rejections
            if each.stands_for({*invariants, *(each.invariants & self._failing)}, self.repo, self.last_green)
        ]

    @cached_property
    def _failing(self) -> set[str]:
        return set(self.journal.record.failures)

    @cached_property
    def _rejections(self) -> list[Rejection]:
        return rejections(self.repo, self.store, self.journal.record.start.project, self.workspace.base.head or "HEAD")
