"""The log on stderr: lines for people, or JSON. Each entry carries its run, iteration and invariant."""

import sys
import time
from typing import Any

from loopd.redaction import Redactor
from loopd.reports import progress, terminal
from loopd.reports.console import styled, write
from loopd.state import events as e
from loopd.text import one_line

# structlog imports rich if it can, for tracebacks that loopd never renders. Every green run would pay for that.
sys.modules.setdefault("rich", None)  # type: ignore[arg-type]
try:
    import structlog
    from structlog.contextvars import bind_contextvars, clear_contextvars, merge_contextvars, unbind_contextvars
    from structlog.typing import EventDict, Processor
finally:
    if sys.modules.get("rich") is None:
        del sys.modules["rich"]

_log = structlog.get_logger()


def configure(log_format: str, redactor: Redactor) -> None:
    def redact(_logger: object, _level: str, entry: EventDict) -> EventDict:
        # A run's events were redacted as they entered its journal.
        return {**entry, "said": redactor.text(entry["said"])} if "said" in entry else entry

    as_json: list[Processor] = [_fields, structlog.processors.TimeStamper("iso"), structlog.processors.JSONRenderer()]
    structlog.configure(
        processors=[merge_contextvars, redact, *([*as_json, _end_line] if log_format == "json" else [_for_people])],
        logger_factory=_Stderr,
    )


def event(happened: e.Event) -> None:
    """Log one event of a run."""
    if isinstance(happened, e.RunStarted):
        clear_contextvars()
        bind_contextvars(run_id=happened.run_id)
    elif isinstance(happened, e.BundleBuilt):
        bind_contextvars(iteration=happened.iteration, invariant=happened.failures[0].id)
    elif isinstance(happened, e.RunEnded):
        unbind_contextvars("iteration", "invariant")
    _log.info(type(happened).__name__, happened=happened)
    if isinstance(happened, e.RunEnded):
        clear_contextvars()


def say(topic: str, text: str) -> None:
    """Log a message that belongs to no run."""
    _log.info("Noted", topic=topic, said=text)


def _fields(_logger: object, _level: str, entry: EventDict) -> EventDict:
    if "said" in entry:
        return {"text": entry.pop("said"), **entry}
    happened = entry.pop("happened")
    if isinstance(happened, e.Progress):
        raise structlog.DropEvent
    return {**entry, **happened.model_dump(mode="json", exclude={"at"})}


def _end_line(_logger: object, _level: str, line: Any) -> str:
    return f"{line}\n"


def _for_people(_logger: object, _level: str, entry: EventDict) -> str:
    if "said" in entry:
        return styled([(f"{time.strftime('%F %T')} {one_line(entry['said'], 2000)}", "cyan")], sys.stderr)
    happened = entry["happened"]
    progress.follow(happened)
    return styled(terminal.describe(happened), sys.stderr)


class _Stderr:
    def info(self, text: str) -> None:
        write(text, sys.stderr)
