"""Write styled lines to a stream, in colour if it is a terminal."""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import TextIO

import click

from loopd.reports.terminal import Line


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
    with suppress(OSError):  # a reader that has gone must not end a run halfway
        stream.write(text)
        stream.flush()


def is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM", "dumb") != "dumb"
