"""This is the conftest.py of drafts on trial. It can reverse their order, or spoil the replies that each one gets."""

from __future__ import annotations

import dataclasses
import functools
import json
import os
from collections.abc import Callable, Generator
from typing import Any

import pytest

METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    if os.environ.get("LOOPD_TRIAL") == "backward":
        items.reverse()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_call(item: pytest.Function) -> Generator[None, Any, None]:
    """Spoil only the test's own requests, since a fixture that fails would prove nothing about the test."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(item, "runtest", functools.partial(run_marking_crashes, item.runtest))
        if os.environ.get("LOOPD_TRIAL") == "spoiled":
            client: Any = type(item.funcargs["loopd_http"])
            fault = json.loads(item.path.with_name("faults.json").read_text())[item.originalname]
            service = SpoiledService(client.request, fault)
            for method in METHODS:
                patch.setattr(client, method.lower(), service.sender(method))
        yield


class Crash(Exception):
    """A test ended by something other than one of its assertions."""


def run_marking_crashes(runtest: Callable[[], None]) -> None:
    try:
        runtest()
    except AssertionError:
        raise
    except Exception as error:
        raise Crash(f"{type(error).__name__}: {error}").with_traceback(error.__traceback__) from None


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
