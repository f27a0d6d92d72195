"""Tell Go's toolchain how to build in the scratch worktree: with a cache that it may write, and with the probe."""

import json
import os
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from loopd.config.schema import TargetConfig
from loopd.repo.packages.install_commands import cache_folder, reached
from loopd.system.files import write_whole
from loopd.targets.environment import Environment
from loopd.targets.shell import Shell
from loopd.trace.redirect import BOOT

FIRST_WITH_COVERAGE = (1, 20)
# This compiles the module and all that it imports, and writes only to the cache.
FILL_CACHE = "go list -e -export -deps ./... >/dev/null"
_RUNS_GO = re.compile(r"(?i)\bgo[)}]? +(?:-C \S+ )?(?:build|run|install)\b")  # also as $(GO) in a Makefile


class GoToolchain:
    def __init__(self, target: TargetConfig, shell: Shell, note: Callable[[str, str], None]) -> None:
        self.target = target
        self.shell = shell
        self.note = partial(note, "trace")
        self._settings: dict[str, str] | None = None
        self._is_run: bool | None = None
        self._filled: set[tuple[str, ...]] = set()

    def set_up(self, environment: Environment, traced: bool) -> Environment:
        """Give the environment with the variables that Go needs. One without Go comes back as it is."""
        is_named, is_module = self._is_named(environment.folder), _is_module(environment)
        if not (is_named or is_module) or not (settings := self._ask()):
            return environment
        variables = {}
        toolchain = (Path(settings[name]) for name in ("GOENV", "GOMODCACHE", "GOROOT") if settings.get(name))
        environment = environment.also_reading(*(path.resolve() for path in toolchain if path.is_absolute()))
        if environment.limits and not _may_write(Path(settings["GOCACHE"]), environment.limits.writable):
            variables["GOCACHE"] = str(cache_folder(environment.tree) / "go-build")
            environment = environment.with_variables(**variables)  # a suite in Go is sandboxed too
        if traced and not (why := _why_untraceable(settings)):
            variables |= _coverage(settings, environment)
        elif traced and is_named:  # otherwise it may be only the suite that is written in Go
            self.note(why)
        environment = replace(environment, command_variables=variables)
        # `go run` would otherwise spend the time that it has to get ready on compiling the standard library.
        if variables and is_named and not self.target.build and tuple(variables) not in self._filled:
            self._filled.add(tuple(variables))
            self.shell.run(FILL_CACHE, environment)
        return environment

    def _is_named(self, folder: Path) -> bool:
        """Tell whether the target's commands run Go, themselves or through a script."""
        if self._is_run is None:
            commands = filter(None, (self.target.start, self.target.build, self.target.prepare))
            self._is_run = bool(_RUNS_GO.search(reached(commands, folder)))
        return self._is_run

    def _ask(self) -> dict[str, str]:
        """Give Go's own settings, which its config file can hold too. There are none if Go is not installed."""
        if self._settings is None:
            command = "go env -json GOCACHE GOENV GOFLAGS GOMODCACHE GOROOT GOVERSION 2>/dev/null"
            done = self.shell.run(command, self.shell.environment(self.shell.settings.root))
            try:
                self._settings = json.loads(done.text)
            except ValueError:
                self._settings = {}
        return self._settings


def _is_module(environment: Environment) -> bool:
    folders = (environment.folder, environment.tree)
    return any((folder / name).is_file() for folder in folders for name in ("go.mod", "go.work"))


def _why_untraceable(settings: dict[str, str]) -> str:
    if tuple(map(int, re.findall(r"\d+", settings["GOVERSION"])[:2])) < FIRST_WITH_COVERAGE:
        return f"Tracing a Go service needs Go 1.20 or later, and this is {settings['GOVERSION']}."
    if re.search(r"-(?:overlay|cover)", settings["GOFLAGS"]):
        return "The Go service is not traced, since GOFLAGS has an -overlay or a -cover flag of its own."
    return ""


def _coverage(settings: dict[str, str], environment: Environment) -> dict[str, str]:
    """Ask for counters, and add the probe to the standard library, since `-cover` cannot read overlaid files."""
    root, flags = Path(settings["GOROOT"]), settings["GOFLAGS"]
    variables = {}
    if settings["GOMODCACHE"] and root.is_relative_to(settings["GOMODCACHE"]):
        # Go has downloaded this toolchain, and allows no overlay there. It does under another name.
        link = environment.tree.parent / ".go-root"
        link.unlink(missing_ok=True)
        link.symlink_to(root)
        root = link
        variables = {"GOROOT": str(link), "PATH": f"{link / 'bin'}{os.pathsep}{environment.variables['PATH']}"}
    overlay = environment.tree.parent / ".go-overlay.json"
    added = {str(root / "src/runtime/coverage/loopd_probe.go"): str(BOOT / "probe.go")}
    write_whole(overlay, json.dumps({"Replace": added}).encode())
    quote = "'" if '"' in str(overlay) else '"'
    return {**variables, "GOFLAGS": f"{flags} -cover -covermode=atomic {quote}-overlay={overlay}{quote}".strip()}


def _may_write(path: Path, writable: tuple[Path, ...]) -> bool:
    return any(path.resolve().is_relative_to(place) for place in writable)
