"""Outlines JavaScript and TypeScript."""

import re
from functools import cache

import tree_sitter
import tree_sitter_javascript
import tree_sitter_typescript

from loopd.patch.outline import FALSE, NONE, NOTHING, TRUE, Kind, Node, arithmetic, cases, member

Syntax = tree_sitter.Node

_GRAMMARS = {
    "javascript": tree_sitter_javascript.language,
    "typescript": tree_sitter_typescript.language_typescript,
    "tsx": tree_sitter_typescript.language_tsx,
}
_FLAGS = {"true": TRUE, "false": FALSE, "null": NONE, "undefined": NONE}
_COMPARISONS = {"===": "==", "!==": "!=", **{same: same for same in ("==", "!=", "<", "<=", ">", ">=", "in")}}
_WRAPPERS = ("parenthesized_expression", "expression_statement", "await_expression", "else_clause")
_CASTS = ("as_expression", "non_null_expression", "satisfies_expression")
_FUNCTIONS = ("function_declaration", "function_expression", "method_definition", "arrow_function")
_BY_CHILDREN: dict[str, Kind] = {
    "program": "block",
    "statement_block": "block",
    "return_statement": "return",
    "throw_statement": "raise",
    "array": "list",
    "object": "table",
    "decorator": "decorator",
}
_BY_FIELDS: dict[str, tuple[Kind, tuple[str, ...]]] = {
    "if_statement": ("if", ("condition", "consequence", "alternative")),
    "ternary_expression": ("if", ("condition", "consequence", "alternative")),
    "pair": ("pair", ("key", "value")),
    "assignment_expression": ("pair", ("left", "right")),
    "assignment_pattern": ("pair", ("left", "right")),
    "variable_declarator": ("pair", ("name", "value")),
    "catch_clause": ("catch", ("type", "body")),
}


@cache
def _language(grammar: str) -> tree_sitter.Language:
    return tree_sitter.Language(_GRAMMARS[grammar]())


def outline_script(text: str, grammar: str) -> Node:
    """Raises SyntaxError."""
    data = text.encode()
    place = tree_sitter.Parser(_language(grammar)).parse(data).root_node
    if not place.has_error:
        return _Outliner().node(place)
    while broken := [child for child in place.children if child.has_error]:
        place = broken[0]
    line = data.count(b"\n", 0, place.start_byte) + 1
    raise SyntaxError(f"{f'missing {place.type}' if place.is_missing else 'invalid syntax'} (line {line})")


def _text(tree: Syntax | None) -> str:
    return (tree.text or b"").decode() if tree else ""


def _children(tree: Syntax | None) -> list[Syntax]:
    return [child for child in tree.named_children if child.type != "comment"] if tree else []


def _module(name: str) -> Node:
    return Node("name", name.removeprefix("node:"))


def _number(text: str) -> Node:
    digits = text.replace("_", "").removesuffix("n")
    return Node("literal", int(digits, 0) if re.match(r"0[xob]", digits, re.IGNORECASE) else float(digits))


