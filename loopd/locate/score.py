"""This module weighs the signals, and turns the best units into suspects."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from loopd.languages.indentation import MAX_LINES
from loopd.locate.bundle import Suspect
from loopd.locate.document import TOKEN, Document, stem
from loopd.locate.index import UNLIKELY
from loopd.locate.signals import Evidence, Place, Signal

MAX_SUSPECTS = 30
MAX_UNITS = 80
MAX_HINTED_UNITS = 12
MAX_LISTED_LINES = 30
MAX_GAP_LINES = 8
GROWTH_CHARACTERS = 30_000  # past this, a weak unit that joined an early suspect would push better ones out of a prompt
NO_EVIDENCE = Evidence()


@dataclass(frozen=True)
class Signals:
    ran: Signal
    words: Signal
    routes: Signal
    references: Signal
    tracebacks: Signal
    recent: Signal
    hint: Signal
    start: Signal
    loaded: frozenset[str]

    def score(self, place: Place) -> float:
        """Give a unit's log odds. Coverage says what can be at fault, and the other signals choose."""
        document, unit = place
        ran, words, route, reference, traceback, recent, _, start = (each.strength for each in self._evidence(place))
        code = [line for line in range(unit.start, unit.end + 1) if line in document.code]
        lines = self.ran.get(place, NO_EVIDENCE).lines or dict.fromkeys(code, 1)
        logic = sum((value / (ran or 1)) ** 2 for line, value in lines.items() if line in document.logic)
        evidence = (
            2 * math.log(0.3 + words) + 1.4 * reference + 4.3 * math.log(0.2 + ran)
            if self.ran
            else 3 * math.log(0.3 + words) + 2 * reference + route + 0.8 * (unit.end in document.in_function)
        )
        return (
            evidence
            + 0.65 * math.log1p(logic)
            + 2.5 * traceback
            + 25 * start
            + max(9 - math.log1p(len(self.recent)), 2) * recent  # the smaller the change, the more it says
            - 0.25 * math.log(max(len(document.rows), MAX_LINES))  # a large file has more chances to match
            - self._unlikeliness(document)
        )

    def _unlikeliness(self, document: Document) -> float:
        if document.file in self.loaded and not document.file.endswith("package.json"):  # Node always opens that
            return 0
        return 2.5 if UNLIKELY.search(document.file) else 0 if document.is_code else 0.7

    def lines(self, place: Place) -> dict[int, float]:
        """Score each line that does something, from 0 to 1."""
        document, unit = place
        ran, words, _, reference, traceback, recent, hint, start = (each.lines for each in self._evidence(place))
        peak, ran = max(ran.values(), default=0), dict(ran)
        for line, value in list(ran.items()):
            # A branch that only the failure took puts its condition in doubt.
            if condition := document.condition_of(line):
                ran[condition] = max(ran.get(condition, 0), 0.9 * value)
        scores = {
            line: (0.15 + ran.get(line, 0) / peak if peak else 1)
            * (0.4 + 0.6 * words.get(line, 0) + 0.2 * reference.get(line, 0) + (line in document.logic))
            + 3 * traceback.get(line, 0)
            + 2 * recent.get(line, 0)
            + 4 * hint.get(line, 0)
            + 6 * start.get(line, 0)
            for line in range(unit.start, unit.end + 1)
            if line in document.code or line in start
        }
        top = max(scores.values(), default=1)
        return {line: score / top for line, score in scores.items()}

    def why(self, place: Place) -> str:
        ran, words, route, reference, traceback, recent, hint, start = self._evidence(place)
        reasons = [each.why for each in (hint, start if start.why else traceback, recent, ran, route) if each.why]
        if words.terms and (words.strength >= 0.25 or not reasons):
            quoted = ", ".join(_spelled(place, words.terms)[:3])
            reasons.append("shares words with the failure" + (f": {quoted}" if quoted else ""))
        if reference.why and (reference.strength >= 0.25 or not reasons):
            reasons.append(reference.why)
        return "; ".join(reasons) or "nothing points here, but it is source"

    @property
    def places(self) -> set[Place]:
        return {place for signal in self._all for place in signal}

    @property
    def _all(self) -> tuple[Signal, ...]:
        return self.ran, self.words, self.routes, self.references, self.tracebacks, self.recent, self.hint, self.start

    def _evidence(self, place: Place) -> list[Evidence]:
        return [signal.get(place, NO_EVIDENCE) for signal in self._all]


