"""Parse Python with the standard library, and list a module's imports."""

import ast
import warnings
from collections.abc import Iterator
from typing import NamedTuple

Function = ast.FunctionDef | ast.AsyncFunctionDef


def parse(source: str | bytes) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(source)


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """Walk a tree's statements, and skip the expressions, which are most of it."""
    for field in ("body", "orelse", "finalbody", "handlers", "cases"):
        for child in getattr(node, field, ()):
            yield child
            yield from _statements(child)


class Import(NamedTuple):
    module: str
    level: int = 0
    name: str | None = None

    @property
    def path(self) -> list[str]:
        return [part for part in (*self.module.split("."), self.name) if part]

    @property
    def dotted(self) -> str:
        """Give its full name, such that `from . import os` is not taken for the library's module."""
        return f"{self.module or '__package__'}.{self.name}" if self.name else self.module


def imports_in(module: ast.Module) -> Iterator[tuple[str, Import]]:
    """Find each import at any depth, with the name that it binds."""
    for node in _statements(module):
        if isinstance(node, ast.Import):
            yield from ((each.asname or each.name, Import(each.name)) for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            for each in node.names:
                name = None if each.name == "*" else each.name
                yield each.asname or each.name, Import(node.module or "", node.level, name)
