"""Turn Python into the outline that the gate's rules read."""

import ast
import warnings
from collections.abc import Iterable

from loopd.languages.outline import FALSE, NONE, NOTHING, TRUE, Node, NodeKind, Outline, arithmetic, cases, member
from loopd.languages.python.syntax import Function, imports_in, parse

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
}
_BUILTINS = {name: f"builtins.{name}" for name in ("eval", "exec", "compile", "__import__")}
_IMPORTERS = ("builtins.__import__", "importlib.import_module")


def outline_of(data: bytes) -> Outline:
    module = parse(data)
    with warnings.catch_warnings(action="ignore"):
        compile(module, "<patch>", "exec", dont_inherit=True)  # finds more, such as a return outside a function
    return Outline(_PythonOutliner(module).block(module.body))


class _PythonOutliner:
    def __init__(self, module: ast.Module) -> None:
        self.names = {**_BUILTINS, "__builtins__": "builtins"}
        for statement in module.body:
            if isinstance(statement, Function):
                self.names.pop(statement.name, None)
        self.names |= {alias: each.dotted for alias, each in imports_in(module) if alias != each.dotted}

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