@dataclass
class _Chunk:
    document: Document
    start: int
    end: int
    why: str
    lines: dict[int, float] = field(default_factory=dict)

    @property
    def text(self) -> str:
        return "".join(self.document.rows[self.start - 1 : self.end])

    def take(self, place: Place, may_grow: bool) -> bool:
        """Grow over a neighbour, if it is near and there is room."""
        document, unit = place
        start, end = min(self.start, unit.start), max(self.end, unit.end)
        gap = max(unit.start - self.end, self.start - unit.end)
        if (gap > 0 and not may_grow) or gap > MAX_GAP_LINES or not document.fits(start, end):
            return False
        self.start, self.end = start, end
        return True


def choose(documents: Sequence[Document], signals: Signals) -> tuple[Suspect, ...]:
    odds = _odds(documents, signals)
    chunks: list[_Chunk] = []
    for place in sorted(odds, key=lambda place: -odds[place]):
        document, unit = place
        nearest = sorted(
            (chunk for chunk in chunks if chunk.document is document),
            key=lambda chunk: max(unit.start - chunk.end, chunk.start - unit.end),
        )
        may_grow = sum(len(chunk.text) for chunk in chunks) < GROWTH_CHARACTERS
        # Only the nearest may grow, or it would grow over another.
        chunk = nearest[0] if nearest and nearest[0].take(place, may_grow) else None
        if chunk is None:
            if len(chunks) == MAX_SUSPECTS:
                continue
            whole = document.fits(1, len(document.rows))
            start, end = (1, len(document.rows)) if whole else (unit.start, unit.end)
            chunks.append(chunk := _Chunk(document, start, end, signals.why(place)))
        chunk.lines.update({line: share * odds[place] ** 0.4 for line, share in signals.lines(place).items()})
    return tuple(
        Suspect(
            file=chunk.document.file,
            start_line=chunk.start,
            end_line=chunk.end,
            text=chunk.text,
            why=chunk.why,
            lines=tuple(sorted(chunk.lines, key=chunk.lines.__getitem__, reverse=True)[:MAX_LISTED_LINES]),
        )
        for chunk in chunks
    )


def _odds(documents: Sequence[Document], signals: Signals) -> dict[Place, float]:
    """Give the odds of the best units. One gains a little from good units beside it in its file."""
    spare = [(document, unit) for document in documents[:MAX_SUSPECTS] for unit in document.units[:MAX_UNITS]]
    places = signals.places.union(spare)
    # A unit of imports alone can break a start.
    readable = [place for place in places if _is_readable(place) or place in signals.start]
    scores = {place: signals.score(place) for place in readable or spare[:1]}

    def order(place: Place) -> tuple[float, str, int]:
        return -scores[place], place[0].file, place[1].start

    # A hint comes first, but one that names a long file leaves room for the rest.
    hinted = sorted(signals.hint.keys() & scores, key=lambda place: (-signals.hint[place].strength, order(place)))
    for place in hinted[:MAX_HINTED_UNITS]:
        scores[place] += 40 * signals.hint[place].strength
    best = sorted(scores, key=order)[:MAX_UNITS]
    odds = {place: math.exp(scores[place] - scores[best[0]]) for place in best}
    files = defaultdict(list)
    for (document, _), value in odds.items():
        files[document].append(value)
    return {place: value * (1 + 0.5 * sum(files[place[0]][1:4])) for place, value in odds.items()}


def _is_readable(place: Place) -> bool:
    """Tell whether a unit is neither minified nor only comments and imports."""
    document, unit = place
    has_code = any(line in document.code for line in range(unit.start, unit.end + 1))
    return has_code and document.fits(unit.start, unit.end)


def _spelled(place: Place, terms: Sequence[str]) -> list[str]:
    """Spell terms as names do. A piece of a string could be a piece of a secret, which redaction would not know."""
    document, unit = place
    names = [name for line in range(unit.start, unit.end + 1) for name in document.names_on(line)]
    spellings = {stem(token): token.lower() for token in TOKEN.findall(" ".join([document.file, *names]))}
    return [spellings[term] for term in terms if term in spellings]
