"""Turn verdicts into a bundle: rank each failure, group those with one cause, and gather the evidence."""

import re
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from loopd import hidden
from loopd.budget import Budget
from loopd.config.load import Settings
from loopd.errors import OverBudget, SuiteBroken, UserError, WillNotStart
from loopd.fixers.provider import Case
from loopd.languages.postman import collection_in
from loopd.locate.bundle import Bundle, Excerpt, SinceGreen, Suspect, Tried
from loopd.locate.evidence import with_evidence, with_values_masked
from loopd.locate.rank import share_cause
from loopd.locate.scope import Scope, is_vendored
from loopd.locate.symbols import Symbols
from loopd.patch.gate import Gate
from loopd.patch.values import Patch
from loopd.repo.git import Repo
from loopd.repo.history import messages
from loopd.repo.workspace import Workspace
from loopd.reports.prompt import render
from loopd.results import START, Result, Results, Selection
from loopd.state.events import BundleBuilt, Progress
from loopd.state.store import Journal
from loopd.steps.bisect import Bisector
from loopd.steps.code_view import CodeView, same_test
from loopd.steps.intent import Intent
from loopd.steps.proof import required
from loopd.steps.runner import Runner
from loopd.steps.verdicts import Verdicts, finding
from loopd.steps.verifier import Verifier
from loopd.suites.source import SuiteSources
from loopd.system.files import write_whole
from loopd.targets.target import Code
from loopd.text import count
from loopd.trace.coverage import Coverage

FAILURES_IN_A_BUNDLE = 6
FILES_IN_A_DIFF = 50
COMMITS_READ = 100
PROGRAMS = (".py", ".js", ".mjs", ".cjs", ".ts", ".tsx", ".jsx", ".rb", ".php", ".go", ".rs", ".java")


@dataclass(frozen=True)
class Group:
    """Failures with one likely cause."""

    failures: Results
    view: CodeView

    @property
    def ids(self) -> frozenset[str]:
        return frozenset(failure.id for failure in self.failures)


