"""Find a way to log in, and draft tests that callers without a login are refused."""

import base64
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from loopd.drafts.call_plans import CallPlan, SentPlan, learn
from loopd.drafts.caller import FORM, REFUSALS, Answer, Caller, at
from loopd.drafts.consent import DraftRequest
from loopd.drafts.findings import GUESSED, Findings
from loopd.drafts.inputs import PASSWORD, InputMaker, made, written
from loopd.drafts.openapi import Operation, Schema, SecurityScheme
from loopd.drafts.source import Source, function, literal, path_source, quoted_path, snake_case, subscripts
from loopd.traffic.compare import leaves

ADVICE = "Set LOOPD_USERNAME and LOOPD_PASSWORD, or LOOPD_TOKEN, or target.headers."
NAME_THE_ROUTE = 'A password is posted only to a route that you name, as in --route "POST /login".'
_LOGS_IN = re.compile(r"(?:log_?in|sign_?in|tokens?|sessions?|auth|authenticate|jwt|jwt_create)$")
_SIGNS_UP = re.compile(r"(?:register|registration|sign_?up|users?|accounts?)$")
_USER = re.compile(r"^(?:email|user_?name|login|user|id|identifier|name)$")
_TOKEN = re.compile(r"(?i)^(?:access|auth|api|id)?_?(?:token|key|jwt|access)$")
_NO_SUCH_ID = {True: "00000000-0000-4000-8000-000000000000", False: "987654321"}
_TEXT = {"type": "string"}

Credentials = tuple[str, str]


@dataclass(frozen=True)
class LoginWay:
    """One way to turn credentials into headers, as a function and as the source of a draft's `log_in`."""

    about: str
    headers: Callable[[Credentials], dict[str, str] | None]
    lines: Sequence[str]
    plan: CallPlan | None = None  # the request that it makes, whose fields name the two credentials


