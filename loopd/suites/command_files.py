"""This module ties the cases in a report to the files of the repo, which few runners do themselves."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from loopd.config.schema import SuiteConfig
from loopd.languages import language_of, role_of
from loopd.languages.go import Declaration, import_path, tests_in
from loopd.languages.jest import JestTest, describes, jest_tests
from loopd.languages.language import TitledTest, hashed_text
from loopd.results import Frame
from loopd.suites.junit import JUnitCase
from loopd.suites.layout import is_named_as_test, is_run_as_test, named_in
from loopd.suites.selecting import files_of, is_within
from loopd.suites.source import SuiteSources

_PLACE = re.compile(r'File "([^"]+)", line (\d+)|([^\s():"\']+\.\w+):(\d+)')
_NESTING = re.compile(" [>\N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK}] ")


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
        self._by_whole_name: set[Frame] = set()  # the Jest and Go tests that `locate` has found
        self._titled: defaultdict[str, list[tuple[str, TitledTest]]] = defaultdict(list)
        for file in self._code:
            for test in language_of(file).titled_tests(self.sources.read(file)):
                self._titled[test.title].append((file, test))

    def count_tests(self) -> int:
        """Estimate the number of tests from their source."""
        defined = sum(language_of(file).count_tests(self.sources.read(file)) for file in self._code)
        return max(defined, sum(map(is_named_as_test, self.files)))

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
            for python_name, python_line, name, line in _PLACE.findall(text)
            if len(files := self.find(python_name or name)) == 1
        ]
        # Playwright's heading is where the test starts, and no frame.
        if found and language_of(found[0].file).prints_innermost_frame_first:
            found = found[1 if len(found) > 1 and _NESTING.search(text.partition("\n")[0]) else 0 :][::-1]
        return tuple(dict.fromkeys(found))

    def locate(self, case: JUnitCase) -> list[Frame]:
        """Find where the case may be defined, likeliest first."""
        if files := self.find(case.name):
            return [Frame(file, 1) for file in files]
        title = _NESTING.split(case.name)[-1]
        if python := self._python_test(case):
            return [python]
        files = next(filter(None, map(self.find, (case.file, *case.groups))), [])
        tests = self._titled.get(title) or [
            pair for pairs in self._titled.values() for pair in pairs if pair[1].is_titled(title)
        ]
        found = [Frame(file, test.first_line, title) for file, test in tests if not files or file in files]
        if not found:
            found = self._go_tests(case) or self._jest_tests_named(case, files)
            self._by_whole_name.update(found)
        found = found or [Frame(file, 1, title) for file in files]
        return found or [Frame(frame.file, frame.line, title) for frame in self.frames(case.detail)[:1]]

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
            for file, package, tests in self._go_files
            if function in tests and {package, "command-line-arguments"}.intersection(case.groups)
        ]

    @cached_property
    def _go_files(self) -> list[tuple[str, str, dict[str, Declaration]]]:
        files = (file for file in self._code if file.endswith("_test.go"))
        return [(file, import_path(file, self.sources), tests_in(self.sources.read(file))) for file in files]

    @property
    def has_go_tests(self) -> bool:
        return bool(self._go_files)

    def _jest_tests_named(self, case: JUnitCase, files: list[str]) -> list[Frame]:
        tests = [(file, each) for file, each in self._jest_tests if not files or file in files]
        named = [(file, each) for file, each in tests if each.is_named(case.name)]
        if not named and case.groups[-1:] == (case.name,):  # jest-junit gives the name as the class too
            around = [file for file in self._scripts if describes(self.sources.text(file), case.groups[0])]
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
    def _jest_tests(self) -> list[tuple[str, JestTest]]:
        return [(file, each) for file in self._scripts for each in jest_tests(hashed_text(self.sources.read(file)))]

    def has_body(self, place: Frame | None) -> bool:
        """Tell whether the source shows a test here that is no to-do."""
        return any(
            place and (file, each.test.first_line) == (place.file, place.line) and each.test.is_titled(place.function)
            for file, each in self._jest_tests
            if not each.is_todo
        )

    def hash_of(self, place: Frame | None) -> str:
        if place and place in self._by_whole_name:
            return self.sources.hash_with_files(place)
        return self.sources.hash_of(place)

    def is_hidden(self, places: list[Frame]) -> bool:
        return any(is_within(place.file, self.hidden) for place in places)
