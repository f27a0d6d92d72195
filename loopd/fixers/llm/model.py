"""Ask a language model for a patch, or for JSON of a given shape."""

import sys
import threading
from contextlib import suppress
from dataclasses import replace

from loopd.budget import Budget
from loopd.fixers.llm.client import ModelClient, explain, load_adapter, with_newer_cap
from loopd.fixers.llm.failures import RequestFailed
from loopd.fixers.llm.form import Answer, Form
from loopd.fixers.llm.messages import Question
from loopd.fixers.llm.patching import Patching
from loopd.fixers.llm.presets import Endpoint
from loopd.fixers.provider import Case
from loopd.patch.values import Proposal, Refused
from loopd.redaction import Redactor
from loopd.state.events import Emit

PING_SECONDS = 60
PING_TOKENS = 16


class Model:
    """A model lives for one run, and remembers what its server turned down."""

    def __init__(self, endpoint: Endpoint, redactor: Redactor, budget: Budget, emit: Emit) -> None:
        self.endpoint = endpoint
        self._redactor = redactor
        self._client = ModelClient(endpoint, redactor, budget, emit)
        self._patching: dict[tuple[str, ...], Patching] = {}  # by the failures' ids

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
        ids = tuple(failure.id for failure in case.bundle.failures)
        if ids not in self._patching or not self._patching[ids].goes_on_with(case):
            self._patching[ids] = Patching(self._client, case)
        return self._patching[ids].propose()

    def ask_for(self, shape: type[Answer], system: str, *turns: str) -> Answer | None:
        """Ask for JSON of this shape. The turns are the user's and the model's in turn, and are redacted here.

        It may correct one refused reply. Each request is emitted as ProviderTried, which says why there is no answer.
        """
        form = Form(shape, system, turns, self._redactor)
        for _ in range(2):
            if not (completion := self._client.ask(form, lambda: None)):
                break
            try:
                answer = form.read(completion.text)
            except Refused as refusal:
                self._client.record("refused", refusal.reason)
                form.refuse(completion.text, refusal)
            else:
                self._client.record("patch", "")
                return answer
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
