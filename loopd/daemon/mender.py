"""The daemon's child: one run that may ask a model. Its order comes on stdin, and its events go to stdout."""

import os
import pickle
import signal
import sys
import threading
from contextlib import suppress
from dataclasses import replace

from loopd.config.load import Settings
from loopd.errors import Interrupted
from loopd.fixers.llm import presets
from loopd.fixers.llm.model import ping
from loopd.run.session import execute
from loopd.state.events import Event, Noted
from loopd.system.process import stoppable, uninterrupted


def main() -> None:
    request, repo, settings, ping_first = pickle.load(sys.stdin.buffer)
    events = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    threading.Thread(target=_stop_with_the_daemon, daemon=True).start()

    def send(event: Event) -> None:
        with uninterrupted(), suppress(OSError):
            events.write(pickle.dumps(event))
            events.flush()

    def worth_mending(_: object) -> bool:
        if not (answers := _a_model_answers(settings)):
            send(Noted(topic="provider", text="Still no model answers. `loopd doctor` says why."))
        return answers

    with suppress(Interrupted), stoppable():
        execute(replace(request, worth_mending=worth_mending if ping_first else None), repo, settings, [send])
    os._exit(0)  # all is written, and unloading an SDK takes long


def _a_model_answers(settings: Settings) -> bool:
    endpoints = presets.resolve(settings.config, settings.environ, settings.dotenv)
    models = [each for each in endpoints if isinstance(each, presets.Endpoint)]
    return not models or any(ping(each) is None for each in models)


def _stop_with_the_daemon() -> None:
    os.read(0, 1)  # ends when the daemon does, even by SIGKILL
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


if __name__ == "__main__":
    main()
