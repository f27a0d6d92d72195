"""Comparing two versions never raises, whatever was edited."""

import random
from itertools import islice
from pathlib import Path

from loopd.steps.unreached import find_unreached
from loopd.trace.coverage import Coverage
from loopd.traffic.calls import HttpRequest
from loopd.traffic.changed_code import ChangedCode
from loopd.traffic.neighbours import neighbours

ROOT = Path(__file__).parents[2]
PATTERNS = ("examples/*/*.py", "examples/*/*.go", "examples/*/src/*.ts", "loopd/probes/*/*.cjs", "loopd/targets/*.py")
FILES = {str(file.relative_to(ROOT)): file.read_bytes() for each in PATTERNS for file in sorted(ROOT.glob(each))}
REQUEST = HttpRequest("POST", "/orders/3?gift=true", (("x-till", "a"),), b'{"sku": "tea", "lines": [1.5]}')
ODD_LINES = (
    b"import math",
    b'const fs = require("fs");',
    b"",
    b"# why",
    b"}",
    b'"""',
    b"/*",
    b"\xff\xfe",
    b"\0",
    b"else:",
)


def randomly_edited(content, rng):
    lines = content.split(b"\n")
    for _ in range(rng.randint(1, 4)):
        at = rng.randrange(min(len(lines), rng.choice([15, 1000])) + 1)  # often among the imports
        borrowed = rng.choice(rng.choice(list(FILES.values())).split(b"\n"))
        new = rng.choice([[], [rng.choice(ODD_LINES)], [borrowed], [line[: len(line) // 2] for line in lines[at:][:1]]])
        lines[at : at + rng.choice([0, 0, 1, 1, 3, 1000])] = new
    return rng.choice([b"\n", b"\n", b"\r\n"]).join(lines)


def test_the_changed_lines_of_any_edit_are_found():
    rng, listed = random.Random(7), 0
    for _ in range(120):
        files = {file: (FILES[file], randomly_edited(FILES[file], rng)) for file in rng.sample(sorted(FILES), 2)}
        views = [ChangedCode({f: pair[::step] for f, pair in files.items()}, lambda _: {}) for step in (1, -1)]
        ran = {file: frozenset(rng.sample(range(1, 100), 30)) for file in files}
        unreached, _ = find_unreached(views, dict.fromkeys(rng.choice([(0,), (1,), (0, 1)]), Coverage({"a": ran})))
        assert all(view.distance(ran) <= 2 and len(view.routes) <= 20 for view in views)
        assert len(list(islice(neighbours(REQUEST, "POST /orders/{id}", views[1].literals), 50))) > 10
        for each in unreached:
            assert all(0 < line <= files[each.file][1].count(b"\n") + 1 for line in each.lines)
        listed += bool(unreached)
    assert listed > 30
