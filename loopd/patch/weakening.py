"""This rule finds the ways in which a patch makes code let more through."""

import re
from collections.abc import Iterator

from loopd.languages.outline import FALSE, NONE, TRUE, Node, Outline
from loopd.languages.sites import words_in
from loopd.patch.change import Change

_CHECK = re.compile(
    r"\b(?:verif\w+|validat\w+|check|ensure|assert|require[ds]?|enforce|guard|auth|authenticat\w+|authori[sz]\w+"
    r"|permissions?|permitted|allowed|csrf|sanitize|escape|compare digest|timing safe|checkpw|raise for|can"
    r"|current user)\b"
)
_SAFEGUARD = re.compile(
    r"\b(?:verif\w+|validat\w+|checks?|enforce|auth|authentication|authori[sz]ation|require|csrf|ssl|tls|secure"
    r"|reject unauthorized|http ?only|autoescape)\b"
)
_LOOPHOLE = re.compile(r"\b(?:skip|disabled?|bypass|insecure|unsafe|ignore|no|allow (?:all|any|anonymous|unsigned))\b")
_ALWAYS_OPEN = re.compile(r"\b(?:insecure|unsafe|allow (?:all|any|anonymous|unsigned)|ignore expiration)\b")
_OFF_SWITCHES = ("CERT_NONE", "_create_unverified_context", "AllowAny", "csrf_exempt")
_REJECTS = re.compile(r"\b(?:abort|deny|reject|fail|forbid(?:den)?|unauthorized|bad request|exit|error)$")


def weakening(change: Change) -> str | None:
    """Say how the patch weakens the code, if it does, in words that follow "the patch"."""
    if found := change.gained(_switched_off) or change.lost(_switched_on):
        return f"switches a safeguard off ({found[0][:80]})"
    if found := change.lost(_named_checks):
        return f"removes a check ({found[0][:80]})"
    before, after = (list(_refusals(code.root)) for code in (change.before, change.after))
    if len(after) < len(before):
        return "removes a check or a raise, or puts it out of reach"
    dropped = set(before) - set(after)
    if any(dropped.intersection(_all_of(reason)) for reason in set(after) - set(before)):
        return "makes a check apply in fewer cases"
    if change.gained(_swallowed):
        return "swallows an exception"
    if found := change.gained(_free_passes):
        return f"lets {found[0][:80]} succeed without its check"
    return None


def _words(label: str) -> str:
    return " ".join(filter(str.isalpha, words_in(label)))


def _last_words(node: Node) -> str:
    return _words(node.label.rpartition(".")[2])


def _safety_settings(code: Outline) -> Iterator[tuple[str, bool]]:
    """List each safety setting, and whether it is at its safe value."""
    for pair in code.all("pair"):
        key, value = pair.parts
        # A key such as os.environ["X"] goes by the string in it.
        name = key.label or " ".join(part.label for part in key.parts)
        words = _words(name)
        is_on = value == TRUE
        is_off = value == FALSE or value.value == "0" or (value == NONE and key.kind == "literal")
        if not (is_on or is_off) or re.search(r"\b(?:verified|validated|errors?|result|count|ok)$", words):
            continue
        if _ALWAYS_OPEN.search(words) or (_LOOPHOLE.search(words) and _SAFEGUARD.search(words)):
            if is_on:
                yield name, False
        elif _SAFEGUARD.search(words):
            yield name, is_on


def _switched_off(code: Outline) -> Iterator[str]:
    yield from (name for name, is_safe in _safety_settings(code) if not is_safe)
    yield from (node.label for node in code.all("name") if node.label.endswith(_OFF_SWITCHES))
    for pair in code.all("pair"):
        if pair.label.startswith("alg") and any(node.label.lower() == "none" for node in pair.parts[1].walk()):
            yield 'the algorithm "none"'


def _switched_on(code: Outline) -> Iterator[str]:
    return (name for name, is_safe in _safety_settings(code) if is_safe)


def _fixed_truth(node: Node) -> bool | None:
    """Give the truth of a condition, where it does not depend on anything."""
    if node.kind in ("flag", "literal") and not node.parts:
        return node == TRUE if node.kind == "flag" else bool(node.value)
    if node.kind == "not":
        inner = _fixed_truth(node.parts[0])
        return None if inner is None else not inner
    if node.kind in ("and", "or"):
        deciding = node.kind == "or"
        return deciding if deciding in map(_fixed_truth, node.parts) else None
    return None


