"""Find a request that an operation accepts, by changing the fields that its error replies name."""

import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import unquote

from loopd.drafts.caller import FIELDS_HEADER, FORM, Answer, Caller, content_type
from loopd.drafts.inputs import MAX_DEPTH, VARIANTS, Input, InputMaker, Things, made, one_of, written
from loopd.drafts.openapi import GUESSED, Operation, Schema
from loopd.drafts.source import literal, path_source

MAX_MENDS = 12
MAX_FIELDS = 40
MAX_BODY_CHARS = 2500  # of its source, past which what is nested is cut short
_MISSING = re.compile(
    r"""(?xi) "loc":\s*\["(?:body|query)",\s*"(\w+)" | "path":\s*\["(\w+)"\]
    | "(\w+)":\s*\["[^"]*(?:required|missing|blank)
    | required\ property\ \W*(\w+) | (?:missing|needs|requires)(?:\ required)?(?:\ field|\ parameter)?:?\ \W*(\w+)
    | (\w+)\W*\ (?:is\ (?:a\ )?required|is\ missing|must\ be|should\ not\ be\ empty)"""
)
_CHOICES = re.compile(r"""(\w+)\W* (?:must be |should be )?one of[^\w(\[]*[(\[]?([\w ,|"'-]+)""")
# What JavaScript reads of a value that it takes for a list, for text or for a promise.
_LIST_METHODS = frozenset({"map", "forEach", "join", "flatMap"})
_NO_FIELDS = {"length", "then", "catch", "toJSON", "trim", "toLowerCase", "toUpperCase", "replace", "split", "includes"}
_FREE_FORM = {"name": Schema({"type": "string"}), "rank": Schema({"type": "integer"})}


@dataclass(frozen=True)
class CallPlan:
    """How to call an operation. It can be sent now, or written into a draft."""

    operation: Operation
    arguments: Mapping[str, Input] = field(default_factory=dict)  # of the path
    fields: dict[str, Any] = field(default_factory=dict)  # of the query for a GET, and otherwise of the body
    query: dict[str, Any] = field(default_factory=dict)  # that goes with a body
    wrapper: str = ""  # the key under which the body holds its fields
    optional: frozenset[str] = frozenset()

    def path(self, things: Things) -> str:
        return re.sub(r"\{([^{}/]*)\}", lambda name: str(self.arguments[name[1]].make(0, things)), self.operation.path)

    def path_source(self, **renamed: str) -> str:
        """Write the path. `renamed` gives other variables for some of the things in it."""
        sources = {name: each.source.partition("[") for name, each in self.arguments.items()}
        return path_source(self.operation.path, {n: renamed.get(s[0], s[0]) + s[1] + s[2] for n, s in sources.items()})

    def send(
        self, caller: Caller, things: Things, fields: Mapping[str, Any], headers: Mapping[str, str] | None = None
    ) -> Answer:
        if self.operation.method == "GET":
            return caller.send(self.operation, self.path(things), fields, headers=headers)
        body = {self.wrapper: fields} if self.wrapper else fields
        return caller.send(self.operation, self.path(things), made(self.query, 0, things), body, headers)

    def call_source(self, fields: str, path: str = "", client: str = "api", headers: str = "") -> str:
        """Write the call, with this expression for its fields."""
        method, given = self.operation.method, [path or self.path_source()]
        if method == "GET":
            given += [f"params={fields}"] if self.fields else []
        elif self.operation.media_type == FORM:
            given.append(f"data={fields}")
        else:
            given.append(f"json={{{literal(self.wrapper)}: {fields}}}" if self.wrapper else f"json={fields}")
            if (kind := content_type(self.operation)) != "application/json":
                headers = f'{{{f"**{headers}, " if headers else ""}"Content-Type": {literal(kind)}}}'
        if headers:
            given.append(f"headers={headers}")
        if self.query:
            given.append(f"params={written(self.query, variant=0)}")
        return f"{client}.{method.lower()}({', '.join(given)})"


@dataclass(frozen=True)
class SentPlan:
    """One variant of a plan that was sent, with its reply."""

    things: Things
    sent: dict[str, Any]
    response: Answer


def learn(
    start: CallPlan,
    maker: InputMaker,
    attempt: Callable[[CallPlan, int], SentPlan],
    noun: str = "",
    variants: int = VARIANTS,
) -> tuple[CallPlan, Sequence[SentPlan]] | Answer:
    """Give a plan with a successful try of each variant, or else the refusal that came last."""
    body = start.operation.body
    if maker.asks_fields and start.operation.method != "GET" and (not body or "x-guessed" in body.keywords):
        start = replace(start, operation=replace(start.operation, body=_fields_read(start, attempt) or body))
    schemas, required, wrapper = _fields_of(start.operation, noun)
    wrapper, maker = wrapper or start.wrapper, _within_size(maker, schemas, required)
    query = {
        each.name: option
        for each in start.operation.parameters
        if each.place == "query" and each.required and start.operation.method != "GET"
        if (option := maker.options(each.name, each.schema, True, 0)[0]) is not None
    }
    tried = set()
    refusal = Answer(0)
    stages: list[tuple[bool, Collection[str]]] = [
        (False, schemas),
        (True, schemas),
        (False, required),
        (True, required),
    ]
    untyped = [name for name, each in schemas.items() if not each.keywords.keys() - {"properties", "required"}]
    stages += [(False, schemas.keys() - {name}) for name in untyped[:MAX_MENDS]]
    for examples_first, names in stages:
        stage = replace(maker, examples_first=examples_first)
        options = {
            name: stage.options(name, schemas[name], name in required, place)
            for place, name in enumerate(schemas)
            if name in names
        }
        for _ in range(MAX_MENDS):  # each round sends another request, so this is a search and no retry
            fields = {name: each[0] for name, each in options.items() if each[0] is not None}
            if written(fields) in tried:
                break
            tried.add(written(fields))
            plan = replace(start, fields=fields, query=query, wrapper=wrapper, optional=frozenset(fields) - required)
            tries = list(_until_refused(plan, attempt, variants))
            if (refusal := tries[-1].response).ok:
                return plan, tries
            if refusal.status in (0, 401, 403, 405, 429, 501):
                return refusal
            _mend(options, refusal, stage, schemas)
    return refusal


