"""This writes a run as lines for a person: live while it goes on, and afterwards in `loopd show`."""

from collections.abc import Iterable, Iterator

from loopd.reports import changes, view
from loopd.state.events import Event
from loopd.state.record import Record
from loopd.text import count, one_line, printable

Line = tuple[str, str]  # text, and its style on a terminal

CHANGES_SHOWN = 3  # for each patch
COLOURS = {
    **dict.fromkeys(("passed", "green", "fixed", "landed", "applied", "patch"), "green"),
    **dict.fromkeys(("failed", "red", "error", "refused"), "red"),
}


def describe(event: Event, whole: bool = False) -> Iterator[Line]:
    """Describe one event as it comes. `whole` adds the verdicts and guards that a live report leaves out."""
    return _event(view.of_event(event), whole)


def conclusion(record: Record) -> Iterator[Line]:
    return _conclusion(view.of_run(record))


def trace(record: Record) -> Iterator[Line]:
    """Describe every step of a run beside its time, and then how the run ended."""
    run = view.of_run(record)
    for step in run.steps:
        for index, (text, style) in enumerate(_event(step.event, whole=True)):
            yield f"{step.elapsed:7.1f} s  {text}" if index == 0 else f"{'':11}{text}", style
    yield from _conclusion(run)


def _event(event: view.EventView | None, whole: bool) -> Iterator[Line]:
    match event:
        case view.StartView():
            yield one_line(f"loopd {event.command} {event.run_id}: {event.target}"), "bold"
        case view.NoteView():
            yield from _message("Note: ", event.text, "yellow")
        case view.PassView():
            yield f"{event.title}: {event.tally} ({event.seconds:.1f} s)", ""
            yield from _invariants(event.invariants if whole else ())
        case view.CulpritView():
            what = f"{event.commit[:12]} {one_line(event.subject)}" if event.commit else "uncommitted work"
            yield f"Culprit: {what} ({count(event.steps, 'step')}, {event.seconds:.1f} s)", "magenta"
        case view.BundleView():
            yield f"Iteration {event.iteration}" if event.iteration else "Failure", "bold"
            failures = event.failures if whole else event.failures[:5]
            yield from _invariants(failures, suspects=3 if whole or not event.iteration else 1)
            yield f"  bundle: {one_line(event.path, 1000)}", "dim"
        case view.ProviderCallView():
            who = one_line(event.provider + (f" ({event.model})" if event.model else ""))
            yield from _reason(f"  {who} {event.wording} ({event.spent})", event.reason, _colour(event.result))
        case view.GuardView() if whole or event.action == "allowed":
            yield from _reason(f"  guard {event.guard} {event.action}", event.reason, "dim")
        case view.AttemptView():
            yield f"  Patch {event.number}: {one_line(event.message)}", "bold"
            if whole and event.reasoning:
                yield f"  reasoning: {one_line(event.reasoning, 1000)}", ""
            for text, _ in _quoted(event.diff, 200):
                yield text, {"+": "green", "-": "red"}.get(text.partition("| ")[2][:1], "dim")
        case view.JudgementView():
            if event.proof:
                yield f"  Evidence: {event.proof}", ""
            if event.changes is not None:
                yield f"  Replies: {changes.tally(event.changes)}", ""
            yield from changes.lines(event.changes or (), event.unreached, indent="  ", most=CHANGES_SHOWN)
            opening, style = ("  Kept: ", "green") if event.kept else ("  Reverted: ", "red")
            yield from _message(opening, event.reason, style)
        case view.SettlementView() if whole or event.status != "reverted":
            commit = f" as {event.commit[:12]}" if event.commit else ""
            proof = f" ({event.proof})" if event.proof else ""
            opening = f"Patch {event.number} {event.status}{commit}{proof}"
            yield from _reason(opening, event.reason, _colour(event.status))
        case view.RatchetView():
            yield f"Ratchet: {one_line(event.id)} {event.wording}", "yellow"


def _conclusion(run: view.RunView) -> Iterator[Line]:
    yield from _invariants(run.notable, suspects=1)
    for text in run.afterwards:
        yield text, "bold"
    if run.proposal_waits:
        yield f"The proposal waits on {run.proposal_branch}. Land it with: {run.apply_command}", "yellow"
    style = f"bold {_colour(run.outcome)}"
    if run.message:
        yield from _message(f"{run.outcome}: ", run.message, style)
    if run.invariants or run.patches or not run.message:
        yield f"{run.outcome}: {run.totals}", style


def _invariants(invariants: Iterable[view.InvariantView], suspects: int = 0) -> Iterator[Line]:
    for invariant in invariants:
        yield f"  {invariant.verdict} {one_line(invariant.id)}{invariant.qualifiers}", _colour(invariant.verdict)
        yield from _quoted(invariant.message, 8)
        for suspect in invariant.suspects[:suspects]:
            yield f"    suspect {one_line(f'{suspect.place}: {suspect.why}')}", "cyan"


def _colour(state: str) -> str:
    return COLOURS.get(state, "yellow")


def _reason(opening: str, reason: str, style: str) -> Iterator[Line]:
    return _message(f"{opening}: " if reason else opening, reason, style)


def _message(opening: str, text: str, style: str) -> Iterator[Line]:
    first, _, rest = text.strip().partition("\n")
    yield opening + one_line(first, 1000), style
    yield from _quoted(rest, 30)


def _quoted(text: str, most: int) -> Iterator[Line]:
    """Put text behind a bar, so that no line of it can pass for ours, or for a command to a CI runner."""
    lines = printable(text).strip("\n").split("\n") if text.strip() else []
    for line in lines[:most]:
        yield f"    | {line[:500]}", ""
    if len(lines) > most:
        yield f"    | ... {len(lines) - most} more lines", "dim"
