"""A commit's change to one file is cut into the smallest parts that can be undone, which are found in today's file."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from difflib import SequenceMatcher, get_close_matches

from loopd.languages.language import lines_of
from loopd.patch.diff import Difference, differences, kept_lines
from loopd.patch.transfer import transfer

ALIKE = 0.6
MAX_PAIRS = 2500
CONTINUES = re.compile(r"\s*(?:$|[)\]}]|(?:else|elif|except|finally|catch|end)\b)")


@dataclass(frozen=True, order=True)
class Part:
    """To undo it, put `lines` in the place of today's lines from `start` up to `end`, counted from 0."""

    file: str
    start: int
    end: int
    origin: int  # keeps parts that meet at one place in their old order
    lines: tuple[str, ...]


Hunk = frozenset[Part]


def find_hunks(file: str, parent: str, commit: str, today: str) -> list[Hunk]:
    """Find the hunks that can be undone. Parts that are gone from today's file are left out."""
    old, new = lines_of(parent), lines_of(commit)
    finder = _PartFinder(file, old, new, lines_of(today))
    blocks = differences(old, new, thorough=True)
    hunks = [frozenset(filter(None, map(finder.part, _split(block, old, new)))) for block in blocks]
    return [hunk for hunk in hunks if hunk]


def undone(parts: Iterable[Part], today: Mapping[str, str]) -> dict[str, str]:
    files: dict[str, list[str]] = {}
    for part in sorted(parts, reverse=True):
        if part.file not in files:
            files[part.file] = lines_of(today[part.file])
        files[part.file][part.start : part.end] = part.lines
    return {file: "".join(files[file]) for file in sorted(files)}


def _split(block: Difference, old: list[str], new: list[str]) -> Iterator[Difference]:
    """Pair each changed line with its old form. Lines that were only added or removed go by statement."""
    a, b, c, d = block
    if c == d:
        yield from ((start, end, c, c) for start, end in _statements(old, a, b))
    elif a == b:
        yield from ((a, a, start, end) for start, end in _statements(new, c, d))
    elif (b - a) * (d - c) <= MAX_PAIRS:
        likeness, i, j = max((_likeness(old[i], new[j]), i, j) for i in range(a, b) for j in range(c, d))
        if likeness < ALIKE:
            yield block
        else:
            yield from _split((a, i, c, j), old, new)
            yield i, i + 1, j, j + 1
            yield from _split((i + 1, b, j + 1, d), old, new)
    elif b - a == d - c:
        yield from ((a + n, a + n + 1, c + n, c + n + 1) for n in range(b - a))
    else:
        yield block


def _likeness(one: str, other: str) -> float:
    one, other = one.strip()[:200], other.strip()[:200]
    matcher = SequenceMatcher(None, one, other)
    return matcher.ratio() if len(one) > 2 and matcher.quick_ratio() >= ALIKE else 0


def _statements(lines: list[str], start: int, end: int) -> Iterator[tuple[int, int]]:
    """Keep each line with what is indented under it, so that a guard never comes back without its body."""
    while start < end:
        first = next((n for n in range(start, end) if lines[n].strip()), end - 1)
        stop = first + 1
        while stop < end and (CONTINUES.match(lines[stop]) or len(_indent(lines[stop])) > len(_indent(lines[first]))):
            stop += 1
        yield start, stop
        start = stop


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


class _PartFinder:
    """It follows the commit's lines into today's file, where they may have been moved, indented or edited."""

    def __init__(self, file: str, old: list[str], new: list[str], today: list[str]) -> None:
        self.file, self.old, self.new, self.today = file, old, new, today
        self.kept = kept_lines(new, today, thorough=True)
        self.fresh: dict[str, list[int]] = defaultdict(list)  # today's lines that the commit did not have there
        for n in sorted(set(range(len(today))) - set(self.kept.values())):
            self.fresh[today[n].strip()].append(n)

    def part(self, block: Difference) -> Part | None:
        a, b, c, d = block
        lines = self.old[a:b]
        # Where lines were removed, their neighbours mark the place.
        marks = list(range(c, d)) or [n for n in (c - 1, c, c - 2, c + 1) if 0 <= n < len(self.new)]
        marks.sort(key=lambda n: not self.new[n].strip())
        found = next(((n, place) for n in marks if (place := self._place(n)) is not None), None)
        if found is None:
            return None
        mark, place = found
        start, end = c + place - mark, d + place - mark
        if start < 0 or end > len(self.today):
            return None
        was, now = _indent(self.new[mark]), _indent(self.today[place])
        if [line.strip() for line in self.today[start:end]] == [line.strip() for line in self.new[c:d]]:
            lines = [now + line[len(was) :] if line.strip() and line.startswith(was) else line for line in lines]
        elif lines:  # edited since, so undo word by word
            merged = transfer(_by_word(self.new[c:d]), _by_word(lines), _by_word(self.today[start:end]))
            if merged is None:
                return None
            lines = lines_of(merged.decode().replace("\n", "").replace("\0", "\n"))
        elif _likeness("".join(self.today[start:end]), "".join(self.new[c:d])) < ALIKE:
            return None
        return Part(self.file, start, end, a, tuple(lines))

    def _place(self, line: int) -> int | None:
        if line in self.kept:
            return self.kept[line]
        text = self.new[line].strip()
        alike = [text] if text in self.fresh else get_close_matches(text, list(self.fresh), 1, ALIKE)
        return min(self.fresh[alike[0]], key=lambda n: abs(n - line)) if text and alike else None


def _by_word(lines: list[str]) -> bytes:
    """Put one word on each line, with NUL, which no patchable file holds, for the real line ends."""
    return "".join(word + "\n" for word in re.findall(r"\w+|.", "".join(lines).replace("\n", "\0"))).encode()
