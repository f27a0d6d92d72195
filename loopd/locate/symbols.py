"""Find definitions, callers and text in the sources.

Each file is redacted whole first, so no excerpt holds a part of a secret and no search can test a guess at one.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache, lru_cache

from loopd.languages import role_of
from loopd.languages.indentation import MAX_ROW_CHARACTERS, PREFIX, Layout
from loopd.languages.language import lines_of
from loopd.locate.bundle import Passage
from loopd.locate.sources import Sources
from loopd.redaction import Redactor

NEAR_LINES = 4
CACHED_FILES = 200
_WORD = re.compile(r"[\w$]+")
_DECLARED = re.compile(
    r"\b(?:defp?|class|module|function\*?|func|fn|fun|type|interface|struct|enum)\s+(?:\([^)]*\)\s*)?(?=([\w$]+))"
)
_BOUND = re.compile(r"""[\w\s$.#*<>\[\],"'-]*?(?<![\w$])([\w$]++)[\s"']*+(?::|=(?!=)|\(.*[{(]\s*$|\($)""")


class Symbols:
    def __init__(self, sources: Sources, redactor: Redactor) -> None:
        self.files = sources.files
        self.text = lru_cache(CACHED_FILES)(sources.text)
        self.rows = cache(lambda file: lines_of(redactor.text(sources.text(file) or "")))
        self.layout = cache(lambda file: Layout(self.rows(file), role_of(file)))

    def passage(self, file: str, first: int, last: int, why: str = "", lines: tuple[int, ...] = ()) -> Passage:
        rows = self.rows(file)[first - 1 : last]
        return Passage(file, first, first + len(rows) - 1, "".join(rows), why, lines)

    def near(self, file: str, line: int) -> Passage:
        return self.passage(file, max(line - NEAR_LINES, 1), line + NEAR_LINES, lines=(line,))

    def search(self, text: str, files: Iterable[str]) -> Iterator[tuple[str, int]]:
        """List the lines that hold this text, as files and line numbers."""
        for file in files:
            if text in (self.text(file) or ""):
                yield from ((file, line) for line, row in enumerate(self.rows(file), 1) if text in row)

    def definitions(self, name: str, files: Iterable[str]) -> Iterator[Passage]:
        """List the whole functions, classes and values of this name. Local variables are not among them."""
        for file, line in self._matches(name, _may_define, files):
            layout = self.layout(file)
            is_function = any(each[:2] == (name, line) for each in layout.functions)
            is_value = line not in layout.in_function and any(line == at.start for at in layout.bindings.get(name, ()))
            if is_function or is_value or name in _DECLARED.findall(layout.code.get(line, "")):
                yield self._with_decorators(file, line, layout.block_end(line), line)

    def uses(self, name: str, files: Iterable[str]) -> Iterator[tuple[str, int]]:
        """List the lines of code that use this name. Its definition, imports and comments do not."""
        for file, line in self._matches(name, _WORD.findall, files):
            layout = self.layout(file)
            defined = [each for each, first, _ in layout.functions if first == line]
            defined += _DECLARED.findall(layout.code.get(line, ""))
            if name not in defined and name in (each.lstrip(".") for each in layout.names_on(line)):
                yield file, line

    def function_at(self, file: str, line: int) -> tuple[str, Passage] | None:
        """Give the name and the whole of the function around a line. A short function counts with its callbacks."""
        layout = self.layout(file)
        around = [each for each in layout.functions if each[1] <= line <= each[2]]
        if not around:
            return None
        name, first, last = next((each for each in around if layout.fits(*each[1:])), around[-1])
        return name, self._with_decorators(file, first, last, line)

    def _matches(
        self, name: str, names_in: Callable[[str], list[str]], files: Iterable[str]
    ) -> Iterator[tuple[str, int]]:
        def found_in(rows: Iterable[str]) -> list[int]:
            return [n for n, row in enumerate(rows, 1) if name in row and name in names_in(row[:MAX_ROW_CHARACTERS])]

        for file in files:
            text = self.text(file) or ""
            if name in text and found_in(text.split("\n")):  # or it is not worth redacting
                yield from ((file, line) for line in found_in(self.rows(file)))

    def _with_decorators(self, file: str, first: int, last: int, line: int) -> Passage:
        layout = self.layout(file)
        unit = layout.unit_at.get(first)
        above = range(unit.start, first) if unit else ()
        for start in reversed(above):
            if PREFIX.match(layout.rows[start - 1]) and layout.block_end(start) == first - 1:
                first = start
        return self.passage(file, first, last, lines=(line,))


def _may_define(row: str) -> list[str]:
    """Name what a line may define, without the cost of laying out its file."""
    return [*_DECLARED.findall(row), *(bound.groups() if (bound := _BOUND.match(row)) else ())]
