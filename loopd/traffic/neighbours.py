"""A neighbour is a request that differs from a known one in one thing. Each is offered here with a weight."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import quote, urlencode

from loopd.languages.sites import words_in
from loopd.traffic.calls import HttpRequest, header
from loopd.traffic.changed_code import Hints
from loopd.traffic.compare import Sample, leaves
from loopd.traffic.replay import Script, Step
from loopd.traffic.slots import (
    DROP,
    PLACEHOLDER,
    READS,
    Slot,
    SlotPlace,
    as_text,
    body_place,
    is_id,
    slots,
    with_added,
    with_value,
)

if TYPE_CHECKING:
    from loopd.traffic.openapi import Api, Operation, Schema

MAX_SEEN = 12  # values for one name
LONG_TEXT = 20_000
# Another value here could send the service to some other host or port.
_ADDRESS_WORDS = {"host", "hostname", "port", "ip", "domain", "server", "proxy", "dsn", "addr"}
_ADDRESS = re.compile(
    r"//|\d+\.\d+\.\d+\.\d+|localhost|\$TARGET_|^[A-Za-z][\w.-]*:\d{2,5}$|^[\w.-]+\.(?:com|org|net|io|internal)\b"
)
_LINK = re.compile(r"""(?:^|["'<=\s])(?:\$TARGET_URL)?(/(?!/)[\w%~./-]*(?:\?[\w%~.=&;:,+-]*)?)(?=$|["'>\s])""")
_CREDENTIALS = ("authorization", "cookie", "x-api-key", "host")

NamedValues = Sequence[tuple[str, Any]]
Weighted = Iterator[tuple[Any, float]]


@dataclass(frozen=True)
class Variation:
    what: tuple[object, ...]  # the thing that is varied, and how; the same for like variations of other requests
    weight: float
    make: Callable[[], HttpRequest]
    keeps_route: bool = True
    setup: Literal["whole", "less", "more"] = "whole"  # less its last step, or with the call itself too


class Neighbours:
    """This draws values from a recording, from the code near a change, and from an OpenAPI document."""

    def __init__(self, script: Script, hints: Hints, api: "Api | None") -> None:
        self._script, self._hints, self._api = script, hints, api
        self._seen: dict[str, dict[str, Any]] = defaultdict(dict)  # values by name, and then by their text
        self._parameters: dict[str, dict[tuple[SlotPlace, str], Any]] = defaultdict(dict)  # by first segment
        self._by_route: dict[str, HttpRequest] = {}
        self._near_words: dict[str, float] = {}
        for name, weight in hints.names.items():
            for word in words_in(name):
                self._near_words[word] = max(self._near_words.get(word, 0), weight)
        for step, sample in _varied(script):
            self._by_route.setdefault(step.route, step.request)
            for slot in slots(step.request):
                self._see(slot.name, slot.value)
                if slot.place in ("query", "header", "json", "form") and slot.name not in _CREDENTIALS:
                    self._parameters[_first_segment(step.request)].setdefault((slot.place, slot.name), slot.value)
            for name, value in _fields(sample):
                self._see(name, value)

    def of(self, request: HttpRequest, sample: Sample, route: str) -> Iterator[Variation]:
        """Vary a request, to which this was the reply."""
        own, template = slots(request), route.partition(" ")[2].split("/")
        fields = _fields(sample)
        operation = self._api.match(request.method, request.path) if self._api else None
        schemas = _schemas(operation) if operation else {}
        for slot in own:
            yield from self._of_slot(request, slot, template, fields, schemas.get((slot.place, slot.name)))
        present = {(slot.place, slot.name) for slot in own}
        for place, name, value, weight in self._additions(request, fields, schemas):
            if (place, name) not in present and not _is_address(Slot(place, name, value, ())):
                yield _adding(request, place, name, value, weight)
        yield from self._other_requests(request, sample)

    def guesses(self) -> Iterator[tuple[int, Variation]]:
        """Give requests for routes that the suite does not call, each with the number of the call most like it."""
        wanted: list[tuple[str, str, float, Operation | None]] = [
            (method, path, weight, None) for (method, path), weight in self._hints.routes.items()
        ]
        operations = self._api.operations if self._api else ()
        for operation in operations:
            named = [self._near_words.get(word, 0) for word in words_in(f"{operation.path} {operation.summary}")]
            weight = min(0.3, 6 / len(operations)) + 0.5 * sum(named) / max(len(named), 1)
            wanted.append((operation.method, operation.path, weight, operation))
        prefixes = dict.fromkeys(
            f"/{_first_segment(each)}" for each in self._by_route.values() if each.path.count("/") > 1
        )
        for method, template, weight, known in wanted:
            # A router may be mounted below a prefix that its own file does not name.
            for prefix in ["", *list(prefixes)[:3]] if known is None else [""]:
                for n, path in enumerate(self._filled(prefix + template, known)):
                    number = self._most_like(path)
                    headers = tuple(
                        each for each in self._script.steps[number].request.headers if each[0] in _CREDENTIALS
                    )
                    request = self._with_inputs(HttpRequest(method, path, headers), known)
                    share = (0.4 if prefix else 1) / (1 + n)
                    yield (
                        number,
                        Variation(("route", template, method, path), weight * share, partial(_same, request), False),
                    )

    def _of_slot(
        self, request: HttpRequest, slot: Slot, template: Sequence[str], fields: NamedValues, schema: "Schema | None"
    ) -> Iterator[Variation]:
        names_the_route = slot.place == "path" and "{id}" not in template[slot.key[0] : slot.key[0] + 1]
        share = 0.25 if slot.name == "content-type" else 0.7 if slot.place == "header" else 1.0
        if names_the_route and not re.search(r"\d", slot.value):
            share *= 0.15 if slot.key == (1,) else 0.5
        share *= 1 + max((self._near_words.get(word, 0) for word in words_in(slot.name)), default=0)
        for value, weight in self._values(slot, fields, schema):
            is_other_type = slot.place == "json" and type(value) is not type(slot.value)
            if value is DROP or is_other_type or as_text(value) != as_text(slot.value):
                what = (slot.place, slot.name, "dropped" if value is DROP else as_text(value))
                keeps_route = slot.place != "path" or not (names_the_route or value in (DROP, ""))
                yield Variation(what, weight * share, partial(with_value, request, slot, value), keeps_route)
        if slot.place == "query" and not _is_address(slot):  # it may be given twice
            for value in islice((each for each in self._seen_as(slot.name) if as_text(each) != slot.value), 1):
                yield _adding(request, "query", slot.name, value, 0.45 * share)
            yield _adding(request, "query", slot.name, slot.value, 0.3 * share)

    def _see(self, name: str, value: Any) -> None:
        text = as_text(value)
        is_usable = not isinstance(value, dict | list) and len(text) <= 200 and not _ADDRESS.search(text)
        if is_usable and len(self._seen[name]) < MAX_SEEN:
            self._seen[name].setdefault(text, value)

    def _seen_as(self, name: str) -> list[Any]:
        """List the values that were seen under this name or a part of it, as `price` is of `max_price`."""
        own = set(words_in(name))
        parts = [each for each in self._seen if each != name and (its := set(words_in(each))) and its <= own]
        return [value for each in (name, *parts) for value in self._seen.get(each, {}).values() if value is not None]

    def _values(self, slot: Slot, fields: NamedValues, schema: "Schema | None") -> Weighted:
        value = slot.value
        yield DROP, 0.75
        if slot.name in _CREDENTIALS and slot.place == "header":
            yield f"{value[:-2]}xx", 0.4
            return
        yield "", 0.5
        if _is_address(slot):
            return
        if slot.place == "json":
            yield None, 0.45
        yield from _ranked(_suggested(schema) if schema else (), 0.7)
        if isinstance(value, bool) or value in ("true", "false"):
            yield (not value if isinstance(value, bool) else json.dumps(value == "false")), 0.9
        elif isinstance(value, list):
            yield from (([], 0.7), (value + value[:1], 0.55), (value[::-1], 0.35), (value * 20, 0.25))
            yield from ((value[:1] * length, weight) for length, weight in self._lengths(200))
        elif isinstance(value, dict):
            yield {}, 0.5
        else:
            yield from _ranked(self._seen_as(slot.name), 0.7)
            yield from self._choices_like([value])
            if slot.place == "query":  # it may name a field, as one that sorts does
                yield from _ranked(dict.fromkeys(name for name, _ in fields), 0.35)
            if re.fullmatch(r"-?\d{1,15}(?:\.\d+)?", as_text(value)):
                yield from self._numbers(float(value), fields)
                yield "x", 0.3
            else:
                yield from self._texts(as_text(value), slot.place)

    def _choices_like(self, values: Iterable[Any]) -> Weighted:
        """Give the strings near the change if one of these values is among them, since they may be its alternatives."""
        strings = self._hints.strings
        if nearest := max((strings.get(each, 0) for each in values if isinstance(each, str)), default=0):
            yield from _ranked((each for each, weight in strings.items() if weight == nearest), 1.2 * nearest, 0.1)

    def _lengths(self, most: int) -> Iterator[tuple[int, float]]:
        """Give the lengths at and beyond the numbers near the change, any of which may be a limit."""
        for number, weight in islice(self._hints.numbers.items(), 4):
            if 1 < number <= most:
                yield from ((int(number), 0.5 * weight), (int(number) + 1, 0.6 * weight))

    def _numbers(self, value: float, fields: NamedValues) -> Weighted:
        step = 1 if value.is_integer() else 0.01
        found = [(0, 0.8), (value + step, 0.6), (value - step, 0.6), (-1, 0.55), (1, 0.4), (value * 10, 0.5)]
        found += [(value / 2 if step < 1 else value // 2, 0.35), (max(value * 100, 1000), 0.4), (value + 0.5, 0.2)]
        for number, weight in islice(self._hints.numbers.items(), 12):
            near = 1 if number.is_integer() else 0.01
            found += [(number, 1.2 * weight), (number - near, 0.9 * weight), (number + near, 0.9 * weight)]
        found += _ranked(
            dict.fromkeys(each for _, each in fields if type(each) in (int, float) and abs(each) < 1e9), 0.5
        )
        return ((int(each) if float(each).is_integer() else round(each, 10), weight) for each, weight in found)

    def _texts(self, text: str, place: SlotPlace) -> Weighted:
        yield from ((text.swapcase(), 0.45), (f"{text}x", 0.55), (text[: len(text) // 2], 0.35), (f" {text} ", 0.25))
        yield from (("é <&>?'\"", 0.3), (0, 0.2))
        if place in ("json", "form", "text"):
            yield "x" * LONG_TEXT, 0.3
        if place != "path":
            most = 1000 if place in ("query", "header") else 10 * LONG_TEXT
            yield from (("x" * length, weight) for length, weight in self._lengths(most))
        yield from ((each, 0.7 * weight) for each, weight in islice(self._hints.strings.items(), 15))
        if is_id(text) and not re.match(r"\d{4}-?\d\d-?\d\d", text):
            return
        for found in islice(re.finditer(r"\d+", text), 4):  # as in `bytes=20-`, or a date
            number, width = int(found[0][:15]), len(found[0]) * found[0].startswith("0")
            others = [(number + 1, 0.5), (max(number - 1, 0), 0.45), (0, 0.45), (number * 10, 0.35)]
            spelt = [(f"{each:0{width}}", weight) for each, weight in others] + [("", 0.3)]
            yield from ((text[: found.start()] + each + text[found.end() :], weight) for each, weight in spelt)

    def _additions(
        self, request: HttpRequest, fields: NamedValues, schemas: Mapping[tuple[str, str], "Schema"]
    ) -> Iterator[tuple[SlotPlace, str, Any, float]]:
        """Give the parameters that a request may take but lacks, each with a value and a weight."""
        body = body_place(request)
        home: SlotPlace = body if body in ("json", "form") else "query"
        for (place, name), value in self._parameters[_first_segment(request)].items():
            if place in ("query", "header", body) and name != "content-type":
                yield place, name, value, 0.25 + 0.5 * self._hints.names.get(name, 0)
        for (where, name), schema in schemas.items():
            for place in (each for each in ("query", "header", body) if each == where and each != "text"):
                for value, weight in _ranked([*_suggested(schema), _example(schema)], 0.5):
                    yield place, name, value, weight
        named = dict.fromkeys(name for name, _ in fields)
        for name in islice(named, 12) if request.method in READS or body == "json" else ():
            for value, weight in _ranked(self._seen_as(name)[:2], 0.3):
                yield home, name, value, weight
        yield from self._named_nearby(home, list(named))

    def _named_nearby(self, home: SlotPlace, named: Sequence[str]) -> Iterator[tuple[SlotPlace, str, Any, float]]:
        """Try the names near the change as parameters, given those of the reply's fields."""
        numbers = [(int(each) if each.is_integer() else each, weight) for each, weight in self._hints.numbers.items()]
        nearest = sorted([*numbers, *self._hints.strings.items()], key=lambda each: -each[1])
        for name, nearness in islice(self._hints.names.items(), 25):
            literals = [each for each, weight in nearest if weight >= 0.8 and each != name][:3]
            values = [*self._seen_as(name)[:2], *literals, 1, True, *named[1:3], 0]
            for value, weight in self._choices_like(self._seen_as(name)):
                yield home, name, value, weight * nearness
            is_header = name.startswith("HTTP_") or bool(re.fullmatch(r"[A-Z]\w*(?:-\w+)+|[A-Z][a-z]+|x-[\w-]+", name))
            for value, weight in _ranked(["*", *values] if is_header else values, 0.8 * nearness, fall=0.35):
                if is_header:
                    yield "header", name.removeprefix("HTTP_").replace("_", "-").lower(), value, weight
                else:
                    yield home, name, value, weight
                    if home != "query":
                        yield "query", name, value, weight / 3
            # A name such as `_gte` may be the ending of a field's.
            if name.startswith("_") and home == "query":
                for field, weight in _ranked(named, 0.9 * nearness):
                    yield from ((home, field + name, value, weight) for value in self._seen_as(field)[1:2])

    def _other_requests(self, request: HttpRequest, sample: Sample) -> Iterator[Variation]:
        """Vary when a request is sent, or with what method, or follow what its reply links to."""
        same = partial(_same, request)
        yield Variation(("order", "early"), 0.7, same, setup="less")
        if request.method not in READS:
            yield Variation(("order", "twice"), 0.8, same, setup="more")
        kept = tuple(each for each in request.headers if each[0] in _CREDENTIALS)
        has_body = bool(request.body)
        for method in ("GET", "HEAD", "OPTIONS", "DELETE", *(("PUT", "PATCH", "POST") if has_body else ())):
            other = replace(request, method=method) if method[0] == "P" else HttpRequest(method, request.path, kept)
            named = max(self._hints.strings.get(method, 0), self._near_words.get(method.lower(), 0))
            if method != request.method:
                yield Variation(("method", method), 0.15 + 0.6 * named, partial(_same, other), False)
        if not sample.reply or not sample.is_recorded:
            return  # any other reply's links and tags may hold for one start only
        if (tag := header(sample.reply.headers, "etag")) and not header(request.headers, "if-none-match"):
            yield _adding(request, "header", "if-none-match", tag, 0.15)
        links = (
            each
            for _, text in islice(leaves(sample.tree), 500)
            if isinstance(text, str)
            for each in _LINK.findall(text)
        )
        for link, weight in _ranked(dict.fromkeys(each.replace("&amp;", "&") for each in links), 0.35):
            if not _ADDRESS.search(link):
                yield Variation(("link", link), weight, partial(_same, HttpRequest("GET", link, kept)), False, "more")

    def _filled(self, template: str, operation: "Operation | None") -> Iterator[str]:
        """Put values in a route's placeholders."""
        schemas = _schemas(operation) if operation else {}
        for turn in range(2 if PLACEHOLDER.search(template) else 1):

            def value(found: re.Match[str], turn: int = turn) -> str:
                name = ["", *re.findall(r"[A-Za-z_]\w+", found[0])][-1]
                before = template[: found.start()].rstrip("/").rpartition("/")[2]
                schema = schemas.get(("path", name))
                values = [
                    *self._seen.get(before, {}).values(),
                    *self._seen_as(name),
                    *(_suggested(schema) if schema else ()),
                ]
                return quote(as_text([*values[:1], 1, 2][turn]), safe="")

            yield quote(PLACEHOLDER.sub(value, template), safe="/%?=&")

    def _with_inputs(self, request: HttpRequest, operation: "Operation | None") -> HttpRequest:
        """Give a guessed request what the document says that it needs, or else a body of the names near the change."""
        for each in operation.parameters if operation else ():
            if each.required and each.place in ("query", "header"):
                value = next(iter(self._seen_as(each.name)), _example(each.schema))
                if not _is_address(Slot("query", each.name, value, ())):
                    request = with_added(request, "query" if each.place == "query" else "header", each.name, value)
        if not request.method.startswith("P"):
            return request
        names = [name for name, weight in self._hints.names.items() if weight > 0.4 and not _names_an_address(name)]
        guessed = {name: next(iter(self._seen_as(name)), 1) for name in names[:8]}
        body = _example(operation.body) if operation and operation.body else guessed
        is_form = operation is not None and "urlencoded" in operation.media_type and isinstance(body, dict)
        kind = "application/x-www-form-urlencoded" if is_form else "application/json"
        content = urlencode(body) if is_form else json.dumps(body)
        return replace(request, headers=(*request.headers, ("content-type", kind)), body=content.encode())

    def _most_like(self, path: str) -> int:
        def shared(request: HttpRequest) -> tuple[int, bool]:
            pairs = zip(path.split("/"), request.path.partition("?")[0].split("/"), strict=False)
            same = next((n for n, (one, other) in enumerate(pairs) if one != other), 99)
            return same, any(name in _CREDENTIALS[:3] for name, _ in request.headers)

        best = max(self._by_route.values(), key=shared)
        return next(step.call for step in self._script.steps if step.request is best)


def _varied(script: Script) -> Iterator[tuple[Step, Sample]]:
    """Give the calls to learn from: a few dozen of each route."""
    counts: dict[str, int] = defaultdict(int)
    for step, sample in zip(script.steps, script.recorded, strict=True):
        counts[step.route] += 1
        if counts[step.route] <= 40:
            yield step, sample


def _adding(request: HttpRequest, place: SlotPlace, name: str, value: Any, weight: float) -> Variation:
    what = (place, name, f"added {as_text(value)}")
    return Variation(what, weight, partial(with_added, request, place, name, value))


def _same(request: HttpRequest) -> HttpRequest:
    return request


def _first_segment(request: HttpRequest) -> str:
    first = re.split(r"[/?]", request.path + "/")[1]
    return "" if is_id(first) else first


def _is_address(slot: Slot) -> bool:
    text = as_text(slot.value)
    return _names_an_address(slot.name) or bool(_ADDRESS.search(text[:500]))


def _names_an_address(name: str) -> bool:
    return not _ADDRESS_WORDS.isdisjoint(words_in(name)[-1:])


def _fields(sample: Sample) -> list[tuple[str, Any]]:
    """List the named values of a JSON reply."""
    found = []
    for path, value in islice(leaves(sample.tree.get("body")), 200):
        if (names := [key for key in path if isinstance(key, str)]) and isinstance(value, str | int | float):
            found.append((names[-1], value))
    return found


def _ranked(values: Iterable[Any], weight: float, fall: float = 0.2) -> Weighted:
    return ((value, weight / (1 + fall * rank)) for rank, value in enumerate(islice(values, MAX_SEEN)))


def _schemas(operation: "Operation") -> dict[tuple[str, str], "Schema"]:
    found = {
        (each.place, each.name.lower() if each.place == "header" else each.name): each.schema
        for each in operation.parameters
    }
    fields = operation.body.properties if operation.body else {}
    return found | {(place, name): schema for name, schema in fields.items() for place in ("json", "form")}


def _suggested(schema: "Schema") -> list[Any]:
    """List the values that a schema names, and those at and beside its bounds."""
    values = [*schema.enum, *schema.examples]
    for keyword in ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"):
        if (bound := schema.number(keyword)) is not None:
            values += [bound, bound - 1, bound + 1]
    for keyword, beyond in (("minLength", -1), ("maxLength", 1)):
        if (length := schema.number(keyword)) is not None and length <= LONG_TEXT:
            values += ["x" * int(length), "x" * int(length + beyond)]
    return [each for each in values if not _ADDRESS.search(as_text(each))]


def _example(schema: "Schema", depth: int = 0) -> Any:
    if suggested := _suggested(schema):
        return suggested[0]
    if "object" in schema.types:
        fields = schema.properties.items() if depth < 3 else ()
        return {
            name: _example(each, depth + 1)
            for name, each in fields
            if name in schema.required and not _names_an_address(name)
        }
    if "array" in schema.types:
        return [_example(schema.items, depth + 1)] if depth < 3 else []
    return True if "boolean" in schema.types else "a" if "string" in schema.types else 1
