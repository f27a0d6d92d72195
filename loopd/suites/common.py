"""Several kinds of suite share these helpers."""

import time
from collections.abc import Iterable
from dataclasses import replace

from loopd.errors import OverBudget, SuiteBroken
from loopd.results import Job, Result, Results


def announce(results: Iterable[Result], started: float, job: Job) -> Results:
    """Time and report the results of a runner that gives them all at the end."""
    ended = time.time()
    timed = tuple(replace(result, started=started, ended=ended) for result in results)
    if job.report:
        for result in timed:
            job.report(result)
    return timed


def out_of_time() -> OverBudget:
    return OverBudget("the time budget ran out while the suite was running (budget.seconds)")


def cannot_select(what: str, kind: str, remedy: str) -> SuiteBroken:
    return SuiteBroken(f'{what} does not work with suite.kind = "{kind}", which runs as a whole.', remedy)
