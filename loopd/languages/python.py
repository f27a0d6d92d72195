"""This module reads Python, with the standard library's parser."""

import ast
import posixpath
import re
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import accumulate, pairwise
from typing import ClassVar, NamedTuple

from loopd.languages.language import UNPARSABLE, Files, InvariantSource, Language, Lines
from loopd.languages.outline import FALSE, NONE, NOTHING, TRUE, Node, NodeKind, Outline, arithmetic, cases, member
from loopd.languages.sites import OPERATORS, Site, SiteKind, Span
from loopd.results import Frame

_Function = ast.FunctionDef | ast.AsyncFunctionDef


class Python(Language):
    operators: ClassVar = {
        **OPERATORS,
        "/": ("*", "//", "%"),
        "//": ("/", "%", "*"),
        "%": ("//",),
        "and": ("or",),
        "or": ("and",),
        "in": ("not in",),
        "not in": ("in",),
        "is": ("is not",),
        "is not": ("is",),
    }
    negation = "not "
    prints_innermost_frame_first = False

    def outline(self, data: bytes) -> Outline:
        module = _parse(data)
        with warnings.catch_warnings(action="ignore"):
            compile(module, "<patch>", "exec", dont_inherit=True)  # finds more, such as a return outside a function
        return Outline(_PythonOutliner(module).block(module.body))

    def sites(self, text: str) -> list[Site]:
        if "\r" in text:  # Python would count lines otherwise than we do
            return []
        try:
            module, finder = _parse(text), _PythonSites(text)
            return [site for node in module.body for site in finder.walk(node, module, finder.span(node), local=False)]
        except UNPARSABLE:
            return []

    def imports(self, file: str, files: Files) -> set[str]:
        return _references(files).imported_by(file)

    def setup_files(self, file: str, files: Files) -> list[str]:
        return _references(files).conftests(file)

    def count_tests(self, data: bytes) -> int:
        return data.count(b"def test")

    def invariant_source(self, test: Frame, files: Files) -> InvariantSource:
        if used := _references(files).used_by(test.file, test.function):
            return InvariantSource([each.lines for each in used], sorted(_mentions(each.node).text for each in used))
        return super().invariant_source(test, files)


PYTHON = Python()


def _parse(source: str | bytes) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(source)


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """Walk a tree's statements, and skip the expressions, which are most of it."""
    for field in ("body", "orelse", "finalbody", "handlers", "cases"):
        for child in getattr(node, field, ()):
            yield child
            yield from _statements(child)


class _Import(NamedTuple):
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


