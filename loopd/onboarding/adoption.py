"""Find the live tests that a project has already, and the settings that run them against the target alone."""

import posixpath
import re
import shlex
import shutil
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import urlsplit

from loopd.languages import language_of
from loopd.languages.postman import collection_in, environment_in
from loopd.onboarding import node_apps
from loopd.onboarding.postman_address import FixedAddress, address_variables
from loopd.onboarding.project import ProjectFiles
from loopd.results import Frame
from loopd.suites.layout import is_run_as_test, is_test_folder
from loopd.suites.protected_files import with_imports
from loopd.suites.selecting import is_under
from loopd.suites.source import SuiteSources
from loopd.text import count

_NPX = "npx --no-install"
RECIPES = {
    "Jest": f"JEST_JUNIT_OUTPUT_FILE={{junit}} {_NPX} jest PATHS --reporters=default --reporters=jest-junit {{only}}",
    "Vitest": f"{_NPX} vitest run PATHS --no-cache --reporter=junit --outputFile={{junit}} {{only}}",
    "Mocha": f"{_NPX} mocha PATHS --recursive --reporter xunit --reporter-option output={{junit}} {{only}}",
    "Playwright": f"PLAYWRIGHT_JUNIT_OUTPUT_FILE={{junit}} {_NPX} playwright test PATHS --reporter=line,junit {{only}}",
    "Go": "gotestsum --junitfile {junit} -- PATHS {only}",
    "newman": "newman run PATHS -r cli,junit --reporter-junit-export {junit} {only}",
}
_PACKAGES = {
    "Jest": ("jest", "jest-junit"),
    "Vitest": ("vitest",),
    "Mocha": ("mocha",),
    "Playwright": ("@playwright/test",),
}
_CONFIGS = {
    "Jest": r"jest\.config\.\w+",
    "Vitest": r"vitest\.config\.\w+",
    "Mocha": r"\.mocharc.*",
    "Playwright": r"playwright\.config\.\w+",
}
_READS_TARGET = re.compile(r"\bTARGET_URL\b|\bloopd_http\b")
_STRING = r"""(?P<quote>["'`])(?P<text>(?:\\.|(?!(?P=quote))[^\\\n])*)(?P=quote)"""
_PYTHON_TOKEN = re.compile(rf"""#[^\n]*|\"\"\".*?\"\"\"|'''.*?'''|{_STRING}""", re.DOTALL)
_OTHER_TOKEN = re.compile(rf"//[^\n]*|/\*.*?\*/|{_STRING}", re.DOTALL)
_ADDRESS = re.compile(r"\w+(?:\+\w+)?://\S|(?:localhost|\d+(?:\.\d+){3})(?:[:/]|$)|[\w-]+(?:\.[\w-]+)+:\d+")
# An address is harmless as the default of TARGET_URL, and as data: compared with, or under a key such as "website".
_HARMLESS_AFTER = re.compile(
    r"""TARGET_URL["')\]]*\s*(?:,\s*(?:default\s*=)?|\|\||\?\?|or)\s*f?$"""
    r"""|TARGET_URL[^{}]*== "" \{\s*(?:\w+ =|return) $"""
    r"""|(?:[=!]==?|\.to(?:Be|Equal|Contain)\(|\.(?:starts|ends)[wW]ith\()\s*f?$"""
    r"""|[{,]\s*["']?(?![\w-]*(?i:ur[il]|base|host|server|endpoint|api|origin|prod|stag))[\w$-]+["']?\s*:\s*f?$"""
)
_OTHER_ADDRESS = re.compile(
    r"""(?:\benv\.|(?i:env)\w*(?:\.get)?[(\[]\s*["'])(?!TARGET_URL\b)([A-Z_]*(?:URL|URI|HOST|ENDPOINT|DSN))\b"""
)
_OVERRIDES = re.compile(r"\boverride\s*[=:]\s*[Tt]rue|\bwebServer\b")


@dataclass(frozen=True)
class AdoptedSuite:
    found: str  # what it is, in words
    paths: tuple[str, ...]
    command: str | None = None  # pytest needs none
    install: str = ""  # a command that has to be run first
    kind: str = "pytest"
    live: bool = True
    needs_build: bool = True


class LiveTests(NamedTuple):
    suites: list[AdoptedSuite]
    files: set[str]  # all that read TARGET_URL, even if they are left out
    notes: list[str]  # what was left out, and why


def adopt(project: ProjectFiles, url: str | None) -> LiveTests:
    sources, found = SuiteSources(project.folder), LiveTests([], set(), [])
    found.suites.extend(_test_suites(project, sources, found.files, found.notes))
    found.suites.extend(_collections(project, sources, url, found.notes))
    return found


def test_files(project: ProjectFiles, sources: SuiteSources) -> list[str]:
    return [file for file in project.code_with_tests if _is_test(file, sources)]


