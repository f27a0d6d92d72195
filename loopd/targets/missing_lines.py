"""Find the lines of [target] with which unpatched code works in the sandbox, by running it.

One run is watched and refused nothing. What it used outside the limits is then allowed, and taken away again for as
long as the code still works.
"""

import json
import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path

from loopd.errors import OverBudget, UserError
from loopd.system import destinations, sandbox
from loopd.system.sandbox import Activity
from loopd.targets.sandboxing import KEYS, Line, Sandbox, Trial

MOST_TRIALS = 24
MOST_IN_A_FOLDER = 4  # more entries than this are written as their folder
REAL_DATA = (
    "A patch can then change whatever is there. If that is real data, give each pass its own instead, "
    "with [data] or target.copy."
)
NOT_FOUND = (
    "No line of target.writable, readable, connect or pass_env was found that helps. "
    'To try patches with no limits, put this in [target]: sandbox = "off"'
)


def explain(box: Sandbox, check: Callable[[], bool]) -> str:
    """Say what to add to the config. Say nothing if the check passes as it is."""
    trials = 0

    def works_with(lines: Iterable[Line]) -> bool:
        nonlocal trials
        trials += 1
        with suppress(UserError, OverBudget), box.trying(Trial(frozenset(lines))):
            return trials <= MOST_TRIALS and check()
        return False

    lines = [("pass_env", name) for name in sorted(box.secrets - set(box.target.pass_env))]
    if sandbox.can_limit_the_network():  # watching takes the same listener
        with suppress(UserError, OverBudget), box.trying(Trial(enforced=False)) as activity:
            try:
                check()
            finally:
                lines += _used(box, activity)
    if not works_with(lines):
        lines = [*(line for line in lines if line[0] != "connect"), ("connect", "*")]
        if box.target.disposable or not works_with(lines):
            return NOT_FOUND
    if not (lines := needed(lines, works_with)):
        return ""
    changes_data = any(key in ("writable", "connect") for key, _ in lines)
    return f"{to_add(box, lines)}\n{REAL_DATA * changes_data}".strip()


def to_add(box: Sandbox, lines: Collection[Line]) -> str:
    """Write the lines whole, with the entries that the config has already."""
    keys = [key for key in KEYS if any(name == key for name, _ in lines)]
    values = {key: [*getattr(box.target, key), *(value for name, value in lines if name == key)] for key in keys}
    written = (f"{key} = {json.dumps(values[key], ensure_ascii=False)}" for key in keys)
    return "\n".join([f"It needs {' and '.join(f'target.{key}' for key in keys)}. Put this in [target]:", *written])


def needed(lines: list[Line], works_with: Callable[[list[Line]], bool]) -> list[Line]:
    """Take away all that is not needed: each key's entries together, and then by halves."""
    groups = [group for key in KEYS if (group := [line for line in lines if line[0] == key])]
    while groups:
        group = groups.pop()
        if works_with(rest := [line for line in lines if line not in group]):
            lines = rest
        elif half := len(group) // 2:
            groups += [group[:half], group[half:]]
    return lines


def _used(box: Sandbox, activity: Activity) -> Iterator[Line]:
    project, home = box.settings.project, Path(box.variables.get("HOME", "/")).resolve()
    wide = {*project.parents, project, home, *home.parents, *(home / name for name in (".cache", ".config", ".local"))}

    def written(path: Path) -> str:
        if path.is_relative_to(box.settings.root):
            return os.path.relpath(path, project)
        return str("~" / path.relative_to(home)) if path.is_relative_to(home) else str(path)

    # To make or remove a file takes its folder.
    changed = {*activity.written, *(path.parent for path in activity.removed)}
    writable = _outermost({next(filter(os.path.exists, (path, *path.parents))) for path in changed}, wide)
    yield from (("writable", written(path)) for path in writable)
    # A folder that was only listed would open all of its files.
    read = {path for path in activity.read if os.path.exists(path) and path not in wide}
    yield from (("readable", written(path)) for path in _outermost(read, wide))
    texts = " ".join([*box.variables.values(), *box.settings.dotenv.values()])
    yield from (("connect", address) for address in named(activity.addresses, texts))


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
