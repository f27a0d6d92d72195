"""Several kinds of suite share these helpers."""

import os
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from loopd.errors import OverBudget, SuiteBroken
from loopd.results import Job, Result, Results
from loopd.system import process

# The group ends itself when loopd closes the pipe: after the command, or by dying.
TETHERED = 'exec 3<"$1"; { read -r _; kill -s KILL 0; } <&3 >/dev/null 2>&1 & exec /bin/sh -c "$2" 3<&-'


def run_tethered(
    command: str,
    job: Job,
    env: Mapping[str, str],
    scratch: Path,
    seconds: float,
    started: Callable[[int], None] | None = None,
) -> process.Finished:
    """Run a test runner, which may write in `scratch`. None of its processes outlives it, or loopd."""
    pipe = scratch / "tether"
    os.mkfifo(pipe)
    with pipe.open("r+b", buffering=0):
        argv, limits = (
            [*process.shell(TETHERED), "sh", str(pipe), command],
            job.limits and job.limits.also_writing(scratch),
        )
        return process.run(argv, cwd=job.folder, env=env, seconds=seconds, started=started, limits=limits)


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
