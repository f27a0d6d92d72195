"""From verdicts to a bundle: rank each failure, group those with one cause, and gather the evidence."""

import time
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from loopd.errors import UserError, WillNotStart
from loopd.fixers.provider import Case
from loopd.locate.bundle import Bundle, Suspect, Tried
from loopd.locate.rank import share_cause
from loopd.patch.gate import Gate
from loopd.repo.workspace import Workspace
from loopd.reports.prompt import render
from loopd.results import Result, Results, Selection
from loopd.state.events import BundleBuilt, Progress
from loopd.state.store import Journal
from loopd.steps.bisect import Detective
from loopd.steps.scene import Scene, same_test
from loopd.steps.verdicts import Verdicts, finding
from loopd.steps.verifier import Verifier
from loopd.system.files import write_whole
from loopd.targets.target import Code

FAILURES_IN_A_BUNDLE = 6


@dataclass(frozen=True)
class Group:
    """Failures with one likely cause."""

    failures: Results
    scene: Scene

    @property
    def ids(self) -> frozenset[str]:
        return frozenset(failure.id for failure in self.failures)


@dataclass
class Investigator:
    workspace: Workspace
    verifier: Verifier
    detective: Detective
    gate: Gate
    journal: Journal
    selection: Selection
    folder: Path  # for bundles
    keep: Callable[[Bundle], None] | None = None
    suspects: dict[str, tuple[Suspect, ...]] = field(default_factory=dict)  # the latest for each failure
    scene: Scene | None = None
    bundles: int = 0

    def __post_init__(self) -> None:
        self.settings = self.verifier.runner.shell.settings

    def next_group(self, verdicts: Verdicts, skip: Collection[str]) -> Group | None:
        waiting = [result for result in verdicts.fixable(self.settings.config.suite) if result.id not in skip]
        if not waiting:
            return None
        scene, lead = self.survey(verdicts, trace=True), waiting[0]

        def belongs(other: Result) -> bool:
            return same_test(other) == same_test(lead) or share_cause(self.suspects[lead.id], self.suspects[other.id])

        return Group(tuple(filter(belongs, waiting)), scene)

    def survey(self, verdicts: Verdicts, trace: bool) -> Scene:
        """Rank every failure, afresh for each version of the code."""
        if self.scene and self.scene.verdicts is verdicts:
            return self.scene
        coverage = verdicts.coverage
        if coverage is None and trace and self.scene and self.scene.coverage:
            with suppress(WillNotStart):
                coverage = self.verifier.run(Code(verdicts.commit, traced=True), "traced").coverage
        if coverage is None or coverage.note:
            why = coverage.note if coverage else "that needs a start target, loop.trace and suite.rerun"
            self.journal.note("trace", f"The service was not traced ({why.rstrip('.')}), so suspects are less sure.")
        self.journal.emit(Progress(text="Ranking suspects"))
        self.scene = scene = Scene(self.workspace, self.settings, self.selection, verdicts, coverage)
        ranked: dict[object, tuple[Suspect, ...]] = {}
        failing = verdicts.failing(self.settings.config.suite)
        for failure in (result for result in verdicts.results if result.id in failing):
            if same_test(failure) not in ranked:
                self.verifier.runner.budget.seconds_left()
                ranked[same_test(failure)] = scene.suspects((failure,), self._since_green(failure))
            self.suspects[failure.id] = ranked[same_test(failure)]
        return scene

    def case(self, group: Group, iteration: int, tried: tuple[Tried, ...] = ()) -> Case:
        began, scene = time.monotonic(), group.scene
        if iteration and scene.coverage and (strays := sorted(scene.coverage.strays & scene.sources.files)):
            raise UserError(
                f"The service runs {strays[0]} from your own tree, so a patch in the scratch worktree has no effect.",
                "Start it from the current folder, or install it there with target.setup (and target.copy for a "
                "node_modules that links to workspace packages).",
            )
        failures = group.failures[:FAILURES_IN_A_BUNDLE]
        culprit = self.detective.culprit(tuple(failure.id for failure in group.failures), scene.sources.files)
        scene.enter()
        suspects = self.suspects[failures[0].id]
        if culprit or len(failures) > 1:
            change = (culprit.parent, culprit.commit) if culprit else self._since_green(failures[0])
            suspects = scene.suspects(failures, change)
            if culprit:
                self.suspects.update(dict.fromkeys(group.ids, suspects))
        tests = scene.tests(failures)
        bundle = Bundle(failures, tests, suspects, culprit, tried, self.settings.config.fixer.hint or "")
        self.bundles += 1
        path = self.folder / f"bundle-{self.bundles}.md"
        write_whole(path, render(bundle, self.journal.redactor).encode(errors="replace"))
        if self.keep:
            self.keep(bundle)
        findings = tuple(finding(failure, suspects[:10]) for failure in group.failures)
        seconds = round(time.monotonic() - began, 3)
        self.journal.emit(BundleBuilt(iteration=iteration, failures=findings, path=str(path), seconds=seconds))
        check = partial(self.gate.check, tree=scene.tree(tests))
        return Case(bundle, scene.sources, check, partial(check, record=False))

    def _since_green(self, failure: Result) -> tuple[str, str] | None:
        good = self.detective.good(failure.id)
        return (good, self.workspace.base.commit) if good else None
