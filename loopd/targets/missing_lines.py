"""Find the lines of [target] with which unpatched code works in the sandbox, by running it.

One run is watched and refused nothing. What it used outside the limits is then allowed, and taken away again for as
long as the code still works.
"""

import json
import os
import re
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from ipaddress import ip_address
from pathlib import Path
from typing import Protocol

from loopd.config.load import Settings
from loopd.config.schema import TargetConfig
from loopd.errors import OverBudget, UserError
from loopd.limits import KEYS, ConfigEntry, SeenAccess, TrialLimits
from loopd.system import destinations, sandbox

MOST_TRIALS = 24
MOST_ROUNDS = 4
NARROWING_SECONDS = 180
MOST_IN_A_FOLDER = 4  # more entries than this are written as their folder
REAL_DATA = (
    "A patch can then change whatever is there. If that is real data, give each pass its own instead, "
    "with [data] or target.copy."
)
NOT_FOUND = (
    "No line of target.writable, readable, connect or pass_env was found that helps. "
    'To try patches with no limits, put this in [target]: sandbox = "off"'
)


class Triable(Protocol):
    """What is needed of the sandbox."""

    settings: Settings
    target: TargetConfig
    variables: Mapping[str, str]

    @property
    def secrets(self) -> frozenset[str]: ...

    def trying(self, trial: TrialLimits) -> AbstractContextManager[SeenAccess]: ...


class _Trials:
    def __init__(self, box: Triable, check: Callable[[], bool]) -> None:
        self.box, self.check, self.left = box, check, MOST_TRIALS
        self.secrets = [("pass_env", name) for name in sorted(box.secrets - set(box.target.pass_env))]

    def works_with(self, lines: Iterable[ConfigEntry]) -> bool:
        return self._run(TrialLimits(frozenset(lines)))[0]

    def narrowed(self, lines: list[ConfigEntry]) -> list[ConfigEntry]:
        deadline = time.monotonic() + NARROWING_SECONDS  # code that lacks something may hang until its time limit
        return needed(lines, lambda fewer: time.monotonic() < deadline and self.works_with(fewer))

    def watch(self, lines: Iterable[ConfigEntry], enforced: bool) -> tuple[bool, list[ConfigEntry]]:
        """Tell whether it works, and what it tries to use outside the limits."""
        # Watching takes the same listener as limiting the network.
        works, accesses = self._run(TrialLimits(frozenset(lines), enforced, watched=sandbox.can_limit_the_network()))
        return works, list(_used(self.box, accesses, was_allowed=not enforced))

    def _run(self, trial: TrialLimits) -> tuple[bool, SeenAccess]:
        self.left -= 1
        with self.box.trying(trial) as accesses, suppress(UserError, OverBudget):
            return self.left >= 0 and self.check(), accesses
        return False, accesses


def explain(box: Triable, check: Callable[[], bool]) -> str:
    """Say what to add to the config. Say nothing if the check passes as it is."""
    trials = _Trials(box, check)
    lines = [*trials.secrets, *trials.watch((), enforced=False)[1]]
    if not trials.works_with(lines):
        lines = [*(line for line in lines if line[0] != "connect"), ("connect", "*")]
        if box.target.disposable or not trials.works_with(lines):
            return NOT_FOUND
    return to_add(box, trials.narrowed(lines))


def explain_harmlessly(box: Triable, check: Callable[[], bool]) -> str:
    """Explain a failure without ever allowing a write or a connection. So a line for those is not verified."""
    trials, used = _Trials(box, check), list[ConfigEntry]()
    lines = trials.secrets
    for _ in range(MOST_ROUNDS):
        works, used = trials.watch(lines, enforced=True)
        if works:
            return to_add(box, trials.narrowed(lines))
        if not (reads := [line for line in used if line[0] == "readable" and line not in lines]):
            break
        lines = [*lines, *reads]
    return to_add(box, [line for line in used if line[0] != "readable"])


def to_add(box: Triable, lines: Collection[ConfigEntry]) -> str:
    """Write the lines whole, with the entries that the config has already."""
    keys = [key for key in KEYS if any(name == key for name, _ in lines)]
    values = {key: [*getattr(box.target, key), *(value for name, value in lines if name == key)] for key in keys}
    written = (f"{key} = {json.dumps(values[key], ensure_ascii=False)}" for key in keys)
    needs = f"It needs {' and '.join(f'target.{key}' for key in keys)}. Put this in [target]:"
    caution = [REAL_DATA] if {"writable", "connect"} & set(keys) else []
    return "\n".join([needs, *written, *caution]) if keys else ""


def needed(lines: list[ConfigEntry], works_with: Callable[[list[ConfigEntry]], bool]) -> list[ConfigEntry]:
    """Take away all that is not needed: each key's entries together, and then by halves."""
    groups = [group for key in KEYS if (group := [line for line in lines if line[0] == key])]
    while groups:
        group = groups.pop()
        if works_with(rest := [line for line in lines if line not in group]):
            lines = rest
        elif half := len(group) // 2:
            groups += [group[:half], group[half:]]
    return lines


def _used(box: Triable, accesses: SeenAccess, was_allowed: bool) -> Iterator[ConfigEntry]:
    project, home = box.settings.project, Path(box.variables.get("HOME", "/")).resolve()
    wide = {*project.parents, project, home, *home.parents, *(home / name for name in (".cache", ".config", ".local"))}

    def written(path: Path) -> str:
        if path.is_relative_to(box.settings.root):
            return os.path.relpath(path, project)
        return str("~" / path.relative_to(home)) if path.is_relative_to(home) else str(path)

    # To make or remove a file takes its folder.
    changed = {*accesses.written, *(path.parent for path in accesses.removed)}
    if was_allowed:
        changed = {next(filter(os.path.exists, (path, *path.parents))) for path in changed}
    yield from (("writable", written(path)) for path in _outermost(changed, wide))
    # A folder that was only listed would open all of its files.
    read = {path for path in accesses.read if os.path.exists(path) and path not in wide}
    yield from (("readable", written(path)) for path in _outermost(read, wide))
    texts = " ".join([*box.variables.values(), *box.settings.dotenv.values()])
    yield from (("connect", address) for address in named(accesses.addresses, texts))


def _outermost(paths: set[Path], wide: Collection[Path]) -> list[Path]:
    while True:
        paths = {path for path in paths if paths.isdisjoint(path.parents)}
        counts = Counter(folder for path in paths for folder in path.parents if folder not in wide)
        if not (crowded := [folder for folder, count in counts.items() if count > MOST_IN_A_FOLDER]):
            return sorted(paths)
        paths.add(max(crowded, key=lambda folder: len(folder.parts)))


def named(addresses: Collection[str], texts: str) -> list[str]:
    """Write each address with the name that a URL in the texts gives it, since a name outlasts its numbers."""
    found = set()
    for address in addresses:
        host, _, port = address.rpartition(":")
        with suppress(ValueError):
            number = ip_address(host.strip("[]"))
            names = set(re.findall(r"://(?:[^/@\s]*@)?([A-Za-z][\w.-]*)", texts))
            host = next((name for name in sorted(names) if number in destinations.addresses_of(name)), host)
        found.add(f"{host}:{port}" if host else address)
    return sorted(found)
