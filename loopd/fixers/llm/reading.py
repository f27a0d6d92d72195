"""This module finds what a model asks to see, and says what it leaves out."""

import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from difflib import get_close_matches
from fnmatch import fnmatchcase
from itertools import groupby, islice

from loopd.fixers.llm.members import Members
from loopd.languages import role_of
from loopd.locate.bundle import Passage
from loopd.locate.scope import is_vendored
from loopd.locate.sources import Sources
from loopd.locate.symbols import Symbols
from loopd.redaction import Redactor
from loopd.reports.prompt import Part
from loopd.reports.quoting import Quote, QuotedCode, clip
from loopd.text import count

MAX_NAMES = 12
MAX_LINES = 400  # from one place
AROUND_LINES = 60  # on each side, if one line is asked for
MAX_CHARS = 40_000  # for all that one reply asks
MAX_PLACES = 3  # for each name
MAX_MATCHES = 30
MAX_FILES_COUNTED = 200  # each must be redacted first
MAX_FILES_LISTED = 60
MAX_ENTRIES = 200  # of a folder
OUTLINE_CHARS = 2000
MATCH_CHARS = 160

HOW_TO_ASK = f"""\
- Read: {{"read": ["path", "path:START-END", "folder/", "name", "Class.method", "callers:name", "search:exact text", \
"search:exact text in:path"]}}. Read as often as you need, but ask for all that you want at once, and prefer names and \
ranges to whole files. One reply gets up to {MAX_NAMES} things and {MAX_CHARS:,} characters: {MAX_LINES} lines of a \
place, {MAX_MATCHES} lines of a search. You are told what is left out. Tests can be read too.
"""
_QUERY = re.compile(
    r"(?:(?P<callers>callers)(?: of |:)|search:|grep:|text:)\s*(?P<what>\S.*?)(?:\s+(?:in|path):(?P<place>\S.*))?",
    re.IGNORECASE | re.DOTALL,
)
_LINES = re.compile(r"L?(\d{1,9})(?:\s*(-|:|\.\.)\s*L?(\d{1,9})?)?")
_NAME = re.compile(r"(?:(?:[\w$]+\.)*([\w$]+)(?:\.|::|#))?([\w$]+)(?:\(\))?")

Place = tuple[str, int]


