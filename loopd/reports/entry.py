"""Write a run's entry in LOOP.md: what a reviewer needs in order to decide, and no more."""

import hashlib
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from loopd.hidden import for_loop_md
from loopd.reports import next_steps, view, words
from loopd.reports.event_view import EventView, InvariantView, JudgementView, PatchView, ProviderCallView
from loopd.reports.markdown import STRATEGIES, fate, scope, sentence
from loopd.state import events as e
from loopd.state.fingerprint import common_digest, fingerprint
from loopd.state.record import WHAT_TO_DO, Record, timestamp
from loopd.text import block, code, count, one_line, prose

FORMAT = 1
MOST_INVARIANTS = 5
MOST_RATCHETED = 25
MOST_CHANGES = 3  # for each patch
MOST_FIELDS = 3
MOST_QUOTED_LINES = 4
MOST_DIFF_LINES = 60
_ADVICE = ("bundle", "disposable", "search", "trace")  # topics of notes for the person who sets loopd up
_HUNK = re.compile(r"@@ -\d+(?:,\d+)? \+(\d+)")


def entry(record: Record) -> str:
    """Write the entry between two marker lines, by which later runs find it."""
    run = view.of_run(record, withhold=for_loop_md)
    start, flag = run.start, _config_flag(run.start)
    where = code(start.branch or "a detached HEAD") + (f" at {code(start.head[:12])}" if start.head else "")
    steps = next_steps.with_flags(next_steps.after_run(record), flag)
    key = "" if run.outcome in ("green", "fixed") else f" Findings: `{findings_key(record)}`"
    return "\n".join(
        [
            f"<!-- loopd format={FORMAT} run={start.run_id} outcome={run.outcome} -->",
            f"## {run.outcome.capitalize()}: {start.command} {start.run_id}",
            "",
            f"**{run.totals}.** Started {timestamp(start.at)} on {where}, against {code(start.target)}.",
            "",
            *scope(run),
            *_what_broke(run),
            *_iterations(run),
            *(
                line
                for patch in (run.patches if start.command == "revert" else run.for_review)
                for line in _patch(patch, run)
            ),
            *_remarks(run),
            *_next(steps),
            f"- {code(f'loopd show {start.run_id}{flag}')} has the rest.{key}",
            "",
            f"<!-- /loopd run={start.run_id} outcome={run.outcome} -->",
            "",
        ]
    )


def findings_key(record: Record) -> str:
    """Give a key that is the same for runs that left the same invariants failing in the same way."""
    end, sightings = record.end, record.failures
    found = [
        f"{each.verdict} {common_digest([for_loop_md(one) for one in (each, *sightings.get(each.id, ()))])}"
        if each.verdict in ("failed", "timeout") and not each.intermittent
        else f"{each.verdict} {each.id}"
        for each in end.findings
        if each.verdict not in ("passed", "flaky", "skipped")
    ]
    if not found:
        message = e.Finding(id="", verdict="failed", message=words.gist(end.message))
        found = [end.outcome, fingerprint(message).wording]
    found += [f"{each.id} {each.change}" for each in record.all(e.Ratcheted)]
    return hashlib.sha256(ascii(sorted(found)).encode()).hexdigest()[:8]


def _config_flag(start: e.RunStarted) -> str:
    """Name the config as it is found from the repo's root, since the reader may be in any clone."""
    is_found = start.config in (None, "", "loopd.toml", "pyproject.toml") or not start.config_flag
    return (
        "" if is_found and start.project == "." else f" --config {shlex.quote(start.config or '')}" * bool(start.config)
    )


def _what_broke(run: view.RunView) -> Iterator[str]:
    passing = {each.id for each in run.invariants if each.verdict == "passed"}
    left = {each.id for each in run.invariants} - passing
    mended = [each for each in run.broken if each.id not in left and run.for_review]
    listed = [*mended, *(each for each in run.worst_first if each not in mended)]
    if run.message and all(run.message != each.message for each in listed):
        yield from _item("- Ended:", run.message)
    for each in listed[:MOST_INVARIANTS]:
        yield from _invariant(each, is_mended=each in mended, is_first=each is listed[0])
    if rest := listed[MOST_INVARIANTS:]:
        yield f"- And {len(rest)} more: {words.tally(rest)}."
    for culprit in run.culprits:
        found = f"{code(culprit.commit[:12])} {sentence(culprit.subject)}" if culprit.commit else None
        yield f"- Culprit: {found or 'work that is not committed yet'}"
    if not run.for_review and not run.culprits:
        for top in [suspect for each in listed[:1] for suspect in each.suspects[:1]]:
            yield f"- Top suspect: {code(top.place)}, {prose(top.why)}"


