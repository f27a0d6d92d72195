"""Find what holds in every sample: echoed values, sums, products, counts, and the state that a new thing starts in."""

import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise, permutations
from typing import Any

from loopd.drafts.inputs import PASSWORD, TIME, is_id_name
from loopd.drafts.source import literal, snake_case, subscripts

MIN_DISTINCT = 3  # values of a number, before anything is believed of it
MIN_SAMPLES = 4
MAX_OPERANDS = 12
MAX_LINES = 15  # of each kind, in one draft
CENT = 0.011

Scene = Mapping[str, Any]  # the variables of a draft, with their values in one sample


@dataclass(frozen=True)
class Term:
    """A term is an expression, with its value in each sample."""

    source: str
    values: tuple[Any, ...]
    root: str = ""
    path: tuple[str, ...] = ()

    @property
    def distinct(self) -> int:
        return len(set(map(repr, self.values)))

    @property
    def words(self) -> set[str]:
        return set(snake_case(" ".join(self.path)).split("_")) - {"id"}

    @property
    def is_amount(self) -> bool:
        is_number = all(type(value) in (int, float) and abs(value) < 1e9 for value in self.values)
        return is_number and not (self.path and (is_id_name(self.path[-1]) or self._is_counter))

    @property
    def _is_counter(self) -> bool:
        """Two counters that began together agree in every sample."""
        return len(self.values) >= MIN_SAMPLES and all(b - a == 1 for a, b in pairwise(self.values))


def echoed(scenes: Sequence[Scene], reply: str, sent: str) -> list[str]:
    """Name the fields that come back as they were sent."""
    return [
        name
        for name in scenes[0][sent]
        if not PASSWORD.search(name.lower())
        if all(isinstance(each[reply], dict) and each[reply].get(name, ...) == each[sent].get(name) for each in scenes)
    ]


def relations(scenes: Sequence[Scene], reply: str, sent: str = "") -> list[str]:
    """Write assertions about the variable `reply`, in terms of itself, of what was sent, and of the other variables."""
    same = echoed(scenes, reply, sent) if sent else []
    lines = [f"assert {reply}{subscripts([name])} == {sent}{subscripts([name])}" for name in same]
    if len(same) > 2:
        lines = [f"for field in {literal(same)}:", f"    assert {reply}[field] == {sent}[field], field"]
    terms = [term for root in sorted(scenes[0], key=lambda name: name != reply) for term in _terms(scenes, root)]
    said: set[frozenset[str]] = set()
    for target in terms:
        if target.root != reply or not target.path or target.path[0] in same or len(scenes) < MIN_SAMPLES:
            continue
        if origin := _copied_from(target, terms, sent, scenes[0]):
            lines.append(f"assert {target.source} == {origin.source}")
        elif target.is_amount and target.distinct >= MIN_DISTINCT and target.path[0] not in scenes[0]:
            formula, operands = next(_formulas(target, terms), (None, frozenset()))
            if formula and (involved := operands | {target.source}) not in said:
                said.add(involved)
                is_whole = all(type(value) is int for value in (*formula.values, *target.values))
                expected = formula.source if is_whole else f"pytest.approx({formula.source}, abs={CENT})"
                lines.append(f"assert {target.source} == {expected}")
    return lines[:MAX_LINES] + ([] if reply == "line" else _within_lines(scenes, reply))


def first_state(scenes: Sequence[Scene], reply: str, sent: str) -> list[str]:
    """Write assertions about what was not sent and is always the same: a flag, a count of zero, or a status."""
    lines = []
    for term in _terms(scenes, reply):
        # What is nested may be another thing, such as the row's author, whose state other tests change.
        if len(term.path) == 1 and term.distinct == 1 and term.path[0] not in {*scenes[0][sent], *scenes[0]}:
            value, name = term.values[0], snake_case(term.path[-1])
            if isinstance(value, bool):
                lines.append(f"assert {term.source} is {value}")
            elif value == 0 or (name in ("status", "state") and str(value).isalpha() and len(str(value)) < 20):
                lines.append(f"assert {term.source} == {literal(value)}")
    return lines[:MAX_LINES]


