"""Ask a language model for a patch, or for JSON of a given shape."""

import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

from loopd.budget import Budget
from loopd.fixers.llm import reply
from loopd.fixers.llm.client import ModelClient, explain, load_adapter, with_newer_cap
from loopd.fixers.llm.conversation import Conversation
from loopd.fixers.llm.failures import RequestFailed
from loopd.fixers.llm.form import Answer, Form
from loopd.fixers.llm.messages import Question
from loopd.fixers.llm.presets import Endpoint
from loopd.fixers.provider import Case, StaleInvariant
from loopd.patch.values import Proposal, Refused
from loopd.redaction import Redactor
from loopd.state.events import Emit

T = TypeVar("T")

PING_SECONDS = 60
PING_TOKENS = 16


class Model:
    """A model lives for one run, and remembers what its server turned down."""

    def __init__(self, endpoint: Endpoint, redactor: Redactor, budget: Budget, emit: Emit) -> None:
        self.endpoint = endpoint
        self._redactor = redactor
        self._client = ModelClient(endpoint, redactor, budget, emit)

    def warm(self) -> None:
        """Start to import its SDK, in the background."""

        def load() -> None:
            with suppress(ImportError):  # the first request raises it again
                load_adapter(self.endpoint)

        if not self.endpoint.unusable:
            # Or each system call of the pass that runs meanwhile would wait 5 ms for the import to yield.
            sys.setswitchinterval(0.0002)
            threading.Thread(target=load, name=f"warm {self.endpoint.name}", daemon=True).start()

    def propose(self, case: Case) -> Proposal | None:
        conversation = Conversation(case, self._redactor)

        def read(text: str) -> Proposal | reply.CannotFix | None:
            match conversation.parse(text):
                case reply.Read(names):
                    conversation.show(names)
                    self._client.record("asked", f"It asked to see {', '.join(names)}")
                    return None
                case reply.CannotFix(reason) as declined:
                    self._client.record("declined", reason)
                    return declined
                case reply.Stale(reason):
                    raise StaleInvariant(self._client.record("stale", reason).reason)
                case patch:
                    message, reasoning = map(self._redactor.text, (patch.commit_message, patch.reasoning))
                    patch = replace(patch, commit_message=message, reasoning=reasoning)
                    proposal = Proposal(patch, case.check(patch), self.endpoint.name)
                    self._client.record("patch", "")
                    return proposal

        answer = self._ask(conversation, read, case.meanwhile)
        return answer if isinstance(answer, Proposal) else None

    def ask_for(self, shape: type[Answer], system: str, *turns: str) -> Answer | None:
        """Ask for JSON of this shape. The turns are the user's and the model's in turn, and are redacted here.

        Each request is emitted as ProviderTried, whose reason says why there is no answer.
        """
        form = Form(shape, system, turns, self._redactor)
        if (answer := self._ask(form, form.read, lambda: None)) is not None:
            self._client.record("patch", "")
        return answer

    def _ask(
        self, dialogue: Conversation | Form[Any], read: Callable[[str], T | None], meanwhile: Callable[[], None]
    ) -> T | None:
        """Ask until `read` gives an answer. The model may correct one refused reply."""
        refused_before = False
        while completion := self._client.ask(dialogue, meanwhile):
            try:
                if (answer := read(completion.text)) is not None:
                    return answer
            except Refused as refusal:
                self._client.record("refused", refusal.reason)
                if refused_before:
                    break
                refused_before = True
                dialogue.refuse(completion.text, refusal)
        return None


def ping(endpoint: Endpoint) -> str | None:
    """Send a tiny request. Give the problem and its remedy, or None if the server answers."""
    if endpoint.unusable:
        return endpoint.unusable
    question = Question("This is a connection test.", ("Reply with OK.",), None)
    # A thinking budget in extra_body has to stay below the cap.
    brief = endpoint if endpoint.sets_extra_body else replace(endpoint, max_output_tokens=PING_TOKENS)
    try:
        load_adapter(endpoint).ask(brief, question, min(endpoint.timeout, PING_SECONDS))
    except RequestFailed as failure:
        renamed = with_newer_cap(endpoint, failure)
        return ping(renamed) if renamed else explain(failure, endpoint, Redactor())
    return None
