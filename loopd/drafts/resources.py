"""Resources, such as orders: their routes, where replies hold their rows, and how to create one."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

from loopd.drafts.call_plans import CallPlan
from loopd.drafts.caller import Answer, Caller, at
from loopd.drafts.inputs import VARIANTS, Input, field_of, made, written
from loopd.drafts.maps import FieldNames
from loopd.drafts.openapi import Operation
from loopd.drafts.routes import pattern
from loopd.drafts.source import names_in, snake_case, subscripts

Row = dict[str, Any]


@dataclass
class Resource:
    name: str  # both names are free for a draft's variables
    plural: str
    noun: str  # the singular, as the service's fields would spell it
    on_list: dict[str, Operation]  # by method
    on_item: dict[str, Operation]
    arguments: dict[str, Input] = field(default_factory=dict)  # of the list's path
    key: str = ""  # the field that names a row in a path
    create: CallPlan | None = None
    created_at: tuple[str, ...] = ()  # where the row is in the reply to a create
    found_by: str = ""  # if that reply has no row: the field by which the row is found in the list
    rows_at: tuple[str, ...] | None = None  # and the rows in a list; None if there is no list
    is_single: bool = False  # its path gives the one row itself, at `created_at`
    client: str = "api"  # the fixture that calls it

    @property
    def path(self) -> str:
        return next(iter(self.on_list.values())).path

    @property
    def model(self) -> str:
        return next((each.model for each in self.on_list.values() if each.model), "")

    @property
    def listing(self) -> CallPlan:
        return self.whole("GET")

    def whole(self, method: str) -> CallPlan:
        operation = self.on_list[method]
        return CallPlan(operation, dict(zip(parameters_of(operation.path), self.arguments.values(), strict=True)))

    def item(self, method: str) -> CallPlan:
        operation = self.on_item[method]
        inputs = [*self.arguments.values(), field_of(self.name, self.key)]
        arguments = dict(zip(parameters_of(operation.path), inputs, strict=True))
        return CallPlan(operation, arguments, wrapper=self.create.wrapper if self.create else "")

    def call(self, caller: Caller, method: str, things: "RowMaker", row: Row) -> Answer:
        """Read or delete a row."""
        plan = self.item(method)
        return caller.send(plan.operation, plan.path({**things, self.name: row}))

    @property
    def owners(self) -> list[str]:
        """Name the resources in its path."""
        return [name for each in self.arguments.values() for name in names_in(each.source)]

    def references(self, known: Mapping[str, "Resource"]) -> list[str]:
        """Name the resources that its body refers to."""
        return [name for name in names_in(written(self.create.fields)) if name in known] if self.create else []

    def rows_source(self, params: str = "") -> str:
        """Write the expression that lists the rows at the variable `path`."""
        return f"expect(api.get(path{f', params={params}' if params else ''}), 200){subscripts(self.rows_at or ())}"


class RowMaker(dict[str, Row]):
    """This creates a row of a resource when it is first asked for, as a draft's fixture does, and deletes it later."""

    def __init__(self, caller: Caller, resources: Mapping[str, Resource], cleanup: ExitStack, variant: int = 0) -> None:
        self.caller, self.resources, self.cleanup, self.variant = caller, resources, cleanup, variant

    def __missing__(self, name: str) -> Row:
        resource = self.resources[name]
        if resource.create:
            self[name] = self.create(resource, self.variant)
        else:
            response = resource.listing.send(self.caller, self, {})
            rows = (
                [at(response.json, resource.created_at)]
                if resource.is_single
                else at(response.json, resource.rows_at or ())
            )
            self[name] = _usable(next(iter(rows or ()), None), resource, response)
        return self[name]

    def create(self, resource: Resource, variant: int) -> Row:
        assert resource.create
        sent = made(resource.create.fields, variant, self)
        response = resource.create.send(self.caller, self, sent)
        return _usable(self.keep(resource, self.created(resource, sent, response)), resource, response)

    def created(self, resource: Resource, sent: Row, response: Answer) -> Any:
        """Give the row that a create has made."""
        if not (name := resource.found_by):
            return at(response.json, resource.created_at)
        rows = at(resource.listing.send(self.caller, self, {}).json, resource.rows_at or ()) or ()
        return next((row for row in rows if at(row, [name]) == sent.get(name, ...)), None)

    def keep(self, resource: Resource, row: Any) -> Any:
        if "DELETE" in resource.on_item and isinstance(row, dict) and resource.key in row:
            self.cleanup.callback(resource.call, self.caller, "DELETE", self, row)
        return row

    def family(self, shared: Sequence[str]) -> list["RowMaker"]:
        """Give each variant things of its own, but for the shared ones."""
        for name in shared:
            self[name]
        # A row and what it refers to get other variants, or their values would agree by chance.
        members = [RowMaker(self.caller, self.resources, self.cleanup, (n + 2) % VARIANTS) for n in range(VARIANTS)]
        for member in members:
            member.update(self)
        return members


