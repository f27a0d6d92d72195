"""This module weighs the signals, and turns the best units into suspects."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from loopd.languages.indentation import MAX_LINES
from loopd.locate.bundle import Suspect
from loopd.locate.document import TOKEN, Document, stem
from loopd.locate.index import UNLIKELY
from loopd.locate.signals import Evidence, Place, Signal

MAX_SUSPECTS = 30
MAX_UNITS = 80
MAX_HINTED_UNITS = 12
MAX_LISTED_LINES = 30
FILE_SHARE = 0.5  # of the odds of a file's other units, which its best one gains
NO_EVIDENCE = Evidence()


@dataclass(frozen=True)
class Signals:
    ran: Signal
    words: Signal
    routes: Signal
    references: Signal
    tracebacks: Signal
    exceptions: Signal
    recent: Signal
    hint: Signal
    start: Signal
    loaded: frozenset[str]

    def score(self, place: Place) -> float:
        """Give a unit's log odds. Coverage says what can be at fault, and the other signals choose."""
        document, unit = place
        ran, words, route, reference, traceback, error, recent, _, start = (e.strength for e in self._evidence(place))
        code = [line for line in range(unit.start, unit.end + 1) if line in document.code]
        lines = self.ran.get(place, NO_EVIDENCE).lines or dict.fromkeys(code, 1)
        logic = sum((value / (ran or 1)) ** 2 for line, value in lines.items() if line in document.logic)
        if self.ran:
            evidence = 5 * math.log(0.2 + ran) + 2 * math.log(0.3 + words) + 3.5 * error
        else:
            size = math.log(max(len(document.rows), MAX_LINES))  # a large file has more chances to match
            evidence = 3 * math.log(0.3 + words) + route + 0.8 * (unit.end in document.in_function) - 0.25 * size
        return (
            evidence
            + 2 * reference
            + 0.7 * math.log1p(logic)
            + 2.25 * traceback
            + 25 * start
            + max(10 - math.log1p(len(self.recent)), 2) * recent  # the smaller the change, the more it says
            - self._unlikeliness(document)
        )

    def _unlikeliness(self, document: Document) -> float:
        if document.file in self.loaded and not document.file.endswith("package.json"):  # Node always opens that
            return 0
        return 2.5 if UNLIKELY.search(document.file) else 0 if document.is_code else 0.7

    def lines(self, place: Place) -> dict[int, float]:
        """Score each line that does something, from 0 to 1."""
        document, unit = place
        ran, words, _, reference, traceback, error, recent, hint, start = (e.lines for e in self._evidence(place))
        peak, ran = max(ran.values(), default=0), dict(ran)
        for line, value in list(ran.items()):
            # A branch that only the failure took puts its condition in doubt.
            if condition := document.condition_of(line):
                ran[condition] = max(ran.get(condition, 0), 0.9 * value)
        scores = {
            line: (0.15 + ran.get(line, 0) / peak if peak else 1)
            * (0.4 + 0.6 * words.get(line, 0) + 0.2 * reference.get(line, 0) + (line in document.logic))
            + 3 * max(traceback.get(line, 0), error.get(line, 0))
            + 2 * recent.get(line, 0)
            + 4 * hint.get(line, 0)
            + 6 * start.get(line, 0)
            for line in range(unit.start, unit.end + 1)
            if line in document.code or line in start
        }
        top = max(scores.values(), default=1)
        return {line: score / top for line, score in scores.items()}

    def why(self, place: Place) -> str:
        ran, words, route, reference, traceback, error, recent, hint, start = self._evidence(place)
        crash = start if start.why else traceback if traceback.why else error
        reasons = [each.why for each in (hint, crash, recent, ran, route) if each.why]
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
        return (
            self.ran,
            self.words,
            self.routes,
            self.references,
            self.tracebacks,
            self.exceptions,
            self.recent,
            self.hint,
            self.start,
        )

    def _evidence(self, place: Place) -> list[Evidence]:
        return [signal.get(place, NO_EVIDENCE) for signal in self._all]


def choose(documents: Sequence[Document], signals: Signals) -> tuple[Suspect, ...]:
    """Make a suspect of each of the best units. A small file is one suspect."""
    odds = _odds(documents, signals)
    spans: dict[tuple[Document, int, int], list[Place]] = defaultdict(list)
    for document, unit in sorted(odds, key=lambda place: -odds[place]):
        start, end = (1, len(document.rows)) if document.fits(1, len(document.rows)) else (unit.start, unit.end)
        spans[document, start, end].append((document, unit))
    best = max(odds.values(), default=1)
    suspects = []
    for (document, start, end), places in islice(spans.items(), MAX_SUSPECTS):
        lines = {line: share * odds[each] ** 0.4 for each in places for line, share in signals.lines(each).items()}
        suspects.append(
            Suspect(
                file=document.file,
                start_line=start,
                end_line=end,
                text="".join(document.rows[start - 1 : end]),
                why=signals.why(places[0]),
                lines=tuple(sorted(lines, key=lines.__getitem__, reverse=True)[:MAX_LISTED_LINES]),
                score=odds[places[0]] / best,
            )
        )
    return tuple(suspects)


def _odds(documents: Sequence[Document], signals: Signals) -> dict[Place, float]:
    """Give the odds of the best units. They gain from good units beside them in their file."""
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
    gains = {document: 1 + FILE_SHARE * sum(others) / top for document, (top, *others) in files.items()}
    return {place: value * gains[place[0]] for place, value in odds.items()}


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
