"""Find where very long lists differ, a column at a time, since pairing their items would take minutes."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

MAX_DEPTH = 10
MAX_COLUMNS = 200
SHOWN = 5  # differences in one column
RARE = 0.1  # a column in which more of the values vary between runs is noise as a whole

Columns = Sequence[Sequence[Any]]  # one for each of a version's samples, all of one length
Cell = tuple[int, tuple[str, ...], list[Any], list[Any]]  # a row, the keys below it, and each version's values there


def differing_cells(olds: Columns, news: Columns, absent: object, keys: tuple[str, ...] = ()) -> Iterator[Cell]:
    """Give a few of the places whose value is steady within each version, and differs between them."""
    if any(old in news for old in olds):
        return
    are_records = len(keys) < MAX_DEPTH and all(type(item) is dict for column in (*olds, *news) for item in column)
    names = dict.fromkeys(key for item in (*olds[0], *news[0]) for key in item) if are_records else {}
    if 0 < len(names) < MAX_COLUMNS:
        for name in names:
            old, new = ([[item.get(name, absent) for item in each] for each in side] for side in (olds, news))
            yield from differing_cells(old, new, absent, (*keys, name))
        return
    if varying := _varying(olds) | _varying(news):
        ordered = [[sorted(each, key=repr) for each in side] for side in (olds, news)]
        if not any(map(_varying, ordered)):  # the rows only come in another order each time
            (olds, news), varying = ordered, set()
        elif len(varying) > RARE * len(olds[0]):
            return
    rows = (n for n, (old, new) in enumerate(zip(olds[0], news[0], strict=True)) if old != new and n not in varying)
    for row in islice(rows, SHOWN):
        yield row, keys, [each[row] for each in olds], [each[row] for each in news]


def _varying(columns: Columns) -> set[int]:
    first = columns[0]
    return {n for each in columns[1:] if each != first for n, item in enumerate(each) if item != first[n]}
