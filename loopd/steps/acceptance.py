"""Decide whether a patch holds. The loop, landing, `apply` and the MCP tool all ask here."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from loopd import hidden
from loopd.config.load import Settings
from loopd.errors import CannotJudge, OverBudget, SuiteBroken, WillNotStart
from loopd.languages import role_of
from loopd.locate import history
from loopd.repo.edits import Moved
from loopd.repo.git import Repo
from loopd.repo.workspace import Workspace
from loopd.results import START, Result, is_among
from loopd.state.events import GuardRan, PatchEvidence
from loopd.state.record import WHAT_TO_DO
from loopd.state.store import Journal
from loopd.steps import overfitting, proof, refusals, tampering
from loopd.steps.attempts import Attempt, Decision
from loopd.steps.claim import Claim, has_moved_on
from loopd.steps.focus import FEW
from loopd.steps.intent import Intent
from loopd.steps.loaded_code import require_patch_is_loaded
from loopd.steps.migration_proof import NO_WAY_BACK, MigrationProof
from loopd.steps.observations import FAILURES, Observation
from loopd.steps.ranking import Ranking
from loopd.steps.reply_check import ReplyCheck
from loopd.steps.require import Require
from loopd.steps.verdicts import Verdicts
from loopd.steps.verifier import REMEDY, Verifier
from loopd.targets.abilities import pass_abilities
from loopd.targets.sandboxing import Untried
from loopd.targets.target import Code
from loopd.trace.coverage import Lines

NO_LONGER_HOLDS = "it no longer holds"
CANNOT_DEPLOY = "loopd has no way to put a patch on this URL. Give it target.start, deploy or reload."


class _Proved(NamedTuple):
    claim: Claim  # with all its passes, and only what they show to be mended
    evidence: PatchEvidence | None = None
    hold: str = ""


@dataclass
class Acceptance:
    repo: Repo
    workspace: Workspace
    verifier: Verifier
    ranking: Ranking
    intent: Intent
    require: Require
    replies: ReplyCheck
    settings: Settings
    journal: Journal
    _chances: Counter[str] = field(default_factory=Counter)  # how many patches each failure has been tried with
    _rewritten_anyway: set[str] | None = None  # judges that a pass without any patch changes

    def __post_init__(self) -> None:
        self.config = self.settings.config
        self._migrations = MigrationProof(self.repo, self.verifier)

    def decide(self, attempt: Attempt, before: Verdicts) -> Decision:
        """Make a new patch live, and say whether it stays."""
        before = self.verifier.latest(before)
        claim = Claim(f"{attempt.commit}^", attempt.commit, before, before, [attempt])
        if not pass_abilities(self.config).takes_patches:
            return self._fails_require(claim) or Decision(True, CANNOT_DEPLOY)
        if self._migrations.cannot_be_tried(claim):
            return self._fails_require(claim) or Decision(True, NO_WAY_BACK)
        try:
            claim = self._rule_out_bad_luck(self._first_pass(claim, "patch"))
            self._rule_out_the_worktree(claim)
            return self._judge(claim)
        except (WillNotStart, SuiteBroken) as error:
            return self._refusal(f"the invariants could not run with it.\n{error.problem}")
        except Untried as untried:
            reason = f"it is untried, since {untried.cause}.\n{untried.remedy}"
            return self._fails_require(claim) or Decision(True, reason)
        except Moved:
            unverified = Decision(True, "it no longer applies: its lines were edited meanwhile")
            return self._fails_require(claim) or unverified
        finally:
            self._chances.update(attempt.aimed_at)

    def decide_again(self, attempts: Sequence[Attempt], old: str, new: str, first: Verdicts) -> Decision:
        """Say whether accepted patches hold together on the user's tree, which is now `old`, and `new` with them."""
        claim = Claim(old, new, self.verifier.latest(first), first, attempts, is_new=False)
        try:
            claim = self._first_pass(claim, "landing")
            added = claim.after.by_id.keys() - first.by_id.keys() - claim.after.passing
            if (claim.lost or added or claim.vanished) and not self.repo.same_code(old, self.workspace.base.commit):
                claim = replace(
                    claim, before=self.verifier.run(Code(old), "baseline")
                )  # the user's edit may be the cause
            claim = self._rule_out_bad_luck(claim)
            refusal = self._does_harm(claim) or refusals.no_longer_mends(claim) or self._fails_require(claim)
        except (WillNotStart, SuiteBroken, CannotJudge, OverBudget) as error:
            return Decision(False, f"it could not be verified on the tree as it is now:\n{error}")
        if refusal:
            return replace(refusal, reason=f"{NO_LONGER_HOLDS}: on the tree as it is now, {refusal.reason}")
        return Decision(True, "it still holds", claim.after)

    def _judge(self, claim: Claim) -> Decision:
        """Refuse the patch, or keep it. Checks that need no further pass come first."""
        claim = replace(claim, mended=claim.gained or claim.moved_on)
        if refusal := self._does_harm(claim) or self._mends_nothing(claim):
            return refusal
        unmended = self._hidden_failures_nearby(claim)
        if "overfitted" in unmended.values():
            reason = "overfitted: a hidden invariant with the same suspect still fails"
            return Decision(False, reason, effect="overfitted")
        if refusal := refusals.undoes_what_was_meant(claim, self.intent.meant) or self._fails_require(claim):
            return refusal

        proved, evidence, unproved = self._prove(claim)
        if evidence and not proved.mended:
            lead = min(claim.mended & claim.after.passing)
            return replace(refusals.made_no_difference(proved, lead, evidence), evidence=evidence)
        if refusal := self._does_harm(proved):  # the further passes may have shown more
            return replace(refusal, evidence=evidence)
        upgrade = self._migrations.prove(proved, self.ranking.current_view().greens)
        if upgrade.problem:
            return self._refusal(upgrade.problem)

        needs = frozenset(each for each, cause in unmended.items() if cause == "unsure")
        if START in proved.mended:  # no invariant ran before it, so none could be seen to break
            needs |= {each for each in proved.after.by_id if self.intent.last_green(each)}
        elif unloaded := frozenset(each.id for each in proved.before.results if each.unloaded) & proved.after.loaded:
            needs |= {each for each in proved.after.by_id if is_among(each, unloaded) and self.intent.last_green(each)}
        review = self.replies.review(proved)
        hold = unproved or self._goes_against_intent(proved) or review.hold
        advice = review.advice if hold == review.hold else ""
        if not hold and all(proved.after.by_id[each].drafted for each in proved.mended):
            hold = f"it mends only drafts, which pin what the service did and state no rule. {WHAT_TO_DO}"
        if not hold and claim.attempts[0].strategy == "undo" and self.config.fixer.undo == "propose":
            hold = f'it undoes part of a change, and fixer.undo is "propose". {WHAT_TO_DO}'
        hold = f"{upgrade.account}\n{hold}".strip()
        names = hidden.names([proved.after.by_id[each] for each in proved.mended])
        reason = f"now passes: {names}" if proved.mended & proved.after.passing else f"the failure moved on in {names}"
        return Decision(
            True, reason, proved.after, proved.mended, advice, hold, needs, evidence,
            review.changes, review.unreached, ask_again=bool(advice),
        )  # fmt: skip

    def _first_pass(self, claim: Claim, stage: str) -> Claim:
        with self._watching_judges(claim.new) as changed:
            after = self.verifier.patched(claim.new, stage)
        return replace(claim, after=after, changed_judges=frozenset(changed))

    def _one_more_pass(self, claim: Claim, stage: str, only: frozenset[str] | None = None) -> Claim:
        with self._watching_judges(claim.new) as changed:
            after = self.verifier.again(claim.after, stage, only)
        return replace(claim, after=after, changed_judges=claim.changed_judges | changed)

    def _rule_out_bad_luck(self, claim: Claim) -> Claim:
        """One failure may be luck. It is flaky if it then passes twice."""
        while self.config.reruns and claim.gained and claim.may_be_bad_luck:
            is_first = self.verifier.focus.alone and len(claim.after.observations) == 1
            only = frozenset(sorted(claim.lost & claim.after.having("failed"))[:FEW]) if is_first else None
            claim = self._one_more_pass(claim, "re-run", only)
        return claim

    def _rule_out_the_worktree(self, claim: Claim) -> None:
        """Raise Untried if what the patch seems to break fails in the worktree without it too."""
        if not (self.verifier.focus.suffices and self.verifier.in_worktree and claim.gained and claim.lost):
            return
        unpatched, few = Code(claim.before.commit), frozenset(sorted(claim.lost)[:FEW])
        with suppress(SuiteBroken):
            if few & self.verifier.run(unpatched, "control", few).passing:
                return
        if claim.lost.isdisjoint(self.verifier.run(unpatched, "control").passing):
            names = hidden.names([claim.before.by_id[each] for each in claim.lost])
            cause = f"some invariants pass in your tree, and fail in the scratch worktree with no patch: {names}"
            raise Untried(cause, f"{REMEDY} `loopd doctor` finds what they need from the sandbox.")

    def _watching_judges(self, commit: str) -> AbstractContextManager[set[str]]:
        view, root = self.ranking.current_view(), self.repo.root
        if pass_abilities(self.config).starts_each_pass:
            scratch = self.workspace.scratch()
            scratch.show(commit)
            root = scratch.root

        def is_judge(file: str) -> bool:
            """Leave out the logs and other output that a suite writes beside itself."""
            return bool(view.protection.why(file if role_of(file) == "code" else file.rpartition("/")[2]))

        return tampering.watching(root, view.judges, is_judge)

    def _does_harm(self, claim: Claim) -> Decision | None:
        return (
            self._tampers(claim)
            or self._replaces_its_judge(claim)
            or refusals.breaks_something(claim)
            or refusals.hides_a_failure(claim)
        )

    def _tampers(self, claim: Claim) -> Decision | None:
        can_go_back = claim.is_new or pass_abilities(self.config).starts_each_pass  # not over the user's edits
        if claim.changed_judges and self._rewritten_anyway is None and can_go_back and claim.before.commit:
            # Suites write snapshots, and installers lock files, with no patch too.
            with self._watching_judges(claim.before.commit) as self._rewritten_anyway, suppress(WillNotStart):
                self.verifier.again(claim.before, "control")
        if not (changed := sorted(claim.changed_judges - (self._rewritten_anyway or set()))):
            return None
        self.journal.emit(GuardRan(guard="tampering", action="refused", reason="Its judges changed while it ran."))
        return self._refusal(f"tampering: files that judge it changed while it ran.\n{', '.join(changed[:10])}")

    def _replaces_its_judge(self, claim: Claim) -> Decision | None:
        if not (replaced := sorted(claim.after.replaced - claim.before.replaced)):
            return None
        self.journal.emit(GuardRan(guard="tampering", action="refused", reason="It replaced part of the test runner."))
        return self._refusal(f"tampering: it replaced part of the test runner.\n{', '.join(replaced[:10])}")

    def _mends_nothing(self, claim: Claim) -> Decision | None:
        if claim.mended:
            return None
        still = [claim.after.by_id[each] for each in sorted(claim.aimed_at & claim.after.failing(self.config))]
        if still and still[0].id != START and still[0].message == claim.before.by_id[still[0].id].message:
            require_patch_is_loaded(claim.new, still[0], self.ranking, self.verifier.runner)
        return refusals.mends_nothing(claim, self.config)

    def _hidden_failures_nearby(self, claim: Claim) -> dict[str, str]:
        """Explain each hidden invariant that still fails, and has the same top suspect as a mended one."""

        def top_files(results: Iterable[Result]) -> set[str]:
            return {top.file for each in results for top in self.ranking.suspects.get(each.id, ())[:1]}

        before, after = claim.before, claim.after
        files = top_files(hidden.visible(after.by_id[each] for each in claim.mended & after.passing))
        still = [before.by_id[each] for each in sorted(before.failing(self.config) & after.having(*FAILURES))]
        nearby = [each for each in still if top_files([each]) & files]
        return {
            result.id: overfitting.why_it_still_fails(
                result.id,
                self.repo.diff(claim.old, claim.new),
                self._changed_lines(claim),
                self.ranking.current_view().coverage,
                after.passing,
                has_company=bool(hidden.visible(nearby)),
            )
            for result in hidden.only(nearby)
            if not has_moved_on(result, after.by_id[result.id])
        }

    def _prove(self, claim: Claim) -> _Proved:
        """Make the controls and the further passes that show whether the patch made the difference."""
        if not (candidates := claim.mended & claim.after.passing):
            return _Proved(claim)  # a failure that moved on is proved by the patch that ends it
        claim, hold = replace(claim, before=self.verifier.latest(claim.before)), ""
        focus, only = self.verifier.focus, None
        if self.config.reruns and (few := focus.few(candidates, claim.aimed_at)):
            with self._watching_judges(claim.new) as changed, suppress(OverBudget):  # the proof meets that again
                if after := self.verifier.again_if_they_pass(claim.after, few):
                    claim, only = replace(claim, after=after), few
            claim = replace(claim, changed_judges=claim.changed_judges | changed)
            focus.doubted |= frozenset() if only else few
        repeated = only or candidates

        def counted(verdicts: Verdicts) -> Sequence[Observation]:
            return [
                each
                for each in verdicts.observations
                if each.whole or START in candidates or (only and all(is_among(name, each.only) for name in only))
            ]

        def unpatched(once_more: bool) -> Sequence[Observation]:
            nonlocal claim
            if once_more:
                claim = replace(claim, before=self.verifier.again(claim.before, "control", only))
            return counted(claim.before)

        def patched(once_more: bool) -> Sequence[Observation]:
            nonlocal claim
            if once_more:
                claim = self._one_more_pass(claim, "proof", only)
            return counted(claim.after)

        if self.config.reruns:
            chances = max(self._chances[each] + (each in focus.doubted) for each in repeated)
            required = proof.required(chances, self.verifier.noisy)
            try:
                steady = proof.Proof(required, unpatched, patched).prove(repeated)
                steady |= candidates - repeated if steady else frozenset()
                claim = replace(claim, mended=steady - claim.before.intermittent - claim.after.intermittent)
            except OverBudget as spent:
                hold = f"it passed, but could not be proved: {spent}"
        lead = min(claim.mended & repeated or repeated)
        return _Proved(claim, proof.evidence(lead, unpatched(False), patched(False)), hold)

    def _goes_against_intent(self, claim: Claim) -> str:
        return self.intent.doubt(sorted(claim.aimed_at), self.repo.change(claim.old, claim.new))

    def _changed_lines(self, claim: Claim) -> Lines:
        """Give the lines that the patch changes, as they are numbered without it."""
        return history.changed_lines(self.repo, claim.new, claim.old, self.repo.changed_files(claim.old, claim.new))

    def _fails_require(self, claim: Claim) -> Decision | None:
        problem = self.require.problem_with(claim.old, claim.new)
        return self._refusal(problem) if problem else None

    def _refusal(self, problem: str) -> Decision:
        return Decision(False, problem, effect=hidden.without_output(problem, self.settings))