def _terms(scenes: Sequence[Scene], root: str, path: tuple[str, ...] = ()) -> Iterator[Term]:
    """Give each scalar that all samples have, and what can be added up in each list."""
    values = _values(scenes, root, path)
    source = root + subscripts(path)
    if all(isinstance(value, dict) for value in values):
        for key in values[0] if len(path) < 3 else ():
            if all(key in value for value in values):
                yield from _terms(scenes, root, (*path, key))
    elif all(isinstance(value, list) for value in values):
        yield Term(f"len({source})", tuple(map(len, values)))
        lines = [line for value in values for line in value]
        keys = (
            [
                term.path[0]
                for term in _terms([{"line": line} for line in lines], "line")
                if lines and term.is_amount and len(term.path) == 1
            ][:6]
            if root != "line" and lines
            else []
        )
        for factors in (*combinations(keys, 1), *combinations(keys, 2)):
            product = " * ".join(f"line{subscripts([key])}" for key in factors)
            sums = tuple(sum(math.prod(line[key] for key in factors) for line in value) for value in values)
            yield Term(f"sum({product} for line in {source})", sums)
    elif not any(value is None or isinstance(value, dict | list) for value in values):
        yield Term(source, tuple(values), root, path)


def _values(scenes: Sequence[Scene], root: str, path: Sequence[str]) -> list[Any]:
    values = [scene[root] for scene in scenes]
    for key in path:
        values = [value[key] for value in values]
    return values


def _copied_from(target: Term, terms: Sequence[Term], sent: str, variables: Scene) -> Term | None:
    """Find the input that a field repeats. Numbers and times agree by chance, so their names must agree too."""
    is_text = all(isinstance(value, str) and len(value) > 8 and not TIME.fullmatch(value) for value in target.values)
    for term in terms:
        if term.root not in ("", target.root) and term.values == target.values and term.distinct >= MIN_DISTINCT:
            is_named_alike = bool(term.words & target.words)
            if term.root == sent and (is_text or is_named_alike):
                return term
            is_own_field = len(target.path) == 1 and target.path[0] not in variables
            if is_own_field and (is_text or (is_named_alike and term.is_amount)):
                return term
    return None


def _formulas(target: Term, terms: Sequence[Term]) -> Iterator[tuple[Term, frozenset[str]]]:
    """Give the formulas that come to the target in every sample, simplest first, each with its operands."""
    amounts = [term for term in terms if term.is_amount and term is not target and set(term.values) - {0, 1}]
    for term in amounts:
        if not term.root and _agree(term.values, target.values):
            yield term, frozenset({term.source})
    by_values = {term.values: term for term in reversed(amounts) if not _agree(term.values, target.values)}
    operands = sorted(by_values.values(), key=amounts.index)[:MAX_OPERANDS]
    forms: list[tuple[str, Callable[..., Any]]] = [
        ("{} * {}", operator.mul),
        ("{} + {}", operator.add),
        ("{} - {}", operator.sub),
        ("{} + {} + {}", lambda a, b, c: a + b + c),
        ("{} + {} - {}", lambda a, b, c: a + b - c),
        ("{} * {} + {}", lambda a, b, c: a * b + c),
        ("{} * {} - {}", lambda a, b, c: a * b - c),
    ]
    for form, compute in forms:
        for chosen in permutations(operands, form.count("{}")):
            values = tuple(map(compute, *(term.values for term in chosen)))
            if _agree(values, target.values):
                sources = [term.source for term in chosen]
                yield Term(form.format(*sources), values), frozenset(sources)


def _agree(these: Sequence[float], those: Sequence[float]) -> bool:
    return all(abs(one - other) < CENT for one, other in zip(these, those, strict=True))


def _within_lines(scenes: Sequence[Scene], reply: str) -> list[str]:
    replies = [scene[reply] for scene in scenes]
    loops: list[str] = []
    for key in replies[0] if all(isinstance(each, dict) for each in replies) else ():
        if all(isinstance(each.get(key), list) for each in replies):
            lines = [{"line": line} for each in replies for line in each[key]]
            if lines and len(loops) < MAX_LINES and (found := relations(lines, "line")):
                loops += [f"for line in {reply}{subscripts([key])}:", *(f"    {each}" for each in found)]
    return loops
