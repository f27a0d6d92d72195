"""Tell what the service writes from what a person saves, since the system does not say who wrote a file."""

import os
from collections.abc import Callable, Collection, Iterable

from loopd.repo.snapshot import SOURCE_SUFFIXES


def kind_of(file: str, untracked: Collection[str]) -> str:
    """Group untracked files by their outermost folder and suffix, since a service may write a new name each time."""
    if file not in untracked:
        return file
    return f"{file.partition('/')[0] if '/' in file else ''}/*{_suffix(file)}"


def written_by_the_service(
    files: Iterable[str],
    untracked: Collection[str],
    tracked: Callable[[], Iterable[str]],
    keeps_changing: Callable[[str], bool] = lambda _: False,
) -> set[str]:
    """Pick, of the files that changed during a run, those that do so in every run, and those that hold data.

    Data is an untracked file of a type that the repo tracks nowhere, such as a log or a database.
    """
    files = set(files)
    data = {file for file in files if file in untracked and not file.endswith(SOURCE_SUFFIXES)}
    known = set(map(_suffix, tracked())) if data else set()
    return {file for file in data if _suffix(file) not in known} | set(filter(keeps_changing, files))


def _suffix(file: str) -> str:
    return os.path.splitext(file)[1]
