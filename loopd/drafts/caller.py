"""Send drafting's requests to the target, and hold back those that have no consent."""

import json
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from typing import Any
from urllib.parse import urlencode, urljoin, urlsplit

from loopd.drafts.consent import Consent, DraftRequest
from loopd.drafts.maps import FieldNames
from loopd.drafts.openapi import GUESSED, Operation
from loopd.drafts.pages import HtmlPage
from loopd.drafts.source import quoted_path
from loopd.errors import OverBudget
from loopd.probes.suite._loopd_suite.client import MAX_WAIT_SECONDS, seconds_to_wait
from loopd.text import one_line
from loopd.traffic.calls import Call, Headers, HttpReply, HttpRequest, header
from loopd.traffic.replay import ENDLESS, TOO_LARGE, Address, send

MAX_REQUESTS = 100_000
SECONDS = 10
ASKING_SECONDS = 3  # a handler that throws on a wrong body may never answer
SECOND_LOOK_SECONDS = 0.5  # a write may take a moment to show
FORM = "application/x-www-form-urlencoded"
FIELDS_HEADER = "x-loopd-fields"  # asks the service's probe which fields of the body were read
REFUSALS = (401, 403)
_NO_SUCH_ID = {True: "00000000-0000-4000-8000-000000000000", False: "987654321"}

LoginHeaders = Mapping[str, str]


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

    @cached_property
    def page(self) -> HtmlPage:
        return HtmlPage(self.body if self.json is None else b"")

    def header(self, name: str) -> str:
        return header(self.headers, name)

    def __str__(self) -> str:
        if self is NOT_SENT:
            return "nothing, since it may not be sent"
        if not self.status:
            return f"nothing: it hangs up, or takes over {SECONDS} s"
        return f"{self.status} {json.dumps(self.json)}" if self.json else str(self.status)


NOT_SENT = Answer(0)


class Disrupted(Exception):
    """A call ended the service, or the login for good. Its arguments are the route, and what happened."""


@dataclass
class Identity:
    """Who is calling."""

    headers: LoginHeaders = field(default_factory=dict)
    probe: tuple[str, str] | None = None  # a method and a path that are refused once the login has ended
    renew: Callable[[], LoginHeaders | None] = lambda: None


