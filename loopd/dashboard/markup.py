"""Set up the templates and their filters. Everything is escaped; nothing is ever marked safe."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import jinja2

from loopd.reports import terminal, view, words
from loopd.state.record import timestamp
from loopd.text import count, printable

MOST_LINES = 400
FAILURES_IN_A_HEADLINE = 3
_PROPOSAL_TITLES = {
    "waiting": "A proposal waits for review",
    "applied": "Proposed, and applied",
    "reverted": "Applied, and then reverted",
    "dismissed": "Proposed, and dismissed",
    "unneeded": "Proposed, and no longer needed",
    "inapplicable": "Proposed, and no longer applicable",
}
_TONES = {
    **dict.fromkeys(("passed", "mended", "green", "fixed", "landed", "applied", "patch", "kept", "holding"), "good"),
    **dict.fromkeys(("failed", "red", "error", "refused", "failing"), "bad"),
    **dict.fromkeys(("flaky", "infra", "timeout", "missing", "inconclusive", "proposed", "allowed", "retry"), "warn"),
    **dict.fromkeys(("attention", "waiting"), "warn"),
    "running": "live",
}


class DiffLine(NamedTuple):
    kind: str
    number: int | None
    text: str


def templates() -> jinja2.Environment:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_printable,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    pages.globals |= {"words": words, "count": count, "changed_replies": terminal.changed_replies}
    pages.globals |= {"headline": _headline, "FAILURES_IN_A_HEADLINE": FAILURES_IN_A_HEADLINE}
    pages.filters |= {
        "tone": lambda state: _TONES.get(state, "unknown"),
        "kind": lambda event: type(event).__name__,
        "timestamp": timestamp,
        "spans": words.spans,
        "duration": _duration,
        "diff_lines": _diff_lines,
    }
    return pages


def _headline(run: view.RunView) -> tuple[str, str]:
    """Give the state and the title of a run that has ended, after whatever has become of its patches."""
    if run.outcome == "proposed" and run.proposal_state:
        return run.proposal_state, _PROPOSAL_TITLES[run.proposal_state]
    if run.outcome == "fixed" and any(each.settlement.status == "reverted" for each in run.for_review):
        return "reverted", "Fixed, and then reverted"
    return run.outcome, run.outcome.capitalize()


def _printable(value: object) -> object:
    # Escaping leaves direction overrides in, and they can make a diff read as something else.
    return printable(value) if type(value) is str else value


def _duration(seconds: float) -> str:
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def _diff_lines(diff: str) -> Iterator[DiffLine]:
    """Classify a diff's lines. Hunks are read by their counts, so that code cannot pass for a file's header."""
    lines = diff.rstrip("\n").split("\n")
    file, number, old_left, new_left = "", 0, 0, 0
    for line in lines[:MOST_LINES]:
        if (old_left > 0 or new_left > 0) and not line.startswith("\\"):
            kind = {"+": "added", "-": "removed"}.get(line[:1], "same")
            yield DiffLine(kind, None if kind == "removed" else number, line)
            old_left -= kind != "added"
            new_left -= kind != "removed"
            number += kind != "removed"
        elif hunk := re.match(r"@@ -\d+(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", line):
            old_left, number, new_left = (int(group or 1) for group in hunk.groups())
            yield DiffLine("hunk", None, line)
        elif line.startswith(("--- a/", "+++ b/")):
            if line[6:] != file:
                yield DiffLine("file", None, file := line[6:])
        elif not line.endswith(" /dev/null"):
            yield DiffLine("hunk", None, line)
    if len(lines) > MOST_LINES:
        yield DiffLine("hunk", None, f"{len(lines) - MOST_LINES} more lines. `loopd show --json` has them all.")
