"""Make up the values that drafts send. Each has five variants: drafts use three, and relations must hold for all."""

import math
import re
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from loopd.drafts.openapi import Schema
from loopd.drafts.source import Source, literal, snake_case
from loopd.redaction import Redactor

VARIANTS = 5
SHOWN = 3
MAX_DEPTH = 3
TIME = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d.*)?")
PASSWORD = re.compile(r"pass_?word|passwd|passphrase")
_WORDS = ("Aspen", "Birch", "Cedar", "Maple", "Willow")
# Fields get different orders, none of them that of creation, so that a sort or a filter by the wrong one shows.
_ORDERS = ((1, 0, 2, 4, 3), (0, 2, 1, 3, 4), (2, 0, 1, 4, 3), (1, 2, 0, 3, 4))
_ADDRESS = re.compile(r"(?:^|_)(?:ur[li]s?|href|link|hostname|webhook|callback|endpoint|website|ip|ipv[46])(?:_|$)")
# Such a field hides a row, or gives it rights.
_SWITCH = re.compile(r"active|enabled|disabled|deleted|archived|hidden|private|admin|superuser|staff|verified")
_PASSWORDS = {"ANY_PASSWORD": f"Any-1-{uuid.uuid4().hex[:8]}", "NEW_PASSWORD": f"New-2-{uuid.uuid4().hex[:8]}"}

Things = Mapping[str, Any]  # what has been created, by the name of its resource


@dataclass(frozen=True)
class Input:
    """An input is one value, both as a draft's source and as a way to make it here."""

    source: str
    make: Callable[[int, Things], Any]
    variants: tuple[str, ...] = ()  # the source of each one that is shown, if they differ

    @property
    def sources(self) -> tuple[str, ...]:
        return self.variants or (self.source,) * SHOWN


def made(tree: Any, variant: int, things: Things) -> Any:
    return _mapped(tree, lambda each: each.make(variant, things))


def written(tree: Any, variant: int | None = None) -> str:
    """Write inputs as source, for one variant or in terms of the variable `variant`."""
    return literal(_mapped(tree, lambda each: Source(each.source if variant is None else each.sources[variant])))


def _mapped(tree: Any, change: Callable[[Input], Any]) -> Any:
    if isinstance(tree, dict):
        return {key: _mapped(each, change) for key, each in tree.items()}
    return [_mapped(each, change) for each in tree] if isinstance(tree, list) else change(tree)


def one_of(values: Sequence[Any]) -> Input:
    shown = [values[variant % len(values)] for variant in range(SHOWN)]
    source = literal(shown[0]) if shown.count(shown[0]) == SHOWN else f"{literal(shown)}[variant]"
    return Input(source, lambda variant, _: values[variant % len(values)], tuple(map(literal, shown)))


def unique(words: Sequence[str], ending: str = "") -> Input:
    word = one_of(words)
    source, *variants = (
        f"unique({each})" + (f" + {literal(ending)}" if ending else "") for each in (word.source, *word.sources)
    )
    return Input(source, lambda n, things: word.make(n, things) + uuid.uuid4().hex[:8] + ending, tuple(variants))


def field_of(thing: str, key: str) -> Input:
    return Input(f"{thing}[{literal(key)}]", lambda _, things: things[thing][key])


def is_unique(tree: Any) -> bool:
    return isinstance(tree, Input) and tree.source.startswith("unique(")


def is_id_name(name: str) -> bool:
    return snake_case(name).rpartition("_")[2] in ("id", "ids", "pk", "uuid")


