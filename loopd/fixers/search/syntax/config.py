"""The sites in JSON, TOML, YAML and ini files.

Their libraries do not say where a value stands, so this scans for values. The gate checks that an edit still parses.
"""

import re
from collections.abc import Iterator

from loopd.fixers.search.syntax.sites import Kind, Site, Span

QUOTED = r""""(?:[^"\\\n]|\\.)*"|'[^'\n]*'"""
TOKEN = re.compile(
    rf"""(?P<comment>(?<!\S)[#;].*|^\s*//.*)
    |(?P<key>{QUOTED}|[\w.][\w.-]*)[ \t]*(?:=|:(?=\s|$)|(?<=["']):)
    |(?P<bracket>[\[\]{{}}])
    |(?P<dash>-(?=\s))
    |(?P<value>{QUOTED}|[^\s,\[\]{{}}](?:[^\s,\[\]{{}}]|[ ]+(?=[^\s,#;\[\]{{}}]))*)""",
    re.VERBOSE | re.MULTILINE,
)
SECTION = re.compile(r"^\[+([^\]\n]+)\]+[ \t]*(?:[#;].*)?$", re.MULTILINE)
NUMBER = re.compile(r"-?\d[\d_]*(?:\.\d+)?(?:[eE][-+]?\d+)?")
BOOLEAN = re.compile(r"true|false|yes|no|on|off", re.IGNORECASE)


def find_sites(text: str, suffix: str) -> list[Site]:
    """Each value is also given as an assignment to every key above it, so that those keys can put it off limits."""
    whole = Span(0, len(text))
    sections = {} if suffix == ".json" else {match.start(): match for match in SECTION.finditer(text)}
    sites: list[Site] = []
    keys: list[tuple[tuple[int, int], Span]] = []  # with how deep each is: in brackets, then in its line
    brackets: list[tuple[int, list[Span]]] = []
    items: list[Span] = []  # of YAML's lists
    skip_to, dashed = 0, False
    for match in TOKEN.finditer(text):
        span = Span(*match.span(match.lastgroup or 0))
        if span.start < skip_to:
            continue
        if not brackets and (section := sections.get(span.start)):
            keys, skip_to = [((-1, 0), Span(*section.span(1)))], section.end()
        elif match["key"]:
            depth = len(brackets), 0 if brackets else span.start - text.rfind("\n", 0, span.start)
            keys = [*(key for key in keys if key[0] < depth), (depth, span)]
        elif match["bracket"] in ("[", "{"):
            brackets.append((span.start, []))
        elif match["bracket"] and brackets:
            start, members = brackets.pop()
            if text[start] == "[" and members:
                sites.append(Site("collection", Span(start, span.end), whole, tuple(members)))
        elif match["value"]:
            sites.append(Site(*_value(text, span), whole))
            sites += [Site("assignment", span, whole, (key,)) for _, key in keys]
            (brackets[-1][1] if brackets else items if dashed else []).append(span)
        dashed = bool(match["dash"])
    return [*sites, *_lists(text, items, whole)]


def _value(text: str, span: Span) -> tuple[Kind, Span]:
    value = span.of(text)
    if re.fullmatch(QUOTED, value):
        return "string", Span(span.start + 1, span.end - 1)
    return "number" if NUMBER.fullmatch(value) else "keyword" if BOOLEAN.fullmatch(value) else "string", span


def _lists(text: str, items: list[Span], whole: Span) -> Iterator[Site]:
    """Items on consecutive lines are one list."""
    first = 0
    for n, item in enumerate(items, 1):
        if n == len(items) or text.count("\n", item.end, items[n].start) != 1:
            yield Site("collection", Span(items[first].start, item.end), whole, tuple(items[first:n]))
            first = n
