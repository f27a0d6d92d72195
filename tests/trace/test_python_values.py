import sys
from base64 import b64decode

import pytest

from loopd.redaction import Redactor
from tests.trace.test_python import SERVERS

# Runs each function of cases.py as an invariant of that name, in one process, to spare the starts.
DRIVER = """\
import sys, cases
for name in sys.stdin:
    getattr(cases, name.strip(), int)()
    print(flush=True)
"""

CASES = """\
import asyncio, collections, contextlib, dataclasses, datetime, decimal, enum, pathlib, sqlite3, uuid

def add(items, extra, *more, scale=1, **named):
    items.append(extra)
    return sum(items) * scale

def numbers(limit):
    yield from range(limit)

async def fetch(key):
    await asyncio.sleep(0)
    return key.upper()

def refuse(why):
    raise ValueError(why)

def calls():
    add([1], 2, 3, scale=10, unit="kg")
    list(numbers(7))
    asyncio.run(fetch("a"))
    with contextlib.suppress(ValueError):
        refuse("no")

def swallow(rates, code):
    fallback = 1
    try:
        return rates[code]
    except KeyError:
        return fallback

def again():
    try:
        refuse("again")
    except ValueError:
        raise

def again_by_name():
    try:
        refuse("by name")
    except ValueError as error:
        raise error

def convert():
    try:
        refuse("converted")
    except ValueError as error:
        raise LookupError() from error

@contextlib.contextmanager
def managed():
    with contextlib.nullcontext():
        yield

def clean_up():
    try:
        with managed():
            refuse("finally")
    finally:
        len("")

async def roll_back():
    try:
        refuse("awaited")
    except ValueError:
        await fetch("b")
        raise

def swallow_then_fail():
    try:
        refuse("first")
    except ValueError:
        pass
    refuse("second")

def worker():
    while True:
        try:
            refuse((yield))
        except ValueError:
            pass

WORKER = worker()
next(WORKER)
quietly = eval("lambda call: exec('try: call()\\\\nexcept Exception: pass', {'call': call})", {})

def errors():
    swallow({"EUR": 2}, "USD")
    for call in (again, again_by_name, convert, clean_up, lambda: asyncio.run(roll_back()), swallow_then_fail):
        quietly(call)
    WORKER.send("job")

def step(number):
    return number + 1

def hot():
    swallow({}, "before")
    for number in range(30_000):
        step(number)
    swallow({}, "after")

class Colour(enum.IntEnum):
    RED = 1

@dataclasses.dataclass
class Order:
    price: object
    colour: Colour

class Slotted:
    __slots__ = ("size", "unset")
    def __init__(self):
        self.size = 3

def same(value):
    return value

def kinds():
    link = sqlite3.connect(":memory:")
    link.row_factory = sqlite3.Row
    loop = []
    loop.append(loop)
    for value in (
        Order(decimal.Decimal("1.50"), Colour.RED),
        Slotted(),
        [datetime.datetime(2024, 1, 2, 3, tzinfo=datetime.timezone.utc), datetime.date(2024, 1, 2)],
        uuid.UUID(int=255),
        collections.namedtuple("Point", "x y")(1, 2.5),
        link.execute("select 1 as id").fetchone(),
        collections.defaultdict(list, a={b"x"}),
        list(range(1000)),
        loop,
        (10 ** 5000, "\\ud800", pathlib.Path("a"), datetime.timedelta(1)),
    ):
        same(value)

def trip(*_):
    import os
    os._exit(9)

HOOKS = "repr str len iter eq hash bool getattr getattribute getitem format index instancecheck".split()
TRAPS = {**{f"__{name}__": trip for name in HOOKS}, "items": trip, "keys": trip, "utcoffset": trip}
TRAPS.update({name: property(trip) for name in ("__class__", "__dict__", "args", "tzinfo", "__traceback__")})
Meta = type("Meta", (type,), {**TRAPS, "__name__": property(trip), "__mro__": property(trip)})

def trapped(base, *arguments):
    return Meta("Trap", (base,), {**TRAPS, "__module__": __name__})(*arguments)

class Holder:
    def __init__(self):
        self.kept = 1

def traps():
    for base, *arguments in (
        (Holder,), (dict, {"a": 1}), (list, [1]), (str, "a" * 300), (int, 1), (bytes, b"a"), (decimal.Decimal, 1),
        (ValueError, "why"), (tuple, [1]),
    ):
        same(trapped(base, *arguments))
    same(datetime.datetime(2024, 1, 2, tzinfo=trapped(datetime.tzinfo)))
"""


def results(coverage, invariant, function):
    return [each.result for each in coverage.returns[invariant] if each.function == function]


