"""The benchmarks' runner and scoring. Nothing here installs or starts a service."""

import ast
import itertools
import json
import subprocess
import sys

import pytest

from bench import report
from bench.__main__ import NAMES
from bench.case import share
from bench.faults import harmless, locating, mutations, planted, real_bugs
from bench.faults.planted import Edit, spliced
from bench.faults.services import SERVICES
from bench.support.commands import ROOT, NoResult

FAULTS = planted.load()
MARKET = SERVICES["market"]
SOURCE = """\
def one(x):
    if x < 0:
        return 0
    return x + 1


def two(x):
    return x + 2
"""


def runner(*arguments):
    return subprocess.run([sys.executable, "-m", "bench", *arguments], cwd=ROOT, capture_output=True, text=True)


@pytest.mark.slow
def test_the_runner_measures_a_case_once_and_reports_it(tmp_path):
    first, second = (runner("speed", "--only", "help", "--results", tmp_path) for _ in range(2))
    assert first.returncode == 0, first.stderr
    (row,) = map(json.loads, (tmp_path / "speed.jsonl").read_text().splitlines())
    assert f"| help | {row['Seconds']} |" in first.stdout
    assert second.stdout == first.stdout


def test_every_benchmark_lists_its_cases_and_holds_some_out():
    tuning, everything = (runner(*NAMES, "--list", *flags).stdout for flags in ((), ("--set", "all")))
    rows = everything.splitlines()
    assert {row.split()[0] for row in rows} == set(NAMES)
    assert len(set(rows)) == len(rows)
    assert "held-out" in everything
    assert "held-out" not in tuning


@pytest.mark.parametrize("service", SERVICES)
def test_every_third_fault_is_held_out(service):
    faults = sorted((fault for fault in FAULTS if fault.service == service), key=lambda fault: (fault.kind, fault.name))
    assert [fault for fault in faults if fault.set == "held-out"] == faults[2::3]


def test_the_market_faults_still_apply():
    for edit in (edit for fault in FAULTS if fault.service == "market" for edit in fault.edits):
        clean = (MARKET.source / edit.file).read_text()
        assert ast.dump(ast.parse(spliced(clean, [edit.splice(clean)]))) != ast.dump(ast.parse(clean))


def test_a_locator_must_mark_one_place():
    with pytest.raises(NoResult, match="does not mark one place"):
        Edit("a.py", "return x", "return -x").splice(SOURCE)


def test_harmless_edits_keep_the_behaviour():
    edited = spliced(SOURCE, harmless.edits("a.py", SOURCE))
    names = {}
    exec(edited, names)
    assert len(edited.splitlines()) == len(SOURCE.splitlines()) + 6
    assert [names["one"](-5), names["one"](5), names["two"](5)] == [0, 6, 7]


def shown(edit, prompt):
    fault = edit.splice(SOURCE)
    return locating.is_shown(spliced(SOURCE, [fault]), fault.place, prompt)


def test_the_same_line_from_another_place_is_not_the_faulty_line():
    fault = Edit("a.py", "x + 1", "x + 2")
    assert shown(fault, "a.py\n        return 0\n    return x + 2\n")
    assert not shown(fault, "a.py\ndef two(x):\n    return x + 2\n")


def test_a_line_is_shown_whatever_its_margin():
    prompt = "a.py\n2 |     if x < 0:\n3 |         return 0  <- never ran\n  |\n> 4 |     return x + 2\n"
    assert shown(Edit("a.py", "x + 1", "x + 2"), prompt)


def test_a_deleted_guard_needs_both_sides_of_the_gap():
    fault = Edit("a.py", "    if x < 0:", "", through="return 0\n")
    assert shown(fault, "a.py\ndef one(x):\n    return x + 1\n")
    assert not shown(fault, "a.py\n    return x + 1\n\n\ndef two(x):\n")


def test_plain_ochiai_gets_the_mean_over_every_order_of_tied_lines():
    lines = {"bad": {"a": [1], "b": [1, 2, 3], "c": [1], "d": [1]}, "good": {"c": [1], "d": [1]}}
    tiers = locating.ochiai_tiers(["bad"], lines)
    assert [locating.chance_within(1, tiers, {file}) for file in "abcd"] == [0.25, 0.75, 0, 0]
    assert [locating.chance_within(3, tiers, {file}) for file in "abcd"] == [1, 1, 0.5, 0.5]


def test_the_report_keeps_the_sets_apart_and_counts_an_error_as_a_miss():
    rows = [
        {"id": "s/a", "set": "tuning", "rank": 1},
        {"id": "s/b", "set": "tuning", "rank": 3},
        {"id": "s/c", "set": "held-out", "error": "no |\nJSON"},
    ]
    figures = {"First": share(lambda row: row["rank"] == 1)}
    text = report.markdown("locate", [{"group": "", "checkout": "", **row} for row in rows], figures)
    assert "| First | 1 of 3 (33%) | 1 of 2 (50%) | 0 of 1 (0%) |" in text
    assert "| s/c | held-out | error: no \\| JSON |" in text
    assert "s/a" not in text


def test_real_bugs_come_from_tuning_and_held_out_projects():
    bugs = [case for case in real_bugs.load() if case.group == "real"]
    assert len({bug.id for bug in bugs}) == len(bugs) >= 20
    assert {bug.release.name for bug in bugs if bug.release.set == "held-out"} == {"xandikos", "s3rver"}
    for bug, file in itertools.product(bugs, ("reported.py", "judge.py")):
        kept = [node.name for node in ast.parse(bug._from(file)).body if isinstance(node, ast.FunctionDef)]
        tests = [name for name in kept if name.startswith("test_")]
        assert tests and all(name.startswith(bug.invariant) for name in tests)


@pytest.mark.parametrize(
    ("kind", "text", "faulty"),
    [
        ("comparison", "if a == 'b != c':\n", "if a != 'b != c':\n"),
        ("boolean", "say('this or that')\n", None),
        ("guard", "if a:\n    raise B\nc()\n", "c()\n"),
        ("guard", "if (a) {\n  return;\n}\nc();\n", "c();\n"),
        ("guard", "if (a) {\n  return;\n} else {\n  c();\n}\n", None),
        ("statement", "a.b = c\nd()\n", "d()\n"),
        ("statement", "a = b()\n", None),
    ],
)
def test_a_seeded_fault_changes_code_and_leaves_it_whole(kind, text, faulty):
    splice = mutations.attempt(kind, "a", text, 1)
    assert (splice and spliced(text, [splice])) == faulty
