"""Define the `invariant` marker and the fixtures. Plain pytest loads this too, in any project, so it imports little.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import os
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack
from typing import Any, NamedTuple

import pytest

from .alarm import TimedOut, time_limit

CAPABILITIES_VARIABLE = "LOOPD_CAPABILITIES"
MAX_REPEAT = 1000


class Options(NamedTuple):
    repeat: int = 1
    need: int | None = None
    timeout: float | None = None
    requires: tuple[str, ...] = ()
    tier: str = "commit"
    blocking: bool = True
    guards: tuple[str, ...] = ()


OPTIONS = pytest.StashKey[Options]()
PASS_RATE = pytest.StashKey["tuple[int, int]"]()
ON_MISS = pytest.StashKey["Callable[[], None]"]()


def _problem(given: dict[str, Any]) -> str | None:
    unknown = sorted(set(given) - set(Options._fields))
    if unknown:
        return f"has no option {unknown[0]!r}; it takes {', '.join(Options._fields)}"
    options = Options(**given)
    if type(options.repeat) is not int or not 1 <= options.repeat <= MAX_REPEAT:
        return f"needs repeat to be a whole number from 1 to {MAX_REPEAT}"
    if options.need is not None and (type(options.need) is not int or not 1 <= options.need <= options.repeat):
        return "needs need to be a whole number from 1 to repeat"
    if options.timeout is not None and (type(options.timeout) not in (int, float) or not 0 < options.timeout < 1e6):
        return "needs timeout to be a number of seconds above 0"
    if not isinstance(options.tier, str) or not isinstance(options.blocking, bool):
        return "needs tier to be a string, and blocking to be True or False"
    for names in (options.requires, options.guards):
        if not isinstance(names, (list, tuple)) or not all(isinstance(name, str) and name for name in names):
            return "needs requires and guards to be a string or a list of strings"
    return None


def options_of(item: pytest.Item) -> Options:
    """Markers on the module, the class and the function add up, and the nearest wins."""
    if OPTIONS not in item.stash:
        given: dict[str, Any] = {}
        marks = list(item.iter_markers("invariant"))
        for mark in reversed(marks):
            given.update(mark.kwargs)
        given.update({name: (given[name],) for name in ("requires", "guards") if isinstance(given.get(name), str)})
        problem = "takes keyword arguments only" if any(mark.args for mark in marks) else _problem(given)
        if given.get("repeat", 1) != 1 and type(item).__name__ == "TestCaseFunction":
            problem = "cannot repeat a unittest.TestCase, which hides its failures; use a plain test"
        if problem:
            raise pytest.UsageError(f"{item.nodeid}: the invariant marker {problem}")
        item.stash[OPTIONS] = Options(**given)
    return item.stash[OPTIONS]


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", f"invariant({', '.join(Options._fields)}): how loopd runs this test")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    declared = os.environ.get(CAPABILITIES_VARIABLE, "").split(",")
    for name in options_of(item).requires:
        if name not in declared and not os.environ.get(name):
            pytest.skip(f"requires {name}: list it in suite.capabilities, or set the variable {name}")


def _under_loopd(item: pytest.Item) -> bool:
    return item.config.pluginmanager.has_plugin("_loopd_suite.plugin")


def _repeat(item: pytest.Item, once: Callable[[], None], options: Options) -> None:
    misses: list[BaseException] = []
    for _ in range(options.repeat):
        try:
            once()
        except pytest.xfail.Exception:
            raise
        except (Exception, pytest.fail.Exception) as miss:
            misses.append(miss)
            if ON_MISS in item.stash:
                item.stash[ON_MISS]()
    passes = options.repeat - len(misses)
    item.stash[PASS_RATE] = (passes, options.repeat)
    item.user_properties.append(("pass_rate", f"{passes}/{options.repeat}"))
    item.add_report_section("call", "pass rate", f"Passed {passes} of {options.repeat} runs.")
    if passes < (options.need or options.repeat):
        raise misses[-1]


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, Any, None]:
    options = options_of(item)
    with ExitStack() as stack:
        if options.repeat > 1:
            once = item.runtest
            vars(item)["runtest"] = lambda: _repeat(item, once, options)
            stack.callback(vars(item).pop, "runtest")
        if options.timeout and not _under_loopd(item):
            stack.enter_context(time_limit(options.timeout, lambda: TimedOut(f"after {options.timeout:g} s")))
        yield


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    report = (yield).get_result()
    if report.failed and OPTIONS in item.stash and not item.stash[OPTIONS].blocking and not _under_loopd(item):
        report.outcome, report.wasxfail = "skipped", "not blocking"


@pytest.fixture
def loopd_http() -> Any:
    """Give an HTTP client for TARGET_URL, whose exchanges are shown when the test fails."""
    from .client import Client

    if not os.environ.get("TARGET_URL"):
        pytest.fail("TARGET_URL is not set. Set it to the service's URL, or run `loopd check`.", pytrace=False)
    return Client(os.environ["TARGET_URL"])


@pytest.fixture
def loopd_cleanup() -> Iterator[Callable[..., object]]:
    """Take a function and its arguments, and call it after the test, however that ends. The last runs first."""
    with ExitStack() as stack:
        yield stack.callback


@pytest.fixture
def loopd_evidence() -> Any:
    """Give the assertions of loopd.testing, for a Python where loopd is not installed."""
    from . import evidence

    return evidence
