"""Drafts are written as Python source here. Foreign text gets in only as a literal, a quoted path or a plain name."""

import builtins
import keyword
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from textwrap import indent
from urllib.parse import quote

from loopd.config.load import DISPOSABLE
from loopd.languages.sites import words_in

WIDTH = 88
_LIVE_ONLY = 'pytest.mark.skipif("TARGET_URL" not in os.environ, reason="needs the live service")'
MARK = "Drafted by `loopd draft`"
STRING = re.compile(r'""".*?"""|"(?:[^"\\\n]|\\.)*"', re.DOTALL)
_TOKEN = re.compile(rf"{STRING.pattern}|#.*?$|\.?\w+|\S", re.DOTALL | re.MULTILINE)
_MODULES = ("base64", "copy", "json", "operator", "os", "re", "urllib.parse", "uuid")
# The names that drafts use for themselves, and pytest's own fixtures.
_TAKEN = """
    after api at before body cache capsys change client contains created expect field found header keeps line link login
    loopd_cleanup loopd_http monkeypatch other page parameter params password path pytest read reply request row rows
    descending each end pair start token wanted cookies sign_up log_in assert_shape
    sent shape size stranger tmpdir total unique urllib username value values variant
"""

HELPERS = {
    "unique": '''\
def unique(word):
    """Make a value that no earlier run has left behind."""
    return word + uuid.uuid4().hex[:8]''',
    "expect": '''\
def expect(reply, status):
    """Check the status, and give the JSON."""
    assert reply.status_code == status, reply.text
    return reply.json()''',
    "assert_shape": '''\
def assert_shape(value, shape, at="reply"):
    """Check types. A tuple is a choice, "key?" may be missing, and str is any key."""
    choices = shape if isinstance(shape, tuple) else (shape,)
    by_type = {each if isinstance(each, type) else type(each): each for each in choices}
    assert object in by_type or type(value) in by_type, f"{at} is {value!r}"
    shape = by_type.get(type(value))
    if isinstance(shape, list):
        for index, item in enumerate(value):
            assert_shape(item, shape[0], f"{at}[{index}]")
    elif isinstance(shape, dict) and str in shape:
        for key, item in value.items():
            assert_shape(item, shape[str], f"{at}.{key}")
    elif isinstance(shape, dict):
        for key, inner in shape.items():
            name = key.removesuffix("?")
            if name in value or name == key:
                assert name in value, f"{at} has no {name}"
                assert_shape(value[name], inner, f"{at}.{name}")''',
    "contains": """\
def contains(text, part):
    return part.lower() in text.lower()""",
}


class Source(str):
    """This text is code of our own, so `literal` leaves it as it is."""


@dataclass(frozen=True)
class Draft:
    """A draft is one test function."""

    topic: str  # its file is test_<topic>.py
    name: str
    source: str
    routes: tuple[str, ...]  # those that it checks
    fault: str  # one that it must notice, as the trial's SpoiledService names them
    is_vouched_for: bool = False  # it writes only to routes that the user gave for a target that is not disposable


