"""The code that a change touched: which literals lie near it, how near a request came, and what nothing ran."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any

from loopd.languages import role_of
from loopd.languages.language import text_of
from loopd.languages.rows import Rows
from loopd.patch.diff import differences

RanLines = Mapping[str, Collection[int]]  # by file
FindFiles = Callable[[Collection[str]], Mapping[str, bytes]]  # gives the files that mention any of these names
FileLine = tuple[str, int]

HOPS = 2  # from a changed row to what uses its name, and on
MAX_USES = 40  # a name with more is too common to follow
MAX_NEAR_ROWS = 80
MAX_STEERING_ROWS = 300
MAX_FILE_BYTES = 1_000_000
_NUMBER = re.compile(r"(?<![\w.])\d[\d_]{0,15}(?:\.\d+)?(?![\w.])")
_IS_UNUSABLE = re.compile(r"\n|//|\d+\.\d+\.\d+\.\d+|localhost")  # an address could send the service elsewhere
_COMMON_WORD = re.compile(
    r"and|as|async|await|break|case|catch|const|continue|def|elif|else|except|false|finally|for|from|func|function|if"
    r"|in|is|lambda|let|new|next|nil|not|null|of|or|pass|raise|req|request|res|response|return|self|this|throw|true"
    r"|try|typeof|undefined|var|while|with|yield|str|int|float|bool"
)
_ABOUT_A_REQUEST = re.compile(r"(?i)\b(?:req|request|query|params?|args|body|payload|form|headers|environ|data)\b")


@dataclass(frozen=True)
class Hunk:
    file: str
    number: int  # in its file; the same in both versions, though one may leave out a hunk that only imports
    lines: tuple[int, ...]  # the rows of code that this version has
    other_lines: tuple[int, ...]  # and those that the other version has in their place
    gap: int  # the row after it, in this version


@dataclass(frozen=True)
class Hints:
    """Hints are values from the code, each with a weight of up to 1 for how near to the change it lies."""

    numbers: Mapping[float, float]
    strings: Mapping[str, float]
    names: Mapping[str, float]  # which may be those of parameters; one that begins with HTTP_ is a header's
    routes: Mapping[tuple[str, str], float]  # a method, and a path with placeholders


class ChangedCode:
    """This looks at a change from one of its two versions."""

    def __init__(self, files: Mapping[str, tuple[bytes, bytes]], find_files: FindFiles) -> None:
        """Take each changed file as this version and as the other one has it."""
        self._find_files = find_files
        self._rows: dict[str, Rows] = {}
        self._other_rows: dict[str, Rows] = {}
        self.hunks: list[Hunk] = []
        self.unreadable: list[str] = []
        for file, (own, other) in files.items():
            if max(len(own), len(other)) > MAX_FILE_BYTES or b"\0" in own + other:
                self.unreadable.append(file)
            else:
                self._rows[file], self._other_rows[file] = Rows(file, text_of(own)), Rows(file, text_of(other))
                self.hunks += _hunks(file, self._rows[file], self._other_rows[file])

    @cached_property
    def targets(self) -> frozenset[FileLine]:
        """Give the rows that a request should run: those that changed, and the uses of changed constants."""
        changed = [(hunk.file, line) for hunk in self.hunks for line in hunk.lines or (hunk.gap,)]
        code = [(file, line) for file, line in changed if line in self._rows[file].code][:MAX_STEERING_ROWS]
        uses = self._uses([(file, line) for file, line in code if not self._rows[file].function(line)])
        return frozenset(code).union(*uses.values())

    @cached_property
    def nearness(self) -> dict[FileLine, float]:
        """Weigh each row near the change: 1 for a target, less for its function, and less again for its callers."""
        near: dict[FileLine, float] = {}
        latest = dict.fromkeys(self._readers(), 0.5) | dict.fromkeys(sorted(self.targets), 1.0)
        for _ in range(HOPS + 1):
            functions: dict[FileLine, float] = {}
            for (file, line), weight in latest.items():
                rows = self._rows[file]
                for each, share in _around(rows, line):
                    near[file, each] = max(near.get((file, each), 0), weight * share)
                if function := rows.function(line):
                    functions[file, function] = max(functions.get((file, function), 0), weight)
            callers = self._uses(list(functions)[:MAX_USES], hops=1)
            latest = {use: functions[each] * 0.5 for each, uses in callers.items() for use in sorted(uses)}
        return near

    @cached_property
    def hints(self) -> Hints:
        found: list[dict[Any, float]] = [{}, {}, {}, {}]
        weighed = [(self._rows[file], line, weight) for (file, line), weight in self.nearness.items()]
        weighed += [(self._other_rows[hunk.file], line, 1) for hunk in self.hunks for line in hunk.other_lines[:20]]
        weighed += [each for rows, line, weight in weighed if weight > 0.4 for each in _constants(rows, line, weight)]
        for rows, line, weight in weighed:
            for weights, values in zip(found, _hints_on(rows, line), strict=True):
                for value, share in values:
                    weights[value] = max(weights.get(value, 0), weight * share)
        # A name is likelier still to matter if the changed rows themselves use it.
        used = {word for rows, line, weight in weighed if weight == 1 for word in re.findall(r"\w+", rows.code[line])}
        found[2] = {name: weight * (1 if name in used else 0.8) for name, weight in found[2].items()}
        return Hints(*(dict(sorted(each.items(), key=lambda item: -item[1])[:60]) for each in found))

    def near_rows(self, ran: RanLines) -> frozenset[FileLine]:
        """Pick the rows near the change from those that a request ran."""
        return frozenset(
            (file, line)
            for file, lines in self._near_by_file.items()
            if file in ran
            for line, statement in lines
            if statement in ran[file] or line in ran[file]
        )

    def is_traceable(self, file: str, traced: Collection[str]) -> bool:
        """Tell whether the tracer would have seen this file run, given the files that it did see."""
        return role_of(file) == "code" and _family(file) in map(_family, traced)

    def missed(self, ran: RanLines, startup: RanLines) -> dict[Hunk, list[int]]:
        """Find the changed rows that no request ran. What runs only at the start counts once a request uses it."""

        def is_in(lines: RanLines, file: str, line: int) -> bool:
            return not {line, self._rows[file].statement(line)}.isdisjoint(lines.get(file, ()))

        left = [(hunk, line) for hunk in self.hunks for line in hunk.lines if not is_in(ran, hunk.file, line)]
        at_start = {
            (hunk.file, line)
            for hunk, line in left
            if is_in(startup, hunk.file, line) or not self._rows[hunk.file].function(line)
        }
        uses = self._uses(sorted(at_start))
        missed = defaultdict(list)
        for hunk, line in left:
            rows, evidence = self._rows[hunk.file], set(uses.get((hunk.file, line), ()))
            if (hunk.file, line) in at_start and (function := rows.function(line)):
                evidence |= {(hunk.file, each) for each in rows.body(function)}
            if not any(is_in(ran, *each) for each in evidence):
                missed[hunk].append(line)
        return missed

    def _readers(self) -> list[FileLine]:
        """Find the rows that use a module's variable to which a changed function writes."""
        writes = [
            (file, line)
            for file, line in sorted(self.targets)
            if (rows := self._rows[file]).function(line) not in (None, line)
            for name in rows.defined(line)
            if any(not rows.function(each) and name in rows.defined(each) for each in rows.mentioning(name))
        ]
        return sorted(set().union(*self._uses(writes, hops=1).values()))

    @cached_property
    def _near_by_file(self) -> dict[str, list[tuple[int, int]]]:
        by_file = defaultdict(list)
        for file, line in self.nearness:
            by_file[file].append((line, self._rows[file].statement(line)))
        return by_file

    def _uses(self, places: Collection[FileLine], hops: int = HOPS) -> dict[FileLine, set[FileLine]]:
        """Find the rows that use what each of these rows defines, and those that use constants made from that."""
        names = {(file, line): _names_defined(self._rows[file], line) for file, line in places}
        if wanted := {name for each in names.values() for name in each if len(name) > 2}:
            for file, content in self._find_files(wanted).items():
                if file not in self._rows and len(content) <= MAX_FILE_BYTES:
                    self._rows[file] = Rows(file, text_of(content))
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


