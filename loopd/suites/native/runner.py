"""What differs from one runner to the next."""

import json
import shlex
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from loopd.config.schema import SuiteConfig
from loopd.system.children import Message

PROBES = Path(__file__).resolve().parents[2] / "probes" / "runners"


@dataclass(frozen=True)
class RunnerRequest:
    """What one start of a runner is to run. The runner may run more."""

    root: Path
    folder: Path  # the project's
    scratch: Path  # holds `events` and `job.json`
    places: tuple[str, ...]  # files and folders, from the project's folder; empty for all that the runner finds
    names: tuple[str, ...] = ()  # of tests; empty for all
    keyword: str = ""
    is_traced: bool = False


class NativeRunner:
    default_command: ClassVar[str]
    remedy: ClassVar[str] = "Run suite.command by hand to see why."

    def __init__(self, config: SuiteConfig, project: Path, root: Path, env: Mapping[str, str]) -> None:
        self.command = (config.command or self.default_command).strip()

    def invocation(self, request: RunnerRequest, env: Mapping[str, str]) -> tuple[str, dict[str, str]]:
        """Give the shell command that runs the request, and the variables to add."""
        raise NotImplementedError

    def settings(self, request: RunnerRequest) -> Message:
        """Give what its probes read from job.json."""
        return {"traced": request.is_traced}

    def events(self, request: RunnerRequest, printed: str) -> Iterable[Message]:
        return json_lines(request.scratch / "events")

    def with_arguments(self, *arguments: str) -> str:
        return f"{self.command} {shlex.join(arguments)}"


def json_lines(path: Path) -> Iterator[Message]:
    """Pass over whatever else is in the file, such as the half line of a process that was killed."""
    with path.open("rb") as stream:
        for line in stream:
            with suppress(ValueError):
                if isinstance(message := json.loads(line), dict):
                    yield message
