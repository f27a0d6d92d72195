"""The loop: from failing invariants to landed patches."""

from dataclasses import dataclass

from loopd.errors import OverBudget
from loopd.fixers.provider import Provider
from loopd.steps.attempts import Attempts
from loopd.steps.investigator import Investigator
from loopd.steps.landing import Lander
from loopd.steps.referee import Referee
from loopd.steps.verdicts import Verdicts


@dataclass
class Loop:
    investigator: Investigator
    fixer: Provider
    attempts: Attempts
    referee: Referee
    lander: Lander
    max_iterations: int

    def mend(self, first: Verdicts) -> Verdicts:
        """Gives the verdicts on the user's tree as the run leaves it."""
        best = self._iterate(first)
        # A patch that only moved a failure on is worth nothing unless that invariant ended green.
        self.attempts.drop_unfinished(best)
        return self.lander.settle(self.attempts.kept, first, best)

    def _iterate(self, verdicts: Verdicts) -> Verdicts:
        hopeless: set[str] = set()
        try:
            for iteration in range(1, self.max_iterations + 1):
                served: set[str] = set()
                while group := self.investigator.next_group(verdicts, skip=served | hopeless):
                    served |= group.ids
                    case = self.investigator.case(group, iteration, self.attempts.earlier(group))
                    proposal = self.fixer.propose(case)
                    if proposal is None:
                        hopeless |= group.ids
                        continue

                    attempt = self.attempts.apply(proposal, group, iteration)
                    ruling = self.referee.rule(attempt, verdicts)
                    if not ruling.keep:
                        self.attempts.revert(attempt, ruling)
                        continue
                    self.attempts.keep(attempt, ruling)
                    if ruling.after is None:  # it could not be put on the URL, so there is nothing to build on
                        return verdicts
                    verdicts = ruling.after
        except OverBudget as spent:
            self.attempts.stop(spent)  # what is already proven still lands
        return verdicts
