"""Finds the code that is most likely at fault. docs/finding-faults.md explains the signals."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice

from loopd.locate.bundle import Suspect
from loopd.locate.rank import signals
from loopd.locate.rank.clues import MAX_TEXT, Clues, gather
from loopd.locate.rank.library import Library
from loopd.locate.rank.names import Names
from loopd.locate.rank.score import Signals, choose
from loopd.locate.rank.spectrum import Contrast, Spectrum
from loopd.locate.sources import Sources
from loopd.results import Results
from loopd.trace.coverage import Coverage

TOP_LINES = 3
RECENT_FILES = 100
GUESSED_FILES = 120


class Ranker:
    """Serves one state of the files, and keeps what it has read."""

    def __init__(self, sources: Sources) -> None:
        self._library = Library(sources)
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
        """Best first, and not overlapping.

        `failures` is one invariant or one group, `results` the whole run, `tests` the source of the failing
        invariants and their helpers, and `recent` the lines that changed since they held.
        """
        hint = hint[:MAX_TEXT]
        clues = gather(failures, results, tests, hint)
        contrast = self._contrast(failures, results, coverage)
        coverage = coverage if contrast else None
        hinted = self._files_in(hint)
        frames: dict[str, dict[int, float]] = {}
        for path, line, weight in clues.frames:
            if file := self._library.find(path):
                frames.setdefault(file, {}).setdefault(line, weight)

        documents = self._library.read(chain(hinted, frames, self._candidates(clues, contrast, recent, hint)))
        names = Names(documents, coverage)
        ran = signals.by_coverage(documents, contrast, names) if contrast else {}
        words = signals.by_words(documents, clues, ran)
        routes = signals.by_routes(documents, clues)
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
                leads=signals.by_leads(seeds, names, ran),
                tracebacks=signals.by_lines(documents, frames, "in the service's traceback"),
                recent=signals.by_lines(documents, changed, "changed since the invariant last held"),
                hint=signals.by_hint(documents, hint, hinted, names),
                loaded=coverage.loaded if coverage else frozenset(),
            ),
        )

    def _contrast(self, failures: Results, results: Results, coverage: Coverage | None) -> Contrast | None:
        """None unless these failures were seen to run some source."""
        if coverage is None:
            return None
        if self._spectrum is None or self._spectrum.coverage is not coverage:
            self._spectrum = Spectrum(coverage)
        contrast = Contrast(self._spectrum, failures, results)
        return contrast if contrast.files & self._library.sources.files else None

    def _files_in(self, hint: str) -> dict[str, int | None]:
        found: dict[str, int | None] = {}
        for path, line in re.findall(r"([^\s`'\",;:]+)(?::(\d{1,7}))?", hint):
            path = path.strip("()").rstrip(".?!")
            if "." in path or "/" in path:
                files = self._library.ending(path)[:5] or filter(None, [self._library.find(path)])
                found.update(dict.fromkeys(files, int(line) if line else None))
        return found

    def _candidates(
        self, clues: Clues, contrast: Contrast | None, recent: Mapping[str, frozenset[int]], hint: str
    ) -> Iterator[str]:
        """Files, in the order in which they deserve to be read."""
        likely = self._library.likely(clues, search=not contrast or bool(hint))
        if not contrast:
            yield from sorted(recent)[:RECENT_FILES]
            yield from islice(likely, None if self._library.is_small else GUESSED_FILES)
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
    """Whether two failures point at the same place. A small file is one suspect, so its lines must agree too."""
    if not a or not b or a[0].file != b[0].file:
        return False
    ours, theirs = (each[0].lines[:TOP_LINES] or (each[0].start_line,) for each in (a, b))
    return ours[0] in theirs and theirs[0] in ours
