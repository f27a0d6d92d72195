"""The source of an invariant: to show it, and to notice when it changes."""

import hashlib
import re
from collections.abc import Collection
from functools import cache
from pathlib import Path

from loopd.results import Frame, Result
from loopd.suites import script_code
from loopd.suites.python_code import PythonCode, facts

MAX_FILE_BYTES = 2_000_000
Excerpt = tuple[str, int, int, str]  # file, first line, last line, text


class Sources:
    """Reads each file of a tree once."""

    def __init__(self, root: Path, files: Collection[str] | None = None) -> None:
        self.root = root
        self.exists = cache(self._is_file) if files is None else frozenset(files).__contains__
        self.read = cache(self._read)
        self.text = cache(lambda file: self.read(file).decode("utf-8-sig", errors="replace"))
        self.imported_by = cache(self._imported_by)
        self.python = PythonCode(self.read, self.exists)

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

    def _imported_by(self, file: str) -> set[str]:
        if file.endswith(".py"):
            return self.python.imported_by(file)
        if file.endswith(script_code.SUFFIXES):
            return script_code.imported_by(file, self.text(file), self.exists)
        return set()

    def _block(self, location: Frame) -> script_code.Block | None:
        if not location.file.endswith(script_code.SUFFIXES):
            return None
        blocks = script_code.scan(self.text(location.file)).tests
        return next((b for b in blocks if b.first_line == location.line and b.is_titled(location.function)), None)

    def hash_of(self, location: Frame | None) -> str:
        if location is None:
            return ""
        file = location.file
        if file.endswith(".py") and (used := self.python.used_by(file, location.function)):
            parts = sorted(facts(definition.node).text for definition in used)
        elif block := self._block(location):
            scripts = [self.text(name) for name in (file, *sorted(self.imported_by(file)))]
            parts = [block.text, *(script_code.scan(script).rest for script in scripts)]
        else:
            parts = self.text(file).split()
        return hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest()[:16]

    def _excerpt(self, file: str, first: int = 1, last: int | None = None) -> Excerpt:
        lines = re.split(r"\r\n?|\n", self.text(file).rstrip("\r\n"))[first - 1 : last]
        return file, first, first + len(lines) - 1, "\n".join(lines) + "\n"

    def excerpts(self, location: Frame) -> list[Excerpt]:
        file = location.file
        if file.endswith(".py") and (used := self.python.used_by(file, location.function)):
            return list(dict.fromkeys(self._excerpt(each.file, *each.lines) for each in used))
        found = [self._excerpt(file)]
        if block := self._block(location):
            found = [self._excerpt(file, block.first_line, block.last_line)]
            if preamble := script_code.scan(self.text(file)).tests[0].first_line - 1:
                found.append(self._excerpt(file, 1, preamble))
        return found + [self._excerpt(name) for name in sorted(self.imported_by(file))]


def source_of(root: Path, result: Result, files: Collection[str]) -> list[Excerpt]:
    """The invariant, then the helpers, fixtures and constants that it uses, nearest first."""
    location = result.location or next(iter(result.frames), None)
    if location is None or location.file not in files:
        return []
    return Sources(root, files).excerpts(location)
