"""Put kept patches on the user's branch, exactly as verified, or else on a branch of their own."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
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
from loopd.system.process import uninterrupted
from loopd.targets.target import Code

MAX_ROUNDS = 4
UNCOMMITTED = "it changes or relies on lines that are not committed yet, so it is in the working file only"


class _Unproven(Exception):
    pass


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
    hold: str = ""  # why nothing may land
    reloaded: Callable[[], AbstractContextManager[None]] = nullcontext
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
        reason, verified, commit = "the branch or the patched files kept changing", True, True
        for _ in range(MAX_ROUNDS if attempts else 0):
            if operation := self.repo.operation_under_way():
                reason = f"a {operation} is under way"
                break
            self.journal.emit(Progress(text="Landing"))
            seen = self.workspace.look()
            try:
                plan, commits = self._plan(seen, attempts, commit)
                if not (attempts := [attempt for attempt in attempts if attempt.number in commits]):
                    break
                proven = self._prove(seen, plan, attempts, first, proven)
                if self._needs_uncommitted_work(seen, plan, proven):
                    commit = False
                    continue
                self._publish(plan, commits, attempts)
                return proven
            except Moved:
                continue
            except (NotCommitted, _Unproven) as problem:
                reason, verified = str(problem), isinstance(problem, NotCommitted)
                break
        for attempt in attempts:
            self._held.setdefault(attempt.number, (reason, verified and bool(attempt.mends)))
        return None

    def _plan(self, seen: Snapshot, attempts: list[Attempt], commit: bool) -> tuple[Plan, dict[int, str | None]]:
        if seen.head is None:
            raise NotCommitted("the branch has no commits")
        plan = Plan(self.repo, self.committer, self.repo.branch(), seen.head, seen.head)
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
        if not self.config.target.takes_patches:
            return first
        candidate = plan.tip
        if not self.workspace.committed_only:
            contents = {file: after for file, (_, after) in plan.working.items()}
            candidate = self.workspace.scratch().commit(seen.commit, contents, "What would land")
        if proven is not first and proven.commit and self.repo.same_code(candidate, proven.commit):
            return proven
        decision = self.acceptance.decide_again(attempts, seen.commit, candidate, first)
        if not decision.keep or decision.after is None:
            raise _Unproven(decision.reason)
        return decision.after

    def _needs_uncommitted_work(self, seen: Snapshot, plan: Plan, proven: Verdicts) -> bool:
        """Tell whether the new commits, without the user's unfinished work, would break what HEAD gets right."""
        if plan.tip == plan.head or seen.commit == seen.head or not self.config.target.start:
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
        verified = self.config.target.takes_patches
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
        with self.reloaded(), uninterrupted():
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
        seen = self.workspace.look()
        try:
            self._prove(seen, self._plan(seen, list(kept), commit=False)[0], list(kept), first, best)
        except (_Unproven, NotCommitted, Moved) as problem:
            self._held = {number: (f"{reason}; {problem}", False) for number, (reason, _) in self._held.items()}

    def _propose(self, attempts: list[Attempt]) -> None:
        if not attempts:
            return
        tip = self.repo.head() or self.workspace.base.head or ""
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
