"""This gets one finished completion from a server. It retries, adapts to refusals, and records each request."""

import importlib
import random
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import Literal, Protocol, cast

import tenacity

from loopd.budget import Budget
from loopd.fixers.llm.failures import RequestFailed
from loopd.fixers.llm.messages import Completion, Constraint, Dialogue, Question
from loopd.fixers.llm.presets import Endpoint
from loopd.redaction import MARK, Redactor
from loopd.reports.quoting import clip
from loopd.state.events import Emit, Progress, ProviderTried

MAX_TRANSIENT_RETRIES = 2
MAX_WAIT_SECONDS = 60  # most rate limits count by the minute
MIN_PROMPT_CHARS = 2000
MIN_OUTPUT_TOKENS = 1024
RAISED_OUTPUT_TOKENS = 32_000
MAX_REASON_CHARS = 1000
CHARS_PER_TOKEN = 4
PROOF_SHARE = 0.15  # of a run's time, which is left for proving the patch

_ADAPTERS = {"openai": "openai_chat", "anthropic": "anthropic_messages"}
_importing = threading.Lock()  # the SDKs share dependencies, and two threads could each see them half imported


class SdkAdapter(Protocol):
    def ask(self, endpoint: Endpoint, question: Question, seconds: float) -> Completion:
        """Make one request, or raise RequestFailed."""


def load_adapter(endpoint: Endpoint) -> SdkAdapter:
    """Import the endpoint's adapter. That waits until it is needed, since its SDK takes a second or two to load."""
    with _importing:
        return cast(SdkAdapter, importlib.import_module(f"{__package__}.{_ADAPTERS[endpoint.kind]}"))


@dataclass
class _RetryState:
    """This is the state of the requests for one completion."""

    deadline: float
    transient: int = 0
    wait_seconds: float = 0
    reason: str = ""
    prompt_chars: int = 0
    constraint: Constraint = "none"
    cut_off_at: int = 0  # the output cap that proved too small


