"""Describes a value in a short text, without running any of the service's code. Standard library only.

Nothing here may use isinstance, getattr, len, iteration, hashing or == on a value or its class, since a class or
a metaclass can override each. Values are read through the C methods and descriptors of built-in classes.
"""

from __future__ import annotations

import sys
from itertools import islice
from json.encoder import encode_basestring
from types import GetSetDescriptorType, MemberDescriptorType, MethodDescriptorType, ModuleType, WrapperDescriptorType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

    Describe = Callable[[Any, int, int], str]  # takes a value, the levels left and the characters left

MAX_DEPTH = 3
MAX_ITEMS = 10
MAX_FIELDS = 24
MAX_STRING = 200
MAX_CLASSES = 5000
ROOM = 300  # no further item is begun beyond this many characters

_name_of, _module_of, _bases_of, _members_of = (
    type.__dict__[name].__get__ for name in ("__name__", "__module__", "__mro__", "__dict__")
)
_globals_of = _members_of(ModuleType)["__dict__"].__get__
_args_of = BaseException.__dict__["args"].__get__


def quoted(text: str) -> str:
    """Quote a string. A long one is cut only between words, so that the redactor still knows a secret in it."""
    size = str.__len__(text)
    if size <= MAX_STRING:
        return encode_basestring(text)
    # The redactor knows the start of a secret before the dots, but not if any of it is escaped.
    start = encode_basestring(str.__getitem__(text, slice(MAX_STRING)))[1:].partition("\\")[0].rpartition(" ")[0]
    return f'"{start}..." ({size} characters)' if start else f"<{size} characters>"


def _integer(value: int) -> str:
    bits = int.bit_length(value)
    return int.__repr__(value) if bits <= 256 else f"<integer of {bits} bits>"


def _bytes(value: bytes) -> str:
    size = bytes.__len__(value)
    if size <= MAX_STRING and bytes.isascii(value):
        return "b" + quoted(bytes.decode(value))
    return f"<{size} bytes>"


_SCALARS: dict[int, Callable[[Any], str]] = {
    id(str): quoted,
    id(int): _integer,
    id(bytes): _bytes,
    id(float): float.__repr__,
    id(complex): complex.__repr__,
    id(bool): repr,
    id(type(None)): repr,
}
_BRACKETS = {"builtins.list": "[]", "builtins.tuple": "()", "builtins.set": "{}", "builtins.frozenset": "{}"}
_PRINTABLE = ("decimal.Decimal", "datetime.date", "datetime.timedelta")


class Describer:
    def __init__(self, is_ours: Callable[[str], object]) -> None:
        self.is_ours = is_ours
        self.ways: dict[int, tuple[Describe, type]] = {}  # holding the class keeps its id from being used again

    def show(self, value: object, depth: int = MAX_DEPTH, room: int = ROOM) -> str:
        kind = type(value)
        scalar = _SCALARS.get(id(kind))
        if scalar:
            return scalar(value)
        try:
            way = self.ways.get(id(kind))
            if way is None:
                if len(self.ways) > MAX_CLASSES:
                    self.ways.clear()
                way = self.ways[id(kind)] = self.way_for(kind), kind
            return way[0](value, depth, room)
        except Exception:  # half built, or changed by another thread
            return f"<{_name(kind)}>"

    def way_for(self, kind: type) -> Describe:
        name = _name(kind)
        bases = {f"{_module(base)}.{_name(base)}": base for base in _bases_of(kind)}
        fields = _field_reader(kind)
        if "enum.Enum" in bases:
            return lambda value, depth, room: self.member(name, fields(value), depth, room)
        if "uuid.UUID" in bases:
            return lambda value, *_: _uuid(fields(value)["int"])
        if any(base.endswith(".PurePath") and base.startswith("pathlib") for base in bases):
            return lambda value, _, room: self.path(fields(value), room)
        for label, base in bases.items():
            if way := self.built_in_way(kind, label, base):
                return way
        if issubclass(kind, BaseException):
            return lambda value, depth, room: self.error(name, _args_of(value), fields(value), depth, room)
        module: Any = sys.modules.get(_module(kind))
        file = _globals_of(module).get("__file__") if issubclass(type(module), ModuleType) else None
        is_open = (type(file) is str and bool(self.is_ours(file))) or "types.SimpleNamespace" in bases
        return lambda value, depth, room: self.instance(name, fields(value), is_open, depth, room)

    def built_in_way(self, kind: type, label: str, base: Any) -> Describe | None:
        """Choose how to read a value through one of its base classes, if that is a known one written in C."""
        methods = _members_of(base)
        if not _is_in_c(methods.get("keys" if label == "sqlite3.Row" else "__repr__")):
            return None
        if scalar := _SCALARS.get(id(base)):
            return lambda value, *_: scalar(value)
        if base is dict:
            return lambda value, depth, room: self.mapping(dict.items(value), dict.__len__(value), depth, room)
        if label == "sqlite3.Row":
            return lambda row, depth, room: self.mapping(
                zip(base.keys(row), base.__iter__(row)), base.__len__(row), depth, room
            )
        if base is tuple and (names := _tuple_fields(kind)):
            return lambda value, depth, room: (
                _name(kind) + self.mapping(zip(names, tuple.__iter__(value)), len(names), depth, room)
            )
        if label in _BRACKETS or label == "collections.deque":
            brackets = _BRACKETS.get(label, "[]")
            return lambda value, depth, room: self.items(
                base.__iter__(value), base.__len__(value), brackets, depth, room
            )
        if label in ("datetime.datetime", "datetime.time"):
            return lambda value, *_: _moment(base, value)
        if label in _PRINTABLE:
            write = methods["isoformat" if label == "datetime.date" else "__str__"]
            return lambda value, *_: f'{_name(base)}("{write(value)}")'
        return None

    def items(self, values: Iterable[object], size: int, brackets: str, depth: int, room: int) -> str:
        parts = []
        for value in list(islice(values, MAX_ITEMS if depth > 0 else 0)):
            if room <= 0:
                break
            parts.append(self.show(value, depth - 1, room))
            room -= len(parts[-1]) + 2
        return _joined(parts, size, brackets)

    def mapping(self, pairs: Iterable[tuple[object, object]], size: int, depth: int, room: int) -> str:
        parts = []
        for key, value in list(islice(pairs, MAX_FIELDS if depth > 0 else 0)):
            if room <= 0:
                break
            text = self.show(value, depth - 1, room)
            if text.startswith('b"'):
                text = f"{text[1:]}.encode()"  # the redactor knows a field only as "name": "value"
            parts.append(f"{self.show(key, 1, room)}: {text}")
            room -= len(parts[-1]) + 2
        return _joined(parts, size, "{}")

    def instance(self, name: str, fields: dict[str, object], is_open: bool, depth: int, room: int) -> str:
        """Describe an object. Of a library's, show only public fields with plain values, and only at the top."""
        if is_open and depth > 0:
            pairs = [pair for pair in fields.items() if not pair[0].startswith(("__", "_sa_", "_state"))]
        elif depth == MAX_DEPTH:
            pairs = [pair for pair in fields.items() if pair[0][:1] != "_" and id(type(pair[1])) in _SCALARS]
        else:
            pairs = []
        return name + self.mapping(pairs, len(pairs), depth, room) if pairs else f"<{name}>"

    def member(self, name: str, fields: dict[str, Any], depth: int, room: int) -> str:
        label = fields.get("_name_")
        return f"{name}.{label}" if type(label) is str else f"{name}({self.show(fields['_value_'], depth - 1, room)})"

    def path(self, fields: dict[str, Any], room: int) -> str:
        parts: Any = fields.get("_raw_paths", fields.get("_parts"))
        return "Path" + self.items(list.__iter__(parts), list.__len__(parts), "()", 1, room)

    def error(self, name: str, args: tuple[object, ...], fields: dict[str, object], depth: int, room: int) -> str:
        if not args and fields:
            return self.instance(name, fields, True, depth, room)
        return name + self.items(args, len(args), "()", depth, room)


