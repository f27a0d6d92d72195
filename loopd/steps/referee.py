"""Make a patch live, verify again, and say whether it stays."""

from collections.abc import Collection
from dataclasses import dataclass, field

from loopd.errors import SuiteBroken, UserError, WillNotStart
from loopd.repo.edits import Moved
from loopd.repo.workspace import Workspace
from loopd.results import Result
from loopd.state.events import GuardRan, Progress
from loopd.steps.attempts import Attempt, Ruling
from loopd.steps.investigator import Investigator
from loopd.steps.verdicts import Verdicts
from loopd.steps.verifier import Verifier
from loopd.targets.target import Code
from loopd.text import count

CANNOT_DEPLOY = "loopd has no way to put a patch on this URL. Give it target.start, deploy or reload."
PROGRAMS = (".py", ".js", ".mjs", ".cjs", ".ts", ".tsx", ".jsx", ".rb", ".php", ".go", ".rs", ".java")


@dataclass
class Referee:
    workspace: Workspace
    verifier: Verifier
    investigator: Investigator
    _required: dict[str, str | None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.shell = self.verifier.runner.shell
        self.config = self.shell.settings.config
        self.can_verify = bool(self.config.target.start or self.config.target.deploy or self.config.target.reload)

    def rule(self, attempt: Attempt, before: Verdicts) -> Ruling:
        ruling = self._on_the_service(attempt, before) if self.can_verify else Ruling(True, CANNOT_DEPLOY)
        if ruling.keep and (problem := self.breaks_require(f"{attempt.commit}^", attempt.commit)):
            return self._refusal(problem)
        return ruling

    def breaks_require(self, old: str, new: str) -> str | None:
        """What the project's own check says, if it passes without the patch and fails with it."""
        if not self.config.commands.require:
            return None
        problem = self._require(new)
        if problem and self._require(old):
            self.verifier.journal.note(
                "require", "commands.require fails without the patches too, so it decides nothing."
            )
            return None
        reason = (problem or "").partition("\n")[0]
        self.verifier.journal.emit(GuardRan(guard="require", action="refused" if problem else "passed", reason=reason))
        return problem

    def _on_the_service(self, attempt: Attempt, before: Verdicts) -> Ruling:
        try:
            after = self.verifier.patched(attempt.commit, before, "patch")
        except (WillNotStart, SuiteBroken) as error:
            return self._refusal(f"the invariants could not run with it.\n{error.problem}")
        except Moved:
            return Ruling(True, "it no longer applies: its lines were edited meanwhile")

        gained = after.passing - before.passing
        visible = {each for each in gained if not after.by_id[each].hidden}
        if lost := before.passing - after.passing:
            return self._breakage(lost, before, after)
        if self._is_overfitted(visible, before, after):
            return Ruling(
                False, "overfitted: a hidden invariant with the same suspect still fails", effect="overfitted"
            )
        if gained:
            return Ruling(True, f"now passes: {_names(gained, after)}", after, gained)
        still = [after.by_id[each] for each in sorted(attempt.aimed_at & after.failing(self.config.suite))]
        if moved := frozenset(now.id for now in still if _moved_on(before.by_id[now.id], now)):
            return Ruling(True, f"the failure moved on in {_names(moved, after)}", after, moved)

        lead = min(attempt.aimed_at)
        if still and still[0].message == before.by_id[still[0].id].message:
            self._insist_it_is_loaded(attempt, still[0])
        message = after.by_id[lead].message if lead in after.by_id else ""
        return Ruling(False, f"nothing new passes; {lead} is {'still ' * bool(still)}{after.verdict(lead)}\n{message}")

    def _breakage(self, lost: frozenset[str], before: Verdicts, after: Verdicts) -> Ruling:
        reason = f"it broke {_names(lost, before)}"
        if shown := sorted(each for each in lost if not before.by_id[each].hidden):
            now = after.by_id.get(shown[0])
            return Ruling(False, f"{reason}\n{after.verdict(shown[0])}: {now.message if now else ''}")
        return Ruling(False, reason, effect="overfitted")

    def _refusal(self, problem: str) -> Ruling:
        # The output of a build or a collection could quote a hidden invariant.
        return Ruling(False, problem, effect=problem.partition("\n")[0] if self.config.suite.hidden else "")

    def _is_overfitted(self, gained: Collection[str], before: Verdicts, after: Verdicts) -> bool:
        def top_files(invariants: Collection[str]) -> set[str]:
            return {top.file for each in invariants for top in self.investigator.suspects.get(each, ())[:1]}

        hidden = [each for each in before.having("failed") - after.passing if before.by_id[each].hidden]
        return bool(top_files(gained) & top_files(hidden))

    def _insist_it_is_loaded(self, attempt: Attempt, failure: Result) -> None:
        """With no trace to tell us, wreck the patched files: a service that does not notice runs another copy."""
        scene = self.investigator.scene
        if not self.config.target.start or not scene or (scene.coverage and scene.coverage.loaded):
            return
        files = self.workspace.repo.changed_files(f"{attempt.commit}^", attempt.commit)
        top = [suspect.file for suspect in self.investigator.suspects[failure.id][:1]]
        if not all(file.endswith(PROGRAMS) for file in files) or not set(top) & set(files):
            return
        try:
            code = Code(attempt.commit, dict.fromkeys(files, b")(\n"))
            wrecked = self.verifier.runner.run(code, frozenset({failure.id})).by_id.get(failure.id)
        except (WillNotStart, SuiteBroken):
            return
        if wrecked and wrecked.message == failure.message:
            raise UserError(
                f"The service does not load {files[0]} from the scratch worktree, so patches to it have no effect.",
                "It may run an installed or built copy. Have target.start build and run the current folder.",
            )

    def _require(self, commit: str) -> str | None:
        tree = self.workspace.repo.resolve(commit, "tree") or commit
        if tree not in self._required:
            self.verifier.journal.emit(Progress(text="Running commands.require"))
            scratch = self.workspace.scratch()
            scratch.checkout(commit)
            done = self.shell.run(self.config.commands.require or "", scratch.root)
            self._required[tree] = None if done.ok else self.shell.failure("commands.require", done)
        return self._required[tree]


def _moved_on(old: Result, new: Result) -> bool:
    """To a later line of the test, or to the same line after more exchanges."""
    if not old.frames or not new.frames:
        return False
    was, now = old.frames[0], new.frames[0]
    if (was.file, was.function) != (now.file, now.function):  # from a fixture into the test, or back
        return new.exchange_count > old.exchange_count
    return (now.line, new.exchange_count) > (was.line, old.exchange_count)


def _names(invariants: Collection[str], verdicts: Verdicts) -> str:
    """Fit for a fixer to read, so hidden ones are only counted."""
    shown = sorted(each for each in invariants if not verdicts.by_id[each].hidden)[:5]
    others = len(invariants) - len(shown)
    return ", ".join([*shown, *([count(others, "other invariant" if shown else "hidden invariant")] if others else [])])
