"""Turn verdicts into cases for a provider, one for each group of failures."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from loopd.config.schema import Config
from loopd.errors import OverBudget, UserError
from loopd.fixers.provider import Case
from loopd.locate.bundle import Tried
from loopd.patch.gate import Gate
from loopd.patch.values import Patch
from loopd.steps.bundling import BundleBuilder
from loopd.steps.intent import Intent
from loopd.steps.loaded_code import require_no_strays
from loopd.steps.proof import required
from loopd.steps.provider_trials import ProviderTrials
from loopd.steps.ranking import Group, Ranking
from loopd.steps.verdicts import Verdicts
from loopd.steps.verifier import Verifier
from loopd.targets.abilities import pass_abilities


@dataclass(frozen=True)
class Diagnoser:
    ranking: Ranking
    bundles: BundleBuilder
    verifier: Verifier
    intent: Intent
    gate: Gate
    config: Config
    gather_replies: Callable[[Verdicts], None]
    trials: ProviderTrials | None = None
    answered: Collection[str] = ()  # failures for which a proposal waits

    def next_group(self, verdicts: Verdicts, skip: Collection[str], for_a_fixer: bool = True) -> Group | None:
        """Give the next group of failures. A fixer gets none that a marked commit meant to cause."""
        skip = {*skip, *self.answered, *self.verifier.latest(verdicts).intermittent}
        waiting = [result for result in verdicts.fixable(self.config) if result.id not in skip]
        if not waiting:
            return None
        view = self.ranking.rank(verdicts, trace=True)
        self.intent.find_meant(waiting, view.sources.files)
        if for_a_fixer:
            waiting = [result for result in waiting if result.id not in self.intent.meant]
        return self.ranking.first_group(waiting) if waiting else None

    def case(self, group: Group, iteration: int, tried: tuple[Tried, ...] = ()) -> Case:
        """Give a provider the group's bundle, and the checks that its patch must pass."""
        view = group.view
        if iteration:
            require_no_strays(view)
        bundle = self.bundles.build(group, iteration, tried)
        tree, ids = view.tree(view.tests(group.shown)), [failure.id for failure in group.failures]

        def check(patch: Patch, record: bool = True) -> Mapping[str, bytes]:
            contents = self.gate.check(patch, tree, record=record)
            self.intent.refuse_if_known(ids, view.change_to(contents))
            return contents

        def doubt(contents: Mapping[str, bytes]) -> str:
            return self.intent.doubt(ids, view.change_to(contents))

        meanwhile = partial(self._meanwhile, group, len(tried))
        trial = partial(self.trials.run, group) if self.trials else None
        is_last = iteration == self.config.loop.max_iterations
        screen = partial(check, record=False)
        return Case(bundle, view.sources, check, screen, doubt, meanwhile, view.visible_tests, trial, is_last)

    def _meanwhile(self, group: Group, earlier_patches: int) -> None:
        """While a provider thinks, make the unpatched passes that a proof needs. The last must follow the patch."""
        self.gather_replies(group.view.verdicts)
        group.view.enter()
        if not self.config.reruns or not pass_abilities(self.config).takes_patches:
            return
        latest = self.verifier.latest(group.view.verdicts)
        wanted = required(earlier_patches, self.verifier.noisy).failures_without - 1
        only = self.verifier.focus.few(latest.failing(self.config), group.ids)
        with suppress(UserError, OverBudget):  # the control meets it again
            while 0 < len(latest.observations) < wanted and not group.ids <= latest.intermittent:
                latest = self.verifier.again(latest, "control", only)
                group.view.enter()
