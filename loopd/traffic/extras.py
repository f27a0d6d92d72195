"""Turn the requests that someone asked for into steps, each with one of the suite's logins."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property

from loopd.extra_requests import ANONYMOUS, REFERENCE, ExtraRequest
from loopd.traffic.access import credentials
from loopd.traffic.calls import Headers, HttpRequest, header
from loopd.traffic.changed_code import ChangedCode
from loopd.traffic.references import names_in
from loopd.traffic.replay import NO_CALL, Script, Step
from loopd.traffic.slots import FIXED_HEADERS, parsed_json, slots, with_added

SECONDS = 10.0
CHANGED_ROUTE = "a route whose handler changed"

Login = frozenset[tuple[str, str, str]]  # each credential's place, name and value


class Extras:
    """A login is the credentials that some of the suite's calls share. Logins are numbered from 1."""

    def __init__(self, script: Script, headers: Mapping[str, str]) -> None:
        """Take the suite's recording, and the headers that the config gives for loopd's own requests."""
        self._script = script
        self._headers = tuple((name.lower(), value) for name, value in headers.items())
        self._named: dict[str, Step] = {}
        self._writer: Login = frozenset()
        self.steps: list[Step] = []

    def add(self, requests: Iterable[ExtraRequest], source: str) -> list[Step]:
        first = len(self.steps)
        for asked in requests:
            bare = HttpRequest(asked.method, asked.path, with_content_type(asked), asked.body.encode(errors="replace"))
            route = self._script.routes.of(replace(bare, path=REFERENCE.sub("1", asked.path)))
            login = self._login_for(asked, route)
            request = bare if asked.login == ANONYMOUS else self._logged_in(bare, login)
            sources = {name: self._named[name] for name in sorted(names_in(bare)) if name in self._named}
            step = Step(request, NO_CALL, route, "extra", seconds=SECONDS, source=source, refers_to=sources)
            self.steps.append(step)
            self._named |= dict.fromkeys(filter(None, (str(len(self.steps)), asked.name)), step)
            if step.writes and login:
                self._writer = login
        return self.steps[first:]

    def add_changed_routes(self, code: ChangedCode) -> list[Step]:
        """Read the routes that are declared near the change, where no suite calls any."""
        return self.add((ExtraRequest("GET", re.sub(r"\{\w*\}", "1", path)) for path in code.routes), CHANGED_ROUTE)

    def number_of(self, request: HttpRequest) -> int:
        """Give the number of a request's login, or 0 if it has none of the suite's."""
        return self._numbers.get(_login_of(request), 0)

    @cached_property
    def _accepted(self) -> dict[Login, list[Step]]:
        """Give each login's calls that succeeded, unless the service turned it away at the last."""
        calls, is_ended = defaultdict(list), {}
        for step, sample in zip(self._script.steps, self._script.recorded, strict=True):
            login = _login_of(step.request)
            is_ended[login] = sample.status == 401
            if (sample.status or 500) < 400:
                calls[login].append(step)
        return {login: steps for login, steps in calls.items() if not (login and is_ended[login])}

    @cached_property
    def _numbers(self) -> dict[Login, int]:
        return {login: number for number, login in enumerate(filter(None, self._accepted), 1)}

    @cached_property
    def _best(self) -> dict[str, Login]:
        """Choose, for each route and for "" any other, the login with which the most routes answered."""
        routes = {login: {step.route for step in self._accepted[login]} for login in self._numbers}
        widest_last = sorted(routes, key=lambda login: len(routes[login]))
        return {route: login for login in widest_last for route in ("", *routes[login])}

    def _login_for(self, asked: ExtraRequest, route: str) -> Login:
        if asked.login == ANONYMOUS:
            return frozenset()
        if asked.login and 0 < int(asked.login) <= len(self._numbers):
            return list(self._numbers)[int(asked.login) - 1]
        # Whoever wrote last goes on, so that a sequence reads what it has made.
        return self._writer or self._best.get(route) or self._best.get("", frozenset())

    def _logged_in(self, request: HttpRequest, login: Login) -> HttpRequest:
        own = {(slot.place, slot.name) for slot in slots(request)}
        headers = (*self._headers, *self._usual_headers.get(login, ()))
        values = {("header", name): value for name, value in headers} | {(place, name): v for place, name, v in login}
        for (place, name), value in sorted(values.items()):
            if (place, name) not in own:
                request = with_added(request, "header" if place == "header" else "query", name, value)
        return request

    @cached_property
    def _usual_headers(self) -> dict[Login, Headers]:
        """Find what goes with each login: the headers that most calls have, and that it always has the same."""
        steps = [step for each in self._accepted.values() for step in each]
        counts = Counter(name for step in steps for name, _ in step.request.headers)
        usual = {name for name, times in counts.items() if 2 * times > len(steps) and not name.startswith("content-")}
        return {
            login: tuple(
                each
                for each in set.intersection(*(set(step.request.headers) for step in own))
                if each[0] in usual - FIXED_HEADERS
            )
            for login, own in self._accepted.items()
        }


def _login_of(request: HttpRequest) -> Login:
    found = credentials(replace(request, body=b""))
    return frozenset((slot.place, slot.name, slot.value) for slot in found)


def with_content_type(asked: ExtraRequest) -> Headers:
    if not asked.body or header(asked.headers, "content-type"):
        return asked.headers
    if parsed_json(REFERENCE.sub("1", asked.body).encode(errors="replace")) is not None:
        kind = "application/json"
    elif re.fullmatch(r"[^\s=&<{]+=\S*", asked.body):
        kind = "application/x-www-form-urlencoded"
    else:
        kind = "application/xml" if asked.body.startswith("<") else "text/plain"
    return *asked.headers, ("content-type", kind)
