"""Put kept patches on the user's branch, exactly as verified, or else on a branch of their own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from loopd.config.schema import Config
from loopd.errors import OverBudget, SuiteBroken, WillNotStart
from loopd.repo.committer import Committer, NotCommitted
from loopd.repo.edits import Moved
from loopd.repo.git import Change, Repo
from loopd.repo.plan import Plan, on_commit
from loopd.repo.publish import publish
from loopd.repo.snapshot import Snapshot
from loopd.repo.workspace import Workspace
from loopd.state.events import PatchSettled, Progress
from loopd.state.notes import NoteFolder
from loopd.state.store import Journal
from loopd.steps.acceptance import Acceptance
from loopd.steps.attempts import Attempt
from loopd.steps.verdicts import Verdicts
from loopd.steps.verifier import Verifier
from loopd.system.polling import retry
from loopd.system.process import uninterrupted
from loopd.targets.abilities import pass_abilities
from loopd.targets.target import Code

MAX_ROUNDS = 4
UNCOMMITTED = "it changes or relies on lines that are not committed yet, so it is in the working file only"


class _Unproven(Exception):
    """The tree that would land does not hold."""


@dataclass
class _Round:
    """This is what one round of landing hands to the next."""

    attempts: list[Attempt]
    proven: Verdicts
    commit: bool = True


@dataclass
class Lander:
    repo: Repo
    workspace: Workspace
    config: Config
    verifier: Verifier
    acceptance: Acceptance
    committer: Committer
    journal: Journal
    ledger: NoteFolder
    hold: str  # why nothing may land
    verifies: bool  # False where no patch can be served
    _held: dict[int, tuple[str, bool]] = field(default_factory=dict)  # each with why, and whether it is verified

    def settle(self, kept: Sequence[Attempt], first: Verdicts, best: Verdicts) -> Verdicts:
        """Land or propose each patch, and give the verdicts on the user's tree. `best` are those with every patch."""
        for attempt in kept:
            if reason := attempt.hold or self.hold:
                self._held[attempt.number] = (reason, bool(attempt.mends))
        if self._held and all(attempt.mends for attempt in kept):
            self._prove_proposal(kept, first, best)
        final = self._land([attempt for attempt in kept if attempt.number not in self._held], first, best)
        self._propose([attempt for attempt in kept if attempt.number in self._held])
        return final or first

    def _land(self, attempts: list[Attempt], first: Verdicts, proven: Verdicts) -> Verdicts | None:
        if not attempts:
            return None
        state = _Round(attempts, proven)
        try:
            return retry(lambda: self._land_once(state, first), on=Moved, attempts=MAX_ROUNDS)
        except (Moved, NotCommitted, _Unproven) as problem:
            reason = "the branch or the patched files kept changing" if isinstance(problem, Moved) else str(problem)
            verified = not isinstance(problem, _Unproven)
        for attempt in state.attempts:
            self._held.setdefault(attempt.number, (reason, verified and bool(attempt.mends)))
        return None

    def _land_once(self, state: _Round, first: Verdicts) -> Verdicts | None:
        """Land what still applies, or raise Moved to ask for another round."""
        if operation := self.repo.operation_under_way():
            raise NotCommitted(f"a {operation} is under way")
        self.journal.emit(Progress(text="Landing"))
        seen = self._look()
        plan, commits = self._plan(seen, state.attempts, state.commit)
        state.attempts = [attempt for attempt in state.attempts if attempt.number in commits]
        if not state.attempts:
            return None
        state.proven = self._prove(seen, plan, state.attempts, first, state.proven)
        if self._needs_uncommitted_work(seen, plan, state.proven):
            state.commit = False
            raise Moved
        self._publish(plan, commits, state.attempts)
        return state.proven

    def _look(self) -> Snapshot:
        """Take a new snapshot, unless the user has left the branch that the patches are for."""
        start = self.journal.record.start
        if switch := self.repo.switch_since(start.branch, start.head):
            raise NotCommitted(switch)
        return self.workspace.look()

    @property
    def _branch(self) -> str | None:
        """Give the full name of the branch that the run began on."""
        start = self.journal.record.start
        return start.branch and f"refs/heads/{start.branch}"

    def _plan(self, seen: Snapshot, attempts: list[Attempt], commit: bool) -> tuple[Plan, dict[int, str | None]]:
        if seen.head is None:
            raise NotCommitted("the branch has no commits")
        plan = Plan(self.repo, self.committer, self._branch, seen.head, seen.head)
        commits = {}
        for attempt in attempts:
            try:
                commits[attempt.number] = plan.add(self._change(attempt), attempt.message if commit else None)
            except NotCommitted as problem:
                self._held.setdefault(attempt.number, (str(problem), bool(attempt.mends)))
        return plan, commits

    def _prove(
        self, seen: Snapshot, plan: Plan, attempts: list[Attempt], first: Verdicts, proven: Verdicts
    ) -> Verdicts:
        """Verify the tree as the plan would leave it, unless that is the very tree that was verified."""
        if not self.verifies:
            return first
        candidate, verified = plan.tip, proven.commit if proven is not first else None
        if not self.workspace.committed_only:
            contents = {file: after for file, (_, after) in plan.working.items() if after is not None}
            if verified and self._differs_by(seen.commit, verified, contents):
                return proven
            candidate = self.workspace.scratch().commit(seen.commit, contents, "What would land")
        if verified and self.repo.same_code(candidate, verified):
            return proven
        decision = self.acceptance.decide_again(attempts, seen.commit, candidate, first)
        if not decision.keep or decision.after is None:
            raise _Unproven(decision.reason)
        return decision.after

    def _differs_by(self, old: str, new: str, contents: Mapping[str, bytes]) -> bool:
        """Tell whether `new` is `old` with just these contents, which is much cheaper than building that tree."""
        same_files = contents.keys() == set(self.repo.changed_files(old, new))
        return same_files and all(self.repo.file(new, file) == content for file, content in contents.items())

    def _needs_uncommitted_work(self, seen: Snapshot, plan: Plan, proven: Verdicts) -> bool:
        """Tell whether the new commits, without the user's unfinished work, would break what HEAD gets right."""
        can_ask = self.verifies and pass_abilities(self.config).starts_each_pass
        if plan.tip == plan.head or seen.commit == seen.head or not can_ask:
            return False

        def passing(commit: str) -> frozenset[str]:
            try:
                return self.verifier.run(Code(commit), "committed", todays_suite=True).passing
            except (WillNotStart, SuiteBroken):
                return frozenset()

        try:
            patched = passing(plan.tip)
            return not proven.passing <= patched and bool(passing(plan.head) - patched)
        except OverBudget:
            return True

    def _publish(self, plan: Plan, commits: dict[int, str | None], attempts: list[Attempt]) -> None:
        verified = self.verifies
        events = []
        for attempt in attempts:
            if commit := commits[attempt.number]:
                diff = self.repo.diff(f"{commit}^", commit)
                events.append(
                    PatchSettled(number=attempt.number, status="landed", commit=commit, verified=verified, diff=diff)
                )
            else:
                events.append(
                    PatchSettled(number=attempt.number, status="applied", reason=UNCOMMITTED, verified=verified)
                )
        # Should we die just after the branch moves, the next run still learns what landed.
        told = [self.journal.clean(event).model_dump() for event in events]
        self.ledger.put("landing", {"head": plan.head, "tip": plan.tip, "events": told})
        with self.verifier.target.reloaded(), uninterrupted():
            publish(self.repo, plan.branch, plan.head, plan.tip, plan.working, self.ledger)
            for event in events:
                self.journal.emit(event)
            self.ledger.drop("landing")
        if plan.tip != plan.head:
            self.committer.announce()

    def _prove_proposal(self, kept: Sequence[Attempt], first: Verdicts, best: Verdicts) -> None:
        """Verify a proposal again if it was verified only beside patches that were dropped."""
        if len(kept) == sum(story.judged is not None and story.judged.kept for story in self.journal.record.patches):
            return
        try:
            seen = self._look()
            self._prove(seen, self._plan(seen, list(kept), commit=False)[0], list(kept), first, best)
        except (_Unproven, NotCommitted, Moved) as problem:
            self._held = {number: (f"{reason}; {problem}", False) for number, (reason, _) in self._held.items()}

    def _propose(self, attempts: list[Attempt]) -> None:
        if not attempts:
            return
        start = self.journal.record.start
        if self.repo.switch_since(start.branch, start.head):
            tip = (self._branch and self.repo.resolve(self._branch)) or start.head or ""
        else:
            tip = self.repo.head() or start.head or ""
        events = []
        for attempt in attempts:
            reason, verified = self._held[attempt.number]
            commit = None
            if blobs := on_commit(self.repo, self._change(attempt), tip):
                tip = commit = self.committer.draft(tip, blobs, attempt.message)
            else:
                reason += (
                    "\nHEAD lacks its lines, so the branch does too. `loopd apply` takes it from the run's record."
                )
            events.append(
                PatchSettled(number=attempt.number, status="proposed", commit=commit, reason=reason, verified=verified)
            )
        with uninterrupted():
            self.workspace.propose(tip)
            for event in events:
                self.journal.emit(event)

    def _change(self, attempt: Attempt) -> Change:
        return self.repo.change(f"{attempt.commit}^", attempt.commit)
