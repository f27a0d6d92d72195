"""Verdicts that can be trusted: infrastructure is retried, and a failure must happen twice."""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace

from loopd.budget import Budget
from loopd.config.load import Settings
from loopd.errors import OverBudget, SuiteBroken, WillNotStart
from loopd.results import BEFORE, Result
from loopd.state.events import Progress, Verified
from loopd.state.store import Journal
from loopd.steps.runner import Runner
from loopd.steps.verdicts import Verdicts, finding, merged
from loopd.suites import triage
from loopd.targets.shell import Shell
from loopd.targets.target import Code
from loopd.text import one_line

PAUSES_SECONDS = (2, 5)
MAX_RETRY_AFTER_SECONDS = 60
REMEDY = (
    "The worktree lacks ignored files and provider keys: "
    "bring in what the service needs with target.link, copy, setup or pass_env."
)


@dataclass
class Verifier:
    runner: Runner
    shell: Shell
    settings: Settings
    budget: Budget
    journal: Journal
    base: Callable[[], str]  # the snapshot, taken when first wanted
    in_worktree: bool  # whether a re-run happens in the scratch worktree

    def __post_init__(self) -> None:
        self.config = self.settings.config

    def first(self, on_red: Callable[[], None]) -> Verdicts:
        """Judge what the user has. `on_red` is called before a failure is confirmed."""
        first = self.run(Code(), "first")
        if not first.failing(self.config.suite):
            return first
        on_red()
        first = replace(first, commit=self.base())
        if not self.config.suite.rerun:
            return first
        try:
            return replace(self._confirm(first), commit=first.commit)
        except (WillNotStart, SuiteBroken) as error:
            if not self.in_worktree:
                raise
            return replace(first, obstacle=f"It runs in your tree, but not in the scratch worktree. {REMEDY}\n{error}")
        except OverBudget as spent:
            return replace(first, obstacle=f"The failures were not re-run: {spent}.")

    def patched(self, commit: str, before: Verdicts, stage: str) -> Verdicts:
        """Run the whole suite on patched code, and twice where luck could decide the patch's fate."""
        code = Code(commit)
        after = self.run(code, stage)
        gained = after.passing - before.passing
        lost = before.passing & after.having("failed")
        if self.config.suite.rerun and gained and (lost or gained & before.unsteady):
            second = self.run(code, "re-run")
            lucky = [second.by_id[each] for each in gained & second.by_id.keys() - second.passing]
            flaky = [self._alone(code, after.by_id[each]) for each in sorted(lost & second.passing)]
            after = replace(after, results=merged(after.results, [*lucky, *flaky]))
        return replace(after, unsteady=before.unsteady)

    def run(self, code: Code, stage: str, only: frozenset[str] | None = None, todays_suite: bool = False) -> Verdicts:
        """One pass, with those that met an infrastructure failure tried twice more."""
        verdicts = self._pass(code, stage, only, todays_suite)
        with suppress(OverBudget, SuiteBroken):  # then the verdicts stay as they are
            for pause in PAUSES_SECONDS:
                broken = verdicts.having("infra")
                asked = triage.retry_after(tuple(verdicts.by_id[each] for each in broken))
                if not broken or (asked or 0) > MAX_RETRY_AFTER_SECONDS:
                    break
                self._recover(pause if asked is None else asked)
                if BEFORE in broken:
                    verdicts = self._pass(code, "retry", only, todays_suite)
                else:
                    again = self._pass(replace(code, traced=False), "retry", broken, todays_suite)
                    verdicts = replace(verdicts, results=merged(verdicts.results, again.results))
        return verdicts

    def _confirm(self, first: Verdicts) -> Verdicts:
        there = Code(first.commit if self.in_worktree else None)
        traced = None
        if self.config.target.start and self.config.loop.trace:
            with suppress(WillNotStart):
                traced = self.run(replace(there, traced=True), "traced")
        # A tracer must never change a verdict, so a traced run counts only when it agrees.
        second = traced if traced and not traced.differences(first) else self.run(there, "re-run")
        second = replace(second, coverage=traced.coverage if traced else None)
        if not (differing := first.differences(second)):
            return second

        runs = [first, second]
        if self.in_worktree and not self.config.target.deploy:
            runs.append(self.run(Code(), "re-run"))
            if steady := differing - first.differences(runs[-1]):
                runs.append(self.run(there, "re-run"))
                if steady := steady - second.differences(runs[-1]):
                    return replace(first, coverage=second.coverage, obstacle=_disagreement(steady, first, second))
        settled = [self._weigh(each, runs, there) for each in sorted(differing)]
        unsteady = frozenset(r.id for r in settled if r.verdict == "failed" and any(r.id in v.passing for v in runs))
        return replace(second, results=merged(second.results, settled), unsteady=unsteady)

    def _weigh(self, invariant: str, runs: list[Verdicts], code: Code) -> Result:
        """One verdict from several whole runs that disagree."""
        seen = [run.by_id[invariant] for run in runs if invariant in run.by_id]
        failures = [result for result in seen if result.verdict == "failed"]
        if len(failures) > 1:
            return failures[-1]
        if not any(result.verdict == "passed" for result in seen):
            return next((result for result in reversed(seen) if result.verdict != "failed"), seen[0])
        return self._alone(code, failures[0]) if failures else seen[0]

    def _alone(self, code: Code, failure: Result) -> Result:
        """For one that failed once, and passed in another whole run."""
        with suppress(SuiteBroken):  # it cannot be run alone
            if failure.id in self._pass(code, "alone", frozenset({failure.id}), False).passing:
                return replace(failure, verdict="flaky")
        return failure

    def _pass(self, code: Code, stage: str, only: frozenset[str] | None, todays_suite: bool) -> Verdicts:
        self.budget.spend_suite_run()
        self.journal.emit(Progress(text="Running the invariants"))
        began = time.monotonic()
        verdicts = self.runner.run(code, only, todays_suite=todays_suite)
        findings = tuple(finding(result, exchanges=True) for result in verdicts.results)
        seconds = round(time.monotonic() - began, 3)
        self.journal.emit(Verified(stage=stage, commit=code.commit, seconds=seconds, findings=findings))
        return verdicts

    def _recover(self, pause_seconds: float) -> None:
        shell = self.shell
        if command := self.config.commands.recover:
            done = shell.run(command, shell.environment(self.settings.root, self.config.target.url))
            self.journal.note(
                "recover", "Ran commands.recover." if done.ok else shell.failure("commands.recover", done)
            )
        self.journal.emit(Progress(text=f"Infrastructure failed; trying again in {pause_seconds:g} s"))
        time.sleep(max(0, min(pause_seconds, self.budget.seconds_left())))


def _disagreement(invariants: Iterable[str], here: Verdicts, there: Verdicts) -> str:
    lines = [
        f"{each}: {here.verdict(each)} in your tree, {there.verdict(each)} in the worktree"
        + (f" ({one_line(found.message, 2000)})" if (found := there.by_id.get(each)) and found.message else "")
        for each in sorted(invariants)[:10]
    ]
    return "\n".join(
        [f"Your tree and the scratch worktree keep disagreeing, so no patch can be proven. {REMEDY}", *lines]
    )