class ModelClient:
    def __init__(self, endpoint: Endpoint, redactor: Redactor, budget: Budget, emit: Emit) -> None:
        self.endpoint = endpoint  # its limits shrink to what the server takes
        self.redactor = redactor
        self.budget = budget
        self.emit = emit
        self.constraint: Constraint = "anchors" if endpoint.anchors else "schema"
        self.unusable = endpoint.unusable
        self._completion: Completion | None = None
        self._seconds = 0.0
        self._latest = (0, 0, 0.0)  # the tokens that the latest completion read and wrote, and its seconds

    def ask(self, dialogue: Dialogue, meanwhile: Callable[[], None]) -> Completion | None:
        """Get a completion, whose outcome the caller then records. If there is none, record why and give None."""
        if self.unusable:
            self.record("error", self.unusable)
            return None
        self.budget.allow_request()
        self.emit(Progress(text=f"Asking {self.endpoint.name} ({self.endpoint.model})"))
        if _importing.locked():
            meanwhile()
        load_adapter(self.endpoint)  # before the clock starts
        tries = _RetryState(self._deadline())
        constraint = self.constraint
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(
                lambda error: isinstance(error, RequestFailed) and self._adapt(error, tries)
            ),
            wait=lambda _: tries.wait_seconds,
            stop=lambda _: time.monotonic() + tries.wait_seconds >= tries.deadline,
            before_sleep=lambda _: self._announce_retry(tries),
            reraise=True,
        )
        try:
            completion = retrying(self._request, dialogue, tries, meanwhile)
        except RequestFailed as failure:
            reason = explain(failure, self.endpoint, self.redactor)
            self.record("error", reason)
            if self.budget.seconds_left() < (failure.wait_seconds or 0) or failure.cause == "final":
                self.unusable = f"Not asked again in this run. {reason}"
            if failure.cause == "rejected":  # even without a schema, so the schema was not the cause
                self.constraint = constraint
            return None
        if completion.unfinished:
            self.record("error", completion.unfinished)
            return None
        return completion

    def record(
        self, result: Literal["patch", "refused", "declined", "stale", "asked", "trial", "retry", "error"], reason: str
    ) -> ProviderTried:
        """Emit what came of the latest request, with what it cost."""
        completion = self._completion or Completion("", "", 0, 0)
        event = ProviderTried(
            provider=self.endpoint.name,
            model=_safe(completion.model or self.endpoint.model, self.endpoint, self.redactor, 200),
            result=result,
            reason=_safe(reason, self.endpoint, self.redactor, MAX_REASON_CHARS),
            seconds=self._seconds,
            input_tokens=completion.input_tokens,
            output_tokens=completion.output_tokens,
            cost=self._cost(completion.input_tokens, completion.output_tokens),
        )
        self._completion, self._seconds = None, 0
        self.emit(event)
        return event

    def is_nearly_spent(self, more_chars: int) -> bool:
        """Tell whether the budget may end with the next two requests, if they add this much to the latest."""
        budget, (read, written, seconds) = self.budget, self._latest
        limits, read = budget.limits, read + written + more_chars // CHARS_PER_TOKEN
        cost = self._cost(read, written) or 0
        return (
            budget.tokens + 2 * (read + written) >= limits.tokens
            or (limits.money is not None and budget.money + 2 * cost >= limits.money)
            or budget.seconds_left() <= 2 * seconds + PROOF_SHARE * limits.seconds
        )

    def _deadline(self) -> float:
        return time.monotonic() + min(self.endpoint.timeout, self.budget.deadline - time.monotonic())

    def _request(self, dialogue: Dialogue, tries: _RetryState, meanwhile: Callable[[], None]) -> Completion:
        self.budget.allow_request()
        question, tries.constraint = dialogue.question(self.endpoint.max_prompt_chars, self.constraint)
        tries.prompt_chars = question.chars
        outcome: Future[Completion] = Future()

        def send() -> None:
            started = time.monotonic()
            try:
                completion = load_adapter(self.endpoint).ask(self.endpoint, question, max(tries.deadline - started, 0))
            except Exception as error:
                self._seconds = time.monotonic() - started
                outcome.set_exception(error)
            else:
                self._seconds = time.monotonic() - started
                outcome.set_result(completion)

        # `meanwhile` starts processes, so it keeps the main thread, where a signal can stop it.
        threading.Thread(target=send, name=f"wait for {self.endpoint.name}", daemon=True).start()
        meanwhile()
        self._completion = outcome.result()
        self._spend(question, self._completion)
        if self._completion.hit_the_cap:
            remedy = f"Raise max_output_tokens (now {self.endpoint.max_output_tokens}), or the server's context."
            raise RequestFailed("cut_off", "The reply was cut off", remedy)
        return self._completion

    def _spend(self, question: Question, completion: Completion) -> None:
        # A server that reports no usage must not escape the budget.
        read = completion.input_tokens or question.chars // CHARS_PER_TOKEN
        written = completion.output_tokens or len(completion.text) // CHARS_PER_TOKEN
        self._latest = read, written, self._seconds
        self.budget.spend_tokens(read + written, self._cost(read, written))

    def _cost(self, input_tokens: int, output_tokens: int) -> float | None:
        prices = self.endpoint.input_price, self.endpoint.output_price
        if prices == (None, None):
            return None
        return (input_tokens * (prices[0] or 0) + output_tokens * (prices[1] or 0)) / 1_000_000

    def _adapt(self, failure: RequestFailed, tries: _RetryState) -> bool:
        """Prepare the next request, and say whether it could do better."""
        endpoint = self.endpoint
        tries.wait_seconds = 0
        if failure.cause == "transient" and tries.transient < MAX_TRANSIENT_RETRIES:
            tries.transient += 1
            backoff = random.uniform(0.25, 0.5) * 2**tries.transient
            tries.wait_seconds = backoff if failure.wait_seconds is None else failure.wait_seconds
            change = f"in {tries.wait_seconds:.1f} s"
        elif failure.cause == "cut_off":
            change = self._raise_cap(tries)
        elif failure.cause == "large_cap" or (tries.cut_off_at and failure.cause in ("overflow", "rejected")):
            change = self._lower_cap(tries.cut_off_at)
        elif failure.cause == "overflow":
            chars = max(tries.prompt_chars // 2, MIN_PROMPT_CHARS)
            lowered = self._lower_cap(0)  # some servers count the output cap against the context
            self.endpoint = replace(self.endpoint, max_prompt_chars=chars)
            change = "with a smaller prompt" if lowered or chars != endpoint.max_prompt_chars else ""
        elif (renamed := with_newer_cap(endpoint, failure)) is not None:
            self.endpoint = renamed
            change = f"with {renamed.output_cap}"
        elif failure.cause == "rejected" and tries.constraint != "none":
            self.constraint = "schema" if tries.constraint == "anchors" else "none"
            change = "without anchors" if tries.constraint == "anchors" else "without a schema"
        else:
            return False
        tries.reason = (
            f"{explain(RequestFailed(failure.cause, failure.problem), endpoint, self.redactor)} Trying again {change}."
        )
        return bool(change) and tries.wait_seconds <= MAX_WAIT_SECONDS

    def _raise_cap(self, tries: _RetryState) -> str:
        """Give a thinking model more room, once, as far as the run's budget goes. Say what changed, if anything."""
        cap = min(RAISED_OUTPUT_TOKENS, self.budget.limits.tokens - self.budget.tokens)
        if not self.endpoint.may_raise_cap or cap <= self.endpoint.max_output_tokens:
            return ""
        tries.cut_off_at, tries.deadline = self.endpoint.max_output_tokens, self._deadline()
        self.endpoint = replace(self.endpoint, max_output_tokens=cap, may_raise_cap=False)
        return f"with room for {cap:,} tokens"

    def _lower_cap(self, too_small: int) -> str:
        """Halve the output cap. Say what changed, unless the new cap is no better than one that was tried."""
        before = self.endpoint.max_output_tokens
        cap = min(max(before // 2, MIN_OUTPUT_TOKENS, too_small), before)
        self.endpoint = replace(self.endpoint, max_output_tokens=cap, may_raise_cap=False)
        return f"with room for {cap:,} tokens" if too_small < cap < before else ""

    def _announce_retry(self, tries: _RetryState) -> None:
        self.record("retry", tries.reason)
        self.emit(Progress(text=f"Asking {self.endpoint.name} again"))


def with_newer_cap(endpoint: Endpoint, failure: RequestFailed) -> Endpoint | None:
    """Switch to the successor of max_tokens if the server asks for it, as OpenAI's reasoning models do."""
    newer = "max_completion_tokens"
    if failure.cause == "rejected" and newer in failure.problem and endpoint.output_cap != newer:
        return replace(endpoint, output_cap=newer)
    return None


def explain(failure: RequestFailed, endpoint: Endpoint, redactor: Redactor) -> str:
    problem = " ".join(_safe(failure.problem, endpoint, redactor, 400).split()).rstrip(".")
    wait = (
        f"It asks for a wait of {failure.wait_seconds:g} s." if (failure.wait_seconds or 0) > MAX_WAIT_SECONDS else ""
    )
    return " ".join(filter(None, (f"{problem}.", wait, failure.remedy)))


def _safe(text: str, endpoint: Endpoint, redactor: Redactor, chars: int) -> str:
    # Servers quote the key that they refuse.
    if len(endpoint.api_key) >= 6:
        text = text.replace(endpoint.api_key, MARK)
    return clip(redactor.text(text.encode(errors="replace").decode()), chars, head_share=1)
