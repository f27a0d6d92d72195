"""Work out which invariants a selection means."""

import os
from collections.abc import Sequence
from glob import glob
from pathlib import Path

from loopd.config.schema import SuiteConfig
from loopd.errors import SuiteBroken
from loopd.results import NOTHING_SELECTED, Result, Results, Selection


def is_under(path: str, folder: str) -> bool:
    return folder == "." or path == folder or path.startswith(folder + "/")


def expand(paths: Sequence[str], folder: Path) -> list[str]:
    """Expand globs, and give each path from the project's folder. A `::test` ending stays."""
    found = []
    for path in paths:
        file, separator, rest = path.partition("::")
        matches = [file] if (folder / file).exists() else sorted(glob(file, root_dir=folder, recursive=True))
        found += [os.path.relpath(folder / match, folder) + separator + rest for match in matches or [file]]
    return found


def files_of(paths: Sequence[str], folder: Path) -> list[str]:
    return [path.partition("::")[0] for path in expand(paths, folder)]


def is_within(file: str, places: Sequence[str]) -> bool:
    return any(is_under(file.partition("::")[0], place) for place in places)


def pytest_paths(config: SuiteConfig, selection: Selection, folder: Path) -> list[str]:
    """List the paths to hand to pytest, the hidden ones among them."""
    paths = expand(selection.paths or config.paths, folder)
    hidden = [path for path in files_of(config.hidden, folder) if not selection.paths or is_within(path, paths)]
    if not paths:
        raise SuiteBroken("suite.paths is empty.", 'Name the invariants, as in paths = ["invariants"].')
    for path in (*paths, *hidden):
        if not (folder / path.partition("::")[0]).exists():
            raise SuiteBroken(
                f"There are no invariants at {path}: it does not exist.",
                "Name an existing path, or mend suite.paths and suite.hidden. `loopd init` writes a first invariant.",
            )
    return list(dict.fromkeys([*paths, *(p for p in hidden if p.endswith(".py") or (folder / p).is_dir())]))


def outermost(paths: Sequence[str]) -> list[str]:
    """Drop the paths that lie in others. Given both, some versions of pytest run a file twice, and some only it."""
    return [path for path in paths if not is_within(path, [other for other in paths if other != path])]


def nothing_selected(selection: Selection) -> Results:
    tier = f" in the tier {selection.tier!r}" if selection.tier else ""
    guards = " guards the files that changed" if selection.changed is not None else " was found"
    return (Result(NOTHING_SELECTED, "skipped", f"No invariant{tier}{guards}."),)


def is_affected(guards: Sequence[str], file: str, changed: Sequence[str]) -> bool:
    if not guards or file in changed:
        return True
    from pathspec import GitIgnoreSpec  # noqa: PLC0415

    spec = GitIgnoreSpec.from_lines(guard.removeprefix("./") for guard in guards)
    return any(spec.match_file(path) for path in changed)
