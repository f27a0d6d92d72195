"""This module finds what a model asks to see, and says what it leaves out."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice

from loopd.locate.bundle import Passage
from loopd.locate.scope import is_vendored
from loopd.locate.sources import Sources
from loopd.locate.symbols import Symbols
from loopd.redaction import Redactor
from loopd.reports.prompt import Part
from loopd.reports.quoting import Quote, QuotedCode, clip

MAX_ROUNDS = 2
MAX_NAMES = 5
MAX_LINES = 300  # from one place
MAX_PLACES = 3  # for each name
MAX_MATCHES = 20
MATCH_CHARS = 200

HOW_TO_ASK = f"""\
- To see more code first: {{"read": ["path", "path:START-END", "name", "Class.method", "callers:name", \
"search:exact text"]}}. You may ask {MAX_ROUNDS} times, for {MAX_NAMES} things each time. Each gives at most \
{MAX_PLACES} places of {MAX_LINES} lines, or {MAX_MATCHES} matching lines. Tests and secrets cannot be read.
"""
_QUERY = re.compile(
    r"(?:(?P<callers>callers)(?: of |:)|search:|grep:|text:)\s*(?P<what>\S.*)", re.IGNORECASE | re.DOTALL
)
_LINES = re.compile(r"L?(\d{1,9})(?:\s*(?:-|:|\.\.)\s*L?(\d{1,9}))?")
_NAME = re.compile(r"(?:(?:[\w$]+\.)*([\w$]+)(?:\.|::|#))?([\w$]+)(?:\(\))?")


def look_up(names: Sequence[str], sources: Sources, redactor: Redactor) -> list[Part]:
    """Answer one request to read. Protected and missing files look alike."""
    reader, parts = _Reader(Symbols(sources, redactor)), list[Part]()
    for name in names[:MAX_NAMES]:
        parts += reader.read(name.strip()) or [Quote("Not among the files that you may see", redactor.text(name))]
    if dropped := names[MAX_NAMES:]:
        reader.left_out.insert(0, f"{', '.join(dropped)}: only {MAX_NAMES} things are read at a time.")
    return [*parts, Quote("Left out", redactor.text("\n".join(reader.left_out)))] if reader.left_out else parts


class _Reader:
    def __init__(self, symbols: Symbols) -> None:
        self.symbols = symbols
        self.files = sorted(symbols.files, key=lambda file: (is_vendored(file), file))
        self.left_out: list[str] = []

    def read(self, name: str) -> Sequence[Part]:
        name = name.removeprefix("./")
        if query := _QUERY.fullmatch(name):
            return self._callers(query["what"]) if query["callers"] else self._search(query["what"], self.files)
        path, _, inside = (name, "", "") if name in self.symbols.files else name.partition(":")
        inside = inside.strip(": ")
        files = [path] if path in self.symbols.files else [file for file in self.files if file.endswith(f"/{path}")]
        if not files:
            return [] if "/" in name else self._symbol(name, self.files)
        lines = _LINES.match(inside)
        if inside and not lines:
            return self._symbol(inside, files)
        return self._quote(name, (each for file in files if (each := self._lines(file, lines))))

    def _lines(self, file: str, wanted: re.Match[str] | None) -> Passage | None:
        end = len(self.symbols.rows(file))
        if not wanted:
            return self.symbols.passage(file, 1, end) if end else None
        if not wanted[2]:
            return self.symbols.passage(file, 1, end, lines=(min(int(wanted[1]), end),)) if end else None
        first, last = sorted(max(int(number), 1) for number in wanted.groups())
        if last > end:
            self.left_out.append(f"{file}:{max(first, end + 1)}-{last}: the file ends at line {end}.")
        return self.symbols.passage(file, first, last) if first <= end else None

    def _symbol(self, name: str, files: Sequence[str]) -> Sequence[Part]:
        """Find a name's definitions, or failing that the lines that mention it."""
        if not (match := _NAME.fullmatch(name)):
            return []
        owner, word = match.groups()
        found = list(islice(self.symbols.definitions(word, files), 100))
        if owner and found:
            members = [each for each in found if self.symbols.belongs_to(each, owner)]
            if not members:
                self.left_out.append(f"{name}: none was found in {owner}, so each {word} is shown.")
            found = members or found
        found = [self.symbols.near(at.file, at.start_line) if at.start_line == at.end_line else at for at in found]
        # The name of a missing file would match each mention of its extension.
        return self._quote(name, found) if found or owner else self._search(word, files)

    def _callers(self, name: str) -> Sequence[Part]:
        match = _NAME.fullmatch(name)
        uses = list(islice(self.symbols.uses(match[2], self.files), MAX_MATCHES + 1)) if match else []
        callers: dict[tuple[str, int], Passage] = {}
        for file, line in uses:
            function = self.symbols.function_at(file, line)
            caller = function[1] if function else self.symbols.near(file, line)
            callers.setdefault((file, caller.start_line), caller)
        return [*self._list("Lines that use it", name, uses), *self._quote(f"callers:{name}", callers.values())]

    def _search(self, text: str, files: Sequence[str]) -> Sequence[Part]:
        found = list(islice(self.symbols.search(text, files), MAX_MATCHES + 1))
        return self._list("Lines that hold it", text, found)

    def _list(self, title: str, text: str, places: Sequence[tuple[str, int]]) -> list[Part]:
        if len(places) > MAX_MATCHES:
            self.left_out.append(f"{text}: only the first {MAX_MATCHES} matching lines are shown. Ask more narrowly.")
        listed = []
        for file, line in places[:MAX_MATCHES]:
            row = self.symbols.rows(file)[line - 1].strip()
            start = max(row.find(text) - MATCH_CHARS // 2, 0) if len(row) > MATCH_CHARS else 0
            listed.append(f"{file}:{line}: {clip(row[start:], MATCH_CHARS, 1)}")
        return [Quote(title, "\n".join(listed), 1)] if listed else []

    def _quote(self, name: str, passages: Iterable[Passage]) -> list[Part]:
        found = list(islice(passages, MAX_MATCHES))
        if others := found[MAX_PLACES:]:
            places = ", ".join(f"{each.file}:{each.start_line}-{each.end_line}" for each in others)
            self.left_out.append(f"{name}: only {MAX_PLACES} places are shown. It is also at {places}.")
        return [self._within_the_limit(each) for each in found[:MAX_PLACES]]

    def _within_the_limit(self, passage: Passage) -> QuotedCode:
        file, start, end = passage.file, passage.start_line, passage.end_line
        focus = next(iter(passage.lines), start)
        first = max(min(focus - MAX_LINES // 2, end - MAX_LINES + 1), start)
        last = min(first + MAX_LINES - 1, end)
        if rest := [f"{file}:{a}-{b}" for a, b in ((start, first - 1), (last + 1, end)) if a <= b]:
            self.left_out.append(f"{', '.join(rest)}: only {MAX_LINES} lines of one place are shown.")
        return QuotedCode(file, first, self.symbols.passage(file, first, last).text, focus)
