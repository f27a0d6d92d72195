"""A slot is one value in a request that can be read, replaced or dropped. A route is a request without its ids."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Final, Literal
from urllib.parse import quote, unquote, unquote_plus

from loopd.traffic.calls import Call, HttpRequest, header
from loopd.traffic.compare import is_opaque, leaves
from loopd.traffic.operations import operation

SlotPlace = Literal["path", "query", "form", "json", "header", "text"]
DROP: Final = object()
MAX_SLOTS = 40
MAX_TEXT_BYTES = 20_000  # of a body that is neither JSON nor a form, to look for values in
READS = frozenset({"GET", "HEAD", "OPTIONS", "PROPFIND", "REPORT", "SEARCH", "QUERY"})
FIXED_HEADERS = frozenset(
    {"host", "connection", "content-length", "transfer-encoding", "accept-encoding", "user-agent", "expect", "te"}
)
_NAMES_A_THING = re.compile(r"(?i)(?:id|slug|sku|code|key|name|handle|user|login|email)s?$")
# An attribute, an element's text, a part of a multipart form, or a line that gives a name its value.
_IN_TEXT = re.compile(
    r'(?m)\bname="(?P<part>[^"]{1,99})"\r\n\r\n([^\r]*)|\s(?P<attribute>(?!xmlns|name="[^"]+"[\r;])[\w:-]++)="([^"]*)"'
    r"|<(?P<element>[\w:-]+)>([^<]*)(?=</)|(?<=\")(?P<text>>)([^<]+)(?=</)"
    r"|^(?!Content-)(?P<line>[\w-]++)[^:=\r\n<]*+(?:=\w++)?[:=]([^\r\n]*)\r?\n?"
)


@dataclass(frozen=True)
class Slot:
    place: SlotPlace
    name: str  # in a path, the segment before it
    value: Any
    key: tuple[Any, ...]  # where it is in its place


def slots(request: HttpRequest) -> list[Slot]:
    route, _, query = request.path.partition("?")
    segments = route.split("/")
    found = [Slot("path", segments[n - 1], unquote(each), (n,)) for n, each in enumerate(segments) if each]
    found += _pair_slots("query", query)
    for n, (name, value) in enumerate(request.headers):
        if name not in FIXED_HEADERS and (name, value) != ("accept", "*/*"):
            found.append(Slot("header", name, value, (n,)))
    return found + list(islice(_body_slots(request), MAX_SLOTS))


def body_place(request: HttpRequest) -> SlotPlace | None:
    """Tell what kind of body a request has."""
    if isinstance(parsed_json(request.body), dict | list):
        return "json"
    if "urlencoded" in header(request.headers, "content-type"):
        return "form"
    return "text" if request.body else None


def with_value(request: HttpRequest, slot: Slot, value: Any) -> HttpRequest:
    """Give the request with this value in the slot, or without the slot for DROP."""
    route, _, query = request.path.partition("?")
    text, at = as_text(value), slot.key[0]
    match slot.place:
        case "path":
            segments = route.split("/")
            segments[at : at + 1] = [] if value is DROP else [quote(text, safe=":,@=+")]
            return replace(request, path=("/".join(segments) or "/") + request.path[len(route) :])
        case "query":
            query = _with_pair(query, at, slot.name, value)
            return replace(request, path=f"{route}?{query}" if query else route)
        case "form":
            return replace(
                request, body=_with_pair(request.body.decode("latin-1"), at, slot.name, value).encode("latin-1")
            )
        case "header":
            own = () if value is DROP else ((slot.name, re.sub(r"[^ -~]", "", text)),)
            return replace(request, headers=request.headers[:at] + own + request.headers[at + 1 :])
        case "json":
            holder = whole = parsed_json(request.body)
            for key in slot.key[:-1]:
                holder = holder[key]
            if value is DROP:
                del holder[slot.key[-1]]
            else:
                holder[slot.key[-1]] = value
            return replace(request, body=json.dumps(whole).encode())
    start, end = slot.key[2:] if value is DROP else slot.key[:2]
    return replace(request, body=request.body[:start] + text.encode(errors="replace") + request.body[end:])


def with_added(request: HttpRequest, place: SlotPlace, name: str, value: Any) -> HttpRequest:
    """Give the request with one more parameter, field or header."""
    if place == "json" and not isinstance(parsed_json(request.body), dict):
        return request
    return with_value(request, Slot(place, name, None, (name if place == "json" else 1_000_000,)), value)


def as_text(value: Any) -> str:
    return "" if value is DROP or value is None else value if isinstance(value, str) else json.dumps(value)


def is_id(segment: str) -> bool:
    return bool(re.fullmatch(r"-?[\d.]+", segment)) or (
        is_opaque(segment) and bool(re.search(r"\d|[a-z][A-Z]", segment))
    )


class Routes:
    """This tells a request's route. A segment is an id by its look, or since the traffic names a thing by it."""

    def __init__(self, calls: Iterable[Call]) -> None:
        self._names: set[str] = set()
        for body in {each.body for call in calls for each in (call.request, call.reply) if each}:
            for path, value in islice(leaves(parsed_json(body)), 1000):
                if isinstance(value, str) and path and _NAMES_A_THING.search(str(path[-1])):
                    self._names.add(value)

    def of(self, request: HttpRequest) -> str:
        """Give the template, and any operation that the request names, as in `POST /graphql#orders`."""
        return f"{self.template(request)}#{operation_of(request)}".removesuffix("#")

    def template(self, request: HttpRequest) -> str:
        """Give the method and the path without its ids, as in `GET /orders/{id}`."""
        segments = [unquote(each) for each in request.path.partition("?")[0].rstrip("/").split("/")]
        template = (
            "{id}" if is_id(each) or (n > 1 and each in self._names) else each for n, each in enumerate(segments)
        )
        return f"{request.method} {'/'.join(template) or '/'}"


