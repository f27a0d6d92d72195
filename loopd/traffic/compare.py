"""Compare a few replies to one request from each version. What varies within a version is noise."""

import hashlib
import json
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from functools import cached_property, lru_cache
from itertools import islice, zip_longest
from typing import Any

from pydantic import JsonValue

from loopd.patch.diff import differences
from loopd.state.events import ChangedField
from loopd.traffic.calls import HttpReply, HttpRequest, header
from loopd.traffic.long_lists import differing_cells

MAX_FIELDS = 50
MAX_DEPTH = 40
LONG_LIST = 500  # items, past which two lists are compared by position
LARGE_BYTES = 200_000  # a body past this is parsed again when it is needed, since its tree would fill the memory
STACK_TRACE = "(a stack trace)"
OWN_URL, OWN_HOST = "$TARGET_URL", "$TARGET_HOST"  # these stand for the address of any start

_IGNORED_HEADERS = {"date", "content-length", "transfer-encoding", "connection", "keep-alive"}
_FOLLOWING_HEADERS = {"etag", "last-modified", "content-md5", "digest", "content-digest"}  # they follow the body
_SET_HEADERS = {"allow", "vary", "access-control-allow-methods", "access-control-allow-headers"}
_FRAME = re.compile(
    r"Traceback (?:\(most recent call last\)|<span)|File (?:\"|&quot;)[^\n]{1,300}?(?:\"|&quot;), line \d"
    r"|\bat [^\n]{1,300}?\.\w{1,4}:\d+(?::\d+|\))|\.(?:go:\d+ \+0x|rb:\d+:in )"
)
_SOURCE_LINE = re.compile(r"""(?<![\w./-])[\w./-]{1,300}\.(?:py|[cm]?[jt]sx?|go|rb|rs)(?::\d+){1,2}\b""")
TIME = re.compile(
    r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d[\d:.]*(?:Z|[+-]\d\d:?\d\d)?)?|\d{8}T\d{6}Z?"
    r"|(?:[A-Z][a-z]{2}, )?\d\d?[ -][A-Z][a-z]{2}[ -]\d{4}(?: \d\d:\d\d:\d\d)?|\b\d\d?:\d\d(?::\d\d(?:\.\d+)?)?\b"
)
_WORD = re.compile(rf"""(?:{TIME.pattern})|[^\s"'<>;,&?=()\[\]{{}}]++(?:={{1,2}}(?![^\s"'<>;,&]))?|\S|\s+""")
_PIECES = (_WORD.findall, lambda text: text.split("/"), re.compile(r"^([A-Za-z]+[_-])").split)


class _Mark(Enum):
    """In Python, True equals 1, so a tree holds these instead."""

    TRUE = True
    FALSE = False
    ABSENT = None


class _TextLines(list[str]):
    """The lines of a body that is not JSON."""


@dataclass(frozen=True, eq=False)
class Sample:
    """One reply of one start of a service, with that start's address and folder taken out."""

    request: HttpRequest  # as it was sent
    reply: HttpReply | None
    at: float = 0  # time.time()
    is_recorded: bool = False  # the suite sent it
    seconds: float = 0
    unsent: str = ""  # why the request could not be sent

    @property
    def tree(self) -> dict[str, Any]:
        if self.reply is None:
            return {"status": None}
        is_large = len(self.reply.body) > LARGE_BYTES
        body = _large_body(self.reply.body, self._is_text) if is_large else self._small_body
        return {"status": self.reply.status, "headers": self._headers, "body": body}

    @property
    def size(self) -> int:
        return len(self.request.body) + (len(self.reply.body) if self.reply else 0)

    @property
    def status(self) -> int | None:
        return self.reply.status if self.reply else None

    def is_like(self, other: "Sample") -> bool:
        """Tell, without parsing a body, whether two replies are the same."""
        if self.reply is None or other.reply is None:
            return self.reply is other.reply
        return (self.status, self.reply.body, self._headers) == (other.status, other.reply.body, other._headers)

    @property
    def _is_text(self) -> bool:
        return header(self.reply.headers if self.reply else (), "content-type").startswith("text/")

    @cached_property
    def _small_body(self) -> Any:
        return self.reply and _body(self.reply.body, self._is_text, is_error=self.reply.status >= 400)

    @cached_property
    def _headers(self) -> dict[str, str]:
        found = defaultdict(list)
        for name, value in self.reply.headers if self.reply else ():
            if name in _SET_HEADERS:
                found[name].append(", ".join(sorted(each.strip() for each in value.split(","))))
            elif name not in _IGNORED_HEADERS:
                found[name].append(value)
        return {name: "\n".join(sorted(values)) for name, values in found.items()}