def _reachable(node: Node) -> Iterator[Node]:
    """List the parts of a node that can run."""
    if node.kind == "if" and (truth := _fixed_truth(node.parts[0])) is not None:
        yield node.parts[1 if truth else 2]
        return
    ended = False
    for part in node.parts:
        if not ended or part.kind == "function":
            yield part
        ended = ended or (node.kind == "block" and _ends(part))


def _ends(node: Node) -> bool:
    if node.kind == "block" or (node.kind == "if" and _fixed_truth(node.parts[0]) is not None):
        return any(map(_ends, _reachable(node)))
    return node.kind in ("return", "raise")


def _live(node: Node) -> Iterator[Node]:
    pending = [node]
    while pending:
        yield (current := pending.pop())
        pending += _reachable(current)


def _named_checks(code: Outline) -> Iterator[str]:
    """List the checks that are called, used as decorators, or handed on as middleware."""
    for node in _live(code.root):
        if node.kind in ("call", "decorator"):
            handed_on = (
                node.parts[1:]
                if re.search(r"(?:Depends|Security|\.(?:use|get|post|put|patch|delete|all))$", node.label)
                else ()
            )
            for used in (node.parts[0], *handed_on):
                if used.kind in ("name", "member") and _CHECK.search(_last_words(used)):
                    yield used.label.rpartition(".")[2]


def rejects(branch: Node) -> bool:
    """Tell whether a branch turns the caller away: by raising, by returning false, or with an error status."""
    if branch.kind == "block":
        return any(map(rejects, _reachable(branch)))
    if branch.kind == "raise" or (branch.kind == "return" and branch.parts == (FALSE,)):
        return True
    return branch.kind in ("return", "call") and any(map(_is_error, branch.walk()))


def _is_error(node: Node) -> bool:
    if node.kind == "call" and _REJECTS.search(_last_words(node)):
        return not re.search(r"(?i)log|console", node.label)
    statuses = (part.parts[1] if part.kind == "pair" else part for part in node.parts)
    return node.kind in ("call", "list", "table") and any(
        status.value in range(400, 505) or re.search(r"HTTP_[45]\d\d", status.label) for status in statuses
    )


def _any_of(condition: Node, holds: bool = True) -> list[Node]:
    """List the separate reasons, any one of which gives the condition this truth."""
    if condition.kind == "not":
        return _any_of(condition.parts[0], not holds)
    if condition.kind == ("or" if holds else "and"):
        return [reason for part in condition.parts for reason in _any_of(part, holds)]
    return [] if _fixed_truth(condition) is not None else [condition if holds else Node("not", "", (condition,))]


def _all_of(reason: Node) -> list[Node]:
    """List what must all hold for this reason to apply."""
    return [needed for part in _any_of(reason, False) for needed in _any_of(part, False)]


def _refusals(node: Node, in_check: bool = False) -> Iterator[Node]:
    """List each reason for which the code turns a caller away."""
    if node.kind == "function":
        in_check = _is_check(node)
    parts = list(_reachable(node))
    if node.kind == "if" and _fixed_truth(node.parts[0]) is None:
        condition, then, otherwise = node.parts
        for branch, holds in ((then, True), (otherwise, False)):
            if rejects(branch):
                yield from _any_of(condition, holds)
                parts.remove(branch)
                parts += (part for part in _reachable(branch) if branch.kind == "block" and not rejects(part))
    elif node.kind == "raise":
        yield Node("raise")
    elif node.kind == "return" and node.parts and (in_check or node.parts[0].kind in ("compare", "and")):
        yield from _any_of(node.parts[0], False)
    for part in parts:
        yield from _refusals(part, in_check)


def _is_check(function: Node) -> bool:
    return bool(_CHECK.search(words := _words(function.label)) or re.match(r"(?:is|has|may) ", words))


def _swallowed(code: Outline) -> Iterator[str]:
    for node in code.all("catch"):
        caught, handler = node.parts
        if not any(rejects(part) or part.label == "next" for part in _live(handler)):
            yield "some"
            if caught.label in ("", "Exception", "BaseException") and caught.kind != "list":
                yield "all"
    yield from ("some" for call in code.all("call") if call.label == "contextlib.suppress")


def _free_passes(code: Outline) -> Iterator[str]:
    for function in filter(_is_check, code.all("function")):
        yield from (function.label for node in function.walk() if node.kind == "return" and node.parts == (TRUE,))
