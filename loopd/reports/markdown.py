"""This writes a run's entry in LOOP.md, for a reviewer with two minutes."""

from collections.abc import Iterable, Iterator, Sequence

from loopd.hidden import for_loop_md
from loopd.reports import view, words
from loopd.state.record import Record, timestamp
from loopd.text import block, code, count, prose

FORMAT = 1
MOST_LISTED = 25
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
            *_iterations(run),
            f"<!-- /loopd run={start.run_id} outcome={run.outcome} -->",
            "",
        ]
    )


def _overview(run: view.RunView) -> Iterator[str]:
    start = run.start
    where = code(start.branch or "a detached HEAD") + (f" at {code(start.head[:12])}" if start.head else "")
    yield f"- Started {timestamp(start.at)} on {where}, against {code(start.target)}."
    if run.message:
        yield from _item("Ended:", run.message)
    for attempt, _, settlement in run.patches:
        if settlement.status != "reverted":
            yield f"- {_status(settlement)}: {prose(attempt.message)}"
    if run.proposal_branch:
        yield f"- The proposal waits on {code(run.proposal_branch)}. Land it with {code(run.apply_command)}."
    yield from _invariants(run.notable)
    for change in run.all(view.RatchetView):
        yield f"- **Ratchet:** {code(change.id)} {change.wording}."
    for note in run.all(view.NoteView):
        yield from _item("Note:", note.text)
    yield ""


def _iterations(run: view.RunView) -> Iterator[str]:
    yield from _work(run.work_without_bundle, run)
    iterations = run.iterations
    for iteration in iterations:
        bundle = iteration.bundle
        group = f", group {iteration.group}" if iteration.group > 1 else ""
        yield from (f"### Iteration {bundle.iteration}{group}, {timestamp(iteration.at)}", "")
        yield from _invariants(bundle.failures)
        for top in bundle.suspects[:1]:
            yield f"- Top suspect: {code(top.place)}, {prose(top.why)}"
        for culprit in reversed(iteration.culprits):
            yield from _culprit(culprit)
        yield from _work(iteration.work, run)
        yield from (f"- Took {iteration.seconds:.1f} s and {count(iteration.tokens, 'token')}.", "")
    if run.patches and not iterations:
        yield ""


def _work(events: Iterable[view.EventView], run: view.RunView) -> Iterator[str]:
    for event in events:
        match event:
            case view.ProviderCallView():
                who = prose(event.provider) + (f" ({code(event.model)})" if event.model else "")
                reason = f": {prose(event.reason)}" if event.reason else "."
                yield f"- Provider {who}, {event.spent}, {event.wording}{reason}"
            case view.GuardView():
                yield f"- The config allows what the guard {code(event.guard)} found: {prose(event.reason)}"
            case view.AttemptView():
                yield from _patch(run.patch(event.number))
            case view.PassView():
                yield f"- With the patch: {event.tally}."
            case view.JudgementView():
                if event.proof:
                    yield f"- Evidence: {event.proof}."
                yield from _item("Kept:" if event.kept else "Reverted:", event.reason)
                yield from _settlement(run.patch(event.number).settlement)


def _patch(patch: view.PatchView) -> Iterator[str]:
    attempt = patch.attempt
    yield f"- Patch: {prose(attempt.message)}"
    if attempt.reasoning:
        yield f"- Reasoning: {prose(attempt.reasoning)}"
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


def _culprit(culprit: view.CulpritView) -> Iterator[str]:
    if not culprit.commit:
        # LOOP.md is committed and pushed, and the user's unfinished work is not ours to publish.
        yield "- Culprit: work that is not committed yet"
        return
    yield f"- Culprit: {code(culprit.commit[:12])} {prose(culprit.subject)}"
    if culprit.diff:
        yield block(culprit.diff, "diff", most_lines=60)


def _invariants(invariants: Sequence[view.InvariantView]) -> Iterator[str]:
    for invariant in invariants[:MOST_LISTED]:
        yield f"- **{invariant.verdict}** {code(invariant.id)}{invariant.qualifiers}"
        if invariant.message:
            yield block(invariant.message, most_lines=12)
    if rest := invariants[MOST_LISTED:]:
        yield f"- And {len(rest)} more: {words.tally(rest)}."


def _item(label: str, text: str) -> Iterator[str]:
    first, _, rest = text.strip().partition("\n")
    yield f"- {label} {prose(first)}"
    if rest:
        yield block(rest, most_lines=30)
