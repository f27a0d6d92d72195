"""Perform the daemon's runs: here, on a warm pytest, or in a child process if they may ask a model.

An SDK cannot be unloaded, and would double the memory of an idle daemon.
"""

from contextlib import suppress
from dataclasses import dataclass, replace

import psutil
from pydantic import TypeAdapter

from loopd.config.load import Settings
from loopd.daemon.stop import Stop
from loopd.errors import UserError
from loopd.repo.git import Repo
from loopd.reports import log
from loopd.results import Selection
from loopd.run.context import Context
from loopd.run.request import Request
from loopd.run.session import execute
from loopd.state.events import KINDS, Emit, Progress, RunEnded, RunStarted
from loopd.state.record import Record
from loopd.suites.several import Suites
from loopd.system.children import start_worker

MAX_IDLE_BYTES = 99_000_000


@dataclass(frozen=True)
class MendOrder:
    """The daemon sends this to its worker, which does not read the config again: that may be broken by now."""

    settings: Settings
    selection: Selection
    trigger: str
    propose: bool
    ping_first: bool


class Runs:
    def __init__(self, repo: Repo, stop: Stop) -> None:
        self.repo, self.stop = repo, stop
        self._warm: tuple[tuple[Settings, Selection], Suites] | None = None

    def verify(self, request: Request, settings: Settings, warm: bool) -> Record:
        suite = self._suite(settings, request.selection) if warm else None
        request = replace(request, suite=suite, worth_mending=lambda _: False)
        record = execute(request, self.repo, _without_providers(settings), [log.event])
        if record.end.outcome == "error":
            self.close()  # the remedy may be another Python
        return record

    def mend(self, order: MendOrder, view: Emit) -> Record:
        record = Record()
        worker = start_worker("loopd.daemon.worker")
        # After a stop signal we listen on, since the worker has things to put back and spending to tell of.
        self.stop.forward = worker.send_signal
        try:
            # Which keys the user set is part of the config's meaning, so the defaults stay out.
            worker.send(TypeAdapter(MendOrder).dump_python(order, by_alias=True, exclude_unset=True))
            with suppress(EOFError):
                while message := worker.receive():
                    event = KINDS[message["event"]].model_validate(message)
                    if not isinstance(event, Progress):
                        record.events.append(event)
                    view(event)
        finally:
            self.stop.forward = None
            status = worker.stop()
        if not record.all(RunStarted):
            record.events.insert(0, RunStarted(run_id="", command="run", trigger=order.trigger))
        if not record.has_ended:
            text = f"The run's process ended with status {status}. The next run cleans up after it."
            record.events.append(RunEnded(outcome="error", message=text, findings=record.end.findings))
            view(record.end)
        return record

    def close(self) -> None:
        warm, self._warm = self._warm, None
        if warm:
            warm[1].close()

    def _suite(self, settings: Settings, selection: Selection) -> Suites | None:
        if self._warm and self._warm[0] != (settings, selection):
            self.close()
        if not self._warm and all(suite.kind == "pytest" for suite in settings.config.all_suites.values()):
            with suppress(UserError):  # the run meets the same error, and reports it
                self._warm = (settings, selection), Context(self.repo, settings).open_suite(selection)
        return self._warm[1] if self._warm else None


def holds_too_much_memory() -> bool:
    """Tell whether the daemon and its warm pytest together are over what an idle daemon may hold."""
    daemon, total = psutil.Process(), 0
    for each in (daemon, *daemon.children(recursive=True)):
        with suppress(psutil.Error):
            total += each.memory_info().rss
    return total > MAX_IDLE_BYTES


def _without_providers(settings: Settings) -> Settings:
    """Take the providers out, since a red run would start to import the first one's SDK."""
    config = settings.config.model_copy(update={"fixer": settings.config.fixer.model_copy(update={"order": ()})})
    environ, dotenv = (
        {name: value for name, value in source.items() if name != "LOOP_PROVIDER_ORDER"}
        for source in (settings.environ, settings.dotenv)
    )
    return replace(settings, config=config, environ=environ, dotenv=dotenv)
