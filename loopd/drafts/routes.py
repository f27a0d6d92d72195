"""Find routes without a document: in a suite's traffic, in the source, in the service's log, and through links."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from loopd.drafts.caller import FORM, Caller, parsed_json
from loopd.drafts.findings import GUESSED
from loopd.drafts.inputs import is_id_name, schema_of
from loopd.drafts.source import snake_case
from loopd.traffic.calls import Call, header
from loopd.traffic.compare import leaves
from loopd.traffic.openapi import METHODS, Operation, Parameter, Schema
from loopd.traffic.slots import Routes, is_id

MAX_PAGES = 60
MAX_PREFIXES = 8
# A call with such a word in its path may end the session, the service or its data, or reach a person, even as a GET.
_DRASTIC = re.compile(
    r"(?:^|_)(?:log_?out|sign_?out|shut_?down|restart|reboot|stop|kill|quit|exit|flush|reset|purge|wipe|clear|drop"
    r"|delete|remove|destroy|revoke|unsubscribe|forgot|send|crash|heapdump)(?:_|$)"
)
_VERB = "|".join(METHODS)
_PATH = r"""r?["'`]\^?(?P<path>/[^"'`\s]*?|)\$?["'`]"""
_DECLARED = (
    re.compile(rf"""(?i)\.(?P<verbs>{_VERB})(?:Mapping)?\(\s*{_PATH}"""),
    re.compile(rf"""["'](?P<verbs>{_VERB})["'],\s*{_PATH}"""),
    re.compile(rf"""["'](?P<verbs>{_VERB}) (?P<path>/[^"'\s]*)["']"""),
    re.compile(rf"""(?:\b(?:route|add_url_rule|HandleFunc|Route)\(|(?i:path|url)\w*\s*===?)\s*{_PATH}(?P<verbs>.*)"""),
    re.compile(r"""\b(?:re_)?path\(\s*r?["']\^?(?P<path>[^"'\s]*?)\$?["'],(?!\s*include)(?P<verbs>)"""),
)
_MOUNT = re.compile(r"""(?:\.use\(|\.Group\(|prefix\s*[=:]|\bpath\((?=.*include))\s*["'`]/?([\w/.-]+?)/?["'`]""")
_PARAMETER = re.compile(r":(\w+)|<(?:\w+:)?(\w+)>|\{(\w+)[^}]*\}|\(.*\)")


def is_drastic(path: str) -> bool:
    return any(_DRASTIC.search(snake_case(segment)) for segment in path.split("/") if "{" not in segment)


def pattern(path: str) -> str:
    """Give what is the same in two spellings of one route."""
    return re.sub(r"\{[^{}/]*\}", "{}", path).rstrip("/")


def from_traffic(calls: Sequence[Call], url: str) -> Iterator[Operation]:
    """Describe the requests that succeeded, with their values as examples."""
    routes, by_route = Routes(calls), defaultdict(list)
    for call in calls:
        if call.reply and 200 <= call.reply.status < 300 and call.request.method in METHODS:
            by_route[routes.of(call.request)].append(call.request)
    for route, requests in by_route.items():
        method, _, path = route.partition(" ")
        path += "/" if urlsplit(requests[0].path).path.endswith("/") and path != "/" else ""
        queries = schema_of([_typed(urlsplit(each.path).query) for each in requests])
        asked = [
            Parameter(name, "query", name in queries["required"], Schema(each))
            for name, each in queries["properties"].items()
        ]
        is_form = header(requests[0].headers, "content-type").startswith(FORM)
        bodies = [_typed(each.body.decode("latin-1")) if is_form else parsed_json(each.body) for each in requests]
        template = _numbered(path.removeprefix(urlsplit(url).path))
        body = Schema(schema_of(bodies)) if any(bodies) else None
        yield Operation(method, template, parameters=tuple(asked), body=body, media_type=FORM if is_form else "")


