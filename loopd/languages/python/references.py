"""Find the functions, fixtures and constants that a Python test uses, without running it."""

import ast
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from typing import NamedTuple

from loopd.languages.language import UNPARSABLE, Files, Lines
from loopd.languages.python.syntax import Function, Import, imports_in, parse

_MAX_DEFINITIONS = 500  # for one test


class _Statement(NamedTuple):
    file: str
    node: ast.stmt | ast.expr

    @property
    def lines(self) -> Lines:
        first = min(node.lineno for node in (self.node, *getattr(self.node, "decorator_list", ())))
        return self.file, first, self.node.end_lineno or first


def _dotted(node: ast.AST) -> list[str]:
    """Give the names in `a.b.c`, also where a call or an index comes between."""
    match node:
        case ast.Name():
            return [node.id]
        case ast.Attribute():
            return [*names, node.attr] if (names := _dotted(node.value)) else []
        case ast.Call(func=inner) | ast.Subscript(value=inner):
            return _dotted(inner)
    return []


def _strings(node: ast.AST) -> list[str]:
    return [each.value for each in ast.walk(node) if isinstance(each, ast.Constant) and isinstance(each.value, str)]


def _names_set_by(node: ast.AST) -> Iterator[str]:
    if isinstance(node, Function | ast.ClassDef):
        yield node.name
    elif isinstance(node, ast.Expr):
        yield from _dotted(node.value)[:1]  # CASES.append(...)
    elif isinstance(node, ast.Name | ast.Attribute | ast.Subscript):
        yield from _dotted(node)[:1] if not isinstance(node.ctx, ast.Load) else ()
    else:
        for child in ast.iter_child_nodes(node):
            yield from _names_set_by(child)


def _fixture_options(node: ast.AST) -> dict[str | None, object] | None:
    for decorator in getattr(node, "decorator_list", ()):
        if _dotted(decorator)[-1:] == ["fixture"]:
            return {each.arg: getattr(each.value, "value", None) for each in getattr(decorator, "keywords", ())}
    return None


class _Module:
    def __init__(self, tree: ast.Module) -> None:
        self.names: defaultdict[str, list[ast.stmt]] = defaultdict(list)
        self.fixtures: dict[object, str] = {}
        self.automatic = ["pytestmark", "pytest_generate_tests", "setup_module", "setup_function"]
        for statement in tree.body:
            for name in set(_names_set_by(statement)):
                self.names[name].append(statement)
            if isinstance(statement, Function) and (options := _fixture_options(statement)) is not None:
                self.fixtures[options.get("name") or statement.name] = statement.name
                self.automatic += [statement.name] if options.get("autouse") else []
        plugins = (name for statement in self.names.get("pytest_plugins", ()) for name in _strings(statement))
        self.imports = [*(("*", Import(name)) for name in plugins), *imports_in(tree)]


@lru_cache(maxsize=256)
def _module(data: bytes) -> _Module | None:
    try:
        return _Module(parse(data))
    except UNPARSABLE:
        return None


class _Mentions:
    """The names and fixtures that one definition mentions. Cached on its node, to last as long as the parsed file."""

    def __init__(self, node: ast.AST) -> None:
        self.node = node
        chains: dict[tuple[str, ...], None] = {}
        self.fixtures: list[str] = []
        for each in ast.walk(node):
            if isinstance(each, ast.Name | ast.Attribute) and (chain := _dotted(each)):
                chains[tuple(chain)] = None
            elif isinstance(each, ast.Call) and _dotted(each)[-1:] in (["usefixtures"], ["getfixturevalue"]):
                self.fixtures += _strings(each)
        self.chains = list(chains)
        if isinstance(node, Function) and (node.name.startswith("test") or _fixture_options(node) is not None):
            self.fixtures += [argument.arg for argument in (*node.args.args, *node.args.kwonlyargs)]

    @cached_property
    def text(self) -> str:
        """Give the code without comments or layout."""
        return ast.unparse(self.node)


def mentions(node: ast.AST) -> _Mentions:
    if "_mentions" not in vars(node):
        vars(node)["_mentions"] = _Mentions(node)
    known: _Mentions = vars(node)["_mentions"]
    return known


