"""Drafts are written as Python source here. Foreign text gets in only as a literal, a quoted path or a plain name."""

import builtins
import keyword
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from textwrap import indent
from urllib.parse import quote

from loopd.config.load import DISPOSABLE
from loopd.languages.sites import words_in
from loopd.suites.draft_mark import MARK_LINE

WIDTH = 88
_LIVE_ONLY = 'pytest.mark.skipif("TARGET_URL" not in os.environ, reason="needs the live service")'
HELPERS_FILE = "draft_helpers.py"
MARK = "Drafted by `loopd draft`"
STRING = re.compile(r'""".*?"""|"(?:[^"\\\n]|\\.)*"', re.DOTALL)
_TOKEN = re.compile(rf"{STRING.pattern}|#.*?$|\.?\w+|\S", re.DOTALL | re.MULTILINE)
_MODULES = ("base64", "html.parser", "json", "operator", "os", "re", "subprocess", "sys", "urllib.parse", "uuid")
# The names that drafts use for themselves, and pytest's own fixtures.
_TAKEN = """
    after api at before body cache capsys change client contains created expect field found header keeps line link login
    loopd_cleanup loopd_http monkeypatch other page parameter params password path pytest read reply request row rows
    descending each end pair start token wanted cookies sign_up log_in assert_shape admin me newcomer visitor basic
    expect_status headers_in hidden_fields own_account run_login_command send_login session_headers
    sent shape size stranger tmpdir total unique urllib username value values variant
"""

