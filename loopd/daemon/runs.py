"""Where a run happens: here, on a warm pytest, or in a child process if it may ask a model.

An SDK cannot be unloaded, and would double the memory of an idle daemon.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from loopd.config.load import Settings
from loopd.daemon.stop import Stop
from loopd.errors import UserError
from loopd.repo.git import Repo
from loopd.results import Selection, Suite
from loopd.run.request import Request
from loopd.run.session import execute
from loopd.run.wiring import warm_suite
from loopd.state.events import Emit, Progress, RunEnded, RunStarted
from loopd.state.record import Record


class Runs:
    def __init__(self, repo: Repo, stop: Stop) -> None:
        self.repo, self.stop = repo, stop
        self._warm: tuple[tuple[Settings, Selection], Suite] | None = None

    def verify(self, request: Request, settings: Settings, warm: bool, view: Emit) -> Record:
        suite = self._suite(settings, request.selection) if warm else None
        request = replace(request, suite=suite, worth_mending=lambda _: False)
        record = execute(request, self.repo, _without_providers(settings), [view])
        if record.end.outcome == "error":
            self.close()  # the remedy may be another Python
        return record

    def mend(self, request: Request, settings: Settings, ping_first: bool, view: Emit) -> Record:
        record = Record()

        def receive() -> None:
            assert child.stdout
            with suppress(EOFError, pickle.UnpicklingError):
                while True:
                    event = pickle.load(child.stdout)
                    if not isinstance(event, Progress):
                        record.events.append(event)
                    view(event)

        command = [sys.executable, "-P", "-m", "loopd.daemon.mender"]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, start_new_session=True) as child:
            self._attend(child, pickle.dumps((request, self.repo, settings, ping_first)), receive)
        if not record.all(RunStarted):
            record.events.insert(0, RunStarted(run_id="", command=request.command, trigger=request.trigger))
        if not record.has_ended:
            message = f"The run's process ended with status {child.returncode}. The next run cleans up after it."
            record.events.append(RunEnded(outcome="error", message=message, findings=record.end.findings))
        return record

    def close(self) -> None:
        warm, self._warm = self._warm, None
        if warm:
            warm[1].close()

    def _attend(self, child: subprocess.Popen[bytes], order: bytes, receive: Callable[[], None]) -> None:
        """After a stop signal we listen on, since the child has things to put back and spending to tell of."""
        assert child.stdin
        self.stop.forward = child.send_signal
        try:
            with suppress(BrokenPipeError):
                while order:
                    order = order[os.write(child.stdin.fileno(), order) :]
            receive()
        finally:
            self.stop.forward = None

    def _suite(self, settings: Settings, selection: Selection) -> Suite | None:
        if self._warm and self._warm[0] != (settings, selection):
            self.close()
        if not self._warm and settings.config.suite.kind == "pytest":
            with suppress(UserError):  # the run meets the same error, and reports it
                self._warm = (settings, selection), warm_suite(self.repo, settings, selection)
        return self._warm[1] if self._warm else None


def _without_providers(settings: Settings) -> Settings:
    """A red run would start to import the first one's SDK."""
    config = settings.config.model_copy(update={"fixer": settings.config.fixer.model_copy(update={"order": ()})})
    environ, dotenv = (
        {name: value for name, value in source.items() if name != "LOOP_PROVIDER_ORDER"}
        for source in (settings.environ, settings.dotenv)
    )
    return replace(settings, config=config, environ=environ, dotenv=dotenv)
