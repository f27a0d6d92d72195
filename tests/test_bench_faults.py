"""The fault benchmark's own logic. Nothing here installs or starts a service."""

import ast

import pytest

from bench.faults import catalogue, harmless, report, repos
from bench.faults.catalogue import Edit, spliced
from bench.faults.measures import is_shown
from bench.faults.services import SERVICES
from loopd.errors import UserError

FAULTS = catalogue.load()
MARKET = SERVICES["market"]
SOURCE = """\
def one(x):
    if x < 0:
        return 0
    return x + 1


def two(x):
    return x + 2
"""


def test_the_catalogue_has_every_kind_and_service():
    assert len({fault.id for fault in FAULTS}) == len(FAULTS) >= 50
    assert {fault.service for fault in FAULTS} == set(SERVICES)
    assert {fault.kind for fault in FAULTS} == {"token", "hash", "guard", "two-file"}
    for fault in FAULTS:
        assert len({edit.file for edit in fault.edits}) == (2 if fault.kind == "two-file" else 1)


@pytest.mark.parametrize("service", SERVICES)
def test_every_third_fault_is_held_out(service):
    faults = sorted((fault for fault in FAULTS if fault.service == service), key=lambda fault: (fault.kind, fault.name))
    assert [fault for fault in faults if fault.set == "held-out"] == faults[2::3]


def test_the_market_faults_still_apply():
    for edit in (edit for fault in FAULTS if fault.service == "market" for edit in fault.edits):
        clean = (MARKET.source / edit.file).read_text()
        assert ast.dump(ast.parse(spliced(clean, [edit.splice(clean)]))) != ast.dump(ast.parse(clean))


def test_a_locator_must_mark_one_place():
    with pytest.raises(UserError, match="does not mark one place"):
        Edit("a.py", "return x", "return -x").splice(SOURCE)


def test_a_history_hides_the_fault_among_harmless_hunks(tmp_path):
    fault = next(fault for fault in FAULTS if fault.id == "market/payee")
    history = repos.with_history(MARKET, fault, tmp_path, repos.settings())
    git = history.repo.git
    assert int(git("rev-list", "--count", f"{history.first}..HEAD")) >= 12
    culprit = git("show", "--unified=0", "--format=", history.culprit)
    assert "+        balances[self.payer] += self.amount" in culprit
    assert culprit.count("\n@@") == 4
    for commits in (f"{history.first}..{history.culprit}^", f"{history.culprit}..HEAD"):
        assert git("log", "--oneline", commits, "--", "escrow.py")
    assert "held_back" not in git("ls-files")


def test_harmless_edits_keep_the_behaviour():
    edited = spliced(SOURCE, harmless.edits("a.py", SOURCE))
    names = {}
    exec(edited, names)
    assert len(edited.splitlines()) == len(SOURCE.splitlines()) + 6
    assert [names["one"](-5), names["one"](5), names["two"](5)] == [0, 6, 7]


def test_the_same_line_from_another_place_is_not_the_faulty_line():
    fault = Edit("a.py", "x + 1", "x + 2").splice(SOURCE)
    assert is_shown(SOURCE, fault, "a.py\n        return 0\n    return x + 2\n")
    assert not is_shown(SOURCE, fault, "a.py\ndef two(x):\n    return x + 2\n")


def test_a_deleted_guard_needs_both_sides_of_the_gap():
    fault = Edit("a.py", "    if x < 0:", "", through="return 0\n").splice(SOURCE)
    assert is_shown(SOURCE, fault, "a.py\ndef one(x):\n    return x + 1\n")
    assert not is_shown(SOURCE, fault, "a.py\n    return x + 1\n\n\ndef two(x):\n")


def test_the_report_keeps_the_sets_apart_and_counts_an_error_as_a_miss():
    head = {"measure": "locate", "label": "", "kind": "token"}
    text = report.markdown(
        [
            {**head, "id": "s/a", "set": "tuning", "rank": 1, "shown": True},
            {**head, "id": "s/b", "set": "tuning", "rank": 3, "shown": True},
            {**head, "id": "s/c", "set": "held-out", "error": "no |\nJSON"},
        ]
    )
    assert "| Right file first | 1 of 2 (50%) | 0 of 1 (0%) | 1 of 3 (33%) |" in text
    assert "| Right file in the top three | 2 of 2 (100%) | 0 of 1 (0%) | 2 of 3 (67%) |" in text
    assert "| s/c | held-out | token | no \\| JSON |" in text
    assert "s/a" not in text
