"""The wiring of one run. Each part is made, and imported, when it is first used: a green run needs few."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from loopd.budget import Budget
from loopd.config.load import Settings
from loopd.errors import UserError, WillNotStart
from loopd.fixers.llm import presets
from loopd.repo.carry import Carrier
from loopd.repo.git import Repo
from loopd.repo.scratch import Scratch
from loopd.repo.workspace import Workspace
from loopd.results import Suite
from loopd.run.loop_md import Logbook
from loopd.run.memory import Memory
from loopd.run.request import Request
from loopd.run.wiring import new_run_id, redactor_for, withheld
from loopd.state.events import Emit, Progress
from loopd.state.notes import NoteFolder
from loopd.state.store import Journal, Store
from loopd.steps.runner import Runner
from loopd.steps.verifier import Verifier
from loopd.suites.kinds import make_suite
from loopd.system.orphans import RUN_TAG
from loopd.targets.shell import Shell, child_environment, expand
from loopd.targets.target import Target

if TYPE_CHECKING:
    from loopd.repo.committer import Committer
    from loopd.run.mending import Mending


class Parts:
    def __init__(self, request: Request, repo: Repo, settings: Settings, views: Iterable[Emit]) -> None:
        self.request = request
        self.repo = repo
        self.settings = settings
        self.config = settings.config
        self.run_id = new_run_id()
        self.store = Store.of(repo.home, settings)
        self.ledger = NoteFolder(repo.home / "ledger")  # what would need undoing if we died now
        self.journal = Journal(self.run_id, None, redactor_for(settings), views)
        self.budget = Budget(self.config.budget)
        self.cleanup = ExitStack()
        self.workspace = Workspace(repo, self.run_id, self._scratch, committed_only=bool(self.config.target.deploy))
        self.cleanup.callback(self.workspace.close)

    @cached_property
    def shell(self) -> Shell:
        env = child_environment(self.settings, withheld(self.settings))
        return Shell(self.settings, env, self.run_id, self.ledger)

    @cached_property
    def suite(self) -> Suite:
        if self.request.suite:
            return self.request.suite
        env = {**self.shell.env, RUN_TAG: self.run_id}
        suite = make_suite(self.config.suite, self.request.selection, self.settings.project, self.repo.root, env)
        self.cleanup.callback(suite.close)
        return suite

    @cached_property
    def target(self) -> Target:
        config, scratch = self.config.target, self.workspace.scratch
        headers = {name: expand(text, self.settings, f"target.headers.{name}") for name, text in config.headers.items()}
        if config.start:
            from loopd.targets.started import Started

            return Started(self.repo, scratch, self.shell, headers)
        if not config.url:
            raise UserError(
                "There is no target to check.",
                "Give --target-url, or set target.start or target.url in loopd.toml. `loopd init` writes one.",
            )
        from loopd.targets.deployed import Deployed
        from loopd.targets.reloading import Reloading
        from loopd.targets.remote import Remote

        if config.deploy:
            return Deployed(self.repo, scratch, self.shell, headers)
        if config.reload:
            return Reloading(self.repo, lambda: self.workspace.latest.commit, self.shell, headers)
        return Remote(self.repo, self.shell, headers)

    @property
    def uses_worktree(self) -> bool:
        """Whether this run may serve code from the scratch worktree. A check never deploys."""
        return bool(self.config.target.start or (self.config.target.deploy and self.request.command != "check"))

    @cached_property
    def verifier(self) -> Verifier:
        runner = Runner(self.target, self.suite, self.shell, self.budget, self.journal.emit)
        return Verifier(
            runner,
            self.journal,
            base=lambda: self.workspace.base.commit,
            in_worktree=self.uses_worktree,
            traces=bool(self.config.target.start and self.config.loop.trace),
            on_red=lambda: self.mending.warm(),
        )

    @cached_property
    def endpoints(self) -> tuple[presets.Endpoint | str, ...]:
        if self.request.command != "run" or self.request.patch:
            return ()
        return presets.resolve(self.config, self.settings.environ, self.settings.dotenv)

    @cached_property
    def memory(self) -> Memory:
        return Memory(self.repo, self.store, self.settings.from_root(), self.journal.redactor)

    @cached_property
    def logbook(self) -> Logbook:
        return Logbook(self.repo, self.settings, self.journal, self.ledger, lambda: self.committer)

    @cached_property
    def committer(self) -> Committer:
        from loopd.repo.committer import Committer

        return Committer(self.repo, self.workspace.scratch, self.shell.env, self.config.loop.git_timeout)

    @cached_property
    def mending(self) -> Mending:
        from loopd.run.mending import Mending

        return Mending(self)

    def _scratch(self) -> Scratch:
        def setup(worktree: Path) -> None:
            if command := self.config.target.setup:
                self.journal.emit(Progress(text="Running target.setup"))
                if not (done := self.shell.run(command, worktree)).ok:
                    raise WillNotStart(self.shell.failure("target.setup", done), "Try it by hand in a fresh clone.")

        return Scratch(self.repo, Carrier(self.settings, withheld(self.settings)), setup)
