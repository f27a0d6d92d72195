"""Run any runner that writes JUnit XML, or any command with an exit code."""

import re
import shlex
import shutil
import tempfile
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

from loopd.config.schema import SuiteConfig
from loopd.errors import SuiteBroken
from loopd.languages.script_tests import scan
from loopd.probes.suite._loopd_suite.wire import MAX_DETAIL_CHARACTERS, MAX_MESSAGE_CHARACTERS, shorten
from loopd.results import Frame, Job, Result, Results, Selection
from loopd.suites import narrowing
from loopd.suites.command_files import SuiteFiles
from loopd.suites.common import announce, cannot_select, out_of_time, run_tethered
from loopd.suites.junit import FAILED, JUnitCase, read_report, report_files
from loopd.suites.layout import is_named_as_test, words_in
from loopd.suites.runner_text import tidy
from loopd.suites.selecting import files_of, is_within, nothing_selected
from loopd.suites.setup_failures import given_to_tests
from loopd.suites.unreported import refuse_deselected, refuse_focused, unexplained_exit
from loopd.system import process

WHOLE_COMMAND = "(command)"
BY_HAND = "Run suite.command by hand, with TARGET_URL set, to see why."
MOST_NARROWED_TO = 20
# Without these, jest-junit leaves out a file that does not load, and each test's file.
JEST_SETTINGS = {"JEST_JUNIT_REPORT_TEST_SUITE_ERRORS": "true", "JEST_JUNIT_ADD_FILE_ATTRIBUTE": "true"}
NODE_REPORTER = Path(__file__).parents[1] / "probes/suite/node_junit.mjs"
_NODES_JUNIT = re.compile(r"""--test-reporter(?:=| +)(["']?)junit\1(?![\w./-])""")
_GO_BUILD_FAILED = re.compile(r"^=== Errors\n(?:.*\n)*?\S+\.go:\d+:\d+: .*|^FAIL\s.* \[(?:build|setup) failed]", re.M)


