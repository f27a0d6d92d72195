"""Render results as Markdown, for the summary of a CI job."""

from collections.abc import Iterator, Sequence

from loopd.reports import view, words
from loopd.reports.event_view import (
    JudgementView,
    PatchView,
    SettlementView,
)
from loopd.reports.values import DiffReport
from loopd.state import events as e
from loopd.state.record import Record
from loopd.text import block, code, count, one_line, prose

SUSPECTS_SHOWN = 3
CHANGES_SHOWN = 8  # for each patch
STRATEGIES = {
    "search": "Found by searching small edits, with no model. It fits the invariants; check that it fits the intent.",
    "undo": "Found by undoing part of the change that broke it, with no model.",
}


def summary(result: Record | DiffReport) -> Iterator[str]:
    """Give a job's summary in pieces. It may be cut between any two."""
    return _diff_summary(result) if isinstance(result, DiffReport) else _run_summary(view.of_run(result))


def changed_replies(
    changes: Sequence[e.ChangedReply], unreached: Sequence[e.Unreached] = (), most: int = words.MOST_CHANGES
) -> Iterator[str]:
    """Give the items of a Markdown list. Each is whole, so the list may be cut between any two."""
    for change in changes[:most]:
        title = "Changed reply" if change.kind in ("status", "value") else f"**{words.CHANGE_KINDS[change.kind]}**"
        item = [f"- {title}: {code(words.request(change))}{words.similar(change)}, from {code(change.source)}"]
        item += [block("\n".join(map(words.flat, (*change.setup, change.curl))), "sh")] * bool(change.curl)
        for field in change.fields[: words.MOST_FIELDS]:
            before, after = words.value(field, "before"), words.value(field, "after")
            item.append(f"  - {code(field.at)} was {code(before)}, and is {code(after)}")
        if rest := change.fields[words.MOST_FIELDS :]:
            item.append(f"  - And {count(len(rest), 'more field')}")
        yield "\n".join(item)
    if changes[most:]:
        yield f"- And {count(len(changes) - most, 'more change')}, which `--json` lists."
    for each in unreached[: words.MOST_FILES]:
        yield f"- Changed, but not reached by any request: {code(each.file)}{words.line_ranges(each)}"
    if unreached[words.MOST_FILES :]:
        yield f"- And {count(len(unreached) - words.MOST_FILES, 'more file')} that no request reached."


def _run_summary(run: view.RunView) -> Iterator[str]:
    yield f"\n## loopd {run.start.command}: {run.outcome}\n\n**{run.totals}.**\n"
    yield from scope(run)
    if run.message:
        yield f"- Ended:\n{block(run.message, most_lines=40)}"
    yield from _for_review(run)
    for change in run.all(e.Ratcheted):
        yield f"- **Ratchet:** {code(change.id)} {words.RATCHET[change.change]}."
    for note in run.all(e.Noted):
        yield f"- Note: {sentence(note.text)}"
    for invariant in run.worst_first:
        lines = [f"- **{invariant.verdict}** {code(invariant.id)}{invariant.qualifiers}"]
        lines += [block(invariant.message, most_lines=20)] * bool(invariant.message)
        lines += [f"  - Suspect: {code(each.place)}, {prose(each.why)}" for each in invariant.suspects[:SUSPECTS_SHOWN]]
        yield "\n".join(lines)


def _diff_summary(diff: DiffReport) -> Iterator[str]:
    yield f"\n## loopd diff: {diff.outcome}\n\n**{diff.totals[0].upper()}{diff.totals[1:]}.**\n"
    yield from (f"{prose(doubt)}\n" for doubt in diff.doubts)
    for number, (cause, own) in enumerate(words.by_cause(diff.changes[: words.MOST_CHANGES])):
        if cause or number:
            yield f"\n### {f'Through {words.places(cause, code)}' if cause else words.NO_CAUSE}\n"
        yield from changed_replies(own)
    if diff.changes and (diff.changes[words.MOST_CHANGES :] or diff.unreached or diff.untraced or diff.notes):
        yield "\n### Not shown above\n"
    yield from changed_replies(diff.changes[words.MOST_CHANGES :], diff.unreached, most=0)
    if diff.untraced:
        yield f"- Changed, but cannot be traced: {', '.join(map(code, diff.untraced[: words.MOST_FILES]))}"
    yield from (f"- Note: {prose(note)}" for note in diff.notes)


def _for_review(run: view.RunView) -> Iterator[str]:
    """Give what a reviewer decides on: the culprit, each patch that stands, its evidence and the replies it changed."""
    for culprit in run.culprits:
        found = f"{code(culprit.commit[:12])} {sentence(culprit.subject)}" if culprit.commit else None
        yield f"- Culprit: {found or 'work that is not committed yet'}"
    for patch in run.for_review:
        yield f"- {fate(patch.settlement)}: {sentence(patch.attempt.message)}\n{_diff(patch)}"
        if patch.attempt.strategy in STRATEGIES:
            yield f"- {STRATEGIES[patch.attempt.strategy]}"
        if patch.judgement:
            yield from _evidence(patch.judgement)
        if patch.settlement.status != "landed" and patch.settlement.reason:
            yield "\n".join(_item("Why:", patch.settlement.reason))
    if run.proposal_branch and run.proposal_waits:
        yield f"- The proposal waits on {code(run.proposal_branch)}."
    yield from (f"- {words.earlier_proposal(each)}" for each in run.earlier_proposals)


def scope(run: view.RunView) -> Iterator[str]:
    """Say how the run differed from a full one: a selection, uncommitted edits or another target."""
    if run.start.selection:
        yield f"- Only some invariants were selected: {code(run.start.selection)}."
    if run.uncommitted:
        yield "- The code had uncommitted edits."
    if run.start.other_target:
        yield "- The target was given with `--target-url`."


def sentence(text: str) -> str:
    """Escape text for the middle of a line, and keep as code what it quotes in backticks."""
    parts = words.spans(one_line(text, 1000))
    return "".join(
        code(part) if quoted else part.replace(part.strip(), prose(part), 1) if part.strip() else part
        for part, quoted in parts
    )


def _evidence(judgement: JudgementView) -> Iterator[str]:
    if judgement.proof:
        yield f"- Evidence: {judgement.proof}."
    if judgement.changes is not None:
        yield f"- Replies: {words.change_tally(judgement.changes)}."
    yield from changed_replies(judgement.changes or (), judgement.unreached, most=CHANGES_SHOWN)


def _diff(patch: PatchView) -> str:
    withheld = "- It changes lines that are not committed, so only `loopd show` gives its diff."
    return block(patch.shared_diff, "diff") if patch.shared_diff else withheld


def fate(settlement: SettlementView) -> str:
    if settlement.status == "applied":
        return "Applied to the working file, not committed"
    commit = f" as {code(settlement.commit)}" if settlement.commit else ""
    proof = f" ({settlement.proof})" if settlement.proof else ""
    return f"{settlement.status.capitalize()}{commit}{proof}"


def _item(label: str, text: str) -> Iterator[str]:
    first, _, rest = text.strip().partition("\n")
    yield f"- {label} {sentence(first)}"
    if rest:
        yield block(rest, most_lines=30)
