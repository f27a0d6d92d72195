"""Events as lines for a person: live while a run goes on, and afterwards in `loopd show`."""

from collections.abc import Iterable, Iterator

from loopd.reports import words
from loopd.state import events as e
from loopd.state.record import Record
from loopd.text import count, one_line, printable

Line = tuple[str, str]  # text, and its style on a terminal

COLOURS = {
    **dict.fromkeys(("passed", "green", "fixed", "landed", "applied", "patch"), "green"),
    **dict.fromkeys(("failed", "red", "error", "refused"), "red"),
}


def describe(event: e.Event, whole: bool = False) -> Iterator[Line]:
    """`whole` adds the verdicts and guards that a live view leaves out."""
    match event:
        case e.RunStarted():
            yield one_line(f"loopd {event.command} {event.run_id}: {event.target}"), "bold"
        case e.Noted():
            yield from _said("Note: ", event.text, "yellow")
        case e.Verified():
            yield (
                f"{words.STAGES.get(event.stage, event.stage)}: {words.tally(event.findings)} ({event.seconds:.1f} s)",
                "",
            )
            yield from findings(event.findings if whole else ())
        case e.CulpritFound():
            what = f"{event.commit[:12]} {one_line(event.subject)}" if event.commit else "uncommitted work"
            yield f"Culprit: {what} ({count(event.steps, 'step')}, {event.seconds:.1f} s)", "magenta"
        case e.BundleBuilt():
            yield f"Iteration {event.iteration}" if event.iteration else "Failure", "bold"
            yield from findings(
                event.failures[: None if whole else 5], suspects=3 if whole or not event.iteration else 1
            )
            yield f"  bundle: {one_line(event.path, 1000)}", "dim"
        case e.ProviderTried():
            who = one_line(event.provider + (f" ({event.model})" if event.model else ""))
            opening = f"  {who} {words.RESULTS[event.result]} ({words.spent(event)}){': ' if event.reason else ''}"
            yield from _said(opening, event.reason, COLOURS.get(event.result, "yellow"))
        case e.GuardRan() if whole or event.action == "allowed":
            yield from _said(f"  guard {event.guard} {event.action}{': ' if event.reason else ''}", event.reason, "dim")
        case e.PatchTried():
            yield f"  Patch {event.number}: {one_line(event.message)}", "bold"
            if whole and event.reasoning:
                yield f"  reasoning: {one_line(event.reasoning, 1000)}", ""
            for text, _ in _quoted(event.diff, 200):
                yield text, {"+": "green", "-": "red"}.get(text.partition("| ")[2][:1], "dim")
        case e.PatchJudged():
            yield from _said(
                "  Kept: " if event.kept else "  Reverted: ", event.reason, "green" if event.kept else "red"
            )
        case e.PatchSettled() if whole or event.status != "reverted":
            commit = f" as {event.commit[:12]}" if event.commit else ""
            proof = f" ({'' if event.verified else 'not '}verified)" if event.status == "proposed" else ""
            opening = f"Patch {event.number} {event.status}{commit}{proof}{': ' if event.reason else ''}"
            yield from _said(opening, event.reason, COLOURS.get(event.status, "yellow"))
        case e.Ratcheted():
            yield f"Ratchet: {one_line(event.id)} {words.RATCHET[event.change]}", "yellow"


def conclusion(record: Record) -> Iterator[Line]:
    end = record.end
    yield from findings((f for f in end.findings if f.verdict != "passed" or f.pass_rate), suspects=1)
    if end.branch:
        yield f"The proposal waits on {end.branch}. Land it with: loopd apply {record.start.run_id}", "yellow"
    style = f"bold {COLOURS.get(end.outcome, 'yellow')}"
    if end.message:
        yield from _said(f"{end.outcome}: ", end.message, style)
    if end.findings or record.patches or not end.message:
        yield f"{end.outcome}: {words.totals(record)}", style


def findings(listed: Iterable[e.Finding], suspects: int = 0) -> Iterator[Line]:
    for finding in listed:
        style = COLOURS.get(finding.verdict, "yellow")
        yield f"  {finding.verdict} {one_line(finding.id)}{words.qualifiers(finding)}", style
        yield from _quoted(finding.message, 8)
        for suspect in finding.suspects[:suspects]:
            yield f"    suspect {one_line(f'{words.place(suspect)}: {suspect.why}')}", "cyan"


def _said(opening: str, text: str, style: str) -> Iterator[Line]:
    first, _, rest = text.strip().partition("\n")
    yield opening + one_line(first, 1000), style
    yield from _quoted(rest, 30)


def _quoted(text: str, most: int) -> Iterator[Line]:
    """Behind a bar, so that no line of it can pass for ours, or for a command to a CI runner."""
    lines = printable(text).strip("\n").split("\n") if text.strip() else []
    for line in lines[:most]:
        yield f"    | {line[:500]}", ""
    if len(lines) > most:
        yield f"    | ... {len(lines) - most} more lines", "dim"
