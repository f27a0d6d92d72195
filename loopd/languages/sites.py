"""Sites are the places in a file that search may edit, described alike for every language."""

import re
from dataclasses import dataclass
from typing import Literal, NamedTuple

SiteKind = Literal[
    "operator",
    "number",
    "keyword",  # true, false, break, continue
    "condition",  # may be negated as it stands
    "negation",  # its part is what is negated
    "wrapper",  # any one of its parts may stand for the whole
    "bound",  # an index or a limit, which may be off by one
    "variable",
    "function",
    "attribute",
    "parameter",  # the name of a keyword argument
    "string",  # without its quotes
    "swappable",  # arguments, operands or branches
    "collection",
    "tuple",  # a collection that needs a comma when it has one member
    # These are never edited. They tell what names are in reach, and what must be left alone.
    "binding",
    "call",  # its part is what is called
    "assignment",  # its part is the target
    "import",
]

# What each operator that languages share may have been meant to be, likeliest first.
OPERATORS: dict[str, tuple[str, ...]] = {
    "<": ("<=", ">", ">="),
    "<=": ("<", ">=", "==", ">"),
    ">": (">=", "<", "<="),
    ">=": (">", "<=", "==", "<"),
    "==": ("!=", ">=", "<="),
    "!=": ("==", "<", ">"),
    "+": ("-", "*"),
    "-": ("+", "*"),
    "*": ("/", "+", "**"),
    "=": ("+=",),
    "+=": ("-=", "="),
    "-=": ("+=", "="),
    "*=": ("/=", "+="),
    "/=": ("*=",),
    "**": ("*",),
    "&": ("|", "^"),
    "|": ("&", "^"),
    "^": ("|", "&"),
    "|=": ("&=", "^="),
    "&=": ("|=", "^="),
    "^=": ("|=", "&="),
    "<<": (">>",),
    ">>": ("<<",),
}


class Span(NamedTuple):
    """A span's offsets count characters."""

    start: int
    end: int

    def of(self, text: str) -> str:
        return text[self.start : self.end]

    def holds(self, other: "Span") -> bool:
        return self.start <= other.start and other.end <= self.end


@dataclass(frozen=True)
class Site:
    kind: SiteKind
    span: Span
    scope: Span  # the function around it; outside any, its top-level statement
    parts: tuple[Span, ...] = ()
    local: bool = False  # whether the scope is a function


def words_in(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Za-z][a-z]*|\d+", name)]


def label_before(text: str, start: int) -> str:
    """Find the name or key that the value here is given to, if any."""
    before = text[max(0, start - 100) : start].rpartition("\n")[2]
    match = re.search(r"""([\w-]+)["']?(?:: *\w+ *=| *[:=]) *["']?$""", before)
    return match[1] if match else ""
