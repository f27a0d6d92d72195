"""Searches small edits in the suspect code."""

from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath

from loopd.budget import Budget
from loopd.fixers.lab import Lab
from loopd.fixers.provider import Case
from loopd.fixers.search.candidates import Candidate
from loopd.fixers.search.dials import Turn
from loopd.fixers.search.pool import Entry, Pool
from loopd.fixers.trials import Memory, Outcome, OutOfTime, Trials, Winner, differs, headway
from loopd.patch.values import Proposal
from loopd.state.events import Emit

# Once a candidate mends only some of a group: at its own spot, and then anywhere.
TRIES_NEARBY = 3
TRIES_FOR_BETTER = 20


class Search:
    def __init__(self, lab: Lab, seconds: float, budget: Budget, emit: Emit, hold: str) -> None:
        self.lab = lab
        self.seconds = seconds
        self.budget = budget
        self.emit = emit
        self.hold = hold
        self.memory: Memory = {}

    def propose(self, case: Case) -> Proposal | None:
        trials = Trials("search", case, self.lab, self.seconds, self.budget, self.emit, self.memory)
        return trials.conclude(_Searching(trials).find, self.hold)


class _Searching:
    def __init__(self, trials: Trials) -> None:
        self.trials = trials
        self.pool = Pool(trials.case.bundle, trials.case.sources)

    def find(self) -> Winner | None:
        while entry := self.pool.take():
            if mended := self._try(entry):
                return self._winner(*self._improve(entry, mended))
        return None

    def _try(self, entry: Entry) -> frozenset[str]:
        candidate = entry.candidate
        outcome = self._judge(entry.file, candidate)
        self.pool.weigh(entry, *self._lesson(outcome))
        if isinstance(candidate, Turn):
            left = {name: result for name, result in self.trials.baseline.items() if name not in outcome.mended}
            turns = candidate.dial.steer(candidate.value, outcome, left)
            self.pool.add(replace(entry, candidate=turn) for turn in turns)
        return outcome.mended

    def _lesson(self, outcome: Outcome) -> tuple[float, float]:
        """How much more or less promising the line and the spot now look. Misses move the search on to other places."""
        before = self.trials.baseline
        pairs = [(result, before[name]) for name, result in outcome.results.items() if name in before]
        if any(now.verdict == "failed" and headway(now) > headway(was) for now, was in pairs):
            return 1.5, 1.2
        if outcome.harmful:
            return 1.1, 0.7
        if pairs and not any(differs(now, was) for now, was in pairs):
            return 0.8, 0.4
        if not pairs or all(headway(now) < headway(was) for now, was in pairs):
            return 0.7, 0.7  # the steps of the invariant that work rely on this line
        return 0.95, 0.8

    def _improve(self, best: Entry, mended: frozenset[str]) -> tuple[Entry, frozenset[str]]:
        with suppress(OutOfTime):
            for n in range(TRIES_FOR_BETTER):
                if mended == self.trials.failing:
                    break
                if not (entry := (self.pool.take(beside=best) if n < TRIES_NEARBY else None) or self.pool.take()):
                    break
                more = self._try(entry)
                apart = more and more.isdisjoint(mended) and entry.spot != best.spot
                if len(more) > len(mended):
                    best, mended = entry, more
                if apart:  # the failures have causes of their own
                    break
            if isinstance(turn := best.candidate, Turn):
                file = best.file
                settled = turn.dial.settle(turn.value, lambda other: self._judge(file, other).mended >= mended)
                best = replace(best, candidate=settled)
        return best, mended

    def _judge(self, file: str, candidate: Candidate) -> Outcome:
        return self.trials.judge({file: candidate.apply(self.pool.texts[file])})

    def _winner(self, entry: Entry, mended: frozenset[str]) -> Winner:
        reasoning = (
            f"Found by trying small edits in the suspect code; this one is at {entry.file}:{entry.line}. "
            f"{self.trials.account(mended)} The invariants are the only evidence that it is what was meant."
        )
        return Winner(
            {entry.file: entry.candidate.apply(self.pool.texts[entry.file])},
            f"{entry.candidate.action} in {PurePosixPath(entry.file).name}",
            reasoning,
        )