class CommandSuite:
    def __init__(self, config: SuiteConfig, selection: Selection, project: Path) -> None:
        self.config, self.selection, self.command = config, selection, config.command or ""
        self.reports = "{junit}" in self.command
        self.most_cases = 1
        self.runner = narrowing.runner_of(self.command, project) if "{only}" in self.command else ""
        self.cases: dict[str, JUnitCase] = {}  # by id, from the reports so far
        if selection.keyword and not (self.runner and self.reports):
            raise cannot_select("-k", "command", "Put {only} in suite.command, or use the runner's own filter there.")
        chosen = files_of(selection.paths, project)
        if chosen and not all(is_within(path, chosen) for path in files_of(config.paths, project)):
            raise cannot_select("Naming paths", "command", "Leave them out, or name them in suite.command.")
        if config.hidden and not self.reports:
            raise SuiteBroken(
                "suite.hidden needs a report that tells the invariants apart.",
                "Make suite.command write JUnit XML to {junit}, or remove suite.hidden.",
            )

    def run(self, job: Job) -> Results:
        if self.selection.tier not in (None, "commit"):
            return nothing_selected(self.selection)
        files = SuiteFiles(self.config, job.root.resolve(), job.folder.resolve())
        # The runner owns each test's clock, so the whole command gets the time of all its tests.
        seconds = self.config.timeout * (max(self.most_cases, files.count_tests()) if self.reports else 1)
        if files.has_go_tests and "-count" not in self.command:  # or Go answers from its cache, and calls nothing
            job = replace(job, env={**job.env, "GOFLAGS": f"-count=1 {job.env.get('GOFLAGS', '')}".strip()})
        job = replace(job, env={**JEST_SETTINGS, **job.env})
        job.wait()
        started = time.time()
        return announce(self._only_those(job, files, seconds) or self._selected(job, files, seconds), started, job)

    def close(self) -> None:
        """Nothing outlives a run."""

    def _only_those(self, job: Job, files: SuiteFiles, seconds: float) -> list[Result]:
        """Run only the tests that the job asks for. Give nothing if the runner's filter does not reach them all."""
        wanted = sorted(job.only or ())
        if not self.runner or not 0 < len(wanted) <= MOST_NARROWED_TO or not self.cases.keys() >= set(wanted):
            return []
        if not (arguments := narrowing.for_cases(self.runner, [self.cases[each] for each in wanted], files)):
            return []
        try:
            results = self._results(job, arguments, files, seconds)
        except SuiteBroken:
            return []
        ran = [result for result in results if result.id in wanted and result.verdict != "skipped"]
        return ran if len(ran) == len(wanted) else []

    def _selected(self, job: Job, files: SuiteFiles, seconds: float) -> list[Result]:
        if not (text := self.selection.keyword):
            return self._results(job, [], files, seconds)
        results = self._results(job, narrowing.for_text(self.runner, text, files), files, seconds)
        # Some runners report the tests that their filter left out as skips.
        kept = [result for result in results if result.verdict != "skipped" or text.lower() in result.id.lower()]
        return kept or list(nothing_selected(self.selection))

    def _results(self, job: Job, only: list[str], files: SuiteFiles, seconds: float) -> list[Result]:
        with tempfile.TemporaryDirectory(prefix="loopd-") as scratch:
            report = Path(scratch, "junit.xml")
            finished = self._execute(job, report, only, seconds)
            output = tidy(finished.text, files.root)
            if finished.timed_out:
                return [Result(WHOLE_COMMAND, "timeout", f"No verdict within {seconds:g} s.")]
            if not only:
                refuse_deselected(output, words_in(self.command, files.folder))
            if not self.reports:
                return [_exit_code(finished.code, output, files)]
            return self._reported(report, finished.code, output, files, is_whole=not only)

    def _execute(self, job: Job, report: Path, only: list[str], seconds: float) -> process.Finished:
        values = {"junit": shlex.quote(str(report)), "only": shlex.join(only)}
        command = re.sub(r"""(["']?)\{(junit|only)}\1""", lambda match: values[match[2]], self.command)
        if _NODES_JUNIT.search(command):
            reporter = Path(shutil.copy(NODE_REPORTER, report.parent)).as_uri()  # which needs no quotes
            command = _NODES_JUNIT.sub(f"--test-reporter={reporter}", command)
        finished = run_tethered(command, job, job.env, report.parent, min(seconds, job.deadline - time.monotonic()))
        if finished.timed_out and time.monotonic() >= job.deadline:
            raise out_of_time()
        if finished.code in (126, 127) and not report.exists():
            said = shorten(finished.text, MAX_MESSAGE_CHARACTERS)
            raise SuiteBroken(f"suite.command cannot be run.\n{said}", "Install the runner, or mend suite.command.")
        return finished

    def _reported(self, report: Path, code: int, printed: str, files: SuiteFiles, is_whole: bool) -> list[Result]:
        output = "" if files.hidden else shorten(printed, MAX_MESSAGE_CHARACTERS)
        if code != 0 and files.has_go_tests and (errors := _GO_BUILD_FAILED.search(printed)):
            said = "" if files.hidden else shorten(printed[errors.start() :], MAX_MESSAGE_CHARACTERS)
            raise SuiteBroken(f"A package of the suite does not build.\n{said}".strip(), BY_HAND)
        if not report_files(report):
            raise SuiteBroken(
                f"suite.command exited with {code} and wrote no report.\n{output}".strip(),
                f"{BY_HAND} It must write JUnit XML to {{junit}}." if code else "Make it write JUnit XML to {junit}.",
            )
        cases = read_report(report, files.root)
        if not cases:
            raise SuiteBroken(f"The suite's report has no tests.\n{output}".strip(), BY_HAND)
        self.most_cases = max(self.most_cases, len(cases))
        unexplained = unexplained_exit(code, cases, report, words_in(self.command, files.folder))
        cases = given_to_tests([_with_newmans_skip(case, printed, files) for case in cases], files)
        places = [files.locate(case) for case in cases]
        _refuse_unloaded(cases, places, files)
        _tell_hidden_apart(cases, places, files)
        if is_whole:
            refuse_focused(cases, places, files)
            _require_hidden(places, files)
        seen: Counter[str] = Counter()
        results = []
        for case, found in zip(cases, places, strict=True):
            name = "::".join(dict.fromkeys((*case.groups, case.name)))
            seen[name] += 1
            result = self._result(case, found, seen[name], files)
            while seen[name] > 1:
                name = f"{name} #{seen[name]}"
                seen[name] += 1
            results.append(replace(result, id=name, unexplained=unexplained if result.verdict in FAILED else ""))
            self.cases[name] = case
        if code != 0 and all(result.verdict in ("passed", "skipped") for result in results):
            raise SuiteBroken(f"suite.command exited with {code}, but reported no failure.\n{output}".strip(), BY_HAND)
        return results

    def _result(self, case: JUnitCase, places: list[Frame], occurrence: int, files: SuiteFiles) -> Result:
        frames = files.frames(case.detail)
        failing = [place for place in places if any(frame.file == place.file for frame in frames)]
        likely = failing if len(failing) == 1 else places
        location = likely[min(occurrence, len(likely)) - 1] if likely else None
        verdict, message = case.verdict, case.message
        if verdict == "passed" and _is_file(case, places) and not _is_plain_script(places[0].file, files):
            verdict, message = "skipped", "This file ran no test."
        elif case.may_be_todo and not files.has_body(location):
            verdict, message = "skipped", "Still to do."
        elif verdict != "skipped" and case.seconds > self.config.timeout:
            verdict, message = "timeout", f"No verdict within {self.config.timeout:g} s."
        elif verdict == "failed" and frames and not _is_hurl(frames[-1].file):  # Hurl quotes the line itself
            lines = files.sources.text(frames[-1].file).splitlines()[frames[-1].line - 1 : frames[-1].line]
            message += "".join(f"\n> {shorten(line.strip(), 500)}" for line in lines)
        return Result(
            case.name,
            verdict,
            message,
            case.detail,
            location,
            frames,
            hidden=files.is_hidden([*places, *frames]),
            source_hash=files.hash_of(location),
            cut_short=case.is_outside or "\npanic: " in case.detail,
        )


