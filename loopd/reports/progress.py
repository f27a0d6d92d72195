"""Show on stderr what long work is doing, and how far it is. Short work shows nothing, and never imports rich."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING

from loopd.reports import console
from loopd.state import events as e
from loopd.text import one_line

if TYPE_CHECKING:
    from rich.table import Table

# How long work must last before it is shown, and the pause between two showings.
TERMINAL_SECONDS = (1.5, 0.125)
PLAIN_SECONDS = (10.0, 30.0)


class _Display:
    """A thread shows the latest step, so that the clock goes on while the work waits for something."""

    def __init__(self) -> None:
        self.in_a_pipe_too = False
        self._steps: tuple[e.Progress, ...] = ()  # the step, and the part of it that is under way
        self._thread: threading.Thread | None = None
        self._ended = threading.Event()

    def follow(self, event: e.Event) -> None:
        if isinstance(event, e.RunEnded):
            self.stop()
        elif not isinstance(event, e.Progress):
            self._steps = ()  # a stored event tells how the step ended
        else:
            self._steps = (*(each for each in self._steps if event.within and not each.within), event)
            if not self._thread and (self.in_a_pipe_too or console.is_terminal(sys.stderr)):
                self._ended.clear()
                self._thread = threading.Thread(target=self._show, name="progress", daemon=True)
                self._thread.start()

    def stop(self) -> None:
        if self._thread:
            self._ended.set()
            self._thread.join()
            console.erase()
        self._thread, self._steps = None, ()

    def _show(self) -> None:
        began, is_terminal = time.monotonic(), console.is_terminal(sys.stderr)
        pause, later = TERMINAL_SECONDS if is_terminal else PLAIN_SECONDS
        while not self._ended.wait(pause):
            pause, seconds = later, time.monotonic() - began
            steps = self._steps or (e.Progress(text="Working"),)
            if is_terminal:
                console.draw(_table(steps, seconds))
            else:
                console.write(f"[{_clock(seconds)}] {': '.join(one_line(each.text) for each in steps)}\n", sys.stderr)


_display = _Display()
follow = _display.follow


@contextmanager
def shown(in_a_pipe_too: bool = False) -> Iterator[None]:
    """End the display with the work. `in_a_pipe_too` is for commands that print nothing else until they end."""
    _display.in_a_pipe_too = in_a_pipe_too
    try:
        yield
    finally:
        _display.stop()
        _display.in_a_pipe_too = False


def _table(steps: tuple[e.Progress, ...], seconds: float) -> "Table":
    from rich.progress_bar import ProgressBar  # noqa: PLC0415
    from rich.spinner import Spinner  # noqa: PLC0415
    from rich.table import Column, Table  # noqa: PLC0415
    from rich.text import Text  # noqa: PLC0415

    spinner = Spinner("dots", style="cyan")
    spinner.start_time = 0
    table = Table.grid(Column(), Column(style="dim"), Column(), Column(), padding=(0, 1))
    for number, step in enumerate(steps):
        text = Text(one_line(step.text), style="dim" if number else "", no_wrap=True, overflow="ellipsis")
        bar = ProgressBar(step.total, step.done, width=20, complete_style="cyan") if step.done < step.total else ""
        table.add_row(*(("", "") if number else (spinner.render(seconds), _clock(seconds))), text, bar)
    return table


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=int(seconds))).removeprefix("0:")
