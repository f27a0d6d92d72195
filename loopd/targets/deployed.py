"""On a `deploy` target, the user's command puts each commit on the URL."""

from contextlib import suppress

from loopd.errors import CannotJudge, WillNotStart
from loopd.system.polling import poll
from loopd.targets import readiness
from loopd.targets.isolation import Isolation
from loopd.targets.remote import Remote
from loopd.targets.sandboxing import with_dependencies
from loopd.targets.target import Code


class Deployed(Remote):
    def __init__(self, isolation: Isolation) -> None:
        super().__init__(isolation)
        self._serving: str | None = None
        self._was_confined = False

    def make_live(self, code: Code) -> str | None:
        commit = code.commit or (self._serving and self.head)
        self.isolation.admit(code)
        sandbox = self.shell.sandbox
        if commit and (commit != self._serving or sandbox.trial or sandbox.is_on != self._was_confined):
            if self._taken_over():
                raise CannotJudge("Someone else has deployed to the URL meanwhile.", "Run loopd again when it is free.")
            self._deploy(commit, confined=True)
        return commit or self.head

    def restore(self) -> str | None:
        """Have the URL serve the user's branch again, if a run changed it, and say what was done."""
        note, head = self.ledger.get("deploy"), self.repo.head()
        if note is None or note["url"] != self.url or head is None:
            return None
        told = "Someone else has deployed since, so the URL was left as it is."
        if not self._taken_over():
            if head != self._serving:
                self._deploy(head, confined=self.shell.sandbox.has_run_a_patch)
                self.await_ready()
            told = f"The URL serves the branch again, at {head[:12]}."
        self.ledger.drop("deploy")
        self._serving, self.head = None, head
        return told

    def _deploy(self, commit: str, confined: bool) -> None:
        scratch = self.isolation.workspace.scratch()
        scratch.checkout(commit)
        self.ledger.put("deploy", {"url": self.url, "commits": [commit, *self._ours()]})
        self._serving = None
        environment = self.shell.plain_environment(scratch.root, self.url).with_placeholders(commit=commit)
        if confined:
            environment = with_dependencies(self.shell.sandbox.around(environment), scratch)
        self._was_confined = environment.limits is not None
        done = self.shell.run(self.config.deploy or "", environment.with_variables(LOOPD_COMMIT=commit))
        if not done.ok:
            raise WillNotStart(self.shell.failure("target.deploy", done), "Try the deploy command by hand.")
        self._serving = None if self.shell.sandbox.trial else commit  # what a trial started must not stay
        if self.config.version:
            with suppress(readiness.NoAnswer):  # the pass then says which commit is served
                poll(lambda: self.shows(self.version(), commit), self.config.ready_timeout, 0.2, readiness.NoAnswer)

    def _ours(self) -> list[str]:
        """List the commits that we deployed, and the one that was there before."""
        note = self.ledger.get("deploy")
        return list(note["commits"]) if note else [self.head] if self.head else []

    def _taken_over(self) -> bool:
        if not self.config.version:
            return False
        try:
            version = self.version()
        except readiness.NoAnswer:
            return False  # a patch of ours may have brought it down
        return not any(self.shows(version, commit) for commit in self._ours())
