"""Add up the evidence against each function or run of statements, and turn the best into suspects."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from loopd.languages.indentation import Layout, Unit
from loopd.locate.bundle import Suspect

MAX_SUSPECTS = 30
MAX_LISTED_LINES = 30
UNITS_OF_A_NAMED_FILE = 3


class Mark(NamedTuple):
    """One piece of evidence against one line."""

    file: str
    line: int  # 0 for the file as a whole
    weight: float
    why: str


@dataclass
class _Evidence:
    file: str
    unit: Unit
    marks: list[Mark] = field(default_factory=list)  # the strongest of each kind
    lines: dict[int, float] = field(default_factory=lambda: defaultdict(float))
    tie_break: float = 0

    @property
    def score(self) -> float:
        return round(sum(mark.weight for mark in self.marks), 9)

    def score_at(self, line: int) -> float:
        """Give the unit's score, less what this line lacks of its best one."""
        return round(self.score - max(self.lines.values(), default=0) + self.lines.get(line, 0), 9)

    @property
    def best_lines(self) -> int:
        """Count the lines that share the highest score."""
        scores = list(self.lines.values())
        return scores.count(max(scores, default=0))


class Scores:
    def __init__(self, layouts: Mapping[str, Layout]) -> None:
        self._layouts = layouts
        self._units = {unit: _Evidence(file, unit) for file, layout in layouts.items() for unit in layout.units}

    def add(self, marks: Iterable[Mark]) -> None:
        """Add one kind of evidence. A unit gains the weight of its strongest mark."""
        strongest: dict[Unit, Mark] = {}
        lines: dict[tuple[Unit, int], float] = {}
        for mark in sorted(marks, key=lambda mark: -mark.weight):
            for unit, line in self._places(mark):
                strongest.setdefault(unit, mark)
                lines.setdefault((unit, line), mark.weight)
        for unit, mark in strongest.items():
            self._units[unit].marks.append(mark)
        for (unit, line), weight in lines.items():
            if line:
                self._units[unit].lines[line] += weight

    def break_ties(self, marks: Iterable[Mark]) -> None:
        """Add evidence that only orders the files whose scores are equal."""
        for mark in marks:
            for unit, _ in self._places(mark):
                self._units[unit].tie_break = max(self._units[unit].tie_break, mark.weight)

    def suspects(self) -> tuple[Suspect, ...]:
        """Make a suspect of each of the best units. A small file is one suspect."""
        spans: dict[tuple[str, int, int], list[_Evidence]] = defaultdict(list)
        for each in self._ranked():
            layout, unit = self._layouts[each.file], each.unit
            start, end = (1, len(layout.rows)) if layout.fits(1, len(layout.rows)) else (unit.start, unit.end)
            if layout.fits(start, end):  # or it is minified
                spans[each.file, start, end].append(each)
        return tuple(self._suspect(*span, units) for span, units in islice(spans.items(), MAX_SUSPECTS))

    def _places(self, mark: Mark) -> list[tuple[Unit, int]]:
        """Find where a mark goes. One with no line goes to its file's best units so far."""
        if not (layout := self._layouts.get(mark.file)):
            return []
        if not mark.line:
            best = sorted(layout.units, key=lambda unit: -self._units[unit].score)
            return [(unit, 0) for unit in best[:UNITS_OF_A_NAMED_FILE]]
        # An error or a deletion may be at a blank line, or past the end of the file.
        line = mark.line if mark.line in layout.unit_at else min(layout.unit_at, key=lambda n: abs(n - mark.line))
        return [(layout.unit_at[line], line)]

    def _ranked(self) -> list[_Evidence]:
        """Order the units. Files that tie take turns, led by the best tie-break and then the most tied lines."""
        tied: dict[tuple[str, float], list[_Evidence]] = defaultdict(list)
        for each in sorted(self._units.values(), key=lambda each: -each.best_lines):
            tied[each.file, each.score].append(each)
        files = sorted(tied.values(), key=lambda units: -sum(each.best_lines for each in units))
        files.sort(key=lambda units: -max(each.tie_break for each in units))
        turns = [(turn, each) for units in files for turn, each in enumerate(units)]
        return [each for _, each in sorted(turns, key=lambda pair: (-pair[1].score, pair[0]))]

    def _suspect(self, file: str, start: int, end: int, units: list[_Evidence]) -> Suspect:
        lines = [line for each in units for line in sorted(each.lines, key=lambda line: (-each.lines[line], line))]
        reasons = [mark.why for mark in sorted(units[0].marks, key=lambda mark: -mark.weight)]
        text = "".join(self._layouts[file].rows[start - 1 : end])
        why = "; ".join(reasons) or "nothing points here, but it is source"
        by_line = {line: each.score_at(line) for each in units for line in each.unit.lines}
        scores = tuple(by_line.get(line, 0) for line in range(start, end + 1))
        return Suspect(file, start, end, text, why, tuple(lines[:MAX_LISTED_LINES]), scores)
