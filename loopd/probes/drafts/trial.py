"""This is the conftest.py of drafts on trial. It can reverse their order, or spoil the replies that each one gets.

It leaves notes on each test in the folder `notes`, one file for each round.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import json
import os
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Any

import pytest
from _pytest.assertion import rewrite

METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")
HERE = Path(__file__).parent
ONE_REPLY = "reply-"  # and how many replies come after the one that is spoiled

notes: dict[str, Any] = {}  # on the test that is running
pytest.register_assert_rewrite("draft_helpers")


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    if os.environ.get("LOOPD_TRIAL") == "backward":
        items.reverse()


def pytest_sessionstart() -> None:
    """Note what a failed assertion compared. pytest has a hook for that, but loopd's plugin replaces its caller."""
    explain = rewrite._call_reprcompare

    def noting(operators: Any, results: Any, explanations: Any, values: Any) -> str:
        with contextlib.suppress(TypeError, ValueError):
            is_plain = json.loads(json.dumps(values)) == list(values)
            if is_plain and operators in (("==",), ("is",)) and not results[0]:
                notes["compared"] = values
        return explain(operators, results, explanations, values)

    vars(rewrite).update(_call_reprcompare=noting)


def pytest_runtest_makereport(item: pytest.Item, call: pytest.CallInfo[None]) -> None:
    if call.excinfo and "frames" not in notes:
        frames = [(Path(str(each.path)), each.lineno + 1) for each in call.excinfo.traceback]
        notes["frames"] = [(path.name, line) for path, line in frames if path.parent == HERE]
    if call.when == "teardown":
        with notes_file(os.environ["LOOPD_TRIAL"]).open("a") as file:
            print(json.dumps([item.nodeid, notes]), file=file)
        notes.clear()


def notes_file(round_name: str) -> Path:
    return HERE / "notes" / round_name


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_call(item: pytest.Function) -> Generator[None, Any, None]:
    """Spoil only the test's own requests, since a fixture that fails would prove nothing about the test."""
    with pytest.MonkeyPatch.context() as patch:
        runtest, round_name = item.runtest, os.environ["LOOPD_TRIAL"]
        if round_name != "spoiled" and "loopd_http" in item.funcargs:
            spoiler = ReplySpoiler(type(item.funcargs["loopd_http"]), patch)
            notes["statuses"] = spoiler.statuses
            if round_name.startswith(ONE_REPLY):
                clean = dict(map(json.loads, notes_file("forward").read_text().splitlines()))[item.nodeid]["statuses"]
                runtest = functools.partial(spoiler.run, runtest, clean, int(round_name[len(ONE_REPLY) :]))
        patch.setattr(item, "runtest", functools.partial(run_marking_crashes, runtest))
        if round_name == "spoiled":
            client: Any = type(item.funcargs["loopd_http"])
            fault = json.loads(item.path.with_name("faults.json").read_text())[item.originalname]
            service = SpoiledService(client.request, fault)
            for method in METHODS:
                patch.setattr(client, method.lower(), service.sender(method))
        yield
        notes["statuses"] = list(notes.get("statuses", ()))  # a clean-up's requests are not the test's


class Crash(Exception):
    """A test ended by something other than one of its assertions."""


def run_marking_crashes(runtest: Callable[[], None]) -> None:
    try:
        runtest()
    except AssertionError:
        raise
    except Exception as error:
        raise Crash(f"{type(error).__name__}: {error}").with_traceback(error.__traceback__) from None


class ReplySpoiler:
    """This notes the status of each reply that a test gets, and can put a well-formed but wrong one in its place."""

    def __init__(self, client: Any, patch: pytest.MonkeyPatch) -> None:
        self.request = client.request
        self.statuses: list[int] = []
        self.wrong = -1
        self.is_sending = False

        def request(client: Any, method: str, path: str, **options: Any) -> Any:
            return self.send(client, method, path, options)

        patch.setattr(client, "request", request)
        for method in METHODS:
            patch.setattr(client, method.lower(), functools.partialmethod(request, method))

    def run(self, runtest: Callable[[], None], clean: list[int], after: int) -> None:
        """Run a test with one reply spoiled. If that leads the service to answer otherwise, any test would fail."""
        self.wrong = len(clean) - 1 - after
        try:
            runtest()
        except AssertionError:
            if not 0 <= self.wrong < len(self.statuses) or self.statuses != clean[: len(self.statuses)]:
                raise RuntimeError("it failed, but not on the spoiled reply") from None
            raise

    def send(self, client: Any, method: str, path: str, options: dict[str, Any]) -> Any:
        if self.is_sending:  # the client is logging in again
            return self.request(client, method, path, **options)
        self.is_sending = True
        try:
            reply = self.request(client, method, path, **options)
        finally:
            self.is_sending = False
        self.statuses.append(reply.status_code)
        if len(self.statuses) - 1 != self.wrong:
            return reply
        if reply.status_code >= 300:
            return dataclasses.replace(reply, status_code=200)
        try:
            content = json.dumps(lengthened(spoiled(reply.json(), "values"))).encode()
        except ValueError:
            content = reply.content and b"spoiled"
        return dataclasses.replace(reply, content=content)


class SpoiledService:
    """This stands between a test and the service, and gives the service one fault.

    The fault is "query" (it is ignored), "writes" (they do not show), "refusals" (they answer 200), "status" (500),
    or a method and what is wrong in its replies: "GET types", "POST values" or "GET rows" (it has none).
    """

    def __init__(self, request: Callable[..., Any], fault: str) -> None:
        self.request, self.fault = request, fault
        self.stale: dict[str, Any] = {}

    def sender(self, method: str) -> Callable[..., Any]:
        return lambda client, path, **options: self.send(client, method, path, options)

    def send(self, client: Any, method: str, path: str, options: dict[str, Any]) -> Any:
        if self.fault == "query":
            options.pop("params", None)
        if self.fault == "writes" and method == "GET" and path in self.stale:
            return self.stale[path]
        if self.fault == "writes" and method in ("PUT", "PATCH", "DELETE"):
            self.stale[path] = self.request(client, "GET", path)
        reply = self.request(client, method, path, **options)
        if self.fault == "refusals" and 300 <= reply.status_code < 500:
            return dataclasses.replace(reply, status_code=200)
        if self.fault == "status":
            return dataclasses.replace(reply, status_code=500)
        spoiled_method, _, what = self.fault.partition(" ")
        if method == spoiled_method:
            return dataclasses.replace(reply, content=json.dumps(spoiled(reply.json(), what)).encode())
        return reply


def spoiled(value: Any, fault: str) -> Any:
    if isinstance(value, dict) and value:
        return {key: spoiled(each, fault) for key, each in value.items()}
    if isinstance(value, list) and value:
        return [] if fault == "rows" else [spoiled(each, fault) for each in value]
    if fault == "types":
        return [] if isinstance(value, (str, dict)) else "spoiled"
    if fault == "values" and isinstance(value, bool):
        return not value
    if fault == "values" and isinstance(value, (int, float, str)):
        return value + "x" if isinstance(value, str) else value * 3 + 1
    return value


def lengthened(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: lengthened(each) for key, each in value.items()}
    return [*map(lengthened, value), *value[-1:]] if isinstance(value, list) else value
