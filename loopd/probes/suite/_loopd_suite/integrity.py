"""Notice when the code under test replaces a part of the runner whose process it shares."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable, Iterable
from types import FunctionType
from typing import Any

# The modules through which a test's outcome passes. A name that ends in a dot stands for a package's modules.
WATCHED = (
    *("pytest", "_pytest.runner", "_pytest.python", "_pytest.reports", "_pytest.outcomes", "_pytest.unittest"),
    *("_pytest.skipping", "_pytest.python_api", "_pytest.raises", "_pytest.nodes", "_pytest.main", "pluggy."),
    *("unittest.case", "unittest.result", "unittest.suite", "_loopd_suite."),
)
LOADED_LATER = ("django.test.testcases",)  # the application may import these first, so only their asserts are checked
_ABSENT = object()


def _function_in(value: object) -> object:
    kind = type(value)
    if kind in (classmethod, staticmethod):
        return value.__func__  # type: ignore[attr-defined]
    return value.fget if kind is property else value  # type: ignore[attr-defined]


def _code_of(value: object) -> Any:
    function = _function_in(value)
    return function.__code__ if type(function) is FunctionType else None


class Integrity:
    """Make it before any of the repo's code is imported. `is_trusted` tells a file of the tests or of a library."""

    def __init__(self, is_trusted: Callable[[str], bool]) -> None:
        self.is_trusted = is_trusted
        self.spaces: list[tuple[str, Any, dict[str, object]]] = []  # each with its name, and as it was first seen
        self.functions: list[tuple[str, FunctionType, object]] = []  # each with its first code
        self.found: set[str] = set()
        importlib.import_module("unittest")
        for name, module in list(sys.modules.items()):
            if name in WATCHED or f"{name.partition('.')[0]}." in WATCHED:
                self._watch(name, vars(module))
                for own in _classes_of(name):
                    self._watch(f"{name}.{own.__name__}", vars(own))

    def _watch(self, name: str, space: Any) -> None:
        parts = {key: value for key, value in space.items() if callable(value) or _code_of(value)}
        self.spaces.append((name, space, parts))
        functions = ((key, _function_in(value)) for key, value in parts.items())
        self.functions += [(f"{name}.{key}", it, it.__code__) for key, it in functions if type(it) is FunctionType]

    def replaced(self, hooks: Iterable[tuple[str, object]] = ()) -> list[str]:
        """Name each part that was ever seen replaced, and each of these hooks that is not a trusted file's."""
        for name, space, parts in self.spaces:
            for key, first in parts.items():
                if (now := space.get(key, _ABSENT)) is not first and not self._is_trusted(now):
                    self.found.add(f"{name}.{key}")
        self.found.update(name for name, function, code in self.functions if function.__code__ is not code)
        self.found.update(name for name, hook in hooks if not self._is_trusted(getattr(hook, "__func__", hook)))
        for own in (own for name in LOADED_LATER for own in _classes_of(name)):
            asserts = (
                key for key, value in vars(own).items() if key.startswith("assert") and not self._is_trusted(value)
            )
            self.found.update(f"{own.__module__}.{own.__name__}.{key}" for key in asserts)
        return sorted(self.found)

    def _is_trusted(self, value: object) -> bool:
        code = _code_of(value)
        return code is not None and self.is_trusted(code.co_filename)


def _classes_of(module: str) -> list[type]:
    values = list(getattr(sys.modules.get(module), "__dict__", {}).values())
    return [each for each in values if issubclass(type(each), type) and each.__module__ == module]
