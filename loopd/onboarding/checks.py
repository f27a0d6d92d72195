"""These values hold what `doctor` finds."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, Self

from loopd.errors import UserError
from loopd.reports.json import SCHEMA
from loopd.reports.terminal import Line
from loopd.text import count, one_line, printable

_COLOURS = {"ok": "green", "warning": "yellow", "problem": "red", "skipped": "dim"}


@dataclass(frozen=True)
class Check:
    name: str
    status: Literal["ok", "warning", "problem", "skipped"]
    message: str
    remedy: str = ""

    @classmethod
    def failed(cls, name: str, error: UserError) -> Self:
        return cls(name, "problem", error.problem, error.remedy)

    def lines(self) -> Iterator[Line]:
        first, *rest = printable(self.message).strip().split("\n")
        yield f"{self.status:<8}{one_line(self.name)}: {one_line(first, 1000)}", _COLOURS[self.status]
        yield from ((f"        | {line[:500]}", "") for line in rest[:30])
        if self.remedy:
            yield f"        To mend: {one_line(self.remedy, 1000)}", "cyan"


@dataclass
class DoctorReport:
    checks: list[Check] = field(default_factory=list)
    busy: bool = False
    signal: int | None = None

    @property
    def outcome(self) -> str:
        if self.signal:
            return "interrupted"
        return "error" if any(c.status == "problem" for c in self.checks) else "busy" if self.busy else "ok"

    @property
    def exit_code(self) -> int:
        return 128 + self.signal if self.signal else {"ok": 0, "error": 2, "busy": 4}[self.outcome]

    def as_json(self) -> dict[str, Any]:
        checks = [asdict(check) for check in self.checks]
        return {"schema": SCHEMA, "command": "doctor", "outcome": self.outcome, "checks": checks}

    def conclusion(self) -> Line:
        counts = Counter(check.status for check in self.checks)
        text = f"{self.outcome}: {count(counts['problem'], 'problem')}, {count(counts['warning'], 'warning')}"
        return text, "bold red" if self.exit_code else "bold green"
