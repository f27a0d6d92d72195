"""The files that judge a patch, which no patch may change."""

import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from loopd.config.schema import SuiteConfig
from loopd.suite.results import Selection
from loopd.suite.selecting import expand, is_under


@dataclass(frozen=True)
class Judges:
    """Files, from the repo's root."""

    own: frozenset[str]  # the suite, and what it imports directly
    indirect: frozenset[str]  # what those imports import in turn
    hidden: frozenset[str]  # hidden invariants, and helpers that only they use


def judges(config: SuiteConfig, selection: Selection, root: Path, folder: Path, files: Collection[str]) -> Judges:
    def under(paths: tuple[str, ...]) -> frozenset[str]:
        places = [os.path.relpath(folder / path.partition("::")[0], root) for path in expand(paths, folder)]
        return frozenset(file for file in files if any(is_under(file, place) for place in places))

    return Judges(under((*config.paths, *selection.paths, *config.hidden)), frozenset(), under(config.hidden))
