"""Rank the code that is most likely at fault."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import chain, filterfalse

from loopd.languages import role_of
from loopd.languages.indentation import Layout
from loopd.languages.language import lines_of
from loopd.locate import tracebacks, words
from loopd.locate.bundle import Suspect
from loopd.locate.scope import Scope
from loopd.locate.scores import Mark, Scores
from loopd.locate.sources import Sources
from loopd.locate.spectrum import Contrast, Spectrum
from loopd.results import START, Result, Results
from loopd.trace.coverage import Coverage

# The most that each kind of evidence adds to a unit's score. The spectrum adds up to 1.
# These only set an order of precedence, and were not fitted.
HINT = 10
START_ERROR = 5
TRACEBACK = 1
CHANGE = 1
WORDS = 0.5
WEAK = 0.001  # words or a change, in code that a traced failure did not run

MAX_FILES = 400
MAX_CHARS = 1_500_000
MAX_CHANGED_FILES = 100
TOP_LINES = 3

Layouts = Mapping[str, Layout]
Lines = Mapping[str, frozenset[int]]


class Ranker:
    """Ranks one version of the files, and keeps those that it has read."""

    def __init__(self, sources: Sources, folder: str = ".", coverage: Coverage | None = None) -> None:
        self._sources = sources
        self._folder = folder  # the project's, from the repo's root
        self._spectrum = Spectrum(coverage or Coverage())
        self._search = words.FileSearch(sources)
        self._layout = lru_cache(2 * MAX_FILES)(lambda file: Layout(lines_of(sources.text(file) or ""), role_of(file)))

    def suspects(
        self, failures: Results, results: Results, tests: str, changed: Lines, hint: str
    ) -> tuple[Suspect, ...]:
        """Rank the suspects, best first and not overlapping.

        `failures` is one invariant or one group, `results` the whole pass, `tests` the source of the failing
        invariants and their helpers, and `changed` the lines that changed since they held.
        """
        contrast: Contrast | None = Contrast(self._spectrum, failures, results)
        if contrast and contrast.files.isdisjoint(self._sources.files):
            contrast = None
        weights = words.failure_words(failures, results, tests, hint)
        hinted = list(self._places_in_hint(hint))
        start_errors = [mark for failure in failures if failure.id == START for mark in self._start_errors(failure)]
        frames = [mark for failure in failures if failure.id != START for mark in self._frames(failure)]

        searched = self._files_by_words(weights) if hint or not contrast else ()
        candidates = chain((mark.file for mark in frames), self._files_involved(contrast, changed), searched)
        own = filterfalse(Scope(self._folder, changed=changed).is_foreign, candidates)
        layouts = self._read(chain((mark.file for mark in (*hinted, *start_errors)), own))

        scores = Scores(layouts)
        ran = list(_lines_run(layouts, contrast))
        matches = [Mark(*each, "shares words with the failure") for each in words.matching_lines(layouts, weights)]
        scores.add(ran)
        scores.add(_changed_lines(layouts, changed, contrast))
        scores.add(_where_nothing_ran(layouts, matches, ran, WEAK if contrast else WORDS))
        scores.break_ties(matches)
        scores.add(start_errors + frames)
        scores.add(_hinted_names(layouts, hint))
        scores.add(hinted)
        return scores.suspects()

    def _frames(self, failure: Result) -> Iterator[Mark]:
        return self._marks(tracebacks.service_frames(failure), TRACEBACK, "in the service's traceback")

    def _start_errors(self, failure: Result) -> Iterator[Mark]:
        places = tracebacks.start_errors(failure.log or failure.message)
        return self._marks(places, START_ERROR, "named in the log of the broken start")

    def _marks(self, places: Iterable[tracebacks.NamedLine], weight: float, why: str) -> Iterator[Mark]:
        for place in places:
            yield from (Mark(file, place.line, weight * place.weight, why) for file in self._find(place.path)[:1])

    def _places_in_hint(self, hint: str) -> Iterator[Mark]:
        for word, line in re.findall(r"([^\s`'\",;:]+)(?::(\d{1,7}))?", hint):
            path = word.strip("()").rstrip(".?!")
            for file in self._find(path)[:5] if "." in path or "/" in path else ():
                yield Mark(file, int(line or 0), HINT if line else HINT / 2, "named in the hint")

    def _find(self, path: str) -> list[str]:
        """Find the files that a path may mean. It may be from another folder or machine, or be only the end of one."""
        namesakes = self._by_name.get(path.rpartition("/")[2], [])
        tails = [file for file in reversed(namesakes) if f"/{path}".endswith(f"/{file}")]
        return tails[:1] + [file for file in namesakes if file.endswith(f"/{path}")]

    def _files_involved(self, contrast: Contrast | None, changed: Lines) -> Iterator[str]:
        """List the files that changed, ran or were loaded, in the order in which they are worth reading."""
        loaded = self._spectrum.coverage.loaded
        yield from sorted(changed, key=lambda file: (file not in loaded, file))[:MAX_CHANGED_FILES]
        if contrast:
            yield from contrast.files_by_suspicion()
            yield from sorted(loaded)

    def _files_by_words(self, weights: words.Weights) -> Iterator[str]:
        """List all files. If they are too many to read, those with the failure's words come first."""
        files = self._sources.files
        if len(files) > MAX_FILES or sum(len(self._sources.text(file) or "") for file in files) > MAX_CHARS:
            yield from self._search.files_with(weights)
        yield from sorted(files, key=lambda file: (role_of(file) != "code", file.count("/"), file))

    def _read(self, files: Iterable[str]) -> Layouts:
        """Read the first of these files, as far as the limits allow."""
        layouts, chars = {}, 0
        for file in files:
            if file not in layouts and (layout := self._layout(file)).units:
                layouts[file] = layout
                chars += sum(map(len, layout.rows))
                if chars >= MAX_CHARS or len(layouts) >= MAX_FILES:
                    break
        return layouts

    @cached_property
    def _by_name(self) -> Mapping[str, list[str]]:
        found = defaultdict(list)
        for file in sorted(self._sources.files, key=lambda file: (file.count("/"), file)):
            found[file.rpartition("/")[2]].append(file)
        return found


