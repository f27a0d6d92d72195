"""Write styled lines to a stream, in colour if it is a terminal, above whatever shows the progress."""

import os
import sys
import threading
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, TextIO

import click

from loopd.reports.terminal import Line

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.live import Live

_lock = threading.RLock()
_drawn: "Live | None" = None


def print_lines(lines: Iterable[Line], stream: TextIO | None = None) -> None:
    stream = stream or sys.stdout
    write(styled(lines, stream), stream)


def styled(lines: Iterable[Line], stream: TextIO) -> str:
    coloured = is_terminal(stream) and not os.environ.get("NO_COLOR")
    return "".join(f"{_style(text, style.split()) if coloured else text}\n" for text, style in lines)


def _style(text: str, words: list[str]) -> str:
    colour = next((word for word in words if word not in ("bold", "dim")), None)
    return click.style(text, fg=colour, bold="bold" in words or None, dim="dim" in words or None)


def write(text: str, stream: TextIO) -> None:
    with _lock, suppress(OSError):  # a reader that has gone must not end a run halfway
        if text:
            erase()
        stream.write(text)
        stream.flush()


def draw(picture: "RenderableType") -> None:
    """Show this below the last line on stderr, until the next picture or the next line."""
    from rich.console import Console  # noqa: PLC0415
    from rich.live import Live  # noqa: PLC0415

    global _drawn
    with _lock, suppress(OSError):
        if not _drawn:
            screen = Console(file=sys.stderr)
            _drawn = Live(
                console=screen, auto_refresh=False, transient=True, redirect_stdout=False, redirect_stderr=False
            )
            _drawn.start()
            screen.show_cursor()  # a kill or Ctrl-Z would leave it hidden
        _drawn.update(picture, refresh=True)


def erase() -> None:
    global _drawn
    with _lock, suppress(OSError):
        live, _drawn = _drawn, None
        if live:
            live.stop()


def is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM", "dumb") != "dumb"
