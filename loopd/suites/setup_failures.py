"""A failure outside any test is given to a test that it concerns.

Runners report a failed hook or script under a name of its own, which is gone once the fault is mended. Such a failure
would have no last green commit, and its fix would look like the removal of a test.
"""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import replace

from loopd.languages.java import java_tests
from loopd.languages.postman import collection_in
from loopd.suites.command_files import SuiteFiles
from loopd.suites.junit import FAILED, NEWMAN_ERROR, UNNAMED, JUnitCase

_MOCHA_HOOK = re.compile(r'"(?:before|after) (?:all|each)" hook(?:: .*?)?(?: for "(?P<title>.*)"| in ".*")?$')
_JEST_HOOK = "Test execution failure: could be caused by test hooks"
_NODE_HOOK = "(hook)"  # as probes/suite/node_junit.mjs names it
# These are the words that lodash finds, of which newman makes a class name.
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d*(?:1st|2nd|3rd|(?![123])\dth)(?=\b|[A-Z_])|\d+")


def given_to_tests(cases: list[JUnitCase], files: SuiteFiles) -> list[JUnitCase]:
    """Give the same cases, with each failure outside a test under a test's name, where one can be found."""
    cases = list(cases)
    for failure in [case for case in cases if case.verdict in FAILED]:
        finders = (_in_newman, _in_node, _in_mocha, _in_jest, _in_vitest, _in_go, _in_java)
        tests = (find(failure, cases, files) for find in finders)
        if not (test := next(filter(None, tests), None)) or failure not in cases:
            continue
        place = failure.suite if failure.name == NEWMAN_ERROR else failure.name.strip()
        is_hook = _JEST_HOOK in place or place == _NODE_HOOK
        message = f"Outside the test, in {'a hook' if is_hook else place}: {failure.message}"
        same = [case for case in cases if (case.groups, case.name) == (test.groups, test.name)]
        if same and same[-1].verdict in FAILED:
            message += f"\n{same[-1].message}"
        cases[cases.index(same[-1] if same else failure)] = replace(
            test, verdict=failure.verdict, message=message, detail=failure.detail, is_outside=True
        )
        if same:
            cases.remove(failure)
    return cases


def _ran(cases: Iterable[JUnitCase]) -> list[JUnitCase]:
    return [case for case in cases if case.verdict != "skipped" and case.name != NEWMAN_ERROR]


def _in_newman(failure: JUnitCase, cases: list[JUnitCase], files: SuiteFiles) -> JUnitCase | None:
    """Choose an assertion that the error kept from running, or else the request's last, or else the nearest."""
    if failure.name != NEWMAN_ERROR:
        return None
    own = [case for case in cases if case.suite == failure.suite and case.name != NEWMAN_ERROR]
    for file, request in files.requests_of(failure):
        collection = collection_in(files.sources.text(file))
        class_name = _class_name(failure.suite) or _class_name(collection.name if collection else "")
        for test in request.assertions:
            is_computed = "${" in test.title or f"{test.title} +" in test.text
            if not is_computed and not request.skips(test.title) and all(case.name != test.title for case in own):
                names = (*failure.groups, own[0].classname if own else class_name)
                return replace(failure, groups=tuple(dict.fromkeys(filter(None, names))), name=test.title)
    at = cases.index(failure)
    return next(iter(_ran([*reversed(own), *cases[at:], *reversed(cases[:at])])), None)


def _class_name(name: str) -> str:
    plain = re.sub("['\u2019\u0300-\u036f]", "", unicodedata.normalize("NFD", name.replace("ß", "ss")))
    return "".join(word.capitalize() for word in _WORD.findall(plain))


def _in_node(failure: JUnitCase, cases: list[JUnitCase], _: SuiteFiles) -> JUnitCase | None:
    if failure.name != _NODE_HOOK or failure not in cases:
        return None
    earlier = reversed(cases[: cases.index(failure)])
    return next(iter(_ran(case for case in earlier if case.groups[: len(failure.groups)] == failure.groups)), None)


def _in_mocha(failure: JUnitCase, _: list[JUnitCase], files: SuiteFiles) -> JUnitCase | None:
    if not (hook := _MOCHA_HOOK.search(failure.name)):
        return None
    # mocha-junit-reporter has the title as the class, and xunit has the titles around it.
    is_title_first = failure.classname == hook[0]
    around = failure.name[: hook.start()].strip() if is_title_first else failure.classname
    named = files.find(failure.file)
    found = [
        (file, each.groups, hook["title"] or each.test.title)
        for file, each in sorted(files.script_tests, key=lambda pair: pair[0] not in named)
        if " ".join(each.groups).startswith(around) and not each.is_skipped
        if (each.test.is_titled(hook["title"]) if hook["title"] else "${" not in each.test.title)
    ]
    if not found and not hook["title"]:
        return None
    file, groups, title = found[0] if found else (failure.file, (around,), hook["title"])
    if is_title_first:
        suite = groups[-1] if found and groups else failure.suite
        names, title = (failure.groups[0], suite, title), " ".join([*groups, title]).strip()
    else:
        names = (failure.suite, "", " ".join(groups))
    kept = tuple(dict.fromkeys(filter(None, names)))
    return replace(failure, groups=kept, name=title, classname=names[-1], file=file)


def _in_jest(failure: JUnitCase, cases: list[JUnitCase], _: SuiteFiles) -> JUnitCase | None:
    if _JEST_HOOK not in failure.name:
        return None
    earlier = (case for case in reversed(cases[: cases.index(failure)]) if case.suite == failure.suite)
    return next((case for case in _ran(earlier) if not case.may_be_todo), None)


def _in_vitest(failure: JUnitCase, cases: list[JUnitCase], files: SuiteFiles) -> JUnitCase | None:
    """Find a test in the block or file that failed. Those that its hook kept from running are reported as skips."""
    start = "" if failure.name == failure.classname == failure.suite else f"{failure.name} > "
    inside = [c for c in cases if c.groups == failure.groups and c.name.startswith(start) and c.name != failure.name]
    if not inside or not files.find(failure.classname) or any(map(files.has_body, files.locate(failure))):
        return None
    stopped = [case for case in inside if case.verdict == "skipped" and any(map(files.has_body, files.locate(case)))]
    return next(iter([*stopped, *reversed(_ran(inside))]), None)


def _in_go(failure: JUnitCase, cases: list[JUnitCase], files: SuiteFiles) -> JUnitCase | None:
    if failure.name != "TestMain" or failure.classname:
        return None
    ran = _ran(case for case in cases if case.suite == failure.suite and case != failure)
    names = (
        name
        for _, package, tests in files.go_files
        for name, test in tests.items()
        if package == failure.suite and name.startswith("Test") and name != "TestMain" and "Skip" not in test.words
    )
    return ran[-1] if ran else next((replace(failure, name=name) for name in names), None)


def _in_java(failure: JUnitCase, cases: list[JUnitCase], files: SuiteFiles) -> JUnitCase | None:
    if failure.name not in (failure.classname, UNNAMED) or not (found := files.java_files(failure)):
        return None
    ran = _ran(case for case in cases if case.classname == failure.classname and case != failure)
    names = (name for name, test in java_tests(files.sources.read(found[0])).items() if not test.is_skipped)
    return ran[-1] if ran else next((replace(failure, name=name) for name in names), None)