def _imports(module: ast.Module) -> Iterator[tuple[str, _Import]]:
    """Find each import at any depth, with the name that it binds."""
    for node in _statements(module):
        if isinstance(node, ast.Import):
            yield from ((each.asname or each.name, _Import(each.name)) for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            for each in node.names:
                name = None if each.name == "*" else each.name
                yield each.asname or each.name, _Import(node.module or "", node.level, name)


# The outline, for the gate.

_SYMBOLS: dict[type, str] = {
    ast.Eq: "==",
    ast.Is: "==",
    ast.NotEq: "!=",
    ast.IsNot: "!=",
    ast.In: "in",
    ast.NotIn: "not in",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Add: "+",
    ast.Mod: "%",
}
_BUILTINS = {name: f"builtins.{name}" for name in ("eval", "exec", "compile", "__import__")}
_IMPORTERS = ("builtins.__import__", "importlib.import_module")


class _PythonOutliner:
    def __init__(self, module: ast.Module) -> None:
        self.names = {**_BUILTINS, "__builtins__": "builtins"}
        for statement in module.body:
            if isinstance(statement, _Function):
                self.names.pop(statement.name, None)
        self.names |= {alias: each.dotted for alias, each in _imports(module) if alias != each.dotted}

    def block(self, body: Iterable[ast.AST]) -> Node:
        return self.of("block", *body)

    def of(self, kind: NodeKind, *parts: ast.AST | None, value: str = "") -> Node:
        return Node(kind, value, tuple([self.node(part) for part in parts]))

    def node(self, tree: ast.AST | None) -> Node:
        if tree is None:
            return NOTHING
        found = self.expression(tree) if isinstance(tree, ast.expr) else self.statement(tree)
        if found:
            return found
        parts = (part for part in ast.iter_child_nodes(tree) if not isinstance(part, ast.expr_context))
        return self.of("other", *parts, value=type(tree).__name__)

    def expression(self, tree: ast.expr) -> Node | None:
        match tree:
            case ast.Name(name):
                return Node("name", self.names.get(name, name))
            case ast.Attribute(owner, name):
                return member(self.node(owner), name)
            case ast.Constant(bool() | None as value):
                return {True: TRUE, False: FALSE, None: NONE}[value]
            case ast.Constant(str() | int() | float() as value):
                return Node("literal", value)
            case ast.Constant(bytes() as data):
                return Node("literal", data.decode("latin-1"))
            case ast.Call():
                return self.call(tree)
            case ast.JoinedStr(pieces):
                text = "".join(str(piece.value) if isinstance(piece, ast.Constant) else "{}" for piece in pieces)
                holes = (piece for piece in pieces if not isinstance(piece, ast.Constant))
                return self.of("literal", *holes, value=text)
            case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
                return Node("literal", -number)
            case ast.UnaryOp(ast.Not(), operand):
                return self.of("not", operand)
            case ast.BinOp(left, operator, right):
                symbol = _SYMBOLS.get(type(operator), type(operator).__name__)
                return arithmetic(symbol, self.node(left), self.node(right))
            case ast.BoolOp(operator, operands):
                return self.of("and" if isinstance(operator, ast.And) else "or", *operands)
            case ast.Compare(left, operators, rights):
                steps = zip([left, *rights], operators, rights, strict=False)
                each = [self.of("compare", one, other, value=_SYMBOLS[type(how)]) for one, how, other in steps]
                return each[0] if len(each) == 1 else Node("and", "", tuple(each))
            case ast.IfExp(condition, then, otherwise):
                return self.of("if", condition, then, otherwise)
            case ast.List(items) | ast.Tuple(items) | ast.Set(items):
                return self.of("list", *items)
            case ast.Dict(keys, values):
                return Node("table", "", tuple(self.of("pair", *pair) for pair in zip(keys, values, strict=True)))
            case ast.Await(awaited):
                return self.node(awaited)
        return None

    def call(self, tree: ast.Call) -> Node:
        call = self.of("call", tree.func, *tree.args, *tree.keywords)
        callee, *arguments = call.parts
        if callee.value in _IMPORTERS and arguments and arguments[0].kind == "literal" and not arguments[0].parts:
            return Node("name", arguments[0].value)
        if callee.value == "getattr" and len(arguments) == 2 and arguments[1].kind == "literal":
            return member(arguments[0], arguments[1].label) if not arguments[1].parts else call
        return call

    def statement(self, tree: ast.AST) -> Node | None:
        match tree:
            case ast.Expr(ast.Constant()) | ast.Pass() | ast.Import():
                return NOTHING
            case ast.ImportFrom(module, aliases):
                return Node("name", f"{module}.*") if aliases[0].name == "*" else NOTHING
            case ast.Expr(value) | ast.MatchValue(value):
                return self.node(value)
            case ast.Assign([target], value):
                return self.of("pair", target, value)
            case ast.AnnAssign(target, annotation, ast.expr() as value):
                return Node("other", "annotated", (self.of("pair", target, value), self.node(annotation)))
            case ast.keyword(str() as name, value):
                return Node("pair", "", (Node("literal", name), self.node(value)))
            case ast.If(condition, then, otherwise):
                return Node("if", "", (self.node(condition), self.block(then), self.block(otherwise)))
            case ast.Assert(condition, message):
                return Node("if", "", (self.of("not", condition), self.of("raise", message), NOTHING))
            case ast.Return(value):
                return self.of("return", value)
            case ast.Raise(error, cause):
                return self.of("raise", error, cause)
            case ast.ExceptHandler(caught, _, body):
                return Node("catch", "", (self.node(caught), self.block(body)))
            case ast.Match(subject, arms):
                bodies = [self.block([*filter(None, [arm.guard]), *arm.body]) for arm in arms]
                return cases(self.node(subject), zip([self.node(arm.pattern) for arm in arms], bodies, strict=True))
            case ast.MatchSequence(patterns):
                return self.of("list", *patterns)
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                decorators = [self.of("decorator", each) for each in tree.decorator_list]
                return Node("function", tree.name, (*decorators, self.node(tree.args), self.block(tree.body)))
            case ast.arguments():
                positional = zip(reversed(tree.posonlyargs + tree.args), reversed(tree.defaults), strict=False)
                defaults = [*positional, *zip(tree.kwonlyargs, tree.kw_defaults, strict=True)]
                pairs = [ast.keyword(parameter.arg, default) for parameter, default in defaults if default]
                parameters = tree.posonlyargs + tree.args + tree.kwonlyargs
                return self.of("other", *pairs, *(parameter.annotation for parameter in parameters))
        return None


# The sites, for search.

_OPERATOR = re.compile(r"#[^\n]*|(not +in\b|is +not\b|[a-z]+|[-+*/%<>=!&|^@]+)")
_PLAIN_STRING = re.compile(r"""[rRbBuU]?(["'])(?!\1\1)((?:(?!\1)[^\n])*)\1""")
_ATOMS = (ast.Name, ast.Attribute, ast.Call, ast.Subscript, ast.Constant)
_SKIPPED_FIELDS = ("annotation", "returns", "type_params")

_Positioned = ast.expr | ast.stmt | ast.arg | ast.keyword | ast.ExceptHandler
_Found = tuple[SiteKind, Span, Sequence[_Positioned]]


class _PythonSites:
    def __init__(self, text: str) -> None:
        self.text = text
        self.lines = text.split("\n")
        self.starts = [0, *accumulate(len(line) + 1 for line in self.lines)]

    def span(self, node: _Positioned) -> Span:
        return Span(self._at(node.lineno, node.col_offset), self._at(node.end_lineno or 1, node.end_col_offset or 0))

    def _at(self, line: int, column_bytes: int) -> int:
        row = self.lines[line - 1]
        column = column_bytes if row.isascii() else len(row.encode()[:column_bytes].decode(errors="ignore"))
        return self.starts[line - 1] + column

    def walk(self, node: ast.AST, parent: ast.AST, scope: Span, local: bool) -> Iterator[Site]:
        if isinstance(node, ast.Constant) and isinstance(parent, ast.Expr | ast.JoinedStr):
            return
        if isinstance(node, ast.FormattedValue) and sys.version_info < (3, 12):
            # Before 3.12, positions inside an f-string are not always right.
            if self.span(node.value).of(self.text).replace('"', "'") != ast.unparse(node.value):
                return
        if isinstance(node, _Function | ast.Lambda):
            scope, local = self.span(node), True
        for kind, span, parts in (*self._names(node, parent), *self._logic(node), *self._groups(node, parent)):
            yield Site(kind, span, scope, tuple(map(self.span, parts)), local)
        for field, value in ast.iter_fields(node):
            for child in value if isinstance(value, list) else [value]:
                if isinstance(child, ast.AST) and field not in _SKIPPED_FIELDS:
                    inner = self.span(child) if isinstance(node, ast.ClassDef) and isinstance(child, ast.stmt) else None
                    yield from self.walk(child, node, scope if local or not inner else inner, local)

    def _names(self, node: ast.AST, parent: ast.AST) -> Iterator[_Found]:
        match node:
            case ast.Name(ctx=ast.Load()):
                called = isinstance(parent, ast.Call) and parent.func is node
                yield "function" if called else "variable", self.span(node), ()
            case ast.Name():
                yield "binding", self.span(node), ()
            case ast.arg(arg=name):
                yield "binding", Span(self.span(node).start, self.span(node).start + len(name)), ()
            case ast.keyword(arg=str(name)):
                yield "parameter", Span(self.span(node).start, self.span(node).start + len(name)), ()
            case ast.Attribute(attr=name):
                yield "attribute", Span(self.span(node).end - len(name), self.span(node).end), ()
            case ast.Constant(value=bool()) | ast.Break() | ast.Continue():
                yield "keyword", self.span(node), ()
            case ast.Constant(value=int() | float()):
                signed = parent if isinstance(parent, ast.UnaryOp) and isinstance(parent.op, ast.USub) else node
                yield "number", self.span(signed), ()
            case ast.Constant(value=str() | bytes()):
                if match := _PLAIN_STRING.fullmatch(self.text, *self.span(node)):
                    yield "string", Span(*match.span(2)), ()
            case ast.Import() | ast.ImportFrom():
                yield "import", self.span(node), ()
            case ast.Assign(targets=[target, *_]) | ast.AnnAssign(target=target) | ast.AugAssign(target=target):
                yield "assignment", self.span(node), [target]
            case ast.For(target=target, iter=value):
                yield "assignment", Span(self.span(target).start, self.span(value).end), [target]

    def _logic(self, node: ast.AST) -> Iterator[_Found]:
        conditions: list[ast.expr] = []
        match node:
            case ast.Compare(left=left, comparators=rest):
                yield from self._operators([left, *rest])
            case ast.BoolOp(values=values):
                yield from self._operators(values)
                yield "wrapper", self.span(node), values if len(values) == 2 else ()
                conditions = values
            case ast.BinOp(left=left, op=op, right=right):
                yield from self._operators([left, right])
                yield "wrapper", self.span(node), [side for side in (left, right) if not isinstance(side, ast.Constant)]
                if isinstance(left, _ATOMS) and isinstance(right, _ATOMS) and not isinstance(op, ast.Mult):
                    yield "swappable", self.span(node), [left, right]
            case ast.AugAssign(target=target, value=value) | ast.Assign(targets=[ast.Name() as target], value=value):
                yield from self._operators([target, value])
            case ast.UnaryOp(op=ast.Not() | ast.USub(), operand=operand) if not isinstance(operand, ast.Constant):
                yield "negation", self.span(node), [operand]
            case ast.IfExp(test=test, body=body, orelse=otherwise):
                yield "swappable", self.span(node), [body, otherwise]
                conditions = [test]
            case ast.If(test=test) | ast.While(test=test):
                conditions = [test]
            case ast.comprehension(ifs=tests):
                conditions = tests
        for test in conditions:
            if isinstance(test, _ATOMS) and not isinstance(test, ast.Constant):
                yield "condition", self.span(test), ()

    def _groups(self, node: ast.AST, parent: ast.AST) -> Iterator[_Found]:
        bounds: Sequence[ast.expr | None] = ()
        match node:
            case ast.Call(func=called, args=arguments, keywords=keywords):
                yield "call", self.span(node), [called]
                yield "swappable", self.span(node), arguments
                yield "swappable", self.span(node), [keyword.value for keyword in keywords]
                if not isinstance(parent, ast.Expr) and not keywords:
                    if isinstance(called, ast.Attribute) and not arguments:
                        yield "wrapper", self.span(node), [called.value]
                    elif isinstance(called, ast.Name) and len(arguments) == 1:
                        yield "wrapper", self.span(node), arguments
                if isinstance(called, ast.Name) and called.id == "range":
                    bounds = arguments
            case ast.List(elts=members) | ast.Set(elts=members) | ast.Tuple(elts=members):
                stored = isinstance(getattr(node, "ctx", None), ast.Store)
                if not stored and not isinstance(parent, ast.Return):
                    yield "tuple" if isinstance(node, ast.Tuple) else "collection", self.span(node), members
                if len(members) <= 3 and not isinstance(node, ast.Set):
                    yield "swappable", self.span(node), members
            case ast.Slice(lower=lower, upper=upper):
                bounds = [lower, upper]
            case ast.Subscript(slice=ast.Name() as index):
                bounds = [index]
        for bound in bounds:
            if isinstance(bound, ast.Name | ast.Attribute | ast.Call | ast.BinOp):
                yield "bound", self.span(bound), ()

    def _operators(self, operands: Sequence[ast.expr]) -> Iterator[_Found]:
        for left, right in pairwise(operands):
            for match in _OPERATOR.finditer(self.text, self.span(left).end, self.span(right).start):
                if match[1]:
                    yield "operator", Span(*match.span(1)), ()


# What a test refers to.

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
    if isinstance(node, _Function | ast.ClassDef):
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
            if isinstance(statement, _Function) and (options := _fixture_options(statement)) is not None:
                self.fixtures[options.get("name") or statement.name] = statement.name
                self.automatic += [statement.name] if options.get("autouse") else []
        plugins = (name for statement in self.names.get("pytest_plugins", ()) for name in _strings(statement))
        self.imports = [*(("*", _Import(name)) for name in plugins), *_imports(tree)]


@lru_cache(maxsize=256)
def _module(data: bytes) -> _Module | None:
    try:
        return _Module(_parse(data))
    except UNPARSABLE:
        return None


class _Mentions:
    """This is what one definition mentions. It is kept on the node, to last as long as the parsed file."""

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
        if isinstance(node, _Function) and (node.name.startswith("test") or _fixture_options(node) is not None):
            self.fixtures += [argument.arg for argument in (*node.args.args, *node.args.kwonlyargs)]

    @cached_property
    def text(self) -> str:
        """Give the code without comments or layout."""
        return ast.unparse(self.node)


def _mentions(node: ast.AST) -> _Mentions:
    if "_mentions" not in vars(node):
        vars(node)["_mentions"] = _Mentions(node)
    known: _Mentions = vars(node)["_mentions"]
    return known


def _folders_above(file: str) -> Iterator[str]:
    while file:
        file = posixpath.dirname(file)
        yield file


class _References:
    """It finds the definitions that a test uses, across the files of one tree and without running them."""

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
                known = _mentions(definition.node)
                queue += [each for chain in known.chains for each in self._resolve(definition.file, chain)]
                queue += [each for name in known.fixtures for each in self._fixture(name, scopes)]
        return list(found)


_references = lru_cache(maxsize=2)(_References)  # every test of a pass asks about the same tree