def from_source(texts: Mapping[str, str], caller: Caller) -> Iterator[Operation]:
    """Give the routes that the source names, each file's under the prefix at which most of them answer."""
    mounts = list(dict.fromkeys(f"/{each}" for text in texts.values() for each in _MOUNT.findall(text)))[:MAX_PREFIXES]
    prefixes = ["", *mounts, *(outer + inner for outer in mounts[:3] for inner in mounts if inner != outer)]
    for file, text in texts.items():
        routes = list(dict.fromkeys(_declared(text)))
        plain = [path for method, path in routes if method == "GET" and "{" not in path and not is_drastic(path)][:3]
        stem = snake_case(file.rpartition("/")[2]).partition("_")[0].removesuffix("s")

        def fit(prefix: str, plain: Sequence[str] = plain, stem: str = stem) -> tuple[int, bool]:
            paths = [] if is_drastic(prefix) else [_joined(prefix, path) for path in plain]
            return sum(caller.get(path).status not in (0, 404) for path in paths), bool(stem) and stem in prefix

        prefix = max(prefixes, key=fit) if routes and mounts else ""
        for method, path in routes:
            whole = _numbered(_joined(prefix, path))
            if not whole.startswith("/{") and (whole != "/" or method == "GET"):  # else its prefix is not known
                yield Operation(method, whole)


def from_links(caller: Caller, log: str, known: Iterable[str]) -> Iterator[Operation]:
    """Follow the links to the service in its log and its replies, and give the routes that answer with JSON."""
    port = urlsplit(caller.url).port
    printed = re.findall(rf"https?://[\w.\[\]:-]+:{port}(/[\w./-]*)", log)
    pending = list(dict.fromkeys(["/", *printed, *known, "/api/", "/api"]))
    for number, path in enumerate(pending):
        if number >= MAX_PAGES or is_drastic(path) or any(map(is_id, path.split("/"))):
            continue
        response = caller.get(path)
        if (response.ok and response.json is not None) or response.status == 401:
            yield Operation("GET", path)
        in_json = [value for _, value in leaves(response.json) if isinstance(value, str) and "://" in value]
        in_page = re.findall(r"""href=["'](/[\w/-]*)["']""", response.body[:100_000].decode(errors="replace"))
        for link in (response.header("location"), *in_json[:50], *in_page[:20]):
            found = unquote(caller.own_path(link) or "").partition("?")[0]
            if found and "{" not in found and found not in pending:
                pending.append(found)


def by_convention(listing: Operation, rows: Sequence[Mapping[str, Any]]) -> Iterator[Operation]:
    """Guess the routes that usually go with a list, and the fields of a new row from the rows that it has."""
    fields = schema_of([{name: value for name, value in row.items() if name not in ("id", "_id")} for row in rows])
    fields["required"] = [name for name in fields.get("required", ()) if not is_id_name(name)]
    item = _numbered(listing.path.rstrip("/") + "/{id}" + ("/" if listing.path.endswith("/") else ""))
    yield Operation("POST", listing.path, GUESSED, body=Schema(fields) if rows else None)
    for method in ("GET", "PUT", "PATCH", "DELETE"):
        yield Operation(method, item, GUESSED)


def _declared(text: str) -> Iterator[tuple[str, str]]:
    for found in (found for each in _DECLARED for found in each.finditer(text)):
        segments = [
            "{" + ("".join(filter(None, named.groups())) or "id") + "}"
            if (named := _PARAMETER.fullmatch(each))
            else each
            for each in found["path"].removeprefix("/").split("/")
        ]
        if re.fullmatch(r"[\w/{}.-]*", path := "/" + "/".join(segments)):
            verbs = re.findall(rf"(?i)(?:^|[.\"'])({_VERB})\b", found["verbs"]) or ["GET"]
            yield from ((verb.upper(), path) for verb in verbs)


def _joined(prefix: str, path: str) -> str:
    return prefix if prefix and path == "/" else prefix + path


def _numbered(path: str) -> str:
    """Give the parameters of a path names that differ."""
    first, *rest = path.split("{id}")
    return first + "".join(f"{{id{number if number > 1 else ''}}}{each}" for number, each in enumerate(rest, 1))


def _typed(query: str) -> dict[str, Any]:
    """Read a query or a form, with numbers as numbers."""
    pairs = ((name, text, parsed_json(text.encode())) for name, text in parse_qsl(query))
    return {name: value if type(value) in (int, float) else text for name, text, value in pairs}
