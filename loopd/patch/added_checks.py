"""This rule tells whether a patch takes away a check that the breaking change added, and so probably meant."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Literal, NamedTuple

from loopd.languages import language_of, role_of
from loopd.languages.language import UNPARSABLE, text_of
from loopd.languages.outline import FALSE, NONE, NOTHING, TRUE, Node, Outline
from loopd.languages.sites import words_in
from loopd.patch.weakening import all_of, any_of, fixed_truth, reachable, rejects, safety_settings
from loopd.text import one_line

# These match the words of a name, in lower case and with spaces between them.
_AUTH = (
    r"auth|authn|authz|authenticat\w+|authori[sz]\w+|login|logged in|permissions?|roles?|admins?|staff|superuser"
    r"|scopes?|owner|owns|tenant|jwt|bearer|api key|csrf|signature|acl|current user|guards?|protect(?:ed)?|forbidden"
    r"|signed in"
)
_ACCESS = re.compile(rf"\b(?:{_AUTH})\b")
_CHECK = re.compile(
    rf"\b(?:{_AUTH}|verif\w+|valid\w*|check|ensure|assert|require[ds]?|enforce|saniti[sz]e|throttl\w+|limit(?:er)?"
    r"|ratelimit|quota|clamp|restrict\w*|deny|reject|security)\b"
)
_FORMAT = re.compile(
    r"^(?:email(?: str)?|uuid\d*|(?:any )?(?:http )?url|regexp?|pattern|enum|literal|one of|nonempty|nonnegative|refine"
    r"|strict(?: \w+)?|(?:positive|negative|non negative)(?: int| float)?|con(?:int|str|float|list|decimal)|choices)$"
)
_CEILING = re.compile(r"\b(?:max(?:imum)?|limit|cap|quota|ceiling|allowed|allowlist|whitelist|public|exempt|lte?|le)\b")
_FLOOR = re.compile(r"\b(?:min(?:imum)?|floor|required|blocked|blocklist|banned|denied|reserved|protected|gte?|ge)\b")
_SCHEMA_LIBRARY = re.compile(r"(?i)^(?:zod|z|joi|yup|valibot|marshmallow|rest_framework\.serializers)\.")
_CALLER = re.compile(rf"\b(?:{_AUTH}|user|org|organi[sz]ation|account id)\b")
_FILTERS = re.compile(r"^(?:filter|where|find|get object|get or)\b")
_COMMENT_OR_IMPORT = re.compile(r"\s*(?:#(?!\[)|//|/?\*|import\b|from\b|using\b|use\b|require\b\s*[\"'])")
_SETTING_IN_TEXT = re.compile(r"""([\w.-]+)["']?\s*:?[:=]\s*(?:["']?(\d[\w.]*)|\[([^]]*)\])""")
_REFUSAL_IN_TEXT = re.compile(
    r"\b(?:raise|throw|abort|halt|panic|Errorf?|Err|errors\.New|4(?:0[0-39]|1[035]|2[29]))\b"
    r"|(?i:bad_?request|unauthori[sz]ed|forbidden|unprocessable|too_?many|too_?large)"
)
_SHORTEST_CUT = 10  # a shorter slice more likely takes a prefix apart than sets a limit


class _Check(NamedTuple):
    kind: Literal["refusal", "named", "clamp", "setting", "field", "access", "line"]
    name: str  # it stays the same when an operator or a constant in the check changes
    needs: frozenset[Node] = frozenset()  # all that must hold for it to apply, with the constants that it reads
    strictness: float = 0
    ways_round: int = 0  # the branches, early returns and handlers by which a request may miss it
    is_repeat: bool = False  # it names a further test in a condition that is listed already

    def count_in(self, checks: list["_Check"]) -> int:
        """Count the checks that do at least what this one does."""
        return sum(
            (self.kind == other.kind and (self.name == other.name or self.kind == "refusal"))
            and other.needs <= self.needs
            and other.strictness >= self.strictness
            and other.ways_round <= self.ways_round
            for other in checks
            if not other.is_repeat
        )


def removed_check(file: str, parent: bytes, culprit: bytes, today: bytes, patched: bytes) -> str | None:
    """Name a check that the change from `parent` to `culprit` added or tightened, and that the patch takes away."""
    if role_of(file) == "prose":
        return None
    before, after, unpatched, left = _read(file, (parent, culprit, today, patched))
    added = _added(before, after) | _tightened(before, after)
    for check in unpatched:
        if (check.kind, check.name) in added and check.count_in(left) < check.count_in(unpatched):
            return _describe(check, file, text_of(parent), text_of(today))
    return None


def _read(file: str, versions: tuple[bytes, ...]) -> list[list[_Check]]:
    """List the checks of each version. All are read in the same way, so that they can be compared."""
    language = language_of(file, max(versions, key=len))
    try:
        outlines = [language.outline(data) if data else Outline(NOTHING) for data in versions]
        if not any(outline.is_rough for outline in outlines):
            return [list(_checks(outline)) for outline in outlines]
    except UNPARSABLE:
        pass
    return [list(_checks_in_text(text_of(data))) for data in versions]


def _added(before: list[_Check], after: list[_Check]) -> set[tuple[str, str]]:
    """Find the new checks. One that only takes another's place is new if it asks more about who is calling."""
    old, new = (Counter((check.kind, check.name) for check in checks) for checks in (before, after))
    grown = Counter(check.kind for check in after) - Counter(check.kind for check in before)
    replaced = {word for _, name in old - new for word in _ACCESS.findall(name)}
    return {
        (kind, name)
        for kind, name in new - old
        if kind in grown or kind == "named" or set(_ACCESS.findall(name)) - replaced
    }


def _tightened(before: list[_Check], after: list[_Check]) -> set[tuple[str, str]]:
    gain: dict[tuple[str, str], float] = {}
    for sign, checks in ((-1, before), (1, after)):
        for check in checks:
            gain[check.kind, check.name] = gain.get((check.kind, check.name), 0) + sign * check.strictness
    old, new = (Counter((check.kind, check.name) for check in checks) for checks in (before, after))
    return {key for key in new if old[key] == new[key] and gain[key] > 1e-9}


def _describe(check: _Check, file: str, parent: str, today: str) -> str:
    """Name the check by the new line that is most like it, since an outline has no positions."""
    old, wanted = set(map(str.strip, parent.split("\n"))), set(check.name.split())

    def likeness(line: str) -> tuple[bool, bool, int]:
        shared = len(wanted.intersection(words_in(line)))
        return shared > 0 and line not in old, not _COMMENT_OR_IMPORT.match(line), shared

    lines = [line.strip() for line in today.split("\n")]
    line = max(lines, key=likeness)
    return f"`{one_line(line, 80)}` ({file}:{lines.index(line) + 1})"


def _words(text: str) -> str:
    return " ".join(filter(str.isalpha, words_in(text)))


def _own_name(node: Node) -> str:
    return _words(node.label.rpartition(".")[2])


def _mentioned(node: Node) -> str:
    """Give the words of the names and strings in a piece of code, in no order of its own."""
    return " ".join(sorted({_words(part.label) for part in node.walk()} - {""}))


def _checks(code: Outline) -> Iterator[_Check]:
    constants = {pair.label: pair for pair in code.all("pair") if pair.label.isupper()}
    finders = (_refusals, _access, _clamps, _handed_on, _calls, _settings, _fields)
    for node, ways_round in _walk(code.root):
        for check in (check for find in finders for check in find(node)):
            read = {constants.get(part.label) for need in check.needs for part in need.walk() if part.kind == "name"}
            yield check._replace(needs=check.needs.union(filter(None, read)), ways_round=ways_round)
    for name, is_safe in safety_settings(code):
        yield _Check("setting", _words(name), strictness=is_safe)


def _walk(node: Node, ways_round: int = 0) -> Iterator[tuple[Node, int]]:
    """List the nodes that can run, each with the number of ways in which its function can get round it."""
    if node.kind == "function":
        ways_round = 0
    yield node, ways_round
    swallowed = any(part.kind == "catch" and not rejects(part.parts[1]) for part in node.parts)
    for place, part in enumerate(reachable(node)):
        yield from _walk(part, ways_round + swallowed + (node.kind == "if" and place > 0))
        if node.kind == "block" and part.kind == "if":
            ways_round += any(step.kind == "return" and not _turns_away(step) for step in part.walk())


def _turns_away(branch: Node) -> bool:
    """Tell whether a branch rejects the caller, or leaves with nothing, an error or a redirect."""
    if branch.kind == "block":
        return any(map(_turns_away, reachable(branch)))
    if branch.kind == "return" and set(branch.parts) <= {NOTHING, NONE, Node("list"), Node("table"), Node("literal")}:
        return True
    says_no = (
        re.search(r"\b(?:errors?|redirect|invalid|denied)\b", _words(part.label)) or part.value in range(400, 430)
        for part in branch.walk()
    )
    is_logged = re.search(r"\b(?:log|logg\w+|console|print)\b", _words(branch.label))
    return rejects(branch) or (branch.kind in ("return", "call", "pair") and not is_logged and any(says_no))


def _refusals(node: Node) -> Iterator[_Check]:
    """List the tests on which the code turns a caller away."""
    reasons: list[Node] = []
    if node.kind == "if" and fixed_truth(node.parts[0]) is None:
        condition, then, otherwise = node.parts
        reasons = any_of(condition) if _turns_away(then) else any_of(condition, False) * _turns_away(otherwise)
    elif node.kind == "catch" and any(part.value in range(400, 430) for part in node.walk()):
        yield _Check("refusal", _mentioned(node), frozenset([node]))
    elif node.kind == "function" and re.search(rf"^(?:is|has|can|may) |{_CHECK.pattern}", _words(node.label)):
        answers = (step.parts[0] for step in node.walk() if step.kind == "return" and step.parts)
        reasons = [
            why for answer in answers if answer.kind in ("compare", "and", "or") for why in any_of(answer, False)
        ]
    elif node.kind == "block" and len(node.parts) > 1 and rejects(node.parts[-1]):
        # Whoever is not let through by an earlier return is turned away at the end.
        passes = (step.parts[0] for step in node.parts if step.kind == "if" and not _turns_away(step.parts[1]))
        reasons = [why for condition in passes for why in any_of(condition, False)]
    for reason in reasons:
        for place, test in enumerate(_tests(reason)):
            yield _Check("refusal", _mentioned(test), frozenset(all_of(reason)), is_repeat=place > 0)


def _tests(condition: Node) -> list[Node]:
    if condition.kind in ("and", "or", "not"):
        return [test for part in condition.parts for test in _tests(part)]
    return [condition]


def _access(node: Node) -> Iterator[_Check]:
    """List the comparisons and the filters of queries that depend on who is calling."""
    is_sql = node.kind == "literal" and " WHERE " in node.label
    tests = [Node("literal", test) for test in re.split(r" WHERE | AND ", node.label)[1:]] if is_sql else []
    if node.kind == "compare":
        tests = [node]
    elif node.kind == "call" and _FILTERS.search(_own_name(node)):
        tests = [part for argument in node.parts[1:] for part in argument.walk() if part.kind == "pair"]
    for test in tests:
        if _CALLER.search(words := _mentioned(test)):
            yield _Check("access", words, frozenset([test]))


def _clamps(node: Node) -> Iterator[_Check]:
    """List the places where a value is cut down to a bound."""
    name = _own_name(node) if node.kind == "call" else ""
    is_clamp = name in ("min", "max", "clip") and len(node.parts) > 2
    if node.kind == "if" and (test := node.parts[0]).kind == "compare" and test.value in ("<", "<=", ">", ">="):
        then, otherwise = node.parts[1:]
        assigned = (set(step.parts) for step in then.walk() if step.kind == "pair")
        is_clamp = set(test.parts) in ({then, otherwise}, *assigned)
    elif node.parts and (name in ("slice", "substring") or (node.kind, node.value) == ("other", "Slice")):
        end = node.parts[-1]
        is_clamp = (_number(end) or 0) >= _SHORTEST_CUT or bool(_CEILING.search(_own_name(end)))
    if is_clamp:
        yield _Check("clamp", _mentioned(node), frozenset([node]))


def _handed_on(node: Node) -> Iterator[_Check]:
    """List decorators and hooks that are named as checks, and all middleware and dependencies, whatever their names."""
    name, arguments = _own_name(node) if node.kind == "call" else "", node.parts[1:]
    if name in ("use", "depends", "security", "add middleware"):
        guards = list(arguments)
    elif name in ("get", "post", "put", "patch", "delete", "all") and arguments and arguments[0].label.startswith("/"):
        guards = [each for part in arguments[1:-1] for each in (part.parts if part.kind == "list" else [part])]
    elif node.kind in ("decorator", "list", "pair") or name in ("add hook", "register"):
        is_hook = node.kind != "pair" or re.match(r"pre \w+|on request|before\b", _own_name(node))
        guards = [part for part in node.parts if is_hook and _CHECK.search(_own_name(part))]
    else:
        guards = []
    yield from (_Check("named", _own_name(guard)) for guard in guards if guard.kind in ("name", "member"))


def _calls(node: Node) -> Iterator[_Check]:
    """List the checks that are called, and the constraints of schemas."""
    if node.kind == "decorator" and re.match(r"is |matches|length", _own_name(node)):
        yield _Check("named", _own_name(node), frozenset(node.parts))
    if node.kind != "call":
        return
    name, arguments = _own_name(node), node.parts[1:]
    # A schema's `.min(8, "Too short")` sets a bound, and `min(8, size)` is a clamp.
    is_bound = arguments and all(each.kind in ("literal", "table", "pair") for each in arguments[1:])
    if is_bound and (strictness := _strictness(name, arguments[0])) is not None:
        yield _Check("setting", name, strictness=strictness)
    elif _CHECK.search(name) or _FORMAT.search(name) or re.search(r"(?i)schema\.(?:safe)?(?:parse|load)", node.label):
        roles = _mentioned(Node("list", "", arguments)) if _ACCESS.search(name) else ""
        yield _Check("named", name, frozenset(arguments))
        yield from [_Check("access", roles, frozenset(arguments))] if roles else ()


def _number(node: Node) -> float | None:
    """Give a number that is written out, also as a product such as `5 * 1024`, or with a unit such as "5mb"."""
    if node.kind == "arithmetic" and node.value in ("*", "Mult"):
        left, right = map(_number, node.parts)
        return None if left is None or right is None else left * right
    found = re.fullmatch(r"(?i)(-?\d{1,30}(?:\.\d+)?) ?(?:([kmg]?)b|/\w+| per \w+)?", str(node.value))
    if node.kind != "literal" or not found:
        return None
    return float(found[1]) * 1024.0 ** " kmg".index((found[2] or " ").lower())


def _strictness(name: str, value: Node) -> float | None:
    """Measure a setting that is named as a bound, such that more is stricter."""
    sign = 1 if _FLOOR.search(name) else -1 if _CEILING.search(name) else 0
    size = len(value.parts) if value.kind == "list" else _number(value)
    if value.kind == "call" and _own_name(value) in ("set", "frozenset") and len(value.parts) == 2:
        return _strictness(name, value.parts[1])
    return sign * size if sign and size is not None else None


def _settings(node: Node) -> Iterator[_Check]:
    if node.kind != "pair":
        return
    name, value = _own_name(node), node.parts[1]
    if (strictness := _strictness(name, value)) is not None:
        yield _Check("setting", name, strictness=strictness)
    elif value in (TRUE, FALSE) and name in ("required", "strict", "nullable", "blank", "additional properties"):
        yield _Check("setting", name, strictness=(value == TRUE) == (name in ("required", "strict")))
    elif _FORMAT.search(name) and value.kind in ("literal", "list") and name not in ("email", "url", "uuid"):
        yield _Check("named", name, frozenset([value]))
    elif name == "extra" and value.label == "forbid":
        yield _Check("named", "extra forbid")


def _fields(node: Node) -> Iterator[_Check]:
    """List the fields that a schema requires, and the types that constrain them."""
    if node.kind == "other" and node.value == "AnnAssign":
        yield _Check("field", _words(node.parts[0].label), frozenset(node.parts[1:]))
    elif node.kind == "pair" and node.parts[1].kind == "call":
        used = [part.label for part in node.parts[1].walk()]
        is_optional = any(re.search(r"(?:^|\.)(?:optional|nullish|default|partial)$", label) for label in used)
        if any(map(_SCHEMA_LIBRARY.search, used)) and not is_optional:
            yield _Check("field", _words(node.label))
    elif node.kind == "name" and node.label.startswith("pydantic.") and _FORMAT.search(_own_name(node)):
        yield _Check("named", _own_name(node))


def _checks_in_text(text: str) -> Iterator[_Check]:
    """List the lines that look like checks, for other languages and for code that does not parse."""
    lines = [line for line in text.split("\n") if line.strip() and not _COMMENT_OR_IMPORT.match(line)]
    for place, line in enumerate(lines):
        words = _words(line)
        if bounds := list(_bounds_in_text(line[:300])):
            yield from bounds
        elif re.search(r"\b(?:if|unless)\b", line) and _REFUSAL_IN_TEXT.search("\n".join(lines[place : place + 3])):
            yield _Check("line", words, frozenset(Node("literal", token) for token in re.findall(r"\d+|[<>!]", line)))
        elif _CHECK.search(words) or re.search(r"\b(?:min|max|not (?:null|blank|empty))\b", words):
            yield _Check("line", words)


def _bounds_in_text(line: str) -> Iterator[_Check]:
    for name, number, members in _SETTING_IN_TEXT.findall(line):
        listed = Node("list", "", tuple(Node("literal", each) for each in members.split(",") if each.strip()))
        if (strictness := _strictness(_words(name), Node("literal", number) if number else listed)) is not None:
            yield _Check("setting", _words(name), strictness=strictness)
