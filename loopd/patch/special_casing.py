"""Tells a patch that answers the test's own inputs from one that mends the rule.

Honest code shares values with its tests: limits, states, currencies. So a shared value is not enough. It has to be
singled out by equality, in a branch that does more than turn the caller away, and look like one caller's data.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from loopd.patch.outline import Change, Node, Outline, Value
from loopd.patch.weakening import rejects

_TRIVIAL = (0, 1, -1, "")
# These have few possible values, so that naming one is a rule and not a special case.
_ENUMERATED = re.compile(
    r"(?i)(?:^len|length|size|status|status_?code|errno|month|weekday|getday|method|path|version)$"
)
_IDENTIFIES = re.compile(r"(?i:name|email|user|customer|sku|title|text|query|\bid|_id)$|Id$")
_VOCABULARY = re.compile(r"[a-z][a-z_./-]*|[A-Z][A-Z0-9_]*|/.*|\W+")


class _Case(NamedTuple):
    """A branch, or an entry of a table."""

    pins: frozenset[tuple[Node, Value]]  # what has to equal which value
    answers: frozenset[Value]  # the constants that it then gives


def special_casing(change: Change, test_text: str) -> str | None:
    tested = _literals(test_text)
    known = {node.value for node in change.before.all("literal")}
    old_cases = list(_cases(change.before, tested))
    old_pins = {pin for case in old_cases for pin in case.pins}
    # Where the code already tells kinds apart by name, one more kind is an ordinary fix.
    by_kind = {subject for subject, value in old_pins if isinstance(value, str) and value}
    by_kind |= {subject for subject, _ in old_pins if subject.kind == "table"}
    for case in _cases(change.after, tested):
        pins = [(subject, value) for subject, value in case.pins if value in tested]
        new = [(subject, value) for subject, value in pins if (subject, value) not in old_pins]
        telling = [(subject, value) for subject, value in new if value not in _TRIVIAL]
        several = len({subject for subject, _ in pins}) > 1
        answered = any(answer in tested and answer not in _TRIVIAL for answer in case.answers - known)
        if (new and several and answered) or any(
            _is_special(subject, value, value in known, several, answered)
            for subject, value in telling
            if subject not in by_kind or (several and subject.kind == "table")
        ):
            return "it singles out " + " and ".join(sorted({_shown(value) for _, value in pins}))[:200]
    if change.lost(_computed_returns):
        for answer in change.gained(_constant_returns):
            if answer in tested and answer not in known and answer not in _TRIVIAL:
                return f"it returns {_shown(answer)} in the place of a computed value"
    return None


def _is_special(subject: Node, value: Value, is_known: bool, several: bool, answered: bool) -> bool:
    if subject.kind == "table":
        return answered and (several or not isinstance(value, str) or not _VOCABULARY.fullmatch(value))
    if not isinstance(value, str):
        return answered or several or not is_known
    is_data = not _VOCABULARY.fullmatch(value) or bool(_IDENTIFIES.search(_subject_name(subject)))
    return not is_known and (answered or is_data)


def _shown(value: Value) -> str:
    return repr(value)[:80].removesuffix(".0")


@lru_cache(maxsize=4)
def _literals(test_text: str) -> frozenset[Value]:
    """Read as text, because it may be in any language, and because inputs also hide in URLs."""
    strings = [one or other for one, other in re.findall(r"\"([^\"\n]*+)\"|'([^'\n]*+)'", test_text)]
    in_urls = re.findall(r"(?<=[/=])[\w.@-]++(?=[/?&\"'`])", test_text)
    numbers = re.findall(r"(?<![\w.])-?\d[\d_]{0,30}+(?:\.\d+)?", test_text)
    return frozenset([*strings, *in_urls, *(float(number.replace("_", "")) for number in numbers)])


def _is_constant(node: Node) -> bool:
    return node.kind == "literal" and not node.parts


def _subject_name(subject: Node) -> str:
    """For body["name"] and body.get("name") too, it is "name"."""
    keys = [part.label for part in subject.parts if _is_constant(part) and isinstance(part.value, str)]
    return keys[0] if keys else subject.label


def _cases(code: Outline, tested: frozenset[Value]) -> Iterator[_Case]:
    constants = {key: value for key, value in (pair.parts for pair in code.all("pair")) if key.label.isupper()}
    for branch in code.all("if"):
        condition, then, otherwise = branch.parts
        for holds, outcome in ((True, then), (False, otherwise)):
            pins = frozenset(_pins(condition, holds, tested, constants))
            if pins and outcome.parts + (outcome.value,) != ("",) and not rejects(outcome):
                nested = (
                    pin
                    for inner in outcome.parts
                    if inner.kind == "if"
                    for pin in _pins(inner.parts[0], True, tested, constants)
                )
                yield _Case(pins.union(nested), frozenset(_answers(outcome)))
    names = {id(pair.parts[1]): pair.label for pair in code.all("pair")}
    for table in code.all("table"):
        for entry in table.parts:
            if entry.kind == "pair":
                key, value = entry.parts
                keys = key.parts if key.kind == "list" else (key,)
                subjects = (Node("table", f"{names.get(id(table), '')} {at}") for at in range(len(keys)))
                pins = frozenset(
                    (subject, each.value) for subject, each in zip(subjects, keys, strict=True) if _is_constant(each)
                )
                yield _Case(pins, frozenset(_answers(value)))


def _pins(
    condition: Node, holds: bool, tested: frozenset[Value], constants: dict[Node, Node]
) -> Iterator[tuple[Node, Value]]:
    if condition.kind in ("and", "or", "not"):
        for part in condition.parts:
            yield from _pins(part, holds != (condition.kind == "not"), tested, constants)
        if condition.kind == "and" and holds:
            yield from _narrow_range(condition, tested)
    elif condition.kind == "compare" and condition.value in (("==", "in") if holds else ("!=", "not in")):
        left, right = condition.parts
        if right.kind == "name" and right in constants and constants[right].kind == "list":
            right = constants[right]
        for value in right.parts if "in" in str(condition.value) and right.kind == "list" else [right]:
            yield from _equalities(left, value)


def _equalities(left: Node, right: Node) -> Iterator[tuple[Node, Value]]:
    if left.kind == right.kind == "list":
        for one, other in zip(left.parts, right.parts, strict=False):
            yield from _equalities(one, other)
    elif right.kind == "list":
        yield from (
            (Node("member", at, (left,)), item.value) for at, item in enumerate(right.parts) if _is_constant(item)
        )
    elif _is_constant(left) != _is_constant(right):
        subject, constant = (right, left) if _is_constant(left) else (left, right)
        if subject.value not in ("%", "typeof") and not _ENUMERATED.search(_subject_name(subject)):
            yield subject, constant.value


def _narrow_range(condition: Node, tested: frozenset[Value]) -> Iterator[tuple[Node, Value]]:
    """6.9 < price < 7.1 is another way to say 7."""
    bounds: dict[Node, list[float]] = {}
    for part in condition.parts:
        if part.kind == "compare":
            for subject, value in _equalities(*part.parts):
                if not isinstance(value, str):
                    bounds.setdefault(subject, []).append(value)
    for subject, values in bounds.items():
        low, high = min(values), max(values)
        if high - low <= min(2, abs(high) / 4):
            yield from ((subject, value) for value in tested if not isinstance(value, str) and low < value < high)


def _answers(outcome: Node) -> Iterator[Value]:
    if _is_constant(outcome):
        yield outcome.value
    elif outcome.kind in ("block", "return", "list", "table", "pair", "call", "if"):
        for part in outcome.parts[outcome.kind in ("pair", "call", "if") :]:
            yield from _answers(part)


def _constant_returns(code: Outline) -> Iterator[Value]:
    return (part.value for node in code.all("return") for part in node.parts if _is_constant(part))


def _computed_returns(code: Outline) -> Iterator[str]:
    return ("computed" for node in code.all("return") for part in node.parts if not _is_constant(part))
