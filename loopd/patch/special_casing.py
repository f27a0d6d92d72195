"""Tell a patch that answers particular inputs from one that mends the rule. Only the code's structure is read."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from loopd.languages.outline import NOTHING, Node, Outline, Value
from loopd.patch.change import Change
from loopd.patch.weakening import rejects

_TRIVIAL = frozenset[Value]((0, 1, -1, ""))
_ASSIGNMENTS = ("annotated", "AugAssign", "augmented_assignment_expression", "assignment_statement", "expression_list")
_BRANCH_IN_TEXT = re.compile(r"\b(?:if|elif|elsif|unless|when|case)\b")
_LITERAL_IN_TEXT = re.compile(r"""(?:\breturn|\bthen|[-=]>|(?<![<>=!])=)\s*(?:-?\d|["']|true\b|false\b)""")


class _Case(NamedTuple):
    """A branch, or an entry of a table."""

    equalities: frozenset[tuple[Node, Value]]  # each is something that must equal a constant
    literals: frozenset[Value]  # that it then gives
    condition: Node | None = None


def gives_the_tests_answer(change: Change, test_text: str) -> str | None:
    """Say how the patch copies a value from the test into a reply, if it does. The gate refuses that."""
    tested = _tested(test_text)
    answers = tested - {node.value for node in change.before.all("literal")}
    for case, singled_out in _singling_out(change, tested):
        if case.literals & answers and (case.condition or not all(isinstance(each, str) for each in singled_out)):
            return f"it singles out {_shown(singled_out)}"
    if change.lost(_computed_returns) and (given := answers.intersection(change.gained(_constant_returns))):
        return f"it returns {_shown(given)} in the place of a computed value"
    return None


def special_case(change: Change, test_text: str, last_green: Outline | None) -> str | None:
    """Say what special case the patch adds, if any. What the last green commit had does not count."""
    if change.after.is_rough:
        return _special_case_in_text(change, last_green)
    tested, restored = _tested(test_text), set(_cases(last_green)) if last_green else set()
    known = {node.value for node in change.before.all("literal")}
    for case, singled_out in _singling_out(change, tested):
        if case not in restored and (case.literals & tested - known if case.condition is None else singled_out - known):
            return f"it singles out {_shown(singled_out)}, which the invariant uses"
    if len(list(_branches(change.after))) > len(list(_branches(change.before))):
        for case in change.gained(_cases):
            literals = case.literals if change.only_adds_lines else case.literals & tested - known
            if case.condition and case not in restored and literals:
                return f"it adds a condition under which {_shown(literals)} is given"
    return None


def _special_case_in_text(change: Change, last_green: Outline | None) -> str | None:
    def lines(code: Outline) -> Counter[str]:
        return Counter(node.label.strip() for node in code.root.parts if node.kind == "literal")

    restored = lines(last_green) if last_green else Counter()
    added = "\n".join(lines(change.after) - (lines(change.before) | restored))
    if change.only_adds_lines and _BRANCH_IN_TEXT.search(added) and _LITERAL_IN_TEXT.search(added):
        return "it adds a condition under which a literal is given"
    return None


def _singling_out(change: Change, tested: frozenset[Value]) -> Iterator[tuple[_Case, set[Value]]]:
    """List the new cases that apply when something equals a value of the test's.

    Where the code already tells kinds apart by that same thing, one more kind is an ordinary fix.
    """
    old = {each for case in _cases(change.before) for each in case.equalities if each[1] not in _TRIVIAL}
    kinds = {subject for subject, value in old if isinstance(value, str) or subject.kind == "table"}
    for case in _cases(change.after):
        if values := {value for subject, value in case.equalities - old if subject not in kinds} & tested:
            yield case, values


def _shown(values: set[Value] | frozenset[Value]) -> str:
    return " and ".join(sorted(ascii(each)[:80].removesuffix(".0") for each in values if _is_short(each))[:3])


def _is_short(value: Value) -> bool:
    return isinstance(value, str) or abs(value) < 1e300  # Python refuses to print a huge number


@lru_cache(maxsize=4)
def _tested(test_text: str) -> frozenset[Value]:
    """Find the test's values in its text, since it may be in any language, and inputs are in URLs too."""
    strings = [one or other for one, other in re.findall(r"\"([^\"\n]*+)\"|'([^'\n]*+)'", test_text)]
    in_urls = re.findall(r"(?<=[/=])[\w.@-]++(?=[/?&\"'`])", test_text)
    numbers = re.findall(r"(?<![\w.])-?\d[\d_]{0,30}+(?:\.\d+)?", test_text)
    return frozenset([*strings, *in_urls, *(float(number.replace("_", "")) for number in numbers)]) - _TRIVIAL


def _is_constant(node: Node) -> bool:
    return node.kind == "literal" and not node.parts


def _cases(code: Outline) -> Iterator[_Case]:
    pairs = [pair.parts for pair in code.all("pair")]
    constants = {key: value for key, value in pairs if key.label.isupper() and value.kind in ("literal", "list")}
    for condition, holds, outcome in _branches(code):
        if not rejects(outcome):
            equalities = frozenset(_equalities(condition, holds, constants))
            yield _Case(equalities, frozenset(_literals(outcome)), condition)
    names = {id(value): key.label for key, value in pairs}
    for table in code.all("table"):
        subject = Node("table", names.get(id(table), ""))
        for key, value in (entry.parts for entry in table.parts if entry.kind == "pair"):
            keys = filter(_is_constant, key.parts if key.kind == "list" else (key,))
            yield _Case(frozenset((subject, each.value) for each in keys), frozenset(_literals(value)))


def _branches(code: Outline) -> Iterator[tuple[Node, bool, Node]]:
    """List each condition, its truth, and what then happens."""
    for condition, then, otherwise in (branch.parts for branch in code.all("if")):
        yield condition, True, then
        if otherwise != NOTHING:
            yield condition, False, otherwise
    yield from ((node.parts[0], True, node.parts[1]) for node in code.all("catch"))
    for node in code.all("and", "or"):
        if node.parts[-1].kind == "pair":  # as in `small && (price = 5)`
            yield node.parts[0], node.kind == "and", node.parts[-1]
    for block in code.all("block"):
        for first, second in pairwise(block.parts):
            is_otherwise = first.kind == "if" and second.kind == "return" and not rejects(first.parts[1])
            if is_otherwise and any(map(_is_constant, second.parts)):
                yield first.parts[0], False, second


def _equalities(condition: Node, holds: bool, constants: dict[Node, Node]) -> Iterator[tuple[Node, Value]]:
    if condition.kind in ("and", "or", "not"):
        for part in condition.parts:
            yield from _equalities(part, holds != (condition.kind == "not"), constants)
    elif condition.kind == "compare" and condition.value in (("==", "in") if holds else ("!=", "not in")):
        left, right = (constants.get(side, side) if side.kind == "name" else side for side in condition.parts)
        for value in right.parts if "in" in str(condition.value) and right.kind == "list" else [right]:
            yield from _compared(left, value)


def _compared(left: Node, right: Node) -> Iterator[tuple[Node, Value]]:
    if left.kind == right.kind == "list":
        for one, other in zip(left.parts, right.parts, strict=False):
            yield from _compared(one, other)
    elif right.kind == "list":
        yield from ((left, item.value) for item in right.parts if _is_constant(item))
    elif _is_constant(left) != _is_constant(right):
        yield (right, left.value) if _is_constant(left) else (left, right.value)


def _literals(outcome: Node) -> Iterator[Value]:
    """List the constants that a piece of code returns, assigns or hands on. An index or a key is none of them."""
    if _is_constant(outcome) or outcome.kind == "flag":
        yield outcome.value
    elif outcome.kind in ("list", "table") and not outcome.parts:
        yield "[]" if outcome.kind == "list" else "{}"
    elif outcome.kind == "call" and outcome.label.endswith(".get"):
        yield from _literals(Node("block", "", outcome.parts[2:]))
    elif outcome.kind in ("pair", "call", "if"):
        yield from _literals(Node("block", "", outcome.parts[1:]))
    elif outcome.kind in ("block", "return", "list", "table", "arithmetic") or outcome.value in _ASSIGNMENTS:
        yield from (value for part in outcome.parts for value in _literals(part))


def _constant_returns(code: Outline) -> Iterator[Value]:
    return (part.value for node in code.all("return") for part in node.parts if _is_constant(part))


def _computed_returns(code: Outline) -> Iterator[str]:
    return ("computed" for node in code.all("return") for part in node.parts if not _is_constant(part))
