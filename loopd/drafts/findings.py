"""The result of exploring a service: drafts, their shared definitions, and why some routes have no draft."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from loopd.drafts.maps import FieldNames
from loopd.drafts.openapi import GUESSED, Operation
from loopd.drafts.shapes import breaches, shape_source
from loopd.drafts.source import Draft, function, names_in, renamed, snake_case
from loopd.traffic.calls import Call


@dataclass
class Findings:
    document: str = ""  # where the OpenAPI document is
    login: str = ""  # how drafts log in, in words
    login_problem: str = ""  # why a login failed
    credentials: list[str] = field(default_factory=list)  # the names of the variables in which the user gave any
    framework: str = ""  # whose table of routes was read; without one, the service may have any number more
    operations: list[Operation] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)  # a real success of each operation, unredacted
    drafts: list[Draft] = field(default_factory=list)
    definitions: dict[str, str] = field(default_factory=dict)  # by name; a file gets those that it uses
    problems: list[tuple[str, str]] = field(default_factory=list)  # a route, and what it gets wrong
    obstacles: dict[str, str] = field(default_factory=dict)  # by route: why it could not be drafted
    avoided: dict[str, str] = field(default_factory=dict)  # those of them that must not be called again
    empty_lists: list[str] = field(default_factory=list)  # routes whose rows were never seen
    names: FieldNames = field(default_factory=FieldNames)
    admin_routes: set[str] = field(default_factory=set)  # those that drafts call as the administrator
    fixtures: dict[str, int] = field(
        default_factory=lambda: {"api": 0, "loopd_http": 1, "loopd_cleanup": 2}
    )  # in order
    _test_names: set[str] = field(default_factory=set)
    _shapes: dict[str, str] = field(default_factory=dict)  # the name of each, by its source

    def add_test(
        self,
        topic: str,
        name: str,
        lines: Sequence[str],
        checks: Iterable[Operation],
        fault: str,
        decorator: str = "",
        needs: Sequence[str] = (),
    ) -> None:
        routes = tuple(map(str, checks))
        if routes and f"test_{name}" in self._test_names:
            name += "_at_" + snake_case(routes[-1].partition(" ")[2].replace("{", "by_"))
        names = (f"test_{name}" + (f"_{number}" if number > 1 else "") for number in count(1))
        self._test_names.add(free := next(each for each in names if each not in self._test_names))
        lines = renamed(lines, "api", "admin") if self.admin_routes.intersection(routes) else lines
        parameters = decorator.split('"')[1].split(", ") if decorator else []
        source = function(free, [*self._fixtures_in([*lines, *needs]), *parameters], lines, decorator)
        self.drafts.append(Draft(topic, free, source, routes, fault))

    def add_fixture(self, name: str, lines: Sequence[str]) -> None:
        self.definitions[name] = function(name, self._fixtures_in(lines), lines, "@pytest.fixture")
        self.fixtures.setdefault(name, len(self.fixtures))

    def add_shape(self, name: str, operation: Operation, status: int, replies: Sequence[Any], is_own: bool) -> str:
        """Give an expression for the shape of these replies, and note where they differ from the document."""
        schema = operation.reply_schema(status)
        if wrong := list(dict.fromkeys(each for reply in replies if schema for each in breaches(reply, schema))):
            more = f"; and {len(wrong) - 3} more" if len(wrong) > 3 else ""
            self.add_problem(operation, f"It differs from the document: {'; '.join(wrong[:3])}{more}.")
        source = shape_source(replies, schema, is_own, self.names)
        if len(source) < 40:
            return source
        if source not in self._shapes:
            names = (name + (f"_{number}" if number > 1 else "") for number in count(1))
            self._shapes[source] = free = next(each for each in names if each not in self.definitions)
            self.definitions[free] = f"{free} = {source}"
        return self._shapes[source]

    def add_problem(self, operation: Operation, problem: str) -> None:
        if operation.summary != GUESSED and (str(operation), problem) not in self.problems:
            self.problems.append((str(operation), problem))

    def add_obstacle(self, operation: Operation, why: str) -> None:
        self.obstacles.setdefault(str(operation), why)

    def _fixtures_in(self, lines: Sequence[str]) -> list[str]:
        used = names_in("\n".join(lines))
        return sorted((name for name in used if name in self.fixtures), key=self.fixtures.__getitem__)
