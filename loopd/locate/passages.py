"""This chooses the code that a reader is shown: the strong suspects as whole functions, and their neighbours."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby, islice

from loopd.locate.bundle import Passage, Suspect
from loopd.locate.scope import Scope
from loopd.locate.symbols import Symbols
from loopd.text import count
from loopd.trace.coverage import Lines

LEAST_CHARS = 6000  # up to here, even a weak suspect is worth its room
MOST_CHARS = 18_000
WEAK_SCORE = 0.02
LEADING_SUSPECTS = 3  # get their neighbours
NEIGHBOUR_CHARS = 1500  # for each of them
WHOLE_FUNCTION_CHARS = 4500
BEST_LINES = 6
MAX_NAMES = 12
MAX_FILES = 60
NAMED_IN_THE_TAIL = 8


class Selector:
    """It serves one bundle. `ran` holds the lines that the failure ran, and is empty if there is no trace."""

    def __init__(self, symbols: Symbols, scope: Scope, ran: Lines, hint: str) -> None:
        self._symbols, self._scope, self._ran, self._hint = symbols, scope, ran, hint
        self._covered: dict[str, set[int]] = defaultdict(set)
        self._chars = 0
        self.passages: list[Passage] = []  # most useful first, and not overlapping
        self.left_out: list[str] = []

    def select(self, suspects: Sequence[Suspect]) -> None:
        own = self._own(suspects)
        leading, tail = own[:LEADING_SUSPECTS], []
        for rank, suspect in enumerate(leading, 1):
            self._add(suspect, f"suspect {rank}: {suspect.why}")
        for suspect in leading:
            self._complete(suspect)
        candidates = dict.fromkeys([*(each.file for each in own), *sorted(self._ran)])
        files = [file for file in candidates if not self._scope.is_foreign(file)][:MAX_FILES]
        for suspect in leading:
            if suspect.score >= WEAK_SCORE:
                self._add_neighbours(suspect, files)
        for rank, suspect in enumerate(own[LEADING_SUSPECTS:], LEADING_SUSPECTS + 1):
            if self._chars + len(suspect.text) <= (MOST_CHARS if suspect.score >= WEAK_SCORE else LEAST_CHARS):
                self._add(suspect, f"suspect {rank}")
                self._add_head(suspect)
            elif not self._covered[suspect.file].issuperset(suspect.lines[:1] or (suspect.start_line,)):
                tail.append(f"{suspect.file}:{suspect.start_line}-{suspect.end_line}")
        if tail:
            first = ", first" if len(tail) > NAMED_IN_THE_TAIL else ""
            self.left_out.append(f"{count(len(tail), 'weaker suspect')}{first}: {', '.join(tail[:NAMED_IN_THE_TAIL])}")

    def _own(self, suspects: Sequence[Suspect]) -> list[Suspect]:
        """Leave out what is vendored or outside the project, unless the owner's hint names it."""
        scope = self._scope
        best_inside = max((each.score for each in suspects if not scope.is_outside(each.file)), default=-1)
        own, foreign, outside = [], set(), set()
        for suspect in suspects:
            # With no trace, a file elsewhere that beats all of the project's may well be the service's.
            may_be_ours = not scope.loaded and suspect.score > best_inside
            if suspect.file in self._hint:
                own.append(suspect)
            elif scope.is_foreign(suspect.file):
                foreign.add(suspect.file)
            elif scope.is_outside(suspect.file) and not may_be_ours:
                outside.add(suspect.file)
            else:
                own.append(suspect)
        if foreign:
            self.left_out.append(f"Suspects in {count(len(foreign), 'vendored file')}")
        if outside:
            self.left_out.append(f"Suspects in {count(len(outside), 'file')} outside the project")
        return own

    def _add(self, passage: Passage, why: str) -> None:
        """Add those of its lines that are not there yet. Blank lines below come too, so that neighbours touch."""
        file, rows = passage.file, self._symbols.rows(passage.file)
        covered, end = self._covered[file], min(passage.end_line, len(rows))
        while end < len(rows) and not rows[end].strip():
            end += 1
        for is_covered, run in groupby(range(passage.start_line, end + 1), covered.__contains__):
            lines = list(run)
            if not is_covered:
                marked = tuple(line for line in passage.lines if lines[0] <= line <= lines[-1])
                self.passages.append(self._symbols.passage(file, lines[0], lines[-1], why, marked))
                self._chars += len(self.passages[-1].text)
                covered.update(lines)

    def _function(self, suspect: Suspect) -> tuple[str, Passage] | None:
        return self._symbols.function_at(suspect.file, next(iter(suspect.lines), suspect.end_line))

    def _complete(self, suspect: Suspect) -> None:
        """Add the rest of the function that a suspect is a part of, or only its head if it is long."""
        found = self._function(suspect)
        if found and len(found[1].text) <= WHOLE_FUNCTION_CHARS:
            self._add(found[1], "")
        else:
            self._add_head(suspect)

    def _add_head(self, suspect: Suspect) -> None:
        if (found := self._function(suspect)) and (first := found[1].start_line) < suspect.start_line:
            heads = (at for _, at, _ in self._symbols.layout(suspect.file).functions if at >= first)
            why = f"the start of the function that holds line {suspect.start_line}"
            self._add(self._symbols.passage(suspect.file, first, next(heads, first)), why)

    def _add_neighbours(self, suspect: Suspect, files: Sequence[str]) -> None:
        limit = self._chars + NEIGHBOUR_CHARS
        callees = sorted(self._callees(suspect, files), key=lambda each: len(each[0].text) > NEIGHBOUR_CHARS // 5)
        short = sum(len(passage.text) <= NEIGHBOUR_CHARS // 5 for passage, _ in callees)
        for passage, why in (*callees[:short], *islice(self._callers(suspect, files), 1), *callees[short:]):
            if self._chars + len(passage.text) <= limit:
                self._add(passage, why)

    def _callees(self, suspect: Suspect, files: Sequence[str]) -> Iterator[tuple[Passage, str]]:
        """List the functions and values that the suspect's best lines name, where a name can mean only one."""
        layout = self._symbols.layout(suspect.file)
        names = dict.fromkeys(name for line in suspect.lines[:BEST_LINES] for name in layout.names_on(line))
        for mention in islice((each for each in names if len(each.lstrip(".")) > 2), MAX_NAMES):
            name = mention.lstrip(".")
            found = self._live_definitions(name, [suspect.file])
            if not found and (mention != name or name in layout.imported or not layout.imported):
                found = self._live_definitions(name, files)
            if len(found) == 1:
                yield (
                    found[0],
                    f"used at {suspect.file}:{next(n for n in suspect.lines if mention in layout.names_on(n))}",
                )

    def _live_definitions(self, name: str, files: Sequence[str]) -> list[Passage]:
        """Find up to two definitions, passing over functions that the failure did not run."""

        def is_live(passage: Passage) -> bool:
            body = self._symbols.layout(passage.file).in_function & {*range(passage.start_line, passage.end_line + 1)}
            return not (self._ran and body) or not body.isdisjoint(self._ran.get(passage.file, ()))

        return list(islice(filter(is_live, self._symbols.definitions(name, files)), 2))

    def _callers(self, suspect: Suspect, files: Sequence[str]) -> Iterator[tuple[Passage, str]]:
        """List the functions that call the suspect's, or only the lines around the call in a long one."""
        name, own = self._function(suspect) or ("", suspect)
        for file, line in self._symbols.uses(name, dict.fromkeys([suspect.file, *files])) if name else ():
            is_own = file == own.file and own.start_line <= line <= own.end_line
            if not is_own and (not self._ran or line in self._ran.get(file, ())):
                caller = self._symbols.function_at(file, line)
                near = self._symbols.near(file, line)
                yield caller[1] if caller and len(caller[1].text) <= NEIGHBOUR_CHARS * 2 // 3 else near, f"calls {name}"