def schema_of(values: Sequence[Any], depth: int = 0) -> dict[str, Any]:
    """Describe values that were seen, for a service that describes nothing."""
    seen = [value for value in values if value is not None]
    seen = [value for value in seen if type(value) is type(seen[0])]
    if not seen or depth > MAX_DEPTH:
        return {}
    if isinstance(seen[0], dict):
        names = dict.fromkeys(name for value in seen for name in value)
        properties = {name: schema_of([value.get(name) for value in seen], depth + 1) for name in names}
        required = [name for name in names if all(value.get(name) is not None for value in seen)]
        return {"type": "object", "properties": properties, "required": required}
    if isinstance(seen[0], list):
        return {"type": "array", "items": schema_of([each for value in seen for each in value], depth + 1)}
    text = str(seen[0])
    formats = {"email": "@" in text, "uri": "://" in text, "date-time": TIME.fullmatch(text) and len(text) > 10}
    return {
        "type": {bool: "boolean", int: "integer", float: "number"}.get(type(seen[0]), "string"),
        "format": next((name for name, fits in {**formats, "date": TIME.fullmatch(text)}.items() if fits), ""),
        "examples": list(dict.fromkeys(seen))[:VARIANTS],
    }


@dataclass(frozen=True)
class InputMaker:
    redactor: Redactor
    reference: Callable[[str, Schema], Input | None]  # gives the id of a thing that such a field refers to
    examples_first: bool = False
    max_depth: int = MAX_DEPTH
    asks_fields: bool = False  # the service's probe can say which fields a handler reads

    def options(self, name: str, schema: Schema, required: bool, place: int, depth: int = 0) -> list[Any]:
        """List what to try for a field, best first. None leaves it out."""
        plain = snake_case(name)
        if "x-model" in schema.items.keywords:  # rows that must belong together are hard to find, so none comes first
            one = self.reference(name, schema.items)
            return [[], *([[one]] if one else []), None]
        if not schema.keywords.get("readOnly") and (reference := self.reference(name, schema)):
            return [reference, *self._examples(name, schema), None]
        if "x-model" in schema.keywords or schema.format == "binary":
            return [None]
        is_risky = _ADDRESS.search(f"{plain}_{schema.format}") or _SWITCH.search(plain) or is_id_name(name)
        if schema.keywords.get("readOnly") or (is_risky and not required):
            return [None]
        if _ADDRESS.search(f"{plain}_{schema.format}"):  # the service might call it, so it must lead nowhere
            return [unique(["https://example.invalid/"]), None]
        own = self._own(plain, schema.choices[0] if schema.choices else schema, required, place, depth)
        examples = self._examples(name, schema)
        return [*examples, *own, None] if self.examples_first else [*own[:1], *examples, *own[1:], None]

    def _examples(self, name: str, schema: Schema) -> list[Input]:
        usable = [
            value
            for value in schema.examples
            if isinstance(value, int)
            or (isinstance(value, float) and math.isfinite(value))
            or self._is_public(name, value)
        ]
        return [one_of(usable), *([one_of(usable[:1])] if len(usable) > 1 else [])] if usable else []

    def _is_public(self, name: str, value: object) -> bool:
        if not isinstance(value, str) or len(value) > 60 or re.search("://|@", value) or PASSWORD.search(name.lower()):
            return False
        return self.redactor.field(name, value) == value

    def _own(self, name: str, schema: Schema, required: bool, place: int, depth: int) -> list[Any]:
        def ordered(values: Sequence[Any]) -> list[Any]:
            return [values[index % len(values)] for index in _ORDERS[place % len(_ORDERS)]]

        if allowed := [value for value in schema.enum if isinstance(value, str | int) and value != ""]:
            return [one_of(ordered(allowed)), *(one_of([value]) for value in allowed[:3])]
        if "object" in schema.types:
            fields = list(schema.properties.items()) if depth < self.max_depth else []
            inner = {
                key: self.options(key, each, key in schema.required, place + offset, depth + 1)[0]
                for offset, (key, each) in enumerate(fields)
                if key in schema.required or not depth
            }
            inner = {key: each for key, each in inner.items() if each is not None}
            return [inner] if inner or required else []
        if "array" in schema.types:
            if depth >= self.max_depth and schema.items.types & {"object", "array"}:
                return [[]] if required else []
            # Words in a list tend to name things that exist, so examples of them come first.
            maker = replace(self, examples_first=True) if "string" in schema.items.types else self
            items = [maker.options(name, schema.items, required, place + 3 * n, depth + 1)[0] for n in range(2)]
            is_filled = items[0] is not None and depth < self.max_depth
            return [*([items, items[:1]] if is_filled else []), *([[]] if required else [])]
        if "boolean" in schema.types:
            return [one_of(ordered([False, True])), one_of([False]), one_of([True])]
        if schema.types & {"integer", "number"}:
            if name == "id":
                return [Input("uuid.uuid4().int % 10**9", lambda *_: uuid.uuid4().int % 10**9)]
            return [one_of(ordered(numbers)) for numbers in _numbers(schema, place)]
        if schema.format in ("date", "date-time"):
            clock = "T12:00:00Z" if schema.format == "date-time" else ""
            years = (2001 + place % 20, 2071 + place % 20)  # a later field is later, as an end follows its start
            return [one_of(ordered([f"{year}-0{month}-15{clock}" for month in range(1, 6)])) for year in years]
        texts = _texts(name, schema, ordered(_WORDS))
        return texts if schema.types else [*texts[:1], one_of(ordered(_numbers(schema, place)[0])), one_of([True])]


