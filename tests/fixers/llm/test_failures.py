"""Servers that fail, stall, flood or turn part of a request down."""

import signal
import subprocess
import sys
import threading

import pytest

from loopd.budget import Budget
from loopd.config.schema import BudgetConfig
from loopd.errors import Interrupted, OverBudget
from loopd.fixers.llm.model import ping
from tests.fixers.llm.rig import BUNDLE, GOOD, SECRET, endpoint, error, schema_of, suspect
from tests.support.project import BAD_TOTAL, until
from tests.support.provider import Raw

NOW = {"Retry-After": "0"}
QUOTA = "You exceeded your current quota, please check your plan and billing details."
TRICKLE = Raw(200, " " * 100_000, seconds_per_byte=0.05)


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (error(200, "Upstream died", code=502), "Upstream died"),
        (Raw(200, "<html>Sign in</html>", {"Content-Type": "text/html"}), "an HTML page"),
        (Raw(200, '{"choices": ['), "without a completion"),
        (Raw(200, {"choices": [], "content": 7}), "without a completion"),
        (Raw(200, "[" * 100_000), "without a completion"),
        (Raw(200, " " * 2_000_000), "limit of 1,000,000 bytes"),
        (Raw(500, " " * 2_000_000), "limit of 1,000,000 bytes"),
        (Raw(200, "{}", {"Content-Encoding": "gzip"}), "compressed"),
        (error(403, f"Flagged: {SECRET}"), "Flagged: [REDACTED]"),
        (error(429, headers={"Retry-After": "90"}), "wait of 90 s"),
    ],
)
def test_a_bad_answer_ends_this_try_only(rig, provider, kind, reply, reason):
    model = rig.model(provider(reply, GOOD), kind)
    assert model.propose(rig.case) is None
    assert reason in rig.tries[0].reason
    assert model.propose(rig.case)
    assert rig.results == ["error", "patch"]


@pytest.mark.parametrize(
    ("reply", "remedy"),
    [
        (error(401), "Set api_key_env"),
        (Raw(402, {"error": "Insufficient USD balance"}), "out of credit"),
        (error(200, code=402), "out of credit"),
        (Raw(410, {"status": 410, "title": "Gone", "detail": "End of life"}), "Set LOOP_P_MODEL"),
        (error(404, code="model_not_found"), "Set LOOP_P_MODEL"),
        (Raw(404, "Not here"), "Check base_url"),
        (error(429, type="insufficient_quota"), "out of credit"),
        (error(429, details={"error_code": "enforced_spend_limit_reached"}), "out of credit"),
        (error(429, "Insufficient balance"), "out of credit"),
        (error(400, "Your credit balance is too low"), "out of credit"),
        (error(400, "You have reached your specified API usage limits. You will regain access on 1 May."), "of credit"),
        (error(400, "Your workspace's usage limit has been reached"), "out of credit"),
        (error(429, "You exceeded your current quota"), "out of credit"),
        (error(400, "API key not valid. Please pass a valid API key."), "Set api_key_env"),
        (error(429, "Daily quota used. Try again in 2h30m5s."), "wait of 9005 s"),
        (error(429, headers={"Retry-After": "86400"}), "wait of 86400 s"),
        (error(503, headers={"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"}), "wait of"),
    ],
)
def test_a_lasting_failure_is_not_asked_again(rig, provider, kind, reply, remedy):
    server = provider(reply, GOOD)
    model = rig.model(server, kind)
    assert [model.propose(rig.case), model.propose(rig.case)] == [None, None]
    assert len(server.requests) == 1
    assert remedy in rig.tries[0].reason
    assert rig.tries[1].reason.startswith("Not asked again")


def test_passing_failures_are_retried(rig, provider, kind):
    assert rig.propose(provider(error(429, headers=NOW), error(529), GOOD), kind)
    assert rig.results == ["retry", "retry", "patch"]
    assert "HTTP 529" in rig.tries[1].reason


@pytest.mark.parametrize(
    "reply",
    [
        error(429, f"{QUOTA} Please retry in 0.01s."),
        error(429, f"{QUOTA} Try again in 10ms."),
        error(429, QUOTA, headers=NOW),
        Raw(429, [{"error": {"message": QUOTA, "details": [{"retryDelay": "0s"}]}}]),
    ],
)
def test_a_quota_with_a_delay_is_a_rate_limit(rig, provider, reply):
    assert rig.propose(provider(reply, GOOD))
    assert rig.tries[0].reason.startswith(f"HTTP 429: {QUOTA}")
    assert rig.tries[0].reason.endswith("Trying again in 0.0 s.")


def test_an_effort_that_is_turned_down_is_named(rig, provider):
    assert rig.propose(provider(error(400, "Unsupported value of reasoning_effort")), effort="huge") is None
    assert [each.reason.partition(". ")[2] for each in rig.tries] == ["Correct or remove effort in [providers.p]."]


def test_a_provider_on_loopback_is_asked_directly_whatever_the_proxy_settings(rig, provider, kind, monkeypatch):
    proxy = provider(error(502))
    odd = {"HTTP_PROXY": proxy.url, "ALL_PROXY": "socks://[", "NO_PROXY": "[::1,a:b", "SSL_CERT_FILE": "/missing"}
    for name, value in odd.items():
        monkeypatch.setenv(name, value)
    assert rig.propose(provider(GOOD), kind)
    assert proxy.requests == []