def changed_fields(olds: Sequence[Sample], news: Sequence[Sample]) -> tuple[ChangedField, ...]:
    """Find what is the same in all the old replies, the same in all the new ones, and not the same in both."""
    if any(old.is_like(new) for old in olds for new in news):
        return ()
    olds, news = _few(olds), _few(news)
    found = islice(_differences([each.tree for each in olds], [each.tree for each in news], ""), MAX_FIELDS)
    fields = [field for field in found if not _merely_follows(field)]
    return tuple(fields[:1] if olds[0].reply is None or news[0].reply is None else fields)


def words(text: str) -> list[str]:
    """Split text so that a token, an id or a time is one word. Joined, the words give the text."""
    return _WORD.findall(text)


def is_opaque(word: str) -> bool:
    """Tell whether a word looks made by a machine, as a token or a long id does."""
    if len(word) < 8 or not re.fullmatch(r"[\w.~+/=%:|-]+", word, re.ASCII):
        return False
    return bool(re.search(r"\d|[a-z][A-Z].*[a-z][A-Z]|[A-Z]{2}.*[a-z]|^[a-f]+$", word)) or len(word) >= 20


def leaves(value: Any, path: tuple[str | int, ...] = ()) -> Iterator[tuple[tuple[str | int, ...], Any]]:
    if isinstance(value, dict | list):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(each, (*path, key))
    else:
        yield path, value


def escaped(key: str) -> str:
    """Spell a key as a step of a JSON pointer."""
    return key.replace("~", "~0").replace("/", "~1")


def _few(samples: Sequence[Sample]) -> Sequence[Sample]:
    """Of large replies, take only the first and the last that is unlike it."""
    if not any(each.reply and len(each.reply.body) > LARGE_BYTES for each in samples):
        return samples
    return [samples[0], *[each for each in samples if not each.is_like(samples[0])][-1:]]


def _merely_follows(field: ChangedField) -> bool:
    return field.at.removeprefix("/headers/") in _FOLLOWING_HEADERS and None not in (field.before, field.after)


@lru_cache(maxsize=4)
def _large_body(body: bytes, is_text: bool) -> Any:
    return _body(body, is_text, is_error=False)


def _body(body: bytes, is_text: bool, is_error: bool) -> Any:
    try:
        text = body.decode()
    except UnicodeDecodeError:
        text = body.decode("latin-1") if is_text else "\0"
    if "\0" in text:
        return f"{len(body)} bytes with the SHA-256 {hashlib.sha256(body).hexdigest()[:16]}"
    with suppress(ValueError, RecursionError):
        value = json.loads(text, parse_constant=str)
        return value if len(body) > LARGE_BYTES else _tree(value, is_error)
    if is_error:
        text = _without_source(text, is_error)
    if text.lstrip().startswith("<"):  # markup often comes on one line
        text = re.sub(r">(?=<[^/])|(?:</[\w:.-]+|/)>(?=<)", "\\g<0>\n", text)
    return _TextLines(text.split("\n"))


def _without_source(text: str, is_error: bool) -> str:
    """Take out what tells where in the source an error arose, since moving code changes that."""
    if _FRAME.search(text):
        return STACK_TRACE
    return _SOURCE_LINE.sub("(a place in the source)", text) if is_error else text


def _tree(value: Any, is_error: bool, depth: int = 0) -> Any:
    if isinstance(value, bool):
        return _Mark(value)
    if isinstance(value, str):
        return _without_source(value, is_error) if len(value) > 6 else value
    if depth > MAX_DEPTH:
        return json.dumps(value)
    if isinstance(value, dict):
        if is_error and {"file", "filename"} & value.keys() and {"line", "lineno"} & value.keys():
            value = {key: each for key, each in value.items() if key not in ("file", "filename", "line", "lineno")}
        return {key: _tree(each, is_error, depth + 1) for key, each in value.items()}
    if isinstance(value, list):
        items = [_tree(each, is_error, depth + 1) for each in value]
        return STACK_TRACE if STACK_TRACE in items else items
    return value


def _plain(value: Any) -> JsonValue:
    if isinstance(value, _TextLines):
        return "\n".join(value)
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in islice(value.items(), LONG_LIST)}
    if isinstance(value, list):
        return [_plain(each) for each in value[:LONG_LIST]]
    return value.value if isinstance(value, _Mark) else value  # type: ignore[no-any-return]


