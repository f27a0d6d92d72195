"""Delivering notices, in order and off the main thread. The URL is a secret, so no error's own text is shown."""

import queue
import threading
from typing import Any

from pydantic import TypeAdapter, ValidationError

from loopd.config.load import Settings
from loopd.config.schema import Url
from loopd.daemon.voice import Voice
from loopd.errors import UserError
from loopd.target.shell import expand

ATTEMPTS = 3
ATTEMPT_SECONDS = 10
PARTING_SECONDS = 3
MAX_WAITING = 100


class _Undelivered(Exception):
    def __init__(self, reason: str, transient: bool = True) -> None:
        super().__init__(reason)
        self.transient = transient


def address(settings: Settings) -> str | None:
    if not (written := settings.config.watch.webhook):
        return None
    url = expand(written, settings, "watch.webhook").strip()
    try:
        TypeAdapter(Url).validate_python(url)
    except ValidationError:
        raise UserError("watch.webhook is not an http or https URL.", "Mend it, or the variable it names.") from None
    return url


class Courier:
    def __init__(self, voice: Voice) -> None:
        self.voice = voice
        self._waiting: queue.Queue[tuple[str, dict[str, Any]] | None] = queue.Queue()
        self._thread = threading.Thread(target=self._work, name="notices", daemon=True)
        self._thread.start()

    def send(self, url: str, body: dict[str, Any]) -> None:
        if self._waiting.qsize() < MAX_WAITING:
            self._waiting.put((url, body))

    def close(self) -> None:
        self._waiting.put(None)
        self._thread.join(PARTING_SECONDS)

    def _work(self) -> None:
        while item := self._waiting.get():
            try:
                _deliver(*item)
            except _Undelivered as error:
                self.voice.say("webhook", f"A notice was not delivered ({error}). Check watch.webhook.")


def _deliver(url: str, body: dict[str, Any]) -> None:
    import anyio
    import tenacity

    tenacity.Retrying(
        retry=tenacity.retry_if_exception(lambda error: isinstance(error, _Undelivered) and error.transient),
        wait=tenacity.wait_exponential(),
        stop=tenacity.stop_after_attempt(ATTEMPTS),
        reraise=True,
    )(anyio.run, _post, url, body)


async def _post(url: str, body: dict[str, Any]) -> None:
    """Async for the sake of its deadline: httpx's own time-outs start anew with each byte."""
    import anyio
    import httpx

    try:
        with anyio.fail_after(ATTEMPT_SECONDS):
            async with httpx.AsyncClient(timeout=None) as client, client.stream("POST", url, json=body) as response:
                status = response.status_code
    except Exception as error:  # a bad proxy variable or host name is not one of httpx's own errors
        raise _Undelivered(type(error).__name__) from None
    if status >= 300:
        raise _Undelivered(f"HTTP {status}", transient=status in (408, 429) or status >= 500)
