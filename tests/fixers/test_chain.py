"""When an undo waits for the models."""

from dataclasses import replace
from difflib import unified_diff
from types import SimpleNamespace

import pytest

from loopd.errors import OverBudget
from loopd.fixers.chain import Chain
from loopd.locate.bundle import Culprit, Tried
from loopd.patch.values import Patch, Proposal
from tests.fixers.llm.rig import Rig

BEFORE = """\
def other():
    return 1


def listing(rows, query):
    check(rows)
    limit = 0.5
    return sorted(rows, key=by_id)
"""
FEATURE = ("key=by_id", 'key=KEYS[query.get("sort")]')


def chosen(tmp_path, undone, kept=("", ""), model="patch", is_last=False):
    """Commit both replacements, offer to undo the first, and say whose patch is taken."""
    rig, after_undo = Rig(tmp_path), BEFORE.replace(*kept)
    rig.write("m.py", now := after_undo.replace(*undone))
    diff = "".join(unified_diff(BEFORE.splitlines(True), now.splitlines(True), "a/m.py", "b/m.py"))
    rig.change(culprit=Culprit("abc", "def", "Change it", diff), tried=(Tried("", ""),))

    def ask_model(case):
        if model == "spent":
            raise OverBudget
        return model and Proposal(Patch((), "", ""), {}, "model")

    undo = Proposal(Patch((), "", ""), {"m.py": after_undo.encode()}, "builtin", "undo")
    providers = [SimpleNamespace(propose=lambda _: undo), SimpleNamespace(propose=ask_model)]
    return Chain(providers, pytest.fail, pytest.fail).propose(replace(rig.case, is_last=is_last)).provider


@pytest.mark.parametrize(
    "change",
    [
        [("0.5", "0.75")],
        [("    check(rows)\n", "")],
        [("by_id", "by_name"), ("return 1", "return more(2)")],
        [("0.5", "5"), ("    check", "    # Why it is checked.\n    check")],
    ],
    ids=["a number", "a lost line", "beside another function's feature", "beside a comment"],
)
def test_an_undo_of_a_slip_alone_goes_first(tmp_path, change):
    assert chosen(tmp_path, *change) == "builtin"


@pytest.mark.parametrize(
    "change",
    [
        [FEATURE],
        [("    check(rows)\n", "    check(rows)\n    rows = rows[1:]\n")],
        [("check(rows)", "check(rows, query)")],
        [("by_id", "by_title"), ("def other", "def by_title(row):\n    return row.title\n\n\ndef other")],
        [("    check(rows)\n", ""), ("0.5", "query.limit")],
    ],
    ids=["in the line", "a new line", "a new argument", "the use of a new function", "in a function that gained code"],
)
def test_an_undo_that_takes_out_more_waits_for_a_model(tmp_path, change):
    assert chosen(tmp_path, *change) == "model"


@pytest.mark.parametrize("options", [{"model": None}, {"model": "spent"}, {"is_last": True}])
def test_it_is_still_the_last_resort(tmp_path, options):
    assert chosen(tmp_path, FEATURE, **options) == "builtin"
