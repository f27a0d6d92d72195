"""Start a process inside limits on its writes, reads, variables and connections. Linux enforces them without root."""

import os
import subprocess
import sys
from collections.abc import Callable
from concurrent import futures
from functools import cache
from typing import TypeVar

from loopd.limits import Limits

T = TypeVar("T")


@cache
def why_unavailable() -> str | None:
    """Say why this system has no sandbox, or give None if it has one."""
    if sys.platform != "linux":
        return "it needs Linux"
    return None if _can_apply(Limits()) else "this kernel or container does not offer Landlock"


@cache
def can_limit_the_network() -> bool:
    """It cannot where seccomp has a listener already, as in another sandbox of this kind."""
    return _can_apply(Limits(connect=()))


def _can_apply(limits: Limits) -> bool:
    try:
        confined(limits, lambda: None)
    except (OSError, KeyError):  # the latter for a machine whose system calls are unknown
        return False
    return True


def confined(limits: Limits | None, start: Callable[[], T]) -> T:
    """Call `start` so that the processes it starts keep to the limits, if there are any.

    The limits bind the calling thread and its children for good, so a thread is spent on each call.
    """
    if limits is None:
        return start()
    from loopd.probes.suite._loopd_suite.confine import confine  # noqa: PLC0415

    if limits.watched:  # vfork may hold Python's lock while the child waits for an answer about its exec
        subprocess._USE_VFORK = False  # type: ignore[misc]
    with futures.ThreadPoolExecutor(1) as thread:
        if (listener := thread.submit(confine, limits.rules()).result()) is not None:
            answer_calls(listener, limits)
        return thread.submit(start).result()


def answer_calls(listener: int, limits: Limits) -> None:
    """Answer the questions of a seccomp filter in the background, until its last process has ended."""
    from loopd.system.supervisor import Supervisor  # noqa: PLC0415

    os.set_inheritable(listener, False)
    Supervisor(listener, limits).start()
