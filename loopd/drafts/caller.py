"""Every request that drafting makes goes through here, to the target and nowhere else."""

import json
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import urlencode, urlsplit

from loopd.drafts.source import quoted_path
from loopd.errors import OverBudget
from loopd.text import one_line
from loopd.traffic.calls import Call, Headers, HttpReply, HttpRequest, header
from loopd.traffic.openapi import Operation
from loopd.traffic.replay import Address, send

MAX_REQUESTS = 10_000
SECONDS = 10
FORM = "application/x-www-form-urlencoded"
REFUSALS = (401, 403)


@dataclass(frozen=True)
class Answer:
    status: int  # 0 if no reply came
    headers: Headers = ()
    body: bytes = b""

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @cached_property
    def json(self) -> Any:
        """Give the body's JSON, or None if it has none."""
        return parsed_json(self.body)

    def header(self, name: str) -> str:
        return header(self.headers, name)

    def __str__(self) -> str:
        if not self.status:
            return f"nothing within {SECONDS} s"
        return f"{self.status} {json.dumps(self.json)}" if self.json else str(self.status)


class Caller:
    def __init__(self, url: str, headers: Mapping[str, str], may_write: bool, deadline: float) -> None:
        self.url, self.headers, self.may_write = url, dict(headers), may_write
        self.login: Mapping[str, str] = {}
        self.samples: dict[str, Call] = {}  # the first success of each operation
        self.server_errors: dict[str, str] = {}
        self._address, self._deadline, self._sent = Address(url), deadline, 0

    def get(self, path: str, params: Mapping[str, Any] | None = None) -> Answer:
        return self.send(Operation("GET", ""), path, params)

    def send(
        self,
        operation: Operation,
        path: str,
        params: Mapping[str, Any] | None = None,
        body: Any = None,
        headers: Mapping[str, str] | None = None,
        logs_in: bool = False,
    ) -> Answer:
        """Call an operation at a concrete path. `headers` take the place of the target's and the login's."""
        if operation.method != "GET" and not self.may_write and not logs_in:
            raise RuntimeError(f"{operation} would write to a target that is not disposable")
        self._sent += 1
        if self._sent > MAX_REQUESTS or time.monotonic() > self._deadline:
            raise OverBudget(f"{MAX_REQUESTS:,} requests" if self._sent > MAX_REQUESTS else "budget.seconds")
        sent = {**self.headers, **self.login} if headers is None else dict(headers)
        content = b""
        if body is not None:
            is_form = operation.media_type == FORM
            content = (urlencode(body) if is_form else json.dumps(body)).encode()
            sent["Content-Type"] = FORM if is_form else "application/json"
        query = f"?{urlencode(params, doseq=True, errors='replace')}" if params else ""
        pairs = tuple({name.lower(): value for name, value in sent.items()}.items())
        request = HttpRequest(operation.method, urlsplit(self.url).path + quoted_path(path) + query, pairs, content)
        reply = send(self._address, request, SECONDS) or HttpReply(0)
        response = Answer(reply.status, reply.headers, reply.body)
        if operation.path and response.ok:
            self.samples.setdefault(str(operation), Call(request, reply, self.url))
        elif operation.path and reply.status >= 500 and reply.status != 501:
            given = f" to {one_line(query + content.decode(), 200)}" if (query or content) and not logs_in else ""
            self.server_errors.setdefault(str(operation), f"It answers {reply.status}{given}.")
        return response

    def own_path(self, link: str) -> str | None:
        """Give the path of a link, if it leads to the target."""
        path = link.removeprefix(self.url) if link.startswith(f"{self.url}/") else link
        return path.partition("#")[0] if path.startswith("/") and not path.startswith("//") else None


def parsed_json(body: bytes) -> Any:
    try:
        return json.loads(body, parse_constant=str) if b"[" * 30 not in body else None
    except (ValueError, RecursionError):
        return None


def at(value: Any, path: Iterable[str]) -> Any:
    """Give what lies at a path of keys, or None."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value
