"""Find the source file of each case in a report, since few runners name it."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from loopd.config.schema import SuiteConfig
from loopd.languages import language_of, role_of
from loopd.languages.go import Declaration, import_path, tests_in
from loopd.languages.java import java_tests
from loopd.languages.language import TitledTest, hashed_text
from loopd.languages.operations import operations_in
from loopd.languages.postman import PostmanRequest, collection_in
from loopd.languages.script_tests import JestTest, jest_tests, scan
from loopd.results import Frame
from loopd.suites.junit import JUnitCase
from loopd.suites.layout import is_named_as_test, is_run_as_test, named_in
from loopd.suites.runner_text import PLACE
from loopd.suites.selecting import files_of, is_within
from loopd.suites.source import SuiteSources

NESTING = re.compile(" [>\N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK}] ")


def _walk(path: Path) -> Iterator[Path]:
    if path.is_file():
        yield path
    for folder, folders, names in os.walk(path):
        folders[:] = sorted(f for f in folders if f[0] != "." and f not in ("node_modules", "__pycache__", "venv"))
        yield from (Path(folder, name) for name in sorted(names))


class SuiteFiles:
    def __init__(self, config: SuiteConfig, root: Path, folder: Path) -> None:
        self.root, self.folder = root, folder
        self.sources = SuiteSources(root)
        self._hashed = self.sources if config.live else SuiteSources(root, is_live=False)
        self.hidden = [os.path.relpath(folder / path, root) for path in files_of(config.hidden, folder)]
        self.named = [os.path.relpath(folder / path, root) for path in named_in(config.command, folder)]
        places = files_of([*config.paths, *config.hidden], folder)
        files = [path for place in places if place != "." for path in _walk(folder / place)]
        others = [root / path for path in self.named] if files and "." not in places else [folder]
        walked = (path for place in others for path in _walk(place))
        tests = [path for path in walked if is_run_as_test(str(path).removeprefix(str(root)))]
        files += [path for path in tests if is_named_as_test(path.name)]
        self.files = list(dict.fromkeys(os.path.relpath(path, root) for path in files))
        self._code = [file for file in self.files if role_of(file) == "code"]
        self._run_as_tests = [os.path.relpath(path, root) for path in tests if role_of(path.name) == "code"]
        self._data = [file for file in dict.fromkeys([*self.named, *self.files]) if role_of(file) == "data"]
        self._titled: defaultdict[str, list[tuple[str, TitledTest]]] = defaultdict(list)
        for file in self._code:
            for test in language_of(file).titled_tests(self.sources.read(file)):
                self._titled[test.title].append((file, test))

    def count_tests(self) -> int:
        """Estimate the number of tests from their source."""
        defined = sum(language_of(file).count_tests(self.sources.read(file)) for file in self._code)
        operations = sum(len(operations_in(self.sources.text(file))) for file in self._data if file in self.named)
        return max(defined + operations + len(self.requests), sum(map(is_named_as_test, self.files)))

    def find(self, name: str) -> list[str]:
        """Find the files that a runner could mean by this name, which may be from any folder."""
        if "." not in name or "node_modules/" in name:
            return []
        paths = (os.path.relpath(base / name, self.root) for base in (self.folder, self.root))
        exact = [path for path in paths if self.sources.exists(path)]
        return exact[:1] or [file for file in self.files if file.endswith("/" + name)]

    def frames(self, text: str) -> tuple[Frame, ...]:
        found = [
            Frame(files[0], int(python_line or line))
            for python_name, python_line, name, line in PLACE.findall(text)
            if len(files := self.find(python_name or name)) == 1
        ]
        # Playwright's heading is where the test starts, and no frame.
        if found and language_of(found[0].file).prints_innermost_frame_first:
            found = found[1 if len(found) > 1 and NESTING.search(text.partition("\n")[0]) else 0 :][::-1]
        return tuple(dict.fromkeys(found))

    def locate(self, case: JUnitCase) -> list[Frame]:
        """Find where the case may be defined, likeliest first."""
        if requests := self.requests_of(case):
            return [Frame(file, request.first_line, request.name) for file, request in requests]
        if case.suite == "schemathesis":
            return self._operations_named(case.name)
        if java := self._java_tests(case):
            return java
        if files := self.find(case.name):
            return [Frame(file, 1) for file in files]
        title = NESTING.split(case.name)[-1]
        if python := self._python_test(case):
            return [python]
        files = next(filter(None, map(self.find, (case.file, *case.groups))), [])
        tests = self._titled.get(title) or [
            pair for pairs in self._titled.values() for pair in pairs if pair[1].is_titled(title)
        ]
        found = [Frame(file, test.first_line, title) for file, test in tests if not files or file in files]
        if len(found) > 1:
            found = self._in_the_same_block(case, found)
        if not found:
            found = self._go_tests(case) or self._jest_tests_named(case, files)
        found = found or [Frame(file, 1, title) for file in files]
        return found or [Frame(frame.file, frame.line, title) for frame in self.frames(case.detail)[:1]]

    def _in_the_same_block(self, case: JUnitCase, places: list[Frame]) -> list[Frame]:
        """Tell tests of one title apart by the titles around them."""
        nested = " ".join(NESTING.split(case.name))
        for name in (f"{case.classname or ' '.join(case.groups)} {case.name}", nested):
            lines = {(file, each.test.first_line) for file, each in self.script_tests if each.is_named(name)}
            if named := [place for place in places if (place.file, place.line) in lines]:
                return named
        return places

    @cached_property
    def requests(self) -> list[tuple[str, PostmanRequest]]:
        """List the requests of the Postman collections, each with its file."""
        collections = {file: collection_in(self.sources.text(file)) for file in self._data}
        found = [(file, request) for file, each in collections.items() if each for request in each.requests]
        return [each for each in found if each[0] in self.named] or found

    def requests_of(self, case: JUnitCase) -> list[tuple[str, PostmanRequest]]:
        return [(file, each) for file, each in self.requests if each.name == case.suite] if case.is_newman else []

    def _operations_named(self, name: str) -> list[Frame]:
        documents = {file: each for file in self._data if (each := operations_in(self.sources.text(file)))}
        found = [Frame(file, lines[name], name) for file, lines in documents.items() if name in lines]
        return found[:1] or [Frame(file, 1, name) for file in documents][:1]

    def java_files(self, case: JUnitCase) -> list[str]:
        return self.find(case.classname.partition("$")[0].replace(".", "/") + ".java")

    def _java_tests(self, case: JUnitCase) -> list[Frame]:
        method = re.split(r"[(\[{]", case.name)[0]
        tests = {file: java_tests(self.sources.read(file)).get(method) for file in self.java_files(case)}
        return [Frame(file, test.line if test else 1, method) for file, test in tests.items()]

    def _python_test(self, case: JUnitCase) -> Frame | None:
        """Find a test of pytest or unittest, which give the module and the class as one dotted name."""
        parts = case.groups[-1].split(".") if case.groups else []
        for count in range(len(parts), 0, -1):
            for file in self.find("/".join(parts[:count]) + ".py"):
                function = ".".join([*parts[count:], case.name.partition("[")[0]])
                _, first, _ = self.sources.invariant(Frame(file, 1, function)).lines[0]
                return Frame(file, first, function)
        return None

    def _go_tests(self, case: JUnitCase) -> list[Frame]:
        """Find the function of a Go test or subtest, in the package that the report names."""
        function = case.name.partition("/")[0]
        return [
            Frame(file, tests[function].first_line, function)
            for file, package, tests in self.go_files
            if function in tests and {package, "command-line-arguments"}.intersection(case.groups)
        ]

    @cached_property
    def go_files(self) -> list[tuple[str, str, dict[str, Declaration]]]:
        files = (file for file in self._code if file.endswith("_test.go"))
        return [(file, import_path(file, self.sources), tests_in(self.sources.read(file))) for file in files]

    @property
    def has_go_tests(self) -> bool:
        return bool(self.go_files)

    def _jest_tests_named(self, case: JUnitCase, files: list[str]) -> list[Frame]:
        tests = [(file, each) for file, each in self.script_tests if not files or file in files]
        named = [(file, each) for file, each in tests if each.is_named(case.name)]
        if not named and case.groups[-1:] == (case.name,):  # jest-junit gives the name as the class too
            blocks = {file: scan(self.sources.text(file)).blocks for file in self._scripts}
            around = [file for file in blocks if any(block.title == case.groups[0] for block in blocks[file])]
            named = [(file, each) for file, each in tests if each.ends(case.name) and file in (around or [file])]
            named.sort(key=lambda pair: -len(pair[1].test.title))
            if not named and not files:
                return [Frame(file, 1, case.name) for file in around]
        return [Frame(file, each.test.first_line, each.test.title) for file, each in named]

    @cached_property
    def _scripts(self) -> list[str]:
        files = dict.fromkeys([*self._code, *self._run_as_tests])
        return [file for file in files if re.search(r"\.[cm]?[jt]sx?$", file)]

    @cached_property
    def script_tests(self) -> list[tuple[str, JestTest]]:
        return [(file, each) for file in self._scripts for each in jest_tests(hashed_text(self.sources.read(file)))]

    def has_body(self, place: Frame | None) -> bool:
        """Tell whether the source shows a test here that is meant to run."""
        return any(
            place and (file, each.test.first_line) == (place.file, place.line) and each.test.is_titled(place.function)
            for file, each in self.script_tests
            if not each.is_skipped
        )

    def hash_of(self, place: Frame | None) -> str:
        if place and self.sources.request_at(place):  # its environment may hold the values that it expects
            return self.sources.hash_of(place, [f for f in self._data if f in self.named and f != place.file])
        return self._hashed.hash_of(place)

    def is_hidden(self, places: list[Frame]) -> bool:
        return any(is_within(place.file, self.hidden) for place in places)