def _lines_run(layouts: Layouts, contrast: Contrast | None) -> Iterator[Mark]:
    if not contrast:
        return
    for file, layout in layouts.items():
        for line, runners in contrast.ran(file).items():
            # A module's top level runs in whichever invariant happens to import it first.
            if line in layout.in_function and line in layout.code:
                yield Mark(file, line, contrast.suspicion(runners), f"run by {contrast.describe(runners)}")


def _changed_lines(layouts: Layouts, changed: Lines, contrast: Contrast | None) -> Iterator[Mark]:
    """Mark the changed lines. Those in a function that did not run, or a file that was not loaded, count for little."""
    for file in sorted(changed.keys() & layouts.keys()):
        layout, ran = layouts[file], contrast.ran(file) if contrast else {}
        for line in changed[file] & layout.unit_at.keys():
            body = layout.in_function.intersection(layout.unit_at[line].lines)
            is_used = not contrast or (not body.isdisjoint(ran) if body else file in contrast.spectrum.coverage.loaded)
            yield Mark(file, line, CHANGE if is_used else WEAK, "changed since the invariant last held")


def _hinted_names(layouts: Layouts, hint: str) -> Iterator[Mark]:
    """Mark the definitions of names that the hint writes as code. A plain word may be a function's name by chance."""
    found = re.findall(r"(`?)([A-Za-z_$][\w$]*)(\(?)", hint)
    names = {name for tick, name, call in found if tick or call or len(found) == 1 or re.search(r"_|.[A-Z]", name)}
    for file, layout in layouts.items() if names else ():
        values = [(name, at.start) for name in sorted(names) for at in layout.bindings.get(name, ())]
        functions = [(name, first) for name, first, _ in layout.functions if name in names]
        for name, line in functions + [(name, line) for name, line in values if line not in layout.in_function]:
            yield Mark(file, line, HINT, f"the hint names {name}")


def _where_nothing_ran(layouts: Layouts, marks: Iterable[Mark], ran: Iterable[Mark], weight: float) -> Iterator[Mark]:
    """Weigh the marks in the units that a trace does not cover, and drop the others."""
    covered = {layouts[mark.file].unit_at[mark.line] for mark in ran}
    for mark in marks:
        if layouts[mark.file].unit_at[mark.line] not in covered:
            yield mark._replace(weight=mark.weight * weight)


def share_cause(a: Sequence[Suspect], b: Sequence[Suspect]) -> bool:
    """Tell whether two failures point at the same place. A small file is one suspect, so its lines must agree too."""
    if not a or not b or a[0].file != b[0].file:
        return False
    ours, theirs = (each[0].lines[:TOP_LINES] or (each[0].start_line,) for each in (a, b))
    return ours[0] in theirs and theirs[0] in ours
