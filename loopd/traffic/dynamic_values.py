"""Replace the ids, tokens and cookies in recorded requests with those that the running service has given out."""

import hashlib
import html
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any
from urllib.parse import quote, unquote

from loopd.traffic.calls import HttpRequest
from loopd.traffic.compare import TIME, Sample, is_opaque, leaves, words
from loopd.traffic.slots import READS, as_text, is_id, slots, with_value

FieldPath = tuple[str | int, ...]
MAX_LEAVES = 5000
SEARCHED_CHARS = 50_000  # at each end of a body, for the values that are carried
_LOCATION = ("headers", "location")
_RUN = re.compile(r"[A-Za-z0-9]+")
_ID_NAME = re.compile(r"^(?:_?id|pk|number)s?$|^(.+?)(?:[_-](?i:id)|Id|ID)s?$")
_MADE_UP = re.compile(r"(?i)(?<![a-z0-9])(?:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{8,})(?![a-z0-9])")


def request_text(request: HttpRequest) -> str:
    return "\n".join([request.path, *(value for _, value in request.headers), _ends(request.body.decode("latin-1"))])


def reply_text(sample: Sample) -> str:
    reply = sample.reply
    return "\n".join([*(value for _, value in reply.headers), _ends(reply.body.decode("latin-1"))]) if reply else ""


def random_names(request: HttpRequest) -> list[str]:
    found = _MADE_UP.findall(f"{request.path}\n{request.body[:10_000].decode('latin-1')}")
    return [each for each in found if re.search(r"(?i)\d[a-f]|[a-f]\d", each)]


def _ends(text: str) -> str:
    return text if len(text) <= 2 * SEARCHED_CHARS else f"{text[:SEARCHED_CHARS]}\n{text[-SEARCHED_CHARS:]}"


class Origins:
    """Tracks where each value in a recording came from: the suite itself, or one of the replies."""

    def __init__(self, samples: Sequence[Sample]) -> None:
        self._first: dict[str, tuple[int, bool]] = {}  # for each run of letters and digits: where, and if in a reply
        self.samples = samples
        self._ids: dict[int, list[tuple[FieldPath, str, str]]] = {}
        for number, sample in enumerate(samples):
            for is_reply, text in enumerate((request_text(sample.request), reply_text(sample))):
                for run in _RUN.findall(text):
                    self._first.setdefault(run, (number, bool(is_reply)))

    def is_given_by(self, value: str, number: int) -> bool:
        """Tell whether any part of this value first came up in that call's reply."""
        return any(self._first.get(run) == (number, True) for run in _RUN.findall(value))

    def replies_quoted(self, request: HttpRequest) -> set[int]:
        """Find the calls in whose replies some part of this request first came up."""
        runs = _RUN.findall(unquote(request_text(request)))
        return {first[0] for first in map(self._first.get, runs) if first and first[1]}

    def ids(self, number: int) -> list[tuple[FieldPath, str, str]]:
        """List the short ids in a call's reply, each with its field and the kind of thing that it names."""
        if number not in self._ids:
            self._ids[number] = list(_short_ids(self.samples[number]))
        return self._ids[number]

    def givers(self, number: int) -> set[int]:
        """Find the earlier calls whose replies gave this one's tokens."""
        return {each for each in self.givers_of(self.samples[number].request) if each < number}

    def givers_of(self, request: HttpRequest) -> set[int]:
        runs = set(_RUN.findall(unquote(request_text(request))))
        firsts = (self._first.get(run, (0, False)) for run in runs if is_opaque(run))
        return {first for first, is_reply in firsts if is_reply}

    def made_up(self, number: int) -> list[str]:
        """Find the random names that the suite itself first used in this call."""
        names = random_names(self.samples[number].request)
        return [each for each in names if self._first.get(_anchor(each)) == (number, False)]


