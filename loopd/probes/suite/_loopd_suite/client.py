"""This small HTTP client needs no library."""

from __future__ import annotations

import copy
import json as jsonlib
import re
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from email.message import Message
from email.utils import mktime_tz, parsedate_tz
from functools import partialmethod
from http.client import IncompleteRead
from itertools import count
from typing import Any
from urllib.parse import quote, urlencode, urlsplit
from urllib.request import HTTPErrorProcessor, ProxyHandler, Request, build_opener

from .endless import MAX_REPLY_BYTES, check_size
from .wire import shorten

MAX_PRINTED_CHARACTERS = 1000
LOOPBACK = re.compile(r"(.+\.)?localhost\.?|127(\.\d+){3}|0\.0\.0\.0|::1?")
MAX_WAIT_SECONDS = 100  # for one request, under a rate limit

_logins: dict[tuple[str, str], dict[str, str]] = {}  # kept between tests, since checking a password is slow


def seconds_to_wait(status: int, retry_after: str, tries: int) -> float:
    """Give how long a reply asks its caller to wait, or 0. A 429 that names no time gets a longer wait at each try."""
    if status != 429 and not (status == 503 and retry_after):
        return 0
    if re.fullmatch(r"\d+(\.\d+)?", retry_after.strip()):
        return max(float(retry_after), 0.25 * 2**tries)
    date = parsedate_tz(retry_after)
    return max(mktime_tz(date) - time.time() if date else 0, 2.0**tries)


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
        self._waits = False
        self._log_in: Callable[[], Mapping[str, str]] | None = None
        self._login: dict[str, str] = {}
        self._refusals: Collection[int] = ()
        is_local = LOOPBACK.fullmatch(urlsplit(base_url).hostname or "")
        self._opener = build_opener(_EveryStatusIsAnAnswer, ProxyHandler({} if is_local else None))

    def __repr__(self) -> str:
        return "loopd_http"

    def session(
        self,
        headers: Mapping[str, str] | None = None,
        *,
        log_in: Callable[[], Mapping[str, str]] | None = None,
        shared_as: str = "",
        refusals: Collection[int] = (401, 403),
    ) -> Client:
        """Give a client with more headers, which waits when a rate limit tells it to.

        `log_in` gives further headers. It is called now, unless a session that is shared under the same name has
        called it, and again whenever a request is refused, which is then sent once more.
        """
        client = copy.copy(self)
        client.headers, client._waits = {**self.headers, **(headers or {})}, True
        if log_in:
            client._log_in, client._refusals = log_in, refusals
            client._login = _logins.setdefault((self.base_url, shared_as), {}) if shared_as else {}
            client._login.update(client._login or log_in())
        return client

    def request(
        self,
        method: str,
        path: str,
        *,
        params: Mapping[str, object] | None = None,
        json: object = None,
        data: Mapping[str, object] | None = None,
        content: bytes | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Response:
        if not path.startswith("/"):
            raise ValueError(f"loopd_http takes a path that starts with /, not {path!r}")
        url = self.base_url + quote(path, safe="/%?&=:@+,;$!*'()[]")
        if params:
            url += ("&" if "?" in url else "?") + urlencode(params, doseq=True)
        kind = {}
        if json is not None:
            content, kind = jsonlib.dumps(json).encode(), {"Content-Type": "application/json"}
        elif data is not None:
            content, kind = urlencode(data, doseq=True).encode(), {"Content-Type": "application/x-www-form-urlencoded"}

        def send() -> Response:
            return self._send_in_turn(method, url, content, {**kind, **self.headers, **self._login, **(headers or {})})

        response = send()
        if self._log_in and response.status_code in self._refusals:  # the login may have expired
            self._login.update(self._log_in())
            response = send()
        return response

    def _send_in_turn(self, method: str, url: str, content: bytes | None, sent: dict[str, str]) -> Response:
        waited = 0.0
        for tries in count():
            response = self._send(method, url, content, sent)
            seconds = seconds_to_wait(response.status_code, response.headers.get("Retry-After", ""), tries)
            waited += seconds
            if not (self._waits and seconds) or waited > MAX_WAIT_SECONDS:
                break
            time.sleep(seconds)
        return response

    def _send(self, method: str, url: str, content: bytes | None, sent: dict[str, str]) -> Response:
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
