"""Work out the arguments that make a runner run only some of its tests. They stand for `{only}` in suite.command."""

import posixpath
import re
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from loopd.errors import SuiteBroken
from loopd.languages.postman import PostmanRequest
from loopd.suites.command_files import NESTING, SuiteFiles
from loopd.suites.junit import JUnitCase
from loopd.suites.layout import words_in

_PATTERN_FLAGS = {
    "jest": "--testNamePattern",
    "vitest": "--testNamePattern",
    "mocha": "--grep",
    "playwright": "--grep",
    "gotestsum": "-run",
    "schemathesis": "--include-name-regex",
}
RUNNERS = (*_PATTERN_FLAGS, "newman", "mvn")
_OTHER_NAMES = {"st": "schemathesis", "mvnw": "mvn"}
_MAVEN_MAY_MISS = "-Dsurefire.failIfNoSpecifiedTests=false"  # in the modules that have no such test


def runner_of(command: str, folder: Path) -> str:
    names = (posixpath.basename(word).partition("@")[0] for word in words_in(command, folder))
    runner = next((name for name in (_OTHER_NAMES.get(each, each) for each in names) if name in RUNNERS), None)
    if runner is None:
        raise SuiteBroken(
            "suite.command has {only}, but names no runner whose filter loopd knows.",
            f"Take it out, or name one of these in the command: {', '.join(RUNNERS)}.",
        )
    return runner


def for_cases(runner: str, cases: Sequence[JUnitCase], files: SuiteFiles) -> list[str]:
    """Give the arguments that run these cases of an earlier report, or none if the whole suite has to run."""
    if runner == "newman":
        wanted = [request for case in cases for _, request in files.requests_of(case)]
        return _newman_folders(wanted.__contains__, files)
    if runner == "mvn":
        methods = (f"{case.classname}#{re.split(r'[^A-Za-z0-9_$]', case.name)[0]}" for case in cases)
        return [f"-Dtest={','.join(dict.fromkeys(methods))}", _MAVEN_MAY_MISS]
    patterns = dict.fromkeys(_pattern(runner, case) for case in cases)
    return [f"{_PATTERN_FLAGS[runner]}={'|'.join(patterns)}"]


def for_text(runner: str, text: str, files: SuiteFiles) -> list[str]:
    """Give the arguments that run the tests whose names hold this text."""
    if runner == "mvn":
        return [f"-Dtest=*#*{text}*", _MAVEN_MAY_MISS]
    if runner != "newman":
        return [f"{_PATTERN_FLAGS[runner]}={re.escape(text)}"]

    def is_wanted(request: PostmanRequest) -> bool:
        return any(text.lower() in name.lower() for name in (request.name, *(t.title for t in request.assertions)))

    if not any(is_wanted(request) for _, request in files.requests):
        raise SuiteBroken(f"No request or assertion has {text!r} in its name.", "Give -k a part of one's name.")
    return _newman_folders(is_wanted, files)


def _pattern(runner: str, case: JUnitCase) -> str:
    if runner == "gotestsum":  # a subtest may need its siblings
        return f"^{re.escape(case.name.partition('/')[0])}$"
    if runner == "schemathesis":
        return f"^{re.escape(case.name)}$"
    is_split = runner == "mocha" and not case.name.endswith(case.classname)
    titles = NESTING.split(f"{case.classname} {case.name}" if is_split else case.name.strip())
    return f"(?:^| ){'(?: > | )'.join(map(re.escape, titles))}(?: @\\S+)*$"  # Playwright adds the tags


def _newman_folders(is_wanted: Callable[[PostmanRequest], bool], files: SuiteFiles) -> list[str]:
    """Name the wanted requests, and the earlier ones that may prepare for them by writing or setting a variable."""
    requests = [request for _, request in files.requests]
    last = max((at for at, request in enumerate(requests) if is_wanted(request)), default=-1)
    needed = [
        request.path[-1]
        for request in requests[: last + 1]
        if is_wanted(request) or not request.only_reads or re.search(r"\.(?:un)?set\w*\(|\.clear", request.scripts)
    ]
    places = {request.path[:depth] for request in requests for depth in range(1, len(request.path))}
    names = Counter(path[-1] for path in (*places, *(request.path for request in requests)))
    if any(names[name] > 1 for name in needed) or any("setNextRequest" in request.scripts for request in requests):
        return []
    return [f"--folder={name}" for name in needed]
