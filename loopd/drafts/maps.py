"""Tell a record, whose keys are the names of fields, from a map, whose keys are data and must stay out of drafts."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from loopd.drafts.openapi import Schema
from loopd.traffic.compare import leaves
from loopd.traffic.slots import is_id

_WORD = re.compile(r"[\w$@-]+")
_NAME = re.compile(r"[$@]?[^\W\d][\w-]*")
_AS_A_FIELD = re.compile(r"""\b(?=([\w-]+)["'`]?\??\s*(?::|=(?!=)))|(?:\.|\[["']|json:"|\b(?:as|AS) )([\w-]+)""")
_SHORTHAND = re.compile(r"\{([\w\s,]+)\}")  # JavaScript's { count, total }
# Data that a module starts with, such as `USERS = {"ada": 1}`, down to the next statement.
_SEED = re.compile(
    r"^(?:\w+ )*[\w.]+(?::[^=\n]+)? *= *(?:[{\[(]|dict\()(?!.*=>).*(?:\n(?:[ \t})\]].*)?$)*", re.MULTILINE
)


class FieldNames:
    """This gathers evidence on keys from the service's source, its routes, and the bodies that it takes and gives."""

    def __init__(self, sources: Iterable[str] = ()) -> None:
        self.known: set[str] = set()  # those that the code, a route or a request uses as names
        self._words: set[str] = set()  # all that the source has
        self._values: set[str] = set()
        for text in sources:
            self._words.update(_WORD.findall(text))
            code = _SEED.sub("", text)
            self.known.update(map("".join, _AS_A_FIELD.findall(code)))
            self.known.update(_WORD.findall(" ".join(_SHORTHAND.findall(code))))

    def see(self, route: str, sent: Any, reply: Any) -> None:
        """Learn from a successful call."""
        words = _WORD.findall(route)
        self.known.update(words, (word.removesuffix("s") for word in words))
        self.known.update(key for path, _ in leaves(sent) for key in path if isinstance(key, str))
        self._values.update(value for _, value in leaves(reply) if isinstance(value, str))

    def is_map(self, objects: Sequence[dict[str, Any]], schema: Schema | None = None) -> bool:
        """Judge the objects that were seen in one place. Where the values are alike, each key has to be vouched for."""
        schema = schema or Schema()
        keys = {key for each in objects for key in each} - schema.properties.keys()
        if not keys:
            return False
        if not schema.properties and isinstance(schema.keywords.get("additionalProperties"), dict):
            return bool(schema.keywords["additionalProperties"]) or self.is_map(objects)
        unknown = keys - self.known
        if any(not _NAME.fullmatch(key) or is_id(key) for key in unknown) or (unknown - self._words) & self._values:
            return True
        are_rows = any(each != objects[0] for each in objects) and all(keys <= each.keys() for each in objects)
        values = [value for each in objects for value in each.values() if value is not None]
        if len({float if type(value) is int else type(value) for value in values}) > 1:
            return bool(self._words) and not are_rows and all(each.keys() <= unknown - self._words for each in objects)
        if len(keys) > 1 and all(
            isinstance(each, dict) and each and each.keys() == values[0].keys() for each in values
        ):
            return bool(values or unknown)
        return bool(unknown - self._words if are_rows else unknown)

    def without_maps(self, values: Sequence[Any]) -> list[Any]:
        """Give the values that were seen in one place, with each map in them emptied."""
        objects = [each for each in values if isinstance(each, dict)]
        keys = () if self.is_map(objects) else {key for each in objects for key in each}
        fields = {key: iter(self.without_maps([each[key] for each in objects if key in each])) for key in keys}
        inner = [item for each in values if isinstance(each, list) for item in each]
        items = iter(self.without_maps(inner) if inner else ())

        def pruned(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: next(fields[key]) for key in value if key in fields}
            return [next(items) for _ in value] if isinstance(value, list) else value

        return [pruned(each) for each in values]