def _joined(parts: list[str], size: int, brackets: str) -> str:
    if size > len(parts):
        parts.append(f"<{size - len(parts)} more>")
    return brackets[0] + ", ".join(parts) + brackets[1]


def _name(kind: type) -> str:
    return str.__getitem__(_name_of(kind), slice(80))


def _module(kind: type) -> str:
    try:
        module = _module_of(kind)
    except AttributeError:
        return ""
    return module if type(module) is str else ""


def _is_in_c(method: object) -> bool:
    return type(method) is WrapperDescriptorType or type(method) is MethodDescriptorType


def _tuple_fields(kind: type) -> tuple[str, ...]:
    names = next((_members_of(base)["_fields"] for base in _bases_of(kind) if "_fields" in _members_of(base)), ())
    return names if type(names) is tuple else ()


def _field_reader(kind: type) -> Callable[[object], dict[str, Any]]:
    """Make a function that reads an instance's slots and dict, past any __getattribute__ or __dict__ property."""
    slots, spaces = [], []
    for base in _bases_of(kind):
        members = _members_of(base)
        if "__slots__" in members:
            slots += [each for each in members.values() if type(each) is MemberDescriptorType]
        space: Any = members.get("__dict__")
        # A proxy written in C has a getter of its own here, which would ask the object behind it.
        is_plain = type(space) is GetSetDescriptorType and (space.__doc__ or "").startswith("dictionary for instance")
        if is_plain or base is BaseException or type(space) is MemberDescriptorType:
            spaces.append(space)

    def read(value: object) -> dict[str, Any]:
        fields = {}
        if spaces:
            pairs = list(islice(dict.items(spaces[0].__get__(value)), 4 * MAX_FIELDS))
            fields = {name: field for name, field in pairs if type(name) is str}
        for slot in slots:
            try:  # noqa: SIM105 (contextlib is slow)
                fields[slot.__name__] = slot.__get__(value)
            except AttributeError:
                pass
        return fields

    return read


def _uuid(number: int) -> str:
    digits = int.to_bytes(number, 16, "big").hex()
    return f'UUID("{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}")'


def _moment(base: Any, value: object) -> str:
    """Write a datetime or a time. Its zone is asked for the offset only if that is Python's own."""
    zone = type(base.tzinfo.__get__(value))
    is_pythons = _module(zone) in ("datetime", "zoneinfo") and _is_in_c(_members_of(zone).get("utcoffset"))
    if is_pythons or zone is type(None):
        return f'{_name(base)}("{base.isoformat(value)}")'
    names = ("year", "month", "day", "hour", "minute", "second")
    parts = [str(getattr(base, name).__get__(value)) for name in names if hasattr(base, name)]
    return f"{_name(base)}({', '.join(parts)}, <{_name(zone)}>)"
