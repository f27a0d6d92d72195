"""This finds the cause and the remedy of a server's error. Servers agree on little, so the body's words count too."""

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Literal

from loopd.fixers.llm.presets import Endpoint, how_to_name_a_model

Cause = Literal[
    "transient",  # the same request may work in a moment
    "final",  # nothing will work in this run
    "overflow",  # the prompt is too long
    "large_cap",  # the model cannot write as many tokens as it was allowed
    "cut_off",  # the reply ran into the output cap
    "rejected",  # something in the request is not supported, most likely the schema
    "other",
]

_NO_CREDIT = re.compile(
    r"insufficient_quota|credit_balance_exhausted|billing_not_active|spend_limit_(exceeded|reached)"
    r"|credit balance is too low"
)
# Trusted only in a 403 or 429: a 400 may echo the prompt, and the user's code may use the same words.
_NO_CREDIT_IN_PROSE = re.compile(r"insufficient (\w+ ){0,3}(credits?|balance|funds)|out of credit|current quota")
_USAGE_LIMIT = re.compile(
    r"(reached|exceeded|hit) (\w+ ){0,5}(usage|spend|spending) limit"
    r"|(usage|spend|spending)[ _]limits?[ _](\w+ ){0,3}(reached|exceeded)"
)
_DELAY = re.compile(
    r"""(?:retry[_ ]?delay|retry[_ -]?after|(?:retry|try again) (?:in|after))[\\"':= ]{1,8}"""
    r"((?:\d{1,9}(?:\.\d+)? ?(?:ms|[hms])[a-z]* ?){1,3}|\d{1,9}(?:\.\d+)?)"
)
_SECONDS = {"ms": 0.001, "milli": 0.001, "s": 1, "": 1, "m": 60, "h": 3600}
_BAD_KEY = re.compile(r"api_key_invalid|api key not valid|pass a valid api key|incorrect api key")  # some send a 400
_OVERFLOW = re.compile(r"context[ _](length|size|window|limit)|prompt is too long|maximum context|too many tokens")
_LARGE_CAP = re.compile(r"max_(completion_)?tokens.{0,40}(too large|maximum|less than|at most|valid range)")
_NO_MODEL = re.compile(
    r"model_not_found|model_decommissioned|(invalid|unknown) model\b"
    r"|\bmodel\b.{0,100}(not found|does not exist|retired|decommissioned|end of life)"
)
_NO_SCHEMA = re.compile(r"schema|grammar|response_format|output_config|requested parameters")


class RequestFailed(Exception):
    """The server gave no completion."""

    def __init__(self, cause: Cause, problem: str, remedy: str = "", wait_seconds: float | None = None) -> None:
        super().__init__(problem)
        self.cause = cause
        self.problem = problem  # may quote the server, so it is not yet safe to store
        self.remedy = remedy
        self.wait_seconds = wait_seconds


def classify(endpoint: Endpoint, status: int, text: str, headers: Mapping[str, str]) -> RequestFailed:
    words = text[:4000].lower()
    detail, code = _detail(text)
    problem = f"HTTP {status}: {detail}"
    if status < 300:
        # Gateways report a failure after generation has begun inside a 200.
        problem = f"HTTP {status} without a completion: {detail}"
        status = code if code in (401, 402, 410) else status
    table = f"[providers.{endpoint.name}]"

    if 300 <= status < 400:
        return RequestFailed(
            "final", f"HTTP {status}: a redirect, which is never followed", f"Correct base_url in {table}."
        )
    wait_seconds = _retry_after(headers, words)
    # Some word a rate limit just as others word spent credit. Only a rate limit says when to come back.
    is_rate_limit = status == 429 and wait_seconds is not None
    sounds_spent = (status in (403, 429) and _NO_CREDIT_IN_PROSE.search(words)) or (
        status in (400, 403, 429) and _USAGE_LIMIT.search(detail[:300].lower())
    )
    if status == 402 or _NO_CREDIT.search(words) or (sounds_spent and not is_rate_limit):
        return RequestFailed("final", problem, "The account is out of credit. Add some, or raise its spending limit.")
    if status == 407:
        return RequestFailed("final", problem, "The proxy wants a login. Put it in the proxy's URL.")
    if status in (401, 403) or (status == 400 and _BAD_KEY.search(detail[:300].lower())):
        remedy = f"Check {endpoint.key_name}." if endpoint.key_name else f"Set api_key_env in {table}."
        # A 403 can also be one prompt's moderation.
        return RequestFailed("other" if status == 403 else "final", problem, remedy)
    if status == 410 or (status in (400, 404) and _NO_MODEL.search(words)):
        remedy = f"The model {endpoint.model} is retired or unknown. {how_to_name_a_model(endpoint.name)}"
        return RequestFailed("final", problem, remedy)
    if status == 413 or (status in (400, 422, 500) and _OVERFLOW.search(words)):
        return RequestFailed("overflow", problem, f"Lower max_prompt_chars or max_output_tokens in {table}.")
    if status in (400, 422, 500) and _LARGE_CAP.search(words):
        return RequestFailed("large_cap", problem, f"Lower max_output_tokens in {table}.")
    if status in (400, 422) and endpoint.effort and "effort" in detail[:300].lower():
        return RequestFailed("final", problem, f"Correct or remove effort in {table}.")
    if status in (400, 422) or (status in (404, 500, 501) and _NO_SCHEMA.search(words)):
        return RequestFailed("rejected", problem, f"Check extra_body in {table}." if endpoint.sets_extra_body else "")
    if status == 404:
        return RequestFailed("final", problem, f"Check base_url in {table}. {how_to_name_a_model(endpoint.name)}")
    if status in (408, 409, 429) or status >= 500:
        return RequestFailed("transient", problem, wait_seconds=wait_seconds)
    return RequestFailed("other", problem)


def _detail(text: str) -> tuple[str, object]:
    """Find the error's message and code."""
    try:
        body = json.loads(text)
    except (ValueError, RecursionError):
        return ("an HTML page" if text.lstrip().startswith("<") else text.strip() or "an empty body"), None
    if isinstance(body, list) and body:  # as Gemini sends it
        body = body[0]
    error = body.get("error") or body if isinstance(body, dict) else body
    if isinstance(error, dict):
        return str(error.get("message") or error.get("detail") or text), error.get("code")
    return str(error), None


def _retry_after(headers: Mapping[str, str], words: str) -> float | None:
    """Find how long the server asks us to wait, in its headers or else in its text."""
    value = headers.get("retry-after", "")
    with suppress(ValueError):
        return max(0.0, float(headers.get("retry-after-ms", "")) / 1000)
    with suppress(ValueError):
        return max(0.0, float(value))
    with suppress(ValueError, OverflowError):
        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    if delay := _DELAY.search(words):
        parts = re.findall(r"([\d.]+) ?(ms|milli|[hms]|)", delay[1])
        return sum(float(number) * _SECONDS[unit] for number, unit in parts)
    return None