class DynamicValues:
    """Maps the values of a recording to those of one start of the service."""

    def __init__(self, origins: Origins) -> None:
        self._origins = origins
        self._tokens: dict[str, dict[str, str]] = {}  # by their longest run, for a quick lookup
        self._ids: dict[tuple[str, str], str] = {}  # by the kind of thing, since a short id is like any other number
        self._cookies: dict[str, str] = {}
        self._unread: dict[int, Sample] = {}  # most replies give no token that is ever used, so they wait until one is

    def rename(self, value: str, salt: object) -> None:
        """Replace a name that the suite made up by one of the same form, so that its thing can be made again."""
        digits = iter(hashlib.shake_128(f"{value}{salt}".encode()).hexdigest(len(value)))
        # The digits that give a UUID's version and variant stay.
        kept = (14, 19) if "-" in value else (12, 16)
        self._add(value, "".join(each if each == "-" or n in kept else next(digits) for n, each in enumerate(value)))

    def learn(self, number: int, own: Sample, invariant: str) -> None:
        """Learn from this start's reply to a call of the recording."""
        recorded = self._origins.samples[number]
        if recorded.reply is None or own.reply is None:
            return
        if recorded.is_like(own) and not (self._ids or self._tokens or self._cookies or self._unread):
            return
        self._unread[number] = own
        for old, new in zip(_cookies(recorded), _cookies(own), strict=False):
            if old.partition("=")[0] == new.partition("=")[0]:
                self._cookies[old] = new
        for path, kind, was in self._origins.ids(number):
            now = _id_at(own, path)
            if now and (was != now or self._ids):
                self._ids[kind, was] = now
                if recorded.request.method not in READS:  # within an invariant, what it has made may go by any name
                    self._ids[f"{invariant}:", was] = now

    def into(self, request: HttpRequest, invariant: str) -> HttpRequest:
        """Give the request with this start's values."""
        if self._ids:
            request = self._with_ids(request, invariant)
        for number in sorted(self._origins.replies_quoted(request) & self._unread.keys()) if self._unread else ():
            self._read_tokens(number, self._unread.pop(number))
        if not self._tokens and not self._cookies:
            return request
        headers = [(name, self._with_cookies(value) if name == "cookie" else value) for name, value in request.headers]
        return replace(
            request,
            path=self._with_tokens(request.path),
            headers=tuple((name, self._with_tokens(value)) for name, value in headers),
            body=self._with_tokens(request.body.decode("latin-1")).encode("latin-1", errors="replace"),
        )

    def _read_tokens(self, number: int, own: Sample) -> None:
        own_text = reply_text(own)
        for old, new in _paired_leaves(self._origins.samples[number], own):
            if old != new and isinstance(old, str | int) and isinstance(new, str | int):
                for was, now in _paired_tokens(str(old), str(new)):
                    # A value that this reply has elsewhere was only in another order.
                    if self._origins.is_given_by(was, number) and was not in own_text:
                        self._add(was, now)

    def _add(self, was: str, now: str) -> None:
        was, now = html.unescape(was), html.unescape(now)
        spellings = {spell(was): spell(now) for spell in (partial(quote, safe=""), quote, unquote, _as_json, str)}
        for old, new in spellings.items():
            if anchor := _anchor(old):
                self._tokens.setdefault(anchor, {})[old] = new
                # Glued to the escape %2F, the first run reads otherwise.
                self._tokens.setdefault(f"2F{anchor}", {})[old] = new

    def _with_tokens(self, text: str) -> str:
        runs = set(_RUN.findall(_ends(text)))
        found = {was: now for run in runs for was, now in self._tokens.get(run, {}).items() if was in text}
        for was in sorted(found, key=len, reverse=True):
            # A token that came without a character to escape may get one now.
            needs_quoting = text.startswith("/") and f"={was}" in text and quote(was, safe="") == was
            text = text.replace(was, quote(found[was], safe="") if needs_quoting else found[was])
        return text

    def _with_cookies(self, text: str) -> str:
        return "; ".join(self._cookies.get(each.strip(), each.strip()) for each in text.split(";"))

    def _with_ids(self, request: HttpRequest, invariant: str) -> HttpRequest:
        for slot in reversed(slots(request)):  # from the end, since a place in a text moves those after it
            named = _ID_NAME.match(slot.name)
            if slot.place == "path" or named:
                kind = (
                    _kind(slot.name)
                    if slot.place == "path"
                    else _kind((named and named[1]) or _collection(request.path))
                )
                was = as_text(slot.value)
                now = self._ids.get((kind, was)) or self._ids.get((f"{invariant}:", was), was)
                if now != was:
                    request = with_value(
                        request, slot, int(now) if isinstance(slot.value, int) and now.isdigit() else now
                    )
        return request


