"""The half of a run that only a failure needs. A green run never imports it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from loopd.errors import OverBudget, UserError
from loopd.fixers.chain import Submitted
from loopd.fixers.llm import presets
from loopd.fixers.provider import Provider
from loopd.locate.bundle import Suspect
from loopd.loop import Loop
from loopd.patch.gate import Gate
from loopd.run import waiting
from loopd.run.context import Context
from loopd.run.earlier_patches import EarlierPatchFirst
from loopd.run.providers import Providers
from loopd.run.request import Request
from loopd.state.record import PatchStory
from loopd.steps.acceptance import Acceptance
from loopd.steps.attempts import Attempt, Attempts
from loopd.steps.bisect import Bisector
from loopd.steps.bundling import BundleBuilder
from loopd.steps.diagnosis import Diagnoser
from loopd.steps.intent import Intent
from loopd.steps.landing import Lander
from loopd.steps.messages import commit_message
from loopd.steps.provider_trials import ProviderTrials
from loopd.steps.ranking import Ranking
from loopd.steps.recorded_replies import RecordedReplies
from loopd.steps.rejections import edits_in
from loopd.steps.reply_check import ReplyCheck
from loopd.steps.require import Require
from loopd.steps.source_check import SourceCheck
from loopd.steps.trial_runner import ScratchTrialRunner
from loopd.steps.verdicts import Verdicts
from loopd.steps.verifier import Verifier
from loopd.targets.target import Code


class Fixing:
    """Wires the loop's steps together, and offers what the commands do with them."""

    def __init__(
        self, context: Context, request: Request, verifier: Verifier, endpoints: Sequence[presets.Entry]
    ) -> None:
        repo, workspace, journal, config = context.repo, context.workspace, context.journal, context.config
        runner, last_green, settings = verifier.runner, context.last_green, context.settings
        self._context, self._request, self._verifier = context, request, verifier
        self._config, self._journal = config, journal
        self.providers = Providers(context, endpoints)

        may_bisect = (request.command == "run" or request.explain) and verifier.in_worktree and config.target.disposable
        bisector = Bisector(repo, workspace, runner, config, journal, last_green, may_bisect, verifier.focus)
        intent = Intent(repo, workspace, context.store, bisector, journal, last_green)
        ranking = Ranking(repo, workspace, verifier, bisector, settings, request.selection, context.budget, journal)
        folder = context.store.runs / context.run_id
        bundles = BundleBuilder(ranking, bisector, workspace, journal, folder, request.keep_bundle)
        behaviour = context.behaviour()
        recorded = RecordedReplies(runner, journal.redactor, behaviour.folders)
        source = SourceCheck(repo, ranking.current_view, last_green)
        replies = ReplyCheck(behaviour, recorded, source, runner, config, journal, last_green)

        self._ranking, self._gate = ranking, Gate(config.gate, journal.emit, config.has_in_process_suite)
        self._trials = ScratchTrialRunner(
            repo, runner, context.budget, ranking.current_view, bisector.seconds, verifier.focus
        )
        sender = behaviour if replies.replays else None
        self._provider_trials = ProviderTrials(verifier, recorded, sender, context.budget)
        self._diagnoser = Diagnoser(ranking, bundles, verifier, intent, self._gate, config, replies.gather)
        self._require = Require(config.commands.require, repo, context.target, context.shell, journal)
        self._acceptance = Acceptance(
            repo, workspace, verifier, ranking, intent, self._require, replies, settings, journal
        )

    def mend(self, first: Verdicts) -> Verdicts:
        config, note = self._config, self._journal.note
        if not config.reruns:
            note("controls", "suite.rerun is off, so no control shows that a patch made the difference.")
        can_try_patches = self.can_try_patches(first)
        if not self._request.patch:
            self._leave_out_what_waits(first, can_try_patches)
        self._diagnoser.intent.tell_of_rejections(first.fixable(config))
        final = self._verifier.latest(self._loop(can_try_patches).mend(first))
        if final.commit != first.commit and self._context.abilities.starts_each_pass and not config.reruns:
            # With no re-run, nothing has shown that the worktree fails without the patch as the user's tree does.
            try:
                final = self._verifier.run(Code(), "landed")
            except OverBudget as spent:
                note("budget", f"The patches hold in the worktree, but were not verified in your tree: {spent}.")
        if final.fixable(config) and self._journal.record.iterations == config.loop.max_iterations:
            note("cap", f"Reached the cap on iterations ({config.loop.max_iterations}).")
        return final

    def explain(self, verdicts: Verdicts) -> None:
        """Build the bundle for each group of failures."""
        done: set[str] = set()
        try:
            while group := self._diagnoser.next_group(verdicts, skip=done, for_a_fixer=False):
                done |= group.ids
                self._diagnoser.case(group, iteration=0)
        except OverBudget as spent:
            self._journal.note("budget", f"Not every failure is explained: {spent}.")

    def land(self, run_id: str, patches: Sequence[tuple[PatchStory, str]], first: Verdicts, verifies: bool) -> Verdicts:
        """Land the patches that an earlier run proposed, each given with a commit that holds it."""
        attempts = [
            Attempt(
                patch.tried.number,
                commit,
                commit_message(patch.tried, run_id),
                frozenset(patch.tried.invariants),
                mends=frozenset(patch.judged.mended if patch.judged else ()),
            )
            for patch, commit in patches
        ]
        return self._lander(verifies).settle(attempts, first, replace(first, commit=None))

    def suspects(self, verdicts: Verdicts) -> Mapping[str, tuple[Suspect, ...]]:
        if not verdicts.failing(self._config) <= self._ranking.suspects.keys():
            with suppress(UserError, OverBudget):  # the verdicts stand without them
                self._ranking.rank(verdicts, trace=False)
        return self._ranking.suspects

    def can_try_patches(self, first: Verdicts) -> bool:
        """Learn from unpatched code whether it can run in the sandbox, and say so if it cannot."""
        self._verifier.try_the_sandbox(first)
        self._require.try_the_sandbox(self._context.workspace.base.commit)
        if untried := self._context.shell.sandbox.why_unserved():
            self._journal.note("sandbox", str(untried))
        return not untried

    def _leave_out_what_waits(self, first: Verdicts, can_try_patches: bool) -> None:
        context = self._context
        waiting.try_on_the_rest(context, self._request, self._verifier, first, can_try_patches)
        self._diagnoser = replace(self._diagnoser, answered=self._journal.record.answered)
        self._diagnoser.intent.waiting = [
            (proposal.start.run_id, edits_in(context.repo, patch.commits))
            for proposal in waiting.for_review(context, self._request)
            for patch in proposal.waiting
        ]

    def _loop(self, can_try_patches: bool) -> Loop:
        fixer: Provider = self.providers.chain(self._trials if can_try_patches else None)
        fixer = EarlierPatchFirst(self._context.repo, waiting.to_land(self._context, self._request), fixer)
        cap = self._config.loop.max_iterations
        if self._request.patch:
            fixer, cap = Submitted(self._request.patch, self._journal.emit), 1
        attempts = Attempts(self._context.repo, self._context.workspace, self._gate, self._journal)
        has_trials = can_try_patches and self._context.abilities.starts_each_pass
        diagnoser = replace(self._diagnoser, trials=self._provider_trials if has_trials else None)
        lander = self._lander(self._context.abilities.takes_patches)
        return Loop(diagnoser, fixer, attempts, self._acceptance, lander, cap)

    def _lander(self, verifies: bool) -> Lander:
        context, hold = self._context, waiting.ONLY_PROPOSING if self._request.propose else ""
        return Lander(
            context.repo, context.workspace, self._config, self._verifier, self._acceptance, context.committer,
            self._journal, context.ledger, hold, verifies,
        )  # fmt: skip
