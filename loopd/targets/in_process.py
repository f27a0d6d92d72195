"""A pass of a suite that is not live has no service. The test runner loads the code itself."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import psutil

from loopd.targets.environment import Environment
from loopd.targets.target import Live

if TYPE_CHECKING:
    from loopd.targets.database_use import DatabaseUse


class RunnerProcesses:
    """These are the processes that loopd has started, directly or not, since this was made."""

    def __init__(self) -> None:
        self._earlier = set(psutil.Process().children(recursive=True))

    def processes(self) -> list[psutil.Process]:
        return [each for each in psutil.Process().children(recursive=True) if each not in self._earlier]

    def stop(self) -> None:
        for each in self.processes():
            with suppress(psutil.Error):
                each.kill()


@contextmanager
def in_process(environment: Environment, root: Path, traced: bool, database: "DatabaseUse | None") -> Iterator[Live]:
    with ExitStack() as stack:
        live = Live(environment, wait=lambda _: None, log=list)
        if traced:
            from loopd.trace.tracer import Tracer  # noqa: PLC0415

            tracer = stack.enter_context(Tracer(root, environment.tree))
            live = replace(live, environment=environment.also_writing(tracer.folder), tracer=tracer)
        if database:
            stack.callback(database.close)
            runner = RunnerProcesses()
            live = replace(
                live,
                wait=lambda _: database.watch(runner),
                insist_on_database=database.insist,
                raise_if_stopped=database.raise_if_stopped,
                ignoring_connections=database.ignoring_connections,
            )
        yield live