@dataclass
class Caller:
    url: str
    headers: Mapping[str, str]
    consent: Consent | None  # None on a disposable target, which takes any request
    deadline: float
    names: FieldNames = field(default_factory=FieldNames)
    avoided: dict[str, str] = field(default_factory=dict)  # routes that are not called again, with the reason
    ready: str = ""  # a path that answers while the service is up
    progress: Callable[[str], None] = lambda _: None
    asks_fields: bool = False

    def __post_init__(self) -> None:
        self.user, self.admin = Identity(), Identity()
        self.admin_routes: set[str] = set()  # those that the administrator calls
        self.login_pages: set[str] = set()
        self.ends_login: dict[str, bool] = {}  # routes after which it ended, with whether it did so again
        self.samples: dict[str, Call] = {}  # the first success of each operation
        self.server_errors: dict[str, str] = {}
        self._address, self._sent = Address(self.url), 0
        self._seen: set[tuple[str, int, bool]] = set()  # a route, a status, and whether a login went with it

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
    ) -> Answer:
        """Call an operation at a concrete path. `headers` take the place of the target's and the login's."""
        route = f"{operation.method} {operation.path or path}"
        query = f"?{urlencode(params, doseq=True, errors='replace')}" if params else ""
        if route in self.avoided or not self.may_send(replace(DraftRequest.of(operation.method, query), path=path)):
            return NOT_SENT
        who = Identity() if headers is not None else self.admin if route in self.admin_routes else self.user
        content, more = b"", {}
        if body is not None:
            content = (urlencode(body, doseq=True) if operation.media_type == FORM else json.dumps(body)).encode()
            more["Content-Type"] = content_type(operation)
            more |= {FIELDS_HEADER: "?"} if operation.asks_fields else {}

        def call() -> Call:
            sent = {**(self.headers if headers is None else headers), **who.headers, **more}
            seconds = ASKING_SECONDS if operation.asks_fields else SECONDS
            return self._exchange(operation.method, quoted_path(path) + query, sent, content, seconds)

        began, done = time.monotonic(), call()
        if self.is_refusal(_answer(done)) and self._has_ended(who) and self._renewed(who):
            done = call()
        response = _answer(done)
        if (kind := (route, response.status, bool(who.headers))) not in self._seen:
            self._seen.add(kind)
            self.progress(f"Exploring the service: {route}")
            self._check_after(route, who, call)
        has_hung = not (response.status or operation.asks_fields) and time.monotonic() - began >= SECONDS
        if why := f"It answers {response}." if has_hung else _why_to_avoid(response):
            self.avoided[route] = why
            return Answer(0) if response.ok else response
        if operation.path and response.ok:
            self.names.see(operation.path, body, response.json)
            self.samples.setdefault(str(operation), done)
        is_new_error = response.status >= 500 and response.status != 501 and route not in self.server_errors
        is_held_against_it = operation.path and operation.summary != GUESSED
        if is_new_error and is_held_against_it and _answer(call()).status == response.status:
            given = f" to {one_line(query + content.decode(), 200)}" if query or content else ""
            self.server_errors[route] = f"It answers {response.status}{given}."
        return response

    def fetch(self, method: str, target: str, who: Identity | None = None) -> Answer:
        """Send a request with no body. Whoever calls this has seen to it that the request may be sent."""
        return _answer(self._exchange(method, target, {**self.headers, **(who or self.user).headers}, b"", SECONDS))

    def pause(self) -> None:
        time.sleep(SECOND_LOOK_SECONDS)

    @contextmanager
    def acting_as(self, identity: Identity) -> Iterator[None]:
        usual, self.user = self.user, identity
        try:
            yield
        finally:
            self.user = usual

    def is_refusal(self, answer: Answer) -> bool:
        return answer.status in REFUSALS or (300 <= answer.status < 400 and self.redirect(answer) in self.login_pages)

    def redirect(self, answer: Answer) -> str:
        return (self.own_path(answer.header("location")) or "").partition("?")[0]

    def own_path(self, link: str, page: str = "") -> str | None:
        """Give the path and query of a link, if it leads to the target. A relative link needs its page."""
        try:
            whole = urljoin(self.url + page, link).partition("#")[0] if link or page else ""
        except ValueError:
            return None
        return whole.removeprefix(self.url) if whole.startswith(f"{self.url}/") else None

    def _exchange(self, method: str, target: str, headers: Mapping[str, str], content: bytes, limit: float) -> Call:
        """Send a request, and send it again after any wait that a rate limit asks for."""
        pairs = tuple({name.lower(): value for name, value in headers.items()}.items())
        request, waited = HttpRequest(method, urlsplit(self.url).path + target, pairs, content), 0.0
        for tries in count():
            self._sent += 1
            if self._sent > MAX_REQUESTS or time.monotonic() > self.deadline:
                raise OverBudget(f"{MAX_REQUESTS:,} requests" if self._sent > MAX_REQUESTS else "budget.seconds")
            reply = send(self._address, request, limit, is_stream=None) or HttpReply(0)
            seconds = seconds_to_wait(reply.status, header(reply.headers, "retry-after"), tries)
            if not seconds or (waited := waited + seconds) > MAX_WAIT_SECONDS:
                break
            self.progress(f"Waiting {seconds:.0f} s for the service's rate limit")
            time.sleep(seconds)
        return Call(request, reply, self.url)

    def _check_after(self, route: str, who: Identity, call: Callable[[], Call]) -> None:
        """See whether the service and the login outlived a call, which they do not after a shutdown or a logout."""
        if self.ready and not self.fetch("GET", self.ready).status:
            raise Disrupted(route, "The service stopped answering after it was called.")
        for is_second_look in (False, True):  # the login may just have expired
            if not self._has_ended(who):
                return
            if not self._renewed(who):
                raise Disrupted(route, "Calling it ends the login.")
            self.ends_login[route] = is_second_look
            if not is_second_look:
                call()

    def _has_ended(self, who: Identity) -> bool:
        return who.probe is not None and self.is_refusal(self.fetch(*who.probe, who))

    def _renewed(self, who: Identity) -> bool:
        who.headers = (headers := who.renew()) or who.headers
        return bool(headers)


def content_type(operation: Operation) -> str:
    is_named = operation.media_type == FORM or re.fullmatch(r"[\w.+-]+/[\w.+-]*json(;[ -~]*)?", operation.media_type)
    return operation.media_type if is_named else "application/json"


def nowhere(operation: Operation) -> str:
    """Give a path of the operation, with ids that nothing has."""
    uuids = {each.name for each in operation.parameters if each.schema.format.startswith("uuid")}
    return re.sub(r"\{([^{}/]*)\}", lambda name: _NO_SUCH_ID[name[1] in uuids], operation.path)


def _answer(call: Call) -> Answer:
    assert call.reply
    return Answer(call.reply.status, call.reply.headers, call.reply.body)


def _why_to_avoid(answer: Answer) -> str:
    if answer.body in (ENDLESS, TOO_LARGE) or answer.header("content-type").startswith("text/event-stream"):
        return "Its reply is a stream, or too long to read."
    if answer.status == 429:
        return f"Its rate limit asks for a wait of over {MAX_WAIT_SECONDS} s."
    return ""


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
