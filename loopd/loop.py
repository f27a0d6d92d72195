"""The loop: from failing invariants to landed patches."""

from dataclasses import dataclass

from loopd.errors import OverBudget
from loopd.fixers.provider import Provider
from loopd.steps.acceptance import Acceptance
from loopd.steps.attempts import Attempts
from loopd.steps.diagnosis import Diagnoser
from loopd.steps.landing import Lander
from loopd.steps.verdicts import Verdicts


@dataclass
class Loop:
    diagnoser: Diagnoser
    fixer: Provider
    attempts: Attempts
    acceptance: Acceptance
    lander: Lander
    max_iterations: int

    def mend(self, first: Verdicts) -> Verdicts:
        """Mend what can be mended, and give the verdicts on the user's tree as the run leaves it."""
        best = self._iterate(first)
        # A patch that only moved a failure on is worth nothing unless that invariant ended green.
        self.attempts.drop_unfinished(best)
        self.attempts.fall_back(best)
        return self.lander.settle(self.attempts.kept, first, best)

    def _iterate(self, verdicts: Verdicts) -> Verdicts:
        hopeless: set[str] = set()
        try:
            for iteration in range(1, self.max_iterations + 1):
                served: set[str] = set()
                while group := self.diagnoser.next_group(verdicts, skip=served | hopeless):
                    served |= group.ids
                    case = self.diagnoser.case(group, iteration, self.attempts.earlier(group))
                    proposal = self.fixer.propose(case)
                    if proposal is None:
                        hopeless |= group.ids
                        continue

                    attempt = self.attempts.apply(proposal, group, iteration)
                    decision = self.acceptance.decide(attempt, verdicts)
                    if not decision.keep:
                        self.attempts.revert(attempt, decision)
                        continue
                    if decision.ask_again and iteration < self.max_iterations:
                        self.attempts.set_aside(attempt, decision)
                        continue
                    self.attempts.keep(attempt, decision)
                    if decision.after is None:  # it could not be put on the URL, so there is nothing to build on
                        return verdicts
                    verdicts = decision.after
        except OverBudget as spent:
            self.attempts.stop(spent)  # what is already proven still lands
        return verdicts
