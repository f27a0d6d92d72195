"""Ids, tokens and cookies are carried from a service's own replies into the requests that follow them."""

import hashlib
import html
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import quote, unquote

from loopd.traffic.calls import HttpRequest
from loopd.traffic.compare import TIME, Sample, is_opaque, leaves, words
from loopd.traffic.slots import READS, as_text, is_id, slots, with_value

MAX_LEAVES = 5000
_RUN = re.compile(r"[A-Za-z0-9]+")
_ID_NAME = re.compile(r"^(?:_?id|pk|number)s?$|^(.+?)(?:[_-](?i:id)|Id|ID)s?$")
_MADE_UP = re.compile(r"(?i)(?<![a-z0-9])(?:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{8,})(?![a-z0-9])")


def request_text(request: HttpRequest) -> str:
    return "\n".join([request.path, *(value for _, value in request.headers), request.body.decode("latin-1")])


def reply_text(sample: Sample) -> str:
    reply = sample.reply
    return "\n".join([*(value for _, value in reply.headers), reply.body.decode("latin-1")]) if reply else ""


class Origins:
    """This knows where each value in a recording came from: the suite itself, or one of the replies."""

    def __init__(self, samples: Sequence[Sample]) -> None:
        self._first: dict[str, tuple[int, bool]] = {}  # for each run of letters and digits: where, and if in a reply
        self._requests = [sample.request for sample in samples]
        for number, sample in enumerate(samples):
            for is_reply, text in enumerate((request_text(sample.request), reply_text(sample)[:200_000])):
                for run in _RUN.findall(text):
                    self._first.setdefault(run, (number, bool(is_reply)))

    def is_given_by(self, value: str, number: int) -> bool:
        """Tell whether any part of this value first came up in that call's reply."""
        return any(self._first.get(run) == (number, True) for run in _RUN.findall(value))

    def givers(self, number: int) -> set[int]:
        """Find the earlier calls whose replies gave this one's tokens."""
        runs = set(_RUN.findall(unquote(request_text(self._requests[number]))))
        firsts = (self._first.get(run, (0, False)) for run in runs if is_opaque(run))
        return {first for first, is_reply in firsts if is_reply and first < number}

    def made_up(self, number: int) -> list[str]:
        """Find the random names that the suite itself first used in this call."""
        request = self._requests[number]
        found = _MADE_UP.findall(f"{request.path}\n{request.body[:10_000].decode('latin-1')}")
        random = (each for each in found if re.search(r"(?i)\d[a-f]|[a-f]\d", each))
        return [each for each in random if self._first.get(_anchor(each)) == (number, False)]


class CarriedValues:
    """This maps the values of a recording to those of one start of the service."""

    def __init__(self, origins: Origins) -> None:
        self._origins = origins
        self._tokens: dict[str, dict[str, str]] = {}  # by their longest run, for a quick lookup
        self._ids: dict[tuple[str, str], str] = {}  # by the kind of thing, since a short id is like any other number
        self._cookies: dict[str, str] = {}

    def rename(self, value: str, salt: object) -> None:
        """Replace a name that the suite made up by one of the same form, so that its thing can be made again."""
        digits = iter(hashlib.shake_128(f"{value}{salt}".encode()).hexdigest(len(value)))
        # The digits that give a UUID's version and variant stay.
        kept = (14, 19) if "-" in value else (12, 16)
        self._add(value, "".join(each if each == "-" or n in kept else next(digits) for n, each in enumerate(value)))

    def learn(self, number: int, recorded: Sample, own: Sample, invariant: str) -> None:
        """Learn from this start's reply to a call of the recording."""
        if recorded.reply is None or own.reply is None:
            return
        if recorded.is_like(own) and not (self._ids or self._tokens or self._cookies):
            return
        own_text = reply_text(own)
        for old, new in zip(_cookies(recorded), _cookies(own), strict=False):
            if old.partition("=")[0] == new.partition("=")[0]:
                self._cookies[old] = new
        for path, old, new in _paired_leaves(recorded, own):
            if old != new and isinstance(old, str | int) and isinstance(new, str | int):
                for was, now in _paired_tokens(str(old), str(new)):
                    # A value that this reply has elsewhere was only in another order.
                    if self._origins.is_given_by(was, number) and was not in own_text:
                        self._add(was, now)
            for kind, was, now in _ids(recorded.request, path, old, new):
                # Within an invariant, what it has just made may go by any name.
                for key in (kind, f"{invariant}:") if recorded.request.method not in READS else (kind,):
                    if was != now or self._ids:
                        self._ids[key, was] = now

    def into(self, request: HttpRequest, invariant: str) -> HttpRequest:
        """Give the request with this start's values."""
        if self._ids:
            request = self._with_ids(request, invariant)
        if not self._tokens and not self._cookies:
            return request
        headers = [(name, self._with_cookies(value) if name == "cookie" else value) for name, value in request.headers]
        return replace(
            request,
            path=self._with_tokens(request.path),
            headers=tuple((name, self._with_tokens(value)) for name, value in headers),
            body=self._with_tokens(request.body.decode("latin-1")).encode("latin-1", errors="replace"),
        )

    def _add(self, was: str, now: str) -> None:
        was, now = html.unescape(was), html.unescape(now)
        for spell in (lambda text: quote(text, safe=""), quote, unquote, lambda text: json.dumps(text)[1:-1], str):
            if anchor := _anchor(spell(was)):
                self._tokens.setdefault(anchor, {})[spell(was)] = spell(now)
                # Glued to an escape such as %2F, the first run reads otherwise.
                if spell(was).startswith(anchor):
                    self._tokens.setdefault(f"2F{anchor}", {})[spell(was)] = spell(now)

    def _with_tokens(self, text: str) -> str:
        found = {
            was: now for run in _RUN.findall(text) for was, now in self._tokens.get(run, {}).items() if was in text
        }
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
                kind = _kind(slot.name) if slot.place == "path" else _kind((named and named[1]) or _collection(request))
                was = as_text(slot.value)
                now = self._ids.get((kind, was)) or self._ids.get((f"{invariant}:", was), was)
                if now != was:
                    request = with_value(
                        request, slot, int(now) if isinstance(slot.value, int) and now.isdigit() else now
                    )
        return request


