"""The patches that a run has tried, and which of them still stand."""

import posixpath
from dataclasses import dataclass, field, replace

from loopd import hidden
from loopd.extra_requests import ExtraRequest
from loopd.locate.bundle import Tried
from loopd.patch.gate import Gate
from loopd.patch.protected import is_migration
from loopd.patch.values import Patch, Proposal, WholeFile
from loopd.repo.git import Change, Repo
from loopd.repo.plan import on_commit
from loopd.repo.snapshot import tree_with
from loopd.repo.workspace import Workspace
from loopd.state.events import ChangedReply, PatchEvidence, PatchJudged, PatchSettled, PatchTried, Unreached
from loopd.state.store import Journal
from loopd.steps.messages import commit_message
from loopd.steps.observations import FAILURES
from loopd.steps.ranking import Group
from loopd.steps.verdicts import Verdicts


@dataclass(frozen=True)
class Attempt:
    number: int
    commit: str  # in the workspace; its parent is the code without it
    message: str
    aimed_at: frozenset[str]
    hold: str = ""  # why it may only be proposed
    strategy: str = ""
    needs: frozenset[str] = frozenset()  # all of these must end green for it to land
    only_moved_on: bool = False  # so a later patch must be proved for what it mends
    mends: frozenset[str] = frozenset()  # one of these must pass for it to land; empty if it was never verified
    requests: tuple[ExtraRequest, ...] = ()  # that the patch brought, for the comparison of replies
    form: str = ""  # why its form alone makes it wait for a person


@dataclass(frozen=True)
class Decision:
    keep: bool
    reason: str
    after: Verdicts | None = None
    mends: frozenset[str] = frozenset()
    effect: str = ""  # what the fixer is told, if that is not the reason
    hold: str = ""  # why it may only be proposed
    needs: frozenset[str] = frozenset()
    evidence: PatchEvidence | None = None
    changes: tuple[ChangedReply, ...] | None = None  # None if the replies were not compared
    unreached: tuple[Unreached, ...] = ()
    ask_again: bool = False  # it holds, but changes too much, so a narrower patch would be better


