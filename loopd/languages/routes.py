"""Find the HTTP routes that source text declares, in the usual forms of Python, JavaScript, Go and Java."""

import re
from collections.abc import Iterator

_VERB = "GET|POST|PUT|PATCH|DELETE"
_PATH = r"""r?["'`]\^?(?P<path>/[^"'`\s]*?|)\$?["'`]"""
_DECLARED = (
    re.compile(rf"""(?i)[.@](?P<verbs>{_VERB})(?:Mapping)?\(\s*{_PATH}"""),
    re.compile(rf"""["'](?P<verbs>{_VERB})["'],\s*{_PATH}"""),
    re.compile(rf"""["'](?P<verbs>{_VERB}) (?P<path>/[^"'\s]*)["']"""),
    re.compile(
        rf"""(?:\b(?:route|add_url_rule|Handle(?:Func)?|Route)\(|(?i:path|url)\w*\s*[!=]==?|\bcase)\s*{_PATH}"""
        r"(?<!\"\")(?<!'')(?=(?P<verbs>.*))"
    ),
    re.compile(r"""\b(?:re_)?path\(\s*r?["']\^?(?P<path>[^"'\s]*?)\$?["']\s*,(?!\s*include)(?P<verbs>)"""),
)
_MOUNT = re.compile(r"""(?:\.use\(|\.Group\(|prefix\s*[=:]|\bpath\((?=.*include))\s*["'`]/?([\w/.-]+?)/?["'`]""")
_PARAMETER = re.compile(r":(\w+)|<(?:\w+:)?(\w+)>|\{(\w+)[^}]*\}|\(.*\)")
_COMMENT_LINE = re.compile(r"^[ \t]*(?:#|//).*", re.MULTILINE)


def declared_routes(text: str) -> Iterator[tuple[str, str]]:
    """Give each method and path, such as ("GET", "/orders/{id}"), without the prefix of the router that holds it."""
    code = _COMMENT_LINE.sub("", text)
    for found in (found for each in _DECLARED for found in each.finditer(code)):
        path = "/" + "/".join(map(_segment, found["path"].removeprefix("/").split("/")))
        if re.fullmatch(r"[\w/{}.-]*", path):
            verbs = re.findall(rf"(?i)(?:^|[.\"'])({_VERB})\b", found["verbs"]) or ["GET"]
            yield from ((verb.upper(), path) for verb in verbs)


def mounted_prefixes(text: str) -> list[str]:
    """List the prefixes under which the text mounts routers."""
    return [f"/{each}" for each in _MOUNT.findall(text)]


def _segment(text: str) -> str:
    named = _PARAMETER.fullmatch(text)
    return "{" + ("".join(filter(None, named.groups())) or "id") + "}" if named else text
