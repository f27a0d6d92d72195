"""A model that reads and tries before it answers."""

import itertools
from dataclasses import replace

import pytest

from loopd.budget import Budget
from loopd.config.schema import BudgetConfig
from loopd.errors import OverBudget
from loopd.fixers.llm import patching
from loopd.locate.bundle import Tried
from loopd.reports.trial import TrialReport
from tests.fixers.llm.rig import FAILURE, GOOD, GOOD_EDIT, TOO_SHORT, schema_of
from tests.support.provider import Raw

TRIAL = {**GOOD, "trial": True}
WRONG = {**GOOD, "new_string": "wrong"}
URGED = "Give your patch now"


@pytest.fixture
def trials(rig):
    """Stand in for the suite, which only GOOD mends."""
    made = []

    def trial(contents, requests):
        made.append(contents)
        is_good = contents == {"shop.py": GOOD_EDIT.new_string.encode()}
        return TrialReport(rig.redactor, **{"mended" if is_good else "unmended": (FAILURE,)})

    rig.trial = trial
    return made


def reader(rig, lines=1):
    """Ask for something new each time, until urged."""
    rig.write("long.py", "".join(f"value_{n} = {n}\n" for n in range(4000)))
    starts = itertools.count(1, lines)
    return lambda request: GOOD if URGED in request.prompt else {"read": [f"long.py:{(n := next(starts))}-{n + lines}"]}


def test_turns_are_only_appended_through_reads_refusals_trials_and_iterations(rig, provider, kind, trials):
    reads = [{"read": [f"shop.py:1-{n}"]} for n in range(1, 6)]
    server = provider(*reads, TOO_SHORT, {**WRONG, "trial": True}, TOO_SHORT | {"summary": "x"}, WRONG, GOOD)
    model, case = rig.model(server, kind), rig.case
    assert model.propose(case)
    later = replace(case, bundle=replace(case.bundle, tried=(Tried("+wrong", "Reverted: it broke the greeting"),)))
    assert model.propose(later).patch.edits == (GOOD_EDIT,)
    assert rig.results == [*["asked"] * 5, "refused", "trial", "refused", "patch", "patch"]
    assert all(new.prompt.startswith(old.prompt) for old, new in itertools.pairwise(server.requests))
    assert f"still failed: {FAILURE.id}" in server.requests[7].prompt
    assert "it broke the greeting" in str(server.requests[-1].body["messages"][-1])
    if kind == "anthropic":
        marked = ["cache_control" in message["content"][-1] for message in server.requests[-1].body["messages"]]
        assert marked == [True, *[False] * 17, True]


def test_a_tried_patch_is_run_once_and_can_be_submitted_without_repeating_it(rig, provider, trials):
    server = provider({"submit": True}, TRIAL, TRIAL, {"submit": True, "summary": "Better words."})
    proposal = rig.propose(server, anchors=False)
    assert (proposal.patch.edits, proposal.patch.reasoning, proposal.hold) == ((GOOD_EDIT,), "Better words.", "")
    assert rig.results == ["refused", "trial", "trial", "patch"]
    assert rig.tries[1].reason == f"now passes: {FAILURE.id}"
    assert len(trials) == 1
    assert {"trial", "submit"} <= set(schema_of(server.requests[0])["required"])


def test_a_trial_is_gated_and_is_not_offered_where_none_can_run(rig, provider, trials):
    assert rig.propose(provider({**TOO_SHORT, "trial": True}, GOOD))
    rig.trial, server = None, provider(TRIAL, GOOD)
    assert rig.propose(server)
    assert (rig.results, trials) == (["refused", "patch"] * 2, [])
    assert "trial" not in server.requests[0].prompt + str(schema_of(server.requests[0]))


@pytest.mark.parametrize("limit", [{"tokens": 2000}, {"money": 0.002}])
def test_a_model_reads_until_the_budget_is_nearly_spent_and_then_answers(rig, provider, limit):
    rig.budget = Budget(BudgetConfig(**limit))
    assert rig.propose(provider(reader(rig)), input_price=1, output_price=1)
    assert len(rig.results) > 10
    assert rig.budget.tokens <= 2000


def test_a_budget_for_one_request_is_told_at_once(rig, provider):
    rig.budget = Budget(BudgetConfig(tokens=100))
    assert rig.propose(provider(reader(rig)))
    assert rig.results == ["patch"]


def test_a_patch_that_passed_its_trial_is_proposed_if_the_budget_ends(rig, provider, trials):
    rig.budget = Budget(BudgetConfig(tokens=240))
    proposal = rig.propose(provider(TRIAL, {**WRONG, "trial": True}))
    assert (proposal.patch.edits, proposal.hold) == ((GOOD_EDIT,), patching.ONLY_TRIED)
    rig.budget = Budget(BudgetConfig(tokens=120))
    with pytest.raises(OverBudget):
        rig.propose(provider({**WRONG, "trial": True}))


@pytest.mark.parametrize(
    ("replies", "requests"),
    [([{"read": ["shop.py"]}], 5), ([{**WRONG, "trial": True}], 5), ([f"Chat {n}." for n in range(9)], 4)],
    ids=["read", "trial", "prose"],
)
def test_a_model_that_gets_no_further_is_warned_and_then_left(rig, provider, trials, replies, requests):
    server = provider(*replies)
    assert rig.propose(server) is None
    assert [URGED in each.prompt for each in server.requests] == [*[False] * (requests - 1), True]


def test_a_model_that_never_answers_ends_though_its_server_counts_too_little(rig, provider, monkeypatch):
    monkeypatch.setattr(patching, "MAX_REPLIES", 6)
    numbers, usage = itertools.count(), {"prompt_tokens": 1, "completion_tokens": 1}
    message = lambda: {"content": f'{{"read": ["search:{next(numbers)}"]}}'}  # noqa: E731
    assert rig.propose(provider(lambda _: Raw(200, {"choices": [{"message": message()}], "usage": usage}))) is None
    assert rig.results == ["asked"] * 6


def test_past_the_limit_on_a_prompt_the_oldest_turns_go_and_appending_goes_on(rig, provider):
    ask = reader(rig, lines=100)
    server = provider(*[ask] * 14, GOOD)
    assert rig.propose(server, max_prompt_chars=20_000)
    prompts = [each.prompt for each in server.requests]
    assert max(map(len, prompts)) <= 20_000
    assert 1 <= sum(not new.startswith(old) for old, new in itertools.pairwise(prompts)) <= 3
    assert all(text in prompts[-1] for text in (FAILURE.message, "Earlier turns were dropped", "value_1399 ="))