class Login:
    def __init__(
        self, caller: Caller, findings: Findings, maker: InputMaker, schemes: Sequence[SecurityScheme]
    ) -> None:
        self.caller, self.findings, self.maker, self.schemes = caller, findings, maker, schemes
        self.used: list[Operation] = []  # those that logging in covers, or that must be left alone
        self.refused: dict[str, tuple[Operation, int]] = {}
        self.new_user: Callable[[], dict[str, str] | None] | None = None  # signs up again, and gives the headers
        self._probe = Operation("GET", "")

    def establish(self, variables: Mapping[str, str]) -> None:
        """Log the caller in if any route needs that, and define the fixtures `api` and `stranger`."""
        operations = [op for op in self.findings.operations if self.caller.may_send(DraftRequest(op.method, op.path))]
        self.used = [each for each in operations if self._is_login(each)]
        for each in sorted(operations, key=lambda each: each.method != "GET"):
            may_probe = (each.protected or self.used or self.refused) and each not in self.used
            if each.method == "GET" or (may_probe and (each.method == "POST" or each.path.rstrip("/").endswith("}"))):
                self._call_anonymously(each)
        probes = sorted(
            (each for each, _ in self.refused.values()), key=lambda op: (op.method != "GET", "{" in op.path)
        )
        lines = ['loopd_http.headers.update(json.loads(os.environ["LOOPD_HEADERS"]))'] if self.caller.headers else []
        closed = [each for each in probes[:8] if self._status(each, self.caller.headers) in REFUSALS]
        if self.caller.headers and len(closed) < len(probes[:8]):
            self.findings.login = "target.headers"
        if closed and (more := self._with_token(closed, variables) or self._with_password(closed, variables)):
            lines += more
        if lines:
            self.findings.definitions["api"] = function(
                "api", ["loopd_http"], [*lines, "return loopd_http"], "@pytest.fixture"
            )
            self.findings.add_fixture(
                "stranger", ["stranger = copy.copy(loopd_http)", "stranger.headers = {}", "return stranger"]
            )
        self._draft_refusals()

    def _is_login(self, operation: Operation) -> bool:
        is_named = any(operation.path == scheme.token_path for scheme in self.schemes)
        is_like_one = _LOGS_IN.search(snake_case(operation.path[-30:])) and "{" not in operation.path
        return operation.method == "POST" and (is_named or bool(is_like_one and _takes_password(operation)))

    def _call_anonymously(self, operation: Operation) -> None:
        status = self._status(operation, {})
        if status in REFUSALS:
            self.refused[str(operation)] = (operation, status)
        elif operation.protected and 200 <= status < 300:
            self.findings.add_problem(operation, f"The document asks for a login, but it answers {status} without one.")

    def _status(self, operation: Operation, headers: Mapping[str, str]) -> int:
        bare = Operation(operation.method, "")
        body: object = None if operation.method in ("GET", "DELETE") else {}
        return self.caller.send(bare, _nowhere(operation), body=body, headers=headers).status

    def _opens(self, closed: Sequence[Operation], headers: Mapping[str, str] | None) -> bool:
        """Tell whether these headers get past a refusal, and keep them if they do."""
        for probe in closed if headers else ():
            status = self._status(probe, {**self.caller.headers, **(headers or {})})
            needs_more = probe.method != "GET" or "{" in probe.path or any(each.required for each in probe.parameters)
            if 200 <= status < 300 or (needs_more and status in (400, 404, 422)):
                self.caller.login, self._probe = headers or {}, probe
                self.caller.login_probe = (probe.method, quoted_path(_nowhere(probe)))
                self.caller.check_login(f"{probe.method} {_nowhere(probe)}")  # the probe may be the logout
                return True
        return False

    def _carriers(self) -> list[tuple[str, str]]:
        """List the headers that may carry a token, each with the text that goes before it."""
        keys = [each for each in self.schemes if each.kind == "key" and re.fullmatch(r"[\w.-]+", each.name, re.ASCII)]
        named = [(each.name, "") for each in keys if each.place == "header"]
        named += [("Cookie", f"{each.name}=") for each in keys if each.place == "cookie"]
        return [*named, ("Authorization", "Bearer "), ("Authorization", "Token "), ("X-API-Key", "")]

    def _with_token(self, closed: Sequence[Operation], variables: Mapping[str, str]) -> list[str]:
        for name, prefix in self._carriers() if "LOOPD_TOKEN" in variables else ():
            if self._opens(closed, {name: prefix + variables["LOOPD_TOKEN"]}):
                self.findings.login = f"LOOPD_TOKEN, in the header {name}"
                return [f'loopd_http.headers[{literal(name)}] = {_after(prefix)}os.environ["LOOPD_TOKEN"]']
        return []

    def _with_password(self, closed: Sequence[Operation], variables: Mapping[str, str]) -> list[str]:
        definitions = self.findings.definitions
        for credentials, source, again in self._accounts(variables):
            for way in self._ways(credentials):
                if self._opens(closed, way.headers(credentials)):
                    definitions["LOGIN"] = "LOGIN = {}  # kept between tests, since checking a password is slow"
                    definitions["log_in"] = function("log_in", ["client", "username", "password"], way.lines)
                    self.findings.login = f"{'a new account' if again else 'LOOPD_USERNAME'}, with {way.about}"
                    if again:
                        self._draft_wrong_password(way, again)
                    logs_in = f"    LOGIN.update(log_in(loopd_http, {source}))"
                    return ["if not LOGIN:", logs_in, "loopd_http.headers.update(LOGIN)"]
        return []

    def _accounts(
        self, variables: Mapping[str, str]
    ) -> Iterator[tuple[Credentials, str, Callable[[], Credentials] | None]]:
        """Give credentials, the source of a draft's own, and for those that came from signing up a way to get more."""
        if "LOOPD_USERNAME" in variables and "LOOPD_PASSWORD" in variables:
            given = (variables["LOOPD_USERNAME"], variables["LOOPD_PASSWORD"])
            yield given, 'os.environ["LOOPD_USERNAME"], os.environ["LOOPD_PASSWORD"]', None
        for operation in filter(self.caller.may_call, self.findings.operations):
            is_named = _SIGNS_UP.search(snake_case(operation.path[-30:])) and "{" not in operation.path
            if operation.method == "POST" and is_named and _takes_password(operation):
                yield from self._signed_up(operation)

    def _signed_up(self, operation: Operation) -> Iterator[tuple[Credentials, str, Callable[[], Credentials]]]:
        def attempt(plan: CallPlan, variant: int) -> SentPlan:
            sent = made(plan.fields, variant, {})
            body = {plan.wrapper: sent} if plan.wrapper else sent
            # A service may refuse to sign up a caller who is logged in.
            return SentPlan(
                {}, sent, self.caller.send(plan.operation, operation.path, body=body, headers=self.caller.headers)
            )

        for start in _sign_up_plans(operation):
            if not isinstance(learned := learn(start, self.maker, attempt, "user", variants=1), Answer):
                break
        else:
            self.findings.add_obstacle(operation, f"Signing up was refused: {learned}")
            return
        plan, (done,) = learned
        secret = next((name for name in done.sent if PASSWORD.search(name.lower())), "")
        for user in (name for name in done.sent if secret and _USER.search(snake_case(name))):

            def again(user: str = user) -> Credentials:
                sent = attempt(plan, 0).sent
                return sent[user], sent[secret]

            lines = [
                f"body = {written(plan.fields, variant=0)}",
                f"reply = {plan.call_source('body', client='client')}",
                f"assert reply.status_code == {done.response.status}, reply.text",
                f"return body[{literal(user)}], body[{literal(secret)}]",
            ]
            self.findings.definitions["sign_up"] = function("sign_up", ["client"], lines)
            self.used.append(operation)
            yield (done.sent[user], done.sent[secret]), "*sign_up(loopd_http)", again

    def _ways(self, credentials: Credentials) -> Iterator[LoginWay]:
        for plan in (plan for operation in self.used if self._is_login(operation) for plan in _login_plans(operation)):
            if (response := self._send(plan, credentials)).ok or response.status in (302, 303):
                yield from self._ways_after(plan, response)
        lines = [
            'pair = base64.b64encode(f"{username}:{password}".encode()).decode()',
            'return {"Authorization": "Basic " + pair}',
        ]
        yield LoginWay("basic authentication", _basic, lines)

    def _send(self, plan: CallPlan, credentials: Credentials) -> Answer:
        values = dict(zip(("username", "password"), credentials, strict=True))
        fields = {name: values[each] if isinstance(each, Source) else each for name, each in plan.fields.items()}
        body = {plan.wrapper: fields} if plan.wrapper else fields
        return self.caller.send(
            plan.operation, plan.operation.path, body=body, headers=self.caller.headers, is_secret=True
        )

    def _ways_after(self, plan: CallPlan, response: Answer) -> Iterator[LoginWay]:
        lines = [f"body = {literal(plan.fields)}", f"reply = {plan.call_source('body', client='client')}"]
        route = f"POST {quoted_path(plan.operation.path)}"
        for path, value in leaves(response.json):
            keys = [key for key in path if isinstance(key, str)]
            is_token = isinstance(value, str) and len(keys) == len(path) and (not keys or _TOKEN.search(keys[-1]))
            for name, prefix in self._carriers() if is_token else ():

                def headers(
                    given: Credentials, name: str = name, prefix: str = prefix, keys: list[str] = keys
                ) -> dict[str, str] | None:
                    token = at(self._send(plan, given).json, keys)
                    return {name: prefix + token} if isinstance(token, str) else None

                token = f"token = expect(reply, {response.status}){subscripts(keys)}"
                yield LoginWay(
                    f"a token from {route}",
                    headers,
                    [*lines, token, f"return {{{literal(name)}: {_after(prefix)}token}}"],
                    plan,
                )
        if _cookies(response):
            lines += [
                f"assert reply.status_code == {response.status}, reply.text",
                'cookies = [each.split(";")[0] for each in reply.headers.get_all("Set-Cookie")]',
                'return {"Cookie": "; ".join(cookies)}',
            ]
            yield LoginWay(f"a cookie from {route}", lambda given: _cookies(self._send(plan, given)), lines, plan)

    def _draft_wrong_password(self, way: LoginWay, again: Callable[[], Credentials]) -> None:
        self.new_user = lambda: way.headers(again())
        wrong = (again()[0], "Not-the-1-chosen")
        lines = ["username, password = sign_up(loopd_http)"]
        if way.plan:
            operation, status = way.plan.operation, self._send(way.plan, wrong).status
            fields = {
                name: wrong[1] if PASSWORD.search(name.lower()) else each for name, each in way.plan.fields.items()
            }
            lines += ["assert log_in(loopd_http, username, password)", f"body = {literal(fields)}"]
            lines += [f"reply = {way.plan.call_source('body', client='loopd_http')}"]
        else:
            operation, status = self._probe, self._status(self._probe, {**self.caller.headers, **_basic(wrong)})
            lines = ["username, _ = sign_up(loopd_http)", f"login = log_in(loopd_http, username, {literal(wrong[1])})"]
            lines += [
                f"reply = loopd_http.{operation.method.lower()}({path_source(_nowhere(operation), {})}, headers=login)"
            ]
        if 400 <= status < 500:
            checks = [operation, *(each for each in self.used if str(each) in self.caller.samples)]
            lines.append(f"assert reply.status_code == {status}")
            self.findings.add_test("login", "a_wrong_password_is_refused", lines, checks, "refusals")
        elif 200 <= status < 300 and not way.plan:
            self.findings.add_problem(operation, "It lets a caller in with a wrong password.")

    def _draft_refusals(self) -> None:
        for method in ("GET", "POST", "PUT", "PATCH", "DELETE"):
            refused = [(each, status) for each, status in self.refused.values() if each.method == method]
            paths = [quoted_path(_nowhere(each)) for each, _ in refused]
            body = "" if method in ("GET", "DELETE") else ", json={}"
            lines = [f"assert loopd_http.{method.lower()}(path{body}).status_code in (401, 403)"]
            if refused:
                name, each = (
                    f"a_{method.lower()}_with_no_login_is_refused",
                    f'@pytest.mark.parametrize("path", {literal(paths)})',
                )
                self.findings.add_test("login", name, lines, [], "refusals", each)