def _folders_above(file: str) -> Iterator[str]:
    while file:
        file = posixpath.dirname(file)
        yield file


class References:
    """Resolves names across the files of one tree."""

    def __init__(self, files: Files) -> None:
        self.exists = files.exists
        self.module = lru_cache(None)(lambda file: _module(files.read(file)))
        self._locate = lru_cache(None)(self._find)
        self._resolve = lru_cache(None)(lambda file, chain: self._look_up(file, chain, set()))

    def _find(self, file: str, module: str, level: int) -> str | None:
        above = list(_folders_above(file))
        bases = above[level - 1 : level] if level else [*above, *(posixpath.join(each, "src") for each in above)]
        stems = (posixpath.join(base, *filter(None, module.split("."))) for base in bases)
        candidates = (name for stem in stems for name in (posixpath.join(stem, "__init__.py"), f"{stem}.py"))
        return next(filter(self.exists, candidates), None)

    def imported_by(self, file: str) -> set[str]:
        module = self.module(file)
        found = set()
        for _, each in module.imports if module else ():
            for count in range(0 if each.level else 1, len(each.path) + 1):
                found.add(self._locate(file, ".".join(each.path[:count]), each.level))
        return {name for name in found if name}

    def conftests(self, file: str) -> list[str]:
        return list(filter(self.exists, (posixpath.join(folder, "conftest.py") for folder in _folders_above(file))))

    def _look_up(self, file: str, chain: tuple[str, ...], seen: set[object]) -> list[_Statement]:
        module = self.module(file)
        if module is None or not chain or (file, chain) in seen or len(seen) > _MAX_DEFINITIONS:
            return []
        seen.add((file, chain))
        found = [_Statement(file, node) for node in module.names.get(chain[0], ())]
        for alias, each in module.imports:
            prefix = () if alias == "*" else tuple(alias.split("."))
            if chain[: len(prefix)] != prefix:
                continue
            path = [*each.path, *chain[len(prefix) :]]
            for count in range(len(path) - 1, -1 if each.level else 0, -1):
                if target := self._locate(file, ".".join(path[:count]), each.level):
                    found += self._look_up(target, tuple(path[count:]), seen)
                    break
        return found

    def _fixture(self, name: str, scopes: Iterable[str]) -> Iterator[_Statement]:
        for file in scopes:
            if module := self.module(file):
                found = self._resolve(file, (module.fixtures.get(name, name),))
                yield from (each for each in found if _fixture_options(each.node) is not None)

    def _test(self, file: str, function: str) -> list[_Statement]:
        """Find the function, then what its classes hold apart from other tests."""
        first, *rest = function.split(".")
        found = self._resolve(file, (first,))
        around: list[_Statement] = []
        for name in rest:
            classes = [(each.file, each.node) for each in found if isinstance(each.node, ast.ClassDef)]
            found = []
            for home, node in classes:
                around += [_Statement(home, each) for each in (*node.decorator_list, *node.bases)]
                for child in node.body:
                    label = getattr(child, "name", "")
                    if label == name:
                        found.append(_Statement(home, child))
                    elif not label.lower().startswith("test"):
                        around.append(_Statement(home, child))
        return [*found, *around]

    def used_by(self, file: str, function: str) -> list[_Statement]:
        """Find the test and then what it uses, nearest first, or nothing if the test is not in the source."""
        queue = self._test(file, function)
        if not queue:
            return []
        scopes = [file, *self.conftests(file)]
        for scope in scopes:
            module = self.module(scope)
            queue += [each for name in (module.automatic if module else ()) for each in self._resolve(scope, (name,))]
        found: dict[_Statement, None] = {}
        for definition in queue:
            if definition not in found and len(found) < _MAX_DEFINITIONS:
                found[definition] = None
                known = mentions(definition.node)
                queue += [each for chain in known.chains for each in self._resolve(definition.file, chain)]
                queue += [each for name in known.fixtures for each in self._fixture(name, scopes)]
        return list(found)


references = lru_cache(maxsize=2)(References)  # every test of a pass asks about the same tree
