"""Draft what must hold of a list: it agrees with its items, and it is filtered, sorted, paged and counted rightly."""

import json
import operator
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any
from urllib.parse import parse_qsl

from loopd.drafts.call_plans import CallPlan
from loopd.drafts.caller import Answer, Caller, at
from loopd.drafts.findings import Findings
from loopd.drafts.inputs import PASSWORD, SHOWN, TIME, is_id_name, is_unique
from loopd.drafts.items import body_source, create_source
from loopd.drafts.openapi import GUESSED, Operation
from loopd.drafts.relations import relations
from loopd.drafts.resources import Resource, Row, RowMaker, find_rows, places_in
from loopd.drafts.source import Source, literal, snake_case, subscripts
from loopd.traffic.compare import leaves

MAX_FIELDS = 6
# The names that frameworks use. Each is tried only where the document names none for that job.
LIMITS = ("limit", "_limit", "per_page", "page_size", "pageSize", "size", "take")
OFFSETS = ("offset", "skip", "_start", "start")
PAGES = ("page", "_page")
SORTS = ("sort", "_sort", "ordering", "order_by", "sort_by", "sortBy", "order")
DIRECTIONS = ("order", "_order", "direction", "sort_order", "sort_dir", "dir")
SEARCHES = ("q", "search", "query")
COMPARISONS = (
    *(f"{{}}{joint}{word}" for joint in ("_", "__") for word in ("gte", "lte", "gt", "lt", "ne")),
    *("min_{}", "max_{}", "gt_{}", "lt_{}", "not_{}", "{}_min", "{}_max", "{}[gte]", "{}[lte]"),
)
_TESTS: dict[str, Callable[[Any, Any], bool]] = {
    **{f"operator.{name}": getattr(operator, name) for name in ("eq", "ne", "ge", "gt", "le", "lt")},
    "contains": lambda text, part: isinstance(text, str) and part.lower() in text.lower(),
}
# What a word in a parameter's name promises. A filter that does something else is reported, and not drafted.
_PROMISES = {
    **{
        word: (f"operator.{test}",)
        for word, test in zip(("gte", "gt", "lte", "lt"), ("ge", "gt", "le", "lt"), strict=True)
    },
    **dict.fromkeys(("min", "from", "after", "since"), ("operator.ge", "operator.gt")),
    **dict.fromkeys(("max", "to", "before", "until"), ("operator.le", "operator.lt")),
    **dict.fromkeys(("ne", "not", "exclude"), ("operator.ne",)),
}

Filter = tuple[str, str, Source]  # a parameter, a field and a test


