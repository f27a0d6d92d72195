"""The daemon's small decisions, which would take a run each through the command line."""

import time
from datetime import UTC, datetime

import pytest

from loopd.daemon.likeness import common, likeness
from loopd.daemon.notices import advance
from loopd.daemon.triggers import next_tick
from loopd.state.events import Finding, RunEnded
from loopd.state.record import Record


def failure(message):
    return Finding(id="test_it", verdict="failed", message=message)


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("500 for url: http://127.0.0.1:40312/a", "500 for url: http://127.0.0.1:5121/a", True),
        ("stale at 2031-01-02T03:04:05Z", "stale at 2031-11-12T13:14:15.123Z", True),
        ("Date: Mon, 30 Jun 2031 23:59:59 GMT", "Date: Tue, 01 Jul 2031 00:00:01 GMT", True),
        ("<Deal at 0x7f3a2c> ord_9fK2", "<Deal at 0x55aa01> ord_Zz71", True),
        ("id 0b9f6c1e-aaaa-4c3b-8d2e-5f6a7b8c9d0e", "id 77e1c2d3-12ab-4fff-bbbb-0a1b2c3d4e5f", True),
        ("assert 9 == 19", "assert 12 == 19", False),
        ("assert 'open' == 'paid'", "assert 'void' == 'paid'", False),
        ("assert 9 == 19", "KeyError: 'total'", False),
    ],
)
def test_volatile_values_do_not_make_a_failure_new(one, other, same):
    assert (common([failure(one)]) in likeness(failure(other))) == same


def test_a_value_that_differs_between_runs_of_the_same_code_is_volatile():
    known = common([failure("order 7 is unpaid"), failure("order 8 is unpaid")])
    assert known in likeness(failure("order 61 is unpaid"))
    assert known not in likeness(failure("order 61 is missing"))


def test_notices_follow_changes_of_state_across_tiers_and_outages():
    state = {}
    for tier, outcome, verdicts, given_up, expected in [
        ("all", "green", {"a": "passed", "b": "passed"}, (), None),
        ("slow", "red", {"b": "failed"}, (), "broke"),
        ("quick", "green", {"a": "passed"}, (), None),
        ("slow", "red", {"b": "failed"}, ("b",), "gave_up"),
        ("all", "red", {"a": "passed", "b": "failed"}, ("b",), None),
        ("all", "inconclusive", {}, (), "broke"),
        ("quick", "inconclusive", {"a": "infra"}, (), None),
        ("all", "red", {"a": "passed", "b": "failed"}, ("b",), None),
        ("all", "green", {"a": "passed"}, (), "recovered"),
        ("all", "error", {}, (), "broke"),
        ("quick", "green", {"a": "passed"}, (), "recovered"),
        ("quick", "red", {"a": "passed", "c": "failed"}, (), "broke"),
        ("quick", "green", {"a": "passed"}, (), "recovered"),
        ("empty", "inconclusive", {"(nothing selected)": "skipped"}, (), None),
    ]:
        findings = tuple(Finding(id=name, verdict=verdict) for name, verdict in verdicts.items())
        kind, state = advance(state, Record([RunEnded(outcome=outcome, findings=findings)]), tier, given_up)
        assert kind == expected, (tier, outcome, verdicts)


def test_the_next_tick_is_in_the_future_when_clocks_go_back(monkeypatch):
    with monkeypatch.context() as patched:
        patched.setenv("TZ", "EST5EDT,M3.2.0,M11.1.0")
        time.tzset()
        repeated_hour = datetime(2031, 11, 2, 6, 10, tzinfo=UTC).timestamp()
        tick = next_tick("30 * * * *", repeated_hour)
    time.tzset()
    assert 0 < tick - repeated_hour <= 2 * 3600
