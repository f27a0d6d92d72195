"""Render what `loopd init` found and wrote, and what is left to do."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from loopd.reports.terminal import Line
from loopd.state.events import Outcome
from loopd.text import one_line

MOST_NOTES = 10
_COMMIT = "Commit loopd.toml and the invariants."
_RUN = "When an invariant breaks, `loopd run` mends it, or proposes a patch for `loopd apply`."
_BEFORE_A_CHECK = {
    "none": "Run `loopd draft` to write invariants from what the service answers.",
    "may-write": "The tests were not run, since they may write to your data. `loopd check` runs them. If some fail "
    "already, `loopd baseline` records them.",
    "blocked": "Run `loopd check`. If tests fail already, `loopd baseline` records them.",
}

_OUTCOMES: dict[str, Outcome] = {"passing": "green", "failing": "red"}

TestsState = Literal["none", "may-write", "blocked", "ready", "passing", "failing"]


class InitReport(NamedTuple):
    existing: str = ""  # the file that already holds the settings
    found: Sequence[str] = ()
    folder: Path | None = None  # of a new set-up
    has_service: bool = True
    results: Sequence[str] = ()  # of the trials. These and the warnings may have several lines
    warnings: Sequence[str] = ()
    notes: Sequence[str] = ()
    written: Sequence[tuple[str, bool]] = ()  # each file, and whether it is new
    steps: Sequence[str] = ()
    agent_steps: Sequence[str] = ()
    tests: TestsState | None = None  # those that a new set-up adopted
    needs_advice: bool = False  # the service was not seen to work in the sandbox, and the cause is unknown


def summary(report: InitReport) -> Iterator[Line]:
    if report.existing:
        yield _line(f"{report.existing} already holds loopd's settings, and is left as it is.", "bold")
    yield from (_line(f"Found {each}.", "bold") for each in report.found)
    if not report.has_service:
        yield "Found no service that loopd knows.", "bold"
    yield from (line for each in report.results for line in _block(each, ""))
    yield from (line for each in report.warnings for line in _block(f"Warning: {each}", "yellow"))
    yield from (_line(f"Note: {each}", "yellow") for each in report.notes[:MOST_NOTES])
    if more := report.notes[MOST_NOTES:]:
        yield f"Note: {len(more)} more are left out.", "yellow"
    yield from (_line(f"{'Wrote' if is_new else 'Added to'} {file}", "green") for file, is_new in report.written)


def next_steps(report: InitReport, outcome: Outcome | None = None) -> list[Line]:
    """List what is left to do, given how the adopted tests ended if they were run."""
    outcome = outcome or _OUTCOMES.get(report.tests or "")
    first = _BEFORE_A_CHECK.get(report.tests or "")
    steps = [*report.steps, *([first, _COMMIT, _RUN] if first else []), *report.agent_steps]
    if outcome == "green":
        steps += [f"{_COMMIT} They hold.", _RUN]
    elif outcome == "red":
        choice = (
            "`loopd baseline` records today's failures, so that only new ones block. `loopd run` tries to mend them."
        )
        steps += [_COMMIT, choice]
    elif outcome:
        steps += ["The tests gave no verdict. Mend that, with the help of `loopd doctor`, and run `loopd check`.", _RUN]
    steps = steps or ["Run `loopd doctor` to check the set-up."]
    return [("Next:", "bold"), *((f"  {n}. {one_line(step, 1000)}", "") for n, step in enumerate(steps, 1))]


def _block(text: str, style: str) -> Iterator[Line]:
    for number, line in enumerate(text.splitlines()):
        yield "  " * bool(number) + one_line(line, 1000), style


def _line(text: str, style: str) -> Line:
    return one_line(text, 1000), style