def operation_of(request: HttpRequest) -> str:
    """Name a request's GraphQL or JSON-RPC operation, if it has one."""
    if not request.body:
        return operation({slot.name: slot.value for slot in _pair_slots("query", request.path.partition("?")[2])})
    if "graphql" in header(request.headers, "content-type"):
        return operation({"query": request.body.decode(errors="replace")})
    return operation(parsed_json(request.body))


def parsed_json(body: bytes) -> Any:
    """Give a body's object or list, or None if it has neither."""
    if body.lstrip()[:1] in (b"{", b"[") and body.count(b"[[[[[[[[") == 0:
        with suppress(ValueError, RecursionError):
            return json.loads(body)
    return None


def _pair_slots(place: SlotPlace, text: str) -> Iterator[Slot]:
    for n, pair in enumerate(text.split("&") if text else ()):
        name, _, value = pair.partition("=")
        yield Slot(place, unquote_plus(name), unquote_plus(value), (n,))


def _with_pair(text: str, at: int, name: str, value: Any) -> str:
    pairs = text.split("&") if text else []
    pair = f"{quote(name, safe='[]')}={quote(as_text(value), safe=',:/', errors='replace')}"
    pairs[at : at + 1] = [] if value is DROP else [pair]
    return "&".join(pairs)


def _body_slots(request: HttpRequest) -> Iterator[Slot]:
    place = body_place(request)
    if place == "json":
        pending: list[tuple[tuple[Any, ...], Any]] = [((), parsed_json(request.body))]
        for path, holder in pending:  # it grows, so that outer fields come first
            for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder[:10]):
                name = next((each for each in reversed((*path, key)) if isinstance(each, str)), "")
                yield Slot("json", name, value, (*path, key))
                if isinstance(value, dict | list):
                    pending.append(((*path, key), value))
    elif place == "form":
        yield from _pair_slots("form", request.body.decode("latin-1"))
    elif place == "text":
        for found in _IN_TEXT.finditer(request.body[:MAX_TEXT_BYTES].decode("latin-1")):
            last = found.lastindex or 0
            is_whole = found["attribute"] or found["line"]
            dropped = found.span() if is_whole else found.span(last)
            yield Slot("text", found[last - 1], found[last], (*found.span(last), *dropped))
