"""A run's entry in LOOP.md, for a reviewer with two minutes."""

from collections.abc import Iterable, Iterator

from loopd.reports import words
from loopd.state import events as e
from loopd.state.record import PatchStory, Record, timestamp
from loopd.text import block, code, count, prose

FORMAT = 1
MOST_LISTED = 25
_STRATEGIES = {
    "search": "Found by searching small edits, with no model. It fits the invariants; check that it fits the intent.",
    "undo": "Found by undoing part of the change that broke it, with no model.",
}


def entry(record: Record) -> str:
    """Between two marker lines, by which later runs find it."""
    start, end = record.start, record.end
    return "\n".join(
        [
            f"<!-- loopd format={FORMAT} run={start.run_id} outcome={end.outcome} -->",
            f"## {end.outcome.capitalize()}: {start.command} {start.run_id}",
            "",
            f"**{words.totals(record)}.**",
            "",
            *_overview(record),
            *_iterations(record),
            f"<!-- /loopd run={start.run_id} outcome={end.outcome} -->",
            "",
        ]
    )


def _overview(record: Record) -> Iterator[str]:
    start, end = record.start, record.end
    where = code(start.branch or "a detached HEAD") + (f" at {code(start.head[:12])}" if start.head else "")
    yield f"- Started {timestamp(start.at)} on {where}, against {code(start.target)}."
    if end.message:
        yield from _item("Ended:", end.message)
    for patch in record.patches:
        if patch.settled.status != "reverted":
            yield f"- {_status(patch)}: {prose(patch.tried.message)}"
    if end.branch:
        yield f"- The proposal waits on {code(end.branch)}. Land it with {code(f'loopd apply {start.run_id}')}."
    yield from _findings(f for f in end.findings if f.verdict != "passed" or f.pass_rate)
    for change in record.all(e.Ratcheted):
        yield f"- **Ratchet:** {code(change.id)} {words.RATCHET[change.change]}."
    for noted in record.all(e.Noted):
        yield from _item("Note:", noted.text)
    yield ""


def _iterations(record: Record) -> Iterator[str]:
    patches = {patch.tried.number: patch for patch in record.patches}
    opened: e.BundleBuilt | None = None
    tokens, group, last, culprits = 0, 0, 0.0, []

    def closing() -> Iterator[str]:
        if opened:
            yield f"- Took {last - opened.at + opened.seconds:.1f} s and {count(tokens, 'token')}."
        yield ""

    for event in record.events:
        match event:
            case e.CulpritFound():
                culprits.append(event)  # found while the next bundle is being built
                continue
            case e.BundleBuilt():
                if opened:
                    yield from closing()
                group = group + 1 if opened and opened.iteration == event.iteration else 1
                opened, tokens = event, 0
                which = f", group {group}" if group > 1 else ""
                yield from (f"### Iteration {event.iteration}{which}, {timestamp(event.at)}", "")
                yield from _findings(event.failures)
                if suspects := next((failure.suspects for failure in event.failures), ()):
                    yield f"- Top suspect: {code(words.place(suspects[0]))}, {prose(suspects[0].why)}"
                while culprits:
                    yield from _culprit(culprits.pop())
            case e.ProviderTried():
                tokens += event.input_tokens + event.output_tokens
                who = prose(event.provider) + (f" ({code(event.model)})" if event.model else "")
                reason = f": {prose(event.reason)}" if event.reason else "."
                yield f"- Provider {who}, {words.spent(event)}, {words.RESULTS[event.result]}{reason}"
            case e.GuardRan(action="allowed"):
                yield f"- The config allows what the guard {code(event.guard)} found: {prose(event.reason)}"
            case e.PatchTried():
                yield from _patch(patches[event.number])
            case e.Verified(stage="patch"):
                yield f"- With the patch: {words.tally(event.findings)}."
            case e.PatchJudged():
                yield from _item("Kept:" if event.kept else "Reverted:", event.reason)
                yield from _fate(patches[event.number])
            case _:
                continue
        last = event.at
    if opened or patches:
        yield from closing()


def _patch(patch: PatchStory) -> Iterator[str]:
    tried, settled = patch.tried, patch.settled
    yield f"- Patch: {prose(tried.message)}"
    if tried.reasoning:
        yield f"- Reasoning: {prose(tried.reasoning)}"
    if tried.strategy in _STRATEGIES:
        yield f"- {_STRATEGIES[tried.strategy]}"
    yield block(settled.diff or tried.diff, "diff")
    if not patch.judged:
        yield from _fate(patch)


def _fate(patch: PatchStory) -> Iterator[str]:
    settled = patch.settled
    if settled.reason and settled.reason != (patch.judged and patch.judged.reason):
        yield from _item(f"{_status(patch)}:", settled.reason)
    elif settled.status != "reverted":
        yield f"- {_status(patch)}."


def _status(patch: PatchStory) -> str:
    settled = patch.settled
    commit = f" as {code(settled.commit)}" if settled.commit else ""
    if settled.status == "applied":
        return "Applied to the working file, not committed"
    proof = {True: " (verified)", False: " (not verified)"}[settled.verified] if settled.status == "proposed" else ""
    return f"{settled.status.capitalize()}{commit}{proof}"


def _culprit(found: e.CulpritFound) -> Iterator[str]:
    what = f"{code(found.commit[:12])} {prose(found.subject)}" if found.commit else "work that is not committed yet"
    yield f"- Culprit: {what}"
    # LOOP.md is committed and pushed, and the user's unfinished work is not ours to publish.
    if found.commit and found.diff:
        yield block(found.diff, "diff", most_lines=60)


def _findings(findings: Iterable[e.Finding]) -> Iterator[str]:
    listed = list(findings)
    for finding in listed[:MOST_LISTED]:
        # Coding agents read this file, and a hidden invariant's parameters and message give its inputs away.
        name = finding.id.partition("[")[0] if finding.hidden else finding.id
        yield f"- **{finding.verdict}** {code(name)}{words.qualifiers(finding)}"
        if finding.message and not finding.hidden:
            yield block(finding.message, most_lines=12)
    if len(listed) > MOST_LISTED:
        yield f"- And {len(listed) - MOST_LISTED} more: {words.tally(listed[MOST_LISTED:])}."


def _item(label: str, text: str) -> Iterator[str]:
    first, _, rest = text.strip().partition("\n")
    yield f"- {label} {prose(first)}"
    if rest:
        yield block(rest, most_lines=30)
