"""Try the candidates in turn, and learn from each trial where to look next."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath

from loopd.fixers.provider import Case
from loopd.fixers.search.queue import CandidateQueue, QueuedCandidate
from loopd.fixers.trials import BuiltinFixer, OutOfTime, TrialResult, Trials, Winner, differs, progress_of
from loopd.patch.values import Proposal

# Once a candidate mends only some of a group: at its own spot, and then anywhere.
TRIES_NEARBY = 3
TRIES_FOR_BETTER = 20


@dataclass
class Search(BuiltinFixer):
    hold: str  # why what it finds is only proposed

    def propose(self, case: Case) -> Proposal | None:
        trials = self.start_trials("search", case)
        return trials.conclude(_SearchRun(trials, CandidateQueue(case.bundle, case.sources)).find, self.hold)


class _SearchRun:
    def __init__(self, trials: Trials, queue: CandidateQueue) -> None:
        self.trials = trials
        self.queue = queue

    def find(self) -> Winner | None:
        while entry := self.queue.take():
            if mended := self._try(entry):
                return self._winner(*self._improve(entry, mended))
        return None

    def _try(self, entry: QueuedCandidate) -> frozenset[str]:
        outcome = self.trials.judge(self._texts(entry))
        self.queue.weigh(entry, *self._weights_after(outcome))
        return outcome.mended

    def _weights_after(self, outcome: TrialResult) -> tuple[float, float]:
        """Tell how much more or less promising the line and the spot now look. Misses move the search elsewhere."""
        before = self.trials.baseline
        pairs = [(result, before[name]) for name, result in outcome.results.items() if name in before]
        if any(now.verdict == "failed" and progress_of(now) > progress_of(was) for now, was in pairs):
            return 1.5, 1.2
        if outcome.harmful:
            return 1.1, 0.7
        if pairs and not any(differs(now, was) for now, was in pairs):
            return 0.8, 0.4
        if not pairs or all(progress_of(now) < progress_of(was) for now, was in pairs):
            return 0.7, 0.7  # the steps of the invariant that work rely on this line
        return 0.95, 0.8

    def _improve(self, best: QueuedCandidate, mended: frozenset[str]) -> tuple[QueuedCandidate, frozenset[str]]:
        """Look a little further for a candidate that mends more of the group."""
        with suppress(OutOfTime):
            for n in range(TRIES_FOR_BETTER):
                if mended == self.trials.failing:
                    break
                if not (entry := (self.queue.take(beside=best) if n < TRIES_NEARBY else None) or self.queue.take()):
                    break
                more = self._try(entry)
                apart = more and more.isdisjoint(mended) and entry.spot != best.spot
                if len(more) > len(mended):
                    best, mended = entry, more
                if apart:  # the failures have causes of their own
                    break
        return best, mended

    def _texts(self, entry: QueuedCandidate) -> dict[str, str]:
        return {entry.file: entry.candidate.apply(self.queue.texts[entry.file])}

    def _winner(self, entry: QueuedCandidate, mended: frozenset[str]) -> Winner:
        reasoning = (
            f"Found by trying small edits in the suspect code; this one is at {entry.file}:{entry.line}. "
            f"{self.trials.evidence(mended)} The invariants are the only evidence that it is what was meant."
        )
        return Winner(
            self._texts(entry),
            f"{entry.candidate.action} in {PurePosixPath(entry.file).name}",
            reasoning,
        )
