"""Work out the shape of replies, from those that were seen and from the document."""

from collections.abc import Iterator, Sequence
from typing import Any

from loopd.drafts.inputs import is_id_name
from loopd.drafts.maps import FieldNames
from loopd.drafts.openapi import Schema
from loopd.drafts.source import Source, literal

MAX_FIELDS = 45
_JSON_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string", list: "array", dict: "object"}
_NAMES = {"boolean": "bool", "integer": "int", "number": "float", "string": "str", "null": "None"}


def shape_source(values: Sequence[Any], schema: Schema | None, is_own: bool, names: FieldNames) -> str:
    """Write a shape for `assert_shape`, as deep as stays readable. Rows of our own making have all their fields."""
    sources = (literal(_shape(values, schema or Schema(), is_own, names, depth)) for depth in (5, 4, 3, 2, 1))
    return next((source for source in sources if source.count('": ') <= MAX_FIELDS), "dict")


def breaches(value: Any, schema: Schema, at: str = "reply") -> Iterator[str]:
    """Say where a reply differs from its document."""
    kind = _JSON_TYPES.get(type(value), "null")
    if schema.types and kind not in schema.types and not (kind == "integer" and "number" in schema.types):
        yield f"{at} is {kind}, not {' or '.join(sorted(schema.types))}"
    elif isinstance(value, list):
        for each in value[:10]:
            yield from breaches(each, schema.items, f"{at}[]")
    elif isinstance(value, dict):
        for name, inner in schema.properties.items():
            if name in value:
                yield from breaches(value[name], inner, f"{at}.{name}")
            elif name in schema.required and not inner.keywords.get("writeOnly"):
                yield f"{at} has no {name}"


def _shape(values: Sequence[Any], schema: Schema, is_own: bool, names: FieldNames, depth: int, name: str = "") -> Any:
    """Allow both what was seen and what is documented, so that mending either breaks no draft."""
    types = {_JSON_TYPES.get(type(value), "null") for value in values} | schema.types
    if types <= {"null"}:
        return Source("object")
    if "number" in types or ("integer" in types and not schema.types and not is_id_name(name)):
        types |= {"integer", "number"}
    choices: list[Any] = [Source(python) for kind, python in _NAMES.items() if kind in types]
    if "array" in types:
        items = [each for value in values if isinstance(value, list) for each in value]
        inner = _shape(items, schema.items, is_own, names, depth - 1, name) if depth else "object"
        choices.insert(0, Source("list") if inner == "object" else [inner])
    if "object" in types:
        objects = [value for value in values if isinstance(value, dict)]
        choices.insert(0, (_fields(objects, schema, is_own, names, depth) if depth else {}) or Source("dict"))
    return choices[0] if len(choices) == 1 else tuple(choices)


def _fields(
    objects: Sequence[dict[str, Any]], schema: Schema, is_own: bool, names: FieldNames, depth: int
) -> dict[str, Any]:
    seen = dict.fromkeys(name for each in objects for name in each)
    if names.is_map(objects, schema):
        entry = Schema(None if schema.properties else schema.keywords.get("additionalProperties"))
        entries = [value for each in objects for value in each.values()]
        shape = _shape(entries, entry, False, names, depth - 1)
        return {} if shape == "object" else {Source("str"): shape}
    fields = {}
    for name in seen or [name for name in schema.properties if name in schema.required and "?" not in name]:
        inner = schema.properties.get(name, Schema())
        is_promised = is_own or not schema.required or name in schema.required
        is_always_there = is_promised and all(name in each for each in objects) and not inner.keywords.get("writeOnly")
        values = [each[name] for each in objects if name in each]
        fields[name if is_always_there else f"{name}?"] = _shape(values, inner, is_own, names, depth - 1, name)
    return fields
