"""Find routes: in the framework's table and the document, in a suite's traffic, and through links."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from loopd.drafts.caller import FORM, NOT_SENT, REFUSALS, Caller, nowhere, parsed_json
from loopd.drafts.inputs import is_id_name, schema_of
from loopd.drafts.openapi import GUESSED, METHODS, Api, Operation, Parameter, Schema, api_of, parse_api, served_api
from loopd.traffic.calls import Call, header
from loopd.traffic.compare import leaves
from loopd.traffic.slots import Routes, is_id

MAX_PAGES = 60
NO_SUCH_ROUTE = "/no-such-route"
_LINK = re.compile(r"(?:https?:/)?/\S*$")
_ASSET = re.compile(r"\.(?:css|js|map|png|jpe?g|gif|svg|ico|webp|woff2?|pdf|zip)$")

Query = Mapping[str, Any]


def pattern(path: str) -> str:
    """Give what is the same in two spellings of one route."""
    return re.sub(r"\{[^{}/]*\}", "{}", path).rstrip("/")


def _by_route(operations: Iterable[Operation]) -> dict[tuple[str, str], Operation]:
    """Of operations that differ only in their parameters' names, keep the first, which a framework tries first."""
    found: dict[tuple[str, str], Operation] = {}
    for each in operations:
        found.setdefault((each.method, pattern(each.path)), each)
    return found


def from_tables(documents: Sequence[Mapping[str, Any]], url: str) -> Api | None:
    """Join the tables that the service's probes gave. The source of the result names the frameworks."""
    tables = [api for each in documents if (api := api_of(each, each["x-framework"]))]
    mounted = urlsplit(url).path.rstrip("/")
    below = (each for table in tables for each in table.operations if each.path.startswith(f"{mounted}/"))
    operations = _by_route(replace(each, path=each.path.removeprefix(mounted)) for each in below)
    schemes = tuple(scheme for table in tables for scheme in table.schemes)
    frameworks = " and ".join(dict.fromkeys(table.source for table in tables))
    return Api(frameworks, tuple(operations.values()), schemes) if operations else None


def served_document(caller: Caller, table: Api | None) -> Api | None:
    """Ask the service for its document: at the usual addresses and, if it is disposable, at each GET of its table."""

    def read(path: str) -> bytes | None:
        reply = caller.fetch("GET", path)
        return reply.body if reply.status == 200 else None

    own = table.operations if table and not caller.consent else ()
    paths = (each.path for each in own if each.method == "GET" and "{" not in each.path and not each.is_built_in)
    replies = (parse_api(caller.get(path).body, path, read, caller.url) for path in paths)
    return served_api(read, caller.url, follows_pages=not caller.consent) or next(filter(None, replies), None)


def joined(table: Api | None, document: Api | None) -> Api | None:
    """Give the routes of both, each as the document describes it, with what only the table knows."""
    if not (table and document):
        return table or document
    operations = _by_route(table.operations)
    for key, each in _by_route(document.operations).items():
        own = operations.get(key, each)
        body, media_type = (each.body, each.media_type) if each.body and not own.model else (own.body, own.media_type)
        operations[key] = replace(
            each, model=own.model, body=body or each.body, media_type=media_type or each.media_type
        )
    return Api(document.source, tuple(operations.values()), (*document.schemes, *table.schemes))


def absent(document: Api, table: Api | None, caller: Caller) -> Iterator[Operation]:
    """Give the document's routes that the table lacks, and that answer as a route which nobody wrote."""
    lacking = [each for each in document.operations if not (table and table.match(each.method, each.path))]
    # A table with few of them may be of a service that does its own routing, under one route of the framework's.
    is_table_whole = table is not None and len(lacking) <= len(document.operations) / 2
    for each in lacking:
        is_telling = is_table_whole or (each.method == "GET" and "{" not in each.path)
        if not (is_telling and caller.may_call(each)) or (each.method == "DELETE" and "{" not in each.path):
            continue
        bare, path = Operation(each.method, ""), nowhere(each)
        reply = caller.send(bare, path)
        if reply.status == 404 and (unknown := caller.send(bare, NO_SUCH_ROUTE)) is not NOT_SENT:
            is_alike = unknown.body.replace(NO_SUCH_ROUTE[1:].encode(), path[1:].encode()) == reply.body
            yield from [each] if is_alike and (is_table_whole or reply.body) else []
        elif reply.status == 405 or (reply.status == 404 and is_table_whole):
            yield each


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