def _field(at: str, before: Any, after: Any) -> ChangedField:
    absent = "before" if before is _Mark.ABSENT else "after" if after is _Mark.ABSENT else None
    return ChangedField.model_construct(at=at, before=_plain(before), after=_plain(after), absent=absent)


def _kind(value: Any) -> object:
    if isinstance(value, bool):
        return _Mark
    return value if value is _Mark.ABSENT else float if isinstance(value, int) else type(value)


def _is_steady(values: Sequence[Any]) -> bool:
    return all(each == values[0] for each in values)


def _differences(olds: Sequence[Any], news: Sequence[Any], at: str) -> Iterator[ChangedField]:
    if any(old in news for old in olds):
        return
    old_kinds, new_kinds = set(map(_kind, olds)), set(map(_kind, news))
    first = olds[0]
    if not old_kinds & new_kinds:
        yield _field(at, first, news[0])
    elif len(old_kinds | new_kinds) > 1 or at.count("/") > 3 * MAX_DEPTH:
        return
    elif isinstance(first, dict | list) and _are_long([*olds, *news]):
        yield from _long_differences(olds, news, at)
    elif isinstance(first, dict):
        yield from _dict_differences(olds, news, at)
    elif isinstance(first, _TextLines) and all(len(each) == 1 for each in (*olds, *news)):
        yield from _differences([each[0] for each in olds], [each[0] for each in news], at)
    elif isinstance(first, list):
        yield from _list_differences(olds, news, at)
    elif _texts_differ(olds, news) if isinstance(first, str) else _is_steady(olds) and _is_steady(news):
        yield _field(at, first, news[0])


def _are_long(values: Sequence[Any]) -> bool:
    """Tell whether these are very long lists, or very large objects with the same keys."""
    has_same_keys = isinstance(values[0], list) or all(each.keys() == values[0].keys() for each in values)
    return max(map(len, values)) > LONG_LIST and has_same_keys


def _long_differences(olds: Sequence[Any], news: Sequence[Any], at: str) -> Iterator[ChangedField]:
    names, is_text = list(olds[0]) if isinstance(olds[0], dict) else None, isinstance(olds[0], _TextLines)
    if names:
        olds, news = ([[each[name] for name in names] for each in side] for side in (olds, news))
    lengths = list(_differences(list(map(len, olds)), list(map(len, news)), f"{at}/length"))
    yield from lengths
    rows = min(map(len, (*olds, *news)))
    cells = differing_cells([each[:rows] for each in olds], [each[:rows] for each in news], _Mark.ABSENT)
    # After an item that only one version has, all the others have merely moved.
    for row, keys, old, new in sorted(cells, key=lambda cell: cell[0])[: 1 if lengths else None]:
        item = escaped(names[row]) if names else f"line/{row + 1}" if is_text else str(row)
        yield from _differences(old, new, "/".join([at, item, *map(escaped, keys)]))


def _texts_differ(olds: Sequence[str], news: Sequence[str], level: int = 0) -> bool:
    """Compare ever smaller pieces, so that a token in a line hides no change beside it."""
    if not set(olds).isdisjoint(news):
        return False
    if _is_steady(olds) and _is_steady(news):
        return True
    if level == len(_PIECES):
        return False
    old_pieces, new_pieces = ([_PIECES[level](each) for each in side] for side in (olds, news))
    if len({len(each) for each in (*old_pieces, *new_pieces)}) > 1:
        # Only words are counted on, since a random token may hold any number of slashes.
        return level == 0 and all(_is_steady([len(each) for each in side]) for side in (old_pieces, new_pieces))
    columns = zip(zip(*old_pieces, strict=True), zip(*new_pieces, strict=True), strict=True)
    return any(_texts_differ(old, new, level + 1) for old, new in columns)


def _dict_differences(
    olds: Sequence[Mapping[str, Any]], news: Sequence[Mapping[str, Any]], at: str
) -> Iterator[ChangedField]:
    keys = dict.fromkeys(key for each in (*olds, *news) for key in each)
    firm = _firm([Counter(list(each)) for each in olds], [Counter(list(each)) for each in news])
    # Where ids or times are the keys, one version's may be steady by chance.
    if loose := keys.keys() - firm:
        shared = set(keys).intersection(*olds, *news)
        loose |= {key for key in firm - shared if is_opaque(key) or key.isdigit() or TIME.search(key)}
    for key in keys:
        if key not in loose:
            old, new = ([each.get(key, _Mark.ABSENT) for each in side] for side in (olds, news))
            yield from _differences(old, new, f"{at}/{escaped(key)}")
    old, new = ([value for each in side for key, value in each.items() if key in loose] for side in (olds, news))
    yield from _pooled_differences(old, new, at)


