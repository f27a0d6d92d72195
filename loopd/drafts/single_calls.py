"""Draft routes that do not list, create or change rows, such as a report, a calculation, an action or a setting."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from loopd.drafts.call_plans import CallPlan, SentPlan, learn
from loopd.drafts.caller import FORM, Answer, Caller, Identity, at
from loopd.drafts.findings import Findings
from loopd.drafts.inputs import SHOWN, Input, InputMaker, made, written
from loopd.drafts.names import name_of_call
from loopd.drafts.openapi import GUESSED, Operation, Schema
from loopd.drafts.relations import relations
from loopd.drafts.resources import Resource, RowMaker, last_word
from loopd.drafts.source import literal, names_in, renamed, snake_case, subscripts

# Changing one of these fields of a setting or a profile cannot lock anyone out.
_LABEL = re.compile(r"(?:(?:full|first|display)_)?name|title|description|bio|note|label|motto")


@dataclass
class CallDrafter:
    caller: Caller
    findings: Findings
    known: Mapping[str, Resource]
    maker: InputMaker
    new_user: Callable[[], Identity] | None = None
    # The actions that worked on each path's thing, in order.
    done: dict[str, list[CallPlan]] = field(default_factory=dict)

    def draft(self, start: CallPlan, things: RowMaker) -> None:
        """Draft a call by itself, or else after the actions that came before it, as a delivery follows an order."""
        operation = start.operation
        owner = " ".join(each.source for each in start.arguments.values())
        earlier = self.done.setdefault(owner, []) if owner else []
        learned = self._learn(start, things, [])
        steps: Sequence[CallPlan] = []
        if isinstance(learned, Answer) and earlier:
            learned, steps = self._learn(start, things, earlier), list(earlier)
        if isinstance(learned, Answer):
            self.findings.add_obstacle(operation, f"It answers {learned}")
            return
        plan, tries = learned
        is_certain = self.caller.ends_login.get(str(operation))
        if is_certain or (is_certain is not None and self.new_user and not start.arguments):
            self.draft_for_newcomer(start, things, "Calling it ends the login.")
        elif operation.media_type == FORM and tries[0].response.page.forms:
            self.findings.add_obstacle(operation, "It answers with a form, so it may not have taken what was sent.")
        else:
            earlier += [plan] if operation.method != "GET" else []
            self._draft_call(plan, tries, steps)

    def draft_for_newcomer(self, start: CallPlan, things: RowMaker, harm: str) -> None:
        """Draft a call that may harm its caller's account, with an account that is made just for it."""
        if not self.new_user:
            self.findings.add_obstacle(start.operation, harm)
            return
        newcomer = self.new_user()

        def attempt(plan: CallPlan, variant: int) -> SentPlan:
            sent = made(plan.fields, variant, things)
            with self.caller.acting_as(newcomer):
                return SentPlan(things, sent, plan.send(self.caller, things, sent))

        if isinstance(learned := learn(start, self.maker, attempt, variants=1), Answer):
            self.findings.add_obstacle(start.operation, f"It answers {learned}")
        else:
            self._draft_call(*learned, [], "newcomer")

    def draft_once(self, plan: CallPlan) -> None:
        """Draft a call with the fields that it has, and try no others."""
        sent = made(plan.fields, 0, {})
        if (response := plan.send(self.caller, {}, sent)).ok:
            self._draft_call(plan, [SentPlan({}, sent, response)], [])
        else:
            self.findings.add_obstacle(plan.operation, f"It answers {response}")

    def _learn(
        self, start: CallPlan, things: RowMaker, steps: Sequence[CallPlan]
    ) -> tuple[CallPlan, Sequence[SentPlan]] | Answer:
        def attempt(plan: CallPlan, variant: int) -> SentPlan:
            own = things.family([])[variant]
            for step in steps:
                step.send(self.caller, own, made(step.fields, 0, own))
            sent = made(plan.fields, variant, own)
            return SentPlan(own, sent, plan.send(self.caller, own, sent))

        return learn(start, self.maker, attempt)

    def _draft_call(
        self, plan: CallPlan, tries: Sequence[SentPlan], steps: Sequence[CallPlan], client: str = "api"
    ) -> None:
        operation, first = plan.operation, tries[0].response
        lines = [f"assert {step.call_source(written(step.fields, variant=0))}.status_code < 300" for step in steps]
        lines += [f"sent = {written(plan.fields, variant=None if tries[1:] else 0)}"] if plan.fields else []
        call = plan.call_source("sent" if plan.fields else "{}")
        replies = [each.response.json for each in tries]
        shape = ""
        if first.json is not None:
            title = (operation.reply_schema(first.status) or Schema()).keywords.get("title")
            name = snake_case(title) if isinstance(title, str) and title.isidentifier() else ""
            name = name or f"{operation.method}_{last_word(operation.path) or 'root'}"
            shape = self.findings.add_shape(f"{name}_reply".upper(), operation, first.status, replies, False)
        if shape:
            used = [each for each in names_in("\n".join([*lines, call])) if each in self.known]
            scenes = [
                {"reply": reply, "sent": each.sent, **{name: each.things[name] for name in used}}
                for reply, each in zip(self.caller.names.without_maps(replies), tries, strict=True)
            ]
            lines += [f"reply = expect({call}, {first.status})", f"assert_shape(reply, {shape})"]
            lines += relations(scenes, "reply", "sent")
        else:
            lines += [f"reply = {call}", f"assert reply.status_code == {first.status}"]
            if kind := re.match(r"[\w.+-]+/[\w.+-]+", first.header("content-type")):
                lines.append(f"assert reply.headers.get_content_type() == {literal(kind[0].lower())}")
        varies = "variant" in names_in("\n".join(lines))
        decorator = f'@pytest.mark.parametrize("variant", range({SHOWN}))' if varies else ""
        fault = f"{operation.method} types" if shape not in ("", "dict", "list") else "status"
        lines = renamed(lines, "api", client)
        self.findings.add_test(self._topic(plan), name_of_call(operation), lines, [operation], fault, decorator)

    def draft_setting(self, operation: Operation, arguments: Mapping[str, Input], things: RowMaker) -> None:
        """Draft a change to a single thing that is always there, and put it back afterwards."""
        plan = CallPlan(operation, arguments)
        reader = Operation("GET", operation.path, GUESSED)
        whole = read_now.json if (read_now := self.caller.send(reader, plan.path(things))).ok else None
        place = tuple(whole) if isinstance(whole, dict) and [type(each) for each in whole.values()] == [dict] else ()
        plan, before = replace(plan, wrapper="".join(place)), at(whole, place)
        described = operation.body.properties if operation.body and not place else {}
        labels = [
            name
            for name, value in (before.items() if isinstance(before, dict) else ())
            if isinstance(value, str | None)
            and _LABEL.fullmatch(snake_case(name))
            and (name in described or not described)
        ]
        if not labels:
            self.findings.add_obstacle(operation, "It would change something that the draft did not create.")
            return
        name, is_whole = labels[0], operation.method == "PUT"
        rest = before if is_whole else {}
        response = plan.send(self.caller, things, {**rest, name: "Changed"})
        after = at(self.caller.send(reader, plan.path(things)).json, place)
        if response.ok:
            plan.send(self.caller, things, {**rest, name: before[name]})
        if not response.ok or at(after, [name]) != "Changed":
            self.findings.add_obstacle(operation, f"Changing {name} answers {response}")
            return
        key, read = literal(name), f"expect(api.get(path), 200){subscripts(place)}"
        lines = [
            f"path = {plan.path_source()}",
            f"before = {read}",
            f"loopd_cleanup(lambda: {plan.call_source('before' if is_whole else f'{{{key}: before[{key}]}}', 'path')})",
            f'change = {{{"**before, " if is_whole else ""}{key}: unique("Birch")}}',
            f"expect_status({plan.call_source('change', 'path')}, {response.status})",
            f"assert {read}[{key}] == change[{key}]",
        ]
        self.findings.add_test(self._topic(plan), name_of_call(operation), lines, [operation], "writes")

    def _topic(self, plan: CallPlan) -> str:
        owners = [name for each in plan.arguments.values() for name in names_in(each.source) if name in self.known]
        return self.known[owners[-1]].plural if owners else "routes"
