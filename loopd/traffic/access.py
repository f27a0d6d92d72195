"""Tell from two versions' replies whether the newer one lets more in or gives more out."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from loopd.redaction import is_secret_field
from loopd.traffic.calls import HttpRequest
from loopd.traffic.compare import LONG_LIST, Sample, escaped
from loopd.traffic.slots import DROP, Slot, as_text, slots, with_value

DENIALS = (401, 403)
TO_A_LOGIN_PAGE = (302, 303, 307)
_CONTENT_HEADERS = ("accept", "content-type")


def credentials(request: HttpRequest) -> list[Slot]:
    return list(filter(_is_credential, slots(request)))


def without_credentials(request: HttpRequest) -> Iterator[HttpRequest]:
    """Give the request with its credentials dropped, and with them spoiled. Any header may be one."""
    dropped = spoiled = request
    for slot in reversed(slots(request)):  # from the end, since dropping one moves those after it
        if _is_credential(slot):
            scheme, space, secret = as_text(slot.value).rpartition(" ")
            name, equals, value = secret.partition("=") if slot.name == "cookie" else ("", "", secret)
            spoiled = with_value(spoiled, slot, f"{scheme}{space}{name}{equals}x0x0{value}")
        if _is_credential(slot) or (slot.place == "header" and slot.name not in _CONTENT_HEADERS):
            dropped = with_value(dropped, slot, DROP)
    return (each for each in (dropped, spoiled) if each != request)


def lets_in(olds: Sequence[Sample], news: Sequence[Sample]) -> bool:
    """Tell whether a request that was always denied, or sent to log in, no longer is."""
    before, after = _statuses(olds), _statuses(news)
    if before and before <= {*DENIALS}:
        return bool(after - {*DENIALS})
    return bool(before) and before <= {*TO_A_LOGIN_PAGE} and any(200 <= status < 300 for status in after)


def reopened(olds: Sequence[Sample], news: Sequence[Sample]) -> frozenset[str]:
    """Give "/status" if a request that was refused is accepted, or else the fields that were left out and are sent.

    A crash or a hang refuses nothing, since nobody means one.
    """
    before, after = _statuses(olds), _statuses(news)
    if not before or not after or not all(0 < status < 400 for status in after):
        return frozenset()
    if all(400 <= status < 500 for status in before) or lets_in(olds, news):
        return frozenset({"/status"})
    if not all(0 < status < 400 for status in before) or (max(before) < 300) != (max(after) < 300):
        return frozenset()
    old, new = (list(map(field_places, side)) for side in (olds, news))
    return frozenset(field for field in set(new[0]).intersection(*new) if _leave_out(old, field))


def sends_more(olds: Sequence[Sample], news: Sequence[Sample]) -> bool:
    """Tell whether a successful reply has gained items of a list, or lines of a page."""
    if not olds or not all(200 <= status < 300 for status in _statuses([*olds, *news])):
        return False
    before, after = ([_items(each.tree["body"]) for each in side] for side in (olds, news))
    return min(after) > max(before)


def is_closed(field: str, samples: Sequence[Sample]) -> bool:
    """Tell whether these replies show that the request is refused, or that the field is left out."""
    if field == "/status":
        return bool(samples) and all(400 <= each < 500 or each in TO_A_LOGIN_PAGE for each in _statuses(samples))
    return bool(samples) and _leave_out(map(field_places, samples), field)


def field_places(sample: Sample) -> dict[str, bool]:
    """Give each field's place, with `*` for any index, and whether it is an object."""
    return dict(_fields(sample.tree, ""))


def _leave_out(replies: Iterable[Mapping[str, bool]], field: str) -> bool:
    """An item that a list lacks is no field, so the object that would hold the field must be there."""
    return all(field not in places and places.get(field.rpartition("/")[0]) for places in replies)


def _is_credential(slot: Slot) -> bool:
    return slot.place != "path" and isinstance(slot.value, str) and is_secret_field(slot.name, slot.value)


def _statuses(samples: Sequence[Sample]) -> set[int]:
    return {each.status or 0 for each in samples}


def _items(value: Any) -> int:
    if isinstance(value, list):
        return len(value) + sum(map(_items, value))
    return sum(map(_items, value.values())) if isinstance(value, dict) else 0


def _fields(value: Any, at: str) -> Iterator[tuple[str, bool]]:
    if isinstance(value, dict):
        yield at, True
        for key, each in islice(value.items(), LONG_LIST):
            yield from _fields(each, f"{at}/{escaped(key)}")
    else:
        yield at, False
        for item in value[:LONG_LIST] if isinstance(value, list) else ():
            if isinstance(item, dict | list):
                yield from _fields(item, f"{at}/*")
