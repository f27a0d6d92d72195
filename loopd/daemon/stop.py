"""Remember a stop signal, since a run turns Interrupted into its outcome, and the daemon must still end."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import FrameType

from loopd.errors import Interrupted
from loopd.system.process import STOP_SIGNALS, stoppable


class Stop:
    def __init__(self) -> None:
        self.number: int | None = None
        self.forward: Callable[[int], None] | None = None  # while set, it gets the signal, and nothing is raised
        self._forwarded = False

    @contextmanager
    def listening(self) -> Iterator[None]:
        with stoppable():
            for number in STOP_SIGNALS:
                if callable(interrupt := signal.getsignal(number)):
                    signal.signal(number, partial(self._receive, interrupt))
            yield

    def check(self) -> None:
        if self.number:
            raise Interrupted(self.number)

    def _receive(self, interrupt: Callable[[int, FrameType | None], object], number: int, at: FrameType | None) -> None:
        first, self.number = not self.number, self.number or number
        if first and self.forward:
            self._forwarded = True
            self.forward(number)
        elif not self._forwarded:
            interrupt(number, at)
