"""Send drafting's requests to the target, and hold back those that have no consent."""

import json
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any
from urllib.parse import urlencode, urlsplit

from loopd.drafts.consent import Consent, DraftRequest
from loopd.drafts.maps import FieldNames
from loopd.drafts.openapi import Operation
from loopd.drafts.source import quoted_path
from loopd.errors import OverBudget
from loopd.text import one_line
from loopd.traffic.calls import Call, Headers, HttpReply, HttpRequest, header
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
        if self is NOT_SENT:
            return "nothing, since it may not be sent"
        if not self.status:
            return f"nothing within {SECONDS} s"
        return f"{self.status} {json.dumps(self.json)}" if self.json else str(self.status)


NOT_SENT = Answer(0)


class Disrupted(Exception):
    """A call ended the service or the login. Its arguments are the route, and what happened."""


@dataclass
class Caller:
    url: str
    headers: Mapping[str, str]
    consent: Consent | None  # None on a disposable target, which takes any request
    deadline: float
    names: FieldNames = field(default_factory=FieldNames)
    avoided: Mapping[str, str] = field(default_factory=dict)  # routes that disrupted an earlier start, with how
    ready: str = ""  # a path that answers while the service is up
    login: Mapping[str, str] = field(default_factory=dict)
    login_probe: tuple[str, str] | None = None  # a method and a path that are refused once the login has ended
    samples: dict[str, Call] = field(default_factory=dict)  # the first success of each operation
    server_errors: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._address, self._sent = Address(self.url), 0
        self._harmless: set[tuple[str, int, bool]] = set()  # a route, a status, and whether the login went with it

    def may_call(self, operation: Operation) -> bool:
        """Tell whether a route may be explored, with whatever values."""
        return self.consent is None or self.consent.covers_route(operation.method, operation.path)

    def may_send(self, request: DraftRequest) -> bool:
        return self.consent is None or self.consent.covers(request)

    def get(self, path: str, params: Mapping[str, Any] | None = None) -> Answer:
        return self.send(Operation("GET", ""), path, params)

    def send(
        self,
        operation: Operation,
        path: str,
        params: Mapping[str, Any] | None = None,
        body: Any = None,
        headers: Mapping[str, str] | None = None,
        is_secret: bool = False,
    ) -> Answer:
        """Call an operation at a concrete path. `headers` take the place of the target's and the login's."""
        route = f"{operation.method} {operation.path or path}"
        query = f"?{urlencode(params, doseq=True, errors='replace')}" if params else ""
        if route in self.avoided or not self.may_send(replace(DraftRequest.of(operation.method, query), path=path)):
            return NOT_SENT
        self._sent += 1
        if self._sent > MAX_REQUESTS or time.monotonic() > self.deadline:
            raise OverBudget(f"{MAX_REQUESTS:,} requests" if self._sent > MAX_REQUESTS else "budget.seconds")
        sent = {**self.headers, **self.login} if headers is None else dict(headers)
        content = b""
        if body is not None:
            is_form = operation.media_type == FORM
            content = (urlencode(body) if is_form else json.dumps(body)).encode()
            sent["Content-Type"] = FORM if is_form else "application/json"
        pairs = tuple({name.lower(): value for name, value in sent.items()}.items())
        request = HttpRequest(operation.method, urlsplit(self.url).path + quoted_path(path) + query, pairs, content)
        reply = send(self._address, request, SECONDS) or HttpReply(0)
        response = Answer(reply.status, reply.headers, reply.body)
        if (kind := (route, reply.status, bool(self.login) and headers is None)) not in self._harmless:
            self._check_after(route)
            self._harmless.add(kind)
        if operation.path and response.ok:
            self.names.see(operation.path, body, response.json)
            self.samples.setdefault(str(operation), Call(request, reply, self.url))
        elif operation.path and reply.status >= 500 and reply.status != 501:
            given = f" to {one_line(query + content.decode(), 200)}" if (query or content) and not is_secret else ""
            self.server_errors.setdefault(str(operation), f"It answers {reply.status}{given}.")
        return response

    def _check_after(self, route: str) -> None:
        """Raise Disrupted if the service or the login did not outlive a call, as after a shutdown or a logout."""
        if self.ready and not self.fetch("GET", self.ready).status:
            raise Disrupted(route, "The service stopped answering after it was called.")
        self.check_login(route)

    def check_login(self, route: str) -> None:
        if self.login_probe and self.fetch(*self.login_probe).status in REFUSALS:
            raise Disrupted(route, "Calling it ends the login.")

    def fetch(self, method: str, target: str) -> HttpReply:
        """Send a request with no body. Whoever calls this has seen to it that the request may be sent."""
        headers = tuple({name.lower(): value for name, value in {**self.headers, **self.login}.items()}.items())
        request = HttpRequest(method, urlsplit(self.url).path + target, headers)
        return send(self._address, request, SECONDS) or HttpReply(0)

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
