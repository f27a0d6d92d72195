"""Run candidate edits in the scratch worktree, within a time limit, and turn the winner into a proposal."""

import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from loopd.budget import Budget
from loopd.fixers.provider import Case
from loopd.patch.editing import edits_for
from loopd.patch.values import AnyEdit, Patch, Proposal, Refused
from loopd.results import START, Result, Results
from loopd.state.events import Emit, Progress, ProviderTried
from loopd.text import count

PROGRESS_SECONDS = 3
SLACK_SECONDS = 3
SLACK_FACTOR = 4

# Addresses, ports, ids and times differ from one run to the next.
VOLATILE = re.compile(
    r"0x[0-9a-f]{6,}|(?<=[\w\]]):\d{4,5}\b|\b[0-9a-f]{8}-[0-9a-f-]{27}\b|\b\d\d:\d\d:\d\d(?:\.\d+)?", re.IGNORECASE
)


class TrialRunner(Protocol):
    """Tries candidates against the service, and reads the history that undo needs."""

    def trial(self, contents: Mapping[str, bytes], only: frozenset[str] | None, seconds: float) -> Results:
        """Run invariants on a fresh service with these files in place, then put the files back.

        Hidden invariants are left out. Empty if the service does not start or the trial takes over `seconds`.
        """

    def passing(self) -> frozenset[str]:
        """Give the visible invariants that pass now, and so must still pass."""

    def usual_seconds(self, good: str) -> float:
        """Estimate how long the whole suite takes, from bisect's pass at this commit."""

    def file_at(self, commit: str, file: str) -> bytes | None: ...

    def changed_files(self, old: str, new: str) -> list[str]: ...


class OutOfTime(Exception):
    """The time allowed for one call to `propose` is over."""


class NotReproduced(Exception):
    """The failure does not show in the scratch worktree, so a trial would prove nothing."""


@dataclass(frozen=True)
class TrialResult:
    results: Mapping[str, Result] = field(default_factory=dict)  # of the failures; empty if nothing ran
    mended: frozenset[str] = frozenset()  # empty unless all that passed still pass
    harmful: bool = False  # a failure passed by itself, but the whole suite broke or still showed it


@dataclass(frozen=True)
class Winner:
    texts: Mapping[str, str]
    message: str
    reasoning: str


# What a candidate did to a failure that it did not mend, and whether it was harmful.
TrialCache = dict[tuple[tuple[AnyEdit, ...], object], tuple[Result | None, bool]]


def stable_message(result: Result) -> str:
    return VOLATILE.sub("", result.message)


def progress_of(result: Result) -> tuple[int, int]:
    """Measure how far the invariant got."""
    return result.exchange_count, result.frames[0].line if result.frames else 0


def differs(one: Result, other: Result) -> bool:
    return (one.verdict, progress_of(one), stable_message(one)) != (
        other.verdict,
        progress_of(other),
        stable_message(other),
    )


@dataclass
class BuiltinFixer:
    """The base of undo and search. It lasts for one run, and remembers its trials from call to call."""

    runner: TrialRunner
    seconds: float
    budget: Budget
    emit: Emit
    cache: TrialCache = field(default_factory=dict, init=False)

    def start_trials(self, strategy: str, case: Case) -> "Trials":
        return Trials(strategy, case, self.runner, min(self.seconds, self.budget.seconds_left()), self.emit, self.cache)


