"""Names are followed to their definitions. Constants, config and prompts are read once, so coverage misses them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from loopd.locate.document import Document
from loopd.trace.coverage import Coverage

HOPS = 3
MAX_DEFINITIONS = 12  # a name with more is too common to follow


@dataclass(frozen=True)
class Definition:
    document: Document
    lines: range
    is_function: bool

    @property
    def is_nested(self) -> bool:
        return self.document.rows[self.lines.start - 1][0].isspace()


@dataclass(frozen=True)
class Use:
    """A use says how a line took part in a run."""

    runners: int
    trust: float = 1  # that the name which led here meant this definition
    name: str = ""  # empty if the line itself ran


class Definitions:
    def __init__(self, documents: Sequence[Document], coverage: Coverage | None) -> None:
        self._coverage = coverage
        self._resolved: dict[tuple[str, Document], list[tuple[Definition, float]]] = {}
        self._definitions: dict[str, list[Definition]] = defaultdict(list)
        for document in documents:
            startup = coverage.startup.get(document.file, ()) if coverage else ()
            for name, spans in document.bindings.items():
                self._definitions[name] += [
                    Definition(document, span, False)
                    for span in spans
                    if span.start not in document.in_function or span.start in startup
                ]
            if not document.is_code:  # code refers to data by the name of its file
                whole = range(1, len(document.rows) + 1)
                self._definitions[PurePosixPath(document.file).name].append(Definition(document, whole, False))
            for name, first, last in document.functions:
                self._definitions[name].append(Definition(document, range(first, last + 1), True))

    def defined(self, name: str, document: Document) -> list[Definition]:
        return [each for each in self._definitions.get(name, ()) if each.document is document]

    def resolve(self, mention: str, user: Document) -> list[tuple[Definition, float]]:
        """Find what a name may mean in that file, and how likely each is."""
        if (mention, user) not in self._resolved:
            name = mention.lstrip(".")
            found = self._definitions.get(name, [])
            found = self.defined(name, user) if len(found) > MAX_DEFINITIONS else found
            likely = [(each, trust) for each in found if (trust := self._trust(mention, user, each))]
            self._resolved[mention, user] = [(each, trust * len(likely) ** -0.25) for each, trust in likely]
        return self._resolved[mention, user]

    def _trust(self, mention: str, user: Document, definition: Definition) -> float:
        home = definition.document
        is_member = mention.startswith(".")
        if not home.is_code:
            is_opened = not self._coverage or home.file in self._coverage.loaded
            return 0 if not is_member else 1 if is_opened else 0.4
        if not is_member and not definition.is_function and mention.islower() and definition.is_nested:
            return 0  # a local variable that is spelled like some field or key
        if home is user or mention in user.imported:
            return 1
        if is_member:
            return 1 if PurePosixPath(home.file).stem in user.imported else 0.7
        return 0.5 if definition.is_function or not mention.islower() else 0  # some languages import nothing

    def uses(self, ran: Mapping[Document, Mapping[int, int]]) -> dict[Document, dict[int, list[Use]]]:
        """Give the lines that ran, and the values that they name, which count as run by the same invariants."""
        uses: dict[Document, dict[int, list[Use]]] = defaultdict(lambda: defaultdict(list))
        fresh: list[tuple[Document, int, Use]] = []
        for document, lines in ran.items():
            # A module's top level may run in whichever invariant happens to import it first.
            inside = document.in_function
            fresh += [(document, n, Use(runners)) for n, runners in lines.items() if n in inside and n in document.code]
        seen: set[Definition] = set()
        for _ in range(HOPS):
            for document, line, use in fresh:
                uses[document][line].append(use)
            reached = {each: use for each, use in self._values_named(fresh).items() if each not in seen}
            seen.update(reached)
            fresh = [
                (each.document, n, use) for each, use in reached.items() for n in each.lines if n in each.document.code
            ]
        return uses

    def _values_named(self, lines: Sequence[tuple[Document, int, Use]]) -> dict[Definition, Use]:
        wanted: dict[tuple[Document, str], Use] = {}
        for document, line, use in lines:
            for name in document.mentions.get(line, ()):
                if self.resolve(name, document):
                    wanted[document, name] = _joined(wanted.get((document, name)), use.runners, use.trust, name)
        reached: dict[Definition, Use] = {}
        for (document, name), use in wanted.items():
            for each, trust in self.resolve(name, document):
                if not each.is_function:
                    reached[each] = _joined(reached.get(each), use.runners, use.trust * trust, name.lstrip("."))
        return reached


def _joined(known: Use | None, runners: int, trust: float, name: str) -> Use:
    return Use(runners | known.runners, max(trust, known.trust), name) if known else Use(runners, trust, name)
