"""Choose the commands that move things on. None leads nowhere, and none undoes what a person has decided."""

from collections.abc import Iterable
from typing import NamedTuple

from loopd import hidden
from loopd.results import START
from loopd.state import events as e
from loopd.state.check_log import Hindrance
from loopd.state.record import Record
from loopd.text import one_line


class NextStep(NamedTuple):
    command: str
    why: str


Steps = tuple[NextStep, ...]

CHECK = NextStep("loopd check", "Check the code as it is now")
RUN_AGAIN = NextStep("loopd run", "Have loopd look for a patch for the code as it is now")
UPDATE_DRAFTS = NextStep("loopd draft --update", "Only drafts fail, so if the change was meant, rewrite them")
_BY_HAND = "get the evidence, mend it yourself, and check again"
_UPDATE = "update the invariant, and accept it"
_MARK = "or mark that commit with the trailer Loopd-Intended"


def for_proposal(run_id: str, may_be_meant: bool) -> Steps:
    steps = (
        NextStep(f"loopd apply {run_id}", "Verify the proposal again, and land it"),
        NextStep(f"loopd dismiss {run_id}", "Or turn it down"),
    )
    return (
        (*steps, NextStep("loopd check --accept", f"Or, if the change was meant, {_UPDATE}")) if may_be_meant else steps
    )


def for_failures(hindrance: Hindrance | None, was_tried: bool, takes_patches: bool = True) -> Steps:
    by_hand = NextStep("loopd check --explain", f"Or {_BY_HAND}")
    match hindrance:
        case Hindrance(kind="meant", text=text):
            mark = f"; {_MARK}" * (not text)
            return NextStep("loopd check --accept", f"If the change was meant, {_UPDATE}{mark}"), by_hand
        case Hindrance(kind="setup", text=text):
            return NextStep("loopd doctor", f"{text} Then see that it works"), by_hand
        case Hindrance(text=text):
            return (NextStep("loopd check --explain", f"{text}, so {_BY_HAND}"),)
    if was_tried:
        return NextStep("loopd run", "Have loopd try again"), by_hand
    mend = "Have loopd find the fault and " + ("mend it" if takes_patches else "propose a patch")
    return NextStep("loopd run", mend), NextStep("loopd check", "Or mend it yourself, and check again")


def only_drafts_fail(record: Record) -> bool:
    failed = [each for each in record.end.findings if each.verdict == "failed" and (each.blocking or each.id == START)]
    return bool(failed) and all(each.drafted for each in hidden.visible(failed)) and not hidden.only(failed)


def for_drafts(steps: Iterable[NextStep]) -> Steps:
    """Offer to rewrite the failing drafts, in place of an update by hand. A proposal's own steps stay first."""
    kept = [step for step in steps if step.command != "loopd check --accept"]
    at = sum(step.command.startswith(("loopd apply", "loopd dismiss")) for step in kept)
    return *kept[:at], UPDATE_DRAFTS, *kept[at:]


def for_no_verdict(outcome: str) -> Steps:
    again = NextStep("loopd check", "Check again, once the cause is mended")
    doctor = NextStep("loopd doctor", "Find out what stands in the way")
    return (again, doctor) if outcome in ("error", "inconclusive") else (again,)


def hindrance_of(record: Record) -> Hindrance | None:
    """Say why another `loopd run` would not help with the failures that this run left."""
    notes = {note.topic: one_line(note.text.partition("\n")[0], 600) for note in record.all(e.Noted)}
    failed = [each for each in record.end.findings if each.blocking and each.verdict in ("failed", "flaky")]
    if "stale" in notes or "rejected" in notes:
        return Hindrance(kind="meant", text=notes.get("stale", ""))
    if text := notes.get("obstacle") or notes.get("provider"):
        return Hindrance(kind="setup", text=text)
    if failed and not hidden.visible(failed):
        return Hindrance(kind="unfixable", text="No provider is shown a hidden invariant")
    if failed and all(each.intermittent or each.verdict == "flaky" for each in hidden.visible(failed)):
        return Hindrance(kind="unfixable", text="No patch can be proved for a failure that comes and goes")
    return None


def after_run(record: Record) -> Steps:
    """Give the steps that follow from a run's own record, without flags."""
    end, start = record.end, record.start
    steps = list(for_proposal(start.run_id, record.may_undo_what_was_meant) if record.waiting else ())
    for each in record.earlier_proposals:
        steps += for_proposal(each.proposed_by, each.may_be_meant) if each.state == "waiting" else ()
    left = {each.id for each in end.findings if each.verdict == "failed" and (each.blocking or each.id == START)}
    left -= record.awaiting_review
    if start.command == "check":  # it has not looked for earlier decisions, as the status does
        return tuple(steps)
    if record.proposal_state in ("dismissed", "reverted"):
        steps += for_failures(Hindrance(kind="meant"), was_tried=True)
    elif record.proposal_state == "inapplicable":
        steps.append(RUN_AGAIN)
    elif left and record.proposal_state in (None, "waiting"):
        steps += for_failures(hindrance_of(record), was_tried=bool(record.iterations))
    elif end.outcome in ("applied", "reverted"):
        steps.append(CHECK)
    elif end.outcome == "inconclusive":
        steps += for_no_verdict(end.outcome)
    return for_drafts(steps) if only_drafts_fail(record) else tuple(steps)


def with_flags(steps: Iterable[NextStep], flags: str) -> Steps:
    """Add the flags to each command, and give each command once, where it first stands."""
    first: dict[str, str] = {}
    for command, why in steps:
        first.setdefault(command + flags, why)
    return tuple(NextStep(*row) for row in first.items())
