"""The half of a run that only a failure needs. A green run never imports it."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace

from loopd.budget import Budget
from loopd.config.load import Settings
from loopd.errors import OverBudget, UserError
from loopd.fixers.chain import Chain, Submitted
from loopd.fixers.llm import presets
from loopd.fixers.llm.model import Model
from loopd.fixers.provider import Case, Provider
from loopd.fixers.search.search import Search
from loopd.fixers.undo.undo import Undo
from loopd.locate.bundle import Suspect
from loopd.loop import Loop
from loopd.patch.gate import Gate
from loopd.repo.committer import Committer
from loopd.repo.git import Repo
from loopd.repo.workspace import Workspace
from loopd.run.request import Request
from loopd.state.events import BundleBuilt, ProviderTried
from loopd.state.notes import NoteFolder
from loopd.state.record import PatchStory
from loopd.state.store import Journal, Store
from loopd.steps.acceptance import Acceptance
from loopd.steps.attempts import Attempt, Attempts
from loopd.steps.behaviour import Behaviour
from loopd.steps.bisect import Bisector
from loopd.steps.bundling import BundleBuilder
from loopd.steps.diagnosis import Diagnoser
from loopd.steps.intent import Intent
from loopd.steps.landing import Lander
from loopd.steps.messages import commit_message
from loopd.steps.ranking import Ranking
from loopd.steps.recorded_replies import RecordedReplies
from loopd.steps.reply_check import ReplyCheck
from loopd.steps.require import Require
from loopd.steps.runner import Runner
from loopd.steps.source_check import SourceCheck
from loopd.steps.trial_runner import ScratchTrialRunner
from loopd.steps.verdicts import Verdicts
from loopd.steps.verifier import Verifier
from loopd.targets.reloading import Reloading
from loopd.targets.shell import Shell
from loopd.targets.target import Code, Target
from loopd.text import one_line

SEARCH_HOLD = "builtin found it by search, and such an edit is only ever proposed"


class Mending:
    """Wires the loop's steps together, and offers what the commands do with them."""

    def __init__(
        self,
        request: Request,
        settings: Settings,
        endpoints: Sequence[presets.Endpoint | str],
        *,
        repo: Repo,
        workspace: Workspace,
        committer: Committer,
        shell: Shell,
        target: Target,
        runner: Runner,
        verifier: Verifier,
        last_green: Callable[[str], str | None],
        budget: Budget,
        journal: Journal,
        ledger: NoteFolder,
        store: Store,
    ) -> None:
        self._root, self._endpoints = repo.root, endpoints
        self._config = config = settings.config
        self._journal, self._verifier, self._workspace = journal, verifier, workspace
        self._how_to_get_a_model = presets.how_to_get_a_model(config, settings.environ, settings.dotenv)
        self._models = {
            endpoint.name: Model(endpoint, journal.redactor, budget, journal.emit)
            for endpoint in endpoints
            if isinstance(endpoint, presets.Endpoint)
        }
        gate = Gate(config.gate, journal.emit)
        wants_a_culprit = request.command == "run" or request.explain
        bisector = Bisector(
            repo,
            workspace,
            runner,
            config,
            journal,
            last_green,
            may_bisect=wants_a_culprit and verifier.in_worktree and config.target.disposable,
        )
        intent = Intent(repo, workspace, store, bisector, journal, last_green)
        behaviour = Behaviour(repo, workspace, target, shell, settings, budget, journal)
        recorded = RecordedReplies(runner, journal.redactor, behaviour.folders)
        source = SourceCheck(repo, lambda: self._ranking.current_view(), last_green)
        replies = ReplyCheck(behaviour, recorded, source, runner, config, journal, last_green)
        ranking = Ranking(repo, workspace, verifier, bisector, settings, request.selection, budget, journal)
        bundles = BundleBuilder(ranking, bisector, workspace, journal, store.runs / journal.run_id, request.keep_bundle)
        diagnoser = Diagnoser(ranking, bundles, verifier, intent, gate, config, replies.gather)
        self._ranking, self._diagnoser = ranking, diagnoser
        self._require = require = Require(config.commands.require, repo, target, shell, journal)
        acceptance = Acceptance(repo, workspace, verifier, ranking, intent, require, replies, settings, journal)
        self._lander = Lander(
            repo, workspace, config, verifier, acceptance, committer, journal, ledger,
            hold="the run was asked only to propose" if request.propose else "",
            reloaded=target.reloaded if isinstance(target, Reloading) else nullcontext,
        )  # fmt: skip
        trials = ScratchTrialRunner(repo, runner, budget, ranking.current_view, bisector.seconds)
        self._sandbox, self._fixers = shell.sandbox, self._providers(trials, budget)
        fixer: Provider = Chain(self._fixers, self._advise, self._tell_stale)
        cap = config.loop.max_iterations
        if request.patch:
            fixer, cap = Submitted(request.patch, journal.emit), 1
        self._loop = Loop(diagnoser, fixer, Attempts(repo, workspace, gate, journal), acceptance, self._lander, cap)

    def warm(self) -> None:
        """Have the first SDK import while the failure is being confirmed."""
        for model in list(self._models.values())[:1]:
            model.warm()

    def mend(self, first: Verdicts) -> Verdicts:
        config, note = self._config, self._journal.note
        if not config.suite.rerun:
            note("controls", "suite.rerun is off, so no control shows that a patch made the difference.")
        self._try_the_sandbox(first)
        final = self._verifier.latest(self._loop.mend(first))
        if final.commit != first.commit and config.target.start and not config.suite.rerun:
            # With no re-run, nothing has shown that the worktree fails without the patch as the user's tree does.
            try:
                final = self._verifier.run(Code(), "landed")
            except OverBudget as spent:
                note("budget", f"The patches hold in the worktree, but were not verified in your tree: {spent}.")
        if final.fixable(config.suite) and self._journal.record.iterations == config.loop.max_iterations:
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

    def land(self, run_id: str, patches: Sequence[tuple[PatchStory, str]], first: Verdicts) -> Verdicts:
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
        self._try_the_sandbox(first)
        return self._lander.settle(attempts, first, replace(first, commit=None))

    def suspects(self, verdicts: Verdicts) -> Mapping[str, tuple[Suspect, ...]]:
        if not verdicts.failing(self._config.suite) <= self._ranking.suspects.keys():
            with suppress(UserError, OverBudget):  # the verdicts stand without them
                self._ranking.rank(verdicts, trace=False)
        return self._ranking.suspects

    def _try_the_sandbox(self, first: Verdicts) -> None:
        """Learn from unpatched code what cannot run in the sandbox, since no patch may switch it off."""
        self._verifier.try_the_sandbox(first)
        self._require.try_the_sandbox(self._workspace.base.commit)
        if untried := self._sandbox.why_untried():
            self._journal.note("sandbox", str(untried))
            self._fixers[:] = self._models.values()  # builtin finds its patches by trying them

    def _providers(self, trials: ScratchTrialRunner, budget: Budget) -> list[Provider]:
        fixer, target, emit = self._config.fixer, self._config.target, self._journal.emit
        providers: list[Provider] = []
        for endpoint in self._endpoints:
            if isinstance(endpoint, presets.Endpoint):
                providers.append(self._models[endpoint.name])
            elif target.start and target.disposable:
                if fixer.undo != "off":  # it is free, so it goes before the models
                    providers.insert(0, Undo(trials, fixer.builtin_seconds, budget, emit))
                if fixer.search != "off":
                    providers.append(Search(trials, fixer.builtin_seconds, budget, emit, SEARCH_HOLD))
        return providers

    def _tell_stale(self, case: Case, reason: str) -> None:
        names = ", ".join(failure.id for failure in case.bundle.failures)
        text = f"A provider holds that {names} may be stale, so no patch was tried: {one_line(reason, 1000)}"
        self._journal.note("stale", f"{text}\nIf it is right, update the invariant. If not, mend the code.")

    def _advise(self) -> None:
        """Say what would help, when nobody gave a patch."""
        record, note, target = self._journal.record, self._journal.note, self._config.target
        if presets.BUILTIN in self._endpoints:
            if not (target.start and target.disposable):
                text = "builtin was passed over: it runs many versions of the service, so it needs a start target"
                note("disposable", f"{text} and disposable = true.")
            elif self._config.fixer.search == "off":
                note("search", 'builtin can also search for a small edit: set fixer.search = "propose".')
        calls = [call for call in record.all(ProviderTried) if call.provider in self._models]
        if not self._models:
            note("provider", f"No model could be asked. {self._how_to_get_a_model}")
        elif calls and all(call.result in ("error", "retry") for call in calls):
            reasons = {call.provider: f"{call.provider}: {call.reason}" for call in calls}  # each has its own remedy
            note("provider", f"No model gave an answer. {' '.join(reasons.values())}")
        bundle = record.all(BundleBuilt)[-1].path.removeprefix(f"{self._root}/")
        note("bundle", f"No provider gave a usable patch. The evidence is in {bundle}")