def literal(value: object) -> str:
    if isinstance(value, Source):
        return value
    if isinstance(value, str):
        return '"' + value.encode("unicode_escape").decode().replace('"', '\\"') + '"'
    if isinstance(value, dict):
        return "{" + ", ".join(f"{literal(key)}: {literal(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list | tuple):
        inner = ", ".join(map(literal, value))
        return f"[{inner}]" if isinstance(value, list) else f"({inner})"
    return repr(value)


def subscripts(path: Iterable[str | int]) -> str:
    return "".join(f"[{literal(step)}]" for step in path)


def quoted_path(path: str) -> str:
    return quote(path, safe="/%:@+,;=$", errors="replace")


def path_source(template: str, arguments: Mapping[str, str]) -> str:
    """Write a path whose parameters are these expressions, which must hold no backslash."""
    pieces = re.split(r"\{([^{}/]*)\}", template)
    pieces[::2] = map(quoted_path, pieces[::2])
    pieces[1::2] = ["{" + arguments[name].replace('"', "'") + "}" for name in pieces[1::2]]
    return f'{"f" if len(pieces) > 1 else ""}"{"".join(pieces)}"'


def snake_case(text: str) -> str:
    words = "_".join(words_in(text.encode("ascii", "ignore").decode()))
    return re.sub(r"_(?=\d)", "", words)[:50].strip("_")


def is_free_name(name: str) -> bool:
    is_pythons = keyword.iskeyword(name) or hasattr(builtins, name) or name in _MODULES
    return name.isidentifier() and not is_pythons and name not in _TAKEN.split() and not name.startswith("test")


def names_in(source: str) -> list[str]:
    """List the names that code uses, with those inside its f-strings."""
    inside = re.findall(r"\{(\w+)\[", " ".join(re.findall(rf"\bf(?:{STRING.pattern})", source)))
    return list(dict.fromkeys([*inside, *(token for token in _TOKEN.findall(source) if token.isidentifier())]))


def function(name: str, arguments: Iterable[str], lines: Iterable[str], decorator: str = "") -> str:
    body = indent("\n".join(lines), "    ")
    return f"{decorator}\ndef {name}({', '.join(dict.fromkeys(arguments))}):\n{body}".lstrip()


def render(drafts: Sequence[Draft], definitions: Mapping[str, str]) -> str:
    """Write a file that stands alone: the drafts, and just the definitions that they need."""
    known = {**HELPERS, **definitions}
    needs = [_requirements(draft, known) for draft in drafts]
    tests = [draft.source for draft in drafts]
    marks = [f"pytestmark = {_LIVE_ONLY}"]
    if len(set(needs)) == 1:
        marks = [f"pytestmark = [{_LIVE_ONLY}, {_marker(needs[0])}]"] if needs[0] else marks
    else:
        tests = [f"@{_marker(need)}\n{test}" if need else test for need, test in zip(needs, tests, strict=True)]
    used = _used("\n".join(tests), known)
    blocks = [source for name, source in known.items() if name in used]
    # A constant goes to the top, unless it names a helper, which has to be defined first.
    constants = [*marks, *(block for block in blocks if re.match(r"\w+ = ", block) and not _used(block, HELPERS))]
    code = "\n\n\n".join([*(block for block in blocks if block not in constants), *tests])
    code = "\n\n".join(constants) + "\n\n\n" + code
    if "api" not in known:
        code = _TOKEN.sub(lambda token: "loopd_http" if token[0] == "api" else token[0], code)
    names = names_in(code)
    imports = [f"import {module}" for module in _MODULES if module.partition(".")[0] in names and f"{module}." in code]
    about = f"{MARK} from what the service answered. It is yours to edit."
    if any(DISPOSABLE in need for need in needs):
        about += f"\n\nTests that write need {DISPOSABLE}, which loopd sets for a disposable target.\n"
    head = [f'"""{about}"""', "\n".join(imports), "import pytest" if "pytest" in names else ""]
    lines = "\n\n".join([*filter(None, head), code]).split("\n")
    return "\n".join(piece for line in lines for piece in _wrapped(line)) + "\n"


def _used(source: str, known: Mapping[str, str]) -> set[str]:
    used: set[str] = set()
    pending = [source]
    while pending:
        new = (set(names_in(pending.pop())) & known.keys()) - used
        used |= new
        pending += [known[name] for name in new]
    return used


def _requirements(draft: Draft, known: Mapping[str, str]) -> tuple[str, ...]:
    """Name the variables that a test needs. Whether it writes is read off its code, so that none can be missed."""
    used = _used(draft.source, known)
    code = "\n".join([draft.source, *(known[name] for name in sorted(used - {"log_in"}))])
    writes = {".post", ".put", ".patch", ".delete", ".request"}.intersection(_TOKEN.findall(code))
    variables = re.findall(r'os\.environ\["(\w+)"\]', code)
    return tuple(dict.fromkeys([*([DISPOSABLE] if writes and not draft.is_vouched_for else []), *variables]))


def _marker(variables: Sequence[str]) -> str:
    return f"pytest.mark.invariant(requires={literal(list(variables) if len(variables) > 1 else variables[0])})"


def _wrapped(line: str) -> Iterator[str]:
    """Break a long line inside its longest brackets, as Black does."""
    pairs = _top_level(line)[0] if len(line) > WIDTH else []
    start, end = max(pairs, key=lambda pair: pair[1] - pair[0], default=(0, 0))
    if end - start < 2:
        yield line
        return
    margin = " " * (len(line) - len(line.lstrip()))
    inner = line[start + 1 : end]
    _, commas, clauses = _top_level(inner)
    is_call = bool(re.match(r"[\w\])]", line[start - 1 : start]))
    yield line[: start + 1]
    if len(margin) + 4 + len(inner) <= WIDTH and (is_call or not commas):
        yield f"{margin}    {inner}"
    else:
        cuts = [0, *(clauses or [at + 1 for at in commas]), len(inner)]
        has_commas = not clauses and (commas or line[start] == "{")
        for left, right in pairwise(cuts):
            yield from _wrapped(f"{margin}    {inner[left:right].strip().rstrip(',')}{',' if has_commas else ''}")
    yield margin + line[end:]


def _top_level(code: str) -> tuple[list[tuple[int, int]], list[int], list[int]]:
    """Find what lies outside all brackets: their pairs, the commas, and the clauses of a comprehension."""
    pairs, commas, opened = [], [], []
    clauses: list[int] = []
    for token in _TOKEN.finditer(code):
        if token[0] in ("(", "[", "{"):
            opened.append(token.start())
        elif token[0] in (")", "]", "}") and opened:
            start = opened.pop()
            pairs += [] if opened else [(start, token.start())]
        elif not opened and token[0] == ",":
            commas.append(token.start())
        elif not opened and (token[0] == "for" or (clauses and token[0] == "if")):
            clauses.append(token.start())
    return pairs, commas, clauses
