"""This writes a run's entry in LOOP.md, for a reviewer with two minutes."""

from collections.abc import Iterable, Iterator, Sequence

from loopd.hidden import for_loop_md
from loopd.reports import changes, view, words
from loopd.state.record import Record, timestamp
from loopd.text import block, code, count, one_line, prose

FORMAT = 1
MOST_LISTED = 25
CHANGES_SHOWN = 8  # for each patch
_STRATEGIES = {
    "search": "Found by searching small edits, with no model. It fits the invariants; check that it fits the intent.",
    "undo": "Found by undoing part of the change that broke it, with no model.",
}


def entry(record: Record) -> str:
    """Write the entry between two marker lines, by which later runs find it."""
    run = view.of_run(record, withhold=for_loop_md)
    start = run.start
    return "\n".join(
        [
            f"<!-- loopd format={FORMAT} run={start.run_id} outcome={run.outcome} -->",
            f"## {run.outcome.capitalize()}: {start.command} {start.run_id}",
            "",
            f"**{run.totals}.**",
            "",
            *_overview(run),
            *_folded("How the run went", list(_iterations(run))),
            f"<!-- /loopd run={start.run_id} outcome={run.outcome} -->",
            "",
        ]
    )


def for_review(run: view.RunView) -> Iterator[str]:
    """Give what a reviewer decides on: the culprit, each patch that stands, its evidence and the replies it changed."""
    for culprit in run.culprits:
        found = f"{code(culprit.commit[:12])} {sentence(culprit.subject)}" if culprit.commit else None
        yield f"- Culprit: {found or 'work that is not committed yet'}"
    for patch in run.for_review:
        yield f"- {_status(patch.settlement)}: {sentence(patch.attempt.message)}\n{block(patch.diff, 'diff')}"
        if patch.attempt.strategy in _STRATEGIES:
            yield f"- {_STRATEGIES[patch.attempt.strategy]}"
        if patch.judgement:
            yield from _evidence(patch.judgement)
        if patch.settlement.status != "landed" and patch.settlement.reason:
            yield "\n".join(_item("Why:", patch.settlement.reason))
    if run.proposal_branch and run.proposal_waits:
        yield f"- The proposal waits on {code(run.proposal_branch)}. Land it with {code(run.apply_command)}."


def scope(run: view.RunView) -> Iterator[str]:
    """Say in which ways the run was of less than all the invariants, on a commit, at the project's own target."""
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


def _folded(title: str, lines: Sequence[str]) -> list[str]:
    return ["<details>", f"<summary>{title}</summary>", "", *lines, "</details>", ""] if lines else []


def _overview(run: view.RunView) -> Iterator[str]:
    start = run.start
    where = code(start.branch or "a detached HEAD") + (f" at {code(start.head[:12])}" if start.head else "")
    yield f"- Started {timestamp(start.at)} on {where}, against {code(start.target)}."
    yield from scope(run)
    if run.message:
        yield from _item("Ended:", run.message)
    yield from for_review(run)
    yield from _invariants(run.notable)
    for change in run.all(view.RatchetView):
        yield f"- **Ratchet:** {code(change.id)} {change.wording}."
    for note in run.all(view.NoteView):
        yield from _item("Note:", note.text)
    yield ""


def _iterations(run: view.RunView) -> Iterator[str]:
    if work := list(_work(run.work_without_bundle, run)):
        yield from (*work, "")
    for iteration in run.iterations:
        bundle = iteration.bundle
        yield from (f"### {iteration.title}, {timestamp(iteration.at)}", "")
        yield from _invariants(bundle.failures)
        for top in bundle.suspects[:1]:
            yield f"- Top suspect: {code(top.place)}, {prose(top.why)}"
        for culprit in reversed(iteration.culprits):
            # LOOP.md is committed and pushed, and the user's unfinished work is not ours to publish.
            if culprit.commit and culprit.diff:
                yield f"- What {code(culprit.commit[:12])} changed:"
                yield block(culprit.diff, "diff", most_lines=60)
        yield from _work(iteration.work, run)
        yield from (f"- Took {iteration.seconds:.1f} s and {count(iteration.tokens, 'token')}.", "")


def _work(events: Iterable[view.EventView], run: view.RunView) -> Iterator[str]:
    above = {patch.attempt.number for patch in run.for_review}
    for event in events:
        match event:
            case view.ProviderCallView():
                who = prose(event.provider) + (f" ({code(event.model)})" if event.model else "")
                reason = f": {sentence(event.reason)}" if event.reason else "."
                yield f"- Provider {who}, {event.spent}, {event.wording}{reason}"
            case view.GuardView():
                yield f"- The config allows what the guard {code(event.guard)} found: {sentence(event.reason)}"
            case view.AttemptView():
                yield from _patch(run.patch(event.number), is_above=event.number in above)
            case view.PassView():
                yield f"- With the patch: {event.tally}."
            case view.JudgementView():
                if event.number not in above:
                    yield from _evidence(event)
                yield from _item("Kept:" if event.kept else "Reverted:", event.reason)
                if event.number not in above:
                    yield from _settlement(run.patch(event.number).settlement)


def _evidence(judgement: view.JudgementView) -> Iterator[str]:
    if judgement.proof:
        yield f"- Evidence: {judgement.proof}."
    if judgement.changes is not None:
        yield f"- Replies: {changes.tally(judgement.changes)}."
    yield from changes.markdown(judgement.changes or (), judgement.unreached, most=CHANGES_SHOWN)


def _patch(patch: view.PatchView, is_above: bool) -> Iterator[str]:
    attempt = patch.attempt
    yield f"- Patch: {sentence(attempt.message)}"
    if attempt.reasoning:
        yield f"- Reasoning: {sentence(attempt.reasoning)}"
    if is_above:
        return
    if attempt.strategy in _STRATEGIES:
        yield f"- {_STRATEGIES[attempt.strategy]}"
    yield block(patch.diff, "diff")
    if not patch.judgement:
        yield from _settlement(patch.settlement)


def _settlement(settlement: view.SettlementView) -> Iterator[str]:
    if settlement.new_reason:
        yield from _item(f"{_status(settlement)}:", settlement.new_reason)
    elif settlement.status != "reverted":
        yield f"- {_status(settlement)}."


def _status(settlement: view.SettlementView) -> str:
    if settlement.status == "applied":
        return "Applied to the working file, not committed"
    commit = f" as {code(settlement.commit)}" if settlement.commit else ""
    proof = f" ({settlement.proof})" if settlement.proof else ""
    return f"{settlement.status.capitalize()}{commit}{proof}"


def _invariants(invariants: Sequence[view.InvariantView]) -> Iterator[str]:
    for invariant in invariants[:MOST_LISTED]:
        yield f"- **{invariant.verdict}** {code(invariant.id)}{invariant.qualifiers}"
        if invariant.message:
            yield block(invariant.message, most_lines=12)
    if rest := invariants[MOST_LISTED:]:
        yield f"- And {len(rest)} more: {words.tally(rest)}."


def _item(label: str, text: str) -> Iterator[str]:
    first, _, rest = text.strip().partition("\n")
    yield f"- {label} {sentence(first)}"
    if rest:
        yield block(rest, most_lines=30)
