"""Find a request that an operation accepts, by changing the fields that its error replies name."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from loopd.drafts.caller import FORM, Answer, Caller
from loopd.drafts.inputs import VARIANTS, Input, InputMaker, Things, made, written
from loopd.drafts.openapi import Operation, Schema
from loopd.drafts.source import literal, path_source

MAX_MENDS = 12
MAX_FIELDS = 40
_MISSING = re.compile(
    r"""(?xi) "loc":\s*\["(?:body|query)",\s*"(\w+)" | "path":\s*\["(\w+)"\] | "(\w+)":\s*\["[^"]*(?:required|missing)
    | required\ property\ \W*(\w+) | (?:missing|needs|requires)(?:\ required)?(?:\ field|\ parameter)?:?\ \W*(\w+)
    | (\w+)\W*\ (?:is\ (?:a\ )?required|is\ missing|must\ be|should\ not\ be\ empty)"""
)
_CHOICES = re.compile(r"""(\w+)\W* (?:must be |should be )?one of[^\w(\[]*[(\[]?([\w ,|"'-]+)""")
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

    def send(self, caller: Caller, things: Things, fields: Mapping[str, Any]) -> Answer:
        if self.operation.method == "GET":
            return caller.send(self.operation, self.path(things), fields)
        body = {self.wrapper: fields} if self.wrapper else fields
        return caller.send(self.operation, self.path(things), made(self.query, 0, things), body)

    def call_source(self, fields: str, path: str = "", client: str = "api") -> str:
        """Write the call, with this expression for its fields."""
        method, given = self.operation.method, [path or self.path_source()]
        if method == "GET":
            given += [f"params={fields}"] if self.fields else []
        elif self.operation.media_type == FORM:
            given.append(form_source(fields))
        else:
            given.append(f"json={{{literal(self.wrapper)}: {fields}}}" if self.wrapper else f"json={fields}")
        if self.query:
            given.append(f"params={written(self.query, variant=0)}")
        return f"{client}.{method.lower()}({', '.join(given)})"


@dataclass(frozen=True)
class SentPlan:
    """One variant of a plan that was sent, with its reply."""

    things: Things
    sent: dict[str, Any]
    response: Answer


def form_source(fields: str) -> str:
    return f'content=urllib.parse.urlencode({fields}).encode(), headers={{"Content-Type": "{FORM}"}}'


def learn(
    start: CallPlan,
    maker: InputMaker,
    attempt: Callable[[CallPlan, int], SentPlan],
    noun: str = "",
    variants: int = VARIANTS,
) -> tuple[CallPlan, Sequence[SentPlan]] | Answer:
    """Give a plan with a successful try of each variant, or else the refusal that came last."""
    schemas, required, wrapper = _fields_of(start.operation, noun)
    query = {
        each.name: option
        for each in start.operation.parameters
        if each.place == "query" and each.required and start.operation.method != "GET"
        if (option := maker.options(each.name, each.schema, True, 0)[0]) is not None
    }
    tried = set()
    refusal = Answer(0)
    for examples_first, names in ((False, schemas), (True, schemas), (False, required), (True, required)):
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
    wrapper = next((name for name in objects if wraps_all and name.lower() in ("data", noun)), "")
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
    for found in _MISSING.findall(refusal.body[:4000].decode(errors="replace")):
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
