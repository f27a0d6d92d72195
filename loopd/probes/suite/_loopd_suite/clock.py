"""Tell the time, even while a test has frozen it."""

from __future__ import annotations

import time


def monotonic() -> float:
    """Libraries that freeze time replace `time.monotonic` and `time.time`, and leave this clock alone."""
    return time.clock_gettime(time.CLOCK_MONOTONIC)


class WallClock:
    def __init__(self) -> None:
        self.offset = time.time() - monotonic()

    def now(self) -> float:
        return self.offset + monotonic()
