"""What the Stop hook tells an agent that it holds back."""

import json
from collections.abc import Collection, Sequence
from dataclasses import replace

from loopd.agents.news import Trouble
from loopd.agents.veil import Veil
from loopd.evidence.values import Bundle
from loopd.fixer.prompt import render
from loopd.journal import words
from loopd.journal.record import Record
from loopd.redaction import Redactor
from loopd.text import code, count, printable

MAX_CHARS = 9300  # as JSON. Claude Code takes 10,000, and the hook adds a few lines.
MOST_BUNDLES = 2
MEND = "Mend the service before you stop. Do not edit, skip or delete an invariant to make it pass."
RESTORE = (
    "Put the invariants back as they were. If the user asked for this change, say so: "
    "they accept it with `loopd check --accept`."
)


def complaint(
    new: Collection[Trouble], record: Record, bundles: Sequence[Bundle], veil: Veil, redactor: Redactor
) -> str:
    failed = {name for name, how in new if how == "failed"}
    narrowed = (
        replace(bundle, failures=tuple(each for each in bundle.failures if redactor.text(each.id) in failed))
        for bundle in bundles
    )
    shown = [bundle for bundle in narrowed if bundle.failures][:MOST_BUNDLES]
    room = MAX_CHARS
    while True:
        summary = _summary(new, record, veil, most=max(1, room // 1000))
        pages = [render(bundle, redactor, max(0, room - len(summary)) // len(shown)) for bundle in shown]
        text = printable("\n\n".join([summary, *pages])).strip()
        if len(json.dumps(text)) <= MAX_CHARS or room < 100:
            return text
        room = room * 9 // 10


def _summary(new: Collection[Trouble], record: Record, veil: Veil, most: int) -> str:
    chars = min(300, 60 * most)
    failed = [found for found in record.end.findings if (found.id, "failed") in new]
    listed = [f"- {code(each.id[:chars])} fails: {code(each.message[:chars])}" for each in failed if not each.hidden]
    lines = []
    if failed:
        lines += [f"loopd found {count(len(failed), 'newly failing invariant')}. {MEND}", *_first(listed, most)]
        if hidden := len(failed) - len(listed):
            lines.append(f"- {count(hidden, 'hidden invariant')}. Mend the cause, not just the cases that you can see.")
    slips = [f"- {code(veil.name(name)[:chars])} {words.RATCHET[how]}." for name, how in sorted(new) if how != "failed"]
    if slips:
        lines += [f"The suite asks less than it did. {RESTORE}", *_first(slips, most)]
    return "\n".join(lines)


def _first(lines: list[str], most: int) -> list[str]:
    return lines[:most] + [f"- And {len(lines) - most} more. `loopd check` lists them."] * (len(lines) > most)
