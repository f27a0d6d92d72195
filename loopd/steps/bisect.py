"""Find the change that broke an invariant, by running old versions of the service."""

import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from loopd.config.schema import Config
from loopd.errors import SuiteBroken, WillNotStart
from loopd.locate import history
from loopd.locate.bundle import Culprit
from loopd.repo.git import Repo
from loopd.repo.history import messages
from loopd.repo.workspace import Workspace
from loopd.results import START, is_among
from loopd.state.events import CulpritFound, Progress
from loopd.state.store import Journal
from loopd.steps.focus import Focus
from loopd.steps.runner import Runner
from loopd.steps.verdicts import Verdicts
from loopd.targets.abilities import pass_abilities
from loopd.targets.target import Code


@dataclass
class Bisector:
    repo: Repo
    workspace: Workspace
    runner: Runner
    config: Config
    journal: Journal
    last_green: Callable[[str], str | None]
    may_bisect: bool
    focus: Focus
    _seen: dict[tuple[str, frozenset[str] | None], Verdicts] = field(default_factory=dict)  # by commit, and what ran
    seconds: dict[str, float] = field(default_factory=dict)  # how long the pass at each commit took
    _good: dict[str | None, str | None] = field(default_factory=dict)  # by the name that is remembered
    _found: dict[str, Culprit | None] = field(default_factory=dict)

    def good(self, invariant: str) -> str | None:
        """Give the commit at which it last held, if the code has changed since."""
        if (remembered := self.last_green(invariant)) not in self._good:
            commit = self.repo.resolve(remembered) if remembered else None
            is_changed = commit and not self.repo.same_code(commit, self.workspace.base.commit)
            self._good[remembered] = commit if is_changed else None
        return self._good[remembered]

    def greens(self, invariants: Collection[str]) -> list[str]:
        """Give the commits at which these last held. Failing that, give the last at which anything did, or HEAD."""
        remembered = set(map(self.last_green, invariants)) - {None} or {self.last_green(START)}
        found = sorted(commit for name in remembered if name and (commit := self.repo.resolve(name)))
        return found or [self.workspace.base.head or self.workspace.base.commit]

    def culprit(self, invariants: tuple[str, ...], shown: Collection[str]) -> Culprit | None:
        """Find the change that broke the first of these. Its diff holds only files that may be shown."""
        if invariants[0] not in self._found:
            self._found[invariants[0]] = self._search(invariants, shown)
        return self._found[invariants[0]]

    def breaking_change(self, invariant: str) -> tuple[str, str] | None:
        """Give the two commits between which it broke: around its culprit if that is known, or since it last held."""
        if culprit := self._found.get(invariant):
            return culprit.parent, culprit.commit
        return self.since_green(invariant)

    def since_green(self, invariant: str) -> tuple[str, str] | None:
        good = self.good(invariant)
        return (good, self.workspace.base.commit) if good else None

    def _search(self, invariants: tuple[str, ...], shown: Collection[str]) -> Culprit | None:
        repo, base, lead = self.repo, self.workspace.base, invariants[0]
        if not (good := self.good(lead)):
            return None
        if not self.may_bisect:
            if not self.config.target.disposable:
                needs = "" if pass_abilities(self.config).starts_each_pass else "a start target and "
                text = f"With {needs}disposable = true, loopd would bisect to find what broke it."
                self.journal.note("disposable", f"It last held at {good[:12]}. {text}")
            return None
        began, steps = time.monotonic(), len(self._seen)
        only = self.focus.few(invariants, [lead])
        if only and not self._holds(lead, good, only):  # it may need the invariants before it
            only = None
        found = history.bisect(repo, good, base.commit, lambda commit: self._holds(lead, commit, only))
        if found is None:
            self.journal.note("culprit", f"No culprit: as it is written today, {lead} does not pass at {good[:12]}.")
            return None
        if found.skipped:
            text = f"{found.skipped} just before {found.bad[:12]} could not be judged, and may be the real culprit."
            self.journal.note("culprit", f"Of the commits, {text}")
        uncommitted = found.bad == base.commit != base.head
        message = messages(repo, "-1", found.bad)[found.bad]
        subject = " ".join(message.partition("\n\n")[0].split())
        diff = repo.diff(found.good, found.bad, [f for f in repo.changed_files(found.good, found.bad) if f in shown])
        diff = "\n".join(diff.split("\n")[:2000])
        self.journal.emit(
            CulpritFound(
                invariants=invariants,
                commit=None if uncommitted else found.bad,
                subject=subject,
                diff=diff,
                steps=len(self._seen) - steps,
                seconds=round(time.monotonic() - began, 3),
            )
        )
        return Culprit(found.bad, found.good, subject, diff, uncommitted, message)

    def _holds(self, invariant: str, commit: str, only: frozenset[str] | None) -> bool | None:
        if (commit, only) not in self._seen:
            self.journal.emit(Progress(text=f"Bisecting: trying {commit[:12]}"))
            began = time.monotonic()
            verdicts = self._run(commit, only, todays_suite=True)
            if is_among(invariant, frozenset(each.id for each in verdicts.results if each.unloaded)):
                verdicts = self._run(commit, only, todays_suite=False)  # today's tests may import something newer
            self._seen[commit, only], self.seconds[commit] = verdicts, time.monotonic() - began
        verdicts = self._seen[commit, only]
        if invariant in verdicts.passing or invariant in verdicts.loaded:
            return True
        return False if invariant in verdicts.failing(self.config) else None

    def _run(self, commit: str, only: frozenset[str] | None, todays_suite: bool) -> Verdicts:
        try:
            return self.runner.run(Code(commit), only, todays_suite=todays_suite)
        except (WillNotStart, SuiteBroken):
            return Verdicts(())
