"""Read and edit a Python file by its top-level definitions, and leave every other line as it is."""

import ast
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

Function = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass(frozen=True)
class Definition:
    """A function, a class or an assignment, from its first decorator on."""

    node: ast.stmt
    first: int
    last: int
    text: str

    @cached_property
    def names(self) -> frozenset[str]:
        """Give the names that it uses. A parameter counts, since it may name a fixture."""
        nodes = list(ast.walk(self.node))
        used = {each.id for each in nodes if isinstance(each, ast.Name)}
        return frozenset(used | {each.arg for each in nodes if isinstance(each, ast.arg)})

    @property
    def decorators(self) -> list[str]:
        return [f"@{ast.unparse(each)}" for each in getattr(self.node, "decorator_list", ())]

    def means_the_same_as(self, other: "Definition") -> bool:
        return ast.dump(self.node) == ast.dump(other.node)


class Module:
    def __init__(self, text: str) -> None:
        """Raise SyntaxError or ValueError unless the text parses. Its lines must end in LF."""
        self.text, self.tree, self.lines = text, ast.parse(text), text.removesuffix("\n").split("\n")
        self.definitions: dict[str, Definition] = {}
        for node in self.tree.body:
            if name := _name_of(node):
                first, last = _first_line(node), node.end_lineno or node.lineno
                self.definitions[name] = Definition(node, first, last, "\n".join(self.lines[first - 1 : last]))

    @property
    def tests(self) -> list[str]:
        functions = (name for name, each in self.definitions.items() if isinstance(each.node, Function))
        return [name for name in functions if name.startswith("test")]

    @property
    def imports(self) -> list[str]:
        return [ast.unparse(node) for node in self._imports]

    def imported_from(self, module: str) -> set[str]:
        found = (node for node in self._imports if isinstance(node, ast.ImportFrom) and node.module == module)
        return {alias.name for node in found for alias in node.names}

    def name_at(self, line: int) -> str:
        return next((name for name, each in self.definitions.items() if each.first <= line <= each.last), "")

    def with_definitions(self, texts: Mapping[str, str]) -> "Module":
        """Replace the definitions of these names. The new ones go, in order, before the first that uses one."""
        new = [name for name in texts if name not in self.definitions]
        replaced = [(self.definitions[name], text) for name, text in texts.items() if name not in new]
        changed = self._spliced((old.first, old.last, text.split("\n")) for old, text in replaced)
        if not new:
            return changed
        added = "\n\n\n".join(texts[name] for name in new).split("\n")
        if user := next((each for each in changed.definitions.values() if each.names.intersection(new)), None):
            at = changed._with_comments(user.first)
            return changed._spliced([(at, at - 1, [*added, "", ""])])
        return Module("\n".join([changed.text.rstrip("\n"), "", "", *added, ""]).lstrip("\n"))

    def with_imports(self, statements: Iterable[str]) -> "Module":
        """Add those that it lacks, before its first import."""
        missing = [each for each in dict.fromkeys(statements) if each not in self.imports]
        body = self.tree.body[ast.get_docstring(self.tree) is not None :]
        later = (node for node in body if not (isinstance(node, ast.ImportFrom) and node.module == "__future__"))
        at = next(map(_first_line, later), len(self.lines) + 1)
        at = at if self._imports else self._with_comments(at)
        return self._spliced([(at, at - 1, missing)])

    def without(self, names: Collection[str]) -> "Module":
        """Delete these definitions, with the comments above them."""
        gone = (each for name, each in self.definitions.items() if name in names)
        return self._spliced((self._with_comments(each.first), self._with_blanks(each.last), []) for each in gone)

    def with_comment_above_tests(self, comment: str) -> "Module":
        """Put a comment above each test that lacks it, in a class too."""
        classes = (node.body for node in self.tree.body if isinstance(node, ast.ClassDef))
        nodes = [node for body in (self.tree.body, *classes) for node in body]
        tests = (node for node in nodes if isinstance(node, Function) and node.name.startswith("test"))
        starts = [at for at in map(_first_line, tests) if at == 1 or self.lines[at - 2].strip() != comment]
        return self._spliced((at, at - 1, [re.split(r"\S", self.lines[at - 1])[0] + comment]) for at in starts)

    def with_expression(self, node: ast.expr, text: str) -> "Module":
        head = self.lines[node.lineno - 1].encode()[: node.col_offset].decode()
        last = node.end_lineno or node.lineno
        tail = self.lines[last - 1].encode()[node.end_col_offset :].decode()
        return self._spliced([(node.lineno, last, [head + text + tail])])

    def expected_literals(self, line: int, checkers: Collection[str]) -> Iterator[tuple[ast.expr, object, str]]:
        """Give each literal that the statement at this line asserts equal to something, with its value and context.

        `checkers` are the functions whose last argument is what they expect.
        """
        around = (each for each in ast.walk(self.tree) if isinstance(each, ast.stmt))
        statements = [each for each in around if each.lineno <= line <= (each.end_lineno or 0)]
        for node in ast.walk(statements[-1]) if statements else ():
            sides: list[ast.expr] = []
            if isinstance(node, ast.Compare) and len(node.ops) == 1 and isinstance(node.ops[0], ast.Eq | ast.Is):
                sides = [node.left, *node.comparators] if isinstance(statements[-1], ast.Assert) else []
            elif isinstance(node, ast.Call) and ast.unparse(node.func) in checkers:
                sides = node.args[-1:]
            for side in sides:
                try:
                    yield side, ast.literal_eval(side), ast.unparse(node)
                except (ValueError, TypeError):
                    continue

    @property
    def _imports(self) -> list[ast.Import | ast.ImportFrom]:
        return [node for node in self.tree.body if isinstance(node, ast.Import | ast.ImportFrom)]

    def _with_comments(self, first: int) -> int:
        while first > 1 and self.lines[first - 2].startswith("#"):
            first -= 1
        return first

    def _with_blanks(self, last: int) -> int:
        while last < len(self.lines) and not self.lines[last].strip():
            last += 1
        return last

    def _spliced(self, splices: Iterable[tuple[int, int, list[str]]]) -> "Module":
        lines = list(self.lines)
        for first, last, new in sorted(splices, reverse=True):
            lines[first - 1 : last] = new
        return self if lines == self.lines else Module("\n".join(lines).rstrip("\n") + "\n")


def _name_of(node: ast.stmt) -> str:
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return node.name
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            return name
    return ""


def _first_line(node: ast.stmt) -> int:
    return min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