def test_values_in_each_python(bench, python):
    bench.write("cases.py", CASES)
    coverage = bench.converse([python, "-c", DRIVER], "calls", "errors", "hot", "kinds", "traps")

    assert [(each.function, dict(each.arguments), each.result, each.raised) for each in coverage.returns["calls"]] == [
        ("add", {"items": "[1]", "extra": "2", "scale": "10", "more": "(3)", "named": '{"unit": "kg"}'}, "30", False),
        ("numbers", {"limit": "7"}, "yielded [0, 1, 2, 3, 4, <more>]", False),
        ("fetch", {"key": '"a"'}, '"A"', False),
        ("refuse", {"why": '"no"'}, 'ValueError("no")', True),
        ("calls", {}, "None", False),
    ]
    assert (coverage.returns["calls"][0].file, coverage.returns["calls"][0].line) == ("cases.py", 5)

    caught = coverage.caught["errors"]
    assert [(each.function, each.error) for each in caught] == [
        ("swallow", 'KeyError("USD")'),
        ("swallow_then_fail", 'ValueError("first")'),
        ("worker", 'ValueError("job")'),
    ]
    assert dict(caught[0].variables) == {"rates": '{"EUR": 2}', "code": '"USD"', "fallback": "1"}
    assert CASES.split("\n")[caught[0].line - 1].strip() == "return rates[code]"

    assert [each.error for each in coverage.caught["hot"]] == ['KeyError("before")', 'KeyError("after")']
    assert 0 < len(results(coverage, "hot", "step")) <= 24
    assert results(coverage, "hot", "swallow") == ["1", "1"]

    assert results(coverage, "kinds", "same") == [
        'Order{"price": Decimal("1.50"), "colour": Colour.RED}',
        'Slotted{"size": 3}',
        '[datetime("2024-01-02T03:00:00+00:00"), date("2024-01-02")]',
        'UUID("00000000-0000-0000-0000-0000000000ff")',
        'Point{"x": 1, "y": 2.5}',
        '{"id": 1}',
        '{"a": {b"x"}}',
        "[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, <990 more>]",
        "[[[[<1 more>]]]]",
        '(<integer of 16610 bits>, "\\ud800", Path("a"), timedelta("1 day, 0:00:00"))',
    ]
    assert results(coverage, "traps", "same") == [
        'Trap{"kept": 1}',
        '{"a": 1}',
        "[1]",
        "<300 characters>",
        "1",
        'b"a"',
        'Decimal("1")',
        'Trap("why")',
        "(1)",
        "datetime(2024, 1, 2, 0, 0, 0, <Trap>)",
    ]


@pytest.mark.slow
def test_the_last_request_of_an_invariant_is_recorded_though_the_ones_before_were_hot(bench, python):
    logic = "def step(path):\n    return path\ndef answer(path):\n    return [step(path) for _ in range(2000)][0]\n"
    bench.write("logic.py", logic)
    bench.write("app.py", SERVERS["asyncio"])
    bench.start(python, "app.py")
    bench.tracer.switch_with_values("many")
    for number in range(30):
        bench.get(f"/{number}")
    coverage = bench.tracer.collect()
    assert results(coverage, "many", "answer")[-1] == results(coverage, "many", "step")[-1] == '"/29"'


def test_secrets_stay_whole_for_the_redactor_and_are_not_readable_on_disk(bench):
    token, phrase = "ghp_" + "a1B2" * 9, "correct horse battery staple"
    texts = [
        ("x " * 100)[:width] + " " + secret + " y" * 40 for width in range(160, 200, 8) for secret in (token, phrase)
    ]
    bench.write(
        "cases.py",
        "class User:\n    password = None\ndef same(value):\n    return value\ndef secrets():\n"
        f"    user = User()\n    user.password = b'hunter2 !'\n    for each in [user, *{texts}]:\n        same(each)\n",
    )
    shown = results(bench.converse([sys.executable, "-c", DRIVER], "secrets"), "secrets", "same")
    assert len(shown) == 11
    redacted = Redactor([phrase]).body("\n".join(shown))
    assert [word for word in ("hunter2", "ghp_", "a1B2", "correct", "horse") if word in redacted] == []
    (file,) = bench.tracer.folder.glob("*.values")
    assert b"hunter2" not in b"".join(b64decode(line.split()[3]) for line in file.read_bytes().split(b"\n")[:-1])


def test_a_plain_switch_records_no_values(bench):
    bench.write("logic.py", "def answer(path):\n    return path\n")
    bench.write("app.py", SERVERS["threads"])
    bench.start(sys.executable, "app.py")
    coverage = bench.visit("/a", values=False)
    assert coverage.lines["/a"]["logic.py"] == {2}
    assert not list(bench.tracer.folder.glob("*.values"))


def test_the_failing_invariants_values_reach_the_bundle(broken):
    broken.loopd("run")
    (bundle,) = broken.root.glob(".git/loopd/state/runs/*/bundle*.md")
    assert "quantity=2" in bundle.read_text().partition("At run time")[2]
