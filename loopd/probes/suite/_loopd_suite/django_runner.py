"""A test runner for `manage.py test`, which extends the project's own and reports to loopd.

loopd/suites/native/events.py describes the format.
"""

from __future__ import annotations

import functools
import importlib.util
import inspect
import json
import os
import re
import socket
import sys
import unittest
from collections.abc import Iterator
from typing import Any

from django.conf import settings  # type: ignore[import-not-found,import-untyped,unused-ignore]
from django.core.management.utils import get_command_line_option  # type: ignore[import-not-found,import-untyped,unused-ignore]
from django.test.utils import get_runner  # type: ignore[import-not-found,import-untyped,unused-ignore]

from . import failure
from .clock import monotonic
from .recorder import ExchangeRecorder
from .wire import encode, read_job

FOLDER = os.environ["LOOPD_RUNNER"]
JOB = read_job(FOLDER)
EVENTS = os.open(os.path.join(FOLDER, "events"), os.O_WRONLY | os.O_APPEND)
# Tests may mock these.
write, Socket = os.write, socket.socket
_OURS = f"--testrunner={__name__}.ReportingRunner"
ProjectRunner: Any = get_runner(settings, get_command_line_option([a for a in sys.argv if a != _OURS], "--testrunner"))


def send(event: str, **values: object) -> None:
    write(EVENTS, encode(event, **values))


def trace_as(test: dict[str, Any]) -> None:
    """Have loopd count the lines that run from now on for this test, or for none."""
    if JOB["traced"]:
        with Socket(socket.AF_UNIX) as line:
            line.connect(os.path.join(FOLDER, "socket"))
            line.sendall(json.dumps(test).encode() + b"\n")
            line.recv(1)


def file_of(module: str) -> str:
    return getattr(sys.modules.get(module), "__file__", None) or ""


@functools.cache
def is_in_repo(path: str) -> bool:
    return bool(path and failure.in_repo(path, JOB["root"]))


def tests_in(suite: Any) -> Iterator[Any]:
    for each in getattr(suite, "subsuites", suite):
        yield from tests_in(each) if isinstance(each, unittest.TestSuite) else [each]


def named(test: Any) -> dict[str, Any]:
    kind = type(test)
    if test.id() == f"{kind.__module__}.{kind.__qualname__}.{test._testMethodName}":
        return {"file": file_of(kind.__module__), "name": f"{kind.__qualname__}::{test._testMethodName}"}
    doctest = getattr(test, "_dt_test", None)
    return {"file": (doctest and doctest.filename) or file_of(kind.__module__), "name": test.id()}


def located(test: Any) -> dict[str, Any]:
    place = named(test)
    code = getattr(inspect.unwrap(getattr(type(test), test._testMethodName, len)), "__code__", None)
    line = code.co_firstlineno if code and code.co_filename == place["file"] else 1
    return {**place, "title": place["name"].replace("::", "."), "line": line}


def unloaded_file(test: Any) -> str | None:
    """Give the file for which unittest has made this stand-in, if it is one."""
    if type(test).__module__ != "unittest.loader":
        return None
    stem = test._testMethodName.replace(".", "/")
    paths = (os.path.abspath(f"{folder or '.'}/{stem}{end}") for folder in sys.path for end in (".py", "/__init__.py"))
    return next(filter(os.path.exists, paths), "")


def is_wanted(test: Any) -> bool:
    unloaded = unloaded_file(test)
    file, name = (unloaded, None) if unloaded is not None else named(test).values()
    if file and not any(f"{os.path.realpath(file)}/".startswith(f"{place}/") for place in JOB["places"] or [""]):
        return False
    return name is None or not JOB["pattern"] or bool(re.search(JOB["pattern"], name, re.IGNORECASE))


def replaced_in(kinds: Any) -> dict[str, str]:
    """Find the methods of a library's classes that the repo's code has replaced, each with the file that did."""
    found = {}
    for kind in kinds:
        if is_in_repo(file_of(kind.__module__)):
            continue
        for name, value in vars(kind).items():
            code = getattr(getattr(value, "__func__", value), "__code__", None)
            if code and is_in_repo(code.co_filename):
                found[f"{kind.__name__}.{name}"] = code.co_filename
            elif not code and callable(value) and name.startswith("assert"):
                found[f"{kind.__name__}.{name}"] = ""
    return found


