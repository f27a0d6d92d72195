"""Read Go with tree-sitter: its tests and what they use, and its outline."""

import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from http import HTTPStatus
from typing import ClassVar, NamedTuple, Protocol, cast

import tree_sitter
import tree_sitter_go

from loopd.languages.language import Files, InvariantSource, Language, hashed_text, text_of
from loopd.languages.outline import FALSE, NONE, NOTHING, TRUE, Node, Outline, member
from loopd.languages.sites import OPERATORS, Site
from loopd.languages.syntax import Outliner, Syntax, children, fields, parse, source
from loopd.languages.syntax_sites import sites_in
from loopd.results import Frame

_GRAMMAR = tree_sitter.Language(tree_sitter_go.language())
_DECLARATIONS = (
    "function_declaration",
    "method_declaration",
    "type_declaration",
    "var_declaration",
    "const_declaration",
)
# Stored hashes are made of these words, so they must stay as they are.
_WORD = re.compile(r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|`[^`]*`|\w+|[^\s,;]""", re.DOTALL)
_RUN_FIRST = ("TestMain", "init")
_TEST_NAME = re.compile("Test|Example|Fuzz")
_TEST_PACKAGE = re.compile("test|invariant|e2e")


class Folders(Files, Protocol):
    """A Go package is a folder, so its reader lists files too."""

    @property
    def files_in(self) -> Callable[[str], Sequence[str]]: ...


class Declaration(NamedTuple):
    names: tuple[str, ...]  # a method goes by the name of its type
    first_line: int
    last_line: int
    words: tuple[str, ...]  # without comments or layout


class GoFile(NamedTuple):
    package: str
    imports: dict[str, str]  # each path with its alias, which may be empty
    declarations: list[Declaration]


class GoLanguage(Language):
    operators: ClassVar = {
        **OPERATORS,
        "*": ("/", "+"),
        "/": ("*", "%"),
        "%": ("/",),
        "&&": ("||",),
        "||": ("&&",),
        "++": ("--",),
        "--": ("++",),
        ":=": ("=",),  # a variable that shadows another by mistake
    }

    def outline(self, data: bytes) -> Outline:
        return Outline(_GoOutliner().file(_parse(text_of(data))))

    def sites(self, text: str) -> list[Site]:
        try:
            return sites_in(text, _parse(text), ordered=("-", "/", "%"))
        except SyntaxError:
            return []

    def imports(self, file: str, files: Files) -> set[str]:
        used = (pair for each in _read(file, files).declarations for pair in _used_by(file, each, files))
        return {other for other, _ in used} - {file}

    def setup_files(self, file: str, files: Files) -> list[str]:
        return [other for other, _ in _run_first(file, files)]

    def count_tests(self, data: bytes) -> int:
        return len(tests_in(data))

    def invariant_source(self, test: Frame, files: Files) -> InvariantSource:
        own = tests_in(files.read(test.file)).get(test.function)
        if own is None or own.first_line != test.line:
            return super().invariant_source(test, files)
        found = [(test.file, own), *_run_first(test.file, files)]
        for file, declaration in found:  # the list grows as it is read
            found += [pair for pair in dict.fromkeys(_used_by(file, declaration, files)) if pair not in found]
        return InvariantSource(
            [(file, each.first_line, each.last_line) for file, each in found],
            sorted(" ".join(each.words) for _, each in found),
        )


GO = GoLanguage()


def tests_in(data: bytes) -> dict[str, Declaration]:
    functions = (each for each in _scan(data).declarations if each.names and each.words[:2] == ("func", *each.names))
    return {each.names[0]: each for each in functions if _TEST_NAME.match(each.names[0])}


def import_path(file: str, files: Files) -> str:
    """Give the path by which reports name the file's package."""
    name, root = _module(file, files)
    return posixpath.normpath(posixpath.join(name, posixpath.relpath(posixpath.dirname(file) or ".", root or ".")))


def _module(file: str, files: Files) -> tuple[str, str]:
    """Find the name and the folder of the module that holds the file."""
    folder = posixpath.dirname(file)
    while folder and not files.exists(f"{folder}/go.mod"):
        folder = posixpath.dirname(folder)
    name = re.search(r'(?m)^module\s+"?([^\s"]+)', hashed_text(files.read(posixpath.join(folder, "go.mod"))))
    return name[1] if name else "", folder


def _used_by(file: str, user: Declaration, files: Files) -> Iterator[tuple[str, Declaration]]:
    """Find the declarations that this one names, in its own package and in those of its module that it imports."""
    triples = list(zip(("", "", *user.words), ("", *user.words), user.words, strict=False))
    bare = {word for _, before, word in triples if before != "."}
    wanted = dict.fromkeys(_same_package(file, files), bare)
    module, root = _module(file, files)
    for path, alias in _read(file, files).imports.items():
        if module and f"{path}/".startswith(f"{module}/"):
            folder = posixpath.join(root, path[len(module) + 1 :]).rstrip("/")
            for other in _go_files(folder, files):
                if not other.endswith("_test.go"):
                    qualifier = (alias or _read(other, files).package, ".")
                    wanted[other] = bare if alias == "." else {each[2] for each in triples if each[:2] == qualifier}
    for other, names in wanted.items():
        yield from ((other, each) for each in _read(other, files).declarations if names.intersection(each.names))


def _same_package(file: str, files: Files) -> list[str]:
    """List the files whose names this one can use. For a test, that leaves out the service's code beside it."""
    package = _read(file, files).package
    siblings = [each for each in _go_files(posixpath.dirname(file), files) if _read(each, files).package == package]
    if not file.endswith("_test.go"):
        return [each for each in siblings if not each.endswith("_test.go")]
    if _TEST_PACKAGE.search(package.removesuffix("_test")):
        return siblings
    return [each for each in siblings if each.endswith("_test.go") or "testing" in _read(each, files).imports]


def _run_first(file: str, files: Files) -> list[tuple[str, Declaration]]:
    tests = (other for other in _go_files(posixpath.dirname(file), files) if other.endswith("_test.go"))
    declared = ((other, each) for other in tests for each in _read(other, files).declarations)
    return [(other, each) for other, each in declared if any(name in _RUN_FIRST for name in each.names)]


def _go_files(folder: str, files: Files) -> list[str]:
    return [file for file in cast(Folders, files).files_in(folder) if file.endswith(".go")]


def _read(file: str, files: Files) -> GoFile:
    return _scan(files.read(file))


@lru_cache(maxsize=1024)
def _scan(data: bytes) -> GoFile:
    """List a file's declarations, as far as it parses."""
    text = hashed_text(data).encode()
    package, declarations = "", []
    imports: dict[str, str] = {}
    line, position = 1, 0
    for node in children(tree_sitter.Parser(_GRAMMAR).parse(text).root_node):
        line, position = line + text.count(b"\n", position, node.start_byte), node.start_byte
        if node.type == "package_clause":
            package = source(node.named_child(0))
        elif node.type == "import_declaration":
            imports.update(_imported(node))
        else:
            words = tuple(word for word in _WORD.findall(source(node)) if not word.startswith(("//", "/*")))
            declarations.append(Declaration(_declared(node), line, line + source(node).rstrip().count("\n"), words))
    return GoFile(package, imports, declarations)


def _specs(declaration: Syntax) -> list[Syntax]:
    """List the items of an import, type, var or const declaration, in brackets or not."""
    return [
        spec for each in children(declaration) for spec in (children(each) if each.type.endswith("_list") else [each])
    ]


def _imported(declaration: Syntax) -> Iterator[tuple[str, str]]:
    for spec in _specs(declaration):
        yield source(spec.child_by_field_name("path"))[1:-1], source(spec.child_by_field_name("name"))


def _declared(node: Syntax) -> tuple[str, ...]:
    if node.type == "method_declaration":
        types = (each.child_by_field_name("type") for each in children(node.child_by_field_name("receiver")))
        return tuple(re.findall(r"\w+", "".join(map(source, types)))[:1])
    specs = [node] if node.type == "function_declaration" else _specs(node)
    names = (source(name) for spec in specs for name in spec.children_by_field_name("name") if name.is_named)
    return tuple(name for name in names if name != "_")


def _parse(text: str) -> Syntax:
    try:
        root = parse(_GRAMMAR, text)
    except SyntaxError:  # since Go 1.26 `new` takes a value too, which the grammar allows only under another name
        root = parse(_GRAMMAR, re.sub(r"\bnew\((?![\[*]|(?:map|chan|func|struct|interface)\b)", "New(", text))
    for node in children(root):  # the grammar also takes fragments, which the compiler does not
        if node.type not in (*_DECLARATIONS, "package_clause", "import_declaration"):
            line = text.encode().count(b"\n", 0, node.start_byte) + 1
            raise SyntaxError(f"a statement outside any function (line {line})")
    return root


# The outline, for the gate.

_FLAGS = {"true": TRUE, "false": FALSE, "nil": NONE}
_STATUSES = {"http.status" + name.replace("_", "").lower(): int(code) for name, code in HTTPStatus.__members__.items()}
_AN_ERROR = re.compile(r"(?:errors\.(?:New|Join|Wrap\w*)|\w+\.Errorf|status\.Error|(?:\w+\.)?[Ee]rr[A-Z]\w*)")
_ESCAPE = re.compile(r"\\(?:[xuU]((?<=x)\w{2}|(?<=u)\w{4}|(?<=U)\w{8})|([0-7]{3})|(.))")


def _number(text: str) -> Node:
    digits = text.replace("_", "").removesuffix("i").lower()
    if digits.startswith("0x") and "p" in digits:
        return Node("other", digits)
    if re.fullmatch(r"0[0-7]+", digits):
        return Node("literal", int(digits, 8))
    return Node("literal", int(digits, 0) if digits.startswith(("0x", "0o", "0b")) else float(digits))


def _unescaped(escape: re.Match[str]) -> str:
    if escape[3]:
        return escape[3] if escape[3] in "\\\"'" else escape[0]
    return chr(min(int(escape[1], 16) if escape[1] else int(escape[2], 8), 0xD7FF))


def _block(statements: Sequence[Node]) -> Node:
    """Make one flat block, so that the rules see which statement follows which."""
    return Node(
        "block", "", tuple(part for each in statements for part in (each.parts if each.kind == "block" else [each]))
    )


class _GoOutliner(Outliner):
    """In Go's outline, a panic or a returned error is a raise, and `recover` is a catch."""

    def __init__(self) -> None:
        self.packages: dict[str, str] = {}  # the real name behind each alias

    def file(self, root: Syntax) -> Node:
        text, nodes = source(root), []
        imports = (each for node in children(root) if node.type == "import_declaration" for each in _imported(node))
        for path, alias in imports:
            package = self.packages[alias] = posixpath.basename(re.sub(r"[/.]v\d+$", "", path))
            if alias == ".":  # any exported name may then be that package's
                nodes += [Node("name", f"{package}.{name}") for name in re.findall(r"(?<![\w.])[A-Z]\w*", text)]
        # These comments are orders to the toolchain.
        for directive, rest in re.findall(r"(?m)^\s*//(go:\w+)(.*)", text):
            nodes.append(Node("call", "", (Node("name", directive), Node("literal", rest.strip()))))
        return _block([*nodes, *map(self.node, children(root))])

    def special(self, tree: Syntax) -> Node | None:
        return _FLAGS.get(tree.type) or self.statement(tree) or self.expression(tree)

    def statement(self, tree: Syntax) -> Node | None:
        field = tree.child_by_field_name
        match tree.type:
            case "block" | "statement_list":
                return _block([self.node(child) for child in children(tree)])
            case "if_statement":
                branch = self.of("if", field("condition"), field("consequence"), field("alternative"))
                return _block([self.node(field("initializer")), branch])
            case "expression_switch_statement":
                return _block([self.node(field("initializer")), self.switch(tree)])
            case "return_statement":
                return self.returned(tree)
            case "short_var_declaration" | "assignment_statement" if source(field("operator")) in ("", "="):
                return self.pairs(children(field("left")), children(field("right")))
            case "var_spec" | "const_spec" if field("value"):
                names = [name for name in tree.children_by_field_name("name") if name.is_named]
                return self.pairs(names, children(field("value")))
        return None

    def pairs(self, names: Sequence[Syntax], values: Sequence[Syntax]) -> Node:
        paired = [self.of("pair", name, value) for name, value in zip(names, values, strict=False)]
        return _block([*paired, *map(self.node, [*names[len(paired) :], *values[len(paired) :]])])

    def switch(self, tree: Syntax) -> Node:
        subject, branches = self.node(tree.child_by_field_name("value")), []
        for arm in (each for each in children(tree) if each.type.endswith("_case")):
            listed = arm.child_by_field_name("value")
            values = self.of("list", *children(listed))
            body = _block([self.node(each) for each in children(arm) if each != listed])
            if listed is None:
                branches.append(body)
                continue
            test = Node("compare", "in", (subject, values))
            if subject == NOTHING:
                test = values.parts[0] if len(values.parts) == 1 else Node("or", "", values.parts)
            branches.append(Node("if", "", (test, body, NOTHING)))
        return Node("other", "switch", (subject, *branches))

    def returned(self, tree: Syntax) -> Node:
        *values, last = [self.node(value) for each in children(tree) for value in children(each)] or [NOTHING]
        if _AN_ERROR.fullmatch(last.label) or (last.kind == "name" and f"{last.label} != nil" in _guard_of(tree)):
            return Node("raise", "", (*values, last))
        if values and last == FALSE:
            return _block([*values, Node("return", "", (FALSE,))])
        is_left_out = last == NOTHING or (values and last == NONE)
        return Node("return", "", (*values,) if is_left_out else (*values, last))

    def expression(self, tree: Syntax) -> Node | None:
        field = tree.child_by_field_name
        match tree.type:
            case "identifier" | "package_identifier" | "type_identifier":
                return Node("name", self.packages.get(source(tree), source(tree)))
            case "int_literal" | "float_literal" | "imaginary_literal":
                return _number(source(tree))
            case "interpreted_string_literal" | "rune_literal":
                return Node("literal", _ESCAPE.sub(_unescaped, source(tree)[1:-1]))
            case "raw_string_literal":
                return Node("literal", source(tree)[1:-1])
            case "selector_expression" | "qualified_type":
                owner, name = fields(tree, "operand", "field", "package", "name")
                named = member(self.node(owner), source(name))
                status = _STATUSES.get(named.label.lower())
                return Node("literal", status) if status else named
            case "call_expression":
                return self.call(self.of("call", field("function"), *children(field("arguments"))))
            case "composite_literal":
                kind, body = self.node(field("type")), self.node(field("body"))
                return Node("call", "", (kind, body)) if kind.kind == "name" else body
            case "literal_value":
                is_keyed = any(each.type == "keyed_element" for each in children(tree))
                return self.of("table" if is_keyed else "list", *children(tree))
            case "keyed_element":
                return self.of("pair", *children(tree))
            case "literal_element":
                return self.node(children(tree)[0])
        return None

    def call(self, call: Node) -> Node:
        match call.label, call.parts[1:]:
            case "panic", arguments:
                return Node("raise", "", arguments)
            case "recover", ():
                return Node("catch", "", (NOTHING, NOTHING))
            case "slices.Contains", (items, item):
                return Node("compare", "in", (item, items))
            case "strings.EqualFold", (left, right):
                return Node("compare", "==", (left, right))
        return call


def _guard_of(statement: Syntax) -> str:
    """Give the condition of the `if` whose body holds this statement directly."""
    body = statement
    while body.parent and body.parent.type in ("statement_list", "block"):
        body = body.parent
    branch = body.parent
    is_guarded = branch and branch.child_by_field_name("consequence") == body
    return source(branch.child_by_field_name("condition")) if branch and is_guarded else ""
