"""A model's replies, through both real SDKs and real HTTP."""

import json
from unittest.mock import ANY

import pytest
from pydantic import BaseModel, Field

from loopd.budget import Budget
from loopd.config.schema import BudgetConfig
from loopd.errors import OverBudget, UserError
from loopd.fixers.llm.model import ping
from loopd.fixers.provider import StaleInvariant
from loopd.state.events import Progress, ProviderTried
from tests.fixers.llm.rig import GOOD, GOOD_EDIT, SECRET, TOO_SHORT, endpoint, error, schema_of
from tests.support.project import BAD_TOTAL
from tests.support.provider import Raw, Said


def test_a_good_reply_is_proposed_and_paid_for(rig, provider, kind):
    server = provider(GOOD)
    proposal = rig.propose(server, kind, input_price=3, output_price=15)
    assert (proposal.provider, proposal.patch.edits) == ("p", (GOOD_EDIT,))
    assert proposal.contents == {"shop.py": GOOD_EDIT.new_string.encode()}
    assert [type(event) for event in rig.events] == [Progress, ProviderTried]
    (tried,) = rig.tries
    assert (tried.result, tried.model, tried.input_tokens, tried.output_tokens) == ("patch", "scripted", 100, 20)
    assert tried.seconds > 0
    assert tried.cost == rig.budget.money == pytest.approx(0.0006)
    assert rig.budget.tokens == 120
    assert "assert 9 == 19" in server.requests[0].prompt
    assert BAD_TOTAL in server.requests[0].prompt


def test_the_object_after_the_thinking_is_used(rig, provider, kind):
    text = f"<think>Maybe {json.dumps(TOO_SHORT)}</think>\nHere it is:\n```json\n{json.dumps(GOOD)}\n```"
    assert rig.propose(provider(text), kind).patch.edits == (GOOD_EDIT,)
    assert rig.results == ["patch"]


@pytest.mark.parametrize("content", [None, json.dumps(GOOD)[:90], json.dumps(GOOD)], ids=["null", "half", "whole"])
def test_a_cut_off_reply_is_never_used(rig, provider, kind, content):
    assert rig.propose(provider(Said(content, cut_off=True)), kind) is None
    assert rig.checked == []
    assert rig.results == ["retry", "error"]
    assert "cut off. Raise max_output_tokens (now 32000)" in rig.tries[1].reason
    assert [each.output_tokens for each in rig.tries] == [20, 20]


def thinker(needs, allows=1_000_000):
    def answer(request):
        cap = request.body["max_tokens"]
        if cap > allows:
            return error(400, f"max_tokens: {cap} > {allows}, which is the maximum allowed number of output tokens")
        return GOOD if cap >= needs else Said(None, cut_off=True)

    return answer


def caps(server):
    return [request.body["max_tokens"] for request in server.requests]


def test_a_cut_off_reply_is_asked_for_again_with_a_larger_cap_for_the_run(rig, provider, kind):
    server = provider(thinker(needs=20_000))
    model = rig.model(server, kind)
    assert model.propose(rig.case)
    assert model.propose(rig.case)
    assert caps(server) == [8192, 32_000, 32_000]
    assert rig.budget.tokens == 360


@pytest.mark.parametrize(
    ("needs", "allows", "asked"),
    [(9000, 16_384, [8192, 32_000, 16_000]), (9000, 8192, [8192, 32_000, 16_000]), (1, 4096, [8192, 4096])],
)
def test_a_cap_that_the_model_does_not_take_is_lowered_and_the_prompt_is_kept(rig, provider, needs, allows, asked):
    server = provider(thinker(needs, allows))
    assert bool(rig.propose(server)) == (needs <= allows)
    assert caps(server) == asked
    assert len({request.prompt for request in server.requests}) == 1


def test_the_cap_is_never_raised_past_the_users_own_or_the_budget(rig, provider):
    server = provider(thinker(needs=20_000))
    assert rig.propose(server, max_output_tokens=500) is None
    rig.budget = Budget(BudgetConfig(tokens=10_120))
    assert rig.propose(server) is None
    assert caps(server) == [500, 8192, 10_000]


def test_effort_and_extra_fields_are_sent_beside_loopds_own(rig, provider):
    server = provider(GOOD)
    extra = {"top_k": 3, "provider": {"sort": "price"}}
    assert rig.propose(server, name="openrouter", api_key_env="", effort="low", extra_body=extra)
    assert rig.propose(server, "anthropic", effort="max", extra_body={"output_config": {"more": 1}})
    chat, messages = (request.body for request in server.requests)
    assert (chat["reasoning_effort"], chat["top_k"]) == ("low", 3)
    assert chat["provider"] == {"require_parameters": True, "sort": "price"}
    assert messages["output_config"] == {"format": ANY, "effort": "max", "more": 1}


def test_extra_fields_cannot_hand_a_model_tools(provider):
    with pytest.raises(UserError, match="sets tools"):
        endpoint(provider(GOOD), extra_body={"tools": []})


class Draft(BaseModel):
    name: str = Field(min_length=3)
    source: str


def test_another_question_gets_the_same_care(rig, provider, kind):
    good = '<think>{"name": "draft"}</think>{"name": "margin", "source": "pass"}'
    server = provider(Said(None, cut_off=True), {"name": "x", "source": ""}, good)
    answer = rig.model(server, kind, max_prompt_chars=3000).ask_for(Draft, "Write one.", f"{SECRET} " + "x" * 9000)
    assert answer == Draft(name="margin", source="pass")
    assert rig.results == ["retry", "refused", "patch"]
    assert "name: String should have at least 3" in server.requests[2].prompt
    assert all(len(each.prompt) < 3000 and SECRET not in each.prompt for each in server.requests)
    assert schema_of(server.requests[0])["properties"] == {"name": {"type": "string"}, "source": {"type": "string"}}
    assert rig.model(provider("No."), kind).ask_for(Draft, "Write one.", "Now.") is None


