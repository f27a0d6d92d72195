"""Read a JUnit report, as any of the runners writes it."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from xml.etree import ElementTree

from junitparser import JUnitXml, JUnitXmlError, Skipped, TestCase

from loopd.errors import SuiteBroken
from loopd.probes.suite._loopd_suite.wire import MAX_DETAIL_CHARACTERS, MAX_MESSAGE_CHARACTERS, shorten
from loopd.results import Verdict
from loopd.suites.runner_text import RUNNERS_OWN_FRAME, TIMED_OUT, tidy

MAX_REPORT_BYTES = 50_000_000
FAILED = ("failed", "timeout")
UNNAMED = "(unnamed)"
NEWMAN_ERROR = "(request)"  # stands for a request that could not be sent, or whose script threw
_GO_PROGRESS = re.compile(r"^ *(?:=== (?:RUN|PAUSE|CONT|NAME) |--- (?:FAIL|SKIP|PASS): |FAIL\t).*\n?", re.MULTILINE)
_PLAYWRIGHT_HEADING = re.compile(r"(?:\[.*] \u203a )?.+:\d+:\d+ \u203a ")
# Newman and Schemathesis give ids that differ from run to run.
_RANDOM_ID = re.compile(r"^ *(?:Collection JSON ID|\d+\. Test Case ID): .*\n?", re.MULTILINE)


@dataclass(frozen=True)
class JUnitCase:
    groups: tuple[str, ...]  # the suites around it, and its class
    name: str
    file: str  # as the report gives it, if it does
    verdict: Verdict
    message: str
    detail: str
    seconds: float
    suite: str = ""  # the innermost
    classname: str = ""
    may_be_todo: bool = False
    is_newman: bool = False  # so its suite is a request
    is_outside: bool = False  # the failure is a hook's, which may have kept other tests from running


def report_files(path: Path) -> list[Path]:
    """List the files of a report, which may be a folder. Surefire keeps other XML there beside its TEST-*.xml."""
    if path.is_dir():
        return sorted(path.rglob("TEST-*.xml")) or sorted(path.rglob("*.xml"))
    return [path] if path.is_file() else []


def read_report(path: Path, root: Path) -> list[JUnitCase]:
    remedy = "Make suite.command write JUnit XML to {junit}."
    files = report_files(path)
    if sum(file.stat().st_size for file in files) > MAX_REPORT_BYTES:
        raise SuiteBroken(f"The suite's report is over {MAX_REPORT_BYTES // 1_000_000} MB.", "Keep output out of it.")
    try:
        return [case for file in files for case in _cases(JUnitXml.fromstring(file.read_bytes())._elem, (), root)]
    except (SyntaxError, JUnitXmlError, ValueError, LookupError, RecursionError) as error:
        raise SuiteBroken(f"The suite's report is not JUnit XML: {error}", remedy) from None


def _cases(element: ElementTree.Element, groups: tuple[str, ...], root: Path) -> Iterator[JUnitCase]:
    # junitparser's own walk misses the cases outside any suite, which node writes, and loses the nesting.
    counted = element.get("tests", "")
    is_mocha = element.get("timestamp", "").endswith("GMT")  # which does not count a failed hook
    has_uncounted = counted.isdecimal() and int(counted) < len(element.findall("testcase")) and not is_mocha
    for (tag, classname, name), run in groupby(element, lambda e: (e.tag, e.get("classname"), e.get("name"))):
        children = list(run)
        if tag == "testcase":
            cases = [_case(child, element, groups, root) for child in children]
            if not has_uncounted:
                yield from cases
            elif classname != name and len(cases) > 1 and cases[0].verdict == "passed" and element.get("hostname"):
                yield _retried(cases)
            else:
                # jest-junit writes a to-do test as a pass that took no time, but leaves it out of the count.
                for case, child in zip(cases, children, strict=True):
                    yield replace(case, may_be_todo=case.verdict == "passed" and child.get("time") == "0")
        elif tag in ("testsuite", "testsuites"):
            for child in children:
                inner = (*groups, tidy(name or "", root))
                yield from _with_newmans_errors(list(_cases(child, inner, root)), child, inner, root)
        elif tag in ("error", "failure"):
            said = shorten(children[0].get("message") or children[0].text or "", 1000)
            raise SuiteBroken(f"The suite failed outside its tests: {said}", "Run suite.command by hand to see why.")


def _with_newmans_errors(
    cases: list[JUnitCase], suite: ElementTree.Element, groups: tuple[str, ...], root: Path
) -> list[JUnitCase]:
    """Add a request that could not be sent, and a script that threw. Newman reports them only as printed output."""
    if not {"id", "timestamp"} <= suite.attrib.keys() or {"hostname", "skipped"} & suite.attrib.keys():
        return cases
    cases = [replace(case, is_newman=True) for case in cases]
    printed = suite.findtext("system-err", "").strip()
    errors = re.findall(r"^(?:Request|testScript|prerequestScript)Error: .*", printed, re.MULTILINE)
    if not errors:
        return cases
    said = shorten(tidy("\n".join(errors), root), MAX_MESSAGE_CHARACTERS)
    if said.startswith("RequestError") and any(case.verdict in FAILED for case in cases):
        return [replace(c, message=f"{said}\n{c.message}") if c.verdict in FAILED else c for c in cases]
    return [*cases, JUnitCase(groups, NEWMAN_ERROR, "", "failed", said, said, 0, groups[-1], is_newman=True)]


def _retried(tries: list[JUnitCase]) -> JUnitCase:
    """Join the tries of one test. pytest writes each that pytest-rerunfailures threw away as an uncounted pass."""
    failed = (each for each in tries if each.verdict in FAILED)
    return next(failed, replace(tries[-1], verdict="failed", message="Failed, and pytest-rerunfailures ran it again."))


def _case(element: ElementTree.Element, suite: ElementTree.Element, groups: tuple[str, ...], root: Path) -> JUnitCase:
    case = TestCase.fromelem(element)  # type: ignore[no-untyped-call]
    verdict: Verdict = "passed"
    message = detail = ""
    problems = [each for each in case.result if not isinstance(each, Skipped)]
    skips = [each for each in case.result if isinstance(each, Skipped)]
    if problems and not any(skip.type == "todo" for skip in skips):
        texts = (_unwrapped(each.text or each.message or "") for each in problems)
        detail = tidy(_RANDOM_ID.sub("", RUNNERS_OWN_FRAME.sub("", "\n".join(texts))), root).strip()
        message = _message(tidy(problems[0].message or "", root), detail)
        verdict = "timeout" if TIMED_OUT.search(message) else "failed"
    elif retried := [each for each in element if each.tag in ("flakyFailure", "flakyError")]:
        detail = tidy("".join(retried[0].itertext()), root).strip()
        verdict, message = "failed", _message(tidy(retried[0].get("message", ""), root), detail)
    elif skips:
        notes = (each.get("value") for each in element.iter("property") if each.get("name") in ("skip", "fixme"))
        reason = _GO_PROGRESS.sub("", skips[0].message or next(notes, "") or skips[0].text or "").strip()
        verdict, message = "skipped", reason.removeprefix("true") or "Skipped by the runner."
    elif element.get("status") in ("notrun", "skipped", "disabled"):
        verdict, message = "skipped", "Not run."
    try:
        seconds = case.time or 0
    except ValueError:
        seconds = 0
    # node gives every case the class "test".
    classname = tidy(case.classname or "", root) if case.classname != "test" else ""
    return JUnitCase(
        tuple(dict.fromkeys(filter(None, (*groups, classname)))),
        tidy(case.name or UNNAMED, root),
        tidy(element.get("file") or suite.get("file") or "", root),
        verdict,
        shorten(message, MAX_MESSAGE_CHARACTERS),
        shorten(detail, MAX_DETAIL_CHARACTERS),
        seconds,
        tidy(suite.get("name", ""), root),
        classname,
    )


def _unwrapped(text: str) -> str:
    """Take the stack out of the JSON in which jest-junit writes a hook's error."""
    with suppress(ValueError, LookupError, TypeError):
        return str(json.loads(text)["stack"])
    return text


