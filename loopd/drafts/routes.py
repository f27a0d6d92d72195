"""Find routes without a document: in a suite's traffic, in the source, in the service's log, and through links."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from loopd.drafts.caller import FORM, NOT_SENT, Caller, parsed_json
from loopd.drafts.findings import GUESSED
from loopd.drafts.inputs import is_id_name, schema_of
from loopd.drafts.openapi import METHODS, Operation, Parameter, Schema
from loopd.drafts.source import snake_case
from loopd.languages.routes import declared_routes, mounted_prefixes
from loopd.traffic.calls import Call, header
from loopd.traffic.compare import leaves
from loopd.traffic.slots import Routes, is_id

MAX_PAGES = 60
MAX_PREFIXES = 8


def pattern(path: str) -> str:
    """Give what is the same in two spellings of one route."""
    return re.sub(r"\{[^{}/]*\}", "{}", path).rstrip("/")


def from_traffic(calls: Sequence[Call], url: str) -> Iterator[Operation]:
    """Describe the requests that succeeded, with their values as examples."""
    routes, by_route = Routes(calls), defaultdict(list)
    for call in calls:
        if call.reply and 200 <= call.reply.status < 300 and call.request.method in METHODS:
            by_route[routes.template(call.request)].append(call.request)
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
    mounts = list(dict.fromkeys(each for text in texts.values() for each in mounted_prefixes(text)))[:MAX_PREFIXES]
    prefixes = ["", *mounts, *(outer + inner for outer in mounts[:3] for inner in mounts if inner != outer)]
    for file, text in texts.items():
        routes = list(dict.fromkeys((each.method, each.path) for each in declared_routes(text)))
        plain = [path for method, path in routes if method == "GET" and "{" not in path][:3]
        stem = snake_case(file.rpartition("/")[2]).partition("_")[0].removesuffix("s")

        def fit(prefix: str, plain: Sequence[str] = plain, stem: str = stem) -> tuple[int, bool]:
            paths = [_joined(prefix, path) for path in plain]
            return sum(caller.get(path).status not in (0, 404) for path in paths), bool(stem) and stem in prefix

        prefix = max(prefixes, key=fit) if routes and mounts else ""
        for method, path in routes:
            whole = _numbered(_joined(prefix, path))
            if not whole.startswith("/{") and (whole != "/" or method == "GET"):  # else its prefix is not known
                yield Operation(method, whole)


def from_links(caller: Caller, log: str, known: Iterable[str]) -> Iterator[Operation]:
    """Follow the links to the service in its log and its replies, and give the routes that may answer with JSON."""
    port = urlsplit(caller.url).port
    printed = re.findall(rf"https?://[\w.\[\]:-]+:{port}(/[\w./-]*)", log)
    guessed = ("/", "/api/", "/api")
    pending = list(dict.fromkeys(["/", *printed, *known, *guessed]))
    for number, path in enumerate(pending):
        if number >= MAX_PAGES or any(map(is_id, path.split("/"))):
            continue
        response = caller.get(path)
        is_only_listed = response is NOT_SENT and path not in guessed
        if (response.ok and response.json is not None) or response.status == 401 or is_only_listed:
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
