"""Match a failure to code by the words that they share, for code that has no trace."""

import math
import os
import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property, lru_cache
from urllib.parse import unquote

from loopd.languages import role_of
from loopd.languages.indentation import Layout
from loopd.locate.sources import Sources
from loopd.repo.git import Git
from loopd.results import Results

MAX_TEXT_CHARS = 2000
MAX_FAILURES = 12
STEM_LETTERS = 6
# Docs and data use a failure's words more freely than code does, and are less often at fault.
SHARE_BY_ROLE = {"code": 1, "other": 0.5, "data": 0.5, "text": 0.5, "prose": 0.1}
LENGTH_OFFSET_LINES = 45  # a long unit matches more words by chance; this keeps the penalty mild
SAMPLE_FILES = 200
GREP_WORDS = 16
GREP_SECONDS = 8.0  # for all the searches of one version of the code
_TOKEN = re.compile(r"[A-Z]{2,}(?![a-z])|[A-Z]?[a-z]{2,}|\d+\.\d+|\d{2,}|[^\W\d_a-zA-Z]+")
_ORIGIN = re.compile(r"^https?://[^/]*")
_SUFFIX = re.compile(r"(?<=...)(?:ies|ied|ing|ed|es|(?<![su])s|e|y)$")

Weights = Mapping[str, float]


@lru_cache(maxsize=50_000)
def _stem(token: str) -> str:
    return token.rstrip("0") if "." in token else _SUFFIX.sub("", token.lower())[:STEM_LETTERS]


@lru_cache(maxsize=50_000)  # every failure asks about the same lines
def words_in(text: str) -> frozenset[str]:
    """Give the stems of a text's words and numbers, so that `X-Total-Count`, `totalCount` and "total counts" match."""
    return frozenset(map(_stem, _TOKEN.findall(text)))


def failure_words(failures: Results, tests: str, hint: str) -> Weights:
    """Weigh the words of the failures. Each text has the same say, so a long one cannot outvote a short one."""
    texts = [tests, hint]
    for failure in failures[:MAX_FAILURES]:
        texts += [failure.id.rpartition("::")[2], failure.message]
        for last in failure.exchanges[-1:]:
            texts += [unquote(_ORIGIN.sub("", last.url)), last.response_body]
    weights: dict[str, float] = defaultdict(float)
    for text in texts:
        words = words_in(text[:MAX_TEXT_CHARS])
        for word in words:
            weights[word] += 1 / math.sqrt(len(words))
    return weights


def matching_lines(layouts: Mapping[str, Layout], weights: Weights) -> Iterator[tuple[str, int, float]]:
    """Score each unit from 0 to 1 by the words that it shares, rare ones most. Its best line gets that score."""
    units = {
        (file, unit): {line: weights.keys() & words_in(layout.rows[line - 1]) for line in unit.lines}
        for file, layout in layouts.items()
        for unit in layout.units
    }
    shared = {place: set[str]().union(*lines.values()) for place, lines in units.items()}
    holders = Counter(word for words in shared.values() for word in words)

    def worth(words: set[str]) -> float:
        return math.fsum(weights[word] * math.log(1 + len(units) / holders[word]) for word in words)

    scores = {
        (file, unit): worth(words) * SHARE_BY_ROLE[role_of(file)] / (len(unit.lines) + LENGTH_OFFSET_LINES)
        for (file, unit), words in shared.items()
        if words
    }
    best = max(scores.values(), default=1)
    for (file, unit), score in scores.items():
        lines = {line: worth(words) for line, words in units[file, unit].items() if words}
        top = max(lines.values())
        yield from ((file, line, score / best * value / top) for line, value in lines.items())


class FileSearch:
    """Finds the files worth reading in a repo that is too large to read whole."""

    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._holders: dict[str, set[str]] = {}
        self._seconds_left = GREP_SECONDS

    def files_with(self, weights: Weights) -> list[str]:
        """List the files that hold the weightiest of these words, the best match first."""
        usable = [word for word in weights if word.isalpha() and word not in self._common_words]
        words = sorted(usable, key=lambda word: (-weights[word], word))[:GREP_WORDS]
        if (new := [word for word in words if word not in self._holders]) and self._seconds_left > 0:
            self._grep(new)
        scores: dict[str, float] = defaultdict(float)
        for word in words:
            for file in self._holders.get(word, ()):
                scores[file] += weights[word] * math.log(1 + len(self._sources.files) / len(self._holders[word]))
        return sorted(scores, key=lambda file: (role_of(file) != "code", -scores[file], file))

    @cached_property
    def _common_words(self) -> set[str]:
        """Find the words that over a tenth of a sample of the files hold. Searching for them would tell nothing."""
        files = sorted(self._sources.files)
        sample = files[:: max(1, len(files) // SAMPLE_FILES)]
        counts = Counter(
            word for file in sample for word in words_in((self._sources.text(file) or "")[:MAX_TEXT_CHARS])
        )
        return {word for word, count in counts.items() if count > len(sample) / 10}

    def _grep(self, words: list[str]) -> None:
        options = ["-I", "-i", "-o", "-z", "--no-color", "--no-line-number", "--no-column", "--no-full-name"]
        began = time.monotonic()
        found = Git(self._sources.root).attempt("grep", *options, "-E", "|".join(words), seconds=self._seconds_left)
        self._seconds_left -= time.monotonic() - began
        self._holders.update({word: set() for word in words})
        for record in set(found.stdout.split(b"\n")):
            file, _, word = os.fsdecode(record).partition("\0")
            if file in self._sources.files and word.lower() in self._holders:
                self._holders[word.lower()].add(file)
