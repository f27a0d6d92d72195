"""List the ways in which a project's in-process tests may be run. Only a trial tells which of them works."""

import configparser
import posixpath
import re
import shlex
import tomllib
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from loopd.onboarding import go_apps, node_apps, python_apps
from loopd.onboarding.adoption import AdoptedSuite, outermost, runner_of, test_files
from loopd.onboarding.project import ProjectFiles
from loopd.suites.layout import is_test_folder
from loopd.suites.selecting import is_under
from loopd.suites.source import SuiteSources

_PYTEST_TABLES = {"pytest.ini": "pytest", "tox.ini": "pytest", "setup.cfg": "tool:pytest"}
_TEST_SETTINGS = re.compile(r"(?:^|/)(?:settings[/_]test(?:s|ing)?|test_settings)\.py$")
_NODE_RUNNERS = {  # each with its kind, and how a script calls it
    "Jest": ("jest", r"\bjest(?:\.js)?(?:\s|$)"),
    "Vitest": ("vitest", r"\bvitest(?:\s|$)"),
    "node": ("node", r"\s--test(?:\s|$)"),
    "Mocha": ("command", r"\b_?mocha(?:\s|$)"),
}
_MOCHA_REPORT = "--reporter xunit --reporter-option output={junit} {only}"


def find(project: ProjectFiles, live: Collection[str]) -> list[list[AdoptedSuite]]:
    """Give the likeliest ways first, for each runner. The `live` files call a service, and are left out."""
    sources = SuiteSources(project.folder)
    by_runner: dict[str, list[str]] = {}
    for file in test_files(project, sources):
        by_runner.setdefault(runner_of(file, project, sources), []).append(file)
    found = []
    for runner, files in by_runner.items():
        others = [file for file in files if file in live or is_under(file, "invariants")]
        if not (own := [file for file in files if file not in others]):
            continue
        paths = _paths(own, others) if others else ()
        if runner == "pytest":
            found.append(list(_python(project, paths or _testpaths(project) or _paths(own, []))))
        elif runner == "Go" and project.text("go.mod"):
            packages = {posixpath.dirname(file) for file in own} - {posixpath.dirname(file) for file in others}
            if paths := tuple(sorted(filter(None, packages))) if others else (".",):
                found.append([AdoptedSuite("the Go tests", paths, kind="go", live=False)])
        elif runner in _NODE_RUNNERS:
            found.append(list(_node(project, runner, paths, own)))
    return found


def project_with_the_tests(project: ProjectFiles) -> tuple[ProjectFiles, list[str]]:
    """Choose a subfolder such as backend/ if this folder only holds projects, and name the others that have tests."""
    sources = SuiteSources(project.folder)
    inner = {str(folder): ProjectFiles(project.repo, project.folder / folder) for folder in project.packages}
    counts = {name: len(test_files(each, SuiteSources(each.folder))) for name, each in inner.items()}
    ranked = sorted(filter(counts.get, inner), key=lambda name: (node_apps.is_front_end(inner[name]), -counts[name]))
    if not ranked:
        return project, []
    outer = ProjectFiles(project.repo, project.folder, without=tuple(project.packages))
    has_service = node_apps.runs_on_packages(outer) or python_apps.recognise(outer) or go_apps.recognise(outer)
    if has_service or test_files(outer, sources):
        return project, [name for name in ranked if Path(name) in project.subprojects]
    return inner[ranked[0]], ranked[1:]


def _paths(own: list[str], others: list[str]) -> tuple[str, ...]:
    """Name folders where they hold no other tests, so that new files are run too."""

    def place(file: str) -> str:
        folders = [str(folder) for folder in reversed(Path(file).parents[:-1])]
        usable = [folder for folder in folders if not any(is_under(other, folder) for other in others)]
        return next(filter(is_test_folder, usable), usable[-1] if usable else file)

    return outermost(sorted(set(map(place, own))))


def _pytest_options(project: ProjectFiles) -> dict[str, object]:
    with suppress(tomllib.TOMLDecodeError):
        if table := tomllib.loads(project.text("pyproject.toml")).get("tool", {}).get("pytest"):
            return dict(table.get("ini_options", table))
    for file, name in _PYTEST_TABLES.items():
        parser = configparser.ConfigParser(interpolation=None)
        with suppress(configparser.Error):
            parser.read_string(project.text(file))
            return dict(parser.items(name))
    return {}


def _testpaths(project: ProjectFiles) -> tuple[str, ...]:
    named = _pytest_options(project).get("testpaths", "")
    paths = map(str, named) if isinstance(named, list) else str(named).split()
    return tuple(path for path in paths if (project.folder / path).exists())


def _python(project: ProjectFiles, paths: tuple[str, ...]) -> Iterator[AdoptedSuite]:
    by_pytest = AdoptedSuite(
        f"the pytest tests in {', '.join(paths[:5])}{', ...' * (len(paths) > 5)}", paths, live=False
    )
    manage = python_apps.manage_script(project)
    has_conftest = any(posixpath.basename(file) == "conftest.py" for file in project.code_with_tests)
    if not manage or has_conftest or _pytest_options(project):
        yield by_pytest
    if manage:
        modules = [Path(file) for file in project.code_with_tests if _TEST_SETTINGS.search(file)]
        modules = [
            each for each in modules if each.is_relative_to(manage.parent) and "def test" not in project.text(each)
        ]
        names = [".".join(each.relative_to(manage.parent).with_suffix("").parts) for each in modules[:1]]
        for flags in (*([f"--settings={name}"] for name in names), []):
            command = shlex.join(["python", str(manage), "test", *flags])
            yield AdoptedSuite(f"the tests of `{command}`", (".",), command, kind="django", live=False)


def _node(project: ProjectFiles, runner: str, paths: tuple[str, ...], own: list[str]) -> Iterator[AdoptedSuite]:
    """Prefer the project's own script, which sets variables and runs migrations. It may choose the files too."""
    kind, call = _NODE_RUNNERS[runner]
    script = None if paths else node_apps.test_script(project, call)
    found = f"the {runner} tests" + f" of `{script}`" * bool(script)
    if kind != "command":
        yield AdoptedSuite(found, paths or (".",), script, kind=kind, live=False)
        return
    paths = paths or _paths(own, [])
    start = script + " --" * script.startswith("npm") if script else f"npx --no-install mocha {shlex.join(paths)}"
    yield AdoptedSuite(found, paths, f"{start}{' --recursive' * (not script)} {_MOCHA_REPORT}", kind=kind, live=False)
