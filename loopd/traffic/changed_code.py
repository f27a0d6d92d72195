"""Find a change's literals and routes, how near a request came to it, and which of its lines never ran."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath

from loopd.languages import role_of
from loopd.languages.code_lines import CodeLines
from loopd.languages.language import text_of
from loopd.languages.routes import declared_routes
from loopd.patch.diff import differences

RanLines = Mapping[str, Collection[int]]  # by file
FindFiles = Callable[[Collection[str]], Mapping[str, bytes]]  # gives the files that mention any of these names
FileLine = tuple[str, int]

HOPS = 2  # from a changed row to what uses its name, and on
MAX_USES = 40  # a name with more is too common to follow
MAX_TARGETS = 300
MAX_LITERALS = 20
MAX_FILE_BYTES = 1_000_000
_NUMBER = re.compile(r"(?<![\w.])\d{1,15}(?:_\d{3}){0,4}(?:\.\d+)?(?![\w.])")


@dataclass(frozen=True)
class Hunk:
    file: str
    number: int  # in its file; the same in both versions, though one may leave out a hunk that only imports
    lines: tuple[int, ...]  # the rows of code that this version has
    other_lines: tuple[int, ...]  # and those that the other version has in their place
    gap: int  # the row after it, in this version


@dataclass(frozen=True)
class Literals:
    numbers: tuple[float, ...]
    strings: tuple[str, ...]


class ChangedCode:
    """A change, as seen from one of its two versions."""

    def __init__(self, files: Mapping[str, tuple[bytes, bytes]], find_files: FindFiles) -> None:
        """Take each changed file as this version and as the other one has it."""
        self._find_files = find_files
        self._rows: dict[str, CodeLines] = {}
        self._other_rows: dict[str, CodeLines] = {}
        self.hunks: list[Hunk] = []
        self.unreadable: list[str] = []
        for file, (own, other) in files.items():
            if max(len(own), len(other)) > MAX_FILE_BYTES or b"\0" in own + other:
                self.unreadable.append(file)
            else:
                self._rows[file], self._other_rows[file] = (
                    CodeLines(file, text_of(own)),
                    CodeLines(file, text_of(other)),
                )
                self.hunks += _hunks(file, self._rows[file], self._other_rows[file])

    @cached_property
    def targets(self) -> frozenset[FileLine]:
        """Give the rows that a request should run: those that changed, and the uses of changed constants."""
        return frozenset(self._evidence).union(*self._evidence.values())

    @cached_property
    def _evidence(self) -> dict[FileLine, set[FileLine]]:
        """Give each changed row, and for one outside any function the rows that use it."""
        changed = [(hunk.file, line) for hunk in self.hunks for line in hunk.lines or (hunk.gap,)]
        code = [(file, line) for file, line in changed if line in self._rows[file].code][:MAX_TARGETS]
        uses = self._uses([(file, line) for file, line in code if not self._rows[file].function(line)])
        return {place: uses.get(place, set()) for place in code}

    @cached_property
    def literals(self) -> Literals:
        """Give the literals on both versions' changed rows, then those above them, in their constants and functions."""
        places = [(self._rows[file], line) for file, line in sorted(self.targets)]
        places += [(self._other_rows[hunk.file], line) for hunk in self.hunks for line in hunk.other_lines]
        places = places[:MAX_TARGETS]
        places += [(rows, above) for rows, line in places for above in rows.enclosing(line) if rows.function(above)]
        places += [(rows, each) for rows, line in places for each in _constants(rows, line)]
        places += [(self._rows[file], line) for file, line in sorted(self._bodies)[:MAX_TARGETS]]
        places = [(rows, line) for rows, line in places if not rows.is_import(line)]
        numbers = (float(each) for rows, line in places for each in _NUMBER.findall(rows.bare.get(line, "")))
        strings = (each for rows, line in places for each in rows.strings.get(line, ()) if 0 < len(each) <= 80)
        return Literals(tuple(dict.fromkeys(numbers))[:MAX_LITERALS], tuple(dict.fromkeys(strings))[:MAX_LITERALS])

    @cached_property
    def routes(self) -> list[str]:
        """List the paths of the GET routes whose handlers changed, or call a function that did."""
        functions = self._functions(self.targets)
        functions |= self._functions(set().union(*self._uses(sorted(functions)[:MAX_USES], hops=1).values()))
        texts = (
            "\n".join(self._rows[file].code[each] for each in self._rows[file].body(line))
            for file, line in sorted(functions)
        )
        paths = (each.path for text in texts for each in declared_routes(text) if each.method == "GET")
        return list(dict.fromkeys(paths))[:MAX_LITERALS]

    def distance(self, ran: RanLines) -> int:
        """Give 0 for a request that ran a target, 1 for one that ran a target's function, and else 2."""
        for distance, places in enumerate((self.targets, self._bodies)):
            if any(self._has_run(ran, file, line) for file, line in places):
                return distance
        return 2

    def cause(self, ran: RanLines) -> dict[str, list[int]]:
        """Find the changed rows that a request ran, or whose constants it used."""
        found = defaultdict(list)
        for (file, line), uses in self._evidence.items():
            if any(self._has_run(ran, *each) for each in ((file, line), *uses)):
                found[file].append(line)
        return found

    def callers(self) -> Iterator[tuple[str, list[int]]]:
        """Give the file and rows of each function that uses a changed one, and then of those that use these."""
        seen = level = self._functions(self.targets)
        changed = self._functions(self._evidence)
        for _ in range(HOPS + 1):
            yield from ((file, list(self._rows[file].body(line))) for file, line in sorted(level - changed))
            level = self._functions(set().union(*self._uses(sorted(level)[:MAX_USES], hops=1).values())) - seen
            seen = seen | level

    def is_traceable(self, file: str, traced: Collection[str]) -> bool:
        """Tell whether the tracer would have seen this file run, given the files that it did see."""
        return role_of(file) == "code" and _family(file) in map(_family, traced)

    def missed(self, ran: RanLines, startup: RanLines) -> dict[Hunk, list[int]]:
        """Find the changed rows that no request ran. What runs only at the start counts once a request uses it."""
        left = [(hunk, line) for hunk in self.hunks for line in hunk.lines if not self._has_run(ran, hunk.file, line)]
        at_start = {
            (hunk.file, line)
            for hunk, line in left
            if self._has_run(startup, hunk.file, line) or not self._rows[hunk.file].function(line)
        }
        uses = self._uses(sorted(at_start))
        missed = defaultdict(list)
        for hunk, line in left:
            rows, evidence = self._rows[hunk.file], set(uses.get((hunk.file, line), ()))
            if (hunk.file, line) in at_start and (function := rows.function(line)):
                evidence |= {(hunk.file, each) for each in rows.body(function)}
            if not any(self._has_run(ran, *each) for each in evidence):
                missed[hunk].append(line)
        return missed

    def _has_run(self, ran: RanLines, file: str, line: int) -> bool:
        return not {line, self._rows[file].statement(line)}.isdisjoint(ran.get(file, ()))

    def _functions(self, places: Iterable[FileLine]) -> set[FileLine]:
        return {(file, first) for file, line in places if (first := self._rows[file].function(line))}

    @cached_property
    def _bodies(self) -> list[FileLine]:
        return [(file, each) for file, first in self._functions(self.targets) for each in self._rows[file].body(first)]

    def _uses(self, places: Collection[FileLine], hops: int = HOPS) -> dict[FileLine, set[FileLine]]:
        """Find the rows that use what each of these rows defines, and those that use constants made from that."""
        names = {(file, line): _names_defined(self._rows[file], line) for file, line in places}
        if wanted := {name for each in names.values() for name in each if len(name) > 2}:
            for file, content in self._find_files(wanted).items():
                if file not in self._rows and len(content) <= MAX_FILE_BYTES:
                    self._rows[file] = CodeLines(file, text_of(content))
        uses: dict[FileLine, set[FileLine]] = {}
        for (home, line), defined in names.items():
            uses[home, line] = set()
            for name in defined:
                found = [(file, each) for file, rows in self._rows.items() for each in rows.mentioning(name)]
                if len(found) > MAX_USES or len(name) <= 2 or self._rows[home].is_import(line):
                    found = [each for each in found if each[0] == home][:MAX_USES]
                uses[home, line] |= {(file, each) for file, each in found if not self._rows[file].is_import(each)}
            uses[home, line].discard((home, line))
        if hops > 1:
            outside = {(file, line) for each in uses.values() for file, line in each}
            further = self._uses([each for each in sorted(outside) if not self._rows[each[0]].function(each[1])], 1)
            uses = {place: each.union(*(further.get(use, ()) for use in each)) for place, each in uses.items()}
        return uses


