"""Verdicts as a pure function of every pass on one version of the code."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loopd.config.schema import Config
from loopd.results import Result
from loopd.steps.observations import Observation, judge
from loopd.steps.verdicts import Verdicts

LETTERS = {"P": "passed", "F": "failed", "T": "timeout", "I": "infra", "S": "skipped"}


def observed(*passes):
    """Each pass has a letter for each invariant, or "-" if it was not there. Lower case is a partial pass."""
    return [
        Observation(tuple(Result(str(n), LETTERS[c]) for n, c in enumerate(each.upper()) if c != "-"), each.isupper())
        for each in passes
    ]


def outcome(observations):
    return Verdicts(judge(observations)).outcome(Config())


@pytest.mark.parametrize(
    ("passes", "verdict", "counts", "ending"),
    [
        ("PP", "passed", None, "green"),
        ("FP FP", "failed", None, "red"),
        ("FP SP", "failed", None, "red"),
        ("FP -P", "failed", None, "red"),
        ("FP IP", "infra", None, "inconclusive"),
        ("IP PP", "passed", None, "green"),
        ("FP PP", "failed", (1, 1), "red"),
        ("FP PP p-", "flaky", (1, 2), "green"),
        ("FP FP PP PP PP", "failed", (2, 3), "red"),
        ("TP TP", "timeout", None, "inconclusive"),
        ("FP p- p-", "failed", (1, 2), "red"),
        ("IP p-", "infra", None, "inconclusive"),
        ("IP PI", "infra", None, "inconclusive"),
        ("FP PF p- -p", "failed", (1, 2), "red"),
        ("FF PF PF", "flaky", (1, 2), "red"),
    ],
)
def test_the_first_invariants_verdict(passes, verdict, counts, ending):
    observations = observed(*passes.split())
    first = judge(observations)[0]
    assert (first.verdict, first.counts, outcome(observations)) == (verdict, counts, ending)


@settings(derandomize=True, database=None, deadline=None, max_examples=500)
@given(st.lists(st.tuples(st.text("PPPPFTIS-", min_size=3, max_size=3), st.booleans()), min_size=1, max_size=6))
def test_green_needs_one_whole_pass_in_which_everything_held(drawn):
    observations = observed(*(letters if whole else letters.lower() for letters, whole in drawn))
    ran = [n for n in range(3) if any(letters[n] not in "S-" for letters, _ in drawn)]
    held = bool(ran) and any(whole and all(letters[n] == "P" for n in ran) for letters, whole in drawn)
    if outcome(observations) == "green":
        assert held
    elif held:
        assert any(letter in "FT" for letters, _ in drawn for letter in letters)