class ResultListener:
    """It listens in on the result object that the project's runner makes, whatever its class."""

    def __init__(self, tests: list[Any], result: Any) -> None:
        self.left = {id(test): test for test in tests}
        self.recorder = ExchangeRecorder()
        self.recorder.install()
        self.result_class = type(result)
        self.told: dict[str, Any] = {}
        self.calls: dict[str, Any] = {}
        self.began = 0.0
        for name in [name for name in vars(ResultListener) if hasattr(unittest.TestResult, name) and name[0] != "_"]:
            setattr(result, name, self._both(getattr(self, name), getattr(result, name)))

    def _both(self, ours: Any, theirs: Any) -> Any:
        def call(*arguments: Any) -> Any:
            ours(*arguments)
            return theirs(*arguments)

        return call

    def startTest(self, test: Any) -> None:
        self.left.pop(id(test), None)
        self.recorder.calls.clear()
        self.recorder.count, self.told, self.calls, self.began = 0, {}, {}, monotonic()
        if unloaded_file(test) is None:
            send("start", **located(test))
            trace_as(named(test))

    def stopTest(self, test: Any) -> None:
        if (file := unloaded_file(test)) is not None:
            if self.told.get("verdict") == "failed":
                send("error", file=file, detail=str(getattr(test, "_exception", self.told["detail"])))
            return
        trace_as({})
        replaced = replaced_in([*type(test).__mro__, *self.result_class.__mro__])
        send("stop", **named(test), replaced=replaced, **(self.calls or self._calls(has_failed=False)))
        self._report(
            test, {"verdict": "skipped", "message": "It gave no verdict.", **self.told}, monotonic() - self.began
        )

    def addSuccess(self, _test: Any) -> None:
        self.told.setdefault("verdict", "passed")

    def addSkip(self, test: Any, reason: str) -> None:
        if not hasattr(test, "test_case"):  # a subtest leaves the others to decide
            self._settle(test, {"verdict": "skipped", "message": reason})

    def addExpectedFailure(self, test: Any, _error: Any) -> None:
        self._settle(test, {"verdict": "skipped", "message": "Marked expectedFailure."})

    def addUnexpectedSuccess(self, test: Any) -> None:
        self._settle(test, {"verdict": "failed", "message": "It passed, though it is marked expectedFailure."})

    def addError(self, test: Any, error: Any) -> None:
        self._settle(test, self._failure(error))

    addFailure = addError

    def addSubTest(self, test: Any, subtest: Any, error: Any) -> None:
        if error:
            told = self._failure(error)
            self._settle(test, {**told, "message": f"In the subtest {subtest._subDescription()}: {told['message']}"})

    def _failure(self, error: Any) -> dict[str, Any]:
        self.calls = self.calls or self._calls(has_failed=True)  # before clean-up adds its own
        return {**failure.describe(error[1].with_traceback(error[2]), JOB["root"]), "verdict": "failed"}

    def _calls(self, has_failed: bool) -> dict[str, Any]:
        exchanges = (call.as_exchange(has_failed) for call in list(self.recorder.calls))
        calls = [
            {"sent": each.pop("request_body"), "received": each.pop("response_body"), **each} for each in exchanges
        ]
        return {"calls": calls, "count": self.recorder.count}

    def _settle(self, test: Any, told: dict[str, Any]) -> None:
        if isinstance(test, unittest.TestCase):
            if self.told.get("verdict") != "failed":
                self.told = told
            return
        # It stands for a hook, as in "setUpClass (shop.tests.Orders)".
        hook, _, owner = test.id().rstrip(")").partition(" (")
        if hook.startswith("setUp"):
            for each in [each for each in self.left.values() if each.id().startswith(f"{owner}.")]:
                self._report(self.left.pop(id(each)), {**told, "message": f"In {hook}: {told['message']}"}, 0)
        elif told["verdict"] == "failed":
            file = file_of(owner) or file_of(owner.rpartition(".")[0])
            send("error", file=file, message=f"In {hook}: {told['message']}", detail=told["detail"])

    def _report(self, test: Any, told: dict[str, Any], seconds: float) -> None:
        send("test", **located(test), seconds=seconds, **told)


class ReportingRunner(ProjectRunner):  # type: ignore[misc]
    def __init__(self, *arguments: Any, **options: Any) -> None:
        options.update(interactive=False, failfast=False, pdb=False)
        # Without tblib, Django's workers cannot report a failure.
        if JOB["traced"] or JOB["is_narrowed"] or not importlib.util.find_spec("tblib"):
            options["parallel"] = 0
        super().__init__(*arguments, **options)

    def build_suite(self, *arguments: Any, **options: Any) -> Any:
        suite = super().build_suite(*arguments, **options)
        return self.test_suite(filter(is_wanted, tests_in(suite))) if JOB["is_narrowed"] else suite

    def run_suite(self, suite: Any, **options: Any) -> Any:
        run, tests = suite.run, list(tests_in(suite))

        def run_and_listen(result: Any, *arguments: Any) -> Any:
            ResultListener(tests, result)
            tests.clear()  # unittest frees each test once it has run
            return run(result, *arguments)

        suite.run = run_and_listen
        modules = [kind.__module__ for kind in ProjectRunner.__mro__]
        send("judges", files=[*map(file_of, modules), file_of("__main__")])
        result = super().run_suite(suite, **options)
        send("end")
        return result
