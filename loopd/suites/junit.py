"""Read a JUnit report, as any of the runners writes it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree

from junitparser import Attr, JUnitXml, JUnitXmlError, Skipped, TestCase

from loopd.errors import SuiteBroken
from loopd.probes.suite._loopd_suite.wire import MAX_DETAIL_CHARACTERS, MAX_MESSAGE_CHARACTERS, shorten
from loopd.results import Verdict

MAX_REPORT_BYTES = 50_000_000
_COLOUR = re.compile(r"\x1b?\[[0-9;]+m")
_TIMED_OUT = re.compile(
    r"\btest timed out (?:in|after) \d|\bTest timeout of \d+ms exceeded|Exceeded timeout of \d", re.I
)
_GO_PROGRESS = re.compile(r"^ *(?:=== (?:RUN|PAUSE|CONT|NAME) |--- (?:FAIL|SKIP|PASS): ).*\n?", re.MULTILINE)
_RUNNERS_OWN_FRAME = re.compile(r"^.*(?:[( ]node:[\w/]+:\d+|\(<anonymous>\)|node_modules/\S+:\d+).*\n", re.MULTILINE)


@dataclass(frozen=True)
class JUnitCase:
    groups: tuple[str, ...]  # the suites around it, and its class
    name: str
    file: str  # as the report gives it, if it does
    verdict: Verdict
    message: str
    detail: str
    seconds: float
    may_be_todo: bool = False


class _Located(TestCase):
    file = Attr()


def tidy(text: str, root: Path) -> str:
    """Take out colours, and the paths that differ between copies of the tree."""
    text = re.sub(r"file://(/[^\s)'\"]+)", lambda url: unquote(url[1]), _COLOUR.sub("", text))
    return text.replace(f"{root}/", "")


def read_report(path: Path, root: Path) -> list[JUnitCase]:
    remedy = "Make suite.command write JUnit XML to {junit}."
    if path.stat().st_size > MAX_REPORT_BYTES:
        raise SuiteBroken(f"The suite's report is over {MAX_REPORT_BYTES // 1_000_000} MB.", "Keep output out of it.")
    try:
        return list(_cases(JUnitXml.fromstring(path.read_bytes())._elem, (), root))
    except (SyntaxError, JUnitXmlError, ValueError, LookupError, RecursionError) as error:
        raise SuiteBroken(f"The suite's report is not JUnit XML: {error}", remedy) from None


def _cases(element: ElementTree.Element, groups: tuple[str, ...], root: Path) -> Iterator[JUnitCase]:
    # junitparser's own walk misses the cases outside any suite, which node writes, and loses the nesting.
    counted = element.get("tests", "")
    has_uncounted = counted.isdecimal() and int(counted) < len(element.findall("testcase"))
    for (tag, classname, name), run in groupby(element, lambda e: (e.tag, e.get("classname"), e.get("name"))):
        children = list(run)
        if tag == "testcase":
            cases = [_case(_Located.fromelem(child), groups, root) for child in children]  # type: ignore[no-untyped-call]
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
                yield from _cases(child, (*groups, tidy(name or "", root)), root)
        elif tag in ("error", "failure"):
            said = shorten(children[0].get("message") or children[0].text or "", 1000)
            raise SuiteBroken(f"The suite failed outside its tests: {said}", "Run suite.command by hand to see why.")


def _retried(tries: list[JUnitCase]) -> JUnitCase:
    """Join the tries of one test. pytest writes each that pytest-rerunfailures threw away as an uncounted pass."""
    failed = (each for each in tries if each.verdict in ("failed", "timeout"))
    return next(failed, replace(tries[-1], verdict="failed", message="Failed, and pytest-rerunfailures ran it again."))


def _case(case: _Located, groups: tuple[str, ...], root: Path) -> JUnitCase:
    verdict: Verdict = "passed"
    message = detail = ""
    problems = [each for each in case.result if not isinstance(each, Skipped)]
    skips = [each for each in case.result if isinstance(each, Skipped)]
    if problems and not any(skip.type == "todo" for skip in skips):
        texts = (each.text or each.message or "" for each in problems)
        detail = tidy(_RUNNERS_OWN_FRAME.sub("", "\n".join(texts)), root).strip()
        message = _message(tidy(problems[0].message or "", root), detail)
        verdict = "timeout" if _TIMED_OUT.search(message) else "failed"
    elif retried := [each for each in case._elem if each.tag in ("flakyFailure", "flakyError")]:
        detail = tidy("".join(retried[0].itertext()), root).strip()
        verdict, message = "failed", _message(tidy(retried[0].get("message", ""), root), detail)
    elif skips:
        reason = _GO_PROGRESS.sub("", skips[0].message or "").strip()
        verdict, message = "skipped", reason.removeprefix("true") or "Skipped by the runner."
    elif case._elem.get("status") in ("notrun", "skipped", "disabled"):
        verdict, message = "skipped", "Not run."
    try:
        seconds = case.time or 0
    except ValueError:
        seconds = 0
    # node gives every case the class "test".
    names = (*groups, tidy(case.classname or "", root) if case.classname != "test" else "")
    return JUnitCase(
        tuple(dict.fromkeys(filter(None, names))),
        tidy(case.name or "(unnamed)", root),
        tidy(case.file or "", root),
        verdict,
        shorten(message, MAX_MESSAGE_CHARACTERS),
        shorten(detail, MAX_DETAIL_CHARACTERS),
        seconds,
    )


def _message(summary: str, detail: str) -> str:
    if summary == "Failed" and detail:  # gotestsum says no more than that
        summary, detail = "", _GO_PROGRESS.sub("", detail)
    if not summary or re.match(r"\S+:\d+:\d+ ", summary):  # Playwright gives only the test's place and title
        account = detail.partition("\n")[2] if summary else detail
        summary = re.split(r"\n\s*(?:>? *\d+ \||at |Call log:)", account)[0]
        return "\n".join(line.strip() for line in summary.splitlines() if line.strip()) or "Failed."
    # node drops the line breaks from its summary.
    whole = re.match(r"\[?Error \[ERR_TEST_FAILURE\]: (.*?)(?:\] \{|\n +at |\n +code: )", detail, re.DOTALL)
    return re.sub(r"\n+", "\n", whole[1]).strip() if whole else summary
