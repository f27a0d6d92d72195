"""Read a file of any language by its indentation, to find its functions and the names that it binds.

No parser is used, so all languages are treated alike, and so are files that do not parse.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from loopd.languages.language import Role

MAX_LINES = 60
MAX_CHARACTERS = 4000
RUN_LINES = 30
MAX_DEPTH = 20
MAX_ROW_CHARACTERS = 400  # no pattern looks further into a line

COMMENT = re.compile(r"\s*(#(?![\[\w])|//|/\*|\*[\s/]|\*$|<!--|-- )")
PREFIX = re.compile(r"\s*(@|#\[)")  # belongs to what follows
CLOSER = re.compile(r"\s*([)\]}{]|end\b|else\b|elif\b|except\b|finally\b)")
CLASS = re.compile(r"\s*(?:\w+ ){0,3}(?:class|module|impl|namespace|object)\s+(\w+)")
FUNCTION = re.compile(
    r"""\s*(?:[\w()]+\ ){0,3}?(?:defp?|func|fn|fun|sub|function\*?)\s+(?:\([^)]*\)\s*)?(?:self\.)?([\w$]+)
    | [^=:(]*?([\w$]+)['"]?\s*(?::[^=(]+)?[=:]\s*(?:async\s*)?(?:function\b|(?:\(.*\)[^=]*|[\w$]+\s*)=>|lambda\b)
    | \s*(?!(?:if|for|while|switch|catch|return|else|with|new|await)\b)(?:[\w<>\[\],*?]+\ ){0,5}[\#*]?([\w$]+)
      (?:<[^(]*>)?\((?:[^'"]*\)[^;=]*\{\s*$)
    | .*(?:=>|\bfunction\b|\bfunc\(|\blambda\b|\bdo\s*(?:\|.*\|)?$)""",
    re.VERBOSE,
)
MAYBE_FUNCTION = re.compile(r"=>|\{\s*$|\b(def|f[un]|sub|lambda|do)")  # much quicker
QUOTES = re.compile(r'"""|\'\'\'|`')
NAME = re.compile(r"\.?[A-Za-z_$][\w$]*")
STRING = re.compile(r"""'[^']*'|"[^"]*"|\s(?:#|//) .*""")
BINDING = re.compile(
    r"""\s*(?:(?:export|const|let|var|val|pub|public|private|protected|static|final|readonly|int|double|enum|-)\s+)*
    (?:[\w$]+\.)*['"]?([A-Za-z_$][\w$-]*)['"]?\s*(?::|=(?![=>]))""",
    re.VERBOSE,
)
KEYWORDS = frozenset({"else", "try", "finally", "except", "default", "lambda", "http", "https"})
IMPORT = re.compile(r"\s*(import\b|from \S+ import\b|use |using |package |#include)|[^(]*= require\([^)]*\)[\w.]*;?$")


@dataclass(frozen=True, eq=False)
class Unit:
    start: int
    end: int
    names: tuple[str, ...]  # of the classes and functions around it, innermost last

    @property
    def lines(self) -> range:
        return range(self.start, self.end + 1)


class Layout:
    """A file is cut into units, which are functions and runs of statements. Line numbers start at 1."""

    def __init__(self, rows: Sequence[str], role: Role = "code") -> None:
        self.is_code = role in ("code", "other")
        self.is_text = role in ("text", "prose")
        self.rows = rows
        self._sizes = [0, *map(len, self.rows)]
        self._rows = ["", *(row[:MAX_ROW_CHARACTERS] for row in self.rows)]
        self.prose: set[int] = set()  # comments and docstrings
        self._indents = [None, *self._measure()]
        self._ends = self._find_ends()
        self.in_function: set[int] = set()
        self.functions: list[tuple[str, int, int]] = []  # name, first line, last line
        self._survey()
        self.units = list(self._cut(1, len(self.rows), (), 0))
        self.unit_at = {line: unit for unit in self.units for line in unit.lines}
        self._unit_rows = {line: row for line, row in enumerate(self._rows) if line in self.unit_at}

    @cached_property
    def code(self) -> dict[int, str]:
        """Give the lines that do something."""
        if self.is_text:
            return {line: row for line, row in self._unit_rows.items() if row.strip()}
        skipped = self.prose | self.imports
        return {line: row for line, row in self._unit_rows.items() if line not in skipped and re.search(r"\w", row)}

    @cached_property
    def imports(self) -> set[int]:
        found: set[int] = set()
        for line, row in self._unit_rows.items():
            if IMPORT.match(row):
                found.update(range(line, self.block_end(line) + 1) if "import" in row else (line,))
        return found

    def names_on(self, line: int) -> list[str]:
        return NAME.findall(STRING.sub("", self.code.get(line, ""))) if self.is_code else []

    @cached_property
    def bindings(self) -> dict[str, list[range]]:
        """Find where each name is given a value."""
        found = defaultdict(list)
        for line, row in () if self.is_text else self.code.items():
            if (match := BINDING.match(row)) and match[1] not in KEYWORDS:
                found[match[1]].append(range(line, self.block_end(line) + 1))
        return dict(found)

    def block_end(self, head: int) -> int:
        """Give the last line of the statement that starts at `head`."""
        return self._ends.get(head, head)

    def enclosing(self, line: int) -> Iterator[int]:
        """Give the lines under which this one is indented, innermost first."""
        while line := self._parents.get(line, 0):
            yield line

    @cached_property
    def _parents(self) -> dict[int, int]:
        parents: dict[int, int] = {}
        opened = [(-1, 0)]  # indent and line
        for line, indent in enumerate(self._indents):
            if indent is not None:
                while opened[-1][0] >= indent:
                    opened.pop()
                parents[line] = opened[-1][1]
                opened.append((indent, line))
        return parents

    def fits(self, start: int, end: int, lines: int = MAX_LINES) -> bool:
        return end - start < lines and sum(self._sizes[start : end + 1]) <= MAX_CHARACTERS

    def _measure(self) -> Iterator[int | None]:
        """Give each line's indent, or None for a blank or a comment. A long string's inside is deeper than all."""
        quote, docstring = "", False
        for line, row in enumerate(self._rows[1:], 1):
            text = row.lstrip()
            if not quote and COMMENT.match(row):
                self.prose.add(line)
                yield None
                continue
            yield None if not text else MAX_ROW_CHARACTERS if quote else len(row) - len(text)
            if not quote:
                docstring = text.startswith(('"""', "'''")) and not self._rows[line - 1].rstrip().endswith(("(", ","))
            if docstring:
                self.prose.add(line)
            for mark in QUOTES.findall(row):
                quote = "" if mark == quote else quote or mark
            if quote == "`" and row.count("`") % 2 and not re.search(r"[=(,:]\s*\w*`|return `|^`", text):
                quote = ""  # a stray one, in a comment or a pattern

    def _find_ends(self) -> dict[int, int]:
        ends: dict[int, int] = {}
        opened: list[tuple[int, int]] = []  # indent and line
        last = 0
        for line, indent in enumerate(self._indents):
            if indent is None:
                continue
            continues = bool(CLOSER.match(self._rows[line]))
            while opened and opened[-1][0] >= indent + continues:
                ends[opened.pop()[1]] = last
            if not opened or opened[-1][0] < indent:
                opened.append((indent, line))
            last = line
        return ends | {line: last for _, line in opened}

    def _survey(self) -> None:
        for line, row in enumerate(self._rows):
            indent = self._indents[line]
            if indent is None or indent == MAX_ROW_CHARACTERS or line in self.prose:
                continue
            name = self._function_at(line)
            if name is not None:
                end = self.block_end(line)
                self.functions.append((name, line, end))
                # Python's `def` runs at import, and holds the defaults. In other languages the head runs with the body.
                is_def = end > line and re.match(r"\s*(async )?def ", row)
                self.in_function.update(range(line + 1 if is_def else line, end + 1))

    def _function_at(self, line: int) -> str | None:
        row = self._rows[line]
        if row.rstrip().endswith("("):  # the parameters are on lines of their own
            end = self.block_end(line)
            closers = (n for n in range(line + 1, end + 1) if self._indents[n] == self._indents[line])
            row = row.rstrip() + self._rows[next(closers, 0)].strip()
        found = FUNCTION.match(row) if MAYBE_FUNCTION.search(row) else None
        return (found[found.lastindex] if found.lastindex else "") if found else None

    def _statements(self, start: int, end: int) -> Iterator[tuple[int, int, int]]:
        """Give each statement's first line (with comments and decorators), head and last line."""
        first = line = start
        while line <= end:
            if self._indents[line] is None:
                first += first == line and line not in self.prose
                line += 1
                continue
            last = min(self.block_end(line), end)
            if not PREFIX.match(self._rows[line]) or last == end:
                yield first, line, last
                first = last + 1
            line = last + 1
        if first <= end:
            yield first, end, end

    def _cut(self, start: int, end: int, names: tuple[str, ...], depth: int) -> Iterator[Unit]:
        run: Unit | None = None
        for first, head, last in self._statements(start, end):
            found = CLASS.match(self._rows[head])
            name = found[1] if found else self._function_at(head)
            alone = name is not None and (last > head or head not in self.in_function or not names)
            if run and not alone and self.fits(run.start, last, RUN_LINES):
                run = Unit(run.start, last, names)
                continue
            if run:
                yield run
            run = None
            inner = (*names, name) if name else names
            if self.fits(first, last) and not (found and last > head):
                if alone:
                    yield Unit(first, last, inner)
                else:
                    run = Unit(first, last, names)
            elif depth < MAX_DEPTH and last > head and self.fits(first, head):
                parts = list(self._cut(head + 1, last, inner, depth + 1))
                if parts and parts[0].names == inner and self.fits(first, parts[0].end):
                    head = parts.pop(0).end
                yield from (Unit(first, head, inner), *parts)
            else:
                yield from self._slices(first, last, inner)
        if run:
            yield run

    def _slices(self, start: int, end: int, names: tuple[str, ...]) -> Iterator[Unit]:
        while start <= end:
            last = start
            while last < end and self.fits(start, last + 1, RUN_LINES):
                last += 1
            yield Unit(start, last, names)
            start = last + 1
