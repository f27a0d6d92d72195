"""A suite that one of the runners in this folder runs."""

import json
import re
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from loopd.config.schema import SuiteConfig
from loopd.errors import NothingMatches, SuiteBroken
from loopd.probes.suite._loopd_suite.wire import MAX_DETAIL_CHARACTERS, shorten
from loopd.results import UNLOADED, Job, Result, Results, Selection
from loopd.suites.layout import is_run_as_test, is_test_folder
from loopd.suites.native.django import Django
from loopd.suites.native.events import EventReport
from loopd.suites.native.execution import Execution
from loopd.suites.native.go import Go, tests_to_trace
from loopd.suites.native.javascript import Jest, NodeTest, Vitest
from loopd.suites.native.runner import NativeRunner, RunnerRequest
from loopd.suites.pytest_process import short_temp
from loopd.suites.runner_text import tidy
from loopd.suites.selecting import expand, files_of, is_within, nothing_selected, outermost
from loopd.suites.source import SuiteSources
from loopd.system.children import Message

RUNNERS: dict[str, type[NativeRunner]] = {"django": Django, "jest": Jest, "vitest": Vitest, "node": NodeTest, "go": Go}
FAILED = ("failed", "timeout")
_OCCURRENCE = re.compile(r"(?: #\d+)+$")


