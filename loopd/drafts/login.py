"""Log in as a user and as an administrator, and draft tests that callers who may not come in are refused."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from loopd.drafts import login_ways
from loopd.drafts.call_plans import CallPlan, SentPlan, learn
from loopd.drafts.caller import NOT_SENT, REFUSALS, Answer, Caller, Identity, LoginHeaders, nowhere
from loopd.drafts.consent import DraftRequest
from loopd.drafts.findings import Findings
from loopd.drafts.inputs import PASSWORD, InputMaker, made, written
from loopd.drafts.login_ways import CSRF, USER, Credentials, LoginTry, LoginWay, body_fields
from loopd.drafts.openapi import GUESSED, METHODS, Operation, Schema, SecurityScheme
from loopd.drafts.source import function, literal, quoted_path, snake_case

ADVICE = "Set LOOPD_USERNAME and LOOPD_PASSWORD, or LOOPD_TOKEN, or target.login_command."
NAME_THE_ROUTE = 'A password is posted only to a route that you name, as in --route "POST /login".'
NAME_THE_PAGE = 'If it is a form, name its page too, as in --route "GET /login".'
MAX_PROBES = 8
WRONG_PASSWORD = "Not-the-1-chosen"
_LOGS_IN = re.compile(r"(?:log_?in|sign_?in|tokens?|sessions?|auth|authenticate|jwt|jwt_create)$")
_SIGNS_UP = re.compile(r"(?:register|registration|sign_?up|users?|accounts?)$")
_CREDENTIAL = re.compile(r"LOOPD_(?:ADMIN_)?(?:TOKEN|USERNAME|PASSWORD)")
_TEXT = {"type": "string"}


@dataclass(frozen=True)
class OwnLogin:
    """The user's own way to log in: a command or a fixture."""

    about: str
    headers: Callable[[], LoginHeaders]
    lines: Sequence[str]  # of the fixture `api`, which may use `visitor`
    fixture: str = ""  # the user's, which those lines use too