@dataclass
class Diagnoser:
    repo: Repo
    workspace: Workspace
    runner: Runner
    verifier: Verifier
    bisector: Bisector
    intent: Intent
    gate: Gate
    journal: Journal
    budget: Budget
    settings: Settings
    selection: Selection
    folder: Path  # for bundles
    keep: Callable[[Bundle], None] | None = None
    gather_replies: Callable[[Verdicts], None] = lambda _: None
    suspects: dict[str, tuple[Suspect, ...]] = field(default_factory=dict)  # the latest for each failure
    view: CodeView | None = None
    bundles: int = 0

    def __post_init__(self) -> None:
        self.config = self.settings.config

    def next_group(self, verdicts: Verdicts, skip: Collection[str], for_a_fixer: bool = True) -> Group | None:
        skip = {*skip, *self.verifier.latest(verdicts).intermittent}
        waiting = [result for result in verdicts.fixable(self.config.suite) if result.id not in skip]
        if not waiting:
            return None
        view = self.rank(verdicts, trace=True)
        self.intent.find_meant(waiting, view.sources.files)
        if for_a_fixer and not (waiting := [result for result in waiting if result.id not in self.intent.meant]):
            return None
        lead = waiting[0]

        def belongs(other: Result) -> bool:
            return same_test(other) == same_test(lead) or share_cause(self.suspects[lead.id], self.suspects[other.id])

        return Group(tuple(filter(belongs, waiting)), view)

    def rank(self, verdicts: Verdicts, trace: bool) -> CodeView:
        """Rank every failure, afresh for each version of the code."""
        if self.view and self.view.verdicts is verdicts:
            return self.view
        coverage = verdicts.coverage
        could_trace = self.view and (
            self.view.coverage or (START in self.view.verdicts.by_id and self.config.loop.trace)
        )
        if coverage is None and trace and could_trace and verdicts.verdict(START) != "failed":
            with suppress(WillNotStart):
                code = Code(verdicts.commit, traced=True, passing=verdicts.passing)
                coverage = self.verifier.run(code, "traced").coverage
        if (coverage is None or coverage.note) and verdicts.verdict(START) != "failed":
            why = coverage.note if coverage else "that needs a start target, loop.trace and suite.rerun"
            self.journal.note("trace", f"The service was not traced ({why.rstrip('.')}), so suspects are less sure.")
        self.journal.emit(Progress(text="Ranking suspects"))
        self.view = view = self._view_of(verdicts, coverage)
        ranked: dict[object, tuple[Suspect, ...]] = {}
        failing = verdicts.failing(self.config.suite)
        for failure in (result for result in verdicts.results if result.id in failing):
            if same_test(failure) not in ranked:
                self.budget.seconds_left()
                ranked[same_test(failure)] = view.suspects((failure,), self.bisector.since_green(failure.id))
            self.suspects[failure.id] = ranked[same_test(failure)]
        return view

    def case(self, group: Group, iteration: int, tried: tuple[Tried, ...] = ()) -> Case:
        began, view = time.monotonic(), group.view
        if iteration and view.coverage and (strays := sorted(view.coverage.strays & view.sources.files)):
            raise UserError(
                f"The service runs {strays[0]} from your own tree, so a patch in the scratch worktree has no effect.",
                "Start it from the current folder, or install it there with target.setup (and target.copy for a "
                "node_modules that links to workspace packages).",
            )
        failures = group.failures[:FAILURES_IN_A_BUNDLE]
        culprit = self.bisector.culprit(tuple(failure.id for failure in group.failures), view.sources.files)
        view.enter()
        suspects = self.suspects[failures[0].id]
        if culprit or len(failures) > 1:
            change = (culprit.parent, culprit.commit) if culprit else self.bisector.since_green(failures[0].id)
            suspects = view.suspects(failures, change)
            if culprit:
                self.suspects.update(dict.fromkeys(group.ids, suspects))
        tests = view.tests(failures)
        bundle = Bundle(failures, tests, suspects, culprit, tried, self.config.fixer.hint or "")
        bundle = self._for_a_reader(bundle, group)
        self.bundles += 1
        path = self.folder / f"bundle-{self.bundles}.md"
        write_whole(path, render(bundle, self.journal.redactor).encode(errors="replace"))
        if self.keep:
            self.keep(bundle)
        findings = tuple(finding(failure, suspects[:10]) for failure in group.failures)
        seconds = round(time.monotonic() - began, 3)
        self.journal.emit(BundleBuilt(iteration=iteration, failures=findings, path=str(path), seconds=seconds))
        tree, ids = view.tree(tests), [failure.id for failure in group.failures]

        def check(patch: Patch, record: bool = True) -> Mapping[str, bytes]:
            contents = self.gate.check(patch, tree, record=record)
            self.intent.refuse_if_reverted(ids, view.change_to(contents))
            return contents

        def doubt(contents: Mapping[str, bytes]) -> str:
            return self.intent.doubt(ids, view.change_to(contents))

        meanwhile = partial(self._meanwhile, group, len(tried))
        return Case(bundle, view.sources, check, partial(check, record=False), doubt, meanwhile)

    def current_view(self) -> CodeView:
        """Give the view of the code that is being mended. `apply` has built none, and gets one of the user's tree."""
        self.view = self.view or self._view_of(Verdicts(()), None)
        return self.view

    def insist_it_is_loaded(self, commit: str, failure: Result) -> None:
        """Raise if the service runs another copy of the patched files. With no trace, breaking them shows that."""
        coverage = self.view.coverage if self.view else None
        if not self.config.target.start or not self.view or (coverage and coverage.loaded):
            return
        files = self.repo.changed_files(f"{commit}^", commit)
        top = [suspect.file for suspect in self.suspects[failure.id][:1]]
        if not all(file.endswith(PROGRAMS) for file in files) or not set(top) & set(files):
            return
        try:
            broken = self.runner.run(Code(commit, dict.fromkeys(files, b")(\n")), frozenset({failure.id}))
        except (WillNotStart, SuiteBroken):
            return
        if failure.id in broken.by_id and broken.by_id[failure.id].message == failure.message:
            raise UserError(
                f"The service does not load {files[0]} from the scratch worktree, so patches to it have no effect.",
                "It may run an installed or built copy. Have target.start build and run the current folder.",
            )

    def _for_a_reader(self, bundle: Bundle, group: Group) -> Bundle:
        """Add the change since the last green commit, the code that is worth reading, and what it did."""
        view, coverage = group.view, group.view.coverage or Coverage()
        if more := len(group.failures) - len(bundle.failures):
            bundle = replace(bundle, left_out=(f"{count(more, 'more invariant')} with the same likely cause",))
        good = self.bisector.good(bundle.failures[0].id)
        changed = view.sources.files.intersection(self.repo.changed_files(good, view.commit) if good else ())
        scope = Scope(self.settings.from_root(), coverage.loaded, changed)
        if good and not bundle.culprit:
            bundle = self._with_the_change(bundle, good, view.commit, scope)
        suite = SuiteSources(view.root)
        bundle = replace(bundle, tests=self._redacted(bundle.tests, suite))
        traced_as = hidden.visible_traces(bundle.failures, view.verdicts.results, coverage)
        bundle = with_evidence(bundle, Symbols(view.sources, self.journal.redactor), scope, coverage, traced_as)
        sent = [f"{call.url} {call.request_body}" for failure in bundle.failures for call in failure.exchanges]
        shown = [*sent, *(each.text for each in (*bundle.tests, *bundle.code))]
        return with_values_masked(bundle, hidden.masking("\n".join(map(suite.text, view.hidden)), shown))

    def _with_the_change(self, bundle: Bundle, good: str, commit: str, scope: Scope) -> Bundle:
        suspected = [each.file for each in bundle.suspects if each.file in scope.changed]
        others = sorted(file for file in scope.changed if not is_vendored(file))
        files = [file for file in dict.fromkeys([*suspected, *others]) if not scope.is_outside(file)][:FILES_IN_A_DIFF]
        head = self.workspace.base.head
        said = messages(self.repo, f"-{COMMITS_READ}", f"{good}..{head}", "--", *files) if head and files else {}
        subjects = tuple(message.strip().partition("\n")[0] for message in said.values())
        left_out = bundle.left_out
        if more := len(scope.changed) - len(files):
            left_out += (f"The change to {count(more, 'more file')}: vendored, outside the project, or too many",)
        since = SinceGreen(good, self.repo.diff(good, commit, files), subjects)
        return replace(bundle, since_green=since, left_out=left_out)

    def _redacted(self, tests: tuple[Excerpt, ...], sources: SuiteSources) -> tuple[Excerpt, ...]:
        """Cut the invariants' source from whole files that are redacted, since an excerpt may begin inside a secret."""
        rows = {
            file: re.split(r"\r\n?|\n", self.journal.redactor.text(sources.text(file)))
            for file in {each.file for each in tests}
        }

        def redacted(each: Excerpt) -> str:
            if collection_in(sources.text(each.file)):  # a Postman request is written out whole, and is no quotation
                return self.journal.redactor.text(each.text)
            return "\n".join(rows[each.file][each.start_line - 1 : each.end_line]) + "\n"

        return tuple(replace(each, text=redacted(each)) for each in tests)

    def _meanwhile(self, group: Group, earlier_patches: int) -> None:
        """Make the passes without a patch that its proof will need, but for the control that must follow it."""
        self.gather_replies(group.view.verdicts)
        group.view.enter()
        if not self.config.suite.rerun or not self.config.target.takes_patches:
            return
        latest = self.verifier.latest(group.view.verdicts)
        wanted = required(earlier_patches, self.verifier.noisy).failures_without - 1
        with suppress(UserError, OverBudget):  # the control meets it again
            while 0 < len(latest.observations) < wanted and not group.ids <= latest.intermittent:
                latest = self.verifier.again(latest, "control")
                group.view.enter()

    def _view_of(self, verdicts: Verdicts, coverage: Coverage | None) -> CodeView:
        commit, scratch = verdicts.commit or self.workspace.base.commit, self.workspace.scratch()
        return CodeView(self.repo, scratch, commit, self.settings, self.selection, verdicts, coverage)
