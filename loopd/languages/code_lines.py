"""Separate a file's code from its comments and strings, line by line. `Layout` supplies its structure."""

import re
from collections import defaultdict
from functools import cached_property
from pathlib import PurePosixPath

from loopd.languages.indentation import CLASS, PREFIX, Layout
from loopd.languages.language import lines_of

_STRING = r"""(?P<string>"(?>(?:\\.|[^"\\\n])*)"|'(?>(?:\\.|[^'\\\n])*)'%s)"""
_HASHES = re.compile(r"(?P<comment>(?<!\S)#[^\n]*)|" + _STRING % "")
_PYTHON = re.compile(r"(?P<comment>#[^\n]*)|(?P<long>\"\"\"(?s:.*?)\"\"\"|'''(?s:.*?)''')|" + _STRING % "")
_SLASHES = re.compile(r"(?P<comment>(?<![:\\])//[^\n]*|(?<!\\)/\*(?s:.*?)\*/)|" + _STRING % "|`[^`]*+`")
_NO_COMMENTS = re.compile(_STRING % "")
_TOKENS = {
    ".py": _PYTHON,
    **dict.fromkeys((".rb", ".ex", ".sh", ".toml", ".yaml", ".yml", ".ini", ".cfg", ".conf", ".properties"), _HASHES),
    **dict.fromkeys((".js", ".jsx", ".mjs", ".cjs", ".ts", ".mts", ".cts", ".tsx", ".jsonc"), _SLASHES),
    **dict.fromkeys((".go", ".rs", ".java", ".kt", ".php", ".cs"), _SLASHES),
}
_INLINE_FUNCTION = re.compile(r"(?:\blambda\b|=>)(?!.*=>|\s*[{(]?$)")  # as in `if (items.some(x => x.late)) {`
_ASSIGNED = re.compile(
    r"""^\s*(?:\w+ )*["']?(?:[\w.]+\.)?([\w-]+)["']?(?:\[.*\])?\s*(?::[^=]*=(?![=>])|[-+*]?=(?![=>])|:\s*\S)"""
)
_KEYWORDS = {"import", "from", "as", "const", "let", "var", "require", "use", "using", "package", "type", "exports"}
_MAX_ROW = 1000


class CodeLines:
    """Rows are numbered from 1. Comments, docstrings and blank rows are left out."""

    def __init__(self, file: str, text: str) -> None:
        suffix = PurePosixPath(file).suffix.lower()
        self._is_python = suffix == ".py"
        self.strings: dict[int, list[str]] = defaultdict(list)
        code: list[str] = []
        bare: list[str] = []
        done, line = 0, 1
        for token in _TOKENS.get(suffix, _NO_COMMENTS).finditer(text):
            between, breaks = text[done : token.start()], "\n" * token[0].count("\n")
            line += between.count("\n")
            is_docstring = token.lastgroup == "long" and _begins_a_statement("".join([*bare[-4:], between]))
            if token.lastgroup == "comment" or is_docstring:
                code += [between.rstrip("rRuU") if is_docstring else between, breaks]
                bare += code[-2:]
            else:
                code += [between, token[0]]
                bare += [between, '""' + breaks]
                self.strings[line].append(token[0].strip(token[0][0]))
            line, done = line + len(breaks), token.end()
        self.code = _numbered("".join([*code, text[done:]]))
        # The same rows with empty strings. The inner rows of a long string are not among them.
        emptied = "".join([*bare, text[done:]])
        self.bare = {line: row[:_MAX_ROW] for line, row in _numbered(emptied).items()}
        self.layout = Layout(lines_of(emptied))

    def does_something(self, line: int) -> bool:
        """Tell whether a row is more than brackets, or a word such as `else` that only leads to other rows."""
        return not re.fullmatch(r"[\s(){}\[\],;]*(?:else|try|finally|end|do)?[\s:{]*", self.code[line])

    def is_import(self, line: int) -> bool:
        return self.statement(line) in self.layout.imports

    def statement(self, line: int) -> int:
        """Give the row on which this one's statement begins, which is the one that a tracer is sure to see."""
        return self._statements.get(line, line)

    def enclosing(self, line: int) -> list[int]:
        return [self.statement(each) for each in self.layout.enclosing(self.statement(line))]

    def function(self, line: int) -> int | None:
        """Give the first row of the innermost function that holds this row, or that this row begins or decorates."""
        return self._functions.get(self.statement(line))

    def body(self, function: int) -> list[int]:
        """List the rows of a function, with its decorators but without the functions inside it."""
        return self._bodies.get(function, [])

    def defined(self, line: int) -> set[str]:
        """Give the names that a row declares, imports or assigns to."""
        first = self.statement(line)
        if self.is_import(line):
            names = re.findall(r"\w+", re.sub(r"^\s*from \S+", "", self.bare.get(line, "")))
            return set(names) - _KEYWORDS
        if name := self._function_names.get(first):
            return {name}
        found = CLASS.match(self.bare.get(first, "")) or _ASSIGNED.search(self.code.get(first, "")[:_MAX_ROW])
        return {found[1]} - _KEYWORDS if found else set()

    def mentioning(self, name: str) -> list[int]:
        return self._mentions.get(name, [])

    @cached_property
    def _mentions(self) -> dict[str, list[int]]:
        found = defaultdict(list)
        for line, row in self.code.items():
            for word in set(re.findall(r"\w+", row)):
                found[word].append(line)
        return found

    @cached_property
    def _statements(self) -> dict[int, int]:
        starts, depth, start = {}, 0, 1
        for line in self.code:
            row = self.bare.get(line, "")
            if not depth and re.search(r"\w|^\s*[{}]", row):
                start = line
            starts[line] = start
            if self._is_python:  # elsewhere, brackets hold whole functions
                depth = max(depth + sum(map(row.count, "([{")) - sum(map(row.count, ")]}")), 0)
        return starts

    @cached_property
    def _function_names(self) -> dict[int, str]:
        return {
            first: name
            for name, first, last in self.layout.functions
            if (name and last > first) or not _INLINE_FUNCTION.search(self.bare[first])
        }

    @cached_property
    def _functions(self) -> dict[int, int]:
        found: dict[int, int] = {}
        for first in self._function_names:  # outermost first, so that the innermost wins
            found |= dict.fromkeys(range(first, self.layout.block_end(first) + 1), first)
        for line in reversed(self.bare):
            if PREFIX.match(self.bare[line]) and (function := found.get(self.layout.block_end(line) + 1)):
                found[line] = function
        return found

    @cached_property
    def _bodies(self) -> dict[int | None, list[int]]:
        bodies = defaultdict(list)
        for line in self.code:
            bodies[self.function(line)].append(line)
        return bodies


def _numbered(text: str) -> dict[int, str]:
    return {line: row.rstrip() for line, row in enumerate(text.split("\n"), 1) if row.strip()}


def _begins_a_statement(before: str) -> bool:
    above, _, row = before.rpartition("\n")
    return not row.strip(" \trRuU") and not above.rstrip().endswith(("(", "[", "{", ",", "\\", "+", '"'))
