"""An outline is one small kind of tree for every language, so that each of the gate's rules is written once."""

import re
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

Value = str | int | float

NodeKind = Literal[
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
    kind: NodeKind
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
        """Give the name or text that it goes by, if any. A call goes by what it calls."""
        if self.kind in ("call", "pair", "decorator"):
            return self.parts[0].label
        is_named = self.kind in ("name", "member", "literal", "function")
        return self.value if is_named and isinstance(self.value, str) else ""


NOTHING = Node("block")
TRUE, FALSE, NONE = Node("flag", "true"), Node("flag", "false"), Node("flag", "none")
_SWITCHES = {**dict.fromkeys(("true", "yes", "on"), TRUE), **dict.fromkeys(("false", "no", "off"), FALSE)}


def member(owner: Node, name: str) -> Node:
    if owner.kind == "name":
        return Node("name", f"{owner.value}.{name}")
    return Node("member", name, (owner,))


def arithmetic(operator: str, left: Node, right: Node) -> Node:
    """Make an operation. Added strings are joined, so that "ht" + "tp://" hides nothing."""
    if operator == "+" and all(side.kind == "literal" and isinstance(side.value, str) for side in (left, right)):
        return Node("literal", f"{left.value}{right.value}", left.parts + right.parts)
    return Node("arithmetic", operator, (left, right))


def cases(subject: Node, arms: Iterable[tuple[Node, Node]]) -> Node:
    """Turn a switch or match into the branches that it stands for."""
    branches = (Node("if", "", (Node("compare", "==", (subject, value)), body, NOTHING)) for value, body in arms)
    return Node("other", "switch", (subject, *branches))


class Outline:
    """A file's tree, indexed by the kind of node."""

    def __init__(self, root: Node, *, is_rough: bool = False) -> None:
        self.root = root
        self.is_rough = is_rough  # no parser made it
        self._by_kind: dict[NodeKind, list[Node]] = {}
        for node in root.walk():
            self._by_kind.setdefault(node.kind, []).append(node)

    def all(self, *kinds: NodeKind) -> list[Node]:
        return [node for kind in kinds for node in self._by_kind.get(kind, ())]


def outline_text(text: str) -> Outline:
    """Outline the lines, names and settings of config, of other languages, and of code that does not parse."""
    code = re.sub(r"(?m)^[ \t]*+(?:#|//|;|<!--).*|[ \t]#[ \t].*", "", text).replace("\\/", "/")
    nodes = [Node("literal", line) for line in code.split("\n")]
    for name, called in re.findall(r"(?<![\w.])([A-Za-z_][\w.]*+)(\()?", code):
        if called:
            nodes.append(Node("call", "", (Node("name", name),)))
        elif "." in name:
            nodes.append(Node("name", name))
        elif name in ("raise", "throw"):
            nodes.append(Node("raise"))
    for key, value in re.findall(r"(?<![\w.-])([\w.-]++)[\"']?[ \t]*+[:=][ \t]*+[\"']?([\w.-]++)", code):
        nodes.append(Node("pair", "", (Node("literal", key), _SWITCHES.get(value.lower(), Node("literal", value)))))
    return Outline(Node("other", "text", tuple(nodes)), is_rough=True)
