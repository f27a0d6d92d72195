"""This scanner finds the tests in JavaScript and TypeScript.

Stored hashes are made of its tokens, so it cannot give way to the parser. It also reads files that do not parse.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from loopd.languages.language import TitledTest

_TOKEN = re.compile(
    r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|`(?:\\.|[^`\\])*`|[\w$]+|\\.|\S""", re.DOTALL
)
_NOT_TESTS = {"describe", "step", "use", "extend", "beforeEach", "beforeAll", "afterEach", "afterAll"}


class ScannedScript(NamedTuple):
    tests: tuple[TitledTest, ...]
    rest: str  # all that is outside the tests, without comments or layout


def _closing(words: list[str], opening: int) -> int:
    depth = 0
    for index in range(opening, len(words)):
        depth += (words[index] == "(") - (words[index] == ")")
        if depth == 0:
            return index
    return len(words) - 1


def _test_call(words: list[str], start: int) -> tuple[str, int] | None:
    """Find the title and the last token of `test("title", ...)` or `it.each(...)("title", ...)`."""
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
    """Join tokens without quotes, semicolons and commas, on which formatters differ."""
    return " ".join(word.strip("\"'") for word in words if word not in (";", ","))


@lru_cache(maxsize=256)
def scan(source: str) -> ScannedScript:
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
            tests.append(TitledTest(title, lines[index], lines[end], _plain(words[index : end + 1])))
            inside_until = max(inside_until, end)
        if index > inside_until:
            rest.append(word)
    return ScannedScript(tuple(tests), _plain(rest))
