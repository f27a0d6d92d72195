"""An invariant's source is read to show it, and to notice when it changes."""

import hashlib
import re
from collections.abc import Collection
from functools import cache
from pathlib import Path

from loopd.languages import language_of
from loopd.languages.language import InvariantSource
from loopd.results import Frame, Result
from loopd.text import decode

MAX_FILE_BYTES = 2_000_000
Excerpt = tuple[str, int, int, str]  # file, first line, last line, text


class SuiteSources:
    """It reads each file of a tree once."""

    def __init__(self, root: Path, files: Collection[str] | None = None) -> None:
        self.root = root
        self.exists = cache(self._is_file) if files is None else frozenset(files).__contains__
        self.read = cache(self._read)
        self.text = cache(lambda file: decode(self.read(file))[0])
        self.imported_by = cache(lambda file: language_of(file).imports(file, self))

    def _is_file(self, file: str) -> bool:
        try:
            return not file.startswith(("../", "/")) and (self.root / file).is_file()
        except (OSError, ValueError):
            return False

    def _read(self, file: str) -> bytes:
        path = (self.root / file).resolve()
        if not self._is_file(file) or not path.is_relative_to(self.root.resolve()):
            return b""
        with path.open("rb") as stream:
            return stream.read(MAX_FILE_BYTES)

    def invariant(self, location: Frame) -> InvariantSource:
        return language_of(location.file).invariant_source(location, self)

    def hash_of(self, location: Frame | None) -> str:
        if location is None:
            return ""
        return hashlib.sha256("\0".join(self.invariant(location).hashed).encode(errors="replace")).hexdigest()[:16]

    def excerpt(self, file: str, first: int, last: int | None) -> Excerpt:
        lines = re.split(r"\r\n?|\n", self.text(file).rstrip("\r\n"))[first - 1 : last]
        return file, first, first + len(lines) - 1, "\n".join(lines) + "\n"


def source_of(root: Path, result: Result, files: Collection[str]) -> list[Excerpt]:
    """Quote the invariant, then the helpers, fixtures and constants that it uses, nearest first."""
    location = result.location or next(iter(result.frames), None)
    if location is None or location.file not in files:
        return []
    sources = SuiteSources(root, files)
    return list(dict.fromkeys(sources.excerpt(*lines) for lines in sources.invariant(location).lines))
