"""Decide whether a patch holds. The loop, landing, `apply` and the MCP tool all ask this one list of checks."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace

from loopd import hidden
from loopd.config.load import Settings
from loopd.errors import CannotJudge, OverBudget, SuiteBroken, WillNotStart
from loopd.repo.edits import Moved
from loopd.repo.git import Repo
from loopd.repo.workspace import Workspace
from loopd.results import Result
from loopd.state.events import GuardRan, Progress
from loopd.state.store import Journal
from loopd.steps.attempts import Attempt, Decision
from loopd.steps.diagnosis import Diagnoser
from loopd.steps.verdicts import Verdicts
from loopd.steps.verifier import Verifier
from loopd.targets.shell import Shell
from loopd.targets.target import Code

CANNOT_DEPLOY = "loopd has no way to put a patch on this URL. Give it target.start, deploy or reload."


@dataclass(frozen=True)
class Claim:
    """A claim that the code at `new` mends what fails at `old`, and harms nothing."""

    old: str
    new: str
    before: Verdicts
    after: Verdicts
    aimed_at: frozenset[str]
    promised: Sequence[frozenset[str]] = ()  # what each patch mended, if they have been accepted before

    @property
    def gained(self) -> frozenset[str]:
        return self.after.passing - self.before.passing

    @property
    def moved_on(self) -> frozenset[str]:
        """Name those that still fail, but further on."""
        still = self.aimed_at & self.after.having("failed", "timeout") & self.before.by_id.keys()
        return frozenset(each for each in still if _moved_on(self.before.by_id[each], self.after.by_id[each]))


@dataclass
class Acceptance:
    repo: Repo
    workspace: Workspace
    verifier: Verifier
    diagnoser: Diagnoser
    shell: Shell
    settings: Settings
    journal: Journal
    _required: dict[str, str | None] = field(default_factory=dict)  # by tree

    def __post_init__(self) -> None:
        self.config = self.settings.config
        # Each gives a refusal, or None. Those that run nothing come first.
        self.checks: Sequence[Callable[[Claim], Decision | None]] = (
            self._breaks_nothing,
            self._is_not_overfitted,
            self._mends_something,
            self._passes_require,
        )

    def decide(self, attempt: Attempt, before: Verdicts) -> Decision:
        """Make a new patch live, and say whether it stays."""
        claim = Claim(f"{attempt.commit}^", attempt.commit, before, before, attempt.aimed_at)
        if not self.config.target.takes_patches:
            return self._passes_require(claim) or Decision(True, CANNOT_DEPLOY)
        try:
            return self._judge(replace(claim, after=self.verifier.patched(attempt.commit, before, "patch")))
        except (WillNotStart, SuiteBroken) as error:
            return self._refusal(f"the invariants could not run with it.\n{error.problem}")
        except Moved:
            unverified = Decision(True, "it no longer applies: its lines were edited meanwhile")
            return self._passes_require(claim) or unverified

    def decide_again(self, attempts: Sequence[Attempt], old: str, new: str, first: Verdicts) -> Decision:
        """Say whether accepted patches hold together on the user's tree, which is now `old`, and `new` with them."""
        promised = [attempt.mends or attempt.aimed_at for attempt in attempts]
        try:
            before, after = first, self.verifier.patched(new, first, "landing")
            lost = (first.passing | (after.by_id.keys() - first.by_id.keys())) - after.passing
            if lost and not self.repo.same_code(old, self.workspace.base.commit):
                before = self.verifier.run(Code(old), "baseline")  # the user's own edit may be the cause
            decision = self._judge(Claim(old, new, before, after, frozenset().union(*promised), promised))
        except (WillNotStart, SuiteBroken, CannotJudge, OverBudget) as error:
            return Decision(False, f"it could not be verified on the tree as it is now:\n{error}")
        if decision.keep:
            return decision
        return replace(decision, reason=f"it no longer holds: on the tree as it is now, {decision.reason}")

    def _judge(self, claim: Claim) -> Decision:
        for check in self.checks:
            if refusal := check(claim):
                return refusal
        mended = claim.gained or claim.moved_on
        names = hidden.names([claim.after.by_id[each] for each in mended])
        reason = f"now passes: {names}" if claim.gained else f"the failure moved on in {names}"
        return Decision(True, reason, claim.after, mended)

    def _breaks_nothing(self, claim: Claim) -> Decision | None:
        if not (lost := [claim.before.by_id[each] for each in sorted(claim.before.passing - claim.after.passing)]):
            return None
        reason = f"it broke {hidden.names(lost)}"
        if shown := hidden.visible(lost):
            now = claim.after.by_id.get(shown[0].id)
            return Decision(False, f"{reason}\n{claim.after.verdict(shown[0].id)}: {now.message if now else ''}")
        return Decision(False, reason, effect="overfitted")

    def _is_not_overfitted(self, claim: Claim) -> Decision | None:
        def top_files(results: Collection[Result]) -> set[str]:
            return {top.file for each in results for top in self.diagnoser.suspects.get(each.id, ())[:1]}

        still = [claim.before.by_id[each] for each in claim.before.having("failed") - claim.after.passing]
        gained = hidden.visible(claim.after.by_id[each] for each in claim.gained)
        if claim.promised or not top_files(gained) & top_files([each for each in still if each.hidden]):
            return None
        return Decision(False, "overfitted: a hidden invariant with the same suspect still fails", effect="overfitted")

    def _mends_something(self, claim: Claim) -> Decision | None:
        before, after = claim.before, claim.after
        if claim.promised:
            kept_its_promise = all(mended & after.passing for mended in claim.promised)
            return None if kept_its_promise else Decision(False, "its invariant fails")
        if claim.gained or claim.moved_on:
            return None
        still = [after.by_id[each] for each in sorted(claim.aimed_at & after.failing(self.config.suite))]
        if still and still[0].message == before.by_id[still[0].id].message:
            self.diagnoser.insist_it_is_loaded(claim.new, still[0])
        lead = min(claim.aimed_at)
        message = after.by_id[lead].message if lead in after.by_id else ""
        verdict = f"{'still ' * bool(still)}{after.verdict(lead)}"
        return Decision(False, f"nothing new passes; {lead} is {verdict}\n{message}")

    def _passes_require(self, claim: Claim) -> Decision | None:
        """Refuse a patch that makes the project's own check fail, unless that fails without the patch too."""
        if not self.config.commands.require:
            return None
        problem = self._require(claim.new)
        if problem and self._require(claim.old):
            self.journal.note("require", "commands.require fails without the patches too, so it decides nothing.")
            return None
        reason = (problem or "").partition("\n")[0]
        self.journal.emit(GuardRan(guard="require", action="refused" if problem else "passed", reason=reason))
        return self._refusal(problem) if problem else None

    def _require(self, commit: str) -> str | None:
        tree = self.repo.resolve(commit, "tree") or commit
        if tree not in self._required:
            self.journal.emit(Progress(text="Running commands.require"))
            scratch = self.workspace.scratch()
            scratch.checkout(commit)
            done = self.shell.run(self.config.commands.require or "", self.shell.environment(scratch.root))
            self._required[tree] = None if done.ok else self.shell.failure("commands.require", done)
        return self._required[tree]

    def _refusal(self, problem: str) -> Decision:
        return Decision(False, problem, effect=hidden.without_output(problem, self.settings))


def _moved_on(old: Result, new: Result) -> bool:
    """Tell whether it now fails at a later line of the test, or at the same line after more exchanges."""
    if not old.frames or not new.frames or new.verdict != old.verdict:
        return False
    was, now = old.frames[0], new.frames[0]
    if (was.file, was.function) != (now.file, now.function):  # from a fixture into the test, or back
        return new.exchange_count > old.exchange_count
    return (now.line, new.exchange_count) > (was.line, old.exchange_count)
