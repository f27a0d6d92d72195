"""The `invariant` marker and the fixtures. Plain pytest loads this too, in any project, so it imports little."""

from __future__ import annotations

import os
from collections.abc import Generator, Iterator
from contextlib import ExitStack
from typing import Any, NamedTuple

import pytest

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
