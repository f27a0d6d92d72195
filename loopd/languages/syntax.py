"""The languages that tree-sitter reads share these helpers."""

from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import accumulate

import tree_sitter

from loopd.languages.sites import Site, SiteKind, Span

Syntax = tree_sitter.Node
Found = tuple[SiteKind, Syntax, Sequence[Syntax]]  # a site's kind, its node and its parts


def parse(grammar: tree_sitter.Language, text: str) -> Syntax:
    """Give the root of the text's tree, or raise a SyntaxError that names the line."""
    data = text.encode()
    place = tree_sitter.Parser(grammar).parse(data).root_node
    if not place.has_error:
        return place
    while broken := [child for child in place.children if child.has_error]:
        place = broken[0]
    line = data.count(b"\n", 0, place.start_byte) + 1
    raise SyntaxError(f"{f'missing {place.type}' if place.is_missing else 'invalid syntax'} (line {line})")


def source(tree: Syntax | None) -> str:
    return (tree.text or b"").decode() if tree else ""


def children(tree: Syntax | None) -> list[Syntax]:
    return [child for child in tree.named_children if child.type != "comment"] if tree else []


def fields(node: Syntax, *names: str) -> list[Syntax]:
    return [child for name in names if (child := node.child_by_field_name(name))]


def sites_in(
    text: str,
    root: Syntax,
    finders: Sequence[Callable[[Syntax, Syntax], Iterable[Found]]],
    scopes: Collection[str],
    skipped: Collection[str],
) -> list[Site]:
    """Give each node and its parent to the finders. `scopes` and `skipped` are types of node."""
    ends = () if text.isascii() else accumulate(len(character.encode()) for character in text)
    characters = {end: count for count, end in enumerate(ends, 1)}

    def span(node: Syntax) -> Span:
        return Span(characters.get(node.start_byte, node.start_byte), characters.get(node.end_byte, node.end_byte))

    sites = []
    stack = [(node, root, span(node), False) for node in reversed(root.named_children)]
    while stack:
        node, parent, scope, local = stack.pop()
        if node.type in skipped:
            continue
        if node.type in scopes:
            scope, local = span(node), True
        found = [each for find in finders for each in find(node, parent)]
        sites += [Site(kind, span(where), scope, tuple(map(span, parts)), local) for kind, where, parts in found]
        if all(kind != "import" for kind, _, _ in found):
            stack += [(child, node, scope, local) for child in reversed(node.named_children)]
    return sites
