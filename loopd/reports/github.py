"""A run for GitHub Actions: the job summary, and annotations on the code."""

from collections.abc import Iterator
from pathlib import Path

from loopd.reports import words
from loopd.state import events as e
from loopd.state.record import Record
from loopd.system.files import append_whole
from loopd.text import block, code, count, one_line, printable, prose

MAX_SUMMARY_BYTES = 1024 * 1024  # past this, GitHub drops the step's whole summary
MAX_ANNOTATIONS = 10  # of each level, for one step
MAX_MESSAGE_CHARACTERS = 3000
SUSPECTS_SHOWN = 3
CUT = b"- The rest is left out, to fit GitHub's limit. `--json` and `--junit` have it all.\n"


def append_summary(record: Record, file: Path) -> None:
    """Cut between items, so that no code fence is left open."""
    room = MAX_SUMMARY_BYTES - (file.stat().st_size if file.exists() else 0) - len(CUT)
    kept = []
    for item in _summary(record):
        data = f"{item}\n".encode()
        if len(data) > room:
            kept += [CUT] * (room >= 0)
            break
        kept.append(data)
        room -= len(data)
    append_whole(file, b"".join(kept))


def _summary(record: Record) -> Iterator[str]:
    end = record.end
    yield f"\n## loopd {record.start.command}: {end.outcome}\n\n**{words.totals(record)}.**\n"
    if end.message:
        yield f"- Ended:\n{block(end.message, most_lines=40)}"
    for slip in record.all(e.Ratcheted):
        yield f"- **Ratchet:** {code(slip.id)} {words.RATCHET[slip.change]}."
    for noted in record.all(e.Noted):
        yield f"- Note: {prose(noted.text)}"
    for found in record.all(e.CulpritFound):
        yield "- Culprit: " + (f"{code(found.commit[:12])} {prose(found.subject)}" if found.commit else "uncommitted")
    for finding in _worst_first(record):
        lines = [f"- **{finding.verdict}** {code(finding.id)}{words.qualifiers(finding)}"]
        lines += [block(finding.message, most_lines=20)] * bool(finding.message)
        lines += [f"  - Suspect: {code(words.place(s))}, {prose(s.why)}" for s in finding.suspects[:SUSPECTS_SHOWN]]
        yield "\n".join(lines)


def annotations(record: Record) -> list[str]:
    """Workflow commands, one a line."""
    end = record.end
    levels: dict[str, list[str]] = {"error": [], "warning": []}
    if end.message and record.exit_code:
        levels["error"].append(_command("error", end.message, title=f"loopd: {end.outcome}"))
    for finding in _worst_first(record):
        if finding.verdict not in ("passed", "skipped"):
            level = "error" if finding.blocking and finding.verdict != "flaky" else "warning"
            levels[level].append(_annotation(level, finding))
    for slip in record.all(e.Ratcheted):
        levels["warning"].append(_command("warning", f"{slip.id} {words.RATCHET[slip.change]}.", title="loopd ratchet"))
    for level, lines in levels.items():
        if len(lines) > MAX_ANNOTATIONS:
            more = count(len(lines) - MAX_ANNOTATIONS + 1, f"more {level}")
            lines[MAX_ANNOTATIONS - 1 :] = [_command(level, f"And {more}: see the job summary.", title="loopd")]
    return [*levels["error"], *levels["warning"]]


def _worst_first(record: Record) -> list[e.Finding]:
    listed = (finding for finding in record.end.findings if finding.verdict != "passed" or finding.pass_rate)
    order = ("failed", "timeout", "infra", "flaky", "skipped", "passed")
    return sorted(listed, key=lambda finding: (not finding.blocking, order.index(finding.verdict)))


def _annotation(level: str, finding: e.Finding) -> str:
    title = one_line(f"{finding.verdict}: {finding.id}", 250)
    message = printable(finding.message)[:MAX_MESSAGE_CHARACTERS] or finding.verdict
    if finding.suspects:
        top = finding.suspects[0]
        message += f"\nThis is the top suspect: {one_line(top.why)}"
        return _command(level, message, file=top.file, line=top.start_line, endLine=top.end_line, title=title)
    return _command(level, message, file=finding.file, line=finding.line, title=title)


def _command(level: str, message: str, **properties: str | int | None) -> str:
    given = ((name, _escaped(str(value))) for name, value in properties.items() if value)
    listed = ",".join(f"{name}={value.replace(':', '%3A').replace(',', '%2C')}" for name, value in given)
    return f"::{level} {listed}::{_escaped(message)}"


def _escaped(text: str) -> str:
    # printable has taken out carriage returns.
    return printable(text).replace("%", "%25").replace("\n", "%0A")
