"""Which edits search would try. Nothing here is run."""

import textwrap

import pytest

from loopd.fixers.search.candidates import replacing
from loopd.fixers.search.queue import CandidateQueue
from loopd.languages.sites import Span
from loopd.locate.bundle import Bundle, Suspect
from loopd.locate.sources import Sources
from loopd.results import Result


@pytest.fixture
def queue(tmp_path):
    def make(file, text, message="", suspects=None):
        (tmp_path / file).write_text(text, "utf-8")
        bundle = Bundle((Result("it", "failed", message),), (), suspects or (Suspect(file, 1, 1000, ""),))
        return CandidateQueue(bundle, Sources(tmp_path, [file]))

    return make


def variants(queue):
    return [entry.candidate.apply(queue.texts[entry.file]) for entry in iter(queue.take, None)]


@pytest.mark.parametrize(
    ("file", "text", "wrong", "right"),
    [
        ("a.py", "x = 'é€' if (a  # or\n  @ b) else 0\n", "and", "or"),
        ("a.py", "if a @ b: pass\n", "not in", "in"),
        ("a.py", "if @ready(a): pass\n", "", "not "),
        ("a.py", "if @ready(a): pass\n", "not ", ""),
        ("a.py", "x = sorted(a, reverse=@)\n", "True", "False"),
        ("a.py", "x = f'{a @ b} items'\n", "-", "+"),
        ("a.py", "for n in range(@): pass\n", "count", "count + 1"),
        ("a.py", "x = box.width * box.@\ny = box.height\n", "width", "height"),
        ("a.py", "x = mask & @\n", "0xFE", "0xFF"),
        ("a.py", "x = @\n", "0.50", "0.05"),
        ("a.py", "x = @\n", "1_000", "10_000"),
        ("a.py", "x = @\n", "a if c else b", "b if c else a"),
        ("a.js", "const é = '€😀'; if (a @ b) go()\n", "!==", "==="),
        ("a.py", "def f(a):\n    n = 0\n    for x in a:\n        n @ x\n", "=", "+="),
        ("a.py", "x = timedelta(@=1)\n", "hours", "days"),
        ("a.js", "const limit = '10@'\n", "kb", "mb"),
        ("a.js", "const next = () => @\n", "id++", "++id"),
        ("a.js", "const x = a @ b\n", "||", "??"),
        ("a.js", "if (@user.active) go()\n", "", "!"),
        ("a.js", "const x = Math.@(a / b)\n", "floor", "ceil"),
        ("a.js", "const x = items.slice(@)\n", "end, start", "start, end"),
        ("a.js", "const open = [@]\n", "'new', 'paid'", "'paid'"),
        ("a.js", "for (;;) { if (a) @; }\n", "break", "continue"),
        ("a.ts", "function f(net: number, tax: number): number { return net + @ }\n", "net", "tax"),
        ("a.ts", "const last = (rows: Row[]) => rows.at(@)\n", "-2", "-1"),
        ("a.tsx", "const x = <Row wide={n @ 3} />\n", ">", ">="),
        ("a.json", '{"a": {"strict": @, "b": [1, 2]}}', "true", "false"),
        ("a.toml", "[server]\nretries = @  # 3 is too few\n", "3", "4"),
        ("a.toml", "roles = [\n@]\n", '  "admin",\n  "guest",\n', '  "admin",\n'),
        ("a.yaml", "roles:\n  - admin\n@strict: on\n", "  - guest\n", ""),
        ("a.yaml", "roles:\n  - admin\n@other: editor\n", "", "  - editor\n"),
        ("a.ini", "[shop]\nopen = @\n; closed = no\n", "Yes", "No"),
        ("a.ini", "[shop]\nmode = @\nfallback = slow\n", "fast", "slow"),
    ],
)
def test_the_mend_is_among_the_candidates(queue, file, text, wrong, right):
    assert text.replace("@", right) in variants(queue(file, text.replace("@", wrong)))


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("a.py", '"""1 < 2"""\n# 1 < 2\n'),
        ("a.py", "def broken(:\n    return 1 < 2\n"),
        ("a.js", "// 1 < 2\n"),
        ("a.js", "if (1 < 2 {\n"),
        ("a.go", "return 1 < 2\n"),
        ("a.py", "import os\nos.remove(names[0] + 'a')\n"),
        ("a.py", "from shutil import rmtree as drop\ndef f(a, b):\n    if a > 3:\n        drop(b)\n"),
        ("a.py", "from os import unlink as drop\ndef f(a, b):\n    if a > 3:\n        drop(b)\n"),
        ("a.py", "import subprocess as sp\nARGS = ['ls', 'a']\nMORE = ARGS + ['b']\ndef f():\n    sp.run(MORE)\n"),
        ("a.py", "def tidy(a, b):\n    a.unlink()\ndef f(x, y):\n    tidy(x, y)\n"),
        ("a.py", "def pick(n):\n    return names[n - 1]\ndef f(n):\n    pick(n).unlink()\n"),
        ("a.py", "def f(a, b):\n    name = a + b\n    return open(name, 'r')\n"),
        ("a.py", "import requests\ndef f(a, b):\n    return requests.get(a or b, timeout=3)\n"),
        ("a.py", "PORT = 8000\nDATA_DIR = 'data'\nx = 'example.test'\ny = ['/srv/a', '/srv/b']\n"),
        ("a.js", "const cp = require('node:child_process')\nfunction f(a, b) { if (a < 2) cp.exec(b) }\n"),
        ("a.js", "import { rm as drop } from 'fs/promises'\nconst f = (a, b) => a > 1 && drop(b, { force: false })\n"),
        ("a.ts", "const n = 1 + 2\nfetch(hosts[n])\n"),
        ("a.json", '{"scripts": {"start": "serve", "stop": "halt"}, "port": 80, "hosts": ["a", "b"]}'),
        ("a.yaml", "paths:\n  cache: tmp\n  data: var\nrun: make clean\n"),
    ],
)
def test_what_is_not_code_or_acts_on_the_world_is_left_alone(queue, file, text):
    assert variants(queue(file, text, "assert 'one' == 'two'")) == []


