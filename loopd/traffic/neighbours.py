"""A neighbour is a recorded request with one value dropped, emptied, at a boundary, or taken from the changed lines."""

import re
from collections.abc import Iterable, Iterator
from itertools import zip_longest
from typing import Any, TypeVar

from loopd.languages.sites import words_in
from loopd.traffic.calls import HttpRequest
from loopd.traffic.changed_code import Literals
from loopd.traffic.operations import ENVELOPE
from loopd.traffic.slots import DROP, FIXED_HEADERS, Slot, SlotPlace, as_text, body_place, slots, with_added, with_value

T = TypeVar("T")

MAX_TEXT_LENGTH = 200_000
# Another value here could send the service to some other host or port.
_ADDRESS_WORDS = {"host", "hostname", "port", "ip", "domain", "server", "proxy", "dsn", "addr"}
_ADDRESS = re.compile(
    r"//|\d+\.\d+\.\d+\.\d+|localhost|\$TARGET_|^[A-Za-z][\w.-]*:\d{2,5}$|^[\w.-]+\.(?:com|org|net|io|internal)\b"
)


def neighbours(request: HttpRequest, route: str, literals: Literals) -> Iterator[HttpRequest]:
    """Vary each value of a request in turn. All its neighbours are on its route."""
    path, _, operation = route.partition(" ")[2].partition("#")
    template, own = path.split("/"), slots(request)
    varied = [slot for slot in own if slot.place != "path" or "{id}" in template[slot.key[0] : slot.key[0] + 1]]
    if operation:
        varied = [slot for slot in varied if slot.name not in ENVELOPE or {"params", "variables"} & {*slot.key}]
    strings = [each for each in literals.strings if not _ADDRESS.search(each)]

    def of_slot(slot: Slot) -> Iterator[HttpRequest]:
        return (with_value(request, slot, each) for each in _values(slot, literals.numbers, strings))

    def added() -> Iterator[HttpRequest]:
        """A string on a changed line may name a parameter that the suite never sends."""
        body = body_place(request)
        place: SlotPlace = body if body in ("json", "form") else "query"
        names = [each for each in strings if re.fullmatch(r"[A-Za-z_][\w-]*", each) and not _names_an_address(each)]
        names = [each for each in names if each.lower() not in FIXED_HEADERS]
        for value in (1, *strings):
            for name in (each for each in names if each != value and all(each != slot.name for slot in own)):
                yield with_added(request, "header" if "-" in name else place, name, value)

    return (each for each in in_turns([*map(of_slot, varied), added()]) if each != request)


def in_turns(sources: Iterable[Iterable[T]]) -> Iterator[T]:
    """Give the first item of each source, then the second of each, and so on."""
    return (item for turn in zip_longest(*sources) for item in turn if item is not None)


def _values(slot: Slot, numbers: Iterable[float], strings: Iterable[str]) -> Iterator[Any]:
    value, text = slot.value, as_text(slot.value)
    absent = () if slot.place == "path" else (DROP, "", *[None] * (slot.place == "json"))
    if _names_an_address(slot.name) or _ADDRESS.search(text[:500]):
        yield from absent
    elif isinstance(value, bool) or text in ("true", "false"):
        yield from (text != "true" if isinstance(value, bool) else as_text(text != "true"), *absent)
    elif isinstance(value, list | dict):
        yield from (type(value)(), *absent)
    elif re.fullmatch(r"-?\d{1,15}(?:\.\d+)?", text):
        own = float(text)
        bounds = [bound + step for bound in numbers for step in (0, 1, -1)]
        near = [int(each) if each.is_integer() else round(each, 10) for each in (own + 1, own - 1, own * 100, *bounds)]
        yield from in_turns([(0, -1, *near[:3]), near[3:], absent])
    else:
        lengths = [int(bound) + step for bound in numbers if 1 < bound < MAX_TEXT_LENGTH for step in (0, 1)]
        yield from in_turns(
            [(*absent[:2], f"{text}x", text[: len(text) // 2]), strings, ("x" * each for each in lengths)]
        )


def _names_an_address(name: str) -> bool:
    return not _ADDRESS_WORDS.isdisjoint(words_in(name)[-1:])