def _as_json(text: str) -> str:
    return json.dumps(text)[1:-1]


def _anchor(value: str) -> str:
    return max(_RUN.findall(value), key=len, default="")


def _cookies(sample: Sample) -> list[str]:
    headers = sample.reply.headers if sample.reply else ()
    return sorted(value.partition(";")[0].strip() for name, value in headers if name == "set-cookie")


def _paired_leaves(recorded: Sample, own: Sample) -> Iterator[tuple[Any, Any]]:
    mine = dict(islice(leaves(own.tree), MAX_LEAVES))
    yield from ((value, mine.get(path)) for path, value in islice(leaves(recorded.tree), MAX_LEAVES))
    # A line that was added to a page has moved those below it, so lines are paired by their look too.
    old_lines, new_lines = recorded.tree["body"], own.tree["body"]
    if isinstance(old_lines, list) and isinstance(new_lines, list) and len(old_lines) != len(new_lines):
        looks = {_look(line): line for line in reversed(new_lines[:MAX_LEAVES]) if isinstance(line, str)}
        yield from ((line, looks.get(_look(line))) for line in old_lines[:MAX_LEAVES] if isinstance(line, str))


def _look(line: str) -> tuple[str, ...]:
    return tuple("" if is_opaque(word) else word for word in words(line.strip()))


def _paired_tokens(old: str, new: str) -> Iterator[tuple[str, str]]:
    old_words, new_words = words(old[:SEARCHED_CHARS]), words(new[:SEARCHED_CHARS])
    for was, now in zip(old_words, new_words, strict=True) if len(old_words) == len(new_words) else ():
        if was != now and (
            is_opaque(was) or TIME.fullmatch(was) or (len(was) >= 6 and len(old_words) == 1 and len(was) == len(now))
        ):
            yield was, now
            if "/" in was and was.count("/") == now.count("/"):
                pieces = zip(was.split("/"), now.split("/"), strict=True)
                yield from ((one, other) for one, other in pieces if one != other and is_opaque(one))


def _short_ids(sample: Sample) -> Iterator[tuple[FieldPath, str, str]]:
    for path, _ in islice(leaves(sample.tree), MAX_LEAVES):
        is_listed = sample.request.method in READS and any(isinstance(key, int) for key in path)
        named = _ID_NAME.match(str(path[-1]))
        # A list may come in another order, and a long id is carried as a token.
        if (named or path == _LOCATION) and not is_listed and (value := _id_at(sample, path)) and not is_opaque(value):
            if named:
                holder = next((key for key in reversed(path[1:-1]) if isinstance(key, str) and key != "data"), "")
                yield path, _kind(named[1] or holder or _collection(sample.request.path)), value
            elif is_id(value):
                yield path, _kind(_collection(sample.tree["headers"]["location"])), value


def _id_at(sample: Sample, path: FieldPath) -> str:
    value: Any = sample.tree
    with suppress(LookupError, TypeError):
        for key in path:
            value = value[key]
        if isinstance(value, str | int):
            return str(value).partition("?")[0].rstrip("/").rpartition("/")[2] if path == _LOCATION else str(value)
    return ""


def _collection(path: str) -> str:
    """Name the kind of thing that a path is about: `orders` in /orders and in /orders/3."""
    segments = [each for each in path.partition("?")[0].split("/") if each and not is_id(each)]
    return segments[-1] if segments else ""


def _kind(name: str) -> str:
    return re.sub(r"(?:ies|y|e?s|e)$", "", re.sub(r"[_-]", "", name.lower()))
