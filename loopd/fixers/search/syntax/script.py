"""The sites in JavaScript and TypeScript."""

from collections.abc import Iterator, Sequence
from itertools import accumulate

import tree_sitter_javascript
import tree_sitter_typescript
from tree_sitter import Language, Node, Parser

from loopd.fixers.search.syntax.sites import Kind, Site, Span

FUNCTIONS = {
    "arrow_function",
    "function_declaration",
    "function_expression",
    "generator_function",
    "generator_function_declaration",
    "method_definition",
}
SKIPPED = {"comment", "interface_declaration", "type_alias_declaration", "type_annotation", "type_arguments"}
ATOMS = {"identifier", "member_expression", "call_expression", "subscript_expression"}
LITERALS = {"number", "string"}
PATTERNS = {"formal_parameters", "array_pattern", "rest_pattern"}
BINDING_FIELDS = ("name", "parameter", "pattern")

Found = tuple[Kind, Node, Sequence[Node]]


def find_sites(text: str, suffix: str) -> list[Site]:
    if suffix == ".tsx":
        grammar = tree_sitter_typescript.language_tsx()
    elif suffix.endswith("ts"):
        grammar = tree_sitter_typescript.language_typescript()
    else:
        grammar = tree_sitter_javascript.language()
    tree = Parser(Language(grammar)).parse(text.encode())
    if tree.root_node.has_error:
        return []
    ends = () if text.isascii() else accumulate(len(character.encode()) for character in text)
    characters = {end: count for count, end in enumerate(ends, 1)}

    def span(node: Node) -> Span:
        return Span(characters.get(node.start_byte, node.start_byte), characters.get(node.end_byte, node.end_byte))

    sites = []
    stack = [(node, tree.root_node, span(node), False) for node in reversed(tree.root_node.named_children)]
    while stack:
        node, parent, scope, local = stack.pop()
        if node.type in SKIPPED:
            continue
        if node.type in FUNCTIONS:
            scope, local = span(node), True
        for kind, where, parts in (*_names(node, parent), *_logic(node, parent), *_groups(node, parent)):
            sites.append(Site(kind, span(where), scope, tuple(map(span, parts)), local))
        if node.type != "import_statement":
            stack += [(child, node, scope, local) for child in reversed(node.named_children)]
    return sites


def _fields(node: Node, *names: str) -> list[Node]:
    return [child for name in names if (child := node.child_by_field_name(name))]


def _members(node: Node) -> list[Node]:
    return [child for child in node.named_children if child.type != "comment"]


def _names(node: Node, parent: Node) -> Iterator[Found]:
    match node.type:
        case "identifier" if node in _fields(parent, "function", "constructor"):
            yield "function", node, ()
        case "identifier":
            declares = parent.type in ("for_in_statement", "assignment_pattern") and node in _fields(parent, "left")
            bound = declares or parent.type in PATTERNS or node in _fields(parent, *BINDING_FIELDS)
            yield "binding" if bound else "variable", node, ()
        case "shorthand_property_identifier_pattern":
            yield "binding", node, ()
        case "property_identifier" if parent.type in ("member_expression", "pair"):
            yield "attribute", node, ()
        case "true" | "false":
            yield "keyword", node, ()
        case "break_statement" | "continue_statement":
            yield "keyword", node.children[0], ()
        case "number":
            signed = parent.type == "unary_expression" and parent.children[0].type == "-"
            yield "number", parent if signed else node, ()
        case "string_fragment" if parent.type == "string" and parent.named_child_count == 1:
            yield "string", node, ()
        case "import_statement":
            yield "import", node, ()
        case "variable_declarator" | "assignment_expression" | "augmented_assignment_expression":
            yield "assignment", node, _fields(node, "name", "left")


def _logic(node: Node, parent: Node) -> Iterator[Found]:
    conditions = []
    match node.type:
        case "binary_expression" | "augmented_assignment_expression" | "update_expression":
            operator, *sides = _fields(node, "operator", "left", "right")
            yield "operator", operator, ()
            if node.type == "update_expression" and parent.type not in ("expression_statement", "for_statement"):
                yield "swappable", node, node.children  # n++ and ++n
            if operator.type in ("&&", "||", "??", "+", "-", "*", "/"):
                yield "wrapper", node, [side for side in sides if side.type not in LITERALS]
            if operator.type in ("&&", "||"):
                conditions = sides
            if operator.type in ("+", "-", "/", "%", "??") and all(side.type in ATOMS | LITERALS for side in sides):
                yield "swappable", node, sides
        case "assignment_expression" if node.children[0].type == "identifier":
            yield "operator", node.children[1], ()
        case "unary_expression":
            operator, operand = _fields(node, "operator", "argument")
            if operator.type in ("!", "-") and operand.type != "number":
                yield "negation", node, [operand]
        case "ternary_expression":
            yield "swappable", node, _fields(node, "consequence", "alternative")
            conditions = _fields(node, "condition")
        case "if_statement" | "while_statement":
            conditions = [inner for bracketed in _fields(node, "condition") for inner in _members(bracketed)]
    yield from (("condition", test, ()) for test in conditions if test.type in ATOMS)


def _groups(node: Node, parent: Node) -> Iterator[Found]:
    bounds = []
    match node.type:
        case "call_expression" | "new_expression":
            called = _fields(node, "function", "constructor")
            lists = [child for child in _fields(node, "arguments") if child.type == "arguments"]
            arguments = [argument for child in lists for argument in _members(child)]
            yield "call", node, called
            yield "swappable", node, [argument for argument in arguments if argument.type not in FUNCTIONS]
            if not arguments and parent.type != "expression_statement":
                yield "wrapper", node, _fields(called[0], "object")
            if any(name.text in (b"slice", b"substring", b"splice") for name in _fields(called[0], "property")):
                bounds = arguments
        case "array":
            yield "collection", node, _members(node)
        case "subscript_expression":
            bounds = _fields(node, "index")
    yield from (("bound", bound, ()) for bound in bounds if bound.type in ATOMS)