def _anchor(value: str) -> str:
    return max(_RUN.findall(value), key=len, default="")


def _cookies(sample: Sample) -> list[str]:
    headers = sample.reply.headers if sample.reply else ()
    return sorted(value.partition(";")[0].strip() for name, value in headers if name == "set-cookie")


def _paired_leaves(recorded: Sample, own: Sample) -> Iterator[tuple[tuple[str | int, ...], Any, Any]]:
    mine = dict(each for each, _ in zip(leaves(own.tree), range(MAX_LEAVES), strict=False))
    for (path, value), _ in zip(leaves(recorded.tree), range(MAX_LEAVES), strict=False):
        if path[0] != "status":
            yield path, value, mine.get(path)
    # A line that was added to a page has moved those below it, so lines are paired by their look too.
    old_lines, new_lines = recorded.tree["body"], own.tree["body"]
    if isinstance(old_lines, list) and isinstance(new_lines, list) and len(old_lines) != len(new_lines):
        looks = {_look(line): line for line in reversed(new_lines[:MAX_LEAVES]) if isinstance(line, str)}
        yield from (
            (("body",), line, looks.get(_look(line))) for line in old_lines[:MAX_LEAVES] if isinstance(line, str)
        )


def _look(line: str) -> tuple[str, ...]:
    return tuple("" if is_opaque(word) else word for word in words(line.strip()))


def _paired_tokens(old: str, new: str) -> Iterator[tuple[str, str]]:
    old_words, new_words = words(old), words(new)
    for was, now in zip(old_words, new_words, strict=True) if len(old_words) == len(new_words) else ():
        if was != now and (
            is_opaque(was) or TIME.fullmatch(was) or (len(was) >= 6 and len(old_words) == 1 and len(was) == len(now))
        ):
            yield was, now
            if "/" in was and was.count("/") == now.count("/"):
                pieces = zip(was.split("/"), now.split("/"), strict=True)
                yield from ((one, other) for one, other in pieces if one != other and is_opaque(one))


def _ids(request: HttpRequest, path: Sequence[str | int], old: Any, new: Any) -> Iterator[tuple[str, str, str]]:
    """Find the id in one field of a reply, with the kind of thing that it names."""
    if type(old) is not type(new) or not isinstance(old, int | str):
        return
    if tuple(path) == ("headers", "location"):
        was, now = (str(each).partition("?")[0].rstrip("/").split("/") for each in (old, new))
        if len(was) == len(now) > 1 and is_id(was[-1]):
            yield _kind(was[-2]), was[-1], now[-1]
    elif named := _ID_NAME.match(str(path[-1])):
        if request.method in READS and any(isinstance(key, int) for key in path):
            return  # a list may come in another order
        holder = next((key for key in reversed(path[1:-1]) if isinstance(key, str) and key != "data"), "")
        yield _kind(named[1] or holder or _collection(request)), str(old), str(new)


def _collection(request: HttpRequest) -> str:
    """Name the kind of thing that a request is about: `orders` in /orders, /orders/3 and /orders/3/items."""
    segments = [each for each in request.path.partition("?")[0].split("/") if each and not is_id(each)]
    return segments[-1] if segments else ""


def _kind(name: str) -> str:
    return re.sub(r"(?:ies|y|e?s|e)$", "", re.sub(r"[_-]", "", name.lower()))
