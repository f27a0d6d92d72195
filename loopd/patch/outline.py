"""Code in outline: one small tree for every language, so that each rule is written once."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, TypeVar

Value = str | int | float
T = TypeVar("T", bound=Hashable)

Kind = Literal[
    "literal",  # a string or a number. In a template, "{}" stands for each of its parts
    "flag",  # "true", "false" or "none"
    "name",  # dotted, and with imports resolved: "os.system"
    "member",  # an attribute of its one part, which is not a name
    "call",  # parts: what is called, then the arguments
    "compare",  # value: the operator, in Python's spelling
    "and",
    "or",
    "not",
    "arithmetic",  # value: the operator
    "list",
    "table",  # parts: pairs
    "pair",  # an assignment, a keyword argument, a default or an entry. Parts: the key and the value
    "if",  # parts: the condition, then, else
    "block",
    "return",
    "raise",
    "catch",  # parts: what is caught, and the handler
    "function",  # value: its name
    "decorator",
    "other",
]


class Node(NamedTuple):
    kind: Kind
    value: Value = ""
    parts: tuple["Node", ...] = ()

    def walk(self) -> Iterator["Node"]:
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            pending += node.parts

    @property
    def label(self) -> str:
        """The name or text that it goes by, if any. A call goes by what it calls."""
        if self.kind in ("call", "pair", "decorator"):
            return self.parts[0].label
        is_named = self.kind in ("name", "member", "literal", "function")
        return self.value if is_named and isinstance(self.value, str) else ""


NOTHING = Node("block")
TRUE, FALSE, NONE = Node("flag", "true"), Node("flag", "false"), Node("flag", "none")


def member(owner: Node, name: str) -> Node:
    if owner.kind == "name":
        return Node("name", f"{owner.value}.{name}")
    return Node("member", name, (owner,))


def arithmetic(operator: str, left: Node, right: Node) -> Node:
    """Joins added strings, so that "ht" + "tp://" hides nothing."""
    if operator == "+" and all(side.kind == "literal" and isinstance(side.value, str) for side in (left, right)):
        return Node("literal", f"{left.value}{right.value}", left.parts + right.parts)
    return Node("arithmetic", operator, (left, right))


def cases(subject: Node, arms: Iterable[tuple[Node, Node]]) -> Node:
    """A switch or match, as the branches that it stands for."""
    branches = (Node("if", "", (Node("compare", "==", (subject, value)), body, NOTHING)) for value, body in arms)
    return Node("other", "switch", (subject, *branches))


@dataclass(frozen=True)
class Outline:
    root: Node
    text: str

    @cached_property
    def _by_kind(self) -> dict[Kind, list[Node]]:
        found: dict[Kind, list[Node]] = {}
        for node in self.root.walk():
            found.setdefault(node.kind, []).append(node)
        return found

    def all(self, *kinds: Kind) -> list[Node]:
        return [node for kind in kinds for node in self._by_kind.get(kind, ())]


@dataclass(frozen=True)
class Change:
    file: str
    before: Outline
    after: Outline

    def gained(self, find: Callable[[Outline], Iterable[T]]) -> list[T]:
        """What `find` finds more often after the patch than before it."""
        after = Counter(find(self.after))
        return list(after - Counter(find(self.before))) if after else []

    def lost(self, find: Callable[[Outline], Iterable[T]]) -> list[T]:
        return Change(self.file, self.after, self.before).gained(find)