class Login:
    def __init__(
        self, caller: Caller, findings: Findings, maker: InputMaker, schemes: Sequence[SecurityScheme]
    ) -> None:
        self.caller, self.findings, self.maker, self.schemes = caller, findings, maker, schemes
        self.used: set[str] = set()  # the routes that logging in covers
        self.refused: dict[str, tuple[Operation, int]] = {}
        self.username = ""
        self.new_user: Callable[[], Identity] | None = None  # signs up again
        self._way: LoginWay | None = None
        self._logins: list[Operation] = []
        self._pages: dict[str, LoginWay] = {}  # by the path of each page that has a login form
        self._csrf_page = ""
        self._open: dict[str, bytes] = {}  # what routes answer to anyone
        self._wrappers = ["", "user"]
        self._failures: list[tuple[int, str]] = []  # each with its rank: the lowest says most
        self._visitor = "visitor" if caller.headers else "stranger"

    def establish(self, variables: Mapping[str, str], own: OwnLogin | None = None) -> None:
        """Log the caller in if any route needs that, and define the fixtures that give the drafts their clients."""
        caller, findings = self.caller, self.findings
        findings.credentials = sorted(filter(_CREDENTIAL.fullmatch, variables))
        findings.add_fixture("stranger", ["return loopd_http.session()"])
        if caller.headers:
            findings.add_fixture("visitor", ['return loopd_http.session(json.loads(os.environ["LOOPD_HEADERS"]))'])
        findings.add_fixture("api", [f"return {self._visitor}.session()"])
        probes = self._call_anonymously()
        closed = [each for each in probes if caller.is_refusal(self._ask(each, caller.headers))]
        if caller.headers and len(closed) < len(probes):
            findings.login = "target.headers"
        if own:
            self._with_own(own, closed)
        elif closed or self._logins or self._pages:
            findings.login = self._as_user(closed, variables) or findings.login
        if (closed or self._failures) and not findings.login:
            findings.login_problem = self._why_not(variables)
        self._draft_refusals("with_no_login", "stranger", self.refused.values())
        self._as_admin(variables)

    def _call_anonymously(self) -> list[Operation]:
        """Find the ways in and the routes that are closed, and give some of those to try a login on."""
        caller = self.caller
        operations = [op for op in self.findings.operations if caller.may_send(DraftRequest(op.method, op.path))]
        self._logins = [each for each in operations if self._is_login(each)]
        for each in sorted(operations, key=lambda each: each.method != "GET"):
            may_probe = (each.protected or self._logins or self.refused) and each not in self._logins
            if each.method != "GET" and not (
                may_probe and (each.method == "POST" or each.path.rstrip("/")[-1:] == "}")
            ):
                continue
            reply = self._ask(each, {})
            if 300 <= reply.status < 400 and (page := caller.redirect(reply)) and page not in self._pages:
                self._look_for_form(page, caller.get(page))
            elif each.method == "GET" and "{" not in each.path and reply.ok:
                self._look_for_form(each.path, reply)
                self._open |= {each.path: reply.body} if reply.json is not None else {}
            if caller.is_refusal(reply):
                self.refused[str(each)] = (each, reply.status)
            elif each.protected and reply.ok and self._ask(each, {}).ok:
                self.findings.add_problem(
                    each, f"The document asks for a login, but it answers {reply.status} without one."
                )
        refused = (each for each, _ in self.refused.values())
        return sorted(refused, key=lambda each: (each.method != "GET", "{" in each.path))[:MAX_PROBES]

    def _look_for_form(self, path: str, reply: Answer) -> None:
        if any(name == "set-cookie" and CSRF.search(value.partition("=")[0]) for name, value in reply.headers):
            self._csrf_page = self._csrf_page or path
        if (form := reply.page.login_form) and (action := self.caller.own_path(form.action, path)):
            action = action.partition("?")[0]
            if not _SIGNS_UP.search(snake_case(action[-30:])):
                self._pages[path] = login_ways.form_way(path, action, form)
                self.caller.login_pages.add(path)

    def _is_login(self, operation: Operation) -> bool:
        is_named = any(operation.path == scheme.token_path for scheme in self.schemes)
        return operation.method == "POST" and (is_named or _is_like(_LOGS_IN, operation))

    def _ask(self, operation: Operation, headers: LoginHeaders) -> Answer:
        body: object = None if operation.method in ("GET", "DELETE") else {}
        return self.caller.send(Operation(operation.method, ""), nowhere(operation), body=body, headers=headers)

    def _opened(self, closed: Sequence[Operation], headers: LoginHeaders | None) -> Identity | None:
        """Give an identity if these headers get past a refusal or, where nothing is closed, change a reply."""
        if not headers:
            return None
        sent = {**self.caller.headers, **headers}
        for probe in closed:
            reply = self._ask(probe, sent)
            needs_more = probe.method != "GET" or "{" in probe.path or any(each.required for each in probe.parameters)
            if reply.ok or (needs_more and reply.status in (400, 404, 422)):
                return Identity(headers, (probe.method, quoted_path(nowhere(probe))))
        for path, body in [] if closed else list(self._open.items())[:MAX_PROBES]:
            route = Operation("GET", path)
            if (reply := self._ask(route, sent)).ok and reply.body != body == self._ask(route, {}).body:
                return Identity(headers)
        return None

    def _with_own(self, own: OwnLogin, closed: Sequence[Operation]) -> None:
        headers = own.headers()
        if not (identity := self._opened(closed, headers) if closed else Identity(headers)):
            got = self._ask(closed[0], {**self.caller.headers, **headers})
            self._failures.append(
                (0, f"Sent {closed[0]} with {', '.join(headers)} from {own.about}. It answers {got}.")
            )
            return
        self.caller.user, self.findings.login = replace(identity, renew=own.headers), own.about
        self.findings.fixtures.update({own.fixture: 0} if own.fixture else {})
        self.findings.add_fixture("api", [line.replace("visitor.", f"{self._visitor}.") for line in own.lines])

    def _as_user(self, closed: Sequence[Operation], variables: Mapping[str, str]) -> str:
        """Log in as an ordinary user if there is one, and say how."""
        found = self._as_given("LOOPD_", "api", closed, variables)
        if not found:
            why = self._failures[0][1] if self._failures else ""
            found = next(filter(None, (self._as_new(each, closed) for each in self._sign_ups())), None)
            self.findings.login_problem = f"The given login failed. {why}" if found and why else ""
        found = found or self._as_given("LOOPD_ADMIN_", "api", closed, variables)
        self.caller.user, about = found or (Identity(), "")
        return about

    def _as_admin(self, variables: Mapping[str, str]) -> None:
        """Log in for the routes that refuse the user too."""
        if not any(name.startswith("LOOPD_ADMIN_") for name in variables) or "LOOPD_ADMIN_" in self.findings.login:
            return
        caller, user = self.caller, self.findings.login
        replies = [
            (each, caller.send(Operation(each.method, ""), nowhere(each), body=None if each.method == "GET" else {}))
            for each, _ in (self.refused.values() if user else ())
        ]
        theirs = [(each, reply.status) for each, reply in replies if caller.is_refusal(reply)]
        self._failures = []
        # A route that checks its body first refuses the user only later, so any closed one will do to try the login.
        closed = [each for each, _ in theirs] or [each for each, _ in replies]
        if found := closed and self._as_given("LOOPD_ADMIN_", "admin", closed[:MAX_PROBES], variables):
            caller.admin, self.findings.login = found[0], f"{user}, and by {found[1]}"
            caller.admin_routes.update(str(each) for each, _ in theirs)
            self._draft_refusals("by_an_ordinary_user", "api", theirs)
        elif self._failures:
            self.findings.login_problem = f"The administrator could not log in. {min(self._failures)[1]}"

    def _as_given(
        self, prefix: str, fixture: str, closed: Sequence[Operation], variables: Mapping[str, str]
    ) -> tuple[Identity, str] | None:
        """Log in with the token, or else the name and password, in the variables that start with `prefix`."""
        token, username, password = (f"{prefix}{each}" for each in ("TOKEN", "USERNAME", "PASSWORD"))
        for name, headers in login_ways.carrying("token", self.schemes) if token in variables else ():
            if identity := self._opened(closed, eval(headers, {"token": variables[token]})):
                lines = [f'token = os.environ["{token}"]', f"return {self._visitor}.session({headers})"]
                self.findings.add_fixture(fixture, lines)
                return identity, f"{token}, in the header {name}"
        if token in variables and closed:
            got = self._ask(closed[0], {**self.caller.headers, "Authorization": f"Bearer {variables[token]}"})
            self._failures.append((1, f"Sent {closed[0]} with {token} in each usual header. It answers {got}."))
        if not (username in variables and password in variables):
            return None
        if not (identity := self._with_password((variables[username], variables[password]), closed)):
            return None
        assert self._way
        account = f'os.environ["{username}"], os.environ["{password}"]'
        self._define(fixture, account)
        if fixture == "api":
            self.username = variables[username]
            lines = [f"expect_status(send_login({self._visitor}, {account}), {self._way.status})"]
            self.findings.add_test("login", "the_user_can_log_in", lines, [self._way.operation], "status")
        return identity, f"{username}, with {self._way.about}"

    def _define(self, fixture: str, account: str) -> None:
        statuses = sorted({*REFUSALS, *(status for _, status in self.refused.values())})
        options = [f"log_in=lambda: log_in({self._visitor}, {account})", f'shared_as="{fixture}"']
        options += [f"refusals={literal(statuses)}"] if len(statuses) > len(REFUSALS) else []
        self.findings.add_fixture(fixture, [f"return {self._visitor}.session({', '.join(options)})"])

    def _with_password(self, credentials: Credentials, closed: Sequence[Operation]) -> Identity | None:
        for request in [self._way] if self._way else self._ways(closed):
            tried = LoginTry(self.caller, request, credentials)
            reply = tried.answer
            if reply is NOT_SENT:
                continue
            is_taken = reply.ok or reply.status in (302, 303)
            ways = list(login_ways.ways_after(request, reply, self.schemes)) if is_taken else []
            found = next(((w, i) for w in ways if (i := self._opened(closed, tried.headers(w.headers)))), None)
            if not found and ways and not closed and reply.json:  # the login works, and nothing yet needs it
                found = replace(ways[0], about=request.about, headers="{}"), Identity()
            if found:
                way, identity = found
                self._way = self._way or way
                self.used |= set() if request.headers else {str(way.operation)}
                self.findings.definitions.update(self._way.definitions)
                return replace(identity, renew=lambda: self._headers(credentials))
            if not request.is_basic or reply.header("www-authenticate").lower().startswith("basic"):
                after = f" Nothing in that reply opens {closed[0]}." if is_taken and closed else ""
                rank = 0 if is_taken else 1 if reply.status in REFUSALS else 2
                self._failures.append((rank, f"{tried}{after}"))
        self._failures.sort(key=lambda each: each[0])
        return None

    def _headers(self, credentials: Credentials) -> LoginHeaders | None:
        assert self._way
        return LoginTry(self.caller, self._way, credentials).headers(self._way.headers)

    def _ways(self, closed: Sequence[Operation]) -> Iterator[LoginWay]:
        forms = {str(way.operation) for way in self._pages.values()}
        for operation in (each for each in self._logins if str(each) not in forms):
            yield from login_ways.posted_ways(operation, list(dict.fromkeys(self._wrappers)), self._csrf_page)
        yield from self._pages.values()
        readable = [each for each, _ in self.refused.values() if each.method == "GET" and _is_like(_LOGS_IN, each)]
        bodiless = (each for each in (*self._logins, *readable) if str(each) not in forms and not body_fields(each)[1])
        yield from map(login_ways.exchange_way, bodiless)
        yield from (login_ways.basic_way(each) for each in closed[:3] if each.method == "GET")

    def _sign_ups(self) -> Iterator[Operation]:
        for operation in filter(self.caller.may_call, self.findings.operations):
            if operation.method == "POST" and _is_like(_SIGNS_UP, operation) and str(operation) not in self.refused:
                yield operation

    def _as_new(self, operation: Operation, closed: Sequence[Operation]) -> tuple[Identity, str] | None:
        def attempt(plan: CallPlan, variant: int) -> SentPlan:
            sent = made(plan.fields, variant, {})
            # A service may refuse to sign up a caller who is logged in.
            return SentPlan({}, sent, plan.send(self.caller, {}, sent, self.caller.headers))

        refusals: list[Answer] = []
        for start in _sign_up_plans(operation, self.caller.asks_fields):
            learned = learn(start, self.maker, attempt, "user", variants=1)
            if isinstance(learned, Answer):
                refusals.append(learned)
            elif secret := next((name for name in learned[0].fields if PASSWORD.search(name.lower())), ""):
                break
        else:
            if refusals:
                self._failures.append((3, f"Sent {operation} to sign up. It answers {refusals[0]}."))
            return None
        plan, (done,) = learned
        self._wrappers.insert(0, plan.wrapper)
        for user in (name for name in done.sent if USER.search(snake_case(name))):
            if identity := self._with_password((done.sent[user], done.sent[secret]), closed):
                break
        else:
            return None

        def sign_up() -> Credentials:
            sent = attempt(plan, 0).sent
            return sent[user], sent[secret]

        lines = [
            f"body = {written(plan.fields, variant=0)}",
            f"expect_status({plan.call_source('body', client='client')}, {done.response.status})",
            f"return body[{literal(user)}], body[{literal(secret)}]",
        ]
        self.findings.definitions["sign_up"] = function("sign_up", ["client"], lines)
        self._define("api", f"*own_account({self._visitor})")
        # It is never logged in again, so that a test can see its login end.
        visitor = self._visitor
        self.findings.add_fixture("newcomer", [f"return {visitor}.session(log_in({visitor}, *sign_up({visitor})))"])
        self.username, self.new_user = done.sent[user], lambda: Identity(self._headers(sign_up()) or {})
        assert self._way
        self._draft_wrong_password(self._way, operation, sign_up()[0])
        return identity, f"a new account, with {self._way.about}"

    def _draft_wrong_password(self, way: LoginWay, sign_up: Operation, username: str) -> None:
        tried = LoginTry(self.caller, way, (username, WRONG_PASSWORD))
        status, client = tried.answer.status, self._visitor
        lines = [f"username, password = sign_up({client})"]
        lines.append(f"expect_status(send_login({client}, username, password), {way.status})")
        if status == way.status or not 0 < status < 500:
            self.findings.add_test("login", "a_new_user_can_log_in", lines, [way.operation, sign_up], "status")
        else:
            lines.append(f"expect_status(send_login({client}, username, {literal(WRONG_PASSWORD)}), {status})")
            self.findings.add_test("login", "a_wrong_password_is_refused", lines, [way.operation, sign_up], "refusals")
        if (
            status == way.status
            and self.refused
            and self._opened([op for op, _ in self.refused.values()][:1], tried.headers(way.headers))
        ):
            self.findings.add_problem(way.operation, "It lets a caller in with a wrong password.")

    def _draft_refusals(self, who: str, client: str, refusals: Iterable[tuple[Operation, int]]) -> None:
        listed = list(refusals)
        for method in METHODS:
            if refused := [(each, status) for each, status in listed if each.method == method]:
                paths = literal([quoted_path(nowhere(each)) for each, _ in refused])
                statuses = literal(tuple(sorted({*REFUSALS, *(status for _, status in refused)})))
                body = "" if method in ("GET", "DELETE") else ", json={}"
                lines = [f"assert {client}.{method.lower()}(path{body}).status_code in {statuses}"]
                name, each_path = f"a_{method.lower()}_{who}_is_refused", f'@pytest.mark.parametrize("path", {paths})'
                self.findings.add_test("login", name, lines, [], "refusals", each_path)

    def _why_not(self, variables: Mapping[str, str]) -> str:
        has_password = "LOOPD_USERNAME" in variables and "LOOPD_PASSWORD" in variables
        tried = min(self._failures, key=lambda each: each[0])[1] if self._failures else ""
        if has_password and not tried and self.caller.consent:
            return f"{NAME_THE_ROUTE} {NAME_THE_PAGE}"
        if has_password or "LOOPD_TOKEN" in variables:
            other = "Set target.login_command or target.login_fixture if the service logs in some other way."
            return f"{tried or 'No route or form for a login was found.'} {other}"
        return f"{tried} {ADVICE}".strip()


def _is_like(name: re.Pattern[str], operation: Operation) -> bool:
    """Tell whether an operation has such a name, and may take a password."""
    is_undescribed = not (operation.body and operation.body.properties) and operation.summary != GUESSED
    is_named = name.search(snake_case(operation.path[-30:])) and "{" not in operation.path
    return bool(is_named and (is_undescribed or body_fields(operation)[1]))


def _sign_up_plans(operation: Operation, asks_fields: bool) -> Iterator[CallPlan]:
    """Give the operation as it is described, or if that names no user, with each usual set of names added."""
    wrapper, fields = body_fields(operation)
    is_whole = any(USER.search(snake_case(name)) for name in fields)
    if is_whole or (asks_fields and not operation.body):
        yield CallPlan(operation)
    usual = (("id",), ("username",), ("email",)) if fields else (("username", "email", "name"), ("id",))
    for names in () if is_whole else usual:
        for key in [wrapper] if fields else ["", "user"]:
            inner: dict[str, Any] = {"properties": dict.fromkeys([*names, *(fields or ["password"])], _TEXT)}
            inner["required"] = list(inner["properties"])
            body = Schema({"properties": {key: inner}} if key else inner)
            yield CallPlan(replace(operation, summary=GUESSED, body=body))