def _numbers(schema: Schema, place: int) -> list[list[float]]:
    """Give large numbers, and then small ones. 17 holds 7 and sorts before it, where numbers are taken for text."""
    low = max(_bound(schema, "minimum", "exclusiveMinimum", 1), default=-(10**9))
    high = min(_bound(schema, "maximum", "exclusiveMaximum", -1), default=10**9)
    middle, part = 5 + place % 5, 0 if "integer" in schema.types or not schema.types else 0.5
    wide = [each + part for each in (2 + place % 3, middle, 10 + middle, 40 + 3 * place, 120 + 7 * place)]
    narrow: list[float] = [min(high, max(low, min(1, high - 4)) + step) for step in range(VARIANTS)]
    return [numbers for numbers in (wide, narrow) if low <= numbers[0] and numbers[-1] <= high] + [narrow[:1]]


def _bound(schema: Schema, inclusive: str, exclusive: str, inward: int) -> list[int]:
    step = inward if schema.keywords.get(exclusive) is True else 0
    bounds = ((schema.number(inclusive), step), (schema.number(exclusive), inward))
    rounded = math.ceil if inward > 0 else math.floor
    return [rounded(bound) + each for bound, each in bounds if bound is not None and abs(bound) < 1e18]


def _texts(name: str, schema: Schema, words: Sequence[str]) -> list[Input]:
    lower = [word.lower() for word in words]
    if schema.format.startswith("uuid") or name == "uuid":
        return [Input("str(uuid.uuid4())", lambda *_: str(uuid.uuid4()))]
    if schema.format == "email" or name.endswith("email"):
        return [unique(lower, "@example.com")]
    if PASSWORD.search(name):
        # All accounts get one password, so that it can be confirmed, and given as the old one.
        passwords = [Input(each, lambda *_, name=each: _PASSWORDS[name]) for each in _PASSWORDS]
        return passwords[::-1] if "new" in name else passwords
    if schema.format in ("time", "duration"):
        return [one_of([f"0{hour}:15:00" for hour in range(1, 6)])]
    if schema.format == "decimal":
        return [one_of(["7.50", "3.50", "17.50", "40.50", "120.50"])]
    longest, shortest = schema.number("maxLength") or 100, schema.number("minLength") or 0
    if longest < 14:
        short = [(word * 3)[: int(longest)] for word in words]
        return [one_of(short), one_of([word.upper() for word in short]), one_of([word.lower() for word in short])]
    padding = "x" * int(min(shortest, 200) - 13)
    return [unique(words, padding), unique(lower, padding)]