class Reader:
    """It reads the patchable files and the visible tests. Any other file looks like one that does not exist."""

    def __init__(self, readable: Sources, tests: Collection[str], suspected: Sequence[str], redactor: Redactor) -> None:
        self._redactor = redactor
        self._symbols = Symbols(readable, redactor)
        top = suspected[0].split("/")[:-1] if suspected else []

        def order(file: str) -> tuple[object, ...]:
            """Put the service's code first, and of that what lies nearest to the top suspect."""
            shared = len(posixpath.commonprefix([top, file.split("/")]))
            return file not in suspected, is_vendored(file), role_of(file) != "code", file in tests, -shared, file

        self._files = sorted(self._symbols.files, key=order)
        self._left_out: list[str] = []

    def look_up(self, names: Sequence[str]) -> list[Part]:
        """Answer one request to read."""
        self._left_out = []
        if dropped := names[MAX_NAMES:]:
            self._left_out.append(f"{', '.join(dropped)}: only {MAX_NAMES} things are read at a time.")
        parts = [part for name in names[:MAX_NAMES] for part in self._read(name.strip())]
        return [*parts, self._say("Left out", *self._left_out)] if self._left_out else parts

    def _read(self, name: str) -> Sequence[Part]:
        if query := _QUERY.fullmatch(name):
            files = self._files_in(query["place"]) if query["place"] else self._files
            if not files:
                return self._no_file(query["place"])
            return (self._callers if query["callers"] else self._search)(name, query["what"], files)
        name = name.removeprefix("./")
        path, _, inside = (name, "", "") if name in self._symbols.files else name.partition(":")
        inside = inside.strip(": ")
        if not (files := self._files_named(path)):
            is_name = _NAME.fullmatch(name)
            if is_name and (found := self._definitions(name, self._files)):
                return found
            if below := self._files_in(path):
                return self._folder(path, below)
            return self._undefined(name, self._files) if is_name else self._no_file(path)
        if inside and not _LINES.match(inside):
            return self._definitions(inside, files) or self._undefined(inside, files)
        spans: list[re.Match[str] | None] = [*islice(_LINES.finditer(inside), MAX_MATCHES)] or [None]
        return self._quote(name, (each for file in files for span in spans if (each := self._lines(file, span))))

    def _files_named(self, path: str) -> list[str]:
        return [path] if path in self._symbols.files else [file for file in self._files if file.endswith(f"/{path}")]

    def _files_in(self, place: str) -> list[str]:
        """Find the files of a folder, a file's name or a glob. The start of the path may be left off."""
        place = posixpath.normpath(place.strip() or ".").strip("/")
        if place in ("", "."):
            return self._files
        return (
            [file for file in self._files if f"{file}/".startswith(f"{place}/")]
            or [file for file in self._files if f"/{place}/" in f"{file}/"]
            or [file for file in self._files if fnmatchcase(file, place.replace("**/", "*"))]
        )

    def _no_file(self, path: str) -> list[Part]:
        by_name = {posixpath.basename(file): file for file in reversed(self._files)}
        near = [by_name[each] for each in get_close_matches(posixpath.basename(path)[:200], by_name, 3, 0.8)]
        return [
            self._say("Not among the files that you may see", path, *([f"Near: {', '.join(near)}"] if near else []))
        ]

    def _folder(self, path: str, files: Sequence[str]) -> list[Part]:
        folder = posixpath.commonpath([posixpath.dirname(file) for file in files])
        entries = Counter("".join(file[len(folder) :].lstrip("/").partition("/")[:2]) for file in sorted(files))
        listed = [f"{name} ({count(size, 'file')})" if name.endswith("/") else name for name, size in entries.items()]
        if len(listed) > MAX_ENTRIES:
            self._left_out.append(f"{path}: only {MAX_ENTRIES} of {len(listed)} entries are listed. Use a glob.")
        return [self._say("In the folder", f"{folder or '.'}/", *(f"  {each}" for each in listed[:MAX_ENTRIES]))]

    def _lines(self, file: str, wanted: re.Match[str] | None) -> Passage | None:
        end = len(self._symbols.rows(file))
        if not end:
            self._left_out.append(f"{file}: it is empty, or it is too large or not text.")
            return None
        if not wanted:
            if end > MAX_LINES:
                self._left_out += self._outline(file)
            return self._symbols.passage(file, 1, end)
        if not wanted[2]:
            line = min(int(wanted[1]), end)
            return self._symbols.passage(file, max(line - AROUND_LINES, 1), line + AROUND_LINES, lines=(line,))
        first, last = sorted(max(int(number), 1) for number in (wanted[1], wanted[3] or end))
        if last > end:
            self._left_out.append(f"{file}:{max(first, end + 1)}-{last}: the file ends at line {end}.")
        return self._symbols.passage(file, first, last) if first <= end else None

    def _outline(self, file: str) -> list[str]:
        """Name the functions in the part of a long file that is not shown."""
        functions = self._symbols.layout(file).functions
        rest = [f"{name} {first}-{last}" for name, first, last in functions if name and last > MAX_LINES]
        return [f"Further down in {file}: {clip(', '.join(rest), OUTLINE_CHARS, 1)}"] if rest else []

    def _definitions(self, name: str, files: Sequence[str]) -> Sequence[Part]:
        if not (match := _NAME.fullmatch(name)):
            return []
        owner, word = match.groups()
        found = list(islice(self._symbols.definitions(word, files), 100))
        if owner:
            members = Members(self._symbols, self._files, owner)
            holder, found = members.find(word, files)
            if found and holder != owner:
                return [self._say("Inherited", f"{name} is {holder}.{word}."), *self._quote(name, found)]
        near = self._symbols.near
        return self._quote(name, (near(at.file, at.start_line) if at.start_line == at.end_line else at for at in found))

    def _undefined(self, name: str, files: Sequence[str]) -> Sequence[Part]:
        """Give what is nearest to a name that nothing defines: its mentions, or its class's other members."""
        match = _NAME.fullmatch(name)
        if not match or not match[1]:
            return self._search(name, match[2] if match else name, files)
        owner, word = match.groups()
        members = Members(self._symbols, self._files, owner)
        if members.lineage:
            near = get_close_matches(word, members.names(), 8, 0)
            said = [f"{name}: it is not defined in {', '.join(members.lineage)}."]
            said += [f"Near names: {', '.join(near)}"] if near else []
            said += [f"These bases are not in the repo: {', '.join(members.outside)}"] if members.outside else []
            return [self._say("No match", *said)]
        # The owner may be a variable, or the name may be that of a missing file.
        if places := [(each.file, each.lines[0]) for each in islice(self._symbols.definitions(word, files), 100)]:
            return [self._say("No match", f"{name}: {owner} is no class here."), *self._list(f"Other {word}", places)]
        return self._search(name, name, files) if role_of(name) == "other" else self._no_file(name)

    def _callers(self, asked: str, name: str, files: Sequence[str]) -> Sequence[Part]:
        match = _NAME.fullmatch(name)
        uses = self._counted(asked, self._symbols.uses(match[2], files) if match else ())
        callers: dict[Place, Passage] = {}
        for file, line in uses[:MAX_MATCHES]:
            function = self._symbols.function_at(file, line)
            caller = function[1] if function else self._symbols.near(file, line)
            callers.setdefault((file, caller.start_line), caller)
        return [*self._list(asked, uses, name), *self._quote(asked, callers.values())]

    def _search(self, asked: str, text: str, files: Sequence[str]) -> Sequence[Part]:
        places = self._counted(asked, self._symbols.search(text, files))
        if not places and re.search(r"[|*\\^$]| in \S+$", text):
            return [self._say("No match", asked, "A search is for exact text, not a pattern. Give a path as in:path.")]
        return self._list(asked, places, text)

    def _counted(self, asked: str, places: Iterable[Place]) -> list[Place]:
        by_file = [list(some) for _, some in islice(groupby(places, lambda at: at[0]), MAX_FILES_COUNTED + 1)]
        if by_file[MAX_FILES_COUNTED:]:
            self._left_out.append(f"{asked}: only the first {MAX_FILES_COUNTED} files that match are counted.")
        return [place for some in by_file[:MAX_FILES_COUNTED] for place in some]

    def _list(self, asked: str, places: Sequence[Place], text: str = "") -> list[Part]:
        """Count the matching lines of each file, and show those of the likeliest files."""
        if not places:
            return [self._say("No match", asked)]
        counts = Counter(file for file, _ in places)
        listed, left = [f"{asked}: {count(len(places), 'line')} in {count(len(counts), 'file')}"], MAX_MATCHES
        for done, (file, some) in enumerate(islice(groupby(places, lambda at: at[0]), MAX_FILES_LISTED)):
            # One file takes at most a third, unless the files after it need less.
            later = sum(islice(counts.values(), done + 1, None))
            shown = list(islice(some, min(left, max(MAX_MATCHES // 3, left - later))))
            listed += [f"{file} ({counts[file]})", *(f"  {line}: {self._row(file, line, text)}" for _, line in shown)]
            left -= len(shown)
        if len(places) > MAX_MATCHES:
            files = f" and {MAX_FILES_LISTED} files" * (len(counts) > MAX_FILES_LISTED)
            self._left_out.append(f"{asked}: only {MAX_MATCHES} lines{files} are shown. Add in:path to narrow it.")
        return [self._say("Matches", *listed)]

    def _row(self, file: str, line: int, text: str) -> str:
        row = self._symbols.rows(file)[line - 1].strip()
        start = max(row.find(text) - MATCH_CHARS // 2, 0) if len(row) > MATCH_CHARS else 0
        return clip(row[start:], MATCH_CHARS, 1)

    def _quote(self, name: str, passages: Iterable[Passage]) -> list[Part]:
        found = list(islice(passages, MAX_MATCHES))
        if others := found[MAX_PLACES:]:
            places = ", ".join(f"{each.file}:{each.start_line}-{each.end_line}" for each in others)
            self._left_out.append(f"{name}: only {MAX_PLACES} places are shown. It is also at {places}.")
        return [self._within_the_limit(each) for each in found[:MAX_PLACES]]

    def _within_the_limit(self, passage: Passage) -> QuotedCode:
        file, start, end = passage.file, passage.start_line, passage.end_line
        focus = next(iter(passage.lines), start)
        first = max(min(focus - MAX_LINES // 2, end - MAX_LINES + 1), start)
        last = min(first + MAX_LINES - 1, end)
        if rest := [f"{file}:{a}-{b}" for a, b in ((start, first - 1), (last + 1, end)) if a <= b]:
            self._left_out.append(f"{', '.join(rest)}: only {MAX_LINES} lines of one place are shown at a time.")
        return QuotedCode(file, first, self._symbols.passage(file, first, last).text, focus)

    def _say(self, title: str, *lines: str) -> Quote:
        return Quote(title, self._redactor.text("\n".join(lines)), 1)
