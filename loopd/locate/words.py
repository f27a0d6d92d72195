"""Match a failure to code by the words that they share, for code that has no trace."""

import math
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property, lru_cache
from pathlib import PurePosixPath
from urllib.parse import unquote

from loopd.languages import role_of
from loopd.languages.indentation import Layout, Unit
from loopd.locate.sources import Sources
from loopd.repo.git import Git, GitFailed
from loopd.results import Result, Results
from loopd.text import last_lines

MAX_TEXT_CHARS = 2000
MAX_FAILURES = 12
MAX_PASSES = 40
STEM_LETTERS = 6
# Docs and data use a failure's words more freely than code does, and are less often at fault.
SHARE_BY_ROLE = {"code": 1, "other": 0.5, "data": 0.5, "text": 0.5, "prose": 0.1}
BODY_SHARE = 0.5  # a body is mostly sample data
USUAL_DISCOUNT = 3  # a word that every passing invariant uses counts for about a quarter
NAME_SHARE = 0.5  # what a word gains by being in the name of the function or its file
TYPICAL_LINES = 20
SAMPLE_FILES = 200
GREP_WORDS = 16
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


def failure_words(failures: Results, results: Results, tests: str, hint: str) -> Weights:
    """Weigh the words of the failures. A long text cannot outvote a short one, and what passes say too counts less."""
    texts = [(tests, 1.0), (hint, 1.0)]
    for failure in failures[:MAX_FAILURES]:
        texts += [(failure.message, 1), *_name_and_last_call(failure)]
    weights: dict[str, float] = defaultdict(float)
    for text, share in texts:
        words = words_in(text[:MAX_TEXT_CHARS])
        for word in words:
            weights[word] += share / math.sqrt(len(words))
    passes = [_name_and_last_call(result) for result in results if result.verdict == "passed"][:MAX_PASSES]
    usual = Counter(word for said in passes for word in words_in(" ".join(text[:MAX_TEXT_CHARS] for text, _ in said)))
    return {word: weight / (1 + USUAL_DISCOUNT * usual[word] / (len(passes) + 2)) for word, weight in weights.items()}


def _name_and_last_call(result: Result) -> list[tuple[str, float]]:
    texts = [(result.id.rpartition("::")[2], 1.0)]
    for last in result.exchanges[-1:]:
        texts += [(f"{last.method} {unquote(_ORIGIN.sub('', last.url))}", 1)]
        texts += [(last.request_body, BODY_SHARE), (last.response_body, BODY_SHARE)]
    return texts


def matching_lines(layouts: Mapping[str, Layout], weights: Weights) -> Iterator[tuple[str, int, float]]:
    """Score each unit from 0 to 1 by the words that it shares, as BM25 does. Its best line gets that score."""
    units = {
        (file, unit): {line: weights.keys() & words_in(layout.rows[line - 1]) for line in unit.lines}
        for file, layout in layouts.items()
        for unit in layout.units
    }
    shared = {place: Counter(word for words in lines.values() for word in words) for place, lines in units.items()}
    holders = Counter(word for words in shared.values() for word in words)
    worth = {word: weights[word] * math.log(1 + len(units) / count) for word, count in holders.items()}

    def score_of(file: str, unit: Unit, counts: Counter[str]) -> float:
        length = 0.7 + 0.3 * len(unit.lines) / TYPICAL_LINES  # a long unit matches more words by chance
        named = words_in(" ".join([*PurePosixPath(file).with_suffix("").parts[-2:], *unit.names[-1:]]))
        in_text = math.fsum(worth[word] * count / (count + length) for word, count in counts.items())
        return (in_text + NAME_SHARE * math.fsum(worth.get(word, 0) for word in named)) * SHARE_BY_ROLE[role_of(file)]

    scores = {place: score_of(*place, counts) for place, counts in shared.items() if counts}
    best = max(scores.values(), default=1)
    for (file, unit), score in scores.items():
        lines = {line: math.fsum(worth[word] for word in words) for line, words in units[file, unit].items() if words}
        top = max(lines.values())
        yield from ((file, line, score / best * value / top) for line, value in lines.items())


class FileSearch:
    """Finds the files worth reading in a repo that is too large to read whole."""

    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._holders: dict[str, set[str]] = {}

    def files_with(self, weights: Weights) -> list[str]:
        """List the files that hold the weightiest of these words, the best match first."""
        usable = [word for word in weights if word.isalpha() and word not in self._common_words]
        words = sorted(usable, key=lambda word: (-weights[word], word))[:GREP_WORDS]
        if new := [word for word in words if word not in self._holders]:
            self._grep(new)
        scores: dict[str, float] = defaultdict(float)
        for word in words:
            for file in self._holders[word]:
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
        """Search every file, or raise: a search that was cut short would miss the last files."""
        options = ["-I", "-i", "-o", "-z", "--no-color", "--no-line-number", "--no-column", "--no-full-name"]
        found = Git(self._sources.root).attempt("grep", *options, "-E", "|".join(words))
        if found.timed_out or found.code not in (0, 1):  # 1 means that nothing matched
            problem = "out of time" if found.timed_out else last_lines(found.stderr.decode(errors="replace"), 5)
            raise GitFailed(
                f"git grep did not finish: {problem or 'no output'}",
                "Check git and the machine's load, then run loopd again.",
            )
        self._holders.update({word: set() for word in words})
        for record in set(found.stdout.split(b"\n")):
            file, _, word = os.fsdecode(record).partition("\0")
            if file in self._sources.files and word.lower() in self._holders:
                self._holders[word.lower()].add(file)