def _test_suites(
    project: ProjectFiles, sources: SuiteSources, reading: set[str], notes: list[str]
) -> Iterator[AdoptedSuite]:
    tests = test_files(project, sources)
    if not any(_READS_TARGET.search(sources.text(file)) for file in project.code_with_tests):
        return
    live: defaultdict[str, list[str]] = defaultdict(list)
    for file in tests:
        runner = runner_of(file, project, sources)
        used = _used_by(file, runner, sources)
        if not _reads_target(file, used, sources):
            continue
        reading.add(file)
        if runner not in (*RECIPES, "pytest"):
            continue
        if doubt := next(filter(None, (_doubt(each, sources) for each in used)), ""):
            notes.append(f"{file} is left out, since it may call something other than the target: {doubt}.")
        else:
            live[runner].append(file)
    for runner, files in sorted(live.items(), key=lambda pair: (pair[0] != "pytest", -len(pair[1]))):
        others = [file for file in tests if file not in files and runner_of(file, project, sources) == runner]
        places = {file: _place(file, runner, others, project, sources) for file in files}
        notes += [f"{f} is left out, since {runner} would run other tests with it." for f in files if not places[f]]
        if paths := outermost(sorted(set(filter(None, places.values())))):
            found = f"the {runner} tests in {', '.join(paths[:5])}{', ...' * (len(paths) > 5)}"
            command = _command(runner, paths, sources)
            yield AdoptedSuite(found, paths, command, _to_install(runner, project), "command" if command else "pytest")


def _is_test(file: str, sources: SuiteSources) -> bool:
    if file.endswith((".py", ".go")):
        is_named = bool(re.search(r"(?:^|/)tests?(?:_[^/]*)?\.py$|_test\.(?:py|go)$", file))
    else:
        is_named = is_run_as_test(file) or is_test_folder(posixpath.dirname(file))
    return is_named and language_of(file).count_tests(sources.read(file)) > 0


def runner_of(file: str, project: ProjectFiles, sources: SuiteSources) -> str:
    """Name the runner of a test file, or give nothing if it is not known."""
    if file.endswith((".py", ".go")):
        return "pytest" if file.endswith(".py") else "Go"
    text = "\n".join(map(sources.text, (file, *sources.imported_by(file))))
    imports = {"@playwright/test": "Playwright", "vitest": "Vitest", "@jest/globals": "Jest", "node:test": "node"}
    imported = (
        runner for name, runner in imports.items() if re.search(rf"""(?:from |require\()["']{name}["']""", text)
    )
    needs = node_apps.needs(project)
    return next(imported, next((runner for runner in ("Jest", "Vitest", "Mocha") if runner.lower() in needs), ""))


def _used_by(file: str, runner: str, sources: SuiteSources) -> list[str]:
    """List a test file, the set-up that its runner loads for it, and all that they import."""
    setup = language_of(file).setup_files(file, sources)
    for config in (each for each in sources.files_in("") if re.fullmatch(_CONFIGS.get(runner, ""), each)):
        named = (posixpath.normpath(name) for name in re.findall(r"[\w.-][\w./-]*\.[cm]?[jt]s\b", sources.text(config)))
        setup += [config, *filter(sources.exists, named)]
    return [file, *sorted(with_imports({file, *setup}, sources) - {file})]


def _reads_target(file: str, used: list[str], sources: SuiteSources) -> bool:
    if not any(_READS_TARGET.search(sources.text(each)) for each in used):
        return False
    if not file.endswith((".py", ".go")) or _READS_TARGET.search(sources.text(file)):
        return True
    # A conftest.py or a package serves unit tests too, so go by what these tests use of it.
    for test in _functions(file, sources):
        if any(_READS_TARGET.search(sources.excerpt(*lines)[3]) for lines in sources.invariant(test).lines):
            return True
    return False


def _functions(file: str, sources: SuiteSources) -> Iterator[Frame]:
    owner = ""
    for number, line in enumerate(sources.text(file).split("\n"), 1):
        if heading := re.match(r"class (\w+)", line):
            owner = heading[1]
        elif test := re.match(r"(\s*)(?:(?:async )?def (test\w*)|func (Test\w*))", line):
            yield Frame(file, number, f"{owner}.{test[2]}" if test[1] else test[2] or test[3])


def _doubt(file: str, sources: SuiteSources) -> str:
    """Say how a file could send a test to another address than TARGET_URL, or give nothing."""
    text = sources.text(file)
    for token in (_PYTHON_TOKEN if file.endswith(".py") else _OTHER_TOKEN).finditer(text):
        before = text[max(0, token.start() - 200) : token.start()]
        if _ADDRESS.match(token["text"] or "") and not _HARMLESS_AFTER.search(before):
            line = text.count("\n", 0, token.start()) + 1
            return f"{file}:{line} has an address of its own"
    if other := _OTHER_ADDRESS.search(text):
        return f"{file} reads {other[1]}"
    if setting := _OVERRIDES.search(text) or (".mocharc" in file and re.search(r"\bspec\b[\"']?\s*:", text)):
        return f"{file} sets {setting[0].rstrip(':')}"
    return ""


