"""Wording that the renderers, notices and answers to coding agents share."""

import json
import re
import shlex
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import Literal, Protocol, get_args

from loopd.results import Selection, Verdict
from loopd.state import events as e
from loopd.state.record import Record
from loopd.text import count, one_line, printable

MOST_CHANGES = 20
MOST_CAUSES = 3
CHANGE_KINDS = {
    "crash": "Now fails",
    "opened": "Newly open",
    "exposed": "New field",
    "status": "Changed",
    "value": "Changed",
}
NO_CAUSE = "With no changed line known to have run"
MOST_FIELDS = 8
MOST_FILES = 25
VALUE_CHARS = 120
RATCHET = {
    "missing": "is missing from the suite",
    "skipped": "used to run, and is now skipped",
    "edited": "turned green after its own source changed",
    "non-blocking": "still fails, and no longer blocks",
}
RESULTS = {
    "patch": "gave a patch",
    "refused": "was refused",
    "declined": "says that this cannot be fixed in code",
    "stale": "says that the invariant is stale",
    "asked": "asked to see more",
    "trial": "tried a patch",
    "retry": "will be asked again",
    "error": "failed",
    "nothing": "found nothing",
}
AFTERWARDS = {"landed": "applied", "applied": "applied to the working file", "reverted": "reverted"}
PROPOSAL_STATES = {
    "waiting": "waits for review",
    "applied": "has reached the branch",
    "reverted": "was applied, and then reverted",
    "dismissed": "was dismissed",
    "unneeded": "is no longer needed",
    "inapplicable": "no longer applies to the code",
}
STAGES = {
    "first": "Verified",
    "traced": "Re-ran with tracing",
    "re-run": "Re-ran",
    "alone": "Re-ran alone",
    "retry": "Retried",
    "patch": "Verified the patch",
    "proof": "Verified the patch again",
    "upgrade": "Verified the patch on a database that was migrated before",
    "control": "Re-ran without the patch",
    "last-green": "Tried the last green commit",
    "proposal": "Tried the patches that wait",
    "landing": "Verified what would land",
    "baseline": "Verified without the patches",
    "committed": "Verified the commits without uncommitted work",
    "landed": "Verified the user's tree",
}


class _HasVerdict(Protocol):
    @property
    def verdict(self) -> Verdict: ...


def routes(found: e.RouteCount) -> str:
    if not found.known:
        return "the total is unknown. `loopd draft` looks for them"
    known = f"{found.known} that `loopd draft` last found" + "; the total is unknown" * (not found.is_total)
    if found.reached is None:
        return f"no request was recorded, so it is unknown which are reached of the {known}"
    return f"the live invariants reach {found.reached} of the {known}"


def tally(findings: Iterable[_HasVerdict]) -> str:
    counts = Counter(finding.verdict for finding in findings)
    return ", ".join(f"{counts[each]} {each}" for each in get_args(Verdict) if counts[each]) or "no invariant ran"


def totals(record: Record) -> str:
    parts = [tally(record.end.findings)]
    if record.iterations:
        parts.append(count(record.iterations, "iteration"))
    statuses = Counter(patch.settled.status for patch in record.patches)
    parts += [f"{count(number, 'patch')} {status}" for status, number in statuses.items()]
    parts.append(f"{record.seconds:.1f} s")
    usage = record.usage
    if record.iterations:
        parts.append(count(usage["input_tokens"] + usage["output_tokens"], "token"))
    if usage["cost"] is not None:
        parts.append(f"cost {usage['cost']:.4f}")
    return "; ".join(parts)


def selection(chosen: Selection) -> str:
    """Give the arguments that narrow a run, as they would be typed."""
    flags = [
        part for flag, value in (("-k", chosen.keyword), ("--tier", chosen.tier)) if value for part in (flag, value)
    ]
    return shlex.join([*chosen.paths, *flags, *["--changed"] * (chosen.changed is not None)])


def spans(text: str) -> list[tuple[str, bool]]:
    """Split a message at what it quotes in backticks, and say of each part whether it is so quoted."""
    parts = re.split(r"(?<!`)`([^`\s](?:[^`\n]*[^`\s])?)`(?!`)", text)
    return [(part, bool(index % 2)) for index, part in enumerate(parts)]


def gist(message: str) -> str:
    """Give a failure in one line. Where that only introduces a log, add the log's last line, which has the cause."""
    first, log = message.strip().partition("\n")[0], quoted_log(message)
    return f"{one_line(first)} {one_line(log.rpartition(chr(10))[2])}" if log else one_line(first)


def quoted_log(message: str) -> str:
    """Give the output that an error quotes, between a first line that introduces it and the remedy."""
    first, _, rest = message.strip().partition("\n")
    return (rest.rpartition("\n")[0] or rest).strip("\n") if first.endswith(":") else ""


def earlier_proposal(seen: e.ProposalSeen) -> str:
    asked = ", so no provider is asked about what it answers" * (seen.state == "waiting" and bool(seen.invariants))
    return f"The proposal of run {seen.proposed_by} {PROPOSAL_STATES[seen.state]}{asked}."


def place(suspect: e.Place) -> str:
    return f"{suspect.file}:{suspect.start_line}-{suspect.end_line}"


def change_tally(changes: Sequence[e.ChangedReply]) -> str:
    """Count the changes, as in "2 changes, shown by 5 requests"."""
    if not changes:
        return "no reply changed"
    shown = sum(1 + change.similar for change in changes)
    return f"{count(len(changes), 'change')}, shown by {count(shown, 'request')}"


def similar(change: e.ChangedReply) -> str:
    return f" (and {count(change.similar, 'similar request')})" if change.similar else ""


def value(field: e.ChangedField, side: Literal["before", "after"]) -> str:
    """Show one side of a changed field as JSON, or say that the reply lacked it."""
    text = "absent" if field.absent == side else flat(json.dumps(getattr(field, side), ensure_ascii=False))
    return text if len(text) <= VALUE_CHARS else text[: VALUE_CHARS - 3] + "..."


def flat(text: str) -> str:
    """Keep text on one line, with its spaces as they are."""
    return printable(text).replace("\n", " ")


def request(change: e.ChangedReply) -> str:
    return f"{change.method} {change.path}" + f" ({change.operation})" * bool(change.operation)


def by_cause(changes: Sequence[e.ChangedReply]) -> Iterator[tuple[Sequence[e.FileLines], list[e.ChangedReply]]]:
    """Give each run of changes that have the same cause. It is empty where no changed line is known to have run."""
    return ((cause, list(own)) for cause, own in groupby(changes, lambda change: change.cause))


def line_runs(lines: Sequence[int]) -> list[tuple[int, int]]:
    """Give the first and the last line of each unbroken run."""
    runs = [[line for _, line in run] for _, run in groupby(enumerate(lines), lambda at: at[1] - at[0])]
    return [(run[0], run[-1]) for run in runs]


def line_ranges(place: e.FileLines) -> str:
    if not place.lines:
        return ""
    listed = ", ".join(f"{first}-{last}" if last > first else str(first) for first, last in line_runs(place.lines))
    return f", line{'s' * (len(place.lines) > 1)} {one_line(listed)}"


def places(cause: Sequence[e.FileLines], quote: Callable[[str], str]) -> str:
    listed = "; ".join(quote(each.file) + line_ranges(each) for each in cause[:MOST_CAUSES])
    return listed + f"; and {count(len(cause) - MOST_CAUSES, 'more file')}" * (len(cause) > MOST_CAUSES)
