"""This module finds Go's tests, and the declarations that they use. To the gate and to search, Go is plain text.

Stored hashes are made of its tokens, so they must stay as they are.
"""

import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise, takewhile
from typing import NamedTuple, Protocol, cast

from loopd.languages.language import Files, InvariantSource, Language, hashed_text
from loopd.results import Frame

_TOKEN = re.compile(r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|`[^`]*`|\w+|\S""", re.DOTALL)
_KEYWORDS = ("import", "func", "type", "var", "const")
_DEPTH = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}
_RUN_FIRST = ("TestMain", "init")
_TEST_NAME = re.compile("Test|Example|Fuzz")
_TEST_PACKAGE = re.compile("test|invariant|e2e")


class Folders(Files, Protocol):
    """A Go package is a folder, so its reader lists files too."""

    @property
    def files_in(self) -> Callable[[str], Sequence[str]]: ...


class GoToken(NamedTuple):
    text: str
    line: int
    depth: int  # of the brackets around it
    starts_line: bool


class Declaration(NamedTuple):
    names: tuple[str, ...]  # a method goes by the name of its type
    first_line: int
    last_line: int
    words: tuple[str, ...]  # without comments or layout


class GoFile(NamedTuple):
    package: str
    imports: dict[str, str]  # each path with its alias, which may be empty
    declarations: list[Declaration]


class GoLanguage(Language):
    def imports(self, file: str, files: Files) -> set[str]:
        used = (pair for each in _read(file, files).declarations for pair in _used_by(file, each, files))
        return {other for other, _ in used} - {file}

    def setup_files(self, file: str, files: Files) -> list[str]:
        return [other for other, _ in _run_first(file, files)]

    def count_tests(self, data: bytes) -> int:
        return len(tests_in(data))

    def invariant_source(self, test: Frame, files: Files) -> InvariantSource:
        own = tests_in(files.read(test.file)).get(test.function)
        if own is None or own.first_line != test.line:
            return super().invariant_source(test, files)
        found = [(test.file, own), *_run_first(test.file, files)]
        for file, declaration in found:  # the list grows as it is read
            found += [pair for pair in dict.fromkeys(_used_by(file, declaration, files)) if pair not in found]
        return InvariantSource(
            [(file, each.first_line, each.last_line) for file, each in found],
            sorted(" ".join(each.words) for _, each in found),
        )


GO = GoLanguage()


def tests_in(data: bytes) -> dict[str, Declaration]:
    functions = (each for each in _scan(data).declarations if each.names and each.words[:2] == ("func", *each.names))
    return {each.names[0]: each for each in functions if _TEST_NAME.match(each.names[0])}


def import_path(file: str, files: Files) -> str:
    """Give the path by which reports name the file's package."""
    name, root = _module(file, files)
    return posixpath.normpath(posixpath.join(name, posixpath.relpath(posixpath.dirname(file) or ".", root or ".")))


def _module(file: str, files: Files) -> tuple[str, str]:
    """Find the name and the folder of the module that holds the file."""
    folder = posixpath.dirname(file)
    while folder and not files.exists(f"{folder}/go.mod"):
        folder = posixpath.dirname(folder)
    name = re.search(r'(?m)^module\s+"?([^\s"]+)', hashed_text(files.read(posixpath.join(folder, "go.mod"))))
    return name[1] if name else "", folder


def _used_by(file: str, user: Declaration, files: Files) -> Iterator[tuple[str, Declaration]]:
    """Find the declarations that this one names, in its own package and in those of its module that it imports."""
    triples = list(zip(("", "", *user.words), ("", *user.words), user.words, strict=False))
    bare = {word for _, before, word in triples if before != "."}
    wanted = dict.fromkeys(_same_package(file, files), bare)
    module, root = _module(file, files)
    for path, alias in _read(file, files).imports.items():
        if module and f"{path}/".startswith(f"{module}/"):
            folder = posixpath.join(root, path[len(module) + 1 :]).rstrip("/")
            for other in _go_files(folder, files):
                if not other.endswith("_test.go"):
                    qualifier = (alias or _read(other, files).package, ".")
                    wanted[other] = bare if alias == "." else {each[2] for each in triples if each[:2] == qualifier}
    for other, names in wanted.items():
        yield from ((other, each) for each in _read(other, files).declarations if names.intersection(each.names))


def _same_package(file: str, files: Files) -> list[str]:
    """List the files whose names this one can use. For a test, that leaves out the service's code beside it."""
    package = _read(file, files).package
    siblings = [each for each in _go_files(posixpath.dirname(file), files) if _read(each, files).package == package]
    if not file.endswith("_test.go"):
        return [each for each in siblings if not each.endswith("_test.go")]
    if _TEST_PACKAGE.search(package.removesuffix("_test")):
        return siblings
    return [each for each in siblings if each.endswith("_test.go") or "testing" in _read(each, files).imports]


def _run_first(file: str, files: Files) -> list[tuple[str, Declaration]]:
    tests = (other for other in _go_files(posixpath.dirname(file), files) if other.endswith("_test.go"))
    declared = ((other, each) for other in tests for each in _read(other, files).declarations)
    return [(other, each) for other, each in declared if any(name in _RUN_FIRST for name in each.names)]


def _go_files(folder: str, files: Files) -> list[str]:
    return [file for file in cast(Folders, files).files_in(folder) if file.endswith(".go")]


def _read(file: str, files: Files) -> GoFile:
    return _scan(files.read(file))


@lru_cache(maxsize=1024)
def _scan(data: bytes) -> GoFile:
    clause: list[GoToken] = []
    statements = [clause]
    for token in _tokens(hashed_text(data)):
        if token.text in _KEYWORDS and token.starts_line and not token.depth:
            statements.append([])
        statements[-1].append(token)
    scanned = GoFile(clause[1].text if len(clause) > 1 else "", {}, [])
    for tokens in statements[1:]:
        words = tuple(token.text for token in tokens if token.text not in ",;")
        if words[0] != "import":
            scanned.declarations.append(Declaration(_names(tokens), tokens[0].line, tokens[-1].line, words))
            continue
        for before, word in pairwise(words):
            if word[0] in '"`':
                scanned.imports[word[1:-1]] = before if re.fullmatch(r"(?!import$)\w+|\.", before) else ""
    return scanned


def _tokens(source: str) -> Iterator[GoToken]:
    line, position, depth, last_line = 1, 0, 0, 0
    for match in _TOKEN.finditer(source):
        line, position = line + source.count("\n", position, match.start()), match.start()
        if not match[0].startswith(("//", "/*")):
            yield GoToken(match[0], line, depth, line > last_line)
            depth, last_line = depth + _DEPTH.get(match[0], 0), line


def _names(tokens: list[GoToken]) -> tuple[str, ...]:
    is_grouped = len(tokens) > 1 and tokens[1].text == "("
    if tokens[0].text == "func" and is_grouped:
        receiver = takewhile(lambda token: token.text not in ")[", tokens[2:])
        return tuple(token.text for token in receiver)[-1:]
    names: list[str] = []
    follows_name = False
    for before, token in pairwise(tokens):
        starts = before is tokens[0] or (is_grouped and (token.starts_line or before is tokens[1]))
        if (
            token.depth == is_grouped
            and token.text.isidentifier()
            and (starts or (follows_name and before.text == ","))
        ):
            names.append(token.text)
            follows_name = True
        elif token.text != ",":
            follows_name = False
    return tuple(name for name in names if name != "_")
