"""Build the bundle for a group of failures, and save it with the run."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count as numbers
from pathlib import Path

from loopd import hidden
from loopd.languages.postman import collection_in
from loopd.locate.bundle import Bundle, Culprit, Excerpt, SinceGreen, Tried
from loopd.locate.migrations import with_migrations
from loopd.locate.passages import with_passages
from loopd.locate.run_time import with_run_time, with_values_masked
from loopd.locate.scope import Scope, is_vendored
from loopd.locate.symbols import Symbols
from loopd.repo.history import messages
from loopd.repo.workspace import Workspace
from loopd.reports.prompt import render
from loopd.state.events import BundleBuilt
from loopd.state.store import Journal
from loopd.steps.bisect import Bisector
from loopd.steps.code_view import CodeView
from loopd.steps.ranking import Group, Ranking
from loopd.steps.verdicts import finding
from loopd.suites.source import SuiteSources
from loopd.system.files import write_whole
from loopd.text import count
from loopd.trace.coverage import Coverage

FILES_IN_A_DIFF = 50
COMMITS_READ = 100
SUSPECTS_RECORDED = 10


@dataclass
class BundleBuilder:
    ranking: Ranking
    bisector: Bisector
    workspace: Workspace
    journal: Journal
    folder: Path
    keep: Callable[[Bundle], None] | None = None  # is given each bundle

    def __post_init__(self) -> None:
        self._numbers = numbers(1)

    def build(self, group: Group, iteration: int, tried: tuple[Tried, ...]) -> Bundle:
        began, view = time.monotonic(), group.view
        suspects, culprit = self.ranking.rank_group(group)
        culprit = culprit and self._with_its_files(culprit, view)
        more = len(group.failures) - len(group.shown)
        left_out = (f"{count(more, 'more invariant')} with the same likely cause",) if more else ()
        hint = view.settings.config.fixer.hint or ""
        bundle = Bundle(group.shown, view.tests(group.shown), suspects, culprit, tried, hint, left_out=left_out)
        bundle = self._with_evidence(bundle, view)

        path = self.folder / f"bundle-{next(self._numbers)}.md"
        write_whole(path, render(bundle, self.journal.redactor).encode(errors="replace"))
        if self.keep:
            self.keep(bundle)
        findings = tuple(finding(failure, suspects[:SUSPECTS_RECORDED]) for failure in group.failures)
        seconds = round(time.monotonic() - began, 3)
        self.journal.emit(BundleBuilt(iteration=iteration, failures=findings, path=str(path), seconds=seconds))
        return bundle

    def _with_its_files(self, culprit: Culprit, view: CodeView) -> Culprit:
        """Name the files that it changed, and add to its diff those that it deleted from the service."""
        changed = view.repo.changed_code(culprit.parent, culprit.commit)
        files = [file for file in changed if file not in view.hidden_files and not view.new_files.is_hidden(file)]
        gone = [file for file in files if file not in view.files and view.repo.blob(culprit.commit, file) is None]
        own = [
            file
            for file in gone[:FILES_IN_A_DIFF]
            if not (view.protection.why(file) or view.new_files.belongs_to_the_suite(file))
        ]
        return replace(
            culprit, diff=culprit.diff + view.repo.diff(culprit.parent, culprit.commit, own), files=tuple(files)
        )

    def _with_evidence(self, bundle: Bundle, view: CodeView) -> Bundle:
        """Add the change since the last green commit, the code to show, and what that code did at run time."""
        coverage = view.coverage or Coverage()
        good = self.bisector.good(bundle.failures[0].id)
        changed = view.sources.files.intersection(view.repo.changed_files(good, view.commit) if good else ())
        scope = Scope(view.settings.from_root(), coverage.loaded, changed)
        if good and not bundle.culprit:
            bundle = self._with_change_since(good, bundle, view, scope)
        suite = SuiteSources(view.root)
        bundle = replace(bundle, tests=self._redacted(bundle.tests, suite))
        symbols = Symbols(view.sources, self.journal.redactor)
        bundle = with_passages(bundle, symbols, scope)
        if traced_as := hidden.visible_traces(bundle.failures, view.verdicts.results, coverage):
            bundle = with_run_time(bundle, coverage, traced_as[0], view.sources.files)
        own = [file for file in view.migrations if not (scope.is_outside(file) or is_vendored(file))]
        blamed = changed.intersection(bundle.culprit.files) if bundle.culprit else changed
        bundle = with_migrations(bundle, symbols, frozenset(own), blamed)
        sent = [f"{call.url} {call.request_body}" for failure in bundle.failures for call in failure.exchanges]
        shown = [*sent, *(each.text for each in (*bundle.tests, *bundle.code))]
        return with_values_masked(bundle, hidden.masking("\n".join(map(suite.text, view.hidden_files)), shown))

    def _with_change_since(self, good: str, bundle: Bundle, view: CodeView, scope: Scope) -> Bundle:
        suspected = [each.file for each in bundle.suspects if each.file in scope.changed]
        others = sorted(file for file in scope.changed if not is_vendored(file))
        files = [file for file in dict.fromkeys([*suspected, *others]) if not scope.is_outside(file)][:FILES_IN_A_DIFF]
        head = self.workspace.base.head
        said = messages(view.repo, f"-{COMMITS_READ}", f"{good}..{head}", "--", *files) if head and files else {}
        subjects = tuple(message.strip().partition("\n")[0] for message in said.values())
        left_out = bundle.left_out
        if more := len(scope.changed) - len(files):
            left_out += (f"The change to {count(more, 'more file')}: vendored, outside the project, or too many",)
        since = SinceGreen(good, view.repo.diff(good, view.commit, files), subjects)
        return replace(bundle, since_green=since, left_out=left_out)

    def _redacted(self, tests: tuple[Excerpt, ...], sources: SuiteSources) -> tuple[Excerpt, ...]:
        """Redact whole files and then cut the excerpts again, since an excerpt may begin inside a secret."""
        redact = self.journal.redactor.text
        rows = {file: re.split(r"\r\n?|\n", redact(sources.text(file))) for file in {each.file for each in tests}}

        def redacted(each: Excerpt) -> str:
            if collection_in(sources.text(each.file)):  # a Postman request is written out whole, and is no quotation
                return redact(each.text)
            return "\n".join(rows[each.file][each.start_line - 1 : each.end_line]) + "\n"

        return tuple(replace(each, text=redacted(each)) for each in tests)