class RowMissing(Exception):
    """A row that a request depends on could not be made."""


def _usable(row: Any, resource: Resource, response: Answer) -> Row:
    if not response.ok or not isinstance(row, dict) or resource.key not in row:
        raise RowMissing(f"It needs a {resource.noun}, and getting one answered {response}")
    return row


def parameters_of(path: str) -> list[str]:
    return re.findall(r"\{([^{}/]*)\}", path)


def collections(operations: Sequence[Operation]) -> Iterator[tuple[dict[str, Operation], dict[str, Operation]]]:
    """Give the operations at each path that may be a list, with those on its items."""
    by_path: dict[str, dict[str, Operation]] = {}
    for operation in operations:
        by_path.setdefault(pattern(operation.path), {}).setdefault(operation.method, operation)
    for path, on_list in by_path.items():
        if path and not path.endswith("}") and on_list.keys() & {"GET", "POST"}:
            yield on_list, dict(by_path.get(path + "/{}", {}))


def singular(word: str) -> str:
    return re.sub(r"(?<=ss|ch|sh)es$|(?<=x)es$|(?<=tus)es$|(?<![su])s$", "", re.sub(r"ies$", "y", word))


def last_word(path: str) -> str:
    return snake_case(next((each for each in reversed(path.split("/")) if each and "{" not in each), ""))


def find_rows(reply: Any, operation: Operation, names: FieldNames) -> tuple[str, ...] | None:
    """Find the list of objects in a reply that is one, or that wraps one with a few facts about it."""
    if isinstance(reply, list):
        return () if all(isinstance(row, dict) for row in reply) else None
    if not isinstance(reply, dict) or "id" in reply:
        return None
    lists = [
        key for key, value in reply.items() if isinstance(value, list) and find_rows(value, operation, names) == ()
    ]
    usual = ("data", "items", "results", "rows", "content", "records", last_word(operation.path))
    named = [key for key in lists if snake_case(key) in usual]
    if named:
        names.known.add(named[0])
        return (named[0],)
    is_the_only_list = len(lists) == 1 and reply[lists[0]]
    return (lists[0],) if is_the_only_list and not names.is_map([reply], operation.reply_schema(200)) else None


def find_key(row: Any, resource: Resource) -> str:
    """Choose the field that names a row: the one that the item's path names, or else a usual one."""
    in_path = [snake_case(parameters_of(each.path)[-1]) for each in resource.on_item.values()][:1]
    wanted = [*in_path, *(each.removeprefix(f"{resource.noun}_") for each in in_path)]
    wanted += ["id", f"{resource.noun}_id", "uuid", "pk", "slug", "key", "number", "code", "sku", "name"]
    plain = {
        snake_case(name): name
        for name, value in (row.items() if isinstance(row, dict) else ())
        if re.fullmatch(r"\w+", name, re.ASCII) and type(value) in (int, str)
    }
    return next((plain[name] for name in wanted if name in plain), "")


def places_in(reply: Any) -> list[tuple[str, ...]]:
    """List where a reply may hold its row: at the top, or under one key."""
    return [(), *((key,) for key in (reply if isinstance(reply, dict) else ()))]


def find_row(reply: Any, resource: Resource) -> tuple[str, ...] | None:
    """Find the row in a reply that is one, or that wraps one."""
    return next((place for place in places_in(reply) if find_key(at(reply, place), resource)), None)
