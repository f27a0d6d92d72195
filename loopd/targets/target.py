"""What every kind of target offers."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from loopd.results import LogLines
from loopd.trace.tracer import Tracer


@dataclass(frozen=True)
class Code:
    """Which code to serve."""

    commit: str | None = None  # None is whatever the user has
    overlay: Mapping[str, bytes] = field(default_factory=dict)
    traced: bool = False


@dataclass(frozen=True)
class Live:
    """A service that is up, or on its way."""

    url: str
    tree: Path  # where the suite that goes with this code is
    wait: Callable[[float], None]  # until it is ready, or until this time.monotonic()
    log: Callable[[], LogLines]
    death: Callable[[], str | None] = lambda: None
    flush_log: Callable[[], None] = lambda: None
    tracer: Tracer | None = None


class Target(Protocol):
    def serve(self, code: Code) -> AbstractContextManager[Live]:
        """Raises WillNotStart if this code does not come up, and CannotJudge if the URL is not ours to judge."""