def _message(summary: str, detail: str) -> str:
    if summary == "Failed" and detail:  # gotestsum says no more than that
        summary, detail = "", _GO_PROGRESS.sub("", detail)
    if "\nReproduce with:" in detail:  # Schemathesis gives only the codes of its checks
        checks = re.sub(r"(?s)\n+ +Validated against .*?(?=\n(?:- |\[\d{3}\] |Reproduce with:))", "", detail)
        return re.sub(r"\s*\n\s*", "\n", re.sub(r"(?<=\s)https?://[^/\s']+|(?<=')https?://[^/\s']+", "", checks))
    if not summary and re.match(r".*\n *--> ", detail):  # Hurl has the value that came under the line that it quotes
        return detail
    if not summary and (first := detail.partition("\n")[0]) and f": {first}\n" in detail:  # Mocha says it twice
        detail = re.split(rf"\n.*: {re.escape(first)}\n", detail)[0]
    is_playwright = bool(_PLAYWRIGHT_HEADING.match(detail))  # whose summary lacks the values
    if not summary or is_playwright:
        account = detail.partition("\n")[2] if is_playwright else detail
        summary = re.split(r"\n\s*(?:>? *\d+ \||at |Call log:)", account)[0]
        return "\n".join(line.strip() for line in summary.splitlines() if line.strip()) or "Failed."
    # node drops the line breaks from its summary.
    whole = re.match(r"\[?Error \[ERR_TEST_FAILURE\]: (.*?)(?:\] \{|\n +at |\n +code: )", detail, re.DOTALL)
    return re.sub(r"\n+", "\n", whole[1]).strip() if whole else summary
