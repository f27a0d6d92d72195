"""This finds definitions, callers and text in the sources.

It sees each file only after all of it is redacted. So no excerpt holds a part of a secret, and no search can test a
guess at one.
"""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import PurePosixPath

from loopd.languages import role_of
from loopd.languages.indentation import MAX_ROW_CHARACTERS, PREFIX, Layout
from loopd.languages.language import lines_of
from loopd.locate.bundle import Passage
from loopd.locate.sources import Sources
from loopd.redaction import Redactor

NEAR_LINES = 4
_DECLARES = r"\b(?:defp?|class|module|function\*?|func|fn|fun|type|interface|struct|enum)\s+(?:\([^)]*\)\s*)?"


class Symbols:
    def __init__(self, sources: Sources, redactor: Redactor) -> None:
        self.files = sources.files
        self._text = sources.text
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
            if text in (self._text(file) or ""):
                yield from ((file, line) for line, row in enumerate(self.rows(file), 1) if text in row)

    def definitions(self, name: str, files: Iterable[str]) -> Iterator[Passage]:
        """List the whole functions, classes and values of this name. Local variables are not among them."""
        word = _word(name)
        declared = re.compile(_DECLARES + word)
        likely = re.compile(rf"{declared.pattern}|^[\w\s$.#*<>\[\],\"'-]*{word}[\s\"']*(?::|=(?!=)|\(.*[{{(]\s*$|\($)")
        for file, line in self._matches(name, likely, files):
            layout = self.layout(file)
            is_function = any(each[:2] == (name, line) for each in layout.functions)
            is_value = line not in layout.in_function and any(line == at.start for at in layout.bindings.get(name, ()))
            if is_function or is_value or declared.search(layout.code.get(line, "")):
                yield self._with_decorators(file, line, layout.block_end(line), line)

    def uses(self, name: str, files: Iterable[str]) -> Iterator[tuple[str, int]]:
        """List the lines of code that use this name. Its definition, imports and comments do not."""
        declared = re.compile(_DECLARES + _word(name))
        for file, line in self._matches(name, re.compile(_word(name)), files):
            layout = self.layout(file)
            defines = declared.search(layout.rows[line - 1]) or any(
                each[:2] == (name, line) for each in layout.functions
            )
            if not defines and name in (each.lstrip(".") for each in layout.names_on(line)):
                yield file, line

    def function_at(self, file: str, line: int) -> tuple[str, Passage] | None:
        """Give the name and the whole of the function around a line. A short function counts with its callbacks."""
        layout = self.layout(file)
        around = [each for each in layout.functions if each[1] <= line <= each[2]]
        if not around:
            return None
        name, first, last = next((each for each in around if layout.fits(*each[1:])), around[-1])
        return name, self._with_decorators(file, first, last, line)

    def belongs_to(self, definition: Passage, owner: str) -> bool:
        """Tell whether a definition is a member of this class, object or module."""
        layout, line = self.layout(definition.file), definition.lines[0]
        named = re.compile(_word(owner))
        heads = (at for at in range(1, line + 1) if layout.block_end(at) >= line)
        return PurePosixPath(definition.file).stem == owner or any(
            named.search(layout.rows[at - 1].partition("class ")[2].partition("(")[0] or layout.rows[at - 1])
            for at in heads
        )

    def _matches(self, name: str, pattern: re.Pattern[str], files: Iterable[str]) -> Iterator[tuple[str, int]]:
        def found_in(rows: Iterable[str]) -> list[int]:
            return [n for n, row in enumerate(rows, 1) if name in row and pattern.search(row[:MAX_ROW_CHARACTERS])]

        for file in files:
            text = self._text(file) or ""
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


def _word(name: str) -> str:
    return rf"(?<![\w$]){re.escape(name)}(?![\w$])"
