"""Weighs the signals, and turns the best units into suspects."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from loopd.evidence.rank.document import STRING, Document
from loopd.evidence.rank.spectrum import W
from loopd.evidence.rank.library import UNLIKELY
from loopd.evidence.rank.outline import MAX_CHARACTERS
from loopd.evidence.rank.signals import Mark, Marks, Place
from loopd.evidence.values import Suspect

MAX_SUSPECTS = 25
MAX_UNITS = 80
MAX_LISTED_LINES = 30
MAX_GAP_LINES = 12
NO_MARK = Mark()
# Where a silent fault can live: a decision, a sum or a number.
LOGIC = re.compile(
    r"\b(if|elif|while|not|and|or|min|max)\b|[=!<>]=| [-+*/%<>?&|^] |&&|\|\||[-+*/]=|\b\d|\b([Tt]rue|[Ff]alse)\b"
)


@dataclass(frozen=True)
class Signals:
    ran: Marks
    words: Marks
    routes: Marks
    leads: Marks
    tracebacks: Marks
    recent: Marks
    hint: Marks
    loaded: frozenset[str]

    def score(self, place: Place) -> float:
        """Coverage says what can be at fault. The rest chooses among that."""
        document, unit = place
        ran, words, route, lead, traceback, recent, hint = (each.strength for each in self._marks(place))
        lines = self.ran.get(place, NO_MARK).lines or {
            n: 1 for n in range(unit.start, unit.end + 1) if n in document.code
        }
        peak = max(lines.values(), default=1)
        mass = sum((value / peak) ** 2 for value in lines.values())
        logic = sum((value / peak) ** 2 for line, value in lines.items() if _has_logic(document, line))
        fit = W["base"] + W["words"] * words ** W["wpow"] + W["route"] * route + W["lead"] * lead
        fit *= 1 + W["logic"] * math.log1p(logic) + W["mass"] * math.log1p(mass)
        reach = W["floor"] + ran ** W["power"] if self.ran else 1
        prior = 1 if document.file in self.loaded and not document.file.endswith("package.json") else _prior(document)
        if all(len(document.rows[line - 1]) > MAX_CHARACTERS for line in lines):
            prior /= 100  # generated, or nothing but comments
        return (
            prior * reach * fit * (1 + 3 * recent) * (1 + W["tb"] * traceback) + 0.5 * (recent + traceback) + 40 * hint
        )

    def lines(self, place: Place) -> dict[int, float]:
        """Each line that does something, from 0 to 1."""
        document, unit = place
        ran, words, _, lead, traceback, recent, hint = (each.lines for each in self._marks(place))
        peak = max(ran.values(), default=0)
        scores = {
            line: (0.15 + ran.get(line, 0) / peak if peak else 1)
            * (
                0.4
                + W["lwords"] * words.get(line, 0)
                + 0.2 * lead.get(line, 0)
                + W["llogic"] * _has_logic(document, line)
            )
            + 3 * traceback.get(line, 0)
            + 2 * recent.get(line, 0)
            + 4 * hint.get(line, 0)
            for line in range(unit.start, unit.end + 1)
            if line in document.code
        }
        top = max(scores.values(), default=1)
        return {line: score / top for line, score in scores.items()}

    def why(self, place: Place) -> str:
        ran, words, route, lead, traceback, recent, hint = self._marks(place)
        reasons = [each.why for each in (hint, traceback, recent, ran, route) if each.why]
        reasons += [each.why for each in (words, lead) if each.why and (each.strength >= 0.25 or not reasons)]
        return "; ".join(reasons) or "nothing points here, but it is source"

    def _marks(self, place: Place) -> list[Mark]:
        signals = (self.ran, self.words, self.routes, self.leads, self.tracebacks, self.recent, self.hint)
        return [signal.get(place, NO_MARK) for signal in signals]


@dataclass
class _Chunk:
    document: Document
    start: int
    end: int
    why: str
    lines: dict[int, float] = field(default_factory=dict)

    def take(self, place: Place) -> bool:
        """Grows over a neighbour, if it is near and there is room."""
        document, unit = place
        start, end = min(self.start, unit.start), max(self.end, unit.end)
        gap = max(unit.start - self.end, self.start - unit.end)
        if document is not self.document or gap > MAX_GAP_LINES or not document.outline.fits(start, end):
            return False
        self.start, self.end = start, end
        return True


def choose(documents: Sequence[Document], signals: Signals) -> tuple[Suspect, ...]:
    marked = {place for marks in vars(signals).values() if isinstance(marks, dict) for place in marks}
    spare = [(document, unit) for document in documents[:MAX_SUSPECTS] for unit in document.outline.units[:MAX_UNITS]]
    scores = {place: signals.score(place) for place in marked.union(spare)}
    chunks: list[_Chunk] = []
    for place in sorted(scores, key=lambda place: (-scores[place], place[0].file, place[1].start))[:MAX_UNITS]:
        document, unit = place
        nearest = sorted(
            (chunk for chunk in chunks if chunk.document is document),
            key=lambda chunk: max(unit.start - chunk.end, chunk.start - unit.end),
        )
        # Only the nearest may grow, or it would grow over another.
        chunk = nearest[0] if nearest and nearest[0].take(place) else None
        if chunk is None:
            if len(chunks) == MAX_SUSPECTS:
                continue
            whole = document.outline.fits(1, len(document.rows))
            start, end = (1, len(document.rows)) if whole else (unit.start, unit.end)
            chunks.append(chunk := _Chunk(document, start, end, signals.why(place)))
        chunk.lines.update({line: share * scores[place] for line, share in signals.lines(place).items()})
    return tuple(
        Suspect(
            file=chunk.document.file,
            start_line=chunk.start,
            end_line=chunk.end,
            text="".join(chunk.document.rows[chunk.start - 1 : chunk.end]),
            why=chunk.why,
            lines=tuple(sorted(chunk.lines, key=chunk.lines.__getitem__, reverse=True)[:MAX_LISTED_LINES]),
        )
        for chunk in chunks
    )


def _has_logic(document: Document, line: int) -> bool:
    return not document.is_text and bool(LOGIC.search(STRING.sub("", document.code.get(line, ""))))


def _prior(document: Document) -> float:
    return 0.2 if UNLIKELY.search(document.file) else 1 if document.is_code else 0.6
