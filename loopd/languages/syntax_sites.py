"""Find the places that search may edit in Go, JavaScript and TypeScript.

One finder serves all three, since their grammars give a type of node either the same name or one that the others lack.
"""

from collections.abc import Collection, Iterator, Sequence
from itertools import accumulate

from loopd.languages.sites import Site, SiteKind, Span
from loopd.languages.syntax import FUNCTIONS, Syntax, children, fields, source

_Found = tuple[SiteKind, Syntax, Sequence[Syntax]]  # a site's kind, its node and its parts

_SCOPES = {*FUNCTIONS, "generator_function", "generator_function_declaration"}
_SKIPPED = {
    *("comment", "type_arguments", "interface_declaration", "type_alias_declaration", "type_annotation"),
    *("package_clause", "type_declaration", "type_parameter_list"),
}
_ATOMS = {
    *("identifier", "call_expression", "member_expression", "subscript_expression"),
    *("selector_expression", "index_expression"),
}
_NUMBERS = {"number", "int_literal", "float_literal"}
_LITERALS = {*_NUMBERS, "string"}
_PATTERNS = {"formal_parameters", "array_pattern", "rest_pattern"}
_BINDS_ITS_LEFT = {"for_in_statement", "assignment_pattern", "short_var_declaration", "range_clause"}
_ASSIGNMENTS = {
    *("variable_declarator", "assignment_expression", "augmented_assignment_expression"),
    *("short_var_declaration", "assignment_statement", "var_spec", "const_spec"),
}


def sites_in(text: str, root: Syntax, ordered: Collection[str]) -> list[Site]:
    """List the sites under the root. `ordered` holds the operators whose operands are worth swapping."""
    ends = () if text.isascii() else accumulate(len(character.encode()) for character in text)
    characters = {end: count for count, end in enumerate(ends, 1)}

    def span(node: Syntax) -> Span:
        return Span(characters.get(node.start_byte, node.start_byte), characters.get(node.end_byte, node.end_byte))

    sites = []
    stack = [(node, root, span(node), False) for node in reversed(root.named_children)]
    while stack:
        node, parent, scope, local = stack.pop()
        if node.type in _SKIPPED:
            continue
        if node.type in _SCOPES:
            scope, local = span(node), True
        found = [*_names(node, parent), *_logic(node, parent, ordered), *_groups(node, parent)]
        sites += [Site(kind, span(where), scope, tuple(map(span, parts)), local) for kind, where, parts in found]
        if all(kind != "import" for kind, _, _ in found):
            stack += [(child, node, scope, local) for child in reversed(node.named_children)]
    return sites


def _is_bound(name: Syntax, parent: Syntax) -> bool:
    if parent.type == "expression_list" and parent.parent:  # Go's `a, b := ...`
        name, parent = parent, parent.parent
    if parent.type in _BINDS_ITS_LEFT:
        return name in fields(parent, "left")
    declared = (*parent.children_by_field_name("name"), *fields(parent, "parameter", "pattern"))
    return parent.type in _PATTERNS or name in declared


def _names(node: Syntax, parent: Syntax) -> Iterator[_Found]:
    match node.type:
        case "identifier" if node in fields(parent, "function", "constructor"):
            yield "function", node, ()
        case "identifier" if source(node) != "_":
            yield "binding" if _is_bound(node, parent) else "variable", node, ()
        case "shorthand_property_identifier_pattern":
            yield "binding", node, ()
        case "property_identifier" if parent.type in ("member_expression", "pair"):
            yield "attribute", node, ()
        case "field_identifier" if parent.type == "selector_expression":
            yield "attribute", node, ()
        case "true" | "false":
            yield "keyword", node, ()
        case "break_statement" | "continue_statement":
            yield "keyword", node.children[0], ()
        case kind if kind in _NUMBERS:
            signed = parent.type == "unary_expression" and parent.children[0].type == "-"
            yield "number", parent if signed else node, ()
        case "string_fragment" | "interpreted_string_literal_content":
            if parent.type != "template_string" and parent.named_child_count == 1:
                yield "string", node, ()
        case "import_statement" | "import_declaration":
            yield "import", node, ()
        case kind if kind in _ASSIGNMENTS:
            yield "assignment", node, fields(node, "name", "left")


def _logic(node: Syntax, parent: Syntax, ordered: Collection[str]) -> Iterator[_Found]:
    conditions = []
    match node.type:
        case "binary_expression" | "augmented_assignment_expression" | "update_expression":
            operator, *sides = fields(node, "operator", "left", "right")
            yield "operator", operator, ()
            if node.type == "update_expression" and parent.type not in ("expression_statement", "for_statement"):
                yield "swappable", node, node.children  # n++ and ++n
            if operator.type in ("&&", "||", "??", "+", "-", "*", "/"):
                yield "wrapper", node, [side for side in sides if side.type not in _LITERALS]
            if operator.type in ("&&", "||"):
                conditions = sides
            if operator.type in ordered and all(side.type in _ATOMS | _LITERALS for side in sides):
                yield "swappable", node, sides
        case "assignment_expression" if node.children[0].type == "identifier":
            yield "operator", node.children[1], ()
        case "assignment_statement" | "short_var_declaration" | "inc_statement" | "dec_statement":
            yield "operator", next(child for child in node.children if not child.is_named), ()
        case "unary_expression":
            operator, operand = fields(node, "operator", "argument", "operand")
            if operator.type in ("!", "-") and operand.type not in _NUMBERS:
                yield "negation", node, [operand]
        case "ternary_expression":
            yield "swappable", node, fields(node, "consequence", "alternative")
            conditions = fields(node, "condition")
        case "if_statement" | "while_statement":
            for test in fields(node, "condition"):
                conditions += children(test) if test.type == "parenthesized_expression" else [test]
    yield from (("condition", test, ()) for test in conditions if test.type in _ATOMS)


def _groups(node: Syntax, parent: Syntax) -> Iterator[_Found]:
    bounds = []
    match node.type:
        case "call_expression" | "new_expression":
            called = fields(node, "function", "constructor")
            lists = [child for child in fields(node, "arguments") if child.type in ("arguments", "argument_list")]
            arguments = [argument for child in lists for argument in children(child)]
            yield "call", node, called
            yield "swappable", node, [argument for argument in arguments if argument.type not in _SCOPES]
            if not arguments and parent.type != "expression_statement" and (owner := fields(called[0], "object")):
                yield "wrapper", node, owner
            if any(name.text in (b"slice", b"substring", b"splice") for name in fields(called[0], "property")):
                bounds = arguments
        case "array":
            yield "collection", node, children(node)
        case "literal_value" if all(child.type == "literal_element" for child in children(node)):
            yield "collection", node, children(node)
        case "expression_list" if parent.type == "expression_case" and node.named_child_count > 1:
            yield "collection", node, children(node)
        case "subscript_expression" | "index_expression" | "slice_expression":
            bounds = fields(node, "index", "start", "end")
    yield from (("bound", bound, ()) for bound in bounds if bound.type in _ATOMS)
