"""Read JavaScript and TypeScript with tree-sitter."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import ClassVar

import tree_sitter
import tree_sitter_javascript
import tree_sitter_typescript

from loopd.languages.language import Files, InvariantSource, Language, Lines, TitledTest, hashed_text, text_of
from loopd.languages.outline import FALSE, NONE, NOTHING, TRUE, Node, NodeKind, Outline, cases, member
from loopd.languages.script_tests import scan
from loopd.languages.sites import OPERATORS, Site
from loopd.languages.syntax import Outliner, Syntax, children, parse, source
from loopd.languages.syntax_sites import sites_in
from loopd.results import Frame

_SUFFIXES = (".ts", ".tsx", ".mts", ".cts", ".js", ".jsx", ".mjs", ".cjs")  # in the order in which an import tries them
_IMPORT = re.compile(r"""(?:\bfrom|\bimport|\brequire)\s*\(?\s*["']((?:\.{1,2}|[@~])/[^"'\n]*)["']""")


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
            return sites_in(text, parse(self._grammar, text), ordered=("+", "-", "/", "%", "??"))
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
_WRAPPERS = ("await_expression", "else_clause", "as_expression", "non_null_expression", "satisfies_expression")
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


class _ScriptOutliner(Outliner):
    def __init__(self) -> None:
        self.names: dict[str, str] = {}  # what each imported name stands for, learnt on the way down the file

    def special(self, tree: Syntax) -> Node | None:
        kind, field = tree.type, tree.child_by_field_name
        if kind == "variable_declarator" and re.match(r"(?:await )?(?:require|import)\(", source(field("value"))):
            return self.bind(field("name"), self.node(field("value")))
        if kind in _BY_FIELDS:
            outlined, names = _BY_FIELDS[kind]
            return self.of(outlined, *map(field, names))
        if kind in _BY_CHILDREN:
            return self.of(_BY_CHILDREN[kind], *children(tree))
        if kind in _WRAPPERS:
            return self.node(children(tree)[0])
        match kind:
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
            case "switch_statement":
                arms = [(arm.child_by_field_name("value"), arm) for arm in children(field("body"))]
                branches = [
                    (self.node(key), self.of("block", *arm.children_by_field_name("body"))) for key, arm in arms
                ]
                return cases(self.node(field("value")), branches)
            case "import_statement":
                origin = self.node(field("source"))
                self.bind(children(tree)[0], _module(origin.label))
                return origin
        return _FLAGS.get(kind)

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
