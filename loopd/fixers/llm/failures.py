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
    "rejected",  # something in the request is not supported, most likely the schema
    "other",
]

_NO_CREDIT = re.compile(
    r"insufficient_quota|credit_balance_exhausted|billing_not_active|spend_limit_(exceeded|reached)"
    r"|credit balance is too low"
)
# Trusted only in a 403 or 429: a 400 may echo the prompt, and the user's code may use the same words.
_NO_CREDIT_IN_PROSE = re.compile(r"insufficient (\w+ ){0,3}(credits?|balance|funds)|out of credit|current quota")
_OVERFLOW = re.compile(
    r"context[ _](length|size|window)|prompt is too long|maximum context|too many tokens"
    r"|max_(completion_)?tokens.{0,20}(too large|maximum|less than)"
)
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
    if status == 402 or _NO_CREDIT.search(words) or (status in (403, 429) and _NO_CREDIT_IN_PROSE.search(words)):
        return RequestFailed("final", problem, "The account is out of credit. Add some, or raise its spending limit.")
    if status in (401, 403):
        remedy = f"Check {endpoint.key_name}." if endpoint.key_name else f"Set api_key_env in {table}."
        # A 403 can also be one prompt's moderation.
        return RequestFailed("final" if status == 401 else "other", problem, remedy)
    if status == 410 or (status in (400, 404) and _NO_MODEL.search(words)):
        remedy = f"The model {endpoint.model} is retired or unknown. {how_to_name_a_model(endpoint.name)}"
        return RequestFailed("final", problem, remedy)
    if status == 413 or (status in (400, 422, 500) and _OVERFLOW.search(words)):
        return RequestFailed("overflow", problem, f"Lower max_prompt_chars or max_output_tokens in {table}.")
    if status in (400, 422) or (status in (404, 500, 501) and _NO_SCHEMA.search(words)):
        return RequestFailed("rejected", problem)
    if status == 404:
        return RequestFailed("final", problem, f"Check base_url in {table}. {how_to_name_a_model(endpoint.name)}")
    if status in (408, 409, 429) or status >= 500:
        return RequestFailed("transient", problem, wait_seconds=_retry_after(headers))
    return RequestFailed("other", problem)


def _detail(text: str) -> tuple[str, object]:
    """Find the error's message and code."""
    try:
        body = json.loads(text)
    except (ValueError, RecursionError):
        return ("an HTML page" if text.lstrip().startswith("<") else text.strip() or "an empty body"), None
    error = body.get("error") or body if isinstance(body, dict) else body
    if isinstance(error, dict):
        return str(error.get("message") or error.get("detail") or text), error.get("code")
    return str(error), None


def _retry_after(headers: Mapping[str, str]) -> float | None:
    value = headers.get("retry-after", "")
    with suppress(ValueError):
        return max(0.0, float(headers.get("retry-after-ms", "")) / 1000)
    with suppress(ValueError):
        return max(0.0, float(value))
    with suppress(ValueError, OverflowError):
        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    return None
