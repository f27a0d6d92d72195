"""The index chooses the files worth reading, so that the cost does not grow with the repo."""

import os
import re
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from itertools import chain, islice

from loopd.locate.document import Document, stems
from loopd.locate.query import Query
from loopd.locate.sources import Sources
from loopd.repo.git import Git

MAX_FILES = 400
MAX_CHARACTERS = 1_500_000
CACHE_CHARACTERS = 3 * MAX_CHARACTERS
SAMPLE_FILES = 200
GREP_WORDS = 16
GREP_SECONDS = 4.0
ALL_GREPS_SECONDS = 8.0
# The count is for a word that turns out to be everywhere, and needs git 2.38. PCRE is faster, but not every git has it.
GREP_MODES = (("-P", "--max-count=40"), ("-E", "--max-count=40"), ("-P",), ("-E",))
UNSUPPORTED = (128, 129)
UNLIKELY = re.compile(
    r"(^|/)(docs?|examples?|vendor|third_party|dist|build|static|public|locales?|fixtures|node_modules)/"
    r"|(^|/)(\.|LICEN[CS]E|CHANGE|README|AUTHORS|package\.json|pyproject\.toml)|[.-]lock(\.\w+)?$|\.(min\.\w+|d\.ts|map|md|rst|svg|css|po|sum)$"
)


class SourceIndex:
    def __init__(self, sources: Sources) -> None:
        self.sources = sources
        self._documents: dict[str, Document | None] = {}
        self._cached_characters = 0
        self._holders: dict[str, set[str]] = {}
        self._grep_seconds_left = ALL_GREPS_SECONDS

    def read(self, files: Iterable[str]) -> list[Document]:
        """Read the first of these files, as far as the limits allow."""
        if self._cached_characters > CACHE_CHARACTERS:
            self._documents, self._cached_characters = {}, 0
        found: dict[str, Document] = {}
        size = 0
        for file in files:
            if file not in found and (document := self._document(file)):
                found[file] = document
                size += document.size
                if size >= MAX_CHARACTERS or len(found) >= MAX_FILES:
                    break
        return list(found.values())

    def find(self, path: str) -> str | None:
        """Find the file that a path from another folder or machine means, by its longest tail."""
        parts = path.split("/")
        tails = ("/".join(parts[start:]) for start in range(len(parts)))
        exact = next((tail for tail in tails if tail in self.sources.files), None)
        return exact or next(iter(self.ending(path)), None)

    def ending(self, path: str) -> list[str]:
        return [file for file in self._by_name.get(path.rpartition("/")[2], ()) if f"/{file}".endswith(f"/{path}")]

    def likely(self, query: Query, search: bool) -> Iterator[str]:
        """List the files whose path or (with `search`) whose text has the failure's words, and then the rest."""
        scores: dict[str, float] = defaultdict(float)
        holders: list[tuple[Collection[str], float]] = [
            (self._by_stem.get(term, ()), weight) for term, weight in query.weights.items()
        ]
        if search and not self.is_small:
            holders += [(files, query.weights[term]) for term, files in self._search(query).items()]
        for files, weight in holders:
            for file in islice(files, 5000):
                scores[file] += weight / len(files) ** 0.3
        return chain(
            sorted(scores, key=lambda file: (-scores[file] * (0.2 if UNLIKELY.search(file) else 1), file)),
            self._ordered,
        )

    def _document(self, file: str) -> Document | None:
        if file not in self._documents:
            text = self.sources.text(file)
            self._documents[file] = Document(file, text) if text and text.strip() else None
            self._cached_characters += len(text or "")
        return self._documents[file]

    @cached_property
    def _ordered(self) -> list[str]:
        return sorted(self.sources.files, key=lambda file: (bool(UNLIKELY.search(file)), file.count("/"), file))

    @cached_property
    def is_small(self) -> bool:
        """Tell whether all of the source will be read anyway."""
        files = self.sources.files
        return len(files) <= MAX_FILES and sum(len(self.sources.text(file) or "") for file in files) <= MAX_CHARACTERS

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for file in self._ordered:
            found[file.rpartition("/")[2]].append(file)
        return found

    @cached_property
    def _by_stem(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for file in self._ordered:
            for word in set(stems(" ".join(os.path.splitext(file)[0].split("/")[-2:]))):
                found[word].append(file)
        return found

    @cached_property
    def _common(self) -> set[str]:
        """Find words that too many files hold to be worth a search, judged by a sample."""
        sample = self._ordered[:: max(1, len(self._ordered) // SAMPLE_FILES)]
        counts = Counter(word for file in sample for word in set(stems((self.sources.text(file) or "")[:5000])))
        return {word for word, count in counts.items() if count > len(sample) / 10}

    def _search(self, query: Query) -> dict[str, set[str]]:
        usable = (t for t in query.weights if re.fullmatch(r"[a-z]{3,}", t) and t not in self._common)
        words = sorted(usable, key=lambda word: (-query.weights[word], word))[:GREP_WORDS]
        new = [word for word in words if word not in self._holders]
        if new and self._grep_seconds_left > 0:
            started = time.monotonic()
            self._holders.update(self._grep(new))
            self._grep_seconds_left -= time.monotonic() - started
        return {word: self._holders[word] for word in words if word in self._holders}

    def _grep(self, words: list[str]) -> dict[str, set[str]]:
        pattern = "|".join(sorted(words, key=len, reverse=True))
        options = ["-I", "-i", "-o", "-z", "--no-color", "--no-line-number", "--no-column", "--no-full-name"]
        git = Git(self.sources.root)
        tries = (git.attempt("grep", *mode, *options, "-e", pattern, seconds=GREP_SECONDS) for mode in GREP_MODES)
        output = next((done.stdout for done in tries if done.code not in UNSUPPORTED), b"")
        found: dict[str, set[str]] = {word: set() for word in words}
        for record in set(output.split(b"\n")):
            file, _, word = os.fsdecode(record).partition("\0")
            if file in self.sources.files and word.lower() in found:
                found[word.lower()].add(file)
        return found
