"""Find the tests in JavaScript and TypeScript, and the blocks that group them."""

import re
from functools import lru_cache
from typing import NamedTuple

import tree_sitter
import tree_sitter_typescript

from loopd.languages.language import TitledTest
from loopd.languages.syntax import Syntax, children, source

_GRAMMARS = (tree_sitter_typescript.language_tsx, tree_sitter_typescript.language_typescript)
_WORD = re.compile(
    r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|`(?:\\.|[^`\\])*`|[\w$]+|\\.|\S""", re.DOTALL
)
_NOT_TESTS = {"describe", "step", "use", "extend", "beforeEach", "beforeAll", "afterEach", "afterAll"}


class ScriptTests(NamedTuple):
    tests: tuple[TitledTest, ...]
    blocks: tuple[TitledTest, ...]  # `describe` and its like
    rest: str  # all that is outside the tests, without comments or layout


class JestTest(NamedTuple):
    """Jest and Mocha name a test by joining the titles of the blocks around it and its own with spaces."""

    groups: tuple[str, ...]  # the literal titles around it, outermost first
    test: TitledTest

    def is_named(self, name: str) -> bool:
        whole = " ".join([*self.groups, self.test.title])
        return self.test._replace(title=whole).is_titled(name.removeprefix(" "))

    def ends(self, name: str) -> bool:
        """Tell whether the name ends in this test's title, as it does when a title around it is computed."""
        return any(self.test.is_titled(name[space.end() :]) for space in re.finditer(" ", name))

    @property
    def is_skipped(self) -> bool:
        """Tell whether it is marked to be skipped or still to do, or has no body."""
        _, _, rest = self.test.text.partition(" ")
        return rest.startswith((". todo ", ". skip ")) or rest == f"( {self.test.title} )"


def jest_tests(text: str) -> list[JestTest]:
    tests, blocks, _ = scan(text)
    return [JestTest(tuple(block.title for block in blocks if _holds(block, test)), test) for test in tests]


def _holds(block: TitledTest, test: TitledTest) -> bool:
    return block.first_line <= test.first_line and test.last_line <= block.last_line and test.text in block.text


@lru_cache(maxsize=256)
def scan(text: str) -> ScriptTests:
    data = text.encode(errors="replace")
    roots = [tree_sitter.Parser(tree_sitter.Language(grammar())).parse(data).root_node for grammar in _GRAMMARS]
    tests, blocks, rest, end = [], [], [], 0
    stack = [min(roots, key=lambda root: root.has_error)]
    while stack:
        call = stack.pop()
        stack += reversed(call.named_children)
        if (title := _title(call)) is None or not (chain := _callee(call)):
            continue
        if source(chain[0]) in ("t", "pm") and chain[1:]:  # a subtest of node:test, or Postman's
            chain = chain[1:]
        start, names = chain[0].start_byte, [source(each) for each in chain]
        lines = data.count(b"\n", 0, start) + 1, data.count(b"\n", 0, call.end_byte) + 1
        if "describe" in names or names in (["context"], ["suite"]):
            blocks.append(TitledTest(title, *lines, _plain(data[start : call.end_byte])))
        elif names[0] in ("test", "it") and _NOT_TESTS.isdisjoint(names):
            tests.append(TitledTest(title, *lines, _plain(data[start : call.end_byte])))
            rest.append(data[end:start])
            end = max(end, call.end_byte)
    return ScriptTests(tuple(tests), tuple(blocks), _plain(b" ".join([*rest, data[end:]])))


def _title(call: Syntax) -> str | None:
    """Give the string with which a call's arguments begin, if they do."""
    arguments = call.child_by_field_name("arguments") if call.type == "call_expression" else None
    first = next(iter(children(arguments)), None) if arguments and arguments.type == "arguments" else None
    word = _WORD.match(source(first))
    return re.sub(r"\\(.)", r"\1", word[0][1:-1]) if word and word[0][0] in "\"'`" else None


def _callee(call: Syntax) -> list[Syntax]:
    """Give the names in `test.only(...)` or `it.each(...)(...)`, or none for any other form."""
    names: list[Syntax] = []
    node = call.child_by_field_name("function")
    while node and node.type != "identifier" and _title(node) is None:
        names[:0] = filter(None, [node.child_by_field_name("property")])
        node = node.child_by_field_name("object") or node.child_by_field_name("function")
    return [node, *names] if node and node.type == "identifier" else []


def _plain(code: bytes) -> str:
    """Drop comments, layout, quotes, semicolons and commas, on which formatters differ."""
    words = _WORD.findall(code.decode(errors="replace"))
    return " ".join(word.strip("\"'") for word in words if word not in (";", ",") and word[:2] not in ("//", "/*"))
