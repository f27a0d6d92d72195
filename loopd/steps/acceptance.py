"""Decide whether a patch holds. The loop, landing, `apply` and the MCP tool all ask this one list of checks."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field, replace

from loopd import hidden
from loopd.config.load import Settings
from loopd.errors import CannotJudge, OverBudget, SuiteBroken, WillNotStart
from loopd.languages import role_of
from loopd.locate import history
from loopd.repo.edits import Moved
from loopd.repo.git import Repo
from loopd.repo.workspace import Workspace
from loopd.results import START, Result
from loopd.state.events import GuardRan
from loopd.state.store import Journal
from loopd.steps import overfitting, proof, tampering
from loopd.steps.attempts import Attempt, Decision
from loopd.steps.claim import Claim, has_moved_on
from loopd.steps.diagnosis import Diagnoser
from loopd.steps.intent import WHAT_TO_DO, Intent
from loopd.steps.observations import FAILURES, Observation
from loopd.steps.reply_check import ReplyCheck
from loopd.steps.require import Require
from loopd.steps.verdicts import Verdicts
from loopd.steps.verifier import Verifier
from loopd.targets.target import Code
from loopd.trace.coverage import Lines

CANNOT_DEPLOY = "loopd has no way to put a patch on this URL. Give it target.start, deploy or reload."


@dataclass
class Acceptance:
    repo: Repo
    workspace: Workspace
    verifier: Verifier
    diagnoser: Diagnoser
    intent: Intent
    require: Require
    replies: ReplyCheck
    settings: Settings
    journal: Journal
    _chances: Counter[str] = field(default_factory=Counter)  # how many patches each failure has been tried with
    _rewritten_anyway: set[str] | None = None  # judges that a pass without any patch changes

    def __post_init__(self) -> None:
        self.config = self.settings.config
        # Each gives a refusal, or None. Those that need no further pass come first.
        self.checks: Sequence[Callable[[Claim], Decision | None]] = (
            self._leaves_its_judges_alone,
            self._breaks_nothing,
            self._hides_no_failure,
            self._mends_something,
            self._is_not_overfitted,
            self._respects_intent,
            self._passes_require,
            self._made_the_difference,
            self._is_not_partial,
            self._changes_nothing_else,
        )

    def decide(self, attempt: Attempt, before: Verdicts) -> Decision:
        """Make a new patch live, and say whether it stays."""
        before = self.verifier.latest(before)
        claim = Claim(f"{attempt.commit}^", attempt.commit, before, before, [attempt])
        if not self.config.target.takes_patches:
            return self._passes_require(claim) or Decision(True, CANNOT_DEPLOY)
        try:
            self._first_pass(claim, "patch")
            return self._judge(claim)
        except (WillNotStart, SuiteBroken) as error:
            return self._refusal(f"the invariants could not run with it.\n{error.problem}")
        except Moved:
            unverified = Decision(True, "it no longer applies: its lines were edited meanwhile")
            return self._passes_require(claim) or unverified
        finally:
            self._chances.update(attempt.aimed_at)

    def decide_again(self, attempts: Sequence[Attempt], old: str, new: str, first: Verdicts) -> Decision:
        """Say whether accepted patches hold together on the user's tree, which is now `old`, and `new` with them."""
        claim = Claim(old, new, self.verifier.latest(first), first, attempts, is_new=False)
        try:
            self._first_pass(claim, "landing")
            added = claim.after.by_id.keys() - first.by_id.keys() - claim.after.passing
            if (claim.lost or added or claim.vanished) and not self.repo.same_code(old, self.workspace.base.commit):
                claim.before = self.verifier.run(Code(old), "baseline")  # the user's own edit may be the cause
            decision = self._judge(claim)
        except (WillNotStart, SuiteBroken, CannotJudge, OverBudget) as error:
            return Decision(False, f"it could not be verified on the tree as it is now:\n{error}")
        if decision.keep:
            return decision
        return replace(decision, reason=f"it no longer holds: on the tree as it is now, {decision.reason}")

    def _judge(self, claim: Claim) -> Decision:
        for check in self.checks:
            if refusal := check(claim):
                return replace(refusal, evidence=claim.evidence)
        names = hidden.names([claim.after.by_id[each] for each in claim.mended])
        reason = f"now passes: {names}" if claim.mended & claim.after.passing else f"the failure moved on in {names}"
        return Decision(
            True, reason, claim.after, claim.mended, claim.advice, claim.hold, claim.needs, claim.evidence,
            claim.changes, claim.unreached, ask_again=bool(claim.advice),
        )  # fmt: skip

    def _first_pass(self, claim: Claim, stage: str) -> None:
        with self._watching_judges(claim.new) as claim.changed_judges:
            claim.after = self.verifier.patched(claim.new, stage)

    def _one_more_pass(self, claim: Claim, stage: str) -> None:
        with self._watching_judges(claim.new) as changed:
            claim.after = self.verifier.again(claim.after, stage)
        claim.changed_judges = {*claim.changed_judges, *changed}

    def _watching_judges(self, commit: str) -> AbstractContextManager[set[str]]:
        view, root = self.diagnoser.current_view(), self.repo.root
        if self.config.target.start:
            scratch = self.workspace.scratch()
            scratch.show(commit)
            root = scratch.root

        def is_judge(file: str) -> bool:
            """Leave out the logs and other output that a suite writes beside itself."""
            return bool(view.protection.why(file if role_of(file) == "code" else file.rpartition("/")[2]))

        return tampering.watching(root, view.judges, is_judge)

    def _leaves_its_judges_alone(self, claim: Claim) -> Decision | None:
        can_go_back = claim.is_new or self.config.target.start  # not over the user's edits
        if claim.changed_judges and self._rewritten_anyway is None and can_go_back and claim.before.commit:
            # Suites write snapshots, and installers lock files, with no patch too.
            with self._watching_judges(claim.before.commit) as self._rewritten_anyway, suppress(WillNotStart):
                claim.before = self.verifier.again(claim.before, "control")
        if not (changed := sorted(set(claim.changed_judges) - (self._rewritten_anyway or set()))):
            return None
        self.journal.emit(GuardRan(guard="tampering", action="refused", reason="Its judges changed while it ran."))
        return self._refusal(f"tampering: files that judge it changed while it ran.\n{', '.join(changed[:10])}")

    def _breaks_nothing(self, claim: Claim) -> Decision | None:
        if self.config.suite.rerun and claim.gained:
            # One failure may be luck. It is flaky if it then passes twice.
            while claim.may_be_bad_luck:
                self._one_more_pass(claim, "re-run")
        if not (lost := [claim.before.by_id[each] for each in sorted(claim.lost)]):
            return None
        reason = f"it broke {hidden.names(lost)}"
        if shown := hidden.visible(lost):
            now = claim.after.by_id.get(shown[0].id)
            return Decision(False, f"{reason}\n{claim.after.verdict(shown[0].id)}: {now.message if now else ''}")
        return Decision(False, reason, effect="overfitted")

    def _hides_no_failure(self, claim: Claim) -> Decision | None:
        if not (gone := claim.vanished):
            return None
        how = "skipped" if gone[0].id in claim.after.by_id else "no longer collected"
        return Decision(False, f"it hides a failure instead of mending it: {hidden.names(gone)} is now {how}")

    def _mends_something(self, claim: Claim) -> Decision | None:
        before, after = claim.before, claim.after
        if not claim.is_new:
            kept_their_promise = all((each.mends or each.aimed_at) & after.passing for each in claim.attempts)
            return None if kept_their_promise else Decision(False, "its invariant fails")
        if mended := claim.gained or claim.moved_on:
            claim.mended = mended
            return None
        still = [after.by_id[each] for each in sorted(claim.aimed_at & after.failing(self.config.suite))]
        if still and still[0].id != START and still[0].message == before.by_id[still[0].id].message:
            self.diagnoser.insist_it_is_loaded(claim.new, still[0])
        lead = min(claim.aimed_at)
        message = after.by_id[lead].message if lead in after.by_id else ""
        verdict = f"{'still ' * bool(still)}{after.verdict(lead)}"
        return Decision(False, f"nothing new passes; {lead} is {verdict}\n{message}")

    def _is_not_overfitted(self, claim: Claim) -> Decision | None:
        def top_files(results: Iterable[Result]) -> set[str]:
            return {top.file for each in results for top in self.diagnoser.suspects.get(each.id, ())[:1]}

        before, after = claim.before, claim.after
        files = top_files(hidden.visible(after.by_id[each] for each in claim.mended & after.passing))
        still = [before.by_id[each] for each in sorted(before.failing(self.config.suite) & after.having(*FAILURES))]
        nearby = [each for each in still if top_files([each]) & files]
        for result in (each for each in nearby if each.hidden and not has_moved_on(each, after.by_id[each.id])):
            cause = overfitting.why_it_still_fails(
                result.id,
                self.repo.diff(claim.old, claim.new),
                self._changed_lines(claim),
                self.diagnoser.current_view().coverage,
                after.passing,
                has_company=bool(hidden.visible(nearby)),
            )
            if cause == "overfitted":
                reason = "overfitted: a hidden invariant with the same suspect still fails"
                return Decision(False, reason, effect="overfitted")
            if cause == "unsure":
                claim.needs |= {result.id}
        return None

    def _respects_intent(self, claim: Claim) -> Decision | None:
        if not claim.is_new:  # it has been asked, or a person asks for this very patch
            return None
        if meant := [claim.after.by_id[each] for each in claim.mended & self.intent.meant]:
            return Decision(False, f"it undoes what a marked commit meant to do to {hidden.names(meant)}")
        claim.hold = self.intent.doubt(sorted(claim.aimed_at), self.repo.change(claim.old, claim.new))
        if not claim.hold and claim.attempts[0].strategy == "undo" and self.config.fixer.undo == "propose":
            claim.hold = f'it undoes part of a change, and fixer.undo is "propose". {WHAT_TO_DO}'
        return None

    def _made_the_difference(self, claim: Claim) -> Decision | None:
        if not (candidates := claim.mended & claim.after.passing):
            return None  # a failure that moved on is proved by the patch that ends it

        def counted(verdicts: Verdicts) -> Sequence[Observation]:
            return [each for each in verdicts.observations if each.whole or START in candidates]

        def unpatched(once_more: bool) -> Sequence[Observation]:
            if once_more:
                claim.before = self.verifier.again(claim.before, "control")
            return counted(claim.before)

        def patched(once_more: bool) -> Sequence[Observation]:
            if once_more:
                self._one_more_pass(claim, "proof")
            return counted(claim.after)

        if self.config.suite.rerun:
            required = proof.required(max(self._chances[each] for each in candidates), self.verifier.noisy)
            try:
                claim.mended = proof.Proof(required, unpatched, patched).prove(candidates)
                claim.mended -= claim.before.intermittent | claim.after.intermittent
            except OverBudget as spent:
                claim.hold = claim.hold or f"it passed, but could not be proved: {spent}"
        lead = min(claim.mended or candidates)
        claim.evidence = it = proof.evidence(lead, unpatched(False), patched(False))
        if claim.mended:  # the further passes may have shown more
            return self._leaves_its_judges_alone(claim) or self._breaks_nothing(claim)
        name = hidden.names([claim.after.by_id[lead]])
        if lead in claim.before.intermittent:
            reason = f"{name} passes without the patch too: the failure went away by itself, or is intermittent"
        elif it.passed_with < it.runs_with:
            reason = f"{name} is intermittent with the patch: it passed {it.passed_with} of {it.runs_with}"
        else:
            reason = f"the control did not fail as {name} did before, so nothing shows that the patch was needed"
        return Decision(False, reason)

    def _is_not_partial(self, claim: Claim) -> Decision | None:
        """Make a guess wait for the invariants that could show it to be wrong. This check never refuses."""
        everything = frozenset(claim.after.by_id)
        if claim.is_new and claim.attempts[0].strategy == "search":
            coverage = self.diagnoser.current_view().coverage
            claim.needs |= overfitting.runners_of(self._changed_lines(claim), coverage) or everything
        if START in claim.mended:  # no invariant ran before it, so none could be seen to break
            claim.needs |= {each for each in everything if self.intent.last_green(each)}
        return None

    def _changes_nothing_else(self, claim: Claim) -> Decision | None:
        """List the replies that a new patch changed. This check may hold a patch back, but never refuses."""
        if claim.is_new:
            self.replies.review(claim)
        return None

    def _changed_lines(self, claim: Claim) -> Lines:
        """Give the lines that the patch changes, as they are numbered without it."""
        return history.changed_lines(self.repo, claim.new, claim.old, self.repo.changed_files(claim.old, claim.new))

    def _passes_require(self, claim: Claim) -> Decision | None:
        problem = self.require.problem_with(claim.old, claim.new)
        return self._refusal(problem) if problem else None

    def _refusal(self, problem: str) -> Decision:
        return Decision(False, problem, effect=hidden.without_output(problem, self.settings))
