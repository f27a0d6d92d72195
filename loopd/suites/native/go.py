"""Run `go test`, and put what `-json` prints in the form that the other runners' probes write."""

import os
import posixpath
import re
import shlex
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path

from loopd.languages.go import tests_in
from loopd.languages.go_modules import modules_in, path_in
from loopd.results import Result
from loopd.suites.native.runner import PROBES, NativeRunner, RunnerRequest, json_lines
from loopd.system.children import Message

TRACED_FAILURES, TRACED_PASSES = 4, 6  # each costs a link of the test binary
_VERDICTS = {"pass": "passed", "fail": "failed", "skip": "skipped"}
_PROGRESS = re.compile(r"\s*(?:=== [A-Z]+ |--- (?:FAIL|SKIP|PASS): |(?:FAIL|PASS|ok)\s|exit status \d|coverage: )")
_NOT_BUILT = re.compile(r"^FAIL\s+(\S+) \[(?:build|setup) failed]", re.MULTILINE)
_OUTSIDE_THE_TESTS = re.compile(r"^(?:testing\.|created by testing\.|runtime[./]|panic\().*\n\t.*\n", re.MULTILINE)


class Go(NativeRunner):
    default_command = "go test"
    remedy = "Run suite.command by hand to see why. It must end in `go test` and its flags, with no packages."

    def invocation(self, request: RunnerRequest, env: Mapping[str, str]) -> tuple[str, dict[str, str]]:
        packages = [
            f"./{posixpath.dirname(place)}" if place.endswith(".go") else f"./{posixpath.normpath(f'{place}/...')}"
            for place in request.places or ["."]
        ]
        # A subtest may need its siblings, so only a trace runs it without them.
        parts = request.names[0].split("/") if request.is_traced else []
        pattern = "/".join(f"^{re.escape(part)}$" for part in parts)
        pattern = pattern or "|".join(dict.fromkeys(f"^{name.partition('/')[0]}$" for name in request.names))
        profile = f"{env.get('LOOPD_TRACE')}/profile.{time.time_ns()}"  # the tracer tells the test by the time
        command = self.with_arguments(
            "-json",
            *["-count=1"] * ("-count" not in self.command),  # or Go answers from its cache
            *([f'-exec=sh "{PROBES / "go_exec.sh"}"'] if self._is_wrapped else []),
            "-failfast=false",
            *([f"-run={pattern}"] if pattern else []),
            *(["-coverpkg=./...", f"-coverprofile={profile}"] if request.is_traced else []),
            *dict.fromkeys(packages),
        )
        return f"{command} >>{shlex.quote(str(request.scratch / 'events'))}", {}

    @property
    def _is_wrapped(self) -> bool:
        return "-exec" not in self.command

    def events(self, request: RunnerRequest, printed: str) -> Iterable[Message]:
        finished = request.scratch / "finished"
        folders = finished.read_text("utf-8", "replace").splitlines() if finished.exists() else []
        return translated(request.scratch / "events", request.root, printed, folders if self._is_wrapped else None)


def translated(report: Path, root: Path, printed: str, finished: list[str] | None) -> Iterator[Message]:
    """`finished` lists the folders whose tests are known to have run to their end."""
    modules = modules_in(root)
    folder_of = cache(lambda package: os.path.dirname(path_in(f"{package}/file", modules)))
    defined = cache(lambda package: _tests_in(Path(folder_of(package))))
    output: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    last: dict[str, str] = {}  # for each package, the file of the latest test
    latest: dict[str, str | None] = {}  # and its latest action
    failed: defaultdict[str, list[str]] = defaultdict(list)
    running: defaultdict[str, dict[str, Message]] = defaultdict(dict)
    # Before Go 1.24, the compiler's errors go to stderr, and the packages that they break are named in plain text.
    unbuilt = _NOT_BUILT.findall(report.read_text("utf-8", "replace"))

    def account(package: str, name: str) -> str:
        text = _OUTSIDE_THE_TESTS.sub("", "".join(output.pop((package, name), [])))
        return re.sub(r"(?m)^\s+(\w+\.go:\d+: )", lambda found: f"{folder_of(package)}/{found[1]}", text)

    for each in json_lines(report):
        action, package, name = each.get("Action"), each.get("Package", ""), each.get("Test", "")
        latest[package] = action
        if action == "build-output":
            printed += f"\n{each['Output'].rstrip()}"
        elif action == "output":
            unbuilt += _NOT_BUILT.findall(each["Output"]) if not name else []
            if not _PROGRESS.match(each["Output"]):
                output[package, name].append(each["Output"])
        elif name:
            function = name.partition("/")[0]
            file, line = defined(package).get(function, (folder_of(package), 1))
            last[package], place = file, {"file": file, "name": name}
            if action in ("run", "cont"):
                running[package][name] = {**place, "title": function, "line": line}
                yield {"event": "start", **running[package][name]}
            elif action == "pause":
                running[package].pop(name, None)
                yield {"event": "stop", **place}
            elif action in _VERDICTS:
                told = {
                    "verdict": _VERDICTS[action],
                    "detail": account(package, name),
                    "seconds": each.get("Elapsed", 0),
                }
                if action == "fail":
                    if not told["detail"] and any(other.startswith(f"{name}/") for other in failed[package]):
                        told["message"] = "A subtest failed."
                    failed[package].append(name)
                running[package].pop(name, None)
                is_last = "panic: " in told["detail"]
                yield {"event": "test", **place, "title": function, "line": line, **told, "cut_short": is_last}
        elif action == "fail" and running[package]:  # as after log.Fatal
            for name, place in running.pop(package).items():
                detail = f"The test binary ended during this test.\n{account(package, name)}{account(package, '')}"
                yield {"event": "test", **place, "verdict": "failed", "detail": detail, "cut_short": True}
        elif action == "fail" and not failed[package] and package not in unbuilt:
            files = [last[package]] if package in last else sorted({file for file, _ in defined(package).values()})
            detail = account(package, "") or "The package's tests failed as a whole."
            yield from ({"event": "error", "file": file, "detail": detail} for file in files)
    for package, file in last.items():
        if latest[package] == "pass" and finished is not None and folder_of(package) not in finished:
            yield {"event": "forged", "file": file}
    for package in dict.fromkeys(unbuilt):
        files = sorted({file for file, _ in defined(package).values()})
        yield from ({"event": "error", "file": file, "detail": printed} for file in files)
    if last or any(map(defined, unbuilt)):
        yield {"event": "end"}


def _tests_in(folder: Path) -> dict[str, tuple[str, int]]:
    files = sorted(folder.glob("*_test.go")) if folder.is_absolute() else []
    return {name: (str(file), each.first_line) for file in files for name, each in tests_in(file.read_bytes()).items()}


def tests_to_trace(results: Sequence[Result]) -> list[Result]:
    """Choose some failures, and the passing tests that are nearest to them, to tell the faulty lines from the rest."""
    parents = {each.id.rpartition("/")[0] for each in results if "/" in each.id.partition("::")[2]}
    tests = [each for each in results if "::" in each.id and each.id not in parents and not each.cut_short]
    failed = [each for each in tests if each.verdict == "failed"][:TRACED_FAILURES]

    def nearness(test: Result) -> int:
        return max(len(os.path.commonprefix([test.id, each.id])) for each in failed)  # noqa: RUF071

    passed = [each for each in tests if each.verdict == "passed" and failed]
    return [*failed, *sorted(passed, key=nearness, reverse=True)[:TRACED_PASSES]]
