"""The files that a fixer may be shown."""

from collections.abc import Iterable
from pathlib import Path

from loopd.patch.gate import MAX_FILE_BYTES


class Sources:
    """The patchable files of one tree. Tests, secrets and other protected files are not among them."""

    def __init__(self, root: Path, files: Iterable[str]) -> None:
        self.root = root
        self.files = frozenset(files)

    def text(self, file: str) -> str | None:
        """The file with LF endings, or None if it may not be shown."""
        return read_text(self.root / file) if file in self.files else None


def read_text(path: Path) -> str | None:
    """None for a link, or a missing, binary or oversized file."""
    try:
        if path.is_symlink():
            return None
        with path.open("rb") as stream:
            data = stream.read(MAX_FILE_BYTES + 1)
    except OSError:
        return None
    if len(data) > MAX_FILE_BYTES or b"\0" in data:
        return None
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        text = data.decode("latin-1")
    return text.replace("\r\n", "\n")
