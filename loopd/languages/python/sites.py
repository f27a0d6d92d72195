"""Find the places in Python code that search may edit."""

import ast
import re
import sys
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

from loopd.languages.language import UNPARSABLE
from loopd.languages.python.syntax import Function, parse
from loopd.languages.sites import Site, SiteKind, Span

_OPERATOR = re.compile(r"#[^\n]*|(not +in\b|is +not\b|[a-z]+|[-+*/%<>=!&|^@]+)")
_PLAIN_STRING = re.compile(r"""[rRbBuU]?(["'])(?!\1\1)((?:(?!\1)[^\n])*)\1""")
_ATOMS = (ast.Name, ast.Attribute, ast.Call, ast.Subscript, ast.Constant)
_SKIPPED_FIELDS = ("annotation", "returns", "type_params")

_Positioned = ast.expr | ast.stmt | ast.arg | ast.keyword | ast.ExceptHandler
_Found = tuple[SiteKind, Span, Sequence[_Positioned]]


def sites_in(text: str) -> list[Site]:
    if "\r" in text:  # Python would count lines otherwise than we do
        return []
    try:
        module, finder = parse(text), _PythonSites(text)
        return [site for node in module.body for site in finder.walk(node, module, finder.span(node), local=False)]
    except UNPARSABLE:
        return []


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
        if isinstance(node, Function | ast.Lambda):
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