class NativeSuite:
    def __init__(
        self, config: SuiteConfig, selection: Selection, project: Path, root: Path, env: Mapping[str, str]
    ) -> None:
        self.config, self.selection = config, selection
        self.runner = RUNNERS[config.kind](config, project, root, env)

    def run(self, job: Job) -> Results:
        if self.selection.tier not in (None, "commit"):
            return nothing_selected(self.selection)
        job = replace(job, root=job.root.resolve(), folder=job.folder.resolve())
        places = self._places(job.folder)
        job.wait()
        started = time.time()
        results = self._only_those(job) or self._selected(job, places)
        if job.switch and isinstance(self.runner, Go):
            self._trace_alone(job, results)
        return tuple(self._finished(job, results, started))

    def close(self) -> None:
        """Nothing outlives a run."""

    def _places(self, folder: Path) -> list[str]:
        paths = files_of(self.selection.paths or self.config.paths, folder)
        paths += files_of(self.config.hidden, folder) if not self.selection.paths else []
        if missing := [path for path in paths if not (folder / path).exists()]:
            raise SuiteBroken(
                f"There are no invariants at {missing[0]}: it does not exist.",
                "Name an existing path, or mend suite.paths and suite.hidden.",
            )
        return outermost(list(dict.fromkeys(paths)))

    def _only_those(self, job: Job) -> list[Result]:
        """Run only the tests that the job asks for. Give nothing if the runner's filter does not reach them all."""
        wanted = [each.partition("::") for each in sorted(job.only or ())]
        files = sorted({file for file, _, _ in wanted})
        if not wanted or not all((job.folder / file).exists() for file in files):
            return []
        names = [each for _, _, name in wanted for each in (name, _OCCURRENCE.sub("", name))]
        results = self._results(job, files, list(dict.fromkeys(names)) if all(names) else [])
        found = {each.id for each in results} | {each.id.partition("::")[0] for each in results}
        return results if found >= (job.only or set()) or any(each.cut_short for each in results) else []

    def _selected(self, job: Job, places: list[str]) -> list[Result]:
        results = self._results(job, [] if places == ["."] else places, [])
        if not results and not self.selection.keyword:
            raise SuiteBroken(f"{self.runner.command} found no tests in {', '.join(places)}.", self.runner.remedy)
        paths, keyword = expand(self.selection.paths, job.folder), (self.selection.keyword or "").lower()

        def is_selected(result: Result) -> bool:
            is_named = not paths or any("::" not in path or result.id.startswith(path) for path in paths)
            return result.unloaded or (is_named and keyword in result.id.partition("::")[2].lower())

        if not (results := list(filter(is_selected, results))):
            raise NothingMatches("No invariant has that name.", "Change or drop -k, or the part after `::`.")
        for path in files_of(self.config.hidden, job.folder) if self.selection == Selection() else ():
            if is_run_as_test(path) and not any(is_within(each.id, [path]) or each.cut_short for each in results):
                raise SuiteBroken(f"No test ran from {path}, which suite.hidden names.", "Have the runner find it.")
        return results

    def _results(self, job: Job, places: list[str], names: list[str]) -> list[Result]:
        with self._request(job, places, names) as request:
            request = replace(request, is_traced=bool(job.switch) and not isinstance(self.runner, Go))
            report, code, printed = self._execute(job, request)
        job.protect(report.judges)
        if not (report.results or report.unloaded or report.has_ended):
            report.fail_to_start(printed)
        results = [
            each
            for each in (*report.results.values(), *report.unloaded.values())
            if each.id == UNLOADED or (is_within(each.id, places or ["."]) and not is_within(each.id, job.left_out))
        ]
        if why := _tampering(report):
            return [
                replace(each, verdict="failed", message=why) if each.verdict == "passed" else each for each in results
            ]
        has_failed = report.unloaded or any(each.verdict in FAILED for each in report.results.values())
        if not results or (report.has_ended and code in ((0, 1) if has_failed else (0,))):
            return results
        how = f"{self.runner.command} {f'exited with {code}' if report.has_ended else 'ended before its last test'}"
        if not has_failed:
            raise SuiteBroken(f"{how}, but reported no failure.\n{printed}", self.runner.remedy)
        return [replace(each, unexplained=f"{how}.") if each.verdict in FAILED else each for each in results]

    @contextmanager
    def _request(self, job: Job, places: list[str], names: list[str]) -> Iterator[RunnerRequest]:
        with tempfile.TemporaryDirectory(prefix="loopd-", dir=short_temp(), ignore_cleanup_errors=True) as scratch:
            keyword = self.selection.keyword or ""
            yield RunnerRequest(job.root, job.folder, Path(scratch).resolve(), tuple(places), tuple(names), keyword)

    def _execute(self, job: Job, request: RunnerRequest) -> tuple[EventReport, int, str]:
        """Give the report, the exit code, and what may be shown of the runner's output."""
        sources = SuiteSources(job.root)

        def read(printed: str = "") -> EventReport:
            return EventReport(self.runner.events(request, printed), sources, job.folder, self.config.timeout)

        def trace_as(test: Message) -> None:
            if job.switch:
                job.switch(naming.id_of(test) if test else None)

        naming = EventReport((), sources, job.folder, 0)
        (request.scratch / "events").touch()
        (request.scratch / "job.json").write_text(json.dumps(self.runner.settings(request)))
        command, variables = self.runner.invocation(request, job.env)
        execution = Execution(job, request.scratch, self.config.timeout, lambda: bool(read().running), trace_as)
        done = execution.run(command, {**job.env, **variables, "LOOPD_RUNNER": str(request.scratch)})
        report, printed = read(done.text), shorten(tidy(done.text, job.root), MAX_DETAIL_CHARACTERS)
        if done.code in (126, 127) and not report.results:
            raise SuiteBroken(f"{self.runner.command} cannot be run.\n{printed}", "Install it, or mend suite.command.")
        if self.config.hidden:
            printed = "Its output is not shown, since some invariants are hidden."
        report.close(execution.has_hung, printed)
        return report, done.code, printed

    def _trace_alone(self, job: Job, results: list[Result]) -> None:
        """Go counts lines only for a whole process, so each test that is traced gets its own."""
        assert job.switch
        for result in tests_to_trace(results):
            file, _, name = result.id.partition("::")
            job.switch(result.id)
            with self._request(job, [file], [name]) as request, suppress(SuiteBroken):
                self._execute(job, replace(request, is_traced=True))
        job.switch(None)

    def _finished(self, job: Job, results: list[Result], started: float) -> Iterator[Result]:
        sources, hidden = SuiteSources(job.root, is_live=False), files_of(self.config.hidden, job.folder)
        for result in results:
            result = replace(
                result,
                started=started,
                ended=started + result.ended,
                hidden=is_within(result.id, hidden),
                source_hash="" if result.cut_short else sources.hash_of(result.location),  # its line may be unknown
            )
            if job.report:
                job.report(result)
            yield result


def _tampering(report: EventReport) -> str:
    """Say how the application has changed what judges it, if it plainly has. A test's own set-up may do so."""
    if report.forged:
        return f"Verdicts were printed for {report.forged[0]}, but its tests did not run to their end."
    for name, by in report.replaced.items():
        is_test_code = by in report.judges or is_run_as_test(by) or is_test_folder(by)
        if report.sources.exists(by) and not ("node_modules/" in by or is_test_code):
            return f"{by} has replaced {name}, so no pass counts."
    return ""