def _place(file: str, runner: str, others: list[str], project: ProjectFiles, sources: SuiteSources) -> str:
    """Give the file's folder if that holds only live tests, so that new ones are run too, or else the file itself."""
    folder = posixpath.dirname(file)
    if runner == "Go":  # which runs a whole package
        beside = (each for each in others if posixpath.dirname(each) == folder)
        return (
            ""
            if any(_doubt(used, sources) for each in beside for used in _used_by(each, runner, sources))
            else folder or "."
        )

    def selects_others(path: str) -> bool:
        if runner in ("pytest", "Mocha"):
            return any(is_under(other, path.rstrip("/")) for other in others)
        return any(path.lower() in str(project.folder / other).lower() for other in others)  # to them it is a pattern

    inside = (each for each in project.code_with_tests if is_under(each, folder))
    if is_test_folder(folder) and not selects_others(f"{folder}/") and not any(_doubt(f, sources) for f in inside):
        is_found_there = runner != "Mocha" or file.endswith("js")
        return folder if is_found_there else file
    return "" if selects_others(file) else file


def outermost(paths: list[str]) -> tuple[str, ...]:
    return tuple(path for path in paths if not any(path.startswith(f"{other}/") for other in paths))


def _command(runner: str, paths: tuple[str, ...], sources: SuiteSources) -> str | None:
    if runner == "pytest":
        return None
    words = (f"./{path}" if runner == "Go" else path if sources.exists(path) else f"{path}/" for path in paths)
    return RECIPES[runner].replace("PATHS", shlex.join(words))


def _to_install(runner: str, project: ProjectFiles) -> str:
    if runner == "Go":
        return "" if shutil.which("gotestsum") else "go install gotest.tools/gotestsum@latest"
    missing = [name for name in _PACKAGES.get(runner, ()) if not project.nearest(f"node_modules/{name}")]
    return node_apps.add_command(project, missing) if missing else ""


def _collections(
    project: ProjectFiles, sources: SuiteSources, url: str | None, notes: list[str]
) -> Iterator[AdoptedSuite]:
    collections = {file: found for file in project.json_files if (found := collection_in(sources.text(file)))}
    for file in project.json_files:
        text = sources.text(file)
        seems_one = re.search(r"postman_(?:collection|environment)", file.lower()) or '"_postman_' in text
        if seems_one and file not in collections and environment_in(text) is None and '"globals"' not in text:
            notes.append(f"{file} is left out, since it is not valid JSON in Postman's format 2. Export it again.")
    sizes = {file: sum(len(request.assertions) for request in each.requests) for file, each in collections.items()}
    for file in sorted(collections, key=lambda file: -sizes[file]):
        if not sizes[file]:
            notes.append(f"{file} is left out, since none of its requests has a test.")
            continue
        environment, values = _environment(file, project, sources)
        try:
            variables = address_variables(collections[file], values, url is None or bool(urlsplit(url).port))
        except FixedAddress as reason:
            notes.append(f"{file} is left out, since {reason}. Have every request start with {{{{baseUrl}}}}.")
            continue
        named = shlex.join([file, *(["-e", environment] if environment else [])])
        settings = (f'--env-var "{name}={words}"' for name, words in variables.items())
        is_local = bool(project.nearest("node_modules/newman"))
        yield AdoptedSuite(
            f"the Postman collection {file}, with {count(sizes[file], 'assertion')}",
            tuple(filter(None, (file, environment))),
            f"{_NPX} " * is_local + RECIPES["newman"].replace("PATHS", " ".join([named, *settings])),
            "" if is_local or shutil.which("newman") else "npm install --global newman",
            "command",
        )


def _environment(collection: str, project: ProjectFiles, sources: SuiteSources) -> tuple[str, dict[str, str]]:
    """Choose the environment that is likeliest to suit a service on this machine, of those that the collection uses."""
    text = sources.text(collection)
    found = {file: values for file in project.json_files if (values := environment_in(sources.text(file)))}

    def rank(file: str) -> tuple[bool, ...]:
        name, values = posixpath.basename(file).lower(), " ".join(found[file].values())
        is_local = "local" in name or bool(re.search(r"localhost|127\.0\.0\.1", values))
        is_beside = posixpath.dirname(file) == posixpath.dirname(collection)
        return is_local, "prod" not in name, bool(re.search("dev|test", name)), is_beside

    best = max((file for file in found if any(name in text for name in found[file])), key=rank, default="")
    return best, found.get(best, {})
