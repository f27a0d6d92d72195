"""Delivering notices, in order, while the daemon goes on."""

import json
import os
import queue
import signal
import sys
import threading
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from loopd.config.load import Settings
from loopd.config.schema import Url
from loopd.daemon.voice import Voice
from loopd.errors import UserError
from loopd.system import process
from loopd.targets.shell import expand
from loopd.text import last_lines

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


class Courier:
    def __init__(self, voice: Voice) -> None:
        self.voice = voice
        self._waiting: queue.Queue[bytes | None] = queue.Queue()
        self._poster: int | None = None
        self._closed = False
        self._thread = threading.Thread(target=self._work, name="notices", daemon=True)
        self._thread.start()

    def send(self, url: str, body: dict[str, Any]) -> None:
        if self._waiting.qsize() < MAX_WAITING:
            self._waiting.put(json.dumps({"url": url, "body": body, "seconds": NOTICE_SECONDS}).encode())

    def close(self) -> None:
        self._waiting.put(None)
        self._thread.join(PARTING_SECONDS)
        self._closed = True
        self._track(self._poster)
        self._thread.join(PARTING_SECONDS)

    def _work(self) -> None:
        while order := self._waiting.get():
            if problem := "loopd is stopping" if self._closed else self._deliver(order):
                self.voice.say("webhook", f"A notice was not delivered ({problem}). Check watch.webhook.")

    def _deliver(self, order: bytes) -> str | None:
        """Gives what went wrong, if anything did."""
        command = [sys.executable, "-P", "-m", "loopd.daemon.post"]
        try:
            done = process.run(
                command, cwd=Path.cwd(), env=os.environ, seconds=2 * NOTICE_SECONDS, stdin=order, started=self._track
            )
        except OSError as error:
            return error.strerror
        finally:
            self._poster = None
        return None if done.ok else last_lines(done.text, 1) or "no answer in time"

    def _track(self, poster: int | None) -> None:
        self._poster = poster
        if poster and self._closed:
            process.signal_group(poster, signal.SIGKILL)