def test_another_host_goes_through_the_proxy_or_fails_with_the_variables_name(rig, provider, monkeypatch):
    proxy = provider(GOOD)
    monkeypatch.setenv("http_proxy", proxy.url)
    assert rig.propose(proxy, base_url="http://model.invalid/v1")
    assert proxy.requests[0].path == "http://model.invalid/v1/chat/completions"
    monkeypatch.setenv("http_proxy", proxy.url.replace("http://", "gopher://ada:plainword@"))
    assert rig.propose(proxy, base_url="http://model.invalid/v1") is None
    assert rig.tries[-1].reason.startswith("HTTP_PROXY is not the URL")
    assert "plainword" not in rig.tries[-1].reason


def test_the_sdk_adds_no_retries_of_its_own(rig, provider, kind):
    server = provider(error(500, headers=NOW))
    assert rig.propose(server, kind) is None
    assert len(server.requests) == 3
    assert rig.results == ["retry", "retry", "error"]


def test_a_wait_past_the_deadline_is_not_begun(rig, provider):
    assert rig.propose(provider(error(429, headers={"Retry-After": "25"}), GOOD), timeout=20) is None
    assert rig.results == ["error"]


def test_a_dropped_connection_is_retried(rig, provider, kind):
    assert rig.propose(provider(Raw(200, "{", {"Content-Length": 500}), GOOD), kind)
    assert "The connection failed" in rig.tries[0].reason


def test_a_redirect_is_not_followed(rig, provider, kind):
    elsewhere = provider(GOOD)
    assert rig.propose(provider(Raw(307, "", {"Location": f"{elsewhere.url}/v1/messages"})), kind) is None
    assert elsewhere.requests == []
    assert "redirect" in rig.tries[0].reason


def test_a_trickling_server_is_left_at_the_deadline(rig, provider, kind):
    assert rig.propose(provider(TRICKLE), kind, name="slow", timeout=0.4) is None
    assert "raise timeout in [providers.slow]" in rig.tries[0].reason
    until(lambda: all(thread.name != "ask slow" for thread in threading.enumerate()))


def test_the_runs_time_budget_ends_the_wait(rig, provider):
    rig.budget = Budget(BudgetConfig(seconds=0.5))
    with pytest.raises(OverBudget):
        rig.propose(provider(TRICKLE), timeout=100_000)


def test_a_signal_ends_the_wait(rig, provider, kind):
    def interrupt(number, frame):
        raise Interrupted(number)

    def stall(request):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
        return TRICKLE

    before = signal.signal(signal.SIGUSR1, interrupt)
    try:
        with pytest.raises(Interrupted):
            rig.propose(provider(stall), kind, timeout=100_000)
    finally:
        signal.signal(signal.SIGUSR1, before)


def test_a_refused_schema_is_dropped_step_by_step_and_for_the_run(rig, provider, kind):
    server = provider(lambda request: error(400, "Bad enum: insufficient funds") if schema_of(request) else GOOD)
    model = rig.model(server, kind)
    assert model.propose(rig.case)
    assert model.propose(rig.case)
    anchored, plain, *bare = map(schema_of, server.requests)
    assert ("enum" in str(anchored), "enum" in str(plain), plain["type"], bare) == (True, False, "object", [None, None])
    assert rig.results == ["retry", "retry", "patch", "patch"]


def test_a_400_with_another_cause_does_not_cost_the_schema(rig, provider):
    server = provider(error(400), error(400), GOOD)
    model = rig.model(server, anchors=False)
    assert model.propose(rig.case) is None
    assert model.propose(rig.case)
    assert [bool(schema_of(request)) for request in server.requests] == [True, False, True]


def test_a_gateway_that_wants_the_newer_output_cap_gets_it(rig, provider):
    refusal = error(400, "Use max_completion_tokens in place of max_tokens")
    server = provider(lambda request: refusal if "max_tokens" in request.body else GOOD)
    assert rig.propose(server)
    assert schema_of(server.requests[1])
    assert ping(endpoint(server)) is None


@pytest.mark.parametrize(
    "overflow",
    [
        error(400, code="context_length_exceeded"),
        error(400, "prompt is too long: 9 > 8"),
        error(500, type="exceed_context_size_error"),
        Raw(413, ""),
    ],
)
def test_an_overflow_is_retried_with_a_smaller_prompt_for_the_run(rig, provider, overflow):
    rig.change(suspects=(*BUNDLE.suspects, *(suspect(f"m{n}.py", "x = 1\n" * 500) for n in range(30))))
    server = provider(lambda request: overflow if len(request.prompt) > 15_000 else GOOD)
    model = rig.model(server)
    assert model.propose(rig.case)
    assert model.propose(rig.case)
    assert rig.results == ["retry", "retry", "patch", "patch"]
    assert BAD_TOTAL in server.requests[-1].prompt


def test_an_overflow_that_never_ends_is_given_up(rig, provider):
    assert rig.propose(provider(error(400, code="context_length_exceeded"))) is None
    assert rig.results == ["retry", "retry", "retry", "error"]
    assert "Lower max_prompt_chars" in rig.tries[-1].reason


def test_only_warming_imports_an_sdk():
    script = """
import sys, threading
from loopd.config.schema import Config
from loopd.fixers.llm.model import Model
from loopd.fixers.llm.presets import resolve
heavy = lambda: sorted({"openai", "anthropic", "httpx", "httpx2"} & set(sys.modules))
table = {"kind": "openai", "base_url": "http://unused.invalid", "model": "m"}
model = Model(resolve(Config(providers={"p": table}), {"LOOP_PROVIDER_ORDER": "p"}, {})[0], None, None, None)
assert not heavy(), heavy()
model.warm()
for thread in threading.enumerate()[1:]:
    thread.join()
assert "openai" in heavy() and "anthropic" not in heavy(), heavy()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
