"""Hold the candidates of one search, and decide which to try next."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import sqrt

from loopd.fixers.search.candidates import Candidate, Replacement
from loopd.fixers.search.logic_edits import logic_edits, member_edits
from loopd.fixers.search.name_edits import NameEdits
from loopd.fixers.search.number_edits import number_edits
from loopd.fixers.search.observed import ObservedValues, observed_in
from loopd.fixers.search.safety import SafetyFilter
from loopd.languages import language_of, role_of
from loopd.languages.sites import Site, Span
from loopd.locate.bundle import Bundle, Suspect
from loopd.locate.sources import Sources

UNLISTED_LINE = 0.07  # the weight of a suspect's lines that it does not name
MAX_LINE_CHARS = 1000  # longer ones are generated code
NEVER_EDITED = ("binding", "call", "assignment", "import")


@dataclass(frozen=True)
class QueuedCandidate:
    file: str
    line: int
    weight: float  # of its place
    candidate: Candidate

    @property
    def spot(self) -> tuple[str, tuple[Span, ...]]:
        return self.file, tuple(span for span, _ in self.candidate.changes)


class CandidateQueue:
    def __init__(self, bundle: Bundle, sources: Sources) -> None:
        observed = observed_in(bundle)
        self.texts = {suspect.file: sources.text(suspect.file) or "" for suspect in bundle.suspects}
        self.waiting: dict[tuple[str, tuple[Replacement, ...]], QueuedCandidate] = {}
        # Each trial changes how promising its file, its line and its spot look.
        self.promise: dict[object, float] = defaultdict(lambda: 1)
        for file, text in self.texts.items():
            for entry in _SuspectFile(file, text, observed).entries(_line_weights(bundle.suspects, file)):
                key = entry.file, entry.candidate.changes
                self.waiting[key] = max(self.waiting.get(key, entry), entry, key=_odds)
        # The candidates of a line share its chance, so that a crowded line does not take the whole budget.
        crowds: dict[tuple[str, int], float] = defaultdict(lambda: 1)
        for entry in self.waiting.values():
            crowds[entry.file, entry.line] += entry.candidate.prior
        self.waiting = {k: replace(e, weight=e.weight / sqrt(crowds[e.file, e.line])) for k, e in self.waiting.items()}

    def take(self, beside: QueuedCandidate | None = None) -> QueuedCandidate | None:
        """Take the most promising candidate, or with `beside` the best of those that edit the same spot."""
        keys = [k for k, e in self.waiting.items() if not beside or e.spot == beside.spot]
        if not keys:
            return None
        key = max(keys, key=lambda k: self._promise(self.waiting[k]))
        return self.waiting.pop(key)

    def weigh(self, entry: QueuedCandidate, line: float, spot: float) -> None:
        self.promise[entry.file, entry.line] = min(4, self.promise[entry.file, entry.line] * line)
        self.promise[entry.file] *= min(1, line) ** 0.2
        self.promise[entry.spot] = min(2, self.promise[entry.spot] * spot)

    def _promise(self, entry: QueuedCandidate) -> float:
        return _odds(entry) * self.promise[entry.file] * self.promise[entry.file, entry.line] * self.promise[entry.spot]


class _SuspectFile:
    def __init__(self, file: str, text: str, observed: ObservedValues) -> None:
        self.file = file
        self.text = text
        self.observed = observed
        self.language = language_of(file)
        self.sites = self.language.sites(text)
        self.safety = SafetyFilter(text, self.sites)
        self.names = NameEdits(text, role_of(file) == "data", self.sites, observed, self.safety.allow_name)
        self.starts = [0, *(n + 1 for n, character in enumerate(text) if character == "\n"), len(text) + 1]

    def entries(self, weights: dict[int, float]) -> Iterator[QueuedCandidate]:
        for site in self.sites:
            line = bisect_right(self.starts, site.span.start)
            if (
                site.kind in NEVER_EDITED
                or line not in weights
                or self.starts[line] - self.starts[line - 1] > MAX_LINE_CHARS
            ):
                continue
            if self.safety.allow(site):
                for candidate in self._candidates(site):
                    lines = [bisect_right(self.starts, span.start) for span, _ in candidate.changes]
                    weight = max(weights.get(each, weights[line]) for each in lines)
                    yield QueuedCandidate(self.file, lines[0], weight, candidate)

    def _candidates(self, site: Site) -> Iterator[Candidate]:
        if site.kind == "number":
            yield from number_edits(self.text, site.span, self.observed)
        elif site.kind in ("collection", "tuple"):
            yield from member_edits(self.text, site, self.names.new_members(site))
        elif site.span.of(self.text) != "=" or site.kind != "operator" or self.names.overwrites(site):
            yield from logic_edits(self.text, self.language, site)
            yield from self.names.edits(site)


def _odds(entry: QueuedCandidate) -> float:
    return entry.weight * entry.candidate.prior


def _line_weights(suspects: tuple[Suspect, ...], file: str) -> dict[int, float]:
    weights: dict[int, float] = {}
    for rank, suspect in enumerate(suspects):
        if suspect.file == file:
            listed = {line: max(UNLISTED_LINE, 1 / (1 + n / 3)) for n, line in enumerate(suspect.lines)}
            for line in range(suspect.start_line, suspect.end_line + 1):
                weight = listed.get(line, UNLISTED_LINE if listed else 0.3) / (1 + rank / 2)
                weights[line] = max(weight, weights.get(line, 0))
    return weights