def test_a_refused_reply_gets_one_more_try_and_is_told_why(rig, provider, kind):
    server = provider(TOO_SHORT, GOOD)
    assert rig.propose(server, kind).patch.edits == (GOOD_EDIT,)
    assert rig.results == ["refused", "patch"]
    assert rig.tries[0].reason == "old_string is too short"
    second = server.requests[1]
    assert "old_string is too short\nNearest lines" in second.prompt
    assert SECRET not in second.prompt
    assert second.prompt.startswith(server.requests[0].prompt)
    assert [message["role"] for message in second.body["messages"]][-3:] == ["user", "assistant", "user"]


@pytest.mark.parametrize("bad", [TOO_SHORT, "I would rather chat.", Said(None)], ids=["gate", "prose", "empty"])
def test_the_same_refused_reply_twice_ends_it(rig, provider, kind, bad):
    server = provider(bad, bad, GOOD)
    assert rig.propose(server, kind) is None
    assert rig.results == ["refused", "refused"]
    assert rig.budget.tokens == 240
    assert all(message["content"] for message in server.requests[1].body["messages"])


def test_cannot_fix_ends_the_conversation(rig, provider):
    assert rig.propose(provider({"cannot_fix": f"The wallet {SECRET} is empty."}, GOOD)) is None
    assert [(each.result, each.reason) for each in rig.tries] == [("declined", "The wallet [REDACTED] is empty.")]


def test_a_stale_invariant_is_recorded_and_raised(rig, provider, kind):
    server = provider({"stale": f"The login with {SECRET} was meant."}, GOOD)
    with pytest.raises(StaleInvariant) as raised:
        rig.propose(server, kind)
    assert str(raised.value) == "The login with [REDACTED] was meant."
    assert [(each.result, each.reason, each.output_tokens) for each in rig.tries] == [("stale", str(raised.value), 20)]
    assert '{"stale": ' in server.requests[0].prompt


def test_a_secret_in_the_models_words_is_redacted(rig, provider):
    patch = rig.propose(provider({**GOOD, "commit_message": f"Use {SECRET}", "reasoning": SECRET})).patch
    assert (patch.commit_message, patch.reasoning) == ("Use [REDACTED]", "[REDACTED]")


def completion(message, finish_reason="stop"):
    return Raw(200, {"choices": [{"message": message, "finish_reason": finish_reason}]})


def message(stop_reason, *blocks, **fields):
    content = [*blocks, {"type": "text", "text": json.dumps(GOOD)}]
    return Raw(200, {"content": content, "stop_reason": stop_reason, **fields})


@pytest.mark.parametrize(
    ("kind", "reply"),
    [
        ("openai", completion({"content": None, "refusal": "No."})),
        ("openai", completion({"content": json.dumps(GOOD)}, "content_filter")),
        ("openai", completion({"content": json.dumps(GOOD)}, "error")),
        ("openai", completion({"content": None, "reasoning_content": json.dumps(GOOD)})),
        ("anthropic", message("refusal")),
        ("anthropic", message("schema_enforcement_failed")),
    ],
)
def test_text_that_is_not_a_finished_answer_is_not_used(rig, provider, kind, reply):
    assert rig.propose(provider(reply), kind) is None
    assert rig.checked == []


def test_anthropic_thinking_is_skipped_and_cached_tokens_count(rig, provider):
    usage = {"input_tokens": 5, "cache_read_input_tokens": 900, "cache_creation_input_tokens": None, "output_tokens": 7}
    reply = message("end_turn", {"type": "thinking", "thinking": '{"file": '}, usage=usage, model="rerouted")
    assert rig.propose(provider(reply), "anthropic")
    assert (rig.tries[0].input_tokens, rig.tries[0].model) == (905, "rerouted")


def test_a_server_that_reports_no_usage_still_spends_the_budget(rig, provider):
    assert rig.propose(provider(completion({"content": [{"type": "text", "text": json.dumps(GOOD)}]})))
    assert (rig.tries[0].input_tokens, rig.tries[0].cost) == (0, None)
    assert rig.budget.tokens > 200


@pytest.mark.parametrize("limit", [{"tokens": 120}, {"money": 0.0001}])
def test_a_spent_budget_stops_the_second_try(rig, provider, limit):
    rig.budget = Budget(BudgetConfig(**limit))
    server = provider(TOO_SHORT, GOOD)
    with pytest.raises(OverBudget):
        rig.propose(server, input_price=1)
    assert len(server.requests) == 1
    assert rig.results == ["refused"]


def test_an_unusable_provider_says_why_and_is_not_called(rig, provider):
    server = provider(GOOD)
    assert rig.propose(server, api_key_env="SHOP_LLM_KEY") is None
    assert "Set SHOP_LLM_KEY" in rig.tries[0].reason
    assert "Set SHOP_LLM_KEY" in ping(endpoint(server, api_key_env="SHOP_LLM_KEY"))
    assert server.requests == []


def test_ping_is_one_tiny_request(provider, kind):
    server = provider(Said(None, cut_off=True))
    assert ping(endpoint(server, kind)) is None
    (request,) = server.requests
    assert request.body["max_tokens"] == 16
    assert len(request.prompt) < 100


def test_ping_gives_the_problem_and_the_remedy_without_the_key(provider, kind):
    server = provider(error(401, "Bad key plainword"))
    problem = ping(endpoint(server, kind, api_key_env="KEY", environ={"KEY": "plainword"}))
    assert problem == "HTTP 401: Bad key [REDACTED]. Check KEY."
