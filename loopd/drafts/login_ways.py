"""The ways to turn a name and a password into headers. Each is a draft's source, which is tried by running it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from email.message import Message
from functools import partialmethod
from typing import Any

from loopd.drafts.call_plans import CallPlan
from loopd.drafts.caller import FORM, Answer, Caller, nowhere, parsed_json
from loopd.drafts.inputs import PASSWORD
from loopd.drafts.openapi import GUESSED, Operation, Schema, SecurityScheme
from loopd.drafts.pages import HtmlForm
from loopd.drafts.source import Source, function, literal, module, quoted_path, snake_case, subscripts
from loopd.probes.suite._loopd_suite.client import Response
from loopd.text import one_line
from loopd.traffic.compare import leaves

MAX_TOKENS = 5
USER = re.compile(r"^(?:email|user_?name|login|user|id|identifier|name)$")
CSRF = re.compile(r"(?i)[cx]srf")
_TOKEN = re.compile(r"(?i)token|key|jwt|access|auth|session")
_BASIC = "basic(username, password)"
_ARGUMENTS = ("client", "username", "password")

Credentials = tuple[str, str]


@dataclass(frozen=True)
class LoginWay:
    about: str
    operation: Operation
    sends: Sequence[str]  # the body of `send_login`, which gives the service's reply
    replies: str = "reply"  # those whose cookies make the session
    headers: str = ""  # an expression in terms of that reply
    status: int = 200
    is_basic: bool = False  # the name and password go in a header

    @property
    def definitions(self) -> dict[str, str]:
        lines = ["reply = send_login(client, username, password)", f"expect_status(reply, {self.status})"]
        return {
            "send_login": function("send_login", _ARGUMENTS, self.sends),
            "log_in": function("log_in", _ARGUMENTS, [*lines, f"return {self.headers or '{}'}"]),
        }


@dataclass
class LoginTry:
    """This runs a way's `send_login` once. It stands in for the draft's client, so that consent holds."""

    caller: Caller
    way: LoginWay
    credentials: Credentials
    responses: list[Response] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.answer, self.sent = Answer(0), ""
        self._names: dict[str, Any] = {"client": self}
        self._names["username"], self._names["password"] = self.credentials
        wanted = "send_login session_headers basic"
        exec(module(wanted, self.way.definitions), self._names)  # foreign text is in it only as literals
        self._names["reply"] = self._names["send_login"](self, *self.credentials)

    def headers(self, expression: str) -> dict[str, str] | None:
        with suppress(LookupError, TypeError, ValueError):  # this reply is not as the first one was
            return dict(eval(expression, self._names)) if self.answer.status < 400 else None
        return None

    def request(
        self, method: str, path: str, json: Any = None, data: Any = None, headers: Mapping[str, str] | None = None
    ) -> Response:
        operation = Operation(method, path, GUESSED, media_type=FORM if data else self.way.operation.media_type)
        body, headers = data or json, {**self.caller.headers, **(headers or {})}
        self.answer = self.caller.send(operation, path, body=body, headers=headers)
        names = ", ".join(".".join(map(str, place)) for place, _ in leaves(body)) if body else ""
        self.sent = f"{method} {path}" + (f" as {'a form' if data else 'JSON'} with {names}" if names else "")
        message = Message()
        for name, value in self.answer.headers:
            message[name] = value
        self.responses.append(Response(method, self.caller.url + path, self.answer.status, message, self.answer.body))
        return self.responses[-1]

    get = partialmethod(request, "GET")
    post = partialmethod(request, "POST")

    def __str__(self) -> str:
        """Say what was sent and what came back. No credential is shown, nor any value of a reply that may hold one."""
        got = self.answer
        if got.ok and got.json:
            keys = dict.fromkeys(".".join(map(str, place)) for place, _ in leaves(got.json))
            return f"Sent {self.sent}. It answers {got.status}, with {one_line(', '.join(keys), 150)}."
        text = f"{got}{got.page.text}" if not got.ok or got.page.login_form else f"{got}"
        for secret in filter(None, self.credentials):
            text = text.replace(secret, "[redacted]").replace(literal(secret)[1:-1], "[redacted]")
        return f"Sent {self.sent}. It answers {one_line(text, 200).rstrip('.')}."


def body_fields(operation: Operation) -> tuple[str, Mapping[str, Schema]]:
    """Give the key that wraps the password, if any, and the fields beside it."""
    outer = operation.body.properties if operation.body else {}
    holders = [("", outer), *((name, each.properties) for name, each in outer.items())]
    return next((each for each in holders if any(PASSWORD.search(name.lower()) for name in each[1])), ("", {}))


def posted_ways(operation: Operation, wrappers: Sequence[str], csrf_page: str) -> Iterator[LoginWay]:
    """Give the requests that an operation may take. `csrf_page` is a path that sets a CSRF cookie, if any does."""
    wrapper, described = body_fields(operation)
    users = [name for name in described if USER.search(snake_case(name))] or ["username", "email"]
    secret = next((name for name in described if PASSWORD.search(name.lower())), "password")
    grant = {"grant_type": "password"} if "grant_type" in described else {}
    forms = [(operation.media_type, wrapper)] if described else [*(("", each) for each in wrappers), (FORM, "")]
    for page in dict.fromkeys(["", csrf_page]):
        for (media_type, key), user in ((form, user) for form in forms for user in users):
            plan = CallPlan(replace(operation, media_type=media_type), wrapper=key)
            body = literal({**grant, user: Source("username"), secret: Source("password")})
            lines = [f"page = client.get({literal(quoted_path(page))})"] if page else []
            call = plan.call_source("body", client="client", headers="session_headers(page)" if page else "")
            replies = "*client.responses[-2:]" if page else "reply"
            yield LoginWay(str(operation), plan.operation, [*lines, f"body = {body}", f"return {call}"], replies)


def form_way(page: str, action: str, form: HtmlForm) -> LoginWay:
    lines = [
        f"page = client.get({literal(quoted_path(page))})",
        f"body = {{**hidden_fields(page), {literal(form.user)}: username, {literal(form.passwords[0])}: password}}",
        f"return client.post({literal(quoted_path(action))}, data=body, headers=session_headers(page))",
    ]
    return LoginWay(f"the form at {page}", Operation("POST", action), lines, "*client.responses[-2:]")


def exchange_way(operation: Operation) -> LoginWay:
    """Send the name and password as basic authentication, for a token or a cookie in return."""
    given = literal(quoted_path(nowhere(operation))) + ", json={}" * (operation.method == "POST")
    call = f"client.{operation.method.lower()}({given}, headers={_BASIC})"
    return LoginWay(str(operation), operation, [f"return {call}"], is_basic=True)


def basic_way(probe: Operation) -> LoginWay:
    return replace(exchange_way(probe), about="basic authentication", headers=_BASIC)


def carrying(token: str, schemes: Sequence[SecurityScheme]) -> Iterator[tuple[str, str]]:
    """Give each header that may carry a token, with an expression for the headers. `token` is an expression too."""
    keys = [each for each in schemes if each.kind == "key" and re.fullmatch(r"[\w.-]+", each.name, re.ASCII)]
    named = [(each.name, "") for each in keys if each.place == "header"]
    named += [("Cookie", f"{each.name}=") for each in keys if each.place == "cookie"]
    named += [("Authorization", prefix) for prefix in ("Bearer ", "Token ", "JWT ", "")]
    for name, prefix in [*named, ("X-API-Key", ""), ("X-Auth-Token", ""), ("X-Access-Token", "")]:
        yield name, f"{{{literal(name)}: {f'{literal(prefix)} + ' if prefix else ''}{token}}}"


def ways_after(way: LoginWay, reply: Answer, schemes: Sequence[SecurityScheme]) -> Iterator[LoginWay]:
    """Give all that the reply to a login may have handed out: in its body, in a header, or as cookies."""
    way = replace(way, status=reply.status)
    if way.headers:
        yield way
        return
    texts = [(path, value) for path, value in leaves(reply.json) if isinstance(value, str)]
    tokens = [(f"reply.json(){subscripts(path)}", value) for path, value in texts]
    tokens = [(source, value) for source, value in tokens if _TOKEN.search(source) or len(value) >= 16]
    in_headers = [name for name, _ in reply.headers if _TOKEN.search(name) and not name.startswith("access-control")]
    tokens += [(f"reply.headers[{literal(name)}]", reply.header(name)) for name in in_headers]
    if parsed_json(reply.body) is None and re.fullmatch(rb"[\w.=+/-]{16,}\s*", reply.body):
        tokens.append(("reply.text.strip()", ""))
    sources = [source for source, value in tokens if not re.search("@|://", value) and not CSRF.search(source)]
    sources.sort(key=lambda source: ("refresh" in source.lower(), not _TOKEN.search(source)))
    for source in sources[:MAX_TOKENS]:
        yield from (replace(way, about=f"a token from {way.about}", headers=h) for _, h in carrying(source, schemes))
    if in_headers:
        headers = f"{{name: reply.headers[name] for name in {literal(in_headers)}}}"
        yield replace(way, about=f"a token from {way.about}", headers=headers)
    if reply.header("set-cookie") or way.replies != "reply":
        headers = f"session_headers({way.replies})"
        if csrf := next((source for source, _ in tokens if CSRF.search(source)), None):
            headers = f'{{**{headers}, "X-CSRF-Token": {csrf}}}'
        yield replace(way, about=f"a cookie from {way.about}", headers=headers)
