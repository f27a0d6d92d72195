"""Draft what must hold of one row: it reads back as it was made, a change sticks, and a delete deletes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from loopd.drafts.call_plans import CallPlan, SentPlan
from loopd.drafts.caller import REFUSALS, Answer, Caller, Identity, at
from loopd.drafts.findings import Findings
from loopd.drafts.inputs import SHOWN, is_id_name, made, written
from loopd.drafts.names import with_article
from loopd.drafts.openapi import Schema
from loopd.drafts.relations import echoed, first_state, relations
from loopd.drafts.resources import Resource, Row, RowMaker, places_in, singular
from loopd.drafts.source import function, literal, snake_case, subscripts
from loopd.traffic.compare import leaves

GONE = (403, 404, 410)


def body_source(
    resource: Resource, known: Mapping[str, Resource], variant: str = "", others: Sequence[str] = ()
) -> str:
    """Write the call that makes a body. For the `others`, it refers to a second thing and not to the fixture."""
    things = [f"other_{name}" if name in others else name for name in resource.references(known)]
    return f"{resource.name}_body({', '.join([*things, *filter(None, [variant])])})"


def create_source(resource: Resource, body: str) -> str:
    return f"create_{resource.name}({', '.join([resource.client, 'loopd_cleanup', *resource.owners, body])})"


@dataclass
class ItemDrafter:
    caller: Caller
    findings: Findings
    known: Mapping[str, Resource]
    resource: Resource
    create: CallPlan
    tries: Sequence[SentPlan]
    rows: Sequence[Row]  # what each try made
    things: RowMaker

    def __post_init__(self) -> None:
        self.name = self.resource.name
        self.read_at: tuple[str, ...] = ()
        self.stored: list[str] = []  # the fields that read back as they were sent

    def define(self) -> None:
        """Define how drafts make a row, and delete it afterwards."""
        resource, definitions = self.resource, self.findings.definitions
        arguments = [*resource.references(self.known), "variant=0"]
        definitions[f"{self.name}_body"] = function(
            f"{self.name}_body", arguments, [f"return {written(self.create.fields)}"]
        )
        lines = [
            f"path = {self.create.path_source()}",
            f"reply = {self.create.call_source('body', 'path')}",
            f"created = expect(reply, {self.tries[0].response.status}){subscripts(resource.created_at)}",
        ]
        if resource.found_by:
            field = subscripts([resource.found_by])
            lines[2:] = [
                f"assert reply.status_code == {self.tries[0].response.status}, reply.text",
                f"rows = {resource.rows_source()}",
                f"found = [row for row in rows if row{field} == body{field}]",
                "assert len(found) == 1",
                "created = found[0]",
            ]
        if "DELETE" in resource.on_item:
            delete = resource.item("DELETE")
            is_below = delete.operation.path.rpartition("/")[0] == self.create.operation.path and resource.owners
            path = f"""f"{{path}}/{{created['{resource.key}']}}\"""" if is_below else self._path("DELETE", "created")
            lines.append(f"loopd_cleanup(api.delete, {path})")
        arguments = ["api", "loopd_cleanup", *resource.owners, "body"]
        definitions[f"create_{self.name}"] = function(f"create_{self.name}", arguments, [*lines, "return created"])
        self.findings.add_fixture(self.name, [f"return {create_source(resource, self._body())}"])

    def draft_reading(self) -> bool:
        """Tell whether a row can be read by itself."""
        resource, key = self.resource, self.resource.key
        reads = [self._call("GET", row) for row in self.rows] if "GET" in resource.on_item else []
        places = places_in(reads[0].json) if reads else []
        place = next((each for each in places if at(reads[0].json, (*each, key)) == self.rows[0][key]), None)
        if place is None or any(each.status != 200 for each in reads):
            # A 404 is the service's fault only if the path is known to take this field.
            is_the_key = bool(reads) and resource.on_item["GET"].path.rstrip("/").endswith(f"{{{key}}}")
            if is_the_key and self.tries[-1].response.status != 202 and self._look_again(self.rows[-1]).status == 404:
                problem = f"A {resource.noun} that was just created cannot be read: it answers {reads[-1]}"
                self.findings.add_problem(resource.on_item["GET"], problem)
            self._draft_creating()
            return False
        self.read_at, operation = place, resource.on_item["GET"]
        scenes = self._scenes("read", [at(each.json, place) for each in reads])
        self.stored = echoed(scenes, "read", "body")
        shape = self.findings.add_shape(self.name.upper(), operation, 200, [each.json for each in reads], True)
        lines = [f"body = {self._body('variant')}", f"created = {create_source(resource, 'body')}"]
        lines.append(f"path = {self._path('GET', 'created')}")
        location = self.caller.own_path(self.tries[0].response.header("location"))
        if not resource.found_by and location == resource.item("GET").path({**self.things, self.name: self.rows[0]}):
            lines.append('assert api.responses[-1].headers["Location"].endswith(path)')
        variable = "reply" if place else "read"
        lines += [f"{variable} = expect(api.get(path), 200)", f"assert_shape({variable}, {shape})"]
        lines += [f"read = reply{subscripts(place)}"] if place else []
        lines.append(f"assert read{subscripts([key])} == created{subscripts([key])}")
        lines += [*relations(scenes, "read", "body"), *first_state(scenes, "read", "body")]
        self._add(f"a_new_{self.name}_reads_back_as_it_was_sent", _for_each_variant(lines), ["GET"], "GET values")
        return True

    def _draft_creating(self) -> None:
        status, replies = self.tries[0].response.status, [each.response.json for each in self.tries]
        scenes = self._scenes("created", self.rows)
        lines = [f"body = {self._body('variant')}", f"created = {create_source(self.resource, 'body')}"]
        if not self.resource.found_by:
            shape = self.findings.add_shape(self.name.upper(), self.create.operation, status, replies, True)
            whole = "api.responses[-1].json()" if self.resource.created_at else "created"
            lines.append(f"assert_shape({whole}, {shape})")
        lines += [*relations(scenes, "created", "body"), *first_state(scenes, "created", "body")]
        fault = "GET values" if self.resource.found_by else f"{self.create.operation.method} types"
        self._add(f"a_new_{self.name}_is_as_it_was_sent", _for_each_variant(lines), [], fault)

    def draft_put(self) -> None:
        if "PUT" not in self.resource.on_item or not self.stored:
            return
        plan, row = self.resource.item("PUT"), self._new_row()
        body = made(self.create.fields, 1, self.things)
        response = plan.send(self.caller, {**self.things, self.name: row}, body)
        row, follows = self._follow(row, response)
        if not self._stuck(plan, response, row, {name: body[name] for name in self.stored}):
            return
        lines = [f"path = {self._path('PUT')}", f"body = {self._body('variant=1')}", *_sends(plan, "body", response)]
        lines += [*follows, f"read = {self._read_source()}", f"for field in {literal(self.stored)}:"]
        lines.append("    assert read[field] == body[field], field")
        spare = next((name for name in self.stored if name in self.create.optional and not is_id_name(name)), None)
        if spare and spare not in self.known and not follows:
            del body[spare]
            again = plan.send(self.caller, {**self.things, self.name: row}, body)
            if again.status == response.status and at(self._read(row), [spare]) is None:
                lines += ["", f"del body[{literal(spare)}]", *_sends(plan, "body", response)]
                lines += [f"read = {self._read_source()}", f"assert read.get({literal(spare)}) is None"]
        self._add(f"a_put_replaces_the_{self.name}", lines, ["PUT"], _fault_of_a_change(follows))

    def draft_patch(self) -> None:
        if "PATCH" not in self.resource.on_item:
            return
        plan, row = self.resource.item("PATCH"), self._new_row()
        things, before = {**self.things, self.name: row}, self._read(row)
        described = plan.operation.body.properties if plan.operation.body and not plan.wrapper else {}
        for name in [name for name in self.stored if not described or name in described][:4]:
            change = made({name: self.create.fields[name]}, 1, things)
            if change[name] == at(before, [name]) or not (response := plan.send(self.caller, things, change)).ok:
                continue
            row, follows = self._follow(row, response)
            if self._stuck(plan, response, row, change):
                after = self._read(row)
                others = [each for each in self.stored if each != name and after.get(each) == before.get(each)]
                lines = [f"path = {self._path('PATCH')}", *([f"before = {self._read_source()}"] if others else [])]
                lines += [f"change = {written({name: self.create.fields[name]}, variant=1)}"]
                lines += [*_sends(plan, "change", response), *follows, f"after = {self._read_source()}"]
                lines.append(f"assert after[{literal(name)}] == change[{literal(name)}]")
                if others:
                    lines += [f"for field in {literal(others)}:", "    assert after[field] == before[field], field"]
                self._add(
                    f"a_patch_changes_one_field_of_the_{self.name}", lines, ["PATCH"], _fault_of_a_change(follows)
                )
                return

    def draft_delete(self) -> None:
        resource = self.resource
        if "DELETE" not in resource.on_item:
            return
        row, other = self._new_row(), self._new_row(1)
        before = self._call("GET", row)
        if not (response := self._call("DELETE", row)).ok:
            self.findings.add_obstacle(resource.on_item["DELETE"], f"It answers {response}")
            return
        if (gone := self._call("GET", row).status) not in GONE:
            # A row that has changed may have been marked as deleted.
            if response.status != 202 and before.ok and self._look_again(row).body == before.body:
                self.findings.add_problem(
                    resource.on_item["DELETE"], f"A deleted {resource.noun} still answers {gone}."
                )
            self.findings.add_obstacle(resource.on_item["DELETE"], "What it deletes can still be read.")
            return
        lines = [f"other = {create_source(resource, self._body('variant=1'))}"] if self._call("GET", other).ok else []
        lines += [f"path = {self._path('DELETE')}", f"assert api.delete(path).status_code == {response.status}"]
        lines.append(f"assert api.get(path).status_code == {gone}")
        if lines[0].startswith("other"):
            lines += [f"path = {self._path('GET', 'other')}", "assert api.get(path).status_code == 200"]
        if resource.rows_at is not None:
            listed = at(resource.listing.send(self.caller, self.things, {}).json, resource.rows_at) or []
            if all(each.get(resource.key) != row[resource.key] for each in listed):
                key = subscripts([resource.key])
                lines += [f"path = {resource.listing.path_source()}", f"rows = {resource.rows_source()}"]
                lines.append(f"assert {self.name}{key} not in [row{key} for row in rows]")
        self._add(f"a_deleted_{self.name}_is_gone", lines, ["DELETE"], "writes")

    def draft_belonging(self) -> None:
        """Draft what the things that it refers to show of it: they count it, and take it with them when deleted."""
        for parent in (
            self.known[name] for name in [*self.resource.owners[-1:], *self.resource.references(self.known)]
        ):
            if not parent.create or "GET" not in parent.on_item:
                continue
            things = RowMaker(self.caller, self.known, self.things.cleanup)
            before = parent.call(self.caller, "GET", things, things[parent.name]).json
            row = things.create(self.resource, 0)
            after = parent.call(self.caller, "GET", things, things[parent.name]).json
            for count in _counts(before, after, self.resource.noun):
                lines = [f"path = {parent.item('GET').path_source()}", f"for total in range({SHOWN}):"]
                lines += [f"    assert {count} == total", f"    {create_source(self.resource, self._body('total'))}"]
                fault = "GET rows" if count.startswith("len(") else "GET values"
                self._add(f"the_{parent.name}_counts_its_{self.resource.plural}", lines, [], fault)
            if "DELETE" in parent.on_item and parent.name not in self.resource.owners:
                response = parent.call(self.caller, "DELETE", things, things[parent.name])
                if response.ok and (gone := self.resource.call(self.caller, "GET", things, row).status) in GONE:
                    lines = [
                        f"path = {parent.item('DELETE').path_source()}",
                        f"assert api.delete(path).status_code == {response.status}",
                        f"assert api.get({self._path('GET')}).status_code == {gone}",
                    ]
                    self._add(f"the_{self.name}_is_deleted_with_its_{parent.name}", lines, [], "refusals")
                    return

    def draft_privacy(self, other_user: Identity | None) -> None:
        if not self.findings.login:
            return
        plan = self.resource.item("GET")
        path = plan.path({**self.things, self.name: self.rows[0]})
        if self.caller.send(plan.operation, path, headers={}).status not in REFUSALS:
            return
        lines = [f"path = {self._path('GET')}", "assert stranger.get(path).status_code in (401, 403)"]
        if other_user:
            status = self.caller.send(
                plan.operation, path, headers={**self.caller.headers, **other_user.headers}
            ).status
            if status in (403, 404):
                lines += [f"assert newcomer.get(path).status_code == {status}"]
        self._add(f"the_{self.name}_is_not_shown_to_others", lines, [], "refusals")

    def draft_unreadable(self) -> None:
        """Draft the delete of a row that no route reads by itself."""
        if "DELETE" in self.resource.on_item and (response := self._call("DELETE", self._new_row())).ok:
            lines = [f"expect_status(api.delete({self._path('DELETE')}), {response.status})"]
            self._add(f"{with_article(self.name)}_can_be_deleted", lines, ["DELETE"], "status")

    def _follow(self, row: Row, response: Answer) -> tuple[Row, list[str]]:
        """Give the row after a change, which may have given it a new key, and the lines that go to its new path."""
        key = self.resource.key
        place = next((each for each in places_in(response.json) if at(response.json, (*each, key))), None)
        if not response.ok or place is None or (moved := at(response.json, place))[key] == row[key]:
            return row, []
        lines = [f"after = reply.json(){subscripts(place)}", f"path = {self._path('GET', 'after')}"]
        lines += ["loopd_cleanup(api.delete, path)"] if "DELETE" in self.resource.on_item else []
        return self.things.keep(self.resource, moved), lines

    def _stuck(self, plan: CallPlan, response: Answer, row: Row, sent: Mapping[str, Any]) -> bool:
        if not response.ok:
            self.findings.add_obstacle(plan.operation, f"It answers {response}")
            return False
        read = self._read(row)
        if not (lost := [name for name, value in sent.items() if at(read, [name]) != value]):
            return True
        self.findings.add_obstacle(plan.operation, f"It leaves {', '.join(lost)} unchanged, which may be meant.")
        # Only a field that the operation is described to take, or that its reply shows as changed, has to change.
        body = plan.operation.body or Schema()
        takes = (body.properties.get(plan.wrapper, body) if plan.wrapper else body).properties
        shown = at(response.json, self.read_at)
        due = [name for name in lost if (name in takes and len(lost) == len(sent)) or at(shown, [name]) == sent[name]]
        again = self._look_again(row) if due and response.status != 202 else None
        if again and again.ok and at(again.json, (*self.read_at, due[0])) == at(read, [due[0]]):
            self.findings.add_problem(plan.operation, f"It answers {response.status}, but {due[0]} is not changed.")
        return False

    def _look_again(self, row: Row) -> Answer:
        self.caller.pause()
        return self._call("GET", row)

    def _scenes(self, variable: str, rows: Sequence[Any]) -> list[dict[str, Any]]:
        names = self.resource.references(self.known)
        return [
            {variable: row, "body": each.sent, **{name: each.things[name] for name in names}}
            for row, each in zip(self.caller.names.without_maps(rows), self.tries, strict=True)
        ]

    def _new_row(self, variant: int = 0) -> Row:
        return self.things.create(self.resource, variant)

    def _call(self, method: str, row: Row) -> Answer:
        return self.resource.call(self.caller, method, self.things, row)

    def _read(self, row: Row) -> Any:
        return at(self._call("GET", row).json, self.read_at)

    def _read_source(self) -> str:
        return f"expect(api.get(path), 200){subscripts(self.read_at)}"

    def _body(self, variant: str = "") -> str:
        return body_source(self.resource, self.known, variant)

    def _path(self, method: str, variable: str = "") -> str:
        return self.resource.item(method).path_source(**{self.name: variable or self.name})

    def _add(self, name: str, lines: Sequence[str], methods: Sequence[str], fault: str) -> None:
        checks = [self.create.operation, *(self.resource.on_item[method] for method in methods)]
        self.findings.add_test(self.resource.plural, name, lines, checks, fault)


