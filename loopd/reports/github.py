"""Report to GitHub Actions, as the job summary and as annotations on the code."""

from pathlib import Path

from loopd.reports import markdown, view, words
from loopd.reports.event_view import InvariantView
from loopd.reports.values import DiffReport
from loopd.state import events as e
from loopd.state.record import Record
from loopd.system.files import append_whole
from loopd.text import count, one_line, printable

MAX_SUMMARY_BYTES = 1024 * 1024  # past this, GitHub drops the step's whole summary
MAX_ANNOTATIONS = 10  # of each level, for one step
MAX_MESSAGE_CHARACTERS = 3000
CUT = b"- The rest is left out, to fit GitHub's limit. `--json` has it all.\n"


def append_summary(result: Record | DiffReport, file: Path) -> None:
    """Append as much as fits. It is cut between items, so that no code fence is left open."""
    room = MAX_SUMMARY_BYTES - (file.stat().st_size if file.exists() else 0) - len(CUT)
    kept = []
    for item in markdown.summary(result):
        data = f"{item}\n".encode()
        if len(data) > room:
            kept += [CUT] * (room >= 0)
            break
        kept.append(data)
        room -= len(data)
    append_whole(file, b"".join(kept))


def annotations(record: Record) -> list[str]:
    """Give the workflow commands that annotate the code, one a line."""
    run = view.of_run(record)
    levels: dict[str, list[str]] = {"error": [], "warning": []}
    if run.message and run.exit_code:
        levels["error"].append(_command("error", run.message, title=f"loopd: {run.outcome}"))
    for invariant in run.worst_first:
        if invariant.verdict not in ("passed", "skipped"):
            level = "error" if invariant.blocks else "warning"
            levels[level].append(_annotation(level, invariant))
    for change in run.all(e.Ratcheted):
        levels["warning"].append(
            _command("warning", f"{change.id} {words.RATCHET[change.change]}.", title="loopd ratchet")
        )
    for level, lines in levels.items():
        if len(lines) > MAX_ANNOTATIONS:
            more = count(len(lines) - MAX_ANNOTATIONS + 1, f"more {level}")
            lines[MAX_ANNOTATIONS - 1 :] = [_command(level, f"And {more}: see the job summary.", title="loopd")]
    return [*levels["error"], *levels["warning"]]


def _annotation(level: str, invariant: InvariantView) -> str:
    title = one_line(f"{invariant.verdict}: {invariant.id}", 250)
    message = printable(invariant.message)[:MAX_MESSAGE_CHARACTERS] or invariant.verdict
    if invariant.suspects:
        top = invariant.suspects[0]
        message += f"\nThis is the top suspect: {one_line(top.why)}"
        return _command(level, message, file=top.file, line=top.start_line, endLine=top.end_line, title=title)
    return _command(level, message, file=invariant.file, line=invariant.line, title=title)


def _command(level: str, message: str, **properties: str | int | None) -> str:
    given = ((name, _escaped(str(value))) for name, value in properties.items() if value)
    listed = ",".join(f"{name}={value.replace(':', '%3A').replace(',', '%2C')}" for name, value in given)
    return f"::{level} {listed}::{_escaped(message)}"


def _escaped(text: str) -> str:
    # printable has taken out carriage returns.
    return printable(text).replace("%", "%25").replace("\n", "%0A")
