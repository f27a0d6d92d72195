"""Fill in an extra request's references, such as {{order.id}}, from one start's replies to the earlier ones."""

import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import reduce
from typing import Any
from urllib.parse import quote

from loopd.extra_requests import REFERENCE
from loopd.traffic.calls import HttpReply, HttpRequest, header
from loopd.traffic.compare import OWN_URL
from loopd.traffic.slots import as_text, parsed_json

_IN_JSON = re.compile(rf'"{REFERENCE.pattern}"|{REFERENCE.pattern}')
_UNSAFE_IN_A_PATH = re.compile(r"[^!-~]|#")


class Unresolved(Exception):
    """A reply lacks what a later request refers to."""


def names_in(request: HttpRequest) -> set[str]:
    texts = (request.path, *(value for _, value in request.headers), request.body.decode("latin-1"))
    return {found[1] for text in texts for found in REFERENCE.finditer(text)}


def resolved(request: HttpRequest, replies: Mapping[str, HttpReply | None]) -> HttpRequest:
    """Give the request as it can be sent. Braces that name none of these replies are only text."""

    def filled(text: str, spell: Callable[[Any, re.Match[str]], str], pattern: re.Pattern[str] = REFERENCE) -> str:
        def fill(found: re.Match[str]) -> str:
            name, place = (each for each in found.groups() if each is not None)
            return spell(_value(replies[name], place, found[0]), found) if name in replies else found[0]

        return pattern.sub(fill, text)

    def in_path(value: Any, found: re.Match[str]) -> str:
        if found.start():
            return quote(as_text(value), safe="" if "?" in found.string[: found.start()] else "/:,@=+")
        if not re.match(r"/(?![/\\])", link := as_text(value).removeprefix(OWN_URL)):
            raise Unresolved(f"{found[0]} is no path on this service")
        return link

    def in_json(value: Any, found: re.Match[str]) -> str:
        return json.dumps(value) if found[0].startswith('"') else json.dumps(as_text(value))[1:-1]

    kind, body = header(request.headers, "content-type"), request.body.decode()
    if "json" in kind:
        body = filled(body, in_json, _IN_JSON)
    else:
        body = filled(body, lambda value, _: quote(as_text(value), safe="") if "urlencoded" in kind else as_text(value))
    path = _UNSAFE_IN_A_PATH.sub(lambda found: quote(found[0], errors="replace"), filled(request.path, in_path))
    headers = ((name, filled(text, lambda value, _: as_text(value))) for name, text in request.headers)
    sendable = tuple((name, text.encode(errors="replace").decode("latin-1")) for name, text in headers)
    return HttpRequest(request.method, path, sendable, body.encode(errors="replace"))


def _value(reply: HttpReply | None, place: str, reference: str) -> Any:
    keys = re.findall(r"[^.\[\]]+", place)
    if reply:
        body = parsed_json(reply.body)
        body = reply.body.decode(errors="replace") if body is None else body
        holders: tuple[Any, ...] = (body, {"body": body, "status": reply.status})
        for holder in holders:
            with suppress(LookupError, TypeError, ValueError):
                return reduce(lambda value, key: value[int(key) if isinstance(value, list) else key], keys, holder)
        if len(keys) == 2 and keys[0] == "headers" and (text := header(reply.headers, keys[1].lower())):
            return text.partition(";")[0] if keys[1].lower() == "set-cookie" else text
    raise Unresolved(f"no reply had {reference.strip(chr(34))}")