def _pooled_differences(olds: Sequence[Any], news: Sequence[Any], at: str) -> Iterator[ChangedField]:
    """Compare items that cannot be paired. Only what all of a version's have in common can show."""
    if len(olds) > 1 and len(news) > 1 and isinstance(olds[0], dict):
        yield from _differences(olds[:200], news[:200], f"{at}/*")


def _firm(*sides: Sequence[Mapping[Any, Any]]) -> set[Any]:
    """Find the keys that have one value, or none, throughout each version's samples."""
    keys = {key for side in sides for sample in side for key in sample}
    return {key for key in keys if all(_is_steady([sample.get(key) for sample in side]) for side in sides)}


def _list_differences(olds: Sequence[list[Any]], news: Sequence[list[Any]], at: str) -> Iterator[ChangedField]:
    """Pair the items by what is steady in them, and then compare each pair."""
    keys = _item_keys(olds, news)
    firm = _firm(*([Counter(each) for each in side] for side in keys))
    # For each version and sample, the places of the items that all of that version's samples have.
    places = [[[n for n, key in enumerate(each) if key in firm] for each in side] for side in keys]

    def order(side: int) -> list[list[str]]:
        return [[each[n] for n in kept] for each, kept in zip(keys[side], places[side], strict=True)]

    is_shuffled = not (_is_steady(order(0)) and _is_steady(order(1)))
    if is_shuffled:
        for side in (0, 1):
            for each, kept in zip(keys[side], places[side], strict=True):
                kept.sort(key=each.__getitem__)
    old_order, new_order = order(0)[0], order(1)[0]
    if old_order != new_order and sorted(old_order) == sorted(new_order):
        yield _field(at, olds[0], news[0])
        return
    for pair in _pairs(old_order, new_order, is_shuffled):
        old, new = (
            [_Mark.ABSENT if n is None else each[kept[n]] for each, kept in zip(samples, side, strict=True)]
            for samples, side, n in zip((olds, news), places, pair, strict=True)
        )
        index = places[0][0][pair[0] or 0] if pair[1] is None else places[1][0][pair[1]]
        yield from _differences(old, new, f"{at}/line/{index + 1}" if type(olds[0]) is _TextLines else f"{at}/{index}")
    old, new = (
        [
            item
            for each, its in zip(samples, side, strict=True)
            for item, key in zip(each, its, strict=True)
            if key not in firm
        ]
        for samples, side in zip((olds, news), keys, strict=True)
    )
    yield from _pooled_differences(old, new, at)


def _pairs(old: Sequence[str], new: Sequence[str], is_shuffled: bool) -> Iterator[tuple[int | None, int | None]]:
    """Pair the places of two lists of keys. An item that only one list has is paired with None."""
    spare: tuple[list[int], list[int]] = ([], [])
    old_at = new_at = 0
    for a, b, c, d in [*differences(old, new), (len(old), len(old), len(new), len(new))]:
        yield from zip(range(old_at, a), range(new_at, c), strict=True)
        old_at, new_at = b, d
        if is_shuffled:  # sorting has moved a changed item away from its like
            spare[0].extend(range(a, b))
            spare[1].extend(range(c, d))
        else:
            yield from zip_longest(range(a, b), range(c, d))
    yield from zip_longest(*spare)


def _item_keys(*sides: Sequence[list[Any]]) -> list[list[list[str]]]:
    """Give each item of each sample a key, made of the fields or words that are no noise in this list."""
    parts = [[[_parts(item) for item in sample] for sample in side] for side in sides]
    firm = _firm(*([_by_label(sample) for sample in side] for side in parts))
    return [
        [[repr([part for part in item if part[0] in firm]) for item in sample] for sample in side] for side in parts
    ]


def _parts(item: Any) -> list[tuple[Hashable, str]]:
    """Split an item into labelled parts: a record into its fields, and a text into its words."""
    if isinstance(item, dict | list):
        return sorted((repr([key for key in path if isinstance(key, str)]), repr(each)) for path, each in leaves(item))
    return [(word, "") for word in (words(item) if isinstance(item, str) else [repr(item)])]


def _by_label(items: Iterable[list[tuple[Hashable, str]]]) -> dict[Hashable, list[str]]:
    found = defaultdict(list)
    for item in items:
        for label, value in item:
            found[label].append(value)
    return {label: sorted(values) for label, values in found.items()}