def test_no_path_host_or_destructive_name_is_brought_in(queue):
    text = "def f(item):\n    return item.link(), item.kind == 'a'\n"
    found = variants(queue("a.py", text, "assert ['unlink', '/srv/a', 'example.test'] == 'b'"))
    assert text.replace("'a'", "'b'") in found
    assert not [each for each in found if ".unlink" in each or "/srv" in each or "example" in each]


def test_a_handler_inside_the_call_that_starts_a_server_is_searched(queue):
    text = "import http from 'node:http'\nhttp.createServer((q, r) => r.end(q.n < 3)).listen(8000)\n"
    found = variants(queue("a.js", text))
    assert text.replace("<", "<=") in found
    assert all(".listen(8000)" in each for each in found)


def test_the_suspects_top_line_goes_first_but_misses_move_the_search_on(queue):
    text = textwrap.dedent("""\
        a = b < c
        d = e < f < g < h < i < j < k < m
        n = o < p
    """)
    made = queue("a.py", text, suspects=(Suspect("a.py", 1, 2, "", lines=(2,)),))
    order = []
    for entry in iter(made.take, None):
        made.weigh(entry, line=0.7, spot=0.5)
        order.append(entry.line)
    assert order[0] == 2
    assert 1 in order[:7]
    assert 3 not in order


def test_an_edit_too_long_to_quote_is_named_once():
    long = "self.headers.get('Content-Length', 0)"
    assert replacing(long, Span(0, len(long)), f"not {long}", 1).action == "Change an expression"
    assert replacing(long, Span(0, len(long)), "0", 1).action == "Change an expression to `0`"
