"""This reports a run to GitHub Actions, as the job summary and as annotations on the code."""

from collections.abc import Iterator
from pathlib import Path

from loopd.reports import markdown, view
from loopd.state.record import Record
from loopd.system.files import append_whole
from loopd.text import block, code, count, one_line, printable, prose

MAX_SUMMARY_BYTES = 1024 * 1024  # past this, GitHub drops the step's whole summary
MAX_ANNOTATIONS = 10  # of each level, for one step
MAX_MESSAGE_CHARACTERS = 3000
SUSPECTS_SHOWN = 3
CUT = b"- The rest is left out, to fit GitHub's limit. `--json` and `--junit` have it all.\n"


def append_summary(record: Record, file: Path) -> None:
    """Append as much as fits. It is cut between items, so that no code fence is left open."""
    room = MAX_SUMMARY_BYTES - (file.stat().st_size if file.exists() else 0) - len(CUT)
    kept = []
    for item in _summary(view.of_run(record)):
        data = f"{item}\n".encode()
        if len(data) > room:
            kept += [CUT] * (room >= 0)
            break
        kept.append(data)
        room -= len(data)
    append_whole(file, b"".join(kept))


def _summary(run: view.RunView) -> Iterator[str]:
    yield f"\n## loopd {run.start.command}: {run.outcome}\n\n**{run.totals}.**\n"
    yield from markdown.scope(run)
    if run.message:
        yield f"- Ended:\n{block(run.message, most_lines=40)}"
    yield from markdown.for_review(run)
    for change in run.all(view.RatchetView):
        yield f"- **Ratchet:** {code(change.id)} {change.wording}."
    for note in run.all(view.NoteView):
        yield f"- Note: {markdown.sentence(note.text)}"
    for invariant in run.worst_first:
        lines = [f"- **{invariant.verdict}** {code(invariant.id)}{invariant.qualifiers}"]
        lines += [block(invariant.message, most_lines=20)] * bool(invariant.message)
        lines += [f"  - Suspect: {code(each.place)}, {prose(each.why)}" for each in invariant.suspects[:SUSPECTS_SHOWN]]
        yield "\n".join(lines)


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
    for change in run.all(view.RatchetView):
        levels["warning"].append(_command("warning", f"{change.id} {change.wording}.", title="loopd ratchet"))
    for level, lines in levels.items():
        if len(lines) > MAX_ANNOTATIONS:
            more = count(len(lines) - MAX_ANNOTATIONS + 1, f"more {level}")
            lines[MAX_ANNOTATIONS - 1 :] = [_command(level, f"And {more}: see the job summary.", title="loopd")]
    return [*levels["error"], *levels["warning"]]


def _annotation(level: str, invariant: view.InvariantView) -> str:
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
