"""This rule tells a patch that answers the test's own inputs from one that mends the rule.

Honest code shares values with its tests: limits, states, currencies. So a shared value is not enough. It has to be
singled out by equality, in a branch that does more than turn the caller away, and look like one caller's data.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from loopd.languages.outline import NOTHING, Node, Outline, Value
from loopd.patch.change import Change
from loopd.patch.weakening import rejects

_TRIVIAL = frozenset[Value]((0, 1, -1, ""))
# These have few possible values, so that naming one is a rule and not a special case.
_ENUMERATED = re.compile(
    r"(?i)(?:^len|length|size|status|status_?code|errno|month|weekday|getday|method|path|version)$"
)
_IDENTIFIES = re.compile(r"(?i:name|email|user|customer|sku|title|text|query|\bid|_id)$|Id$")
_VOCABULARY = re.compile(r"[a-z][a-z_./-]*|[A-Z][A-Z0-9_]*|/.*|\W+")


class _Pin(NamedTuple):
    """A pin is something that has to equal a value."""

    subject: Node
    value: Value


class _Case(NamedTuple):
    """A case is a branch, or an entry of a table."""

    pins: frozenset[_Pin]
    answers: frozenset[Value]  # the constants that it then gives


def special_casing(change: Change, test_text: str) -> str | None:
    """Say how the patch special-cases the test, if it does."""
    tested = _literals(test_text)
    known = {node.value for node in change.before.all("literal")}
    giveaways = tested - known - _TRIVIAL
    old_pins = {pin for case in _cases(change.before, tested) for pin in case.pins}
    for case in _cases(change.after, tested):
        pins = {pin for pin in case.pins if pin.value in tested}
        several = len({pin.subject for pin in pins}) > 1
        answered = bool(case.answers & giveaways)
        for pin in pins - old_pins:
            if (several and answered) or _is_special(pin, old_pins, pin.value in known, several or answered):
                return "it singles out " + " and ".join(sorted({_shown(pin.value) for pin in pins}))[:200]
    if change.lost(_computed_returns) and (answers := giveaways.intersection(change.gained(_constant_returns))):
        return f"it returns {min(map(_shown, answers))} in the place of a computed value"
    return None


def _is_special(pin: _Pin, old_pins: set[_Pin], is_known: bool, is_telling: bool) -> bool:
    subject, value = pin
    if value in _TRIVIAL:
        return False
    siblings = [old.value for old in old_pins if old.subject == subject and old.value not in _TRIVIAL]
    if subject.kind == "table":
        return is_telling and not siblings and not (isinstance(value, str) and _VOCABULARY.fullmatch(value))
    if not isinstance(value, str):
        return is_telling or not is_known
    if is_known or siblings:  # where the code tells kinds apart by name, one more kind is an ordinary fix
        return False
    return not _VOCABULARY.fullmatch(value) or bool(_IDENTIFIES.search(_subject_name(subject)))


def _shown(value: Value) -> str:
    return repr(value)[:80].removesuffix(".0")


@lru_cache(maxsize=4)
def _literals(test_text: str) -> frozenset[Value]:
    """Find the test's values in its text, since it may be in any language, and inputs also hide in URLs."""
    strings = [one or other for one, other in re.findall(r"\"([^\"\n]*+)\"|'([^'\n]*+)'", test_text)]
    in_urls = re.findall(r"(?<=[/=])[\w.@-]++(?=[/?&\"'`])", test_text)
    numbers = re.findall(r"(?<![\w.])-?\d[\d_]{0,30}+(?:\.\d+)?", test_text)
    return frozenset([*strings, *in_urls, *(float(number.replace("_", "")) for number in numbers)])


def _is_constant(node: Node) -> bool:
    return node.kind == "literal" and not node.parts


def _subject_name(subject: Node) -> str:
    """Name what is compared. For body["name"] and body.get("name") too, that is "name"."""
    keys = [part.label for part in subject.parts if _is_constant(part) and isinstance(part.value, str)]
    return keys[0] if keys else subject.label


def _cases(code: Outline, tested: frozenset[Value]) -> Iterator[_Case]:
    pairs = [pair.parts for pair in code.all("pair")]
    constants = {key: value for key, value in pairs if key.label.isupper() and value.kind in ("literal", "list")}
    for condition, holds, outcome in _branches(code):
        if (pins := set(_pins(condition, holds, tested, constants))) and not rejects(outcome):
            for inner in outcome.parts:
                pins.update(_pins(inner.parts[0], True, tested, constants) if inner.kind == "if" else ())
            yield _Case(frozenset(pins), frozenset(_answers(outcome)))
    names = {id(value): key.label for key, value in pairs}
    for table in code.all("table"):
        for key, value in (entry.parts for entry in table.parts if entry.kind == "pair"):
            keys = enumerate(key.parts if key.kind == "list" else (key,))
            name = names.get(id(table), "")
            pins = {_Pin(Node("table", f"{name} {at}"), each.value) for at, each in keys if _is_constant(each)}
            yield _Case(frozenset(pins), frozenset(_answers(value)))


def _branches(code: Outline) -> Iterator[tuple[Node, bool, Node]]:
    """List each condition, its truth, and what then happens."""
    for condition, then, otherwise in (branch.parts for branch in code.all("if")):
        yield condition, True, then
        if otherwise != NOTHING:
            yield condition, False, otherwise
    for block in code.all("block"):
        for first, second in pairwise(block.parts):
            if first.kind == "if" and second.kind == "return" and any(map(_is_constant, second.parts)):
                yield first.parts[0], False, second


def _pins(condition: Node, holds: bool, tested: frozenset[Value], constants: dict[Node, Node]) -> Iterator[_Pin]:
    if condition.kind in ("and", "or", "not"):
        for part in condition.parts:
            yield from _pins(part, holds != (condition.kind == "not"), tested, constants)
        if condition.kind == "and" and holds:
            yield from _narrow_range(condition, tested)
    elif condition.kind == "compare" and condition.value in (("==", "in") if holds else ("!=", "not in")):
        left, right = (constants.get(side, side) if side.kind == "name" else side for side in condition.parts)
        for value in right.parts if "in" in str(condition.value) and right.kind == "list" else [right]:
            yield from _equalities(left, value)


def _equalities(left: Node, right: Node) -> Iterator[_Pin]:
    if left.kind == right.kind == "list":
        for one, other in zip(left.parts, right.parts, strict=False):
            yield from _equalities(one, other)
    elif right.kind == "list":
        yield from (
            _Pin(Node("member", at, (left,)), item.value) for at, item in enumerate(right.parts) if _is_constant(item)
        )
    elif _is_constant(left) != _is_constant(right):
        subject, constant = (right, left) if _is_constant(left) else (left, right)
        if subject.value not in ("%", "typeof") and not _ENUMERATED.search(_subject_name(subject)):
            yield _Pin(subject, constant.value)


def _narrow_range(condition: Node, tested: frozenset[Value]) -> Iterator[_Pin]:
    """Pin a value that a narrow range holds: 6.9 < price < 7.1 is another way to say 7."""
    bounds: dict[Node, list[float]] = {}
    for part in condition.parts:
        if part.kind == "compare":
            for subject, value in _equalities(*part.parts):
                if not isinstance(value, str):
                    bounds.setdefault(subject, []).append(value)
    for subject, values in bounds.items():
        low, high = min(values), max(values)
        if high - low <= min(2, abs(high) / 4):
            yield from (_Pin(subject, value) for value in tested if not isinstance(value, str) and low < value < high)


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