def _hunks(file: str, own: Rows, other: Rows) -> Iterator[Hunk]:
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


def _names_defined(rows: Rows, line: int) -> set[str]:
    """Give the names by which code refers to a row: its own, and outside a function those of what holds it."""
    holders = () if rows.function(line) else rows.enclosing(line)
    return rows.defined(line).union(*map(rows.defined, holders))


def _around(rows: Rows, line: int) -> Iterator[tuple[int, float]]:
    """Weigh the rows about one: those that decide whether it runs, then the rest of its function by distance."""
    yield line, 1
    deciding = [line, *rows.enclosing(line)]
    yield from ((each, 0.8) for each in deciding)
    for share in (0.8, 0.7):
        deciding = [each for row in deciding for each in _assignments(rows, row)]
        yield from ((each, share) for each in deciding)
    if function := rows.function(line):
        body = rows.body(function)
        for each in sorted(body, key=lambda each: abs(each - line))[:MAX_NEAR_ROWS]:
            yield each, 0.35 + 0.4 / (1 + abs(each - line) / 8)
        yield from ((each, 0.8) for each in body if rows.statement(each) <= function)


def _assignments(rows: Rows, line: int) -> Iterator[int]:
    """Find the rows a little above this one that last gave its variables their values."""
    for name in set(re.findall(r"(?<![\w.])[A-Za-z_]\w*", rows.bare.get(line, ""))):
        above = [each for each in rows.mentioning(name) if line - MAX_NEAR_ROWS <= each < line]
        yield from [each for each in above if rows.function(each) not in (None, each) and name in rows.defined(each)][
            -1:
        ]


