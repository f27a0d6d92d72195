"""`commands.require` is the project's own check, which a patch must not make fail."""

from dataclasses import dataclass, field

from loopd.errors import WillNotStart
from loopd.repo.git import Repo
from loopd.state.events import GuardRan, Progress
from loopd.state.store import Journal
from loopd.targets.shell import Shell
from loopd.targets.target import Code, Target


@dataclass
class Require:
    command: str | None
    repo: Repo
    target: Target
    shell: Shell
    journal: Journal
    _problems: dict[str, str | None] = field(default_factory=dict)  # by tree

    def try_the_sandbox(self, commit: str) -> None:
        """Run it on unpatched code, since a check that cannot pass in the sandbox would decide nothing."""

        def passes() -> bool:
            self._problems.clear()
            return not self._problem_at(commit)

        if self.command:
            self.shell.sandbox.works(passes)

    def problem_with(self, old: str, new: str) -> str | None:
        """Give what it says, if it passes without the patch and fails with it."""
        if not self.command:
            return None
        if self.shell.sandbox.why_untried():
            self.journal.note("require", "commands.require was not run, since it would run the patch.")
            return None
        problem = self._problem_at(new)
        if problem and self._problem_at(old):
            self.journal.note("require", "commands.require fails without the patches too, so it decides nothing.")
            return None
        reason = (problem or "").partition("\n")[0]
        self.journal.emit(GuardRan(guard="require", action="refused" if problem else "passed", reason=reason))
        return problem

    def _problem_at(self, commit: str) -> str | None:
        tree = self.repo.resolve(commit, "tree") or commit
        if tree not in self._problems:
            self.journal.emit(Progress(text="Running commands.require"))
            try:
                with self.target.prepared(Code(self.repo.resolve(commit))) as environment:
                    done = self.shell.run(self.command or "", environment)
                self._problems[tree] = None if done.ok else self.shell.failure("commands.require", done)
            except WillNotStart as error:
                self._problems[tree] = error.problem
        return self._problems[tree]
