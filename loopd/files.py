"""Writes that a crash or a full disk cannot leave half done."""

import json
import os
from pathlib import Path
from typing import Any


def write_whole(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.draft")
    try:
        draft.write_bytes(data)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def append_whole(path: Path, data: bytes) -> None:
    with path.open("ab", buffering=0) as stream:
        size = stream.tell()
        try:
            rest = memoryview(data)
            while rest:
                rest = rest[stream.write(rest) :]
        except OSError:
            stream.truncate(size)
            raise


def read_tail(path: Path, size: int) -> bytes:
    try:
        with path.open("rb") as stream:
            stream.seek(max(0, os.fstat(stream.fileno()).st_size - size))
            return stream.read()
    except FileNotFoundError:
        return b""


class Shelf:
    """A folder of small JSON notes."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def put(self, name: str, note: dict[str, Any]) -> None:
        write_whole(self.folder / f"{name}.json", json.dumps({"format": 1, **note}).encode())

    def get(self, name: str) -> dict[str, Any] | None:
        try:
            note = json.loads((self.folder / f"{name}.json").read_bytes())
        except (FileNotFoundError, ValueError):
            return None
        return note if isinstance(note, dict) else None

    def drop(self, name: str) -> None:
        (self.folder / f"{name}.json").unlink(missing_ok=True)

    def names(self) -> list[str]:
        return sorted(path.stem for path in self.folder.glob("*.json"))