def _exit_code(code: int, output: str, files: SuiteFiles) -> Result:
    script = next(filter(files.sources.exists, files.named), None)
    location = Frame(script, 1) if script else None
    result = Result(WHOLE_COMMAND, "passed", location=location, source_hash=files.sources.hash_of(location))
    if code == 0:
        return result
    return replace(
        result,
        verdict="failed",
        message=shorten("\n".join([f"Exited with {code}.", *output.splitlines()[-10:]]), MAX_MESSAGE_CHARACTERS),
        detail=shorten(output, MAX_DETAIL_CHARACTERS),
        frames=files.frames(output),
    )


def _with_newmans_skip(case: JUnitCase, printed: str, files: SuiteFiles) -> JUnitCase:
    """Mark a skipped assertion, which newman's report gives as a pass. Its script or the printed output tells."""
    for _, request in files.requests_of(case) if case.verdict == "passed" else ():
        listed = rf"^[→↳] {re.escape(request.path[-1])}\n(?:.+\n)*?.*\[skipped] {re.escape(case.name)}$"
        if request.skips(case.name) or re.search(listed, printed, re.MULTILINE):
            return replace(case, verdict="skipped", message="Skipped by its script.")
    return case


def _is_hurl(file: str) -> bool:
    return file.endswith(".hurl")


def _is_file(case: JUnitCase, places: list[Frame]) -> bool:
    """Tell whether the case stands for a whole file, which is how runners report one that has no tests."""
    return bool(places) and not places[0].function and places[0].file.endswith(case.name)


def _is_plain_script(file: str, files: SuiteFiles) -> bool:
    """Tell whether the file as a whole is one test."""
    script = scan(files.sources.text(file))
    return _is_hurl(file) or (not script.tests and "assert" in script.rest)


def _refuse_unloaded(cases: list[JUnitCase], places: list[list[Frame]], files: SuiteFiles) -> None:
    counts = Counter(place.file for found in places for place in found[:1])
    for case, found in zip(cases, places, strict=True):
        if case.verdict != "failed":
            continue
        alone = _is_file(case, found) and counts[found[0].file] == 1 and not _is_plain_script(found[0].file, files)
        if alone or case.message == "collection failure" or case.classname == "Test suite failed to run":
            said = "It is hidden, so its error is not shown." if files.is_hidden(found) else case.message
            raise SuiteBroken(f"{case.name} cannot be loaded.\n{said}", BY_HAND)


def _tell_hidden_apart(cases: list[JUnitCase], places: list[list[Frame]], files: SuiteFiles) -> None:
    for case, found in zip(cases, places, strict=True):
        if files.hidden and not found and case.verdict != "passed":
            raise SuiteBroken(
                "The report does not say which file a test is in, so it cannot be told whether it is hidden.",
                "Give each test a literal title, use a reporter that names files, or remove suite.hidden.",
            )


def _require_hidden(places: list[list[Frame]], files: SuiteFiles) -> None:
    for path in files.hidden:
        has_tests = is_named_as_test(path) or not files.sources.exists(path)
        if has_tests and not any(is_within(place.file, [path]) for found in places for place in found):
            raise SuiteBroken(
                f"No test in the report is known to come from {path}, which suite.hidden names.",
                "Make suite.command run it, and give each of its tests a literal title.",
            )
