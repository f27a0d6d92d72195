"""Write the message that the Stop hook gives an agent when it blocks."""

import json
from dataclasses import replace

from loopd import hidden
from loopd.agents.regressions import SUITE, Regressions
from loopd.config.load import BASELINE_FILE, Settings
from loopd.redaction import Redactor
from loopd.reports import words
from loopd.reports.prompt import render
from loopd.reports.quoting import clip
from loopd.results import START
from loopd.state import events as e
from loopd.state.record import Record
from loopd.text import block, code, count, printable

MAX_CHARS = 9300  # as JSON. Claude Code takes 10,000, and the hook adds a few lines.
MOST_BUNDLES = 2
MEND = "Mend the service before you stop. Do not edit, skip or delete an invariant to make it pass."
NOT_EXCUSED = f"Adding a failure to {BASELINE_FILE} does not settle it. Put that file back as it was."
RESTORE = (
    "Put the invariants back: loopd judges by them and its config as they were when you began. "
    "If the user asked for this change, say so. A commit with the trailer `Loopd-Intended: REASON` records that."
)


def block_reason(found: Regressions, settings: Settings, redactor: Redactor) -> str:
    failed = {each.id for each in hidden.visible(found.failures)}
    narrowed = (
        replace(bundle, failures=tuple(each for each in bundle.failures if redactor.text(each.id) in failed))
        for bundle in found.bundles
    )
    shown = [bundle for bundle in narrowed if bundle.failures][:MOST_BUNDLES]
    findings = tuple(
        each.model_copy(update={"message": redactor.text(hidden.without_output(each.message, settings))})
        if each.id == SUITE
        else each
        for each in found.failures
    )
    slips = sorted(found.loosened, key=lambda slip: slip.id)
    verified = e.Verified(stage="first", commit=None, seconds=0, findings=(*findings, *found.original))
    told = hidden.for_agents(Record([verified, *slips, e.RunEnded(outcome="red", findings=findings)]), settings)
    room = MAX_CHARS
    while True:
        summary = _summary(told, most=max(1, room // 1000))
        pages = [render(bundle, redactor, max(0, room - len(summary)) // len(shown)) for bundle in shown]
        text = printable("\n\n".join([summary, *pages])).strip()
        if len(json.dumps(text)) <= MAX_CHARS or room < 100:
            return text
        room = room * 9 // 10


def _summary(record: Record, most: int) -> str:
    chars = min(300, 60 * most)
    failed = record.end.findings
    listed = [
        f"- {code(each.id[:chars])} {'hangs' if each.verdict == 'timeout' else 'fails'}: {code(each.message[:chars])}"
        for each in hidden.visible(failed)
    ]
    lines = []
    if start := next((each for each in failed if each.id == START), None):
        lines += [f"The service no longer starts. {MEND}", block(clip(start.message, 8 * chars, head_share=0.2))]
    elif suite := next((each for each in failed if each.id == SUITE), None):
        problem = "The suite hangs" if suite.verdict == "timeout" else "The invariants can no longer be run"
        lines += [f"{problem}. Mend that before you stop.", block(clip(suite.message, 8 * chars, head_share=0.5))]
    elif failed:
        lines += [f"loopd found {count(len(failed), 'newly failing invariant')}. {MEND}", *_first(listed, most)]
        if unlisted := len(failed) - len(listed):
            lines.append(
                f"- {count(unlisted, 'hidden invariant')}. Mend the cause, not just the cases that you can see."
            )
        if any(each.known for each in failed):
            lines.append(NOT_EXCUSED)
    slips = [f"- {code(slip.id[:chars])} {words.RATCHET[slip.change]}." for slip in record.all(e.Ratcheted)]
    if slips:
        lines += [f"The suite asks less than it did. {RESTORE}", *_first(slips, most)]
    return "\n".join(lines)


def _first(lines: list[str], most: int) -> list[str]:
    return lines[:most] + [f"- And {len(lines) - most} more. `loopd check` lists them."] * (len(lines) > most)
