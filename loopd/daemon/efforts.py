"""What has been tried on the code as it is, so that a failure is paid for once."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from itertools import takewhile

from loopd.daemon.allowance import was_answered
from loopd.daemon.configuration import Configuration
from loopd.daemon.likeness import common, likeness
from loopd.daemon.tree import Files, Tree
from loopd.daemon.triggers import only_ours
from loopd.repo.git import GitFailed
from loopd.state import events as e
from loopd.state.record import Record


@dataclass
class _Note:
    head: str = ""
    files: Files = field(default_factory=dict)
    fixers: list[str] = field(default_factory=list)
    paid: list[str] = field(default_factory=list)  # digests, each as exact as its failure is steady
    shapes: list[str] = field(default_factory=list)
    setbacks: int = 0  # runs in a row that left a failure without a fair try


class Efforts:
    """As of the run that has just verified."""

    def __init__(self, configuration: Configuration, tree: Tree, verified: Record) -> None:
        self.configuration, self.tree, self.verified = configuration, tree, verified
        self.repo = configuration.repo
        stored = configuration.recall("efforts")
        note = _Note(**{name: stored[name] for name in asdict(_Note()) if name in stored})
        self._note = note if self._failures(verified) and self._still_applies(note) else _Note()

    @property
    def setbacks(self) -> int:
        return self._note.setbacks

    def given_up(self, record: Record) -> set[str]:
        paid = set(self._note.paid)
        return {failure.id for failure in self._failures(record) if paid.intersection(likeness(failure))}

    def untried(self, record: Record) -> set[str]:
        if any(note.topic == "obstacle" for note in record.all(e.Noted)):
            return set()
        return {failure.id for failure in self._failures(record)} - self.given_up(record)

    def learn(self, mended: Record, out_of_allowance: bool) -> None:
        note, tried = self._note, set(_fairly_tried(mended))
        if any(noted.topic == "budget" for noted in mended.all(e.Noted)):
            # The run's own budget is a cap like that on iterations. The day's is only a pause.
            tried = set() if out_of_allowance else {failure.id for failure in self._failures(mended)}
        # After a landing, the earlier sightings are of other code.
        earlier = [] if patched_files(mended) else [*_sightings(self.verified), *_sightings(mended)]
        for failure in self._failures(mended):
            if failure.id in tried and failure.id not in self.given_up(mended):
                shape = likeness(failure).shape
                alike = [each for each in earlier if (each.id, each.verdict) == (failure.id, failure.verdict)]
                # Paid for twice with only its values changed: they drift, as a count of minutes does.
                note.paid.append(shape if shape in note.shapes else common([failure, *alike]))
                note.shapes.append(shape)
        note.setbacks = note.setbacks + 1 if self.untried(mended) and not out_of_allowance else 0

        began, now = mended.start.head or self.verified.start.head or "", self.repo.head() or ""
        note.head = now if only_ours(self.repo, began, now, landed_commits(mended)) else began
        note.files, note.fixers = self.tree.verified, self.configuration.fixers
        self.configuration.remember("efforts", asdict(note))

    def _still_applies(self, note: _Note) -> bool:
        head = self.verified.start.head
        if not note.head or not head or note.fixers != self.configuration.fixers:
            return False
        try:
            return self.repo.same_code(note.head, head) and not self.tree.was_edited_since(note.files)
        except GitFailed:  # that commit is gone
            return False

    def _failures(self, record: Record) -> list[e.Finding]:
        verdicts = ("failed", "timeout") if self.configuration.settings.config.suite.fix_timeouts else ("failed",)
        return [each for each in record.end.findings if each.verdict in verdicts and each.blocking and not each.hidden]


def landed_commits(record: Record) -> set[str]:
    return {commit for patch in record.patches if patch.settled.status == "landed" and (commit := patch.settled.commit)}


def patched_files(record: Record) -> set[str]:
    kept = (patch for patch in record.patches if patch.settled.status in ("landed", "applied"))
    return {file for patch in kept for file in patch.tried.files}


def _sightings(record: Record) -> Iterator[e.Finding]:
    for event in takewhile(lambda each: not isinstance(each, e.BundleBuilt), record.events):
        if isinstance(event, e.Verified):
            yield from event.findings


def _fairly_tried(record: Record) -> Iterator[str]:
    """Those that went to the fixers, unless their last bundle met nothing but models that were down."""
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