HELPERS = {
    "unique": '''\
def unique(word):
    """Make a value that no earlier run has left behind."""
    return word + uuid.uuid4().hex[:8]''',
    "ANY_PASSWORD": 'ANY_PASSWORD = unique("Any-1-")',
    "NEW_PASSWORD": 'NEW_PASSWORD = unique("New-2-")',
    "expect_status": """\
def expect_status(reply, status):
    got = reply.status_code
    assert got == status, f"{got}, not {status}: {reply.text}\"""",
    "expect": '''\
def expect(reply, status):
    """Check the status, and give the JSON."""
    expect_status(reply, status)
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
    "ACCOUNT": "ACCOUNT = []",
    "own_account": '''\
def own_account(client):
    """Sign up once for all the tests."""
    ACCOUNT[:] = ACCOUNT or sign_up(client)
    return ACCOUNT''',
    "basic": """\
def basic(username, password):
    pair = base64.b64encode(f"{username}:{password}".encode()).decode()
    return {"Authorization": "Basic " + pair}""",
    "hidden_fields": '''\
def hidden_fields(page):
    """Give the hidden inputs of a page, such as a CSRF token."""
    tags, parser = [], html.parser.HTMLParser()
    parser.handle_starttag = lambda _, attributes: tags.append(dict(attributes))
    parser.feed(page.text.replace("<![", "<!"))
    hidden = [tag for tag in tags if tag.get("type") == "hidden" and "name" in tag]
    return {tag["name"]: tag.get("value") or "" for tag in hidden}''',
    "session_headers": '''\
def session_headers(*replies):
    """Send back the cookies that were set, and a CSRF cookie as a header too."""
    cookies, headers = {}, {"Referer": replies[0].url}
    for reply in replies:
        for line in reply.headers.get_all("Set-Cookie", []):
            name, _, value = line.split(";")[0].partition("=")
            cookies[name] = f"{name}={value}"
            if re.search("(?i)[cx]srf", name):
                for header in ("X-CSRFToken", "X-CSRF-Token", "X-XSRF-Token"):
                    headers[header] = urllib.parse.unquote(value)
    return {**headers, "Cookie": "; ".join(cookies.values())}''',
    "headers_in": '''\
def headers_in(text):
    """Read a JSON object, or one header from each line."""
    if text.lstrip().startswith("{"):
        return json.loads(text)
    pairs = (line.split(":", 1) for line in text.strip().split("\\n"))
    return {name.strip(): value.strip() for name, value in pairs}''',
    "run_login_command": """\
def run_login_command():
    command = os.environ["LOOPD_LOGIN_COMMAND"]
    return headers_in(subprocess.check_output(command, shell=True, text=True))""",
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


@lru_cache(maxsize=4096)
def names_in(source: str) -> tuple[str, ...]:
    """List the names that code uses, with those inside its f-strings."""
    inside = re.findall(r"\{(\w+)\[", " ".join(re.findall(rf"\bf(?:{STRING.pattern})", source)))
    return tuple(dict.fromkeys([*inside, *(token for token in _TOKEN.findall(source) if token.isidentifier())]))


def renamed(lines: Iterable[str], old: str, new: str) -> list[str]:
    return [_TOKEN.sub(lambda token: new if token[0] == old else token[0], line) for line in lines]


def function(name: str, arguments: Iterable[str], lines: Iterable[str], decorator: str = "") -> str:
    body = indent("\n".join(lines), "    ")
    return f"{decorator}\ndef {name}({', '.join(dict.fromkeys(arguments))}):\n{body}".lstrip()


def render(drafts: Sequence[Draft], definitions: Mapping[str, str], shared: Collection[str] = ()) -> str:
    """Write a file of drafts, with the definitions that they need. It stands alone, unless some are `shared`."""
    known = {**HELPERS, **definitions}
    needs = [_requirements(draft, known) for draft in drafts]
    tests = [draft.source for draft in drafts]
    marks = [f"pytestmark = {_LIVE_ONLY}"]
    if len(set(needs)) == 1:
        marks = [f"pytestmark = [{_LIVE_ONLY}, {_marker(needs[0])}]"] if needs[0] else marks
    else:
        tests = [f"@{_marker(need)}\n{test}" if need else test for need, test in zip(needs, tests, strict=True)]
    tests = [f"{MARK_LINE}\n{test}" for test in tests]
    used = _used("\n".join(tests), known)
    code = _code({name for name in used if name not in shared}, known, marks, tests)
    if "api" not in known:
        (code,) = renamed([code], "api", "loopd_http")
    about = f"{MARK}. To make a test a rule, delete the mark above it."
    if any(DISPOSABLE in need for need in needs):
        about += f"\n\nTests that write need {DISPOSABLE}, which loopd sets for a disposable target.\n"
    head, direct = f'"""{about}"""', set(names_in(code))
    # pytest finds a fixture only if the file has it, even one that only other fixtures use.
    if imported := sorted(n for n in used if n in shared and (n in direct or known[n].startswith("@pytest.fixture"))):
        head += "\n\n# ruff: noqa: F401, F811 (fixtures are imported)"
        path = "sys.path.insert(0, os.path.dirname(__file__))"  # pytest's import modes differ
        names = f"({', '.join(imported)})" if len(", ".join(imported)) > WIDTH - 26 else ", ".join(imported)
        code = f"{path}\nfrom {HELPERS_FILE.removesuffix('.py')} import {names}\n\n{code}"
    return _file(head, code)


def render_files(
    topics: Mapping[str, Sequence[Draft]], definitions: Mapping[str, str], helpers: str | None = None
) -> dict[str, str]:
    """Write a file for each topic, and one for what they share. `helpers` is that file's text, if it exists already."""
    known, files = {**HELPERS, **definitions}, {}
    uses = Counter(name for each in topics.values() for name in _used("\n".join(d.source for d in each), known))
    if helpers is None:
        shared = {name for name, number in uses.items() if number > 1}
        if shared:
            head = '"""What the drafted invariants share. It is yours to edit."""'
            files[HELPERS_FILE] = _file(head, _code(shared, known))
    else:
        theirs = _statements(helpers)
        same = {name for name in uses if _statements(known[name]) <= theirs}
        shared = {name for name in same if _used(known[name], known) <= same}
    return files | {f"test_{topic}.py": render(each, definitions, shared) for topic, each in topics.items()}


def module(names: str, definitions: Mapping[str, str]) -> str:
    """Write a module that defines these names."""
    known = {**HELPERS, **definitions}
    return _file("", _code(_used(names, known), known))


def _code(
    names: Collection[str], known: Mapping[str, str], marks: Sequence[str] = (), tests: Sequence[str] = ()
) -> str:
    blocks = [source for name, source in known.items() if name in names]
    # A constant goes to the top, unless it names a helper, which has to be defined first.
    early = [each for each in blocks if re.match(r"\w+ = ", each) and not _used(each.partition("=")[2], HELPERS)]
    late = [block for block in blocks if block not in early]
    return "\n\n\n".join(filter(None, ["\n\n".join([*marks, *early]), *late, *tests]))


def _file(head: str, code: str) -> str:
    names = names_in(code)
    imports = [f"import {each}" for each in _MODULES if each.partition(".")[0] in names and f"{each}." in code]
    code = f"\n{code}" if code.startswith(("def ", "@")) else code
    parts = [head, "\n".join(imports), "import pytest" if "pytest" in names else "", code]
    return "\n".join(piece for line in "\n\n".join(filter(None, parts)).split("\n") for piece in _wrapped(line)) + "\n"


def _statements(source: str) -> set[tuple[str, ...]]:
    """Give the tokens of each statement at the top of a module, less those that a formatter adds."""
    statements = (_TOKEN.findall(each) for each in re.split(r"\n(?=[@\w])", source))
    return {tuple(token for token in each if token not in "(),") for each in statements}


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
    code = "\n".join([draft.source, *(known[name] for name in sorted(used - {"send_login"}))])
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
