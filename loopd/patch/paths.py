"""Decide which paths a patch may change, and at which it may create a file."""

import os
import posixpath
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from loopd.patch.protected import Protection, folded, is_migration, lists_migrations
from loopd.patch.values import Refused

_MAX_NAME_BYTES = 200  # file systems allow 255, and a draft of the file has a longer name
_MAX_PATH_BYTES = 800


@dataclass(frozen=True)
class Tree:
    root: Path
    files: frozenset[str]  # regular files that git tracks or would track
    submodules: frozenset[str]
    protection: Protection
    test_text: str  # the visible failing invariants and their helpers
    new_migrations: frozenset[str] = frozenset()  # those that came after the last green commit
    at_last_green: Callable[[str], bytes | None] = lambda _: None
    why_not_create: Callable[[str], str | None] = lambda _: None  # in words that follow "it"


def patchable(name: str, tree: Tree, may_be_new: bool) -> str:
    """Give a file's name as git spells it, or refuse a file that may not be patched."""
    file = posixpath.normpath(name)
    label = name if name.isprintable() and 0 < len(name) <= 200 else ascii(name[:200])
    if name.startswith("/") or ".." in name.split("/"):
        raise Refused("path", f"{label} is not a plain path inside the repo. Give it from the repo's root.")
    if any(f"{file}/".startswith(f"{submodule}/") for submodule in tree.submodules):
        raise Refused("path", f"{label} is in a submodule.")
    if why := tree.protection.why(file[:4096]):
        raise Refused("protected", f"{label} is protected: it is {why}. Mend the service's own code.")
    if file not in tree.files:
        if not may_be_new:
            raise _missing(file, label, tree)
        if why := _why_not_create(name, file, tree):
            raise Refused("path", f"{label} cannot be created: it {why}.")
    elif _is_linked(tree.root, file):
        raise Refused("path", f"{label} is reached through a symbolic link.")
    elif is_migration(file) and file not in tree.new_migrations and not lists_migrations(file):
        why = "a database migration that is not newer than the last green commit, so databases may have run it"
        raise Refused("protected", f"{label} is protected: it is {why}. Add a new migration instead.")
    return file


def clash(file: str, others: Collection[str]) -> str | None:
    """Say why a new file cannot stand beside these, in words that follow "it"."""
    parts = file.split("/")
    for other in others:
        theirs = other.split("/")
        for depth, (one, two) in enumerate(zip(parts, theirs, strict=False), 1):
            if folded(one) != folded(two):
                break
            place = "/".join(theirs[:depth])
            if one != two:
                return f"differs from {place} only in case or in Unicode form, which some systems ignore"
            if len(parts) == depth < len(theirs):
                return "is a folder"
            if len(theirs) == depth < len(parts):
                return f"lies below {place}, which is a file"
    return None


def why_taken(root: Path, file: str) -> str | None:
    """Say what on the disk is in the way of a new file, in words that follow "it"."""
    if _is_linked(root, file):
        return "is reached through a symbolic link"
    if os.path.lexists(root / file):
        return "is a folder" if (root / file).is_dir() else "exists already, outside git"
    for folder in PurePosixPath(file).parents[:-1]:
        if os.path.lexists(root / folder) and not (root / folder).is_dir():
            return f"lies below {folder}, which is a file"
        if os.path.lexists(root / folder / ".git"):
            return f"lies in {folder}, which is another repo"
    return None


def _why_not_create(name: str, file: str, tree: Tree) -> str | None:
    if name.rpartition("/")[2] in ("", "."):
        return "names a folder, not a file"
    if not _is_portable(file):
        return "is too long, or has characters that some systems do not allow in a name"
    return clash(file, tree.files) or tree.why_not_create(file) or why_taken(tree.root, file)


def _is_portable(file: str) -> bool:
    if not file.isprintable() or len(file.encode()) > _MAX_PATH_BYTES or set(file) & set('\\:*?"<>|'):
        return False
    return not any(
        len(part.encode()) > _MAX_NAME_BYTES or part != part.strip().rstrip(".") or part.lower() == "git~1"
        for part in file.split("/")
    )


def _is_linked(root: Path, file: str) -> bool:
    return os.path.realpath(root / file) != os.path.join(os.path.realpath(root), file)


def _missing(file: str, label: str, tree: Tree) -> Refused:
    alike = sorted(each for each in tree.files if posixpath.basename(each) == posixpath.basename(file))
    open_to_patches = [each for each in alike if not tree.protection.why(each)][:5]
    hint = f"Files of that name: {', '.join(open_to_patches)}" if open_to_patches else ""
    reason = f"{label} is not an existing regular file that git tracks or would track. To create one, give its content."
    return Refused("path", reason, hint)
