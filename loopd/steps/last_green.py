"""Run the last green commit to learn whether the code caused a failed start or an apparent outage."""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, replace

from loopd.config.schema import Config
from loopd.errors import OverBudget, SuiteBroken, WillNotStart
from loopd.repo.git import Repo
from loopd.repo.history import changed_submodules
from loopd.repo.workspace import Workspace
from loopd.results import BEFORE, START
from loopd.state.store import Journal
from loopd.steps.observations import Observation
from loopd.steps.runner import Runner, failed_start
from loopd.steps.verdicts import Verdicts
from loopd.targets.abilities import pass_abilities
from loopd.targets.target import Code

MakePass = Callable[[Code, str, frozenset[str] | None, bool], Verdicts]
IN_A_SUBMODULE = "Only a submodule has changed since {}, the last green commit, and loopd patches none."


@dataclass
class LastGreenCheck:
    config: Config
    repo: Repo
    workspace: Workspace
    runner: Runner
    journal: Journal
    last_green: Callable[[str], str | None]

    def broken_start(self, error: WillNotStart, make_pass: MakePass) -> Verdicts | None:
        """Give verdicts in which the start is a failing invariant, if the code broke it."""
        if not (good := self._good(START)):
            return None
        base, results = self.workspace.base.commit, (failed_start(error),)
        first = Verdicts(results, base, observations=(Observation(results),))
        if self._only_a_submodule_changed(good):
            return replace(first, obstacle=IN_A_SUBMODULE.format(good[:12]))
        if self.repo.same_code(good, base):
            return None

        def start(commit: str, stage: str) -> Verdicts:
            return make_pass(Code(commit), stage, frozenset({START}), False)

        self.runner.judges_start = True
        with suppress(OverBudget):
            if self._works(lambda: START in start(good, "last-green").passing):
                again = start(base, "re-run")
                if START not in again.passing:
                    self.journal.note("start", f"The service starts at {good[:12]}, so a change since then broke it.")
                    return first.including(again)
        self.runner.judges_start = False
        return None

    def is_the_code(self, invariants: Collection[str], make_pass: MakePass) -> bool:
        """Tell whether these infrastructure failures come from the code. If so, later passes call them failures."""
        good = next(filter(None, map(self._good, sorted(invariants))), None)
        if not good or BEFORE in invariants:
            return False

        def holds() -> bool:
            with suppress(WillNotStart, SuiteBroken, OverBudget):
                then = make_pass(Code(good), "last-green", None, True)
                # Invariants that were added since may fail there, but nothing may look like an outage.
                known = {each for each in invariants if self.last_green(each)}
                return known <= then.passing | then.loaded and not then.having("infra")
            return False

        if self._only_a_submodule_changed(good):
            self.journal.note("infra", IN_A_SUBMODULE.format(good[:12]))
        elif not self.repo.same_code(good, self.workspace.base.commit) and self._works(holds):
            self.journal.note("infra", f"It looks like infrastructure, but {good[:12]} passes now, so it is the code.")
        else:
            return False
        self.runner.blames_code = True
        return True

    def try_the_sandbox(self, commit: str) -> None:
        """Start unpatched code in the worktree with no suite, to learn whether it can live in the sandbox."""

        def starts() -> bool:
            with suppress(WillNotStart):
                self.runner.start(Code(commit), float("inf"))
                return True
            return False

        self._works(starts)

    def _works(self, holds: Callable[[], bool]) -> bool:
        return self.runner.shell.sandbox.works(holds)

    def _good(self, invariant: str) -> str | None:
        remembered = self.last_green(invariant) if pass_abilities(self.config).starts_each_pass else None
        return self.repo.resolve(remembered) if remembered else None

    def _only_a_submodule_changed(self, good: str) -> bool:
        """Tell whether running an old commit would show nothing, since the worktree shares the user's submodules."""
        submodules = changed_submodules(self.repo, good)
        others = set(self.repo.changed_code(good, self.workspace.base.commit)) - submodules
        return bool(submodules) and not others