class _Outliner:
    def __init__(self) -> None:
        self.names: dict[str, str] = {}  # what each imported name stands for, learnt on the way down the file

    def of(self, kind: Kind, *parts: Syntax | None, value: str = "") -> Node:
        return Node(kind, value, tuple([self.node(part) for part in parts]))

    def node(self, tree: Syntax | None) -> Node:
        if tree is None:
            return NOTHING
        kind, field = tree.type, tree.child_by_field_name
        if kind == "variable_declarator" and re.match(r"(?:await )?(?:require|import)\(", _text(field("value"))):
            return self.bind(field("name"), self.node(field("value")))
        if kind in _BY_FIELDS:
            outlined, fields = _BY_FIELDS[kind]
            return self.of(outlined, *map(field, fields))
        if kind in _BY_CHILDREN:
            return self.of(_BY_CHILDREN[kind], *_children(tree))
        if kind in _WRAPPERS or kind in _CASTS:
            return self.node(_children(tree)[0])
        if kind in _FUNCTIONS:
            return self.of("function", field("parameters"), field("body"), value=_text(field("name")))
        return _FLAGS.get(kind) or self.special(tree) or self.of("other", *_children(tree), value=kind)

    def special(self, tree: Syntax) -> Node | None:
        field = tree.child_by_field_name
        match tree.type:
            case "identifier" | "shorthand_property_identifier" | "this":
                return Node("name", self.names.get(_text(tree), _text(tree)))
            case "property_identifier":
                return Node("literal", _text(tree))
            case "number":
                return _number(_text(tree))
            case "string" | "template_string":
                holes = [child for child in _children(tree) if child.type == "template_substitution"]
                text = "".join("{}" if child in holes else _text(child) for child in _children(tree))
                return self.of("literal", *holes, value=text.replace("\\/", "/"))
            case "member_expression":
                return member(self.node(field("object")), _text(field("property")))
            case "subscript_expression":
                owner, index = self.node(field("object")), self.node(field("index"))
                if owner.value in ("globalThis", "global", "window") and index.kind == "literal" and not index.parts:
                    return member(owner, index.label)
                return Node("other", "subscript", (owner, index))
            case "call_expression" | "new_expression":
                return self.call(field("function") or field("constructor"), field("arguments"))
            case "unary_expression":
                operand, operator = self.node(field("argument")), _text(field("operator"))
                if operator == "-" and not isinstance(operand.value, str):
                    return Node("literal", -operand.value)
                return Node("not", "", (operand,)) if operator == "!" else Node("other", operator, (operand,))
            case "binary_expression":
                return self.binary(_text(field("operator")), self.node(field("left")), self.node(field("right")))
            case "switch_statement":
                arms = [(arm.child_by_field_name("value"), arm) for arm in _children(field("body"))]
                outlined = [
                    (self.node(key), self.of("block", *arm.children_by_field_name("body"))) for key, arm in arms
                ]
                return cases(self.node(field("value")), outlined)
            case "import_statement":
                source = self.node(field("source"))
                self.bind(_children(tree)[0], _module(source.label))
                return source
        return None

    def binary(self, operator: str, left: Node, right: Node) -> Node:
        if operator in _COMPARISONS:
            return Node("compare", _COMPARISONS[operator], (left, right))
        if operator in ("&&", "||"):
            return Node("and" if operator == "&&" else "or", "", (left, right))
        return arithmetic(operator, left, right)

    def call(self, function: Syntax | None, arguments: Syntax | None) -> Node:
        call = self.of("call", function, *_children(arguments))
        callee, *given = call.parts
        if _text(function) in ("require", "import"):
            if len(given) == 1 and given[0].kind == "literal" and not given[0].parts and "://" not in given[0].label:
                return _module(given[0].label)
            return Node("call", "", (Node("name", "import()"), *given))
        if callee.label == "includes" and callee.parts and callee.parts[0].kind == "list" and len(given) == 1:
            return Node("compare", "in", (given[0], callee.parts[0]))
        if callee.label.rpartition(".")[2] == "catch" and given:
            return Node("other", "promise", (callee, Node("catch", "", (NOTHING, given[0]))))
        return call

    def bind(self, pattern: Syntax | None, source: Node) -> Node:
        if pattern is None or source.kind != "name":
            return source
        field = pattern.child_by_field_name
        match pattern.type:
            case "identifier":
                self.names[_text(pattern)] = source.label
            case "shorthand_property_identifier_pattern":
                self.names[_text(pattern)] = f"{source.label}.{_text(pattern)}"
            case "import_specifier":
                self.bind(field("alias") or field("name"), member(source, _text(field("name"))))
            case "pair_pattern":
                self.bind(field("value"), member(source, _text(field("key"))))
            case _:
                for child in _children(pattern):
                    self.bind(child, source)
        return NOTHING
