"""Run Jest, Vitest or `node --test`, each with a reporter of loopd's."""

import json
import re
import shlex
from collections.abc import Iterable, Mapping
from itertools import pairwise
from pathlib import Path

from loopd.errors import SuiteBroken
from loopd.suites.layout import is_run_as_test, words_in
from loopd.suites.native.runner import PROBES, NativeRunner, RunnerRequest
from loopd.system.children import Message

MAX_PATTERN_CHARACTERS = 30_000  # one argument may have 128 kB
_RUNS_A_SCRIPT = re.compile(r"\b(?:npm|pnpm|yarn|bun) +(?:run(?:-script)? +)?([\w:.-]+)(?: +--(?= |$))?")
_NODES_TEST = re.compile(r"(?<=\s)--test(?=\s|$)([^;&|<>]*)")
_NODES_REPORTERS = re.compile(r"\s--test-reporter(?:-destination)?[= ]+\S+")
_NODES_FILE_OPTIONS = ("--import", "--require", "-r", "--loader", "--experimental-loader", "--env-file")


class _ScriptRunner(NativeRunner):
    remedy = "Run suite.command by hand to see why. It, or the script that it names, must end in the runner."

    def with_arguments(self, *arguments: str) -> str:
        """npm keeps the options for itself unless they follow `--`."""
        last = re.split(r"&&|;", self.command)[-1].split()
        return super().with_arguments(*["--"] * ("npm" in last and "--" not in last), *arguments)


class Jest(_ScriptRunner):
    default_command = "npx --no-install jest"

    def invocation(self, request: RunnerRequest, env: Mapping[str, str]) -> tuple[str, dict[str, str]]:
        # Jest refuses --runInBand beside a number of workers.
        has_workers = any(re.match(r"-w|--max-?[wW]orkers", word) for word in words_in(self.command, request.folder))
        return self.with_arguments(
            *("--ci=true", "--bail=0", "--coverage=false", "--watchAll=false", "--watchman=false", "--forceExit=true"),
            *["--runInBand=true"] * (request.is_traced and not has_workers),
            *(f"^{re.escape(str(request.folder / place))}(/|$)" for place in request.places),
            *_name_pattern(request),
            "--testLocationInResults",
            f"--reporters={PROBES / 'jest_reporter.cjs'}",
        ), {}


class Vitest(_ScriptRunner):
    default_command = "npx --no-install vitest run"

    def invocation(self, request: RunnerRequest, env: Mapping[str, str]) -> tuple[str, dict[str, str]]:
        has_pool = "--pool" in words_in(self.command, request.folder)
        return self.with_arguments(
            f"--reporter={PROBES / 'vitest_reporter.mjs'}",
            *(str(request.folder / place) for place in request.places),
            *_name_pattern(request),
            *["--pool=forks"] * (request.is_traced and not has_pool),  # a thread cannot be traced
            *["--no-file-parallelism"] * request.is_traced,
            *("--no-cache", "--no-watch"),
        ), {}


class NodeTest(NativeRunner):
    """It chooses tests by file, since what its name patterns mean for subtests differs between versions."""

    default_command = "node --test"

    def events(self, request: RunnerRequest, printed: str) -> Iterable[Message]:
        pairs = pairwise(words_in(self.command, request.folder))
        yield {"event": "judges", "files": [word for before, word in pairs if before in _NODES_FILE_OPTIONS]}
        yield from super().events(request, printed)

    def invocation(self, request: RunnerRequest, env: Mapping[str, str]) -> tuple[str, dict[str, str]]:
        # Node takes no option after a file, so a script has to be written out.
        line = _NODES_REPORTERS.sub("", _written_out(self.command, request.folder))
        if not (found := _NODES_TEST.search(line)):
            raise SuiteBroken("suite.command does not run `node --test`.", "Name that, or a script that runs it.")
        options = [
            f"--test-reporter={(PROBES / 'node_reporter.cjs').as_uri()}",
            f"--require={PROBES / 'node_setup.cjs'}",
            *["--test-concurrency=1"] * request.is_traced,
        ]
        rest = found[1]
        if files := [file for place in request.places for file in _scripts_in(place, request.folder)]:
            rest = " ".join(["", *_without_files(rest.split(), request.folder), shlex.join(files), ""])
        line = f"{line[: found.start()]}--test {shlex.join(options)}{rest}{line[found.end() :]}"
        # This gives it the PATH and the variables of a script.
        return shlex.join(["npm", "exec", "--offline", "--call", line]) if _RUNS_A_SCRIPT.search(
            self.command
        ) else line, {}


def _name_pattern(request: RunnerRequest) -> list[str]:
    """Both runners match the titles joined by spaces."""
    names = ("(?: > | )".join(map(re.escape, name.split(" > "))) for name in request.names)
    in_any_case = "".join(f"[{c.lower()}{c.upper()}]" if c.isalpha() else re.escape(c) for c in request.keyword)
    pattern = "|".join(f"(?:^| ){name}$" for name in names) or in_any_case.replace(r"\ >\ ", "(?: > | )")
    return [f"--testNamePattern={pattern}"] if 0 < len(pattern) <= MAX_PATTERN_CHARACTERS else []


def _written_out(command: str, folder: Path, depth: int = 3) -> str:
    """Put each script of package.json that the command runs in its place, after its `pre` script."""
    try:
        scripts = dict(json.loads((folder / "package.json").read_bytes())["scripts"])
    except (OSError, ValueError, KeyError, TypeError):
        return command

    def script(found: re.Match[str]) -> str:
        if found[1] not in scripts or "--test" not in (inner := _written_out(scripts[found[1]], folder, depth - 1)):
            return found[0]
        return " && ".join(filter(None, [scripts.get(f"pre{found[1]}"), inner]))

    return _RUNS_A_SCRIPT.sub(script, command) if depth else command


def _scripts_in(place: str, folder: Path) -> list[str]:
    """List a folder's tests, since only some versions of Node take a folder."""
    if (folder / place).is_file():
        return [f"./{place}"]
    paths = (str(path.relative_to(folder)) for path in sorted((folder / place).rglob("*.*[jt]s")))
    scripts = [f"./{path}" for path in paths if "node_modules/" not in path]
    return list(filter(is_run_as_test, scripts)) or scripts


def _without_files(words: list[str], folder: Path) -> list[str]:
    def names_tests(word: str) -> bool:
        return word[0] != "-" and (
            "*" in word or is_run_as_test(word.strip("\"'")) or (folder / word.strip("\"'")).exists()
        )

    pairs = pairwise(["", *words])
    return [word for before, word in pairs if before in _NODES_FILE_OPTIONS or not names_tests(word)]
