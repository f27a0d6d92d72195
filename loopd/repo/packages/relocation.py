"""Point the links and scripts in a copied folder at the worktree, where they pointed at the user's tree."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

# Where package managers write absolute paths: launchers, editable installs, and their own records.
_IN_A_VENV = re.compile(
    r"bin/[^/]+|lib[^/]*/[^/]+/site-packages/(?:[^/]+\.(?:pth|egg-link)|_[^/]*editable[^/]*\.py"
    r"|[^/]+\.dist-info/(?:RECORD|direct_url\.json))"
)
_IN_NODE_MODULES = re.compile(r"(?:.*/)?\.bin/[^/]+|\.modules\.yaml|\.pnpm-workspace-state[^/]*")
_PNPM_STORE = re.compile(r"""(storeDir["']?: ["']?).*(/v\d+["']?,?)$""", re.MULTILINE)


class Relocation:
    """It rewrites one of `copied`, which maps each folder that is copied into the worktree to its place there."""

    def __init__(
        self, source: Path, copied: Mapping[Path, Path], tree: Path, worktree: Path, pnpm_store: Path | None = None
    ) -> None:
        self.source = str(source)
        self.copy = str(copied[source])
        self.copied = {str(original): str(copy) for original, copy in copied.items()}
        self.tree = str(tree)
        self.worktree = str(worktree)
        self.pnpm_store = pnpm_store
        is_venv = (source / "pyvenv.cfg").exists()
        self._rewritten = _IN_A_VENV if is_venv else _IN_NODE_MODULES if pnpm_store else None
        if is_venv:
            self.copied |= dict.fromkeys(_other_names(source), self.copy)
        starts = "|".join(map(re.escape, sorted([*self.copied, self.tree], key=len, reverse=True)))
        self._path = re.compile(rf"""(?:{starts})(?:/[^\s'":;,]*)?(?![\w.-])""")

    def link(self, name: str, target: str) -> str:
        folder = os.path.dirname(name)
        moved = self._moved(os.path.normpath(os.path.join(self.source, folder, target)))
        return target if moved == os.path.normpath(os.path.join(self.copy, folder, target)) else moved

    def rewrites(self, name: str) -> bool:
        return bool(self._rewritten and self._rewritten.fullmatch(name))

    def content(self, name: str, original: bytes) -> bytes:
        if b"\0" in original:
            return original
        before = os.fsdecode(original)
        text = self._path.sub(lambda match: self._moved(match[0]), before)
        if name == ".modules.yaml":  # or pnpm would install everything again
            text = _PNPM_STORE.sub(lambda match: f"{match[1]}{self.pnpm_store}{match[2]}", text)
        if name.endswith(".pth") and text != before:  # the original stays behind it, for modules that git does not hold
            text += "".join(f"\n{line}" for line in before.splitlines() if line.startswith("/"))
        return os.fsencode(text)

    def _moved(self, path: str) -> str:
        for original, copy in self.copied.items():
            if f"{path}/".startswith(f"{original}/"):
                return copy + path[len(original) :]
        inside = self.worktree + path[len(self.tree) :]
        return inside if f"{path}/".startswith(f"{self.tree}/") and os.path.lexists(inside) else path


def _other_names(venv: Path) -> set[str]:
    """Find the paths by which its launchers know a venv that was made through a link."""
    names = set()
    for script in venv.glob("bin/*"):
        if script.is_file() and not script.is_symlink():
            with script.open("rb") as stream:
                names |= set(re.findall(r"""(?:^#!|["'])(/[^\n"']+)/bin/python""", os.fsdecode(stream.read(1000))))
    return {name for name in names if "\0" not in name and os.path.realpath(name) == str(venv)}
