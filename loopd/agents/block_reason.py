"""Word what the Stop hook tells an agent that it blocks."""

import json
from collections.abc import Collection, Sequence
from dataclasses import replace

from loopd import hidden
from loopd.agents.new_failures import Failure
from loopd.config.load import BASELINE_FILE, Settings
from loopd.locate.bundle import Bundle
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
    "Put the invariants back as they were. If the user asked for this change, say so: "
    "they accept it with `loopd check --accept`."
)


def block_reason(
    new: Collection[Failure], record: Record, bundles: Sequence[Bundle], settings: Settings, redactor: Redactor
) -> str:
    failed = {name for name, how in new if how == "failed"}
    narrowed = (
        replace(bundle, failures=tuple(each for each in bundle.failures if redactor.text(each.id) in failed))
        for bundle in bundles
    )
    shown = [bundle for bundle in narrowed if bundle.failures][:MOST_BUNDLES]
    findings = tuple(found for found in record.end.findings if (found.id, "failed") in new)
    slips = [slip for slip in record.all(e.Ratcheted) if (slip.id, slip.change) in new]
    slips.sort(key=lambda slip: slip.id)
    ending = record.end.model_copy(update={"findings": findings})
    told = hidden.for_agents(Record([*record.all(e.Verified), *slips, ending]), settings)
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
    listed = [f"- {code(each.id[:chars])} fails: {code(each.message[:chars])}" for each in failed if not each.hidden]
    lines = []
    if start := next((each for each in failed if each.id == START), None):
        lines += [f"The service no longer starts. {MEND}", block(clip(start.message, 8 * chars, head_share=0.2))]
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
