"""Find where an OpenAPI document defines each operation, which Schemathesis runs as one test."""

import re
from functools import lru_cache

import yaml

from loopd.languages.language import InvariantSource

_METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace", "query")
_REFERENCE = re.compile(r"""\$ref["']?\s*:\s*["']?#/([^"'\s},]+)""")


def operations_in(text: str) -> dict[str, int]:
    """Give the first line of each operation, by a name such as `GET /orders/{id}`."""
    return {name: _lines(entries[0])[0] for name, entries in _operations(text).items()}


def operation_source(file: str, text: str, name: str) -> InvariantSource | None:
    """Find an operation, the parameters of its path, and all that they refer to in the same file."""
    if not (entries := list(_operations(text).get(name, ()))):
        return None
    texts = []
    for key, value in entries:  # the list grows as it is read
        texts.append(text[key.start_mark.index : value.end_mark.index])
        for pointer in _REFERENCE.findall(texts[-1]):
            if (entry := _entry_at(_root(text), pointer)) and entry not in entries:
                entries.append(entry)
    return InvariantSource([(file, *_lines(entry)) for entry in entries], " ".join(texts).split())


Entry = tuple[yaml.Node, yaml.Node]  # a key and its value


@lru_cache(maxsize=8)
def _root(text: str) -> yaml.Node | None:
    if not re.search(r"""\b(?:openapi|swagger)["']?\s*:""", text):
        return None
    try:
        # JSON is YAML too, but for its tabs and its halves of emoji.
        plain = re.sub(r"\t|\\(?=u[dD][89a-fA-F])", " ", text)
        node: yaml.Node | None = yaml.compose(plain, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    except yaml.YAMLError:
        return None
    return node


def _members(node: yaml.Node | None) -> dict[str, Entry]:
    return {str(entry[0].value): entry for entry in node.value} if isinstance(node, yaml.MappingNode) else {}


def _entry_at(node: yaml.Node | None, pointer: str) -> Entry | None:
    entry = None
    for key in pointer.split("/"):
        entry = _members(node).get(key.replace("~1", "/").replace("~0", "~"))
        node = entry[1] if entry else None
    return entry


@lru_cache(maxsize=8)
def _operations(text: str) -> dict[str, list[Entry]]:
    paths = _entry_at(_root(text), "paths")
    found: dict[str, list[Entry]] = {}
    for path, (_, item) in _members(paths[1] if paths else None).items():
        members = _members(item)
        shared = [members["parameters"]] if "parameters" in members else []
        found |= {f"{each.upper()} {path}": [members[each], *shared] for each in _METHODS if each in members}
    return found


def _lines(entry: Entry) -> tuple[int, int]:
    key, last = entry
    # A block ends where the next one starts, so go by its last value.
    while isinstance(last, yaml.CollectionNode) and not last.flow_style and last.start_mark.line >= key.start_mark.line:
        inner = last.value[-1][1] if isinstance(last, yaml.MappingNode) else last.value[-1]
        if inner.start_mark.index <= last.start_mark.index:  # an alias
            break
        last = inner
    return key.start_mark.line + 1, max(key.start_mark.line + 1, last.end_mark.line + bool(last.end_mark.column))
