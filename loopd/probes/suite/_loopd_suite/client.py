"""This small HTTP client needs no library."""

from __future__ import annotations

import json as jsonlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from email.message import Message
from functools import partialmethod
from http.client import IncompleteRead
from typing import Any
from urllib.parse import quote, urlencode, urlsplit
from urllib.request import HTTPErrorProcessor, ProxyHandler, Request, build_opener

from .endless import MAX_REPLY_BYTES, check_size
from .wire import shorten

MAX_PRINTED_CHARACTERS = 1000
LOOPBACK = re.compile(r"(.+\.)?localhost\.?|127(\.\d+){3}|0\.0\.0\.0|::1?")


@dataclass(frozen=True)
class Response:
    method: str
    url: str
    status_code: int
    headers: Message = field(repr=False)
    content: bytes = field(repr=False)

    @property
    def text(self) -> str:
        return self.content.decode(self.headers.get_content_charset("utf-8"), errors="replace")

    def json(self) -> Any:
        return jsonlib.loads(self.text)


class _EveryStatusIsAnAnswer(HTTPErrorProcessor):
    def http_response(self, request: Any, response: Any) -> Any:
        return response

    https_response = http_response


class Client:
    """The client raises for no status, and follows no redirect."""

    def __init__(self, base_url: str) -> None:
        self.base_url = base_url.rstrip("/")
        self.headers: dict[str, str] = {}
        self.responses: list[Response] = []
        is_local = LOOPBACK.fullmatch(urlsplit(base_url).hostname or "")
        self._opener = build_opener(_EveryStatusIsAnAnswer, ProxyHandler({} if is_local else None))

    def __repr__(self) -> str:
        return "loopd_http"

    def request(
        self,
        method: str,
        path: str,
        *,
        params: Mapping[str, object] | None = None,
        json: object = None,
        content: bytes | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Response:
        if not path.startswith("/"):
            raise ValueError(f"loopd_http takes a path that starts with /, not {path!r}")
        url = self.base_url + quote(path, safe="/%?&=:@+,;$!*'()[]")
        if params:
            url += ("&" if "?" in url else "?") + urlencode(params, doseq=True)
        sent = {**self.headers, **(headers or {})}
        if json is not None:
            content, sent = jsonlib.dumps(json).encode(), {"Content-Type": "application/json", **sent}
        with self._opener.open(Request(url, content, sent, method=method)) as answer:
            response = Response(method, url, answer.status, answer.headers, answer.read(MAX_REPLY_BYTES + 1))
            check_size(len(response.content), url)
            if answer.length:  # a read with a size does not raise this itself
                raise IncompleteRead(response.content, answer.length)
        self.responses.append(response)
        print(f"{method} {url} -> {response.status_code} {shorten(response.text, MAX_PRINTED_CHARACTERS)}")
        return response

    get = partialmethod(request, "GET")
    post = partialmethod(request, "POST")
    put = partialmethod(request, "PUT")
    patch = partialmethod(request, "PATCH")
    delete = partialmethod(request, "DELETE")