def _nowhere(operation: Operation) -> str:
    """Give a path of the operation, with ids that nothing has."""
    uuids = {each.name for each in operation.parameters if each.schema.format.startswith("uuid")}
    return re.sub(r"\{([^{}/]*)\}", lambda name: _NO_SUCH_ID[name[1] in uuids], operation.path)


def _body_fields(operation: Operation) -> tuple[str, Mapping[str, Schema]]:
    """Give the key that wraps the password, if any, and the fields beside it."""
    outer = operation.body.properties if operation.body else {}
    holders = [("", outer), *((name, each.properties) for name, each in outer.items())]
    return next((each for each in holders if any(PASSWORD.search(name.lower()) for name in each[1])), ("", {}))


def _takes_password(operation: Operation) -> bool:
    is_undescribed = not (operation.body and operation.body.properties) and operation.summary != GUESSED
    return is_undescribed or bool(_body_fields(operation)[1])


def _sign_up_plans(operation: Operation) -> Iterator[CallPlan]:
    """Give the operation as it is described, or if that names no user, with each usual set of names added."""
    wrapper, fields = _body_fields(operation)
    if any(_USER.search(snake_case(name)) for name in fields):
        yield CallPlan(operation)
        return
    for names in (("username", "email", "name"), ("id",)) if not fields else (("id",), ("username",), ("email",)):
        inner: dict[str, Any] = {"properties": dict.fromkeys([*names, *(fields or ["password"])], _TEXT)}
        inner["required"] = list(inner["properties"])
        yield CallPlan(replace(operation, body=Schema({"properties": {wrapper: inner}} if wrapper else inner)))


def _login_plans(operation: Operation) -> Iterator[CallPlan]:
    wrapper, described = _body_fields(operation)
    users = [name for name in described if _USER.search(snake_case(name))] or ["username", "email"]
    secret = next((name for name in described if PASSWORD.search(name.lower())), "password")
    grant = {"grant_type": "password"} if "grant_type" in described else {}
    for media_type in [operation.media_type] if described else ["application/json", FORM]:
        for user in users:
            fields = {**grant, user: Source("username"), secret: Source("password")}
            yield CallPlan(replace(operation, media_type=media_type), fields=fields, wrapper=wrapper)


def _basic(credentials: Credentials) -> dict[str, str]:
    return {"Authorization": "Basic " + base64.b64encode(":".join(credentials).encode()).decode()}


def _cookies(response: Answer) -> dict[str, str] | None:
    cookies = [value.split(";")[0] for name, value in response.headers if name == "set-cookie"]
    return {"Cookie": "; ".join(cookies)} if cookies else None


def _after(prefix: str) -> str:
    return f"{literal(prefix)} + " if prefix else ""
