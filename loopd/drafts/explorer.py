"""Explore a running service, and draft invariants from what it answers."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

from loopd.drafts import routes
from loopd.drafts.call_plans import CallPlan, SentPlan, learn
from loopd.drafts.caller import FORM, Answer, Caller, Identity, at
from loopd.drafts.consent import DraftRequest
from loopd.drafts.findings import Findings
from loopd.drafts.inputs import PASSWORD, Input, InputMaker, field_of, is_unique, made, one_of
from loopd.drafts.items import ItemDrafter
from loopd.drafts.lists import ListDrafter, draft_narrowed_list
from loopd.drafts.login import Login, OwnLogin
from loopd.drafts.openapi import GUESSED, METHODS, Api, Operation, Parameter, Schema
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
    places_in,
    singular,
)
from loopd.drafts.single_calls import CallDrafter
from loopd.drafts.source import is_free_name, names_in, snake_case, subscripts
from loopd.errors import OverBudget
from loopd.redaction import Redactor

NOT_DISPOSABLE = "It was not called, since the target is not disposable."


class Explorer:
    def __init__(
        self,
        caller: Caller,
        document: Api | None,
        others: Iterable[Operation],
        redactor: Redactor,
        table: Api | None = None,
        log: str | None = None,
    ) -> None:
        """`others` are routes that neither the document nor the table gave. With a `log`, links are followed."""
        self.caller, self.document, self.table, self._log = caller, document, table, log
        self.api = api = routes.joined(table, document)
        source = document.source if document else ""
        self.findings = Findings(source, framework=table.source if table else "", names=caller.names)
        self.findings.admin_routes = caller.admin_routes
        self._places: dict[tuple[str, str], int] = {}  # of each operation in the findings
        for operation in (each for each in (api.operations if api else ()) if not each.is_built_in):
            if operation.path != source:
                self._add_operation(operation)
        self._add_seen(others)
        self.maker = InputMaker(redactor, self._reference, asks_fields=caller.asks_fields)
        alone = replace(self.maker, reference=lambda *_: None)
        self.login = Login(caller, self.findings, alone, api.schemes if api else ())
        self.known: dict[str, Resource] = {}  # those that have a fixture, each after those that it needs
        self._by_path: dict[str, Resource] = {}
        self._by_kind: dict[str, list[Resource]] = {}  # by noun, and by model
        self._with_items: set[str] = set()  # the paths that have a parameter below them
        self._me: Row = {}
        self._begun: set[str] = set()

    def explore(
        self, variables: Mapping[str, str], requests: Sequence[DraftRequest] = (), own: OwnLogin | None = None
    ) -> Findings:
        """`requests` are GETs to draft just as they are."""
        findings = self.findings
        try:
            self.log_in(variables, own)
            self._draft_as_they_are(requests)
            self._index_resources()
            self._find_own_account()
            # What cannot be created comes first, before there are rows of ours for it to show.
            for resource in sorted(self._by_path.values(), key=lambda each: each.on_list.keys() != {"GET"}):
                self._study(resource)
            self._draft_the_rest()
        except OverBudget as limit:
            for operation in findings.operations:
                findings.add_obstacle(operation, f"Exploring stopped at its limit: {limit}.")
        findings.operations = [
            op for op in findings.operations if op.summary != GUESSED or str(op) in self.caller.samples
        ]
        findings.avoided = self.caller.avoided
        findings.obstacles |= findings.avoided
        findings.calls = list(self.caller.samples.values())
        findings.problems += self.caller.server_errors.items()
        return findings

    def log_in(self, variables: Mapping[str, str], own: OwnLogin | None = None) -> None:
        """Log the caller in, and complete the list of routes."""
        self._follow_links()
        self.login.establish(variables, own)
        if self.caller.user.headers:
            self._follow_links()
        if self.document:
            for operation in routes.absent(self.document, self.table, self.caller):
                self.findings.add_problem(operation, "The document names it, but the service has no such route.")
                self.caller.avoided[str(operation)] = "The service has no such route."

    def _follow_links(self) -> None:
        if self._log is not None:
            plain = [op.path for op in self.findings.operations if op.method == "GET" and op.summary != GUESSED]
            plain = [] if self.table else [path for path in plain if "{" not in path]
            self._add_seen(routes.from_links(self.caller, self._log, plain))

    def _add_seen(self, operations: Iterable[Operation]) -> None:
        """Add routes that were seen in use. Where one is a known route, its values are examples for that."""
        for seen in operations:
            known = self.api.match(seen.method, seen.path) if self.api else None
            if not known and self.table and any(self.table.match(each, seen.path) for each in METHODS):
                continue  # a link does not say which method it is for
            if not known or (self.caller.may_call(seen) and not self.caller.may_call(known)):
                self._add_operation(seen)
            elif not known.is_built_in and known.path != self.findings.document:
                values = (known.arguments(seen.path) or {}).items()
                shown = (Parameter(name, "path", True, Schema({"example": value})) for name, value in values)
                self._add_operation(replace(seen, path=known.path, parameters=(*seen.parameters, *shown)))

    def _add_operation(self, operation: Operation) -> Operation:
        """Add an operation that is new, or give the known one, with what this one adds to it."""
        operations = self.findings.operations
        place = self._places.setdefault((operation.method, routes.pattern(operation.path)), len(operations))
        if place == len(operations):
            operations.append(operation)
            return operation
        known = operations[place]
        known = replace(known, summary=operation.summary) if known.summary == GUESSED else known
        if not known.body and operation.body:
            known = replace(known, body=operation.body, media_type=operation.media_type)
        named = {each.name for each in known.parameters if each.place == "query" or each.schema.examples}
        more = tuple(each for each in operation.parameters if each.name not in named)
        operations[place] = replace(known, parameters=known.parameters + more) if more else known
        return operations[place]

    def _draft_as_they_are(self, requests: Sequence[DraftRequest]) -> None:
        drafter = CallDrafter(self.caller, self.findings, self.known, self.maker)
        for request in requests:
            operation = self._add_operation(request.operation)
            fields = {name: one_of([each if each[1:] else each[0]]) for name, each in request.query.items()}
            drafter.draft_once(CallPlan(replace(operation, path=request.path), fields=fields))

    def _is_allowed(self, operation: Operation) -> bool:
        if str(operation) in self.caller.avoided:
            return False
        if not self.caller.may_call(operation):
            why = NOT_DISPOSABLE
        elif operation.media_type and "json" not in operation.media_type and operation.media_type not in (FORM, "*/*"):
            why = f"It takes {operation.media_type}, and drafts send only JSON and forms."
        else:
            return str(operation) not in self.login.used
        if str(operation) not in self.caller.samples:  # else it was called just as the user's suite calls it
            self.findings.add_obstacle(operation, why)
        return False

    def _index_resources(self) -> None:
        for path in (routes.pattern(each.path) for each in self.findings.operations):
            self._with_items.update(path[: found.start()] for found in re.finditer(r"/\{\}", path))
        for resource in sorted(resources := list(self._find_resources()), key=lambda each: len(each.path)):
            for kind in filter(None, (resource.noun, resource.model)):
                self._by_kind.setdefault(kind, []).append(resource)
            own = {str(each) for each in (*resource.on_list.values(), *resource.on_item.values())}
            if own & self.caller.admin_routes and routes.pattern(resource.path) in self._with_items:
                resource.client = "admin"
                self.caller.admin_routes.update(own)
        self._by_path = {routes.pattern(each.path): each for each in resources}

    def _find_own_account(self) -> None:
        """Define the fixture `me` from a closed route whose reply names the user, so that paths can refer to them."""
        closed = [each for each, _ in self.login.refused.values() if each.method == "GET" and "{" not in each.path]
        for operation in filter(self._is_allowed, closed if self.login.username else ()):
            reply = self.caller.send(operation, operation.path).json
            me = Resource("me", "account", "user", {"GET": operation}, {}, is_single=True)
            for place in places_in(reply):
                if isinstance(row := at(reply, place), dict) and self.login.username in row.values():
                    me.key = find_key(row, me) or next(name for name in row if row[name] == self.login.username)
                    me.created_at, self._me, self.known["me"] = place, row, me
                    lines = [f"return expect(api.get({me.listing.path_source()}), 200){subscripts(place)}"]
                    self.findings.add_fixture("me", lines)
                    return

    def _find_resources(self) -> Iterator[Resource]:
        taken: set[str] = set()
        for on_list, on_item in collections(list(filter(self._is_allowed, self.findings.operations))):
            path = next(iter(on_list.values())).path
            word = last_word(path) or "thing"
            noun = singular(word).rstrip("_") or word
            above = singular(last_word(path.rstrip("/").rpartition("/")[0]))
            names = (noun, f"{above}_{noun}" if noun in taken else f"{noun}_item", f"thing_{len(taken)}")
            for name in names:
                plural = name.removesuffix(noun) + word if name.endswith(noun) and word != noun else f"{name}_rows"
                if all(is_free_name(each) and each not in taken for each in (name, plural)):
                    break
            taken |= {name, plural, f"{name}_body", f"create_{name}", f"other_{name}"}
            yield Resource(name, plural, noun, on_list, on_item)

    def _reference(self, field: str, schema: Schema) -> Input | None:
        """Give the key of the row that a field refers to, as the framework or else the field's name says."""
        noun = snake_case(field).removesuffix("_id").removesuffix("_pk").removesuffix("_uuid")
        kind, key = str(schema.keywords.get("x-model", noun)), schema.keywords.get("x-key")
        if "object" in schema.types and schema.properties:
            return None
        me = self.known.get("me")
        if me and kind == me.model:
            return field_of(me.name, key or me.key)
        for resource in self._by_kind.get(kind, ()):
            if self._study(resource):
                return field_of(resource.name, key or resource.key)
        return field_of(me.name, me.key) if me and kind == me.noun else None

    def _own_field(self, operation: Operation, name: str) -> Input | None:
        """Give the user's own value for a path's parameter: a field of that name, or one that reads their account."""
        if not (me := self.known.get("me")):
            return None
        if name in self._me and name != me.key:
            return field_of(me.name, name)
        above = operation.path.partition(f"{{{name}}}")[0]
        reader = self.api.match("GET", f"{above}{{{name}}}") if self.api and "{" not in above else None
        if reader and "{" in reader.path and self._is_allowed(reader):
            reply = self.caller.get(reader.path.replace(f"{{{parameters_of(reader.path)[0]}}}", str(self._me[me.key])))
            return field_of(me.name, me.key) if reply.ok and self.login.username.encode() in reply.body else None
        return None

    def _arguments(self, operation: Operation) -> dict[str, Input] | None:
        """Fill in a path: with the thing that is listed above each parameter or named by it, or with an example."""
        arguments = {}
        for name in parameters_of(operation.path):
            above = routes.pattern(operation.path.partition(f"{{{name}}}")[0])
            owner = self._by_path.get(above)
            schemas = [each.schema for each in operation.parameters if (each.place, each.name) == ("path", name)]
            given = [value for schema in schemas for value in (*schema.enum, *schema.examples)]
            given = [
                each
                for each in given
                if type(each) in (int, str) and str(each).isascii() and str(each).replace("-", "").isalnum()
            ]
            if owner and self._study(owner):
                arguments[name] = field_of(owner.name, owner.key)
            elif reference := self._reference(name, Schema()) or self._own_field(operation, name):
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
        if resource.rows_at is not None and not self.document:
            guesses = list(routes.by_convention(resource.on_list["GET"], self.caller.names.without_maps(rows)))
            if self.table:  # it has all the routes, so only the fields of a new row are a guess
                guesses = guesses[:1] if "POST" in resource.on_list else []
            for operation in (each for each in guesses if self._is_allowed(each)):
                on = resource.on_list if operation.method == "POST" else resource.on_item
                on[operation.method] = self._add_operation(operation)
        is_collection = resource.rows_at is not None or routes.pattern(resource.path) in self._with_items
        ways = ("POST", "PUT") if resource.rows_at is not None and not rows else ("POST",)  # a PUT may replace all rows
        method = next((each for each in ways if each in resource.on_list and is_collection), None)
        items = self._create(resource, method, things) if method else None
        if items:
            self.known[resource.name] = resource
            items.define()
            is_readable = items.draft_reading()
        elif rows and resource.key:
            self.known[resource.name] = resource
            listed_rows = f"expect({resource.client}.get({resource.listing.path_source()}), 200)"
            self.findings.add_fixture(resource.name, [f"return {listed_rows}{subscripts(resource.rows_at or ())}[0]"])
        if resource.rows_at is not None:
            ListDrafter(self.caller, self.findings, self.known, resource, things, items.rows if items else ()).draft()
            if not rows and not items:
                self.findings.empty_lists.append(str(resource.on_list["GET"]))
        if items and not is_readable:
            items.draft_unreadable()
        elif items:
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

    @cached_property
    def _other_user(self) -> Identity | None:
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
        if isinstance(learned, Answer) and not operation.body:
            wrapped = replace(
                resource.whole(method), operation=replace(operation, summary=GUESSED), wrapper=resource.noun
            )
            learned = learned if isinstance(again := learn(wrapped, self.maker, attempt), Answer) else again
        if isinstance(learned, Answer):
            self.findings.add_obstacle(operation, f"It answers {learned}")
            return None
        plan, tries = learned
        if any(at(row, [resource.key]) is None for row in rows.values()):
            return None  # it is drafted as a plain call
        resource.create = plan
        self._confirm_key(resource, family[0], rows)
        return ItemDrafter(
            self.caller, self.findings, self.known, resource, plan, tries, list(rows.values()), family[0]
        )

    def _confirm_key(self, resource: Resource, things: RowMaker, rows: Mapping[int, Row]) -> None:
        """Find by which of its fields a row is read, where the likeliest one does not read it."""
        row, likeliest = rows[0], resource.key
        names = [name for name in row if re.fullmatch(r"\w+", name, re.ASCII) and type(row[name]) in (int, str)]
        names = [name for name in names if len({str(each.get(name)) for each in rows.values()}) == len(rows)]
        for name in dict.fromkeys([likeliest, *names[:8]]) if "GET" in resource.on_item else ():
            resource.key = name
            if resource.call(self.caller, "GET", things, row).ok:
                return
        resource.key = likeliest

    def _draft_the_rest(self) -> None:
        findings = self.findings
        drafter = CallDrafter(self.caller, findings, self.known, self.maker, self.login.new_user)
        drafted = {route for draft in findings.drafts if draft.topic != "login" for route in draft.routes}
        for operation in list(filter(self._is_allowed, findings.operations)):
            if str(operation) in drafted or str(operation) in findings.obstacles or operation.summary == GUESSED:
                continue
            if (arguments := self._arguments(operation)) is not None:
                with self._things([operation]) as things:
                    self._draft_call(drafter, CallPlan(operation, arguments), things)
        for route, why in findings.obstacles.items():
            if route in self.login.refused and re.match(r"It answers (40[13]|30)", why):
                advice = f"{why} If it is an administrator's, set LOOPD_ADMIN_USERNAME and LOOPD_ADMIN_PASSWORD."
                findings.obstacles[route] = (
                    "It needs a login." if not findings.login else why if self.caller.admin.headers else advice
                )

    def _draft_call(self, drafter: CallDrafter, plan: CallPlan, things: RowMaker) -> None:
        """Draft a call in the way that harms nothing which other drafts need."""
        operation, arguments, me = plan.operation, plan.arguments, self.known.get("me")
        owners = [self.known[name] for each in arguments.values() for name in names_in(each.source)]
        is_ours = bool(owners) and owners[-1].create is not None
        is_about_password = operation.method != "GET" and not is_ours and PASSWORD.search(operation.path.lower())
        if is_about_password or (operation.method == "DELETE" and me and operation.path == me.path):
            drafter.draft_for_newcomer(plan, things, "It would change an account that no draft has created.")
        elif operation.method in ("GET", "POST") or is_ours:
            drafter.draft(plan, things)
        elif operation.method != "DELETE" and (not arguments or owners == [me]):
            drafter.draft_setting(operation, arguments, things)
        else:
            self.findings.add_obstacle(operation, "It would change or delete something that no draft has created.")
        if not self.api and operation.method == "GET" and not arguments and not self.caller.consent:
            guess = replace(operation, method="PATCH", summary=GUESSED, parameters=())
            if self._add_operation(guess) is guess:
                drafter.draft_setting(guess, {}, things)
