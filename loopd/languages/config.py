"""Read JSON, TOML, YAML and ini files.

Their libraries do not say where a value stands, so this scans for values. The gate checks that an edit still parses.
"""

import json
import re
import tomllib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import yaml

from loopd.languages.language import Language, text_of
from loopd.languages.outline import Outline
from loopd.languages.sites import Site, SiteKind, Span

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


@dataclass(frozen=True)
class ConfigFormat(Language):
    check_syntax: Callable[[str], object] | None = None
    has_sections: bool = True

    def outline(self, data: bytes) -> Outline:
        if self.check_syntax:
            self.check_syntax(text_of(data))
        return super().outline(data)

    def sites(self, text: str) -> list[Site]:
        return _sites(text, self.has_sections)


def _not_json(constant: str) -> None:
    raise ValueError(f"{constant} is not JSON")


def _parse_yaml(text: str) -> None:
    """Check the syntax without building values, so that custom tags are fine and nested aliases cost nothing."""
    anchors = set()
    try:
        for event in yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
            if isinstance(event, yaml.AliasEvent) and event.anchor not in anchors:
                raise ValueError(f"*{event.anchor} has no anchor")
            anchors.add(getattr(event, "anchor", None))
    except yaml.YAMLError as error:
        raise ValueError(str(error).replace('in "<unicode string>", ', "at ")) from None


JSON = ConfigFormat(partial(json.loads, parse_constant=_not_json), has_sections=False)
TOML = ConfigFormat(tomllib.loads)
YAML = ConfigFormat(_parse_yaml)
INI = ConfigFormat()


def _sites(text: str, has_sections: bool) -> list[Site]:
    """Find the values, and give each as an assignment to every key above it, which may put it off limits."""
    whole = Span(0, len(text))
    sections = {match.start(): match for match in SECTION.finditer(text)} if has_sections else {}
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


def _value(text: str, span: Span) -> tuple[SiteKind, Span]:
    value = span.of(text)
    if re.fullmatch(QUOTED, value):
        return "string", Span(span.start + 1, span.end - 1)
    return "number" if NUMBER.fullmatch(value) else "keyword" if BOOLEAN.fullmatch(value) else "string", span


def _lists(text: str, items: list[Span], whole: Span) -> Iterator[Site]:
    """Join items on consecutive lines into one list."""
    first = 0
    for n, item in enumerate(items, 1):
        if n == len(items) or text.count("\n", item.end, items[n].start) != 1:
            yield Site("collection", Span(items[first].start, item.end), whole, tuple(items[first:n]))
            first = n
