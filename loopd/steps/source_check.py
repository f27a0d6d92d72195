"""Read from a patch's source whether it must wait for a person."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from loopd import hidden
from loopd.languages import role_of
from loopd.patch.change import Change, outline_of, read_change
from loopd.patch.special_casing import special_case
from loopd.patch.weakening import weakening
from loopd.repo.git import Repo
from loopd.repo.history import first_commit_with
from loopd.results import START
from loopd.state.record import WHAT_TO_DO
from loopd.steps.claim import Claim
from loopd.steps.code_view import CodeView
from loopd.text import one_line


@dataclass
class SourceCheck:
    repo: Repo
    view: Callable[[], CodeView]
    last_green: Callable[[str], str | None]
    _parsed: dict[tuple[str, str], list[Change]] = field(default_factory=dict)  # by the two commits

    def special_casing(self, claim: Claim) -> str:
        failures = hidden.visible(claim.before.by_id[each] for each in sorted(claim.aimed_at))
        test_text = "\n".join(each.text for each in self.view().tests(failures)) if failures else ""
        green = self._green(claim)
        for change in self._changes(claim):
            then = self.repo.blob(green, change.file) if green else None
            if how := special_case(change, test_text, outline_of(change.file, then) if then else None):
                return f"it special-cases: in {change.file}, {one_line(how)}"
        return ""

    def weakening(self, claim: Claim) -> str:
        """Stand in for requests without credentials, where those cannot be sent."""
        for change in self._changes(claim):
            if how := weakening(change):
                return f"it may let in a caller with no credentials: in {change.file} it {one_line(how)}"
        return ""

    def taking_back(self, claim: Claim) -> str:
        """Stand in for unrecorded replies: the failure shows a refusal, and the diff a field that comes back."""
        failures = [claim.before.by_id[each] for each in claim.mended & claim.before.by_id.keys()]
        statuses = [each.exchanges[-1].status or 500 for each in failures if each.exchanges]
        if any(claim.before.by_id[each].unloaded for each in claim.aimed_at & claim.before.by_id.keys()):
            return ""  # nobody means to break an import
        if any(each.verdict == "timeout" for each in failures) or any(status >= 500 for status in statuses):
            return ""
        if any(status >= 400 for status in statuses) and self.has_changed_since_written(claim):
            return f"it reopens what someone closed: the invariant's request gets {max(statuses)}. {WHAT_TO_DO}"
        if self.only_takes_back(claim):
            return f"it reopens what someone closed: it only takes back what was added or deleted. {WHAT_TO_DO}"
        return ""

    def only_takes_back(self, claim: Claim) -> bool:
        """Tell whether the patch only deletes what was added since the invariant held, or only restores what went."""
        if not (since := self._green(claim) or next(self._written_at(claim), None)):
            return False
        added, removed = self._words(claim.old, claim.new)
        came, went = self._words(since, claim.old)
        return bool((added and not removed and added <= went) or (removed and not added and removed <= came))

    def has_changed_since_written(self, claim: Claim) -> bool:
        """Tell whether the service has changed since a mended invariant was written, when it presumably held."""
        files = self.view().sources.files
        return any(
            not commit or not files.isdisjoint(self.repo.changed_code(commit, claim.old))
            for commit in self._written_at(claim)
        )

    def _written_at(self, claim: Claim) -> Iterator[str | None]:
        places = {claim.after.by_id[each].location for each in claim.mended - {START}}
        for place in places:
            yield first_commit_with(self.repo, claim.old, place.file if place else None, place.line if place else 0)

    def _green(self, claim: Claim) -> str | None:
        green = next(filter(None, map(self.last_green, sorted(claim.aimed_at))), None)
        return self.repo.resolve(green) if green else None

    def _changes(self, claim: Claim) -> list[Change]:
        commits = claim.old, claim.new
        if commits not in self._parsed:
            self._parsed[commits] = [
                read_change(file, before, after)
                for file, (before, after) in self.repo.change(*commits).items()
                if after is not None and role_of(file) != "prose"
            ]
        return self._parsed[commits]

    def _words(self, old: str, new: str) -> tuple[Counter[bytes], Counter[bytes]]:
        """Count the words that a change adds to the service's files, and those that it removes."""
        files = self.view().sources.files.intersection(self.repo.changed_files(old, new))
        before, after = (
            Counter(word for file in files for word in re.findall(rb"\w+", self.repo.blob(commit, file) or b""))
            for commit in (old, new)
        )
        return after - before, before - after
