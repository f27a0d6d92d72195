"""Decide which requests drafting may send to a target that is not disposable. Even a GET can charge a card."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from urllib.parse import parse_qsl, unquote

from loopd.drafts.openapi import METHODS, Api, Operation
from loopd.drafts.source import snake_case
from loopd.errors import UserError

Query = Mapping[str, Sequence[str]]

# Frameworks document every route by themselves, so a document alone does not vouch for a GET that is named as an order.
_ORDER = re.compile(
    r"(?:^|_)(?:log_?out|sign_?out|shut_?down|restart|reboot|stop|kill|quit|exit|flush|reset|purge|wipe|clear|drop"
    r"|delete|remove|destroy|revoke|unsubscribe|forgot|send|crash|heapdump)(?:_|$)"
)


@dataclass(frozen=True)
class DraftRequest:
    """This is a method, a path and a query, as the user or the user's suite wrote them."""

    method: str
    path: str
    query: Query = field(default_factory=dict)

    @classmethod
    def of(cls, method: str, target: str) -> "DraftRequest":
        path, _, text = target.partition("?")
        query: dict[str, list[str]] = {}
        for name, value in parse_qsl(text, keep_blank_values=True):
            query.setdefault(name, []).append(value)
        return cls(method, path, query)

    @property
    def operation(self) -> Operation:
        return Operation(self.method, self.path)


@dataclass(frozen=True)
class Consent:
    """What is not named here is not sent."""

    given: Sequence[DraftRequest] = ()  # by --route, with any query
    documented: Sequence[Operation] = ()
    exact: Sequence[DraftRequest] = ()  # target.ready and the suite's GETs, with no other query

    def covers_route(self, method: str, path: str) -> bool:
        """Tell whether a path, or a template of paths, may be called with any query."""
        if any(_fits(each.operation, method, path) for each in self.given):
            return True
        found = self._document.match(method, path) if method == "GET" else None
        is_documented = found is not None and _fits(found, method, path)
        return is_documented and not any(_ORDER.search(snake_case(s)) for s in path.split("/") if "{" not in s)

    @cached_property
    def _document(self) -> Api:
        return Api("", tuple(self.documented))

    def covers(self, request: DraftRequest) -> bool:
        return self.covers_route(request.method, request.path) or request in self.exact


def given_route(text: str) -> DraftRequest:
    """Read the value of --route."""
    found = re.fullmatch(r"\s*(?:([A-Za-z]+)\s+)?(/(?!/)[^\s#]*)\s*", text)
    if not found or (method := (found[1] or "GET").upper()) not in METHODS:
        remedy = f'Give a path, after one of {", ".join(METHODS)}, as in --route "GET /orders/{{id}}".'
        raise UserError(f"--route {text!r} is not a route.", remedy)
    return DraftRequest.of(method, found[2])


def _fits(operation: Operation, method: str, path: str) -> bool:
    """Tell whether a path is one of this operation's. A value such as `..` would lead to another route."""
    arguments = operation.arguments(path) if operation.method == method and "?" not in path else None
    return arguments is not None and {".", ".."}.isdisjoint(map(unquote, arguments.values()))
