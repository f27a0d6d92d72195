"""The ranker finds the code that is most likely at fault. docs/finding-faults.md explains the signals."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, filterfalse, islice

from loopd.locate import signals
from loopd.locate.bundle import Suspect
from loopd.locate.definitions import Definitions
from loopd.locate.index import SourceIndex
from loopd.locate.query import MAX_TEXT, Query, query_for, start_errors
from loopd.locate.scope import Scope
from loopd.locate.score import Signals, choose
from loopd.locate.sources import Sources
from loopd.locate.spectrum import Contrast, Spectrum
from loopd.results import START, Results
from loopd.trace.coverage import Coverage

TOP_LINES = 3
RECENT_FILES = 100
GUESSED_FILES = 120


class Ranker:
    """A ranker serves one state of the files, and keeps what it has read."""

    def __init__(self, sources: Sources, folder: str = ".") -> None:
        self._folder = folder  # the project's, from the repo's root
        self._index = SourceIndex(sources)
        self._spectrum: Spectrum | None = None

    def suspects(
        self,
        failures: Results,
        results: Results,
        tests: str,
        coverage: Coverage | None,
        recent: Mapping[str, frozenset[int]],
        hint: str,
    ) -> tuple[Suspect, ...]:
        """Rank the suspects, best first and not overlapping.

        `failures` is one invariant or one group, `results` the whole run, `tests` the source of the failing
        invariants and their helpers, and `recent` the lines that changed since they held.
        """
        hint = hint[:MAX_TEXT]
        query = query_for(failures, results, tests, hint)
        contrast = self._contrast(failures, results, coverage)
        coverage = coverage if contrast else None
        hinted = self._files_in(hint)
        frames = self._by_file(query.frames)
        logs = (failure.log or failure.message for failure in failures if failure.id == START)
        blamed = self._by_file(place for log in logs for place in start_errors(log))

        candidates = chain(frames, self._candidates(query, contrast, recent, hint))
        own = filterfalse(Scope(self._folder, changed=recent).is_foreign, candidates)
        documents = self._index.read(chain(hinted, blamed, own))
        definitions = Definitions(documents, coverage)
        ran = signals.by_coverage(documents, contrast, definitions) if contrast else {}
        words = signals.by_words(documents, query, ran)
        routes = signals.by_routes(documents, query)
        seeds = {
            place: each.strength
            for place, each in sorted(chain(words.items(), routes.items()), key=lambda item: item[1].strength)
            if place[0].is_code and (not ran or place in ran)
        }
        changed = {file: dict.fromkeys(lines, 1.0) for file, lines in recent.items()}
        return choose(
            documents,
            Signals(
                ran=ran,
                words=words,
                routes=routes,
                references=signals.by_references(seeds, definitions, ran),
                tracebacks=signals.by_lines(documents, frames, "in the service's traceback"),
                exceptions=signals.by_exceptions(documents, failures, results, coverage) if coverage else {},
                recent=signals.by_lines(documents, changed, "changed since the invariant last held"),
                hint=signals.by_hint(documents, hint, hinted, definitions),
                start=signals.by_start_errors(documents, blamed),
                loaded=coverage.loaded if coverage else frozenset(),
            ),
        )

    def _by_file(self, places: Iterable[tuple[str, int, float]]) -> dict[str, dict[int, float]]:
        found: dict[str, dict[int, float]] = {}
        for path, line, weight in places:
            if file := self._index.find(path):
                found.setdefault(file, {}).setdefault(line, weight)
        return found

    def _contrast(self, failures: Results, results: Results, coverage: Coverage | None) -> Contrast | None:
        """Set these failures against the passes, or give None unless they were seen to run some source."""
        if coverage is None:
            return None
        if self._spectrum is None or self._spectrum.coverage is not coverage:
            self._spectrum = Spectrum(coverage)
        contrast = Contrast(self._spectrum, failures, results)
        return contrast if contrast.files & self._index.sources.files else None

    def _files_in(self, hint: str) -> dict[str, int | None]:
        found: dict[str, int | None] = {}
        for path, line in re.findall(r"([^\s`'\",;:]+)(?::(\d{1,7}))?", hint):
            path = path.strip("()").rstrip(".?!")
            if "." in path or "/" in path:
                files = self._index.ending(path)[:5] or filter(None, [self._index.find(path)])
                found.update(dict.fromkeys(files, int(line) if line else None))
        return found

    def _candidates(
        self, query: Query, contrast: Contrast | None, recent: Mapping[str, frozenset[int]], hint: str
    ) -> Iterator[str]:
        """List files in the order in which they deserve to be read."""
        likely = self._index.likely(query, search=not contrast or bool(hint))
        if not contrast:
            yield from sorted(recent)[:RECENT_FILES]
            yield from islice(likely, None if self._index.is_small else GUESSED_FILES)
            return

        def suspicion(file: str) -> tuple[float, str]:
            return -max(map(contrast.suspicion, set(contrast.ran(file).values())), default=0), file

        loaded = contrast.spectrum.coverage.loaded
        yield from sorted(recent.keys() & loaded, key=suspicion)[:RECENT_FILES]
        yield from sorted(contrast.files, key=suspicion)
        yield from sorted(recent)[:RECENT_FILES]
        guessed = list(islice(likely, GUESSED_FILES))
        yield from (file for file in guessed if file in loaded)
        yield from sorted(loaded, key=lambda file: (file.count("/"), file))
        yield from guessed


def share_cause(a: Sequence[Suspect], b: Sequence[Suspect]) -> bool:
    """Tell whether two failures point at the same place. A small file is one suspect, so its lines must agree too."""
    if not a or not b or a[0].file != b[0].file:
        return False
    ours, theirs = (each[0].lines[:TOP_LINES] or (each[0].start_line,) for each in (a, b))
    return ours[0] in theirs and theirs[0] in ours