def _invariant(invariant: InvariantView, is_mended: bool, is_first: bool) -> Iterator[str]:
    """Give a failure in one line. The first also gets the end of its message, or of the log that it quotes."""
    verdict = "**mended**" if is_mended else f"**{invariant.verdict}**"
    log = words.quoted_log(invariant.message) if is_first else ""
    said = invariant.message.strip().partition("\n")[0] if log else words.gist(invariant.message)
    yield f"- {verdict} {code(invariant.id)}{invariant.qualifiers}" + f": {code(said)}" * bool(said)
    details = invariant.message.strip().split("\n")[1:][-2:] if is_first else []
    yield from _quoted(log.split("\n")[-MOST_QUOTED_LINES:] if log else details, "  ")


def _iterations(run: view.RunView) -> Iterator[str]:
    for iteration in run.iterations:
        told = " ".join(_work(iteration.work, run)) or "No provider could be asked."
        yield f"- {iteration.title}: {told}"


def _work(events: Sequence[EventView], run: view.RunView) -> Iterator[str]:
    """Tell an iteration in a sentence for each answer that counted, and one for the fate of its patch."""
    calls = [each for each in events if isinstance(each, ProviderCallView)]
    for (provider, model), own in groupby(calls, lambda call: (call.provider, call.model)):
        who = prose(provider) + f" ({code(model)})" * bool(model)
        yield f"{who} {', then '.join(dict.fromkeys(_answers(list(own))))}."
    standing = {patch.attempt.number for patch in run.for_review}
    for event in events:
        if isinstance(event, e.GuardRan):
            yield f"The config allows what the guard {code(event.guard)} found: {_short(event.reason)}."
        elif isinstance(event, e.PatchTried) and event.number in standing:
            yield f"Patch {event.number}, by {prose(event.provider)}, was kept."
        elif isinstance(event, e.PatchTried):
            reason = run.patch(event.number).settlement.reason
            yield f'"{_short(event.message)}" was reverted: {_short(words.gist(reason))}.'


def _answers(calls: Sequence[ProviderCallView]) -> Iterator[str]:
    if trials := sum(call.result == "trial" for call in calls):
        yield f"made {count(trials, 'trial')}"
    answers = [call for call in calls if call.result not in ("asked", "trial", "retry")] or calls[-1:]
    for call in answers[-3:]:
        yield call.wording + (f" ({_short(call.reason)})" if call.reason and call.result != "patch" else "")


def _patch(patch: PatchView, run: view.RunView) -> Iterator[str]:
    attempt, judgement, settlement = patch.attempt, patch.judgement, patch.settlement
    is_left = run.start.command == "apply" and settlement.status == "proposed"
    yield f"- Patch {attempt.number}: {_short(attempt.message)}. **{'Not landed' if is_left else fate(settlement)}**"
    if run.start.command == "run":  # `apply` and `revert` repeat the patch of an earlier entry
        yield from _reasons(patch, run)
    if judgement:
        yield from _evidence(judgement)
    if settlement.status != "landed" and settlement.reason and run.start.command != "revert":
        label = "Why it waits:" if patch.state == "waiting" else "Why:"
        yield f"  - {label} {sentence(settlement.reason.replace(WHAT_TO_DO, ''))}"
    if run.start.command == "revert":
        return
    if lines := list(_changed_lines(patch.shared_diff)):
        yield block("\n".join(lines), "diff", MOST_DIFF_LINES)
    else:
        yield "  - It changes lines that are not committed, so only `loopd show` gives its diff."


