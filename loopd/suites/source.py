"""An invariant's source is read to show it, and to notice when it changes."""

import hashlib
import os
import posixpath
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from loopd.languages import language_of, role_of
from loopd.languages.language import InvariantSource, hashed_text
from loopd.languages.postman import PostmanRequest, collection_in
from loopd.results import Frame, Result
from loopd.suites.layout import USES_A_RUNNER, is_run_as_test, is_test_folder
from loopd.text import decode

MAX_FILE_BYTES = 20_000_000  # a Postman collection holds its saved replies
DATA_MARK = "data:"
_DATA_NAME = re.compile(r"(?<![\w.-])[\w.-]+\.(?:jsonl?|ya?ml|toml|csv|tsv|txt|xml|html)\b")
Excerpt = tuple[str, int, int, str]  # file, first line, last line, text


class SuiteSources:
    """It reads each file of a tree once. Unless the tests are live, the application that they import is not theirs."""

    def __init__(self, root: Path, files: Collection[str] | None = None, is_live: bool = True) -> None:
        self.root = root
        exists = cache(self._is_file) if files is None else frozenset(files).__contains__
        self.exists = exists if is_live else cache(lambda file: exists(file) and not self._is_application(file))
        self.files_in = cache(self._files_in)
        self._data_in = cache(self._find_data)
        self.read = cache(self._read)
        self.text = cache(lambda file: decode(self.read(file))[0])
        self.hash_of_file = cache(lambda file: _digest(hashed_text(self.read(file)).split()))
        self.imported_by = cache(lambda file: language_of(file).imports(file, self))

    def _is_file(self, file: str) -> bool:
        try:
            return not file.startswith(("../", "/")) and (self.root / file).is_file()
        except (OSError, ValueError):
            return False

    def _is_application(self, file: str) -> bool:
        if role_of(file) != "code" or is_run_as_test(file) or is_test_folder(posixpath.dirname(file)):
            return False
        return not USES_A_RUNNER.search(self.text(file))

    def _files_in(self, folder: str) -> list[str]:
        with suppress(OSError):
            paths = (posixpath.join(folder, name) for name in os.listdir(self.root / folder))
            return sorted(filter(self.exists, paths))
        return []

    def _read(self, file: str) -> bytes:
        path = (self.root / file).resolve()
        if not self._is_file(file) or not path.is_relative_to(self.root.resolve()):
            return b""
        with path.open("rb") as stream:
            return stream.read(MAX_FILE_BYTES)

    def invariant(self, location: Frame) -> InvariantSource:
        if request := self.request_at(location):
            words = [request.method, request.url, str(request.headers), *f"{request.body} {request.scripts}".split()]
            return InvariantSource([(location.file, request.first_line, request.last_line)], words)
        if role_of(location.file) == "data" and location.function:
            # PyYAML takes 20 ms to import, which a pytest run should not pay.
            from loopd.languages.operations import operation_source  # noqa: PLC0415

            if source := operation_source(location.file, self.text(location.file), location.function):
                return source
        return language_of(location.file).invariant_source(location, self)

    def request_at(self, location: Frame) -> PostmanRequest | None:
        collection = collection_in(self.text(location.file)) if role_of(location.file) == "data" else None
        requests = collection.requests if collection else ()
        return next((r for r in requests if (r.first_line, r.name) == (location.line, location.function)), None)

    def hash_of(self, location: Frame | None, data_files: Iterable[str] = ()) -> str:
        if location is None:
            return ""
        source = self.invariant(location)
        return _digest([*source.hashed, *map(self.hash_of_file, data_files)]) + self._data_mark(source)

    def _data_mark(self, source: InvariantSource) -> str:
        """Sum up the data files that a test names, beside it or below, since they may hold what it expects."""
        names = set(_DATA_NAME.findall(" ".join(source.hashed)))
        folders = {posixpath.dirname(file) for file, _, _ in source.lines if role_of(file) == "code"} if names else ()
        near = {file for folder in folders for file in self._data_in(folder)}
        files = sorted(file for file in near if posixpath.basename(file) in names)
        return f" {DATA_MARK}{_digest([*map(self.hash_of_file, files)])}" if files else ""

    def _find_data(self, folder: str) -> list[str]:
        """List the data in a folder of tests and two levels below. Other folders may hold the service's own."""
        if not is_test_folder(folder):
            return []
        found = (path for depth in ("*", "*/*", "*/*/*") for path in (self.root / folder).glob(depth))
        return [os.path.relpath(path, self.root) for path in found if _DATA_NAME.fullmatch(path.name)]

    def excerpt(self, file: str, first: int, last: int | None) -> Excerpt:
        lines = re.split(r"\r\n?|\n", self.text(file).rstrip("\r\n"))[first - 1 : last]
        return file, first, first + len(lines) - 1, "\n".join(lines) + "\n"


def _digest(words: list[str]) -> str:
    return hashlib.sha256("\0".join(words).encode(errors="replace")).hexdigest()[:16]


def source_of(root: Path, result: Result, files: Collection[str], is_live: bool = True) -> list[Excerpt]:
    """Quote the invariant, then the helpers, fixtures and constants that it uses, nearest first."""
    location = result.location or next(iter(result.frames), None)
    if location is None or location.file not in files:
        return []
    sources = SuiteSources(root, files, is_live)
    if request := sources.request_at(location):
        text = request.as_text()
        return [(location.file, request.first_line, request.first_line + text.count("\n") - 1, text)]
    return list(dict.fromkeys(sources.excerpt(*lines) for lines in sources.invariant(location).lines))