def _fields_read(start: CallPlan, attempt: Callable[[CallPlan, int], SentPlan]) -> Schema | None:
    """Ask the service's probe which fields the handler reads. Each is sent as an object, to see what is read of it."""
    plan = replace(start, operation=replace(start.operation, summary=GUESSED, asks_fields=True), wrapper="")
    read: dict[str, list[str]] = {}
    for _ in range(3):
        body = {name: dict.fromkeys(inner, one_of(["x"])) for name, inner in read.items()}
        for path in attempt(replace(plan, fields=body), 0).response.header(FIELDS_HEADER).split():
            name, *inner = map(unquote, path.split("/"))
            read[name] = list(dict.fromkeys([*read.get(name, ()), *inner]))
        if body.keys() == read.keys() and not any(body[name].keys() ^ read[name] for name in body):
            break

    def schema(inner: Sequence[str]) -> dict[str, Any]:
        if _LIST_METHODS.intersection(inner):
            return {"type": "array", "items": {"type": "string"}}
        names = [name for name in inner if name not in _NO_FIELDS and name[:1].isalpha()]
        return {"properties": {name: {} for name in names}} if names else {}

    seen = start.operation.body.properties if start.operation.body else {}  # in rows, which show the types
    names = schema(list(read)).get("properties", ())
    fields = {name: schema(read[name]) or dict(seen.get(name, Schema()).keywords) for name in names}
    return Schema({"properties": fields}) if fields else None


def _within_size(maker: InputMaker, schemas: Mapping[str, Schema], required: Collection[str]) -> InputMaker:
    """Go as deep as keeps the body readable. With recursive schemas, each level multiplies it."""
    for depth in range(1, MAX_DEPTH + 1):
        deeper = replace(maker, max_depth=depth, reference=lambda *_: None)
        firsts = (deeper.options(name, schema, name in required, 0)[0] for name, schema in schemas.items())
        if sum(len(written(each)) for each in firsts if isinstance(each, dict | list)) > MAX_BODY_CHARS:
            return replace(maker, max_depth=depth - 1)
    return maker


def _until_refused(plan: CallPlan, attempt: Callable[[CallPlan, int], SentPlan], variants: int) -> Iterator[SentPlan]:
    for variant in range(variants):
        yield (done := attempt(plan, variant))
        if not done.response.ok:
            return


def _fields_of(operation: Operation, noun: str) -> tuple[dict[str, Schema], frozenset[str], str]:
    """Give the fields' schemas, those that are required, and the key that wraps them."""
    if operation.method == "GET":
        asked = [each for each in operation.parameters if each.place == "query"]
        asked = [each for each in asked if each.required or each.schema.types & {"integer", "number"}]
        required = frozenset(each.name for each in asked if each.required)
        return {each.name: each.schema for each in asked if required or len(asked) <= 3}, required, ""
    body = operation.body or Schema()
    body = body.choices[0] if body.choices else body
    objects = [name for name, each in body.properties.items() if "object" in each.types]
    wraps_all = len(objects) == len(body.properties)
    is_alone = len(objects) == 1 and bool(body.properties[objects[0]].properties)
    wrapper = next((name for name in objects if wraps_all and (name.lower() in ("data", noun) or is_alone)), "")
    body = body.properties[wrapper] if wrapper else body
    schemas = dict(sorted(body.properties.items(), key=lambda each: each[0] not in body.required)[:MAX_FIELDS])
    schemas = {name: schemas[name] for name in body.properties if name in schemas}
    takes_anything = "object" in body.types and not schemas
    if noun and (takes_anything or body.keywords.get("additionalProperties", False) is not False):
        schemas = {**_FREE_FORM, **schemas}
    return schemas, body.required & schemas.keys(), wrapper


def _mend(options: dict[str, list[Any]], refusal: Answer, maker: InputMaker, schemas: Mapping[str, Schema]) -> None:
    """Take the next option of each field that the refusal names, and add the fields and values it asks for."""
    if refusal.status >= 500:
        return
    text = _complaint(refusal.json) if refusal.json else refusal.body[:2000].decode(errors="replace")
    for name, remaining in options.items():
        if len(remaining) > 1 and re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text):
            del remaining[0]
    for name, listed in _CHOICES.findall(text):
        options[name] = maker.options(name, Schema({"enum": re.findall(r"[\w-]+", listed)}), True, len(options))
    # JSON is written again, since the pattern allows no indentation.
    whole = json.dumps(refusal.json, ensure_ascii=False) if refusal.json else refusal.body.decode(errors="replace")
    for found in _MISSING.findall(whole[:4000]):
        name = "".join(found)
        if name not in options and name.lower() not in ("field", "body", "value", "input", "it", "data", "a", "an"):
            options[name] = maker.options(name, schemas.get(name, Schema()), True, len(options))


def _complaint(value: Any) -> str:
    """Give an error's words, without the input that it repeats, and without the keys that every error has."""
    if isinstance(value, dict):
        parts = {key: each for key, each in value.items() if key not in ("input", "body", "_original")}
        return " ".join(
            f"{key if isinstance(each, list | dict) else ''} {_complaint(each)}" for key, each in parts.items()
        )
    return " ".join(map(_complaint, value)) if isinstance(value, list) else str(value)