class Trials:
    """The trials of one call to `propose`."""

    def __init__(
        self, strategy: str, case: Case, runner: TrialRunner, seconds: float, emit: Emit, cache: TrialCache
    ) -> None:
        self.strategy = strategy
        self.case = case
        self.runner = runner
        self.emit = emit
        self.cache = cache
        self.started = self.reported = time.monotonic()
        self.seconds = seconds
        self.keys = {
            failure.id: (failure.id, progress_of(failure), stable_message(failure)) for failure in case.bundle.failures
        }
        self.failing = frozenset(self.keys)
        self.count = 0
        self.outcomes: dict[tuple[AnyEdit, ...], TrialResult] = {}
        self.baseline: dict[str, Result] = {}  # the failures as a trial sees them, with nothing changed
        self.first_stage: frozenset[str] | None = self.failing
        self.is_calibrated = False
        self.expects_a_winner = False  # then the next candidate goes straight to the whole suite
        self.limits: dict[frozenset[str] | None, float] = {}  # in seconds, by the invariants that run

    def rely_on_bisect(self, good: str) -> None:
        """Skip the run of the unchanged code: bisect has shown the failure, and has timed the suite at `good`."""
        self.is_calibrated = self.expects_a_winner = True
        seconds = SLACK_SECONDS + SLACK_FACTOR * self.runner.usual_seconds(good)
        self.limits = {None: seconds, self.failing: seconds}

    def conclude(self, find: Callable[[], Winner | None], hold: str) -> Proposal | None:
        self.emit(Progress(text=f"builtin {self.strategy}: trying candidates"))
        proposal = None
        try:
            winner = find()
            reason = "one passed" if winner else "none passed"
            if winner:
                patch = Patch(self._edits(winner.texts), winner.message, winner.reasoning)
                proposal = Proposal(patch, self.case.check(patch), "builtin", self.strategy, hold)
        except OutOfTime:
            reason = f"none passed within {self.seconds:.0f} s (fixer.builtin_seconds)"
        except NotReproduced:
            reason = "the unchanged code did not fail in the scratch worktree as it did before"
        except Refused as refusal:
            reason = f"the one that passed was refused: {refusal.reason}"
        self.emit(
            ProviderTried(
                provider="builtin",
                result="patch" if proposal else "nothing",
                reason=f"{self.strategy} tried {count(self.count, 'candidate')}; {reason}",
                seconds=time.monotonic() - self.started,
            )
        )
        return proposal

    def judge(self, texts: Mapping[str, str]) -> TrialResult:
        """Find out what these files, whole and with LF endings, do to the failures."""
        self._seconds_left()
        edits = self._edits(texts)
        if edits not in self.outcomes:
            self.outcomes[edits] = self._judge(edits)
        return self.outcomes[edits]

    def admits(self, texts: Mapping[str, str]) -> bool:
        """Tell whether the gate would let these files be tried."""
        self._seconds_left()
        return bool(self._screened(self._edits(texts)))

    def _screened(self, edits: tuple[AnyEdit, ...]) -> Mapping[str, bytes]:
        try:
            return self.case.screen(Patch(edits, "Try a candidate", "A trial.")) if edits else {}
        except Refused:
            return {}

    def _judge(self, edits: tuple[AnyEdit, ...]) -> TrialResult:
        if not (contents := self._screened(edits)):
            return TrialResult()
        if all((edits, key) in self.cache for key in self.keys.values()):
            known = [self.cache[edits, key] for key in self.keys.values()]
            self.baseline = self.baseline or {failure.id: failure for failure in self.case.bundle.failures}
            return TrialResult({r.id: r for r, _ in known if r}, harmful=any(harmful for _, harmful in known))
        if not self.is_calibrated:
            self._calibrate()
        self.count += 1
        if time.monotonic() - self.reported > PROGRESS_SECONDS:
            self.reported = time.monotonic()
            self.emit(Progress(text=f"builtin {self.strategy}: candidate {self.count}, in {edits[0].file}"))
        outcome = self._verify(contents)
        for name, key in self.keys.items():
            if name not in outcome.mended:
                self.cache[edits, key] = outcome.results.get(name), outcome.harmful
        return outcome

    def _verify(self, contents: Mapping[str, bytes]) -> TrialResult:
        only = None if self.expects_a_winner else self.first_stage
        self.expects_a_winner = False
        first = self._run(contents, only)
        results = {result.id: result for result in first if result.id in self.failing}
        if not _passed(first) & self.failing:
            return TrialResult(results)
        passed = _passed(first if only is None else self._run(contents, None))
        if passed & self.failing and passed >= self.runner.passing():
            return TrialResult(results, passed & self.failing)
        return TrialResult(results, harmful=True)

    def _calibrate(self) -> None:
        """Run the unchanged code, to learn how it fails on a fresh service and how long a trial takes."""
        results = self._run({}, self.failing)
        if _passed(results) & self.failing:  # it fails only after other invariants have run
            self.first_stage = None
            results = self._run({}, None)
        self.failing -= _passed(results)
        self.baseline = {result.id: result for result in results if result.id in self.failing}
        if not self.baseline:
            raise NotReproduced
        self.is_calibrated = True

    def _run(self, contents: Mapping[str, bytes], only: frozenset[str] | None) -> Results:
        left = self._seconds_left()
        started = time.monotonic()
        # Until a whole run has been timed, allow each invariant as long as the failing ones.
        guess = max(self.limits.values(), default=left) * (1 + len(self.runner.passing()))
        results = self.runner.trial(contents, only, min(left, self.limits.get(only, guess)))
        # A start that fails at once says nothing of how long a good one takes.
        if results and not any(result.id == START and result.verdict == "failed" for result in results):
            # An invariant that no longer fails at its first input runs for longer.
            rest = sum(result.ended - result.started for result in results if result.verdict == "failed")
            self.limits.setdefault(only, SLACK_SECONDS + SLACK_FACTOR * (time.monotonic() - started + 2 * rest))
        else:
            self._seconds_left()  # a trial that the deadline cut short says nothing about its candidate
        return results

    def _seconds_left(self) -> float:
        left = self.started + self.seconds - time.monotonic()
        if left <= 0:
            raise OutOfTime
        return left

    def _edits(self, texts: Mapping[str, str]) -> tuple[AnyEdit, ...]:
        sources = self.case.sources
        return edits_for({file: sources.text(file) or "" for file in sources.files.intersection(texts)}, texts)

    def evidence(self, mended: frozenset[str]) -> str:
        """Say what the trial showed, for a winner's reasoning."""
        names = ", ".join(sorted(mended)[:5]) + " and more" * (len(mended) > 5)
        return f"In a trial it made {names} pass, and broke nothing else that ran."


def _passed(results: Results) -> frozenset[str]:
    return frozenset(result.id for result in results if result.verdict == "passed")
