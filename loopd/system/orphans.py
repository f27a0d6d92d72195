"""Find and end the processes that we started, and no others.

They are known by a tag in their environment, which follows a daemon out of its process group.
"""

import os
import signal
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

import psutil

from loopd.system.polling import poll
from loopd.system.process import signal_group

RUN_TAG = "LOOPD_RUN"
SERVICE_TAG = "LOOPD_SERVICE"
GRACE_SECONDS = 3


def identity(pid: int) -> dict[str, Any]:
    """Note enough to know this process from a later one with the same id."""
    try:
        return {"pid": pid, "born": psutil.Process(pid).create_time()}
    except psutil.Error:
        return {}


def is_alive(known: Mapping[str, Any]) -> bool:
    now = identity(known["pid"]) if "pid" in known else {}
    return bool(now) and abs(now["born"] - known["born"]) < 1.5  # the clock of birth times drifts a little


def end_command(known: Mapping[str, Any]) -> None:
    if is_alive(known):
        signal_group(known["pid"], signal.SIGKILL)


def find(tag: str, value: str, session: int | None = None, older: Collection[int] = ()) -> list[psutil.Process]:
    """Find the tagged, and those in `session`, since a server that sets its title overwrites its environment.

    The `older` processes were there before any was tagged, which spares reading their environments.
    """
    found = []
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            ours = os.getsid(pid) == session or (pid not in older and psutil.Process(pid).environ().get(tag) == value)
            if ours and pid != os.getpid() and _is_running(candidate := psutil.Process(pid)):
                found.append(candidate)
    return found


def end(tag: str, value: str, session: int | None = None, older: Collection[int] = ()) -> int:
    """End them, and give how many there were."""
    first = alive = find(tag, value, session, older)
    for number in (signal.SIGTERM, signal.SIGKILL, signal.SIGKILL):
        for each in alive:
            with suppress(psutil.Error):
                each.send_signal(number)
        _await_end(alive)
        # Look again, since a dying parent may have forked.
        if not alive or not (alive := find(tag, value, session, older)):
            break
    return len(first)


def _await_end(processes: list[psutil.Process]) -> None:
    poll(lambda: not any(map(_is_running, processes)), GRACE_SECONDS)


def _is_running(candidate: psutil.Process) -> bool:
    try:
        return candidate.is_running() and candidate.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
