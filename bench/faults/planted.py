"""The planted faults, and where each lies in its service's source."""

import tomllib
from dataclasses import dataclass
from typing import NamedTuple

from bench.support.commands import DATA, NoResult
from bench.support.provider import shared_length

FILES = {"tuning": "tuning.toml", "held-out": "held_out.toml"}


@dataclass(frozen=True)
class Splice:
    """Puts `text` in place of the lines from `start` up to `end`, counted from 0 in the clean file."""

    file: str
    start: int
    end: int
    text: str

    @property
    def place(self) -> "Place":
        """Say where it lies once it is made. What is deleted has no line, so the lines on both sides stand for it."""
        count = len(self.text.splitlines())
        return (
            Place(self.file, self.start + 1, self.start + count)
            if count
            else Place(self.file, self.start, self.start + 1)
        )


class Place(NamedTuple):
    """These lines of a faulty file are at fault. They are counted from 1."""

    file: str
    first: int
    last: int


@dataclass(frozen=True)
class Edit:
    file: str
    old: str
    new: str
    through: str = ""  # the replaced text runs on to the end of the next occurrence of this

    def splice(self, clean: str) -> Splice:
        before, _, rest = clean.partition(self.old)
        if clean.count(self.old) != 1 or self.through not in rest:
            raise NoResult(f"{self.old!r} does not mark one place in {self.file}")
        old = clean.splitlines(keepends=True)
        new = (before + self.new + rest[rest.index(self.through) + len(self.through) :]).splitlines(keepends=True)
        head = shared_length(old, new)
        tail = shared_length(old[head:][::-1], new[head:][::-1])
        return Splice(self.file, head, len(old) - tail, "".join(new[head : len(new) - tail]))


@dataclass(frozen=True)
class Fault:
    service: str
    name: str
    set: str
    kind: str
    about: str
    edits: tuple[Edit, ...]

    @property
    def id(self) -> str:
        return f"{self.service}/{self.name}"


def spliced(clean: str, splices: list[Splice]) -> str:
    lines = clean.splitlines(keepends=True)
    for splice in sorted(splices, key=lambda splice: splice.start, reverse=True):
        lines[splice.start : splice.end] = [splice.text]
    return "".join(lines)


def load() -> list[Fault]:
    return [
        Fault(service, name, set_name, row["kind"], row["about"], tuple(Edit(**edit) for edit in row["edits"]))
        for set_name, file in FILES.items()
        for service, rows in tomllib.loads((DATA / "planted" / file).read_text("utf-8")).items()
        for name, row in rows.items()
    ]
