"""Run the built-in fixer's trials, each on a fresh service in the scratch worktree."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from loopd import hidden
from loopd.budget import Budget
from loopd.errors import OverBudget, SuiteBroken, WillNotStart
from loopd.repo.git import Repo
from loopd.results import Result, Results
from loopd.steps.code_view import CodeView
from loopd.steps.focus import Focus
from loopd.steps.runner import Runner
from loopd.targets.target import Code


@dataclass
class ScratchTrialRunner:
    repo: Repo
    runner: Runner
    budget: Budget
    view: Callable[[], CodeView]  # of the code that is being mended now
    bisect_seconds: Mapping[str, float]  # by commit
    focus: Focus

    def trial(self, contents: Mapping[str, bytes], only: frozenset[str] | None, seconds: float) -> Results:
        view = self.view()
        visible = self._visible()
        if only is None and len(visible) < len(view.verdicts.results):
            only = frozenset(result.id for result in visible)
        try:
            with view.restoring(contents):
                verdicts = self.runner.run(Code(view.commit, contents), only, seconds)
        except (WillNotStart, SuiteBroken, OverBudget):
            self.budget.seconds_left()  # the trial's own time running out is no reason to end the run
            return ()
        mended = (each.id for each in visible if each.unloaded and each.id in verdicts.loaded)
        return (*verdicts.results, *(Result(each, "passed") for each in mended))

    def passing(self) -> frozenset[str]:
        return frozenset(result.id for result in self._visible() if result.verdict == "passed")

    def usual_seconds(self, good: str) -> float:
        # An invariant may have become slow, or begun to hang, since that commit.
        return self.bisect_seconds[good] + sum(result.ended - result.started for result in self._visible())

    def file_at(self, commit: str, file: str) -> bytes | None:
        return self.repo.blob(commit, file)

    def changed_files(self, old: str, new: str) -> list[str]:
        return self.repo.changed_files(old, new)

    def _visible(self) -> Results:
        """List what a whole trial runs. Of a big suite that is a few, since the winner gets a whole pass later."""
        verdicts = self.view().verdicts
        failing = verdicts.failing(self.runner.config)
        if self.focus.suffices:
            return hidden.visible(
                each for each in verdicts.results if each.id in failing or each.id in self.focus.sample
            )
        return hidden.visible(verdicts.results)
