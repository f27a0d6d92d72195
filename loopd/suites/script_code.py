"""Finds the tests and imports in JavaScript and TypeScript. It only scans, since a parser is slow to load."""

import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

SUFFIXES = (".ts", ".tsx", ".mts", ".cts", ".js", ".jsx", ".mjs", ".cjs")
_TOKEN = re.compile(
    r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|`(?:\\.|[^`\\])*`|[\w$]+|\\.|\S""", re.DOTALL
)
_IMPORT = re.compile(r"""(?:\bfrom|\bimport|\brequire)\s*\(?\s*["']((?:\.{1,2}|[@~])/[^"'\n]*)["']""")
_PLACEHOLDER = re.compile(r"\$\{[^}]*\}|%[sdifjo#$]|\$[\w.]+")
_NOT_TESTS = {"describe", "step", "use", "extend", "beforeEach", "beforeAll", "afterEach", "afterAll"}


@dataclass(frozen=True)
class Block:
    title: str
    first_line: int
    last_line: int
    text: str  # without comments or layout

    def is_titled(self, title: str) -> bool:
        """Whether a report's title could have come from this one, whose placeholders are filled in."""
        parts = _PLACEHOLDER.split(self.title)
        if len(parts) == 1 or not "".join(parts).strip():
            return title == self.title
        return bool(re.fullmatch(".*".join(map(re.escape, parts)), title))


@dataclass(frozen=True)
class Script:
    tests: tuple[Block, ...]
    rest: str  # all that is outside the tests, without comments or layout


def _closing(words: list[str], opening: int) -> int:
    depth = 0
    for index in range(opening, len(words)):
        depth += (words[index] == "(") - (words[index] == ")")
        if depth == 0:
            return index
    return len(words) - 1


def _test_call(words: list[str], start: int) -> tuple[str, int] | None:
    """The title and the last token of `test("title", ...)` or `it.each(...)("title", ...)`."""
    index = start + 1
    while index + 1 < len(words) and words[index + 1] not in _NOT_TESTS:
        if words[index] == ".":
            index += 2
        elif words[index] != "(":
            break
        elif len(words[index + 1]) > 1 and words[index + 1][0] in "\"'`":
            return re.sub(r"\\(.)", r"\1", words[index + 1][1:-1]), _closing(words, index)
        else:
            index = _closing(words, index) + 1
    return None


def _plain(words: list[str]) -> str:
    """Formatters differ on quotes, semicolons and trailing commas."""
    return " ".join(word.strip("\"'") for word in words if word not in (";", ","))


@lru_cache(maxsize=256)
def scan(source: str) -> Script:
    words, lines = [], []
    line = position = 0
    for token in _TOKEN.finditer(source):
        line, position = line + source.count("\n", position, token.start()), token.start()
        if not token[0].startswith(("//", "/*")):
            words.append(token[0])
            lines.append(line + 1)
    tests, rest = [], []
    inside_until = -1
    for index, word in enumerate(words):
        starts = word in ("test", "it") and (words[index - 1] != "." or words[index - 2] == "t")
        if starts and (call := _test_call(words, index)):
            title, end = call
            tests.append(Block(title, lines[index], lines[end], _plain(words[index : end + 1])))
            inside_until = max(inside_until, end)
        if index > inside_until:
            rest.append(word)
    return Script(tuple(tests), _plain(rest))


def imported_by(file: str, source: str, exists: Callable[[str], bool]) -> set[str]:
    found = set()
    folder = posixpath.dirname(file)
    for name in _IMPORT.findall(source):
        paths = [posixpath.join(folder, name)]
        if name[0] in "@~":  # the usual alias for a project's root, or its src
            above = ["/".join(folder.split("/")[:count]) for count in range(folder.count("/") + 1, -1, -1)]
            paths = [posixpath.join(base, inner, name[2:]) for base in above for inner in ("", "src")]
        # TypeScript names x.ts as x.js.
        stems = [stem for path in map(posixpath.normpath, paths) for stem in (path, re.sub(r"\.[mc]?jsx?$", "", path))]
        endings = ("", *SUFFIXES, *(f"/index{suffix}" for suffix in SUFFIXES))
        found.add(next(filter(exists, (stem + ending for stem in stems for ending in endings)), None))
    return {name for name in found if name}
