"""Progress goes to stderr and the result to stdout: in colour on a terminal, as plain lines elsewhere."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, NoReturn, TextIO

import click

from loopd.errors import Busy
from loopd.redaction import Redactor, secret_values
from loopd.reports import terminal
from loopd.reports.json import report
from loopd.state import events as e
from loopd.state.record import Record
from loopd.system.process import stoppable
from loopd.text import one_line

if TYPE_CHECKING:
    from loopd.config.load import Settings
    from loopd.repo.git import Repo
    from loopd.run.request import Request


def perform(request: Request, repo: Repo, settings: Settings, log_format: str) -> Record:
    from loopd.run.session import execute

    with stoppable(), live_view(log_format) as view:
        return execute(request, repo, settings, [view])


def conclude(record: Record, as_json: bool, log_format: str = "text") -> NoReturn:
    if as_json:
        print_json(report(record))
    if record.end.outcome in ("error", "busy"):
        if log_format == "text":
            print_lines(terminal.conclusion(record), sys.stderr)
    elif not as_json:
        print_lines(terminal.conclusion(record))
    sys.exit(record.exit_code)


def fail(error: Exception, as_json: bool, command: str) -> NoReturn:
    """For errors that come before a run has begun."""
    if isinstance(error, click.ClickException) and not as_json:
        error.show()
        sys.exit(2)
    text = error.format_message() if isinstance(error, click.ClickException) else str(error)
    end = e.RunEnded(
        outcome="busy" if isinstance(error, Busy) else "error",
        message=Redactor(secret_values(os.environ, {})).text(text),
    )
    conclude(Record([e.RunStarted(run_id="", command=command, at=end.at), end]), as_json)


def print_json(data: dict[str, Any]) -> None:
    # The same text, spelt so that a CI runner finds no command in it.
    click.echo(json.dumps(data).replace("##[", "#\\u0023["))


def print_lines(lines: Iterable[terminal.Line], stream: TextIO | None = None) -> None:
    stream = stream or sys.stdout
    if _is_terminal(stream):
        from rich.console import Console
        from rich.text import Text

        console = Console(file=stream, soft_wrap=True)
        for text, style in lines:
            console.print(Text(text, style))
        return
    with suppress(OSError):  # a reader that has gone must not end a run halfway
        stream.write("".join(f"{text}\n" for text, _ in lines))
        stream.flush()


@contextmanager
def live_view(log_format: str) -> Iterator[e.Emit]:
    if log_format == "json":
        yield _structured_log()
    elif _is_terminal(sys.stderr):
        yield from _with_spinner()
    else:
        yield lambda event: print_lines(terminal.describe(event), sys.stderr)


def _with_spinner() -> Iterator[e.Emit]:
    from rich.console import Console
    from rich.text import Text

    console = Console(stderr=True, soft_wrap=True)
    with console.status("Starting") as status:

        def view(event: e.Event) -> None:
            with suppress(OSError):
                if isinstance(event, e.Progress):
                    status.update(Text(one_line(event.text, max(console.width - 4, 20)), "dim"))
                for text, style in terminal.describe(event):
                    console.print(Text(text, style))

        yield view


def _structured_log() -> e.Emit:
    import structlog

    processors: list[structlog.typing.Processor] = [
        structlog.processors.TimeStamper("iso"),
        structlog.processors.JSONRenderer(),
    ]
    log = structlog.wrap_logger(structlog.WriteLogger(sys.stderr), processors)

    def view(event: e.Event) -> None:
        nonlocal log
        if isinstance(event, e.RunStarted):
            log = log.bind(run_id=event.run_id)
        if not isinstance(event, e.Progress):
            with suppress(OSError):
                log.info(type(event).__name__, **event.model_dump(mode="json", exclude={"at"}))

    return view


def _is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM", "dumb") != "dumb"
