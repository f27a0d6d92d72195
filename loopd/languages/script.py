"""This module reads JavaScript and TypeScript, with tree-sitter."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import ClassVar

import tree_sitter
import tree_sitter_javascript
import tree_sitter_typescript

from loopd.languages.language import Files, InvariantSource, Language, Lines, TitledTest, hashed_text, text_of
from loopd.languages.outline import FALSE, NONE, NOTHING, TRUE, Node, NodeKind, Outline, arithmetic, cases, member
from loopd.languages.script_tests import scan
from loopd.languages.sites import OPERATORS, Site
from loopd.languages.syntax import Found, Syntax, children, fields, parse, sites_in, source
from loopd.results import Frame

_SUFFIXES = (".ts", ".tsx", ".mts", ".cts", ".js", ".jsx", ".mjs", ".cjs")  # in the order in which an import tries them
_IMPORT = re.compile(r"""(?:\bfrom|\bimport|\brequire)\s*\(?\s*["']((?:\.{1,2}|[@~])/[^"'\n]*)["']""")
_FUNCTIONS = ("function_declaration", "function_expression", "method_definition", "arrow_function")


class ScriptLanguage(Language):
    operators: ClassVar = {
        **OPERATORS,
        "/": ("*", "%"),
        "%": ("/",),
        "===": ("!==", ">=", "<=", "=="),
        "!==": ("===", "<", ">", "!="),
        "&&": ("||",),
        "||": ("&&", "??"),
        "??": ("||", "&&"),
        "++": ("--",),
        "--": ("++",),
        ">>>": (">>", "<<"),
    }

    def __init__(self, grammar: object) -> None:
        self._grammar = tree_sitter.Language(grammar)

    def outline(self, data: bytes) -> Outline:
        return Outline(_ScriptOutliner().node(parse(self._grammar, text_of(data))))

    def sites(self, text: str) -> list[Site]:
        try:
            return sites_in(text, parse(self._grammar, text), (_names, _logic, _groups), _SCOPES, _SKIPPED)
        except SyntaxError:
            return []

    def imports(self, file: str, files: Files) -> set[str]:
        names = _IMPORT.findall(hashed_text(files.read(file)))
        found = (next(filter(files.exists, _files_meant(name, posixpath.dirname(file))), None) for name in names)
        return {name for name in found if name}

    def titled_tests(self, data: bytes) -> Sequence[TitledTest]:
        return scan(hashed_text(data)).tests

    def invariant_source(self, test: Frame, files: Files) -> InvariantSource:
        whole = super().invariant_source(test, files)
        tests = self.titled_tests(files.read(test.file))
        own = next((each for each in tests if each.first_line == test.line and each.is_titled(test.function)), None)
        if own is None:
            return whole
        lines: list[Lines] = [(test.file, own.first_line, own.last_line)]
        if preamble := tests[0].first_line - 1:
            lines.append((test.file, 1, preamble))
        around = (scan(hashed_text(files.read(file))).rest for file, _, _ in whole.lines)
        return InvariantSource(lines + whole.lines[1:], [own.text, *around])


JAVASCRIPT = ScriptLanguage(tree_sitter_javascript.language())
TYPESCRIPT = ScriptLanguage(tree_sitter_typescript.language_typescript())
TSX = ScriptLanguage(tree_sitter_typescript.language_tsx())


def _files_meant(name: str, folder: str) -> Iterator[str]:
    """List the files that an import may mean, likeliest first."""
    paths = [posixpath.join(folder, name)]
    if name[0] in "@~":  # the usual alias for a project's root, or its src
        above = ["/".join(folder.split("/")[:count]) for count in range(folder.count("/") + 1, -1, -1)]
        paths = [posixpath.join(base, inner, name[2:]) for base in above for inner in ("", "src")]
    # TypeScript names x.ts as x.js.
    stems = [stem for path in map(posixpath.normpath, paths) for stem in (path, re.sub(r"\.[mc]?jsx?$", "", path))]
    endings = ("", *_SUFFIXES, *(f"/index{suffix}" for suffix in _SUFFIXES))
    return (stem + ending for stem in stems for ending in endings)


# The outline, for the gate.

_FLAGS = {"true": TRUE, "false": FALSE, "null": NONE, "undefined": NONE}
_COMPARISONS = {"===": "==", "!==": "!=", **{same: same for same in ("==", "!=", "<", "<=", ">", ">=", "in")}}
_WRAPPERS = ("parenthesized_expression", "expression_statement", "await_expression", "else_clause")
_CASTS = ("as_expression", "non_null_expression", "satisfies_expression")
_BY_CHILDREN: dict[str, NodeKind] = {
    "program": "block",
    "statement_block": "block",
    "return_statement": "return",
    "throw_statement": "raise",
    "array": "list",
    "object": "table",
    "decorator": "decorator",
}
_BY_FIELDS: dict[str, tuple[NodeKind, tuple[str, ...]]] = {
    "if_statement": ("if", ("condition", "consequence", "alternative")),
    "ternary_expression": ("if", ("condition", "consequence", "alternative")),
    "pair": ("pair", ("key", "value")),
    "assignment_expression": ("pair", ("left", "right")),
    "assignment_pattern": ("pair", ("left", "right")),
    "variable_declarator": ("pair", ("name", "value")),
    "catch_clause": ("catch", ("type", "body")),
}


def _module(name: str) -> Node:
    return Node("name", name.removeprefix("node:"))


def _number(text: str) -> Node:
    digits = text.replace("_", "").removesuffix("n")
    return Node("literal", int(digits, 0) if re.match(r"0[xob]", digits, re.IGNORECASE) else float(digits))


class _ScriptOutliner:
    def __init__(self) -> None:
        self.names: dict[str, str] = {}  # what each imported name stands for, learnt on the way down the file

    def of(self, kind: NodeKind, *parts: Syntax | None, value: str = "") -> Node:
        return Node(kind, value, tuple([self.node(part) for part in parts]))

    def node(self, tree: Syntax | None) -> Node:
        if tree is None:
            return NOTHING
        kind, field = tree.type, tree.child_by_field_name
        if kind == "variable_declarator" and re.match(r"(?:await )?(?:require|import)\(", source(field("value"))):
            return self.bind(field("name"), self.node(field("value")))
        if kind in _BY_FIELDS:
            outlined, names = _BY_FIELDS[kind]
            return self.of(outlined, *map(field, names))
        if kind in _BY_CHILDREN:
            return self.of(_BY_CHILDREN[kind], *children(tree))
        if kind in _WRAPPERS or kind in _CASTS:
            return self.node(children(tree)[0])
        if kind in _FUNCTIONS:
            return self.of("function", field("parameters"), field("body"), value=source(field("name")))
        return _FLAGS.get(kind) or self.special(tree) or self.of("other", *children(tree), value=kind)

    def special(self, tree: Syntax) -> Node | None:
        field = tree.child_by_field_name
        match tree.type:
            case "identifier" | "shorthand_property_identifier" | "this":
                return Node("name", self.names.get(source(tree), source(tree)))
            case "property_identifier":
                return Node("literal", source(tree))
            case "number":
                return _number(source(tree))
            case "string" | "template_string":
                holes = [child for child in children(tree) if child.type == "template_substitution"]
                text = "".join("{}" if child in holes else source(child) for child in children(tree))
                return self.of("literal", *holes, value=text.replace("\\/", "/"))
            case "member_expression":
                return member(self.node(field("object")), source(field("property")))
            case "subscript_expression":
                owner, index = self.node(field("object")), self.node(field("index"))
                if owner.value in ("globalThis", "global", "window") and index.kind == "literal" and not index.parts:
                    return member(owner, index.label)
                return Node("other", "subscript", (owner, index))
            case "call_expression" | "new_expression":
                return self.call(field("function") or field("constructor"), field("arguments"))
            case "unary_expression":
                operand, operator = self.node(field("argument")), source(field("operator"))
                if operator == "-" and not isinstance(operand.value, str):
                    return Node("literal", -operand.value)
                return Node("not", "", (operand,)) if operator == "!" else Node("other", operator, (operand,))
            case "binary_expression":
                return self.binary(source(field("operator")), self.node(field("left")), self.node(field("right")))
            case "switch_statement":
                arms = [(arm.child_by_field_name("value"), arm) for arm in children(field("body"))]
                outlined = [
                    (self.node(key), self.of("block", *arm.children_by_field_name("body"))) for key, arm in arms
                ]
                return cases(self.node(field("value")), outlined)
            case "import_statement":
                origin = self.node(field("source"))
                self.bind(children(tree)[0], _module(origin.label))
                return origin
        return None

    def binary(self, operator: str, left: Node, right: Node) -> Node:
        if operator in _COMPARISONS:
            return Node("compare", _COMPARISONS[operator], (left, right))
        if operator in ("&&", "||"):
            return Node("and" if operator == "&&" else "or", "", (left, right))
        return arithmetic(operator, left, right)

    def call(self, function: Syntax | None, arguments: Syntax | None) -> Node:
        call = self.of("call", function, *children(arguments))
        callee, *given = call.parts
        if source(function) in ("require", "import"):
            if len(given) == 1 and given[0].kind == "literal" and not given[0].parts and "://" not in given[0].label:
                return _module(given[0].label)
            return Node("call", "", (Node("name", "import()"), *given))
        if callee.label == "includes" and callee.parts and callee.parts[0].kind == "list" and len(given) == 1:
            return Node("compare", "in", (given[0], callee.parts[0]))
        if callee.label.rpartition(".")[2] == "catch" and given:
            return Node("other", "promise", (callee, Node("catch", "", (NOTHING, given[0]))))
        return call

    def bind(self, pattern: Syntax | None, origin: Node) -> Node:
        if pattern is None or origin.kind != "name":
            return origin
        field = pattern.child_by_field_name
        match pattern.type:
            case "identifier":
                self.names[source(pattern)] = origin.label
            case "shorthand_property_identifier_pattern":
                self.names[source(pattern)] = f"{origin.label}.{source(pattern)}"
            case "import_specifier":
                self.bind(field("alias") or field("name"), member(origin, source(field("name"))))
            case "pair_pattern":
                self.bind(field("value"), member(origin, source(field("key"))))
            case _:
                for child in children(pattern):
                    self.bind(child, origin)
        return NOTHING


# The sites, for search.

_SCOPES = {*_FUNCTIONS, "generator_function", "generator_function_declaration"}
_SKIPPED = {"comment", "interface_declaration", "type_alias_declaration", "type_annotation", "type_arguments"}
_ATOMS = {"identifier", "member_expression", "call_expression", "subscript_expression"}
_LITERALS = {"number", "string"}
_PATTERNS = {"formal_parameters", "array_pattern", "rest_pattern"}
_BINDING_FIELDS = ("name", "parameter", "pattern")


def _names(node: Syntax, parent: Syntax) -> Iterator[Found]:
    match node.type:
        case "identifier" if node in fields(parent, "function", "constructor"):
            yield "function", node, ()
        case "identifier":
            declares = parent.type in ("for_in_statement", "assignment_pattern") and node in fields(parent, "left")
            bound = declares or parent.type in _PATTERNS or node in fields(parent, *_BINDING_FIELDS)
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
            yield "assignment", node, fields(node, "name", "left")


def _logic(node: Syntax, parent: Syntax) -> Iterator[Found]:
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
            if operator.type in ("+", "-", "/", "%", "??") and all(side.type in _ATOMS | _LITERALS for side in sides):
                yield "swappable", node, sides
        case "assignment_expression" if node.children[0].type == "identifier":
            yield "operator", node.children[1], ()
        case "unary_expression":
            operator, operand = fields(node, "operator", "argument")
            if operator.type in ("!", "-") and operand.type != "number":
                yield "negation", node, [operand]
        case "ternary_expression":
            yield "swappable", node, fields(node, "consequence", "alternative")
            conditions = fields(node, "condition")
        case "if_statement" | "while_statement":
            conditions = [inner for bracketed in fields(node, "condition") for inner in children(bracketed)]
    yield from (("condition", test, ()) for test in conditions if test.type in _ATOMS)


def _groups(node: Syntax, parent: Syntax) -> Iterator[Found]:
    bounds = []
    match node.type:
        case "call_expression" | "new_expression":
            called = fields(node, "function", "constructor")
            lists = [child for child in fields(node, "arguments") if child.type == "arguments"]
            arguments = [argument for child in lists for argument in children(child)]
            yield "call", node, called
            yield "swappable", node, [argument for argument in arguments if argument.type not in _SCOPES]
            if not arguments and parent.type != "expression_statement":
                yield "wrapper", node, fields(called[0], "object")
            if any(name.text in (b"slice", b"substring", b"splice") for name in fields(called[0], "property")):
                bounds = arguments
        case "array":
            yield "collection", node, children(node)
        case "subscript_expression":
            bounds = fields(node, "index")
    yield from (("bound", bound, ()) for bound in bounds if bound.type in _ATOMS)
