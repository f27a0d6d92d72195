"""The interface of every language's reader. Its defaults read a file as plain text."""

import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import ClassVar, Literal, NamedTuple, Protocol

from loopd.languages.outline import Outline, outline_text
from loopd.languages.sites import OPERATORS, Site
from loopd.results import Frame
from loopd.text import decode

Role = Literal[
    "code",  # a language in which services and their tests are written
    "data",  # settings
    "text",  # templates, prompts and samples, which a service may serve
    "prose",  # documentation
    "other",  # it may be code
]
UNPARSABLE = (SyntaxError, ValueError, RecursionError, MemoryError)  # the last two: nested too deeply
Lines = tuple[str, int, int | None]  # a file, a first line, and a last line or None for the file's end
_PLACEHOLDER = re.compile(r"\$\{[^}]*\}|%[sdifjo#$]|\$[\w.]+")


class Files(Hashable, Protocol):
    """The files of one tree, named from its root. A missing file reads as empty."""

    @property
    def exists(self) -> Callable[[str], bool]: ...

    @property
    def read(self) -> Callable[[str], bytes]: ...

    @property
    def imported_by(self) -> Callable[[str], set[str]]: ...


class InvariantSource(NamedTuple):
    """The source of one test, and of all that it uses."""

    lines: list[Lines]  # the test, then what it uses, nearest first
    hashed: list[str]  # its text without comments or layout. Users' notes store the hash, so this must never change


class TitledTest(NamedTuple):
    """A test that reports name by its title, and not by its file and function."""

    title: str
    first_line: int
    last_line: int
    text: str  # without comments or layout

    def is_titled(self, title: str) -> bool:
        """Tell whether a report's title could have come from this one, whose placeholders are filled in."""
        parts = _PLACEHOLDER.split(self.title)
        if len(parts) == 1 or not "".join(parts).strip():
            return title == self.title
        return bool(re.fullmatch(".*".join(map(re.escape, parts)), title))


class Language:
    """A subclass overrides what its parser can do better."""

    operators: ClassVar[Mapping[str, tuple[str, ...]]] = OPERATORS
    negation = "!"
    prints_innermost_frame_first = True

    def outline(self, data: bytes) -> Outline:
        """Give the tree that the gate's rules read. Raise one of UNPARSABLE if the syntax is wrong."""
        return outline_text(text_of(data))

    def sites(self, text: str) -> list[Site]:
        """Find the places that search may edit. A file that does not parse has none."""
        return []

    def imports(self, file: str, files: Files) -> set[str]:
        """Find the files of the tree that this one imports."""
        return set()

    def setup_files(self, file: str, files: Files) -> list[str]:
        """Find the files that the test runner loads for this one by itself."""
        return []

    def titled_tests(self, data: bytes) -> Sequence[TitledTest]:
        return ()

    def count_tests(self, data: bytes) -> int:
        """Estimate how many tests a file defines."""
        return len(self.titled_tests(data))

    def invariant_source(self, test: Frame, files: Files) -> InvariantSource:
        """Find a test and what it refers to. By default that is its whole file, and the files that it imports."""
        used = (test.file, *sorted(files.imported_by(test.file)))
        return InvariantSource([(file, 1, None) for file in used], hashed_text(files.read(test.file)).split())


PLAIN_TEXT = Language()


def text_of(data: bytes) -> str:
    """Give a file's text as a provider sees it, with LF endings and no BOM."""
    return decode(data)[0].replace("\r\n", "\n")


def hashed_text(data: bytes) -> str:
    """Give the text that stored hashes are made of. It differs from the real text only where that is not UTF-8."""
    return data.decode("utf-8-sig", errors="replace")


def lines_of(text: str) -> list[str]:
    """Split text into lines with their endings. Unlike str.splitlines, break at LF alone."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)
