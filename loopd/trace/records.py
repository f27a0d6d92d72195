"""Read what the probes in a service wrote.

A *.records file is ASCII, and may be padded with NULs. `file N HEX` gives the absolute path of file N, and
`CONTEXT N LINE...` says that those lines ran. Line 0 means that the file was opened.
"""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import chain
from pathlib import Path

from loopd.trace.coverage import Coverage, Lines
from loopd.trace.go_counters import read_counters, read_profiles
from loopd.trace.values import read_values

STARTUP = 0
FOREIGN_FOLDERS = frozenset({"node_modules", "site-packages", ".git"})
NOTHING_TRACED = (
    "no traceable process ran code from the repo: the service is in another language or in a container, "
    "its start command replaces PYTHONPATH or NODE_OPTIONS, or loopd did not build it with Go 1.20 or later"
)


def read_coverage(
    folder: Path, contexts: Sequence[str | None], began: Sequence[int], tree: Path, worktree: Path, key: bytes
) -> Coverage:
    """Read a folder of records. Each context number has an invariant and a time, and `key` opens values."""
    ran: dict[str, dict[str, set[int]]] = defaultdict(lambda: defaultdict(set))
    startup: dict[str, set[int]] = defaultdict(set)
    loaded, strays = set(), set()

    @cache
    def place(path: str) -> tuple[str, bool]:
        return _place(Path(path), tree, worktree)

    counted = chain(read_counters(folder, worktree, began), read_profiles(folder, worktree, began))
    for context, path, lines in chain(_records(folder), counted):
        file, stray = place(path)
        if not file:
            continue
        executed = lines != [0]
        if not stray:
            loaded.add(file)
        elif executed:
            strays.add(file)
        if executed and context == STARTUP:
            startup[file].update(lines)
        elif executed and context < len(contexts) and (invariant := contexts[context]):
            ran[invariant][file].update(lines)

    shared: dict[frozenset[int], frozenset[int]] = {}  # most invariants run the same lines of most files

    def frozen(files: dict[str, set[int]]) -> Lines:
        return {file: shared.setdefault(each := frozenset(lines), each) for file, lines in files.items()}

    returns, caught = read_values(folder, contexts, key, lambda path: place(path)[0])
    return Coverage(
        lines={invariant: frozen(files) for invariant, files in ran.items()},
        loaded=frozenset(loaded),
        strays=frozenset(strays),
        note="" if ran or startup else NOTHING_TRACED,
        startup=frozen(startup),
        returns=returns,
        caught=caught,
    )


def _records(folder: Path) -> Iterator[tuple[int, str, list[int]]]:
    for segment in folder.glob("*.records"):
        paths: dict[bytes, str] = {}
        runs: dict[tuple[bytes, bytes], list[bytes]] = defaultdict(list)
        # What follows the last newline is padding, or a record that is still being written.
        for record in segment.read_bytes().split(b"\n")[:-1]:
            with suppress(ValueError, IndexError):
                first, number, *rest = record.split()
                if first == b"file":
                    paths[number] = os.fsdecode(bytes.fromhex(rest[0].decode()))
                else:
                    runs[first, number] += rest
        for (context, number), lines in runs.items():
            if context.isdigit() and number in paths:
                yield int(context), paths[number], [int(n) for n in lines if n.isdigit() and n != b"0"] or [0]


def _place(path: Path, tree: Path, worktree: Path) -> tuple[str, bool]:
    """Give the file's name from the root ("" if it is not the repo's), and whether it is the user's copy."""
    root = next((root for root in (worktree, tree) if path.is_relative_to(root)), None)
    if root is None:
        return "", False
    file = path.relative_to(root)
    copy = worktree / file
    if (
        FOREIGN_FOLDERS.intersection(file.parts)
        or not os.path.isfile(copy)
        or any(os.path.exists(root / folder / "pyvenv.cfg") for folder in file.parents[:-1])
        or (root != worktree and copy.resolve() == path)  # linked into the worktree on purpose
    ):
        return "", False
    return file.as_posix(), root != worktree
