"""Which invariants a selection means."""

import os
from collections.abc import Sequence
from glob import glob
from pathlib import Path

from loopd.config.schema import SuiteConfig
from loopd.errors import SuiteBroken
from loopd.suite.results import Selection


def is_under(path: str, folder: str) -> bool:
    return folder == "." or path == folder or path.startswith(folder + "/")


def expand(paths: Sequence[str], folder: Path) -> list[str]:
    """Normal forms from the project's folder, with globs expanded. A `::test` ending stays."""
    found = []
    for path in paths:
        file, separator, rest = path.partition("::")
        matches = [file] if (folder / file).exists() else sorted(glob(file, root_dir=folder, recursive=True))
        found += [os.path.relpath(folder / match, folder) + separator + rest for match in matches or [file]]
    return found


def paths_to_run(config: SuiteConfig, selection: Selection, folder: Path) -> list[str]:
    paths = list(dict.fromkeys(expand(selection.paths or (*config.paths, *config.hidden), folder)))
    for path in paths:
        if not (folder / path.partition("::")[0]).exists():
            raise SuiteBroken(
                f"There are no invariants at {path}: it does not exist.",
                "Name an existing path, or mend suite.paths and suite.hidden. `loopd init` writes a first invariant.",
            )
    if not paths:
        raise SuiteBroken("suite.paths is empty.", 'Name the invariants, as in paths = ["invariants"].')
    # Given a folder and a file in it, some versions of pytest run the file twice, and others run only the file.
    return [path for path in paths if not any(_collects(other, path, folder) for other in paths if other != path)]


def _collects(outer: str, path: str, folder: Path) -> bool:
    return is_under(path.partition("::")[0], outer)


def is_hidden(name: str, hidden: Sequence[str]) -> bool:
    """Whether this file or id is one of the expanded suite.hidden."""
    return any(is_under(name, path) or name.startswith((path + "::", path + "[")) for path in hidden)


def is_affected(guards: Sequence[str], file: str, changed: Sequence[str]) -> bool:
    if not guards or file in changed:
        return True
    from pathspec import GitIgnoreSpec

    spec = GitIgnoreSpec.from_lines(guard.removeprefix("./") for guard in guards)
    return any(spec.match_file(path) for path in changed)
