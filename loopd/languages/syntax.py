"""Helpers for the languages that tree-sitter reads."""

from abc import ABC, abstractmethod

import tree_sitter

from loopd.languages.outline import NOTHING, Node, NodeKind, arithmetic

Syntax = tree_sitter.Node
FUNCTIONS = {
    *("function_declaration", "function_expression", "method_definition", "arrow_function"),
    *("method_declaration", "func_literal"),
}
_COMPARISONS = {"===": "==", "!==": "!=", **{same: same for same in ("==", "!=", "<", "<=", ">", ">=", "in")}}


def parse(grammar: tree_sitter.Language, text: str) -> Syntax:
    """Give the root of the text's tree, or raise a SyntaxError that names the line."""
    data = text.encode()
    place = tree_sitter.Parser(grammar).parse(data).root_node
    if not place.has_error:
        return place
    while broken := [child for child in place.children if child.has_error]:
        place = broken[0]
    line = data.count(b"\n", 0, place.start_byte) + 1
    raise SyntaxError(f"{f'missing {place.type}' if place.is_missing else 'invalid syntax'} (line {line})")


def source(tree: Syntax | None) -> str:
    return (tree.text or b"").decode() if tree else ""


def children(tree: Syntax | None) -> list[Syntax]:
    return [child for child in tree.named_children if child.type != "comment"] if tree else []


def fields(node: Syntax, *names: str) -> list[Syntax]:
    return [child for name in names if (child := node.child_by_field_name(name))]


class Outliner(ABC):
    """Turns a tree into an outline. A subclass handles the nodes that are particular to its language."""

    @abstractmethod
    def special(self, tree: Syntax) -> Node | None: ...

    def of(self, kind: NodeKind, *parts: Syntax | None, value: str = "") -> Node:
        return Node(kind, value, tuple([self.node(part) for part in parts]))

    def node(self, tree: Syntax | None) -> Node:
        if tree is None:
            return NOTHING
        if special := self.special(tree):
            return special
        field = tree.child_by_field_name
        if tree.type in FUNCTIONS:
            return self.of("function", field("parameters"), field("body"), value=source(field("name")))
        if tree.type in ("parenthesized_expression", "expression_statement"):
            return self.node(children(tree)[0])
        if tree.type == "unary_expression":
            return _unary(source(field("operator")), self.node(field("argument") or field("operand")))
        if tree.type == "binary_expression":
            return _binary(source(field("operator")), self.node(field("left")), self.node(field("right")))
        return self.of("other", *children(tree), value=tree.type)


def _unary(operator: str, operand: Node) -> Node:
    if operator == "-" and not isinstance(operand.value, str):
        return Node("literal", -operand.value)
    if operator in ("&", "*"):  # Go's pointers
        return operand
    return Node("not", "", (operand,)) if operator == "!" else Node("other", operator, (operand,))


def _binary(operator: str, left: Node, right: Node) -> Node:
    if operator in _COMPARISONS:
        return Node("compare", _COMPARISONS[operator], (left, right))
    if operator in ("&&", "||"):
        return Node("and" if operator == "&&" else "or", "", (left, right))
    return arithmetic(operator, left, right)
