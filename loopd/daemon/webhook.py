"""Deliver notices in order, while the daemon goes on. The URL is a secret, so no error's own text is shown."""

import queue
import threading
from typing import Any

import httpx
import tenacity
from pydantic import TypeAdapter, ValidationError

from loopd.config.load import Settings
from loopd.config.schema import Url
from loopd.errors import UserError
from loopd.reports import log
from loopd.system.network import BadNetworkSetting, client_options
from loopd.targets.shell import expand

ATTEMPTS = 3
ATTEMPT_SECONDS = 8
NOTICE_SECONDS = 30
PARTING_SECONDS = 5
MAX_WAITING = 100


def address(settings: Settings) -> str | None:
    if not (written := settings.config.watch.webhook):
        return None
    url = expand(written, settings, "watch.webhook").strip()
    try:
        TypeAdapter(Url).validate_python(url)
    except ValidationError:
        raise UserError("watch.webhook is not an http or https URL.", "Mend it, or the variable it names.") from None
    return url


class WebhookSender:
    def __init__(self) -> None:
        self._waiting: queue.Queue[tuple[str, dict[str, Any]] | None] = queue.Queue()
        self._thread = threading.Thread(target=self._work, name="notices", daemon=True)
        self._thread.start()

    def send(self, url: str, body: dict[str, Any]) -> None:
        if self._waiting.qsize() < MAX_WAITING:
            self._waiting.put((url, body))

    def close(self) -> None:
        """Give the waiting notices a last few seconds."""
        self._waiting.put(None)
        self._thread.join(PARTING_SECONDS)
        if self._thread.is_alive():
            _report_dropped("loopd is stopping")

    def _work(self) -> None:
        while notice := self._waiting.get():
            if problem := deliver(*notice):
                _report_dropped(problem)


def deliver(url: str, body: dict[str, Any], seconds: float = NOTICE_SECONDS) -> str | None:
    """Post one notice, and say what went wrong, if anything did."""
    problems: list[str] = []

    def post() -> None:
        try:
            _post(url, body)
        except httpx.HTTPStatusError as error:
            problems.append(f"HTTP {error.response.status_code}")
        except BadNetworkSetting as error:
            problems.append(str(error).rstrip("."))
        except Exception as error:  # a bad host name is not one of httpx's own errors
            problems.append(type(error).__name__)

    # httpx's own time-outs start anew with each byte, so a server that trickles is left behind on its thread.
    thread = threading.Thread(target=post, name="notice", daemon=True)
    thread.start()
    thread.join(seconds)
    return "no answer in time" if thread.is_alive() else next(iter(problems), None)


def _is_transient(error: BaseException) -> bool:
    if isinstance(error, httpx.HTTPStatusError):
        return error.response.status_code in (408, 429) or error.response.is_server_error
    return isinstance(error, httpx.TransportError)


@tenacity.retry(
    retry=tenacity.retry_if_exception(_is_transient),
    wait=tenacity.wait_exponential(),
    stop=tenacity.stop_after_attempt(ATTEMPTS) | tenacity.stop_after_delay(NOTICE_SECONDS),
    reraise=True,
)
def _post(url: str, body: dict[str, Any]) -> None:
    options = client_options(url, httpx.create_ssl_context)
    with httpx.stream("POST", url, json=body, timeout=ATTEMPT_SECONDS, **options) as response:
        response.raise_for_status()


def _report_dropped(problem: str) -> None:
    log.say("webhook", f"A notice was not delivered ({problem}). Check watch.webhook.")