def _fault_of_a_change(follows: Sequence[str]) -> str:
    """A row that has moved to a new path has no earlier reply there, which the trial could give again."""
    return "GET values" if follows else "writes"


def _for_each_variant(lines: Sequence[str]) -> list[str]:
    return [f"for variant in range({SHOWN}):", *(f"    {line}" for line in lines)]


def _sends(plan: CallPlan, variable: str, response: Answer) -> list[str]:
    return [
        f"reply = {plan.call_source(variable, 'path')}",
        f"assert reply.status_code == {response.status}, reply.text",
    ]


def _counts(before: Any, after: Any, noun: str) -> Iterator[str]:
    """Write the number or the length of a list that is named for a new row, and went from 0 to 1 with it."""
    read = "expect(api.get(path), 200)"
    old = dict(leaves(before))
    for path, value in leaves(after):
        is_named = bool(path) and noun in map(singular, snake_case(str(path[-1])).split("_"))
        if is_named and type(value) is int and value == 1 and old.get(path) == 0 and len(path) <= 2:
            yield read + subscripts(path)
    for name, value in after.items() if isinstance(after, dict) else ():
        if (
            singular(snake_case(name)) == noun
            and at(before, [name]) == []
            and isinstance(value, list)
            and len(value) == 1
        ):
            yield f"len({read}{subscripts([name])})"