@dataclass
class ListDrafter:
    caller: Caller
    findings: Findings
    known: Mapping[str, Resource]
    resource: Resource
    things: RowMaker
    own: Sequence[Row] = ()  # rows that were just made, oldest first

    def __post_init__(self) -> None:
        self.plan, self.plural = self.resource.listing, self.resource.plural
        self.described = {each.name: each.schema for each in self.plan.operation.parameters if each.place == "query"}
        self.first = self._get({})
        self.rows: list[Row] = self._rows_in(self.first) or []
        self.key = subscripts([self.resource.key])
        self.filters: list[Filter] = []

    def draft(self) -> None:
        resource = self.resource
        shape = self.findings.add_shape(
            f"{self.name}_LIST", self.plan.operation, 200, [self.first.json], bool(self.own)
        )
        if not self.rows:
            self._add(f"{self.plural}_are_listed", [f"assert_shape(expect(api.get(path), 200), {shape})"], "GET types")
            return
        if self.own:
            body = body_source(resource, self.known, "variant")
            lines = [f"return [{create_source(resource, body)} for variant in range({SHOWN})]"]
            self.findings.add_fixture(self.plural, lines)
        self._draft_listing(shape)
        if resource.key and len(self.rows) >= SHOWN and len(set(self._keys(self.rows))) == len(self.rows):
            self._draft_filters()
            self._draft_search()
            self._draft_sorting()
            self._draft_paging()

    @property
    def name(self) -> str:
        return self.resource.name.upper()

    @cached_property
    def fields(self) -> list[str]:
        """List the fields that every row has, of one type, with values that differ. Those that we set come first."""
        names = [
            name
            for name in self.caller.names.without_maps(self.rows)[0]
            if not PASSWORD.search(name.lower())
            if any({type(row.get(name)) for row in self.rows} <= kind for kind in ({str}, {int, float}, {bool}))
            if len({row[name] for row in self.rows}) > 1
        ]
        return sorted(names, key=lambda name: not (self.resource.create and name in self.resource.create.fields))

    def _draft_listing(self, shape: str) -> None:
        resource, place = self.resource, self.resource.rows_at or ()
        variable = "reply" if place else "rows"
        lines = [f"{variable} = expect(api.get(path), 200)", f"assert_shape({variable}, {shape})"]
        lines += [f"rows = reply{subscripts(place)}"] if place else []
        if self.own and set(self._keys(self.own)) <= set(self._keys(self.rows)):
            lines.append(f"assert {self._key_set(self.plural)} <= {self._key_set('rows')}")
        else:
            lines.append("assert rows")
        if found := relations([{"row": row} for row in self.caller.names.without_maps(self.rows[:50])], "row"):
            lines += ["for row in rows:", *(f"    {line}" for line in found)]
        lines += self._default_order()
        checks = []
        if "GET" in resource.on_item and resource.key and (agreement := self._agreement()):
            lines += ["", *agreement]
            checks.append(resource.on_item["GET"])
        self._add(f"{self.plural}_are_listed", lines, "GET types", *checks)
        if self.own and resource.owners and (owner := self.known[resource.owners[-1]]).create:
            elsewhere = {**self.things, owner.name: self.things.create(owner, 1)}
            if self._rows_in(self.plan.send(self.caller, elsewhere, {})) == []:
                other = f"other = {create_source(owner, body_source(owner, self.known, 'variant=1'))}"
                lines = [
                    f"assert {resource.rows_source()}",
                    other,
                    f"path = {self.plan.path_source(**{owner.name: 'other'})}",
                ]
                lines.append(f"assert {resource.rows_source()} == []")
                self._add(f"{self.plural}_are_not_listed_under_another_{owner.name}", lines, "GET rows")

    def _default_order(self) -> list[str]:
        """Write a check of the list's order, unless that is only the order of creation, which may be chance."""
        is_as_made = [key for key in self._keys(self.rows) if key in self._keys(self.own)] == self._keys(self.own)
        for name in sorted(self._sortable(), key=lambda name: name != self.resource.key):
            values = [row[name] for row in self.rows]
            descends = values == sorted(values, reverse=True)
            ascends = values == sorted(values) and bool(self.own) and not is_as_made
            if len(set(values)) > SHOWN and (descends or ascends):
                check = f"assert values == sorted(values{', reverse=True' if descends else ''})"
                return [f"values = [row[{literal(name)}] for row in rows]", check]
        return []

    def _agreement(self) -> list[str]:
        """Write that a listed row is what is read by itself, in the fields that both have."""
        resource, some = self.resource, self.rows[:3]
        reads = [resource.call(self.caller, "GET", self.things, row).json for row in some]
        places = places_in(reads[0])
        place = next((each for each in places if at(reads[0], (*each, resource.key)) == some[0][resource.key]), None)
        if place is None:
            return []
        pairs = [(row, at(read, place) or {}) for row, read in zip(some, reads, strict=True)]
        same = [
            name for name in some[0] if all(name in row and read.get(name, ...) == row[name] for row, read in pairs)
        ]
        path = resource.item("GET").path_source(**{resource.name: "row"})
        lines = ["row = rows[-1]", f"path = {path}", f"read = expect(api.get(path), 200){subscripts(place)}"]
        if all(row == read for row, read in pairs):
            return [*lines, "assert read == row"]
        if not self.own:
            shape = self.findings.add_shape(self.name, resource.on_item["GET"], 200, reads, False)
            lines.append(f"assert_shape({'api.responses[-1].json()' if place else 'read'}, {shape})")
        return [*lines, f"for field in {literal(same)}:", "    assert read[field] == row[field], field"]

    def _draft_filters(self) -> None:
        taken = {*LIMITS, *OFFSETS, *PAGES, *SORTS, *DIRECTIONS, *SEARCHES}
        named = [found for name in self.described if name not in taken and (found := self._described_filter(name))]
        fields = self.fields[:MAX_FIELDS]
        if not any(parameter == name for parameter, name, _ in named if name in self._set_by_callers()):
            named += filter(None, (self._filter(name, name) for name in fields if name not in self.described))
            amounts = [name for name in fields if type(self.rows[0][name]) in (int, float) and not is_id_name(name)]
            spellings = [each for each in COMPARISONS if amounts and self._filter(each.format(amounts[0]), amounts[0])]
            named += filter(None, (self._filter(each.format(name), name) for name in amounts[:2] for each in spellings))
        self.filters = list(dict.fromkeys(named))
        if not self.filters:
            return
        self.findings.definitions[f"{self.name}_FILTERS"] = f"{self.name}_FILTERS = {literal(self.filters)}"
        lines = [*self._other_parents(), f"rows = {self.resource.rows_source()}"]
        lines += [
            f"for parameter, field, keeps in {self.name}_FILTERS:",
            "    value = sorted(row[field] for row in rows)[len(rows) // 2]",
            f"    found = {self.resource.rows_source('{parameter: ' + self._as_text('value') + '}')}",
            "    assert all(keeps(row[field], value) for row in found), parameter",
            f"    wanted = {{row{self.key} for row in rows if keeps(row[field], value)}}",
            f"    assert wanted <= {self._key_set('found')}, parameter",
        ]
        self._add(f"{self.plural}_can_be_filtered", lines, "query")

    def _set_by_callers(self) -> list[str]:
        return list(self.resource.create.fields) if self.resource.create else self.fields

    def _as_text(self, variable: str) -> str:
        has_flag = any(isinstance(self.rows[0][name], bool) for _, name, _ in self.filters)
        return f"json.dumps({variable}) if isinstance({variable}, bool) else {variable}" if has_flag else variable

    def _other_parents(self) -> list[str]:
        """Write the making of one more row, which refers to other things than the rest do."""
        resource = self.resource
        names = [name for name in self.known if name in resource.references(self.known) and name not in resource.owners]
        filtered = {snake_case(name).removesuffix("_id") for _, name, _ in self.filters}
        names = [name for name in names if self.known[name].create and self.known[name].noun in filtered]
        lines = []
        for name in names if self.own else ():
            parent = self.known[name]
            lines.append(f"other_{name} = {create_source(parent, body_source(parent, self.known, 'variant=1', names))}")
        return [*lines, create_source(resource, body_source(resource, self.known, "variant=1", names))] if lines else []

    def _described_filter(self, parameter: str) -> Filter | None:
        words = snake_case(parameter).split("_")
        rest = [word for word in words if word not in {*_PROMISES, "like", "contains", "icontains", "eq", "filter"}]
        spellings = (rest, [*rest, "at"], [*rest, "id"]) if rest else ()
        named = [name for name in self.rows[0] if snake_case(name).split("_") in spellings]
        for name in (each for each in named if each in self.fields) if named or rest else self._sortable():
            if found := self._filter(parameter, name, is_described=bool(named)):
                return found
        return None

    def _filter(self, parameter: str, name: str, is_described: bool = False) -> Filter | None:
        """Find the one test that explains which rows come back, for a middle value and then for its neighbours."""
        values = sorted({row[name] for row in self.rows})
        promised = next((_PROMISES[word] for word in snake_case(parameter).split("_") if word in _PROMISES), None)
        tests = list(_TESTS)
        middle = values[len(values) // 2]
        is_text = isinstance(middle, str) and len(middle) > 8 and not TIME.fullmatch(middle)
        for value in dict.fromkeys([middle, values[0], values[-1], *([middle[2:].swapcase()] if is_text else [])]):
            if (found := self._list({parameter: json.dumps(value) if isinstance(value, bool) else value})) is None:
                if value in values:
                    return None
                continue
            tests = [test for test in tests if self._explains(found, lambda row: _TESTS[test](row.get(name), value))]  # noqa: B023
            if not tests:
                break
        kept = [test for test in tests if test in (promised or ("operator.eq", "contains"))]
        is_ignored = found is not None and self._keys(found) == self._keys(self.rows)
        if is_described and not kept and ((tests and promised) or (is_ignored and not tests)):
            does = f"acts as {tests[0]}" if tests else "has no effect"
            self.findings.add_problem(self.plan.operation, f"The parameter {parameter} {does} on {name}.")
        return (parameter, name, Source(kept[0])) if kept else None

    def _explains(self, found: Sequence[Row], keeps: Callable[[Row], bool]) -> bool:
        try:
            return all(map(keeps, found)) and set(self._keys(filter(keeps, self.rows))) <= set(self._keys(found))
        except TypeError:
            return False

    def _draft_search(self) -> None:
        row = next((each for each in self.rows if self._keys([each]) == self._keys(self.own[:1])), self.rows[0])
        texts = [name for name in self.fields if isinstance(row[name], str) and not TIME.fullmatch(row[name])]
        texts = [name for name in texts if len(row[name]) > 8]
        for parameter, name in ((parameter, name) for parameter in self._names(SEARCHES) for name in texts[:2]):
            for change in (".upper()", ""):
                value = row[name][1:].upper() if change else row[name][1:]
                found = self._list({parameter: value}) or []
                if (
                    row in found
                    and len(found) < len(self.rows)
                    and all(value.lower() in json.dumps(each).lower() for each in found)
                ):
                    lines = [
                        f"row = {self.plural}[0]"
                        if name in (self.own or [{}])[0]
                        else f"row = {self.resource.rows_source()}[0]",
                        f"value = row[{literal(name)}][1:]{change}",
                        f"found = {self.resource.rows_source(f'{{{literal(parameter)}: value}}')}",
                        f"assert row{self.key} in {self._key_set('found')}",
                        "assert all(contains(json.dumps(each), value) for each in found)",
                    ]
                    self._add(f"{self.plural}_can_be_searched", lines, "query")
                    return

    def _sortable(self) -> list[str]:
        """Leave out text that we did not write, since how it sorts depends on the database."""
        sent = self.resource.create.fields if self.resource.create else {}
        return [
            name
            for name in self.fields
            if type(value := self.rows[0][name]) in (int, float)
            or (isinstance(value, str) and (TIME.fullmatch(value) or is_unique(sent.get(name))))
        ]

    def _draft_sorting(self) -> None:
        sorts: list[tuple[dict[str, str], str, bool]] = []
        for parameter in self._names(SORTS):
            schema = self.described.get(parameter)
            allowed = (schema.enum or schema.items.enum) if schema else ()
            fields = [name for name in self._sortable() if not allowed or name in allowed]
            for name in fields[:MAX_FIELDS]:
                if self._sorts({parameter: name}, name, False):
                    down = next(
                        (each for each in self._descending(parameter, name) if self._sorts(each, name, True)), None
                    )
                    if down or not self._sorts({}, name, False):
                        sorts += [({parameter: name}, name, False), *([(down, name, True)] if down else [])]
            if sorts:
                break
        if sorts:
            self.findings.definitions[f"{self.name}_ORDERS"] = f"{self.name}_ORDERS = {literal(sorts)}"
            lines = [
                f"for params, field, descending in {self.name}_ORDERS:",
                f"    rows = {self.resource.rows_source('params')}",
                "    values = [row[field] for row in rows]",
                "    assert len(values) > 1",
                "    assert values == sorted(values, reverse=descending), params",
            ]
            self._add(f"{self.plural}_can_be_sorted", lines, "query")

    def _descending(self, parameter: str, name: str) -> Iterator[dict[str, str]]:
        yield {parameter: f"-{name}"}
        yield from ({parameter: name, each: "desc"} for each in self._names(DIRECTIONS) if each != parameter)
        yield from ({parameter: f"{name}{joint}desc"} for joint in ":,")

    def _sorts(self, params: Mapping[str, str], name: str, descends: bool) -> bool:
        values = [row.get(name) for row in (self._list(params) if params else self.rows) or []]
        is_comparable = len(values) == len(self.rows) and all(
            isinstance(each, str) == isinstance(values[0], str) and each is not None for each in values
        )
        return is_comparable and values == sorted(values, reverse=descends)  # type: ignore[type-var]

    def _draft_paging(self) -> None:
        keys = self._keys(self.rows)
        limit = next(
            (name for name in self._names(LIMITS) if self._keys(self._list({name: 2}) or []) == keys[:2]), None
        )
        if not limit:
            for name in self.described.keys() & LIMITS:
                if len(found := self._list({name: 2}) or []) > 2:
                    self.findings.add_problem(self.plan.operation, f"With {name}=2 it gives {len(found)} rows.")
            return
        pages: list[tuple[dict[str, int], int, int]] = [({limit: 2}, 0, 2)]
        for name, value, start in (
            *((name, 1, 1) for name in self._names(OFFSETS)),
            *((name, n, 1) for name in self._names(PAGES) for n in (2, 1)),
        ):
            if self._keys(self._list({limit: 1, name: value}) or []) == keys[start : start + 1]:
                pages.append(({limit: 1, name: value}, start, start + 1))
        lines = [f"rows = {self.resource.rows_source()}", f"assert len(rows) >= {SHOWN}"]
        lines += [f"for params, start, end in {literal(pages)}:", f"    page = {self.resource.rows_source('params')}"]
        lines += ["    assert page == rows[start:end], params", *self._next_page(limit)]
        self._add(f"{self.plural}_come_in_pages", lines, "query")
        self._draft_total(limit)

    def _next_page(self, limit: str) -> list[str]:
        first = self._get({limit: 1})
        links = {f"reply.headers[{literal(name.title())}]": text for name, text in first.headers if "next" in name}
        links |= {
            f"reply.json(){subscripts(path)}": text for path, text in self._facts(first) if "next" in str(path).lower()
        }
        if rel := re.search(r'<([^>]*)>; rel="next"', first.header("link")):
            links["""re.search('<([^>]*)>; rel="next"', reply.headers["Link"])[1]"""] = rel[1]
        for source, link in links.items():
            path, _, query = (self.caller.own_path(str(link)) or "").partition("?")
            if path == self.plan.path(self.things) and self._keys(
                self._list(dict(parse_qsl(query))) or []
            ) == self._keys(self.rows[1:2]):
                return [
                    "",
                    f"reply = api.get(path, params={literal({limit: 1})})",
                    f"link = urllib.parse.urlsplit({source})",
                    "params = urllib.parse.parse_qs(link.query)",
                    f"assert {self.resource.rows_source('params')} == rows[1:2]",
                ]
        return []

    def _draft_total(self, limit: str) -> None:
        """Find the count of all rows, which stays the same on a page of one."""
        whole, one = self._get({limit: 10}), self._get({limit: 1})
        size = len(self._rows_in(whole) or [])

        def totals(response: Answer) -> dict[str, int]:
            in_body = {f"reply.json(){subscripts(path)}": n for path, n in self._facts(response) if type(n) is int}
            in_headers = {
                f"int(reply.headers[{literal(name.title())}])": int(text)
                for name, text in response.headers
                if text.isascii() and text.isdigit()
            }
            return {
                source: n
                for source, n in (in_body | in_headers).items()
                if re.search("(?i)total|count|matched", source)
            }

        fitting = (source for source, n in totals(whole).items() if min(n, 10) == size and totals(one).get(source) == n)
        if not (source := next(fitting, None)):
            return
        lines, asked = [], ["{}"]
        for parameter, name, _ in (each for each in self.filters if each[2] in ("operator.eq", "contains")):
            narrowed = self._get({limit: 10, parameter: self.rows[0][name]})
            if 0 < len(self._rows_in(narrowed) or []) == totals(narrowed).get(source, 0) < size:
                lines += [f"rows = {self.resource.rows_source()}", "assert rows", f"value = rows[0][{literal(name)}]"]
                asked.append(literal({parameter: Source("value")}))
                break
        lines += [
            f"for params in [{', '.join(asked)}]:",
            f"    rows = {self.resource.rows_source(f'{{**params, {literal(limit)}: 10}}')}",
            f"    reply = api.get(path, params={{**params, {literal(limit)}: 1}})",
            f"    total = {source}",
            "    assert 0 < len(rows) == min(total, 10), params",
        ]
        self._add(f"{self.plural}_are_counted", lines, "GET rows")

    def _facts(self, response: Answer) -> list[tuple[tuple[str | int, ...], Any]]:
        """Give what a reply says beside its rows."""
        place = self.resource.rows_at
        (reply,) = self.caller.names.without_maps([response.json])
        return [(path, value) for path, value in leaves(reply) if place and path[:1] != place]

    def _names(self, usual: Sequence[str]) -> Sequence[str]:
        """Give the usual names that the document has, or all of them if it says little."""
        plain = {snake_case(name) for name in usual}
        described = [name for name in self.described if snake_case(name) in plain]
        return described or ([] if len(self.described) > 3 else usual)

    def _get(self, params: Mapping[str, Any]) -> Answer:
        # A server error for a parameter that was only guessed is not held against the route.
        operation = (
            self.plan.operation
            if params.keys() <= self.described.keys()
            else replace(self.plan.operation, summary=GUESSED)
        )
        return self.caller.send(operation, self.plan.path(self.things), params)

    def _list(self, params: Mapping[str, Any]) -> list[Row] | None:
        return self._rows_in(self._get(params))

    def _rows_in(self, response: Answer) -> list[Row] | None:
        rows = at(response.json, self.resource.rows_at or ())
        is_list = response.status == 200 and isinstance(rows, list) and all(isinstance(row, dict) for row in rows)
        return rows if is_list else None

    def _keys(self, rows: Iterable[Row]) -> list[str]:
        return [repr(row.get(self.resource.key)) for row in rows]

    def _key_set(self, variable: str) -> str:
        return f"{{row{self.key} for row in {variable}}}"

    def _add(self, name: str, lines: Sequence[str], fault: str, *checks: Operation) -> None:
        lines = [f"path = {self.plan.path_source()}", *lines]
        needs = [self.plural] if self.own and self.rows else []
        self.findings.add_test(self.plural, name, lines, [self.plan.operation, *checks], fault, needs=needs)


def draft_narrowed_list(
    findings: Findings, resource: Resource, parent: Resource, plan: CallPlan, things: RowMaker
) -> None:
    """Draft that a list below a parent has that parent's row, and that the list of a new parent is empty."""
    own = RowMaker(things.caller, things.resources, things.cleanup)
    key, other = own[resource.name][resource.key], own.create(parent, 1)
    with_row, without = (plan.send(own.caller, {parent.name: each}, {}).json for each in (own[parent.name], other))
    place = find_rows(with_row, plan.operation, findings.names)
    if (
        place is not None
        and [row.get(resource.key) for row in at(with_row, place)] == [key]
        and at(without, place) == []
    ):
        rows, named = f"expect(api.get(path), 200){subscripts(place)}", subscripts([resource.key])
        lines = [
            f"other = {create_source(parent, body_source(parent, own.resources, 'variant=1'))}",
            f"path = {plan.path_source()}",
            f"rows = {rows}",
            f"assert [row{named} for row in rows] == [{resource.name}{named}]",
            f"path = {plan.path_source(**{parent.name: 'other'})}",
            f"assert {rows} == []",
        ]
        name = f"the_{parent.name}_lists_only_its_own_{resource.plural}"
        findings.add_test(resource.plural, name, lines, [plan.operation], "GET rows")
