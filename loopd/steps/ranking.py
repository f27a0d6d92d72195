"""Rank the suspects of each failure, and group the failures that have one likely cause."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from loopd import hidden
from loopd.budget import Budget
from loopd.config.load import Settings
from loopd.errors import SuiteBroken, WillNotStart
from loopd.locate.bundle import Culprit, Suspect
from loopd.locate.rank import share_cause
from loopd.repo.git import Repo
from loopd.repo.workspace import Workspace
from loopd.results import START, Result, Results, Selection
from loopd.state.events import Progress
from loopd.state.store import Journal
from loopd.steps.bisect import Bisector
from loopd.steps.code_view import CodeView
from loopd.steps.verdicts import Verdicts
from loopd.steps.verifier import Verifier
from loopd.targets.target import Code
from loopd.trace.coverage import Coverage

FAILURES_IN_A_BUNDLE = 6
RANKED_FAILURES = 50  # one fault can fail thousands of tests


@dataclass(frozen=True)
class Group:
    """Failures with one likely cause."""

    failures: Results
    view: CodeView

    @property
    def ids(self) -> frozenset[str]:
        return frozenset(failure.id for failure in self.failures)

    @property
    def shown(self) -> Results:
        """Give the failures that go into the group's bundle."""
        return self.failures[:FAILURES_IN_A_BUNDLE]


@dataclass
class Ranking:
    """Keeps the view of the code that was ranked last, and the latest suspects of each failure."""

    repo: Repo
    workspace: Workspace
    verifier: Verifier
    bisector: Bisector
    settings: Settings
    selection: Selection
    budget: Budget
    journal: Journal

    def __post_init__(self) -> None:
        self.suspects: dict[str, tuple[Suspect, ...]] = {}
        self.view: CodeView | None = None

    def rank(self, verdicts: Verdicts, trace: bool) -> CodeView:
        """Rank every failure, afresh for each version of the code. With `trace`, a patched version is traced again."""
        if self.view and self.view.verdicts is verdicts:
            return self.view
        coverage = verdicts.coverage
        if verdicts.verdict(START) != "failed":
            if coverage is None and trace:
                coverage = self._trace_again(verdicts)
            if coverage is None or coverage.note:
                why = coverage.note.rstrip(".") if coverage else "that needs a start target, loop.trace and suite.rerun"
                self.journal.note("trace", f"The service was not traced ({why}), so suspects are less sure.")
        self.journal.emit(Progress(text="Ranking suspects"))
        self.view = view = self._view_of(verdicts, coverage)
        failing = verdicts.failing(self.settings.config)
        failures = [result for result in verdicts.results if result.id in failing]
        for some in (hidden.visible(failures), hidden.only(failures)):
            ranked: dict[object, tuple[Suspect, ...]] = {}
            alike: dict[object, tuple[Suspect, ...]] = {}
            for failure in some:
                if _test_key(failure) not in ranked and len(ranked) < RANKED_FAILURES:
                    ranked[_test_key(failure)] = alike[_error_key(failure)] = self._suspects_of(failure)
                self.suspects[failure.id] = ranked.get(_test_key(failure), alike.get(_error_key(failure), ()))
        return view

    def first_group(self, failures: Sequence[Result]) -> Group:
        """Group the first of these ranked failures with those that point at the same place."""
        lead = failures[0]
        self.suspects[lead.id] = self.suspects[lead.id] or self._suspects_of(lead)

        def belongs(other: Result) -> bool:
            return _test_key(other) == _test_key(lead) or share_cause(self.suspects[lead.id], self.suspects[other.id])

        return Group(tuple(filter(belongs, failures)), self.current_view())

    def rank_group(self, group: Group) -> tuple[tuple[Suspect, ...], Culprit | None]:
        """Look for the commit that broke the group, and rank the code for its failures together."""
        lead, view = group.failures[0], group.view
        culprit = self.bisector.culprit(tuple(failure.id for failure in group.failures), view.sources.files)
        view.enter()
        if culprit:
            self.suspects.update(dict.fromkeys(group.ids, view.suspects(group.shown, (culprit.parent, culprit.commit))))
        elif len(group.failures) > 1:
            return view.suspects(group.shown, self.bisector.since_green(lead.id)), None
        return self.suspects[lead.id], culprit

    def current_view(self) -> CodeView:
        """Give the view of the code that is being mended. `apply` has built none, and gets one of the user's tree."""
        self.view = self.view or self._view_of(Verdicts(()), None)
        return self.view

    def _suspects_of(self, failure: Result) -> tuple[Suspect, ...]:
        self.budget.seconds_left()
        return self.current_view().suspects((failure,), self.bisector.since_green(failure.id))

    def _trace_again(self, verdicts: Verdicts) -> Coverage | None:
        """Trace this version if the last one was traced, or would have been had it started."""
        last = self.view
        if last and (last.coverage or (START in last.verdicts.by_id and self.settings.config.loop.trace)):
            with suppress(WillNotStart, SuiteBroken):
                return self.verifier.trace(Code(verdicts.commit), verdicts)
        return None

    def _view_of(self, verdicts: Verdicts, coverage: Coverage | None) -> CodeView:
        commit, scratch = verdicts.commit or self.workspace.base.commit, self.workspace.scratch()
        greens = self.bisector.greens(verdicts.failing(self.settings.config))
        return CodeView(
            self.repo,
            scratch,
            commit,
            self.settings,
            self.selection,
            verdicts,
            coverage,
            greens,
            self.verifier.runner.judges,
        )


def _error_key(result: Result) -> object:
    """Give a key that is equal for failures with one kind of error, raised in one place outside the test's file."""
    place = [frame for frame in result.frames[-1:] if result.location and frame.file != result.location.file]
    return result.message.partition(" ")[0], *place


def _test_key(result: Result) -> object:
    """Give a key that is equal for the cases of one parametrised invariant that fail at the same line."""
    return hidden.group_key(result, (result.location, result.frames)) if result.location else result.id
