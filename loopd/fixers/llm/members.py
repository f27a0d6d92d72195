"""Find the members of a class and of its bases, in any language that `Symbols` can read."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import PurePosixPath

from loopd.languages.indentation import CLASS
from loopd.locate.bundle import Passage
from loopd.locate.symbols import Symbols

MAX_CLASSES = 30
MAX_DEFINITIONS = 500
_CLASS_HEAD = r"\b(?:class|module|interface|struct|trait|type)\s+{}\b"
_NOT_A_BASE = re.compile(
    r"\[[^\]]*\]|<[^<>]*>|\w+\s*=\s*[\w.]+|#.*|//.*|\b(?:extends|implements|with|struct|interface)\b"
)
_LAST_OF_DOTTED = re.compile(r"(?:[\w$]+(?:\.|::))*([\w$]+)")
_EMBEDDED = re.compile(r"\s*(?:include |extend |\*)?(?:\w+\.)?(\w+)\s*")  # Go's structs and Ruby's modules


class Members:
    """The owner is a class, or else a module or an object."""

    def __init__(self, symbols: Symbols, files: Sequence[str], owner: str) -> None:
        self._symbols, self._files, self._owner = symbols, files, owner
        self.lineage: dict[str, list[Passage]] = {}  # the class and its bases, in the order in which they are searched
        self.outside: list[str] = []  # bases that no file defines
        self._add(owner)

    def find(self, word: str, files: Sequence[str]) -> tuple[str, list[Passage]]:
        """Give the nearest class that has this member, and its definitions there."""
        for name in self.lineage or [self._owner]:
            among = self._beside(name, files if name == self._owner else self._files) if self.lineage else files
            found = islice(self._symbols.definitions(word, among), MAX_DEFINITIONS)
            if members := [each for each in found if self._belongs(each.file, each.lines[0], word, name)]:
                return name, members
        return self._owner, []

    def names(self) -> list[str]:
        members = (
            word
            for name, classes in self.lineage.items()
            for file in dict.fromkeys(each.file for each in classes)
            for word, line, _ in self._symbols.layout(file).functions
            if word and self._belongs(file, line, word, name)
        )
        return list(dict.fromkeys(members))

    def _beside(self, name: str, files: Sequence[str]) -> list[str]:
        """Pick the files that may hold a class's members: its own, and for Go the others of its package."""
        own = {each.file for each in self.lineage[name]}
        packages = {posixpath.dirname(file) for file in own if file.endswith(".go")}
        return [file for file in files if file in own or (file.endswith(".go") and posixpath.dirname(file) in packages)]

    def _add(self, name: str) -> None:
        if name in self.lineage or name in self.outside or len(self.lineage) == MAX_CLASSES:
            return
        head = re.compile(_CLASS_HEAD.format(re.escape(name)))
        found = islice(self._symbols.definitions(name, self._files), MAX_DEFINITIONS)
        if classes := [each for each in found if head.search(self._symbols.rows(each.file)[each.lines[0] - 1])]:
            self.lineage[name] = classes
            for base in (base for each in classes for base in self._bases(each, head)):
                self._add(base)
        elif self.lineage:
            self.outside.append(name)

    def _bases(self, definition: Passage, head: re.Pattern[str]) -> Iterator[str]:
        rows = self._symbols.rows(definition.file)[definition.lines[0] - 1 : definition.end_line]
        header = head.split(rows[0], 1)[1]
        body = rows[1:]
        while body and header.count("(") > header.count(")"):
            header += body.pop(0)
        yield from _LAST_OF_DOTTED.findall(re.split(r"\{|\)\s*:|:\s*(?:pass|\.\.\.)", _NOT_A_BASE.sub(" ", header))[0])
        if definition.file.endswith((".go", ".rb")):
            yield from (match[1] for row in body if (match := _EMBEDDED.fullmatch(row)) and match[1][0].isupper())

    def _belongs(self, file: str, line: int, word: str, owner: str) -> bool:
        layout = self._symbols.layout(file)
        around = [layout.rows[at - 1] for at in layout.enclosing(line)]
        if nearest := next(filter(None, map(CLASS.match, around)), None):
            return nearest[1] == owner
        # A receiver or a prototype stands before the member's name, and an object's name above it.
        before = re.split(rf"(?<![\w$]){re.escape(word)}(?![\w$])", layout.rows[line - 1])[0]
        path = PurePosixPath(file)
        is_module = not self.lineage and owner in (path.stem, path.parent.name)
        return is_module or owner in re.findall(r"[\w$]+", " ".join([before, *around]))
