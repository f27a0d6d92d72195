"""Find the suite's tests, helpers and data, which no patch may change."""

import os
import posixpath
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from loopd.config.schema import Config, SuiteConfig
from loopd.languages import language_of, role_of
from loopd.results import Selection
from loopd.suites.layout import USES_A_RUNNER, is_run_as_test, is_test_folder, named_in
from loopd.suites.selecting import files_of, is_under, is_within
from loopd.suites.several import places_of, shared_out
from loopd.suites.source import SuiteSources

_DEFINES_TESTS = re.compile(r"^\s*(?:(?:async )?def test|(?:test|it)\s*\()", re.MULTILINE)


@dataclass(frozen=True)
class ProtectedFiles:
    """Each set holds files, named from the repo's root."""

    own: frozenset[str]  # the suite, and what it imports directly
    indirect: frozenset[str]  # what those imports import in turn
    hidden_files: frozenset[str]  # hidden invariants, and helpers that only they use


def protected_files(
    config: Config, selection: Selection, root: Path, folder: Path, files: Collection[str]
) -> ProtectedFiles:
    sources, selections = SuiteSources(root, files), shared_out(selection, config, places_of(config, folder))
    paths = [path for suite in config.all_suites.values() for path in suite.hidden]
    hidden = [os.path.relpath(folder / path, root) for path in files_of(paths, folder)]
    found = [
        _of_suite(suite, selections.get(name, Selection()), hidden, sources, folder, files)
        for name, suite in config.all_suites.items()
    ]
    own = frozenset().union(*(each.own for each in found))
    return ProtectedFiles(
        own,
        frozenset().union(*(each.indirect for each in found)) - own,
        frozenset().union(*(each.hidden_files for each in found)),
    )


def _of_suite(
    config: SuiteConfig,
    selection: Selection,
    all_hidden: list[str],
    sources: SuiteSources,
    folder: Path,
    files: Collection[str],
) -> ProtectedFiles:
    root = sources.root

    def from_root(paths: Iterable[str]) -> list[str]:
        return [os.path.relpath(folder / path, root) for path in files_of(list(paths), folder)]

    project = os.path.relpath(folder, root)
    hidden_places = from_root(config.hidden)
    places = from_root([*config.paths, *selection.paths, *(named_in(config.command, folder) if config.live else ())])
    hidden = {file for file in files if is_within(file, hidden_places)} if hidden_places else set()
    tests, beside = _suite_files(places, project, files, sources, config.live)
    if not tests and config.kind == "command":
        tests, beside = _suite_files([project], project, files, sources, config.live)
    suite = _with_setup(tests | hidden, sources) | beside
    if config.live:
        own = suite | _imports(suite, sources)
    else:  # what they import is the application, unless it is test code too
        own = suite | {file for file in with_imports(suite, sources) if _is_test_code(file, project, sources)}

    visible = with_imports(_with_setup({file for file in tests if not is_within(file, all_hidden)}, sources), sources)
    helpers = {
        file
        for file in with_imports(hidden, sources) - visible
        if file in own or is_test_folder(posixpath.dirname(file))
    }
    data = _mentioned(beside, hidden | helpers, sources)
    return ProtectedFiles(
        frozenset(own),
        frozenset(with_imports(own, sources) - own if config.live else ()),
        frozenset(hidden | helpers | (data - _mentioned(data, visible, sources) - visible)),
    )


def _suite_files(
    places: list[str], project: str, files: Collection[str], sources: SuiteSources, is_live: bool
) -> tuple[set[str], set[str]]:
    """Find the tests, and the other files of those folders that do not hold the app as well."""
    tests, beside = set(), set()
    for place in places:
        if sources.exists(place):
            tests.add(place)
            continue
        inside = {file for file in files if is_under(file, place)}
        code = {file for file in inside if role_of(file) == "code"}
        found = set(filter(is_run_as_test, code)) or {f for f in code if _DEFINES_TESTS.search(sources.text(f))}
        tests |= found
        if is_under(project, place):
            beside |= {f for f in inside if is_test_folder(posixpath.dirname(f).removeprefix(project))}
        elif is_test_folder(os.path.relpath(place, project)) or (
            is_live and found and _only_tests(code, found, sources)
        ):
            beside |= inside
        elif not is_live:
            beside |= {f for f in inside if is_test_folder(posixpath.dirname(f).removeprefix(place))}
    return tests, beside


def _is_test_code(file: str, project: str, sources: SuiteSources) -> bool:
    return is_test_folder(posixpath.dirname(file).removeprefix(project)) or bool(
        USES_A_RUNNER.search(sources.text(file))
    )


def _only_tests(code: set[str], tests: set[str], sources: SuiteSources) -> bool:
    return all(file.endswith("/__init__.py") for file in code - tests - _imports(tests, sources))


def _imports(files: Iterable[str], sources: SuiteSources) -> set[str]:
    return {imported for file in files for imported in sources.imported_by(file)}


def _with_setup(tests: set[str], sources: SuiteSources) -> set[str]:
    return tests.union(*(language_of(file).setup_files(file, sources) for file in tests))


def with_imports(files: set[str], sources: SuiteSources) -> set[str]:
    found = new = set(files)
    while new := _imports(new, sources) - found:
        found |= new
    return found


def _mentioned(candidates: set[str], readers: set[str], sources: SuiteSources) -> set[str]:
    """Find the data files whose names appear in the readers."""
    data = {file for file in candidates if role_of(file) != "code"}
    return {file for file in data if any(posixpath.basename(file) in sources.text(reader) for reader in readers)}