def _reasons(patch: PatchView, run: view.RunView) -> Iterator[str]:
    if len(run.broken) > 1 and (mends := run.mended_by(patch)):
        more = f", and {len(mends) - MOST_FIELDS} more" * (len(mends) > MOST_FIELDS)
        yield f"  - For: {', '.join(code(each.id.rpartition('::')[2]) for each in mends[:MOST_FIELDS])}{more}"
    if patch.attempt.strategy in STRATEGIES:
        yield f"  - {STRATEGIES[patch.attempt.strategy]}"
    elif patch.attempt.reasoning:
        yield f"  - Reasoning: {sentence(one_line(patch.attempt.reasoning, 500))}"


def _evidence(judgement: JudgementView) -> Iterator[str]:
    changes = judgement.changes
    said = [f"Evidence: {judgement.proof}."] * bool(judgement.proof)
    said += [] if changes is None else [f"Replies: {words.change_tally(changes)}."]
    if said:
        yield f"  - {' '.join(said)}"
    for change in (changes or ())[:MOST_CHANGES]:
        fields = [
            f"{code(each.at)} was {code(words.value(each, 'before'))}, and is {code(words.value(each, 'after'))}"
            for each in change.fields[:MOST_FIELDS]
        ]
        fields += [f"and {count(len(change.fields) - MOST_FIELDS, 'more field')}"] * (len(change.fields) > MOST_FIELDS)
        yield f"  - {words.CHANGE_KINDS[change.kind]}: {code(words.request(change))}: {'; '.join(fields)}"
    if judgement.unreached:
        yield f"  - Changed, but not reached by any request: {words.places(judgement.unreached, code)}"


def _changed_lines(diff: str) -> Iterator[str]:
    """Give a diff without its context, and each place with the file, the line and the code above it."""
    file, number, above, is_new_place = "", 0, "", True
    lines = diff.split("\n")
    for before, line, after in zip(["", *lines], lines, [*lines[1:], ""], strict=False):
        if line.startswith("--- ") and after.startswith("+++ "):
            file = line[4:] if after == "+++ /dev/null" else after[4:]
            file, number, above, is_new_place = file.removeprefix("b/").removeprefix("a/").strip(), 1, "", True
        elif line.startswith("+++ ") and before.startswith("--- "):
            yield from [] if after.startswith("@@") else [f"@@ {file} @@"]  # an empty file
        elif hunk := _HUNK.match(line):
            number, above, is_new_place = int(hunk[1]), "", True
        elif line.startswith(("+", "-")):
            if is_new_place:
                yield f"@@ {file}:{number} @@ {above}"
            yield line
            number, is_new_place = number + line.startswith("+"), False
        elif line.startswith(" "):
            number, above, is_new_place = number + 1, line.strip() or above, True


def _remarks(run: view.RunView) -> Iterator[str]:
    ratcheted = run.all(e.Ratcheted)
    for change in ratcheted[:MOST_RATCHETED]:
        yield f"- **Ratchet:** {code(change.id)} {words.RATCHET[change.change]}."
    if ratcheted[MOST_RATCHETED:]:
        yield f"- **Ratchet:** and {len(ratcheted) - MOST_RATCHETED} more."
    yield from (f"- {words.earlier_proposal(each)}" for each in run.earlier_proposals)
    notes = run.all(e.Noted)
    rejections = [note for note in notes if note.topic == "rejected"]  # the last says the most
    for note in notes:
        if note.topic not in _ADVICE and note not in rejections[:-1]:
            yield f"- Note: {sentence(note.text)}"


def _next(steps: next_steps.Steps) -> Iterator[str]:
    if steps:
        yield "- Next: " + " ".join(f"{sentence(step.why)}: {code(step.command)}." for step in steps)


def _item(label: str, text: str) -> Iterator[str]:
    first, *rest = text.strip().split("\n")
    yield f"{label} {sentence(first)}"
    yield from _quoted(rest[-MOST_QUOTED_LINES - 1 :], "  ")


def _quoted(lines: Iterable[str], indent: str) -> Iterator[str]:
    return (f"{indent}- {code(line)}" for line in lines if one_line(line))


def _short(text: str) -> str:
    return sentence(one_line(text, 200).rstrip("."))
