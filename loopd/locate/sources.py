"""The files that a fixer may read."""

from collections.abc import Iterable
from pathlib import Path

from loopd.languages.language import text_of
from loopd.patch.gate import read_patchable
from loopd.patch.values import Refused


class Sources:
    """The patchable files of one tree. Tests, secrets and other protected files are not among them."""

    def __init__(self, root: Path, files: Iterable[str]) -> None:
        self.root = root
        self.files = frozenset(files)

    def text(self, file: str) -> str | None:
        """Read a file with LF endings, or give None unless it is a patchable text file."""
        try:
            if file not in self.files or (self.root / file).is_symlink():
                return None
            return text_of(read_patchable(self.root, file))
        except (OSError, Refused):
            return None