def from_links(caller: Caller, log: str, known: Sequence[str]) -> Iterator[Operation]:
    """Follow the links to the service in its log, its pages and its replies, and give the routes that answer."""
    port = urlsplit(caller.url).port
    printed = re.findall(rf"https?://[\w.\[\]:-]+:{port}(/[\w./-]*)", log)
    guessed = {"/", "/api/", "/api"}.difference(printed, known)
    pending: dict[str, Query] = {path: {} for path in ("/", *printed, *known, "/api/", "/api")}
    for number in range(MAX_PAGES):
        if number == len(pending):
            return
        path, query = list(pending.items())[number]
        response = caller.get(path, query)
        # A guard, or one page for all paths, may answer where there is no route.
        is_there = response.ok and (path == "/" or response.json is not None)
        is_closed = response.status in REFUSALS or caller.redirect(response) not in ("", f"{path}/")
        is_linked = path not in guessed and (response.ok or response.status in REFUSALS or response is NOT_SENT)
        if is_there or is_linked or f"GET {path}" in caller.avoided:
            asked = (Parameter(name, "query", True, Schema(schema_of([each]))) for name, each in query.items())
            yield Operation("GET", path, parameters=tuple(asked))
        elif is_closed:
            yield Operation("GET", path, GUESSED)
        actions = _own(caller, path, (form.action or path for form in response.page.forms))
        yield from (Operation("POST", each.partition("?")[0], media_type=FORM) for each in actions if each)
        in_json = [value for _, value in leaves(response.json) if isinstance(value, str) and _LINK.match(value)]
        for link in _own(caller, path, [response.header("location"), *in_json[:50], *response.page.links]):
            found, _, text = link.partition("?")
            is_row = any(map(is_id, found.split("/")))  # rows are reached through their lists
            # Where the data is real, a link that fills in a given route would put some of it into a draft.
            is_row |= bool(caller.consent) and caller.may_call(Operation("GET", found))
            if found and "{" not in (found := unquote(found)) and not is_row and not _ASSET.search(found):
                pending.setdefault(found, _typed(text) if not is_closed else {})


def _own(caller: Caller, page: str, links: Iterable[str]) -> Iterator[str]:
    return (caller.own_path(link, page) or "" for link in links if link)


def by_convention(listing: Operation, rows: Sequence[Mapping[str, Any]]) -> Iterator[Operation]:
    """Guess the routes that usually go with a list, and the fields of a new row from the rows that it has."""
    fields = schema_of([{name: value for name, value in row.items() if name not in ("id", "_id")} for row in rows])
    fields["required"] = [name for name in fields.get("required", ()) if not is_id_name(name)]
    fields["x-guessed"] = True
    item = _numbered(listing.path.rstrip("/") + "/{id}" + ("/" if listing.path.endswith("/") else ""))
    yield Operation("POST", listing.path, GUESSED, body=Schema(fields) if rows else None)
    for method in ("GET", "PUT", "PATCH", "DELETE"):
        yield Operation(method, item, GUESSED)


def _numbered(path: str) -> str:
    """Give the parameters of a path names that differ."""
    first, *rest = path.split("{id}")
    return first + "".join(f"{{id{number if number > 1 else ''}}}{each}" for number, each in enumerate(rest, 1))


def _typed(query: str) -> dict[str, Any]:
    """Read a query or a form, with numbers as numbers."""
    pairs = ((name, text, parsed_json(text.encode())) for name, text in parse_qsl(query))
    return {name: value if type(value) in (int, float) else text for name, text, value in pairs}