def _hunks(file: str, own: CodeLines, other: CodeLines) -> Iterator[Hunk]:
    own_lines, other_lines = list(own.code), list(other.code)
    # Both versions compare in the same direction, so that they find the same hunks.
    one, two = list(own.code.values()), list(other.code.values())
    found = differences(min(one, two), max(one, two), thorough=True)
    for number, (a, b, c, d) in enumerate(found if one <= two else [(c, d, a, b) for a, b, c, d in found]):
        lines = tuple(filter(own.does_something, own_lines[a:b]))
        others = tuple(each for each in other_lines[c:d] if other.does_something(each) and not other.is_import(each))
        if lines or others or (not other_lines[c:d] or not other.is_import(other_lines[c])):
            yield Hunk(file, number, lines, others, own_lines[min(b, len(own_lines) - 1)] if own_lines else 0)


def _family(file: str) -> str:
    return re.sub(r"^\.[cm]?[jt]sx?$", ".js", PurePosixPath(file).suffix)


def _names_defined(rows: CodeLines, line: int) -> set[str]:
    """Give the names by which code refers to a row: its own, and outside a function those of what holds it."""
    holders = () if rows.function(line) else rows.enclosing(line)
    return rows.defined(line).union(*map(rows.defined, holders))


def _constants(rows: CodeLines, line: int) -> Iterator[int]:
    """Find the rows of the same file that define the constants which a row names."""
    for name in re.findall(r"\b[A-Z][A-Z\d_]{2,}\b", rows.bare.get(line, "")):
        yield from [each for each in rows.mentioning(name)[:3] if name in rows.defined(each)][:1]
