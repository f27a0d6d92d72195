"""Explore a running service, and draft invariants from what it answers."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

from loopd.drafts import routes
from loopd.drafts.call_plans import CallPlan, SentPlan, learn
from loopd.drafts.caller import FORM, Answer, Caller, at
from loopd.drafts.consent import DraftRequest
from loopd.drafts.findings import GUESSED, Findings
from loopd.drafts.inputs import PASSWORD, Input, InputMaker, field_of, is_unique, made, one_of
from loopd.drafts.items import ItemDrafter
from loopd.drafts.lists import ListDrafter, draft_narrowed_list
from loopd.drafts.login import ADVICE, NAME_THE_ROUTE, Login
from loopd.drafts.openapi import Api, Operation
from loopd.drafts.resources import (
    Resource,
    Row,
    RowMaker,
    RowMissing,
    collections,
    find_key,
    find_row,
    find_rows,
    last_word,
    parameters_of,
    singular,
)
from loopd.drafts.single_calls import CallDrafter
from loopd.drafts.source import is_free_name, names_in, snake_case, subscripts
from loopd.errors import OverBudget
from loopd.redaction import Redactor

NOT_DISPOSABLE = "It was not called, since the target is not disposable."


class Explorer:
    def __init__(self, caller: Caller, api: Api | None, others: Iterable[Operation], redactor: Redactor) -> None:
        """`others` are the routes that were found outside the document."""
        self.caller, self.api = caller, api
        described = [each for each in api.operations if each.path != api.source] if api else []
        self.findings = Findings(api.source if api else "", operations=described, names=caller.names)
        for operation in others:
            if not (api and api.match(operation.method, operation.path)):
                self._add_operation(operation)
        self.maker = InputMaker(redactor, self._reference)
        self.login = Login(caller, self.findings, InputMaker(redactor, lambda _: None), api.schemes if api else ())
        self.known: dict[str, Resource] = {}  # those that have a fixture, each after those that it needs
        self._resources: list[Resource] = []
        self._begun: set[str] = set()

    def explore(self, variables: Mapping[str, str], requests: Sequence[DraftRequest] = ()) -> Findings:
        """`requests` are GETs to draft just as they are."""
        findings = self.findings
        try:
            self.login.establish(variables)
            self._draft_as_they_are(requests)
            self._resources = list(self._find_resources())
            # What cannot be created comes first, before there are rows of ours for it to show.
            for resource in sorted(self._resources, key=lambda each: each.on_list.keys() != {"GET"}):
                self._study(resource)
            self._draft_the_rest()
        except OverBudget as limit:
            for operation in findings.operations:
                findings.add_obstacle(operation, f"Exploring stopped at its limit: {limit}.")
        findings.operations = [
            op for op in findings.operations if op.summary != GUESSED or str(op) in self.caller.samples
        ]
        findings.calls = list(self.caller.samples.values())
        findings.problems += self.caller.server_errors.items()
        return findings

    def _add_operation(self, operation: Operation) -> Operation:
        """Add an operation that is new, or give the known one, with this one's body if it had none."""
        operations = self.findings.operations
        for place, each in enumerate(operations):
            if (each.method, routes.pattern(each.path)) == (operation.method, routes.pattern(operation.path)):
                operations[place] = each if each.body else replace(each, body=operation.body)
                return operations[place]
        operations.append(operation)
        return operation

    def _draft_as_they_are(self, requests: Sequence[DraftRequest]) -> None:
        drafter = CallDrafter(self.caller, self.findings, self.known, self.maker)
        for request in requests:
            operation = self._add_operation(request.operation)
            fields = {name: one_of([each if each[1:] else each[0]]) for name, each in request.query.items()}
            drafter.draft_once(CallPlan(replace(operation, path=request.path), fields=fields))

    def _is_allowed(self, operation: Operation) -> bool:
        if str(operation) in self.caller.avoided:
            why = self.caller.avoided[str(operation)]
        elif not self.caller.may_call(operation):
            why = NOT_DISPOSABLE
        elif operation.media_type and "json" not in operation.media_type and operation.media_type not in (FORM, "*/*"):
            why = f"It takes {operation.media_type}, and drafts send only JSON and forms."
        else:
            return operation not in self.login.used
        if str(operation) not in self.caller.samples:  # else it was called just as the user's suite calls it
            self.findings.add_obstacle(operation, why)
        return False

    def _find_resources(self) -> Iterator[Resource]:
        taken: set[str] = set()
        for on_list, on_item in collections(list(filter(self._is_allowed, self.findings.operations))):
            path = next(iter(on_list.values())).path
            word = last_word(path) or "thing"
            noun = singular(word)
            above = singular(last_word(path.rstrip("/").rpartition("/")[0]))
            names = (noun, f"{above}_{noun}" if noun in taken else f"{noun}_item", f"thing_{len(taken)}")
            for name in names:
                plural = name.removesuffix(noun) + word if name.endswith(noun) and word != noun else f"{name}_rows"
                if all(is_free_name(each) and each not in taken for each in (name, plural)):
                    break
            taken |= {name, plural, f"{name}_body", f"create_{name}", f"other_{name}"}
            yield Resource(name, plural, noun, on_list, on_item)

    def _reference(self, field: str) -> Input | None:
        noun = snake_case(field).removesuffix("_id").removesuffix("_pk").removesuffix("_uuid")
        for resource in sorted(self._resources, key=lambda each: len(each.path)):
            if resource.noun == noun and self._study(resource):
                return field_of(resource.name, resource.key)
        return None

    def _arguments(self, operation: Operation) -> dict[str, Input] | None:
        """Fill in a path: with the thing that is listed above each parameter or named by it, or with an example."""
        arguments = {}
        for name in parameters_of(operation.path):
            above = routes.pattern(operation.path.partition(f"{{{name}}}")[0])
            owner = next((each for each in self._resources if routes.pattern(each.path) == above), None)
            schemas = [each.schema for each in operation.parameters if (each.place, each.name) == ("path", name)]
            given = [value for schema in schemas for value in (*schema.enum, *schema.examples)]
            given = [
                each
                for each in given
                if type(each) in (int, str) and str(each).isascii() and str(each).replace("-", "").isalnum()
            ]
            if owner and self._study(owner):
                arguments[name] = field_of(owner.name, owner.key)
            elif reference := self._reference(name):
                arguments[name] = reference
            elif given and operation.method == "GET":
                arguments[name] = one_of(given[:1])
            else:
                self.findings.add_obstacle(
                    operation, f"Nothing gives a value for {name}: no row could be listed or created."
                )
                return None
        return arguments

    def _study(self, resource: Resource) -> bool:
        """Draft all that can be said of a resource, once. Tell whether drafts can get a row of it."""
        if resource.name not in self._begun:
            self._begun.add(resource.name)
            first = resource.on_list.get("POST") or resource.on_list["GET"]
            if (arguments := self._arguments(first)) is not None:
                resource.arguments = arguments
                with self._things([*resource.on_list.values(), *resource.on_item.values()]) as things:
                    self._draft_resource(resource, things)
        return resource.name in self.known

    @contextmanager
    def _things(self, operations: Sequence[Operation]) -> Iterator[RowMaker]:
        try:
            with ExitStack() as cleanup:
                yield RowMaker(self.caller, self.known, cleanup)
        except RowMissing as problem:
            for operation in operations:
                self.findings.add_obstacle(operation, str(problem))
        except (LookupError, TypeError, AttributeError) as error:  # replies of one route can differ in any way
            for operation in operations:
                self.findings.add_obstacle(operation, f"Its replies are too irregular to draft from ({error!r}).")

    def _draft_resource(self, resource: Resource, things: RowMaker) -> None:
        rows: list[Row] = []
        if "GET" in resource.on_list and (listed := resource.listing.send(self.caller, things, {})).status == 200:
            resource.rows_at = find_rows(listed.json, resource.on_list["GET"], self.caller.names)
            rows = at(listed.json, resource.rows_at) if resource.rows_at is not None else []
            resource.key = find_key(rows[0], resource) if rows else ""
        if resource.rows_at is not None and not self.api:
            guesses = list(routes.by_convention(resource.on_list["GET"], self.caller.names.without_maps(rows)))
            for operation in (each for each in guesses if self._is_allowed(each)):
                on = resource.on_list if operation.method == "POST" else resource.on_item
                on[operation.method] = self._add_operation(operation)
        is_collection = resource.rows_at is not None or self._has_items(resource)
        ways = ("POST", "PUT") if resource.rows_at is not None and not rows else ("POST",)  # a PUT may replace all rows
        method = next((each for each in ways if each in resource.on_list and is_collection), None)
        items = self._create(resource, method, things) if method else None
        if items:
            self.known[resource.name] = resource
            items.define()
            is_readable = items.draft_reading()
        elif rows and resource.key:
            self.known[resource.name] = resource
            lines = [
                f"return expect(api.get({resource.listing.path_source()}), 200){subscripts(resource.rows_at or ())}[0]"
            ]
            self.findings.add_fixture(resource.name, lines)
        if resource.rows_at is not None:
            ListDrafter(self.caller, self.findings, self.known, resource, things, items.rows if items else ()).draft()
            if not rows and not items:
                self.findings.empty_lists.append(str(resource.on_list["GET"]))
        if items and is_readable:
            items.draft_put()
            items.draft_patch()
            items.draft_delete()
            items.draft_belonging()
            self._draft_narrowed_lists(resource, things)
            items.draft_privacy(None if resource.owners else self._other_user)

    def _draft_narrowed_lists(self, resource: Resource, things: RowMaker) -> None:
        """Draft lists such as /customers/{id}/orders, for a resource that has a list of its own too."""
        for parent in (self.known[name] for name in resource.references(self.known) if not resource.owners):
            path = f"{parent.path.rstrip('/')}/{{id}}/{resource.path.rstrip('/').rpartition('/')[2]}"
            operation = self.api.match("GET", path) if self.api else Operation("GET", path, GUESSED)
            if operation and parent.create and not parent.owners and len(parameters_of(operation.path)) == 1:
                operation = self._add_operation(operation)
                plan = CallPlan(operation, {parameters_of(operation.path)[0]: field_of(parent.name, parent.key)})
                draft_narrowed_list(self.findings, resource, parent, plan, things)

    def _has_items(self, resource: Resource) -> bool:
        below = routes.pattern(resource.path) + "/{}"
        return any(routes.pattern(each.path).startswith(below) for each in self.findings.operations)

    @cached_property
    def _other_user(self) -> Mapping[str, str] | None:
        return self.login.new_user() if self.login.new_user else None

    def _create(self, resource: Resource, method: str, things: RowMaker) -> ItemDrafter | None:
        family, operation = things.family(resource.owners), resource.on_list[method]
        rows: dict[int, Any] = {}

        def attempt(plan: CallPlan, variant: int) -> SentPlan:
            sent = made(plan.fields, variant, family[variant])
            response = plan.send(self.caller, family[variant], sent)
            if response.ok and (place := find_row(response.json, resource)) is not None:
                resource.created_at = place
            elif response.ok and resource.rows_at is not None:
                resource.found_by = next((name for name, each in plan.fields.items() if is_unique(each)), "")
            if response.ok:
                row = family[variant].created(resource, sent, response)
                resource.key = find_key(row, resource) or resource.key
                rows[variant] = family[variant].keep(resource, row)
            return SentPlan(family[variant], sent, response)

        learned = learn(resource.whole(method), self.maker, attempt, resource.noun)
        if isinstance(learned, Answer):
            self.findings.add_obstacle(operation, f"It answers {learned}")
            return None
        plan, tries = learned
        if any(at(row, [resource.key]) is None for row in rows.values()):
            return None  # it is drafted as a plain call
        resource.create = plan
        return ItemDrafter(
            self.caller, self.findings, self.known, resource, plan, tries, list(rows.values()), family[0]
        )

    def _harms_others(self, operation: Operation, arguments: Mapping[str, Input]) -> bool:
        owners = [self.known[name] for each in arguments.values() for name in names_in(each.source)]
        is_ours = bool(owners) and owners[-1].create is not None
        if operation.method == "POST":
            return not is_ours and bool(PASSWORD.search(operation.path.lower()))
        return operation.method != "GET" and not is_ours

    def _draft_the_rest(self) -> None:
        findings = self.findings
        drafter = CallDrafter(self.caller, findings, self.known, self.maker)
        drafted = {route for draft in findings.drafts for route in draft.routes}
        for operation in list(filter(self._is_allowed, findings.operations)):
            if str(operation) in drafted or str(operation) in findings.obstacles or operation.summary == GUESSED:
                continue
            if operation.method in ("PUT", "PATCH") and "{" not in operation.path:
                drafter.draft_setting(operation)
            elif operation.method == "DELETE":
                findings.add_obstacle(
                    operation, "Drafts delete only one row at a time, that they have created and can read."
                )
            elif (arguments := self._arguments(operation)) is not None and self._harms_others(operation, arguments):
                findings.add_obstacle(operation, "It would change a password, or a row that no draft has created.")
            elif arguments is not None:
                with self._things([operation]) as things:
                    drafter.draft(CallPlan(operation, arguments), things)
                if not self.api and operation.method == "GET" and not arguments and not self.caller.consent:
                    guess = replace(operation, method="PATCH", summary=GUESSED, parameters=())
                    if self._add_operation(guess) is guess:
                        drafter.draft_setting(guess)
        for route, why in findings.obstacles.items():
            if route in self.login.refused and not findings.login and why.startswith("It answers 40"):
                findings.obstacles[route] = f"It needs a login. {ADVICE}" + f" {NAME_THE_ROUTE}" * bool(
                    self.caller.consent
                )