@dataclass
class Attempts:
    repo: Repo
    workspace: Workspace
    gate: Gate
    journal: Journal
    kept: list[Attempt] = field(default_factory=list)
    _set_aside: list[Attempt] = field(default_factory=list)
    _effects: list[tuple[Attempt, str]] = field(default_factory=list)

    def apply(self, proposal: Proposal, group: Group, iteration: int) -> Attempt:
        group.view.enter()
        self.gate.remember(group.view.tree(()), proposal.contents)
        patch = proposal.patch
        told = PatchTried(
            number=len(self._effects) + 1,
            iteration=iteration,
            provider=proposal.provider,
            strategy=proposal.strategy,
            invariants=tuple(failure.id for failure in group.failures),
            files=tuple(proposal.contents),
            message=patch.commit_message.strip() or f"Mend {group.failures[0].id.rpartition('::')[2]}",
            reasoning=patch.reasoning,
            diff="",
            commit="",
        )
        message = commit_message(self.journal.clean(told), self.journal.run_id)
        commit = self.workspace.apply(proposal.contents, message)
        change = self.repo.change(f"{commit}^", commit)
        diffs = {"diff": self._diff(commit), "diff_on_head": self._diff_on_head(change)}
        self.journal.emit(told.model_copy(update={"commit": commit, **diffs}))
        form = _unusual_form(patch, change)
        made = Attempt(told.number, commit, message, group.ids, proposal.hold, proposal.strategy, form=form)
        return replace(made, requests=patch.requests)

    def keep(self, attempt: Attempt, decision: Decision) -> None:
        hold = decision.hold or (attempt.hold if decision.after else decision.reason)
        hold = _lines(attempt.form, hold)
        moved_on = bool(decision.after and not decision.mends & decision.after.passing)
        self.kept.append(
            replace(attempt, mends=decision.mends, needs=decision.needs, hold=hold, only_moved_on=moved_on)
        )
        self._judged(attempt, replace(decision, effect=""), "Kept, and part of the source that you see")

    def revert(self, attempt: Attempt, decision: Decision) -> None:
        self._judged(attempt, decision, "Reverted")
        self._go_back(attempt, decision.reason)

    def set_aside(self, attempt: Attempt, decision: Decision) -> None:
        """Take a patch out again, and keep it in case no better one comes."""
        self._set_aside.append(replace(attempt, mends=decision.mends, hold=_lines(attempt.form, decision.hold)))
        self._judged(attempt, decision, "Held back, and not part of the source that you see")
        self._go_back(attempt, f"{decision.hold}\nA narrower patch was asked for.")

    def fall_back(self, best: Verdicts) -> None:
        """Propose the first patch that was set aside for each failure that nothing else mended."""
        mended = best.passing
        for attempt in self._set_aside:
            if not attempt.mends <= mended:
                self.kept.append(attempt)
                mended |= attempt.mends

    def drop_unfinished(self, best: Verdicts) -> None:
        """Revert each patch that mended nothing in the end, and hold back each whose needs were not met."""
        proved = best.passing & frozenset().union(*(each.mends for each in self.kept if not each.only_moved_on))
        for attempt in [each for each in self.kept if each.mends and not each.mends & proved]:
            self.kept.remove(attempt)
            reason = "it moved the failure on, but the invariant did not end green"
            self.journal.emit(PatchSettled(number=attempt.number, status="reverted", reason=reason))
        for index, attempt in enumerate(self.kept):
            if not attempt.hold and (unmet := [best.by_id[each] for each in attempt.needs & best.having(*FAILURES)]):
                hold = f"it may be wrong or partial, since this still fails and depends on it: {hidden.names(unmet)}"
                self.kept[index] = replace(attempt, hold=hold)

    def stop(self, spent: Exception) -> None:
        self.journal.note("budget", f"Stopped early: {spent}.")

    def earlier(self, group: Group) -> tuple[Tried, ...]:
        related = [(attempt, effect) for attempt, effect in self._effects if attempt.aimed_at & group.ids]
        return tuple(Tried(self._diff(attempt.commit), effect) for attempt, effect in related)

    def _go_back(self, attempt: Attempt, reason: str) -> None:
        self.workspace.go_back_to(f"{attempt.commit}^", f"Revert patch {attempt.number}")
        self.journal.emit(PatchSettled(number=attempt.number, status="reverted", reason=reason))

    def _judged(self, attempt: Attempt, decision: Decision, fate: str) -> None:
        self._effects.append((attempt, f"{fate}: {decision.effect or decision.reason}"))
        mended = tuple(sorted(decision.mends))
        self.journal.emit(
            PatchJudged(
                number=attempt.number,
                kept=decision.keep,
                reason=decision.reason,
                mended=mended,
                evidence=decision.evidence,
                changes=decision.changes,
                unreached=decision.unreached,
            )
        )

    def _diff(self, commit: str) -> str:
        return self.repo.diff(f"{commit}^", commit)

    def _diff_on_head(self, change: Change) -> str | None:
        """Give the diff without the user's uncommitted lines, or None if its files have none."""
        repo, base = self.repo, self.workspace.base
        if base.head and change.keys().isdisjoint(repo.changed_files(base.head, base.commit)):
            return None
        if base.head and (blobs := on_commit(repo, change, base.head)):
            return repo.diff(base.head, tree_with(repo, base.head, blobs))
        return ""


def _unusual_form(patch: Patch, change: Change) -> str:
    """Say what the patch does besides editing lines of the service's existing files."""
    whole = {posixpath.normpath(edit.file) for edit in patch.edits if isinstance(edit, WholeFile)}
    deeds = []
    for file, (before, _) in change.items():
        if is_migration(file):
            deeds.append(f"{'adds' if before is None else 'edits'} the migration {file}")
        elif file in whole:
            deeds.append(f"{'creates' if before is None else 'replaces all of'} {file}")
    return f"it {', and '.join(deeds)}" if deeds else ""


def _lines(*reasons: str) -> str:
    return "\n".join(filter(None, reasons))
