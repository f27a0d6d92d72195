"""The rules that confirm a difference, against simulated services."""

import json
import random
from itertools import count

import pytest

from loopd.traffic.calls import HttpReply, HttpRequest
from loopd.traffic.compare import Sample
from loopd.traffic.confirming import NEW, REPEATS, Confirmation
from loopd.traffic.replay import Step


def confirm(start, thorough, routes=1):
    """`start(side)` gives a function that answers. Gives the changed fields, and the number of starts."""
    steps = [Step(HttpRequest("GET", f"/r{n}"), n, f"GET /r{n}") for n in range(routes)]
    confirmation, clock = Confirmation(steps, thorough), count()
    for starts in count():
        if not (planned := confirmation.next_run()):
            return {field.at for fields in confirmation.differing().values() for field in fields}, starts
        side, sent, _ = planned
        answer = start(side)

        def ask(step, answer=answer):
            return Sample(step.request, HttpReply(200, (), json.dumps(answer(step.call)).encode()), next(clock))

        confirmation.add(side, {step: ask(step) for step in sent})
        for step in confirmation.to_repeat(side):
            confirmation.add_repeats(side, step, [ask(step) for _ in range(REPEATS)])
    raise AssertionError


@pytest.mark.parametrize("thorough", [False, True])
def test_each_version_starts_once_if_nothing_differs(thorough):
    assert confirm(lambda side: lambda _: {"price": 1}, thorough) == (set(), 2)


@pytest.mark.parametrize(("thorough", "starts"), [(False, 3), (True, 8)])
def test_a_steady_change_takes_few_starts(thorough, starts):
    assert confirm(lambda side: lambda _: {"price": side}, thorough) == ({"/body/price"}, starts)


def test_a_change_in_a_balance_takes_no_more():
    def start(side):
        balance = count(10 + side, 10 + side)
        return lambda _: {"balance": next(balance)}

    assert confirm(start, thorough=False) == ({"/body/balance"}, 4)


@pytest.mark.parametrize("thorough", [False, True])
@pytest.mark.parametrize(("fields", "routes", "trials"), [(1, 1, 40), (20, 1, 2), (1, 20, 2)])
def test_choices_of_two_are_no_change(thorough, fields, routes, trials):
    chance = random.Random(1)

    def start(side):
        return lambda _: {f"coin{n}": chance.choice("ab") for n in range(fields)}

    assert [confirm(start, thorough, routes)[0] for _ in range(trials)] == [set()] * trials


@pytest.mark.parametrize(("fields", "routes"), [(30, 1), (1, 30)])
def test_many_choices_that_are_made_once_for_each_start_hide_no_change_and_add_none(fields, routes):
    chance = random.Random(1)

    def start(side):
        chosen = [{f"coin{n}": chance.choice("ab") for n in range(fields)} for _ in range(routes)]
        return lambda route: chosen[route] | {"price": side == NEW and route == 0}

    assert [confirm(start, True, routes)[0] for _ in range(2)] == [{"/body/price"}] * 2


@pytest.mark.parametrize("tick", range(1, 5))
def test_a_clock_that_ticks_between_any_two_starts_is_no_change(tick):
    starts = count()

    def start(side):
        now = "10:00:59" if next(starts) < tick else "10:01:00"
        return lambda _: {"now": now}

    assert confirm(start, thorough=False)[0] == set()