def _constants(rows: Rows, line: int, weight: float) -> Iterator[tuple[Rows, int, float]]:
    """Find the rows of the same file that define the constants which a row names."""
    for name in re.findall(r"\b[A-Z][A-Z\d_]{2,}\b", rows.bare.get(line, "")):
        for first in [each for each in rows.mentioning(name)[:3] if name in rows.defined(each)][:1]:
            for each in range(first, first + 12):
                if each in rows.code and first in (rows.statement(each), *rows.enclosing(each)):
                    yield rows, each, weight * 0.9


def _hints_on(rows: Rows, line: int) -> tuple[Iterable[tuple[Any, float]], ...]:
    """Give a row's numbers, strings, names and routes, each with a share of the row's weight."""
    if rows.is_import(line):
        return (), (), (), ()
    strings = [each for each in rows.strings.get(line, ()) if 0 < len(each) <= 80 and not _IS_UNUSABLE.search(each)]
    numbers = [each.replace("_", "") for each in _NUMBER.findall(rows.bare.get(line, ""))]
    numbers += [each for each in strings if re.fullmatch(r"\d{1,15}(?:\.\d+)?", each)]
    sizes = (re.fullmatch(r"(?i)(\d{1,3}) ?kb?", each) for each in strings)
    numbers += [str(int(size[1]) * 1024) for size in sizes if size]
    return (
        [(float(each), 1) for each in numbers],
        [(each, 1) for each in strings],
        _names_on(rows, line, strings),
        [(each, 1) for each in _routes_on(rows.code.get(line, ""), strings)],
    )


def _names_on(rows: Rows, line: int, strings: Iterable[str]) -> Iterator[tuple[str, float]]:
    """Find what may be the name of a parameter. One in quotes is likelier than one that may be a mere variable."""
    bare = rows.bare.get(line, "")
    is_about_a_request = bool(_ABOUT_A_REQUEST.search(bare))
    for each in (*strings, *re.findall(r"(?<![\w)])/\^?([\w-]+)\$?/", bare)):
        if re.fullmatch(r"[A-Za-z_][\w-]{0,40}", each):
            is_header = re.search(r"(?i)header", bare) and not each.startswith("HTTP_")
            yield f"HTTP_{each}" if is_header else each, 1 if is_about_a_request else 0.7
    found = [(each, 0.8 if is_about_a_request else 0.3) for each in re.findall(r"\.([A-Za-z_]\w*)\b(?!\s*[(.])", bare)]
    if rows.function(line) == rows.statement(line):  # a framework may fill a function's parameters from the request
        found += [(each, 0.7) for each in re.findall(r"(?:^|[(,])\s*(\w+)\s*(?::|=(?!>))", bare)]
    is_unpacked = is_about_a_request and re.search(r"\{.*\}\s*=[^=>]", bare)
    found += [(each, 0.8 if is_unpacked else 0.12) for each in re.findall(r"(?<![\w.])([a-z_]\w+)\b(?!\s*[(.])", bare)]
    yield from (each for each in found if not (_COMMON_WORD.fullmatch(each[0]) or _ABOUT_A_REQUEST.fullmatch(each[0])))


def _routes_on(row: str, strings: Iterable[str]) -> Iterator[tuple[str, str]]:
    said = re.findall(r"(?i)\b(?:do_)?(get|post|put|patch|delete)\b(?![/-])", row)
    for each in strings:
        if found := re.fullmatch(r"(?:([A-Z]+) )?\^?(/[^\s$]*)\$?", each):
            yield from ((method.upper(), found[2]) for method in ([found[1]] if found[1] else said or ["GET", "POST"]))
