"""Find the HTTP routes that source text declares, in the usual forms of Python, JavaScript, Go and Java."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_VERB = "GET|POST|PUT|PATCH|DELETE"
_PATH = r"""r?["'`]\^?(?P<path>/[^"'`\s]*?|)\$?["'`]"""
_OWNER = r"(?:\b(?P<owner>\w+))?"
_VERBS_AFTER = r"(?=(?P<verbs>.*(?:\n\s*methods\b.*)?))"
_DECLARED = (
    re.compile(rf"""(?i){_OWNER}[.@](?P<verbs>{_VERB})(?:Mapping)?\(\s*{_PATH}"""),
    re.compile(rf"""["'](?P<verbs>{_VERB})["'],\s*{_PATH}"""),
    re.compile(rf"""["'](?P<verbs>{_VERB}) (?P<path>/[^"'\s]*)["']"""),
    re.compile(rf"{_OWNER}\.?\b(?:route|add_url_rule|Handle(?:Func)?|Route)\(\s*{_PATH}{_VERBS_AFTER}"),
    re.compile(rf"(?:(?i:path|url)\w*\s*[!=]==?|\bcase)\s*(?=.{{1,3}}/){_PATH}{_VERBS_AFTER}"),
    re.compile(r"""\b(?:re_)?path\(\s*r?["']\^?(?P<path>[^"'\s]*?)\$?["']\s*,(?!\s*include)(?P<verbs>)"""),
)
_PARAMETER = re.compile(r":(\w+)|<(?:\w+:)?(\w+)>|\{(\w+)[^}]*\}|\(.*\)")
_COMMENT_LINE = re.compile(r"^[ \t]*(?:#|//).*", re.MULTILINE)


class Route(NamedTuple):
    method: str
    path: str  # such as /orders/{id}, without the prefix of its router
    owner: str  # the app or router that declares it, as in `app.get(...)`, or nothing


def declared_routes(text: str) -> Iterator[Route]:
    code = _COMMENT_LINE.sub("", text)
    for found in (found for each in _DECLARED for found in each.finditer(code)):
        path = "/" + "/".join(map(_segment, found["path"].removeprefix("/").split("/")))
        if re.fullmatch(r"[\w/{}.-]*", path):
            verbs = re.findall(rf"(?i)(?:^|[.\"'])({_VERB})\b", found["verbs"]) or ["GET"]
            yield from (Route(verb.upper(), path, found.groupdict().get("owner") or "") for verb in verbs)


def _segment(text: str) -> str:
    named = _PARAMETER.fullmatch(text)
    return "{" + ("".join(filter(None, named.groups())) or "id") + "}" if named else text
