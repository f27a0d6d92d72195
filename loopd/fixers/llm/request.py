"""One request, within a wall-clock deadline."""

import importlib
import json
import queue
import threading
from types import ModuleType

from loopd.fixers.llm.failures import classify
from loopd.fixers.llm.presets import Endpoint
from loopd.fixers.llm.values import Answer, Failure, Question

_ADAPTERS = {"openai": "openai_chat", "anthropic": "anthropic_messages"}
_importing = threading.Lock()  # the SDKs share dependencies, and two threads could each see them half imported


def load(endpoint: Endpoint) -> ModuleType:
    """Its adapter. Importing an SDK takes a second or two."""
    with _importing:
        return importlib.import_module(f"{__package__}.{_ADAPTERS[endpoint.kind]}")


def ask(endpoint: Endpoint, question: Question, seconds: float) -> Answer:
    """Raises Failure. A socket's time-out restarts with each byte, so a thread does the reading while we wait."""
    adapter = load(endpoint)
    from loopd.fixers.llm import http

    outcomes: queue.SimpleQueue[Answer | Failure] = queue.SimpleQueue()

    def exchange() -> None:
        try:
            response = adapter.send(endpoint, question, client)
            outcomes.put(_read(adapter, endpoint, response.status_code, response.text, dict(response.headers)))
        except Exception as error:
            outcomes.put(_failure(endpoint, error))

    # Closing the client also ends a thread that we have stopped waiting for.
    with http.client(seconds + 1) as client:
        threading.Thread(target=exchange, name=f"ask {endpoint.name}", daemon=True).start()
        try:
            outcome = outcomes.get(timeout=seconds)
        except queue.Empty:
            remedy = f"For a slow model, raise timeout in [providers.{endpoint.name}]."
            outcome = Failure("other", f"Timed out: no whole reply in {seconds:.1f} s", remedy)
    if isinstance(outcome, Failure):
        raise outcome
    return outcome


def _read(adapter: ModuleType, endpoint: Endpoint, status: int, text: str, headers: dict[str, str]) -> Answer | Failure:
    try:
        if status < 300:
            answer: Answer = adapter.read(endpoint, json.loads(text))
            return answer
    except (ValueError, RecursionError):
        pass
    return classify(endpoint, status, text, headers)


def _failure(endpoint: Endpoint, error: BaseException) -> Failure:
    from httpx2 import TransportError

    # The SDKs wrap what the HTTP client raises.
    for each in (error, error.__cause__):
        if isinstance(each, Failure):
            return each
        if isinstance(each, TransportError):
            remedy = f"Check the network, that the server is up, and base_url in [providers.{endpoint.name}]."
            return Failure("transient", f"The connection failed ({type(each).__name__}: {each})", remedy)
    return Failure("other", f"The request failed ({type(error).__name__}: {error})")
