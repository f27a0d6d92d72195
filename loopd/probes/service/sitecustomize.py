"""Runs first in every Python process of a service in the scratch worktree. Standard library only.

An editable install points at the user's tree, where a patch would have no effect. This points it at the worktree.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False  # importing typing would cost more than all of this file
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType

HERE = os.path.dirname(os.path.abspath(__file__))
STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep


class Redirector:
    """An import finder that asks the others, and moves what they find in the tree to the worktree."""

    def __init__(self, tree: str, worktree: str) -> None:
        self.tree = tree + os.sep
        self.worktree = worktree + os.sep

    def install(self) -> None:
        for entry in list(sys.path):
            copy = self.copy_of(entry) if entry != HERE else None
            if copy:  # the original stays behind it, for modules that git does not hold
                sys.path.insert(sys.path.index(entry), copy)
        sys.meta_path.insert(0, self)

    def copy_of(self, path: str) -> str | None:
        if "site-packages" in path or path.startswith(STANDARD_LIBRARY):
            return None
        real = os.path.realpath(path) + os.sep
        # The worktree may lie inside the tree, under .git.
        if real.startswith(self.worktree) or not real.startswith(self.tree):
            return None
        copy = os.path.normpath(self.worktree + real[len(self.tree) :])
        linked_back = os.path.realpath(copy) + os.sep == real
        return copy if os.path.exists(copy) and not linked_back else None

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if not hasattr(finder, "find_spec"):
                return None  # an old kind of finder, which the import system must ask itself
            spec = finder.find_spec(name, path, target)
            if spec is not None:
                return self.moved(spec)
        return self.only_in_tree(name, path or ())

    def moved(self, spec: ModuleSpec) -> ModuleSpec:
        copy = self.copy_of(spec.origin) if spec.has_location and spec.origin else None
        if not copy:
            return spec
        from importlib.util import spec_from_file_location

        return spec_from_file_location(spec.name, copy) or spec

    def only_in_tree(self, name: str, path: Sequence[str]) -> ModuleSpec | None:
        """A generated or compiled member of a package, such as _version.py."""
        folders = [
            self.tree + entry[len(self.worktree) :] for entry in map(str, path) if entry.startswith(self.worktree)
        ]
        if not folders:
            return None
        from importlib.machinery import PathFinder

        return PathFinder.find_spec(name, folders)


def start() -> None:
    tree, worktree = os.environ.get("LOOPD_TREE"), os.environ.get("LOOPD_WORKTREE")
    if not tree or not worktree:
        return
    if tree != worktree:
        Redirector(tree, worktree).install()
    if os.environ.get("LOOPD_TRACE"):
        try:  # noqa: SIM105 (contextlib is slow to import)
            __import__("_loopd_lines").start(os.environ["LOOPD_TRACE"], (worktree, tree))
        except Exception:
            pass  # the service runs untraced, and loopd says so
    if os.environ.get("LOOPD_ROUTES"):
        __import__("_loopd_routes").start(os.environ["LOOPD_ROUTES"])


def run_shadowed() -> None:
    """Python imports one sitecustomize only, and this one may stand in front of the user's."""
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != HERE]
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)


if __name__ == "sitecustomize":
    start()
    run_shadowed()
