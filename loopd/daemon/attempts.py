"""Remember what has been tried on the code as it is, so that a failure is paid for once."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, fields
from typing import Any

from loopd import hidden
from loopd.daemon.daily_budget import was_answered
from loopd.daemon.saves import Files, SaveTracker
from loopd.daemon.triggers import only_ours
from loopd.repo.git import GitFailed, Repo
from loopd.state import events as e
from loopd.state.fingerprint import common_digest, fingerprint
from loopd.state.record import Record

NOTE = "efforts"


@dataclass
class AttemptNote:
    """This is the stored note, so its fields keep their names."""

    head: str = ""
    files: Files = field(default_factory=dict)
    fixers: list[str] = field(default_factory=list)
    paid: list[str] = field(default_factory=list)  # digests, each as exact as its failure is steady
    shapes: list[str] = field(default_factory=list)
    setbacks: int = 0  # runs in a row that left a failure without a fair try


def current_note(
    stored: dict[str, Any], head: str | None, fixers: list[str], repo: Repo, saves: SaveTracker
) -> AttemptNote:
    """Give the stored note if the code and the fixers are still those that it is about, or else an empty one."""
    note = AttemptNote(**{each.name: stored[each.name] for each in fields(AttemptNote) if each.name in stored})
    if note.head and head and note.fixers == fixers:
        with suppress(GitFailed):  # that commit is gone
            if repo.same_code(note.head, head) and not saves.was_edited_since(note.files):
                return note
    return AttemptNote(fixers=fixers)


def head_after(repo: Repo, verified: Record, mended: Record) -> str:
    """Give the commit that the attempts were made on, moved past the run's own commits but no one else's."""
    began, now = mended.start.head or verified.start.head or "", repo.head() or ""
    return now if only_ours(repo, began, now, landed_commits(mended)) else began


class PastAttempts:
    """Past attempts divide a run's failures into those that were given up and those that still deserve a try."""

    def __init__(self, note: AttemptNote, fix_timeouts: bool) -> None:
        self.note, self.fix_timeouts = note, fix_timeouts

    def given_up(self, record: Record) -> set[str]:
        paid = set(self.note.paid)
        return {failure.id for failure in self._failures(record) if paid.intersection(fingerprint(failure))}

    def untried(self, record: Record) -> set[str]:
        if any(note.topic == "obstacle" for note in record.all(e.Noted)):
            return set()
        return {failure.id for failure in self._failures(record)} - self.given_up(record) - record.awaiting_review

    def give_up_intermittent(self, record: Record) -> bool:
        """Give up on what gave both results, however it fails next on this code. Tell whether any of that is new."""
        new = {fingerprint(each).invariant for each in record.end.findings if each.intermittent} - set(self.note.paid)
        self.note.paid += sorted(new)
        return bool(new)

    def learn(self, verified: Record, mended: Record, out_of_daily_budget: bool) -> None:
        """Give up on each failure that is left after a fair try."""
        note, tried = self.note, set(_fairly_tried(mended))
        self.give_up_intermittent(mended)
        if any(noted.topic == "budget" for noted in mended.all(e.Noted)):
            # The run's own budget is a cap like that on iterations. The day's is only a pause.
            tried = set() if out_of_daily_budget else {failure.id for failure in self._failures(mended)}
        # After a landing, the earlier sightings are of other code.
        earlier = [] if patched_files(mended) else [verified.failures, mended.failures]
        for failure in self._failures(mended):
            if failure.id in tried and failure.id not in self.given_up(mended):
                shape = fingerprint(failure).shape
                alike = [each for run in earlier for each in run.get(failure.id, ()) if each.verdict == failure.verdict]
                # Paid for twice with only its values changed: they drift, as a count of minutes does.
                note.paid.append(shape if shape in note.shapes else common_digest([failure, *alike]))
                note.shapes.append(shape)
        note.setbacks = note.setbacks + 1 if self.untried(mended) and not out_of_daily_budget else 0

    def _failures(self, record: Record) -> list[e.Finding]:
        return fixable(record, self.fix_timeouts)


def fixable(record: Record, fix_timeouts: bool) -> list[e.Finding]:
    verdicts = ("failed", "timeout") if fix_timeouts else ("failed",)
    return [each for each in hidden.visible(record.end.findings) if each.verdict in verdicts and each.blocking]


def landed_commits(record: Record) -> set[str]:
    return {commit for patch in record.patches if patch.settled.status == "landed" and (commit := patch.settled.commit)}


def patched_files(record: Record) -> set[str]:
    kept = (patch for patch in record.patches if patch.settled.status in ("landed", "applied"))
    return {file for patch in kept for file in patch.tried.files}


def _fairly_tried(record: Record) -> Iterator[str]:
    """Name the invariants that went to the fixers, unless their last bundle met nothing but models that were down."""
    latest: dict[str, list[e.ProviderTried]] = {}
    calls: list[e.ProviderTried] = []
    for event in record.events:
        if isinstance(event, e.BundleBuilt):
            calls = []
            latest |= {failure.id: calls for failure in event.failures}
        elif isinstance(event, e.ProviderTried):
            calls.append(event)
    for invariant, made in latest.items():
        down = any(call.result == "error" and call.provider != "builtin" for call in made)
        if not down or any(was_answered(call) or call.result == "patch" for call in made):
            yield invariant
