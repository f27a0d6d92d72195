"""Find the signs that a runner's report leaves out a test or a failure."""

import posixpath
import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from loopd.errors import SuiteBroken
from loopd.languages.script_tests import scan
from loopd.results import Frame
from loopd.suites.command_files import SuiteFiles
from loopd.suites.junit import FAILED, JUnitCase, report_files

# Most runners exit with 1 when tests fail, and Mocha with their number.
_OTHER_FAILING_EXITS = {"hurl": (3, 4), "make": (2,), "phpunit": (2,), "ctest": (8,), "nextest": (100,)}
_STOP_EARLY = {"--bail", "--exitfirst", "--maxfail", "--max-failures", "--fail-fast", "--failfast", "-failfast"}
_ITERATIONS = {"-n", "--iteration-count", "-d", "--iteration-data"}
_FOCUSED = re.compile(r"(?<!\. )\b(?:(?:it|test|describe|context|suite)(?: \. \w+)* \. only|fit|fdescribe) [(.]")
_DESELECTED = re.compile(r"\b(\d+) deselected\b.* in \d[\d.]*s")
_SELECTS = re.compile(r"-[km]|--deselect")
_NODE_TOTAL = re.compile(rb"<!-- (?:fail|cancelled) (\d+) -->")


def refuse_deselected(printed: str, command: Sequence[str]) -> None:
    """Raise if pytest left tests out by settings of its own. What suite.command selects is the user's choice."""
    found = _DESELECTED.search(printed)
    asked = any(_SELECTS.match(word) and following != "pytest" for word, following in pairwise([*command, ""]))
    if found and not asked:
        raise SuiteBroken(
            f"pytest deselected {found[1]} of the suite's tests, which suite.command does not ask for.",
            'Add `-o addopts=""` to it, or say there which tests to run, with -m or -k.',
        )


def unexplained_exit(code: int, cases: Sequence[JUnitCase], report: Path, command: Sequence[str]) -> str:
    """Say why the failures in a report do not account for the runner's exit, if they do not."""
    failed = [case for case in cases if case.verdict in FAILED]
    usual = [each for word in command for each in _OTHER_FAILING_EXITS.get(posixpath.basename(word), ())]
    if code not in (0, 1, min(len(failed), 255), *usual):
        return (
            f"suite.command exited with {code}, which the failures in its report do not explain. "
            "Run it by hand to see why. If that is its code for failed tests, end the command with `|| exit 1`."
        )
    stop_early = _STOP_EARLY | ({"-x"} if {"pytest", "playwright"} & set(map(posixpath.basename, command)) else set())
    if failed and (flag := next((word for word in command if word in stop_early), None)):
        return f"`{flag}` in suite.command stops at a failure, so other invariants may not have run. Take it out."
    if failed and any(case.is_newman for case in cases) and _ITERATIONS.intersection(command):
        return "newman reports only its last iteration, so it may have met other failures. Run one iteration."
    counted = sum(int(total) for file in report_files(report) for total in _NODE_TOTAL.findall(file.read_bytes()))
    # Node also counts each test that failed through a subtest.
    around = {case.groups[:depth] for case in failed for depth in range(1, len(case.groups) + 1)}
    if counted > len(failed) + len(around):
        return (
            f"Node counted {counted} failures, and its report names {len(failed)}. "
            "Put `--test-reporter=junit` in suite.command itself, so that loopd can have it name them all."
        )
    return ""


def refuse_focused(cases: Sequence[JUnitCase], places: Sequence[Sequence[Frame]], files: SuiteFiles) -> None:
    """Stop if `.only` kept tests from running. Some runners report those as skips, and some not at all."""
    ran = {
        (place.file, place.line)
        for case, found in zip(cases, places, strict=True)
        for place in found
        if case.verdict != "skipped"
    }
    tests = [(file, each) for file, each in files.script_tests if file in files.files and not each.is_skipped]
    if all((file, each.test.first_line) in ran for file, each in tests):
        return
    for file in sorted({file for file, _ in tests} & {file for file, _ in ran}):
        script = scan(files.sources.text(file))
        is_node_option = any("'only' option not set" in case.message for case in cases)
        if is_node_option or any(map(_FOCUSED.search, (script.rest, *(test.text for test in script.tests)))):
            raise SuiteBroken(
                f"`.only` in {file} kept other invariants from running.",
                "Take it out. To run a few invariants, use `loopd check -k`.",
            )
