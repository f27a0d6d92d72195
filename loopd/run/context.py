"""The objects that every command works with. Each is made when it is first wanted, and closed with the others."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, nullcontext
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from loopd.budget import Budget
from loopd.config.load import Settings
from loopd.errors import WillNotStart
from loopd.limits import Limits
from loopd.repo.committer import Committer
from loopd.repo.git import Repo
from loopd.repo.workspace import Workspace
from loopd.results import Result, Selection
from loopd.run.memory import Memory
from loopd.run.proposals import Proposals
from loopd.run.recovery import forget_run, has_a_patch_in_the_files, recover
from loopd.run.secrets import redactor_for, withheld
from loopd.state.check_log import CheckLog
from loopd.state.events import Emit, Progress
from loopd.state.notes import open_ledger
from loopd.state.store import Journal, Store
from loopd.steps.runner import Runner
from loopd.suites.kinds import make_suites
from loopd.suites.several import Suites
from loopd.system import lock
from loopd.system.orphans import RUN_TAG
from loopd.targets.abilities import pass_abilities
from loopd.targets.environment import Environment
from loopd.targets.isolation import Isolation
from loopd.targets.kinds import make_target
from loopd.targets.shell import Shell, child_environment
from loopd.targets.target import Target

if TYPE_CHECKING:
    from loopd.repo.scratch import Scratch
    from loopd.steps.behaviour import Behaviour


class Context:
    def __init__(self, repo: Repo, settings: Settings, views: Iterable[Emit] = (), since: str | None = None) -> None:
        self.repo, self.settings, self.config = repo, settings, settings.config
        self.run_id = f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{os.urandom(2).hex()}"
        self.store, self.ledger = Store.of(repo.home, settings), open_ledger(repo.home)
        self.journal = Journal(self.run_id, None, redactor_for(settings), views)
        self.abilities = pass_abilities(self.config)
        self.cleanup = ExitStack()
        # The commit at which an invariant last held, before this run taught the memory otherwise.
        self.last_green = cache(lambda invariant: since or self.memory.last_green(invariant))

    def close(self) -> None:
        self.cleanup.close()

    def begin(self) -> None:
        """Clean up after a killed run, and note this one. The caller holds the lock."""
        if self.ledger.names():
            # A dev server would go on answering with the killed run's patch until it has reloaded.
            waits = self.abilities.follows_the_tree and self.config.target.url and has_a_patch_in_the_files(self.ledger)
            with self.target.reloaded() if waits else nullcontext():
                recover(self.repo, self.ledger, self.store, self.shell, self.journal)
        self.ledger.put("run", {"run_id": self.run_id})

    @cached_property
    def shell(self) -> Shell:
        return Shell(self.settings, child_environment(self.settings, withheld(self.settings)), self.run_id, self.ledger)

    @cached_property
    def workspace(self) -> Workspace:
        def scratch() -> "Scratch":
            from loopd.repo.scratch import Scratch  # noqa: PLC0415
            from loopd.repo.untracked import UntrackedFiles  # noqa: PLC0415

            untracked = UntrackedFiles(self.settings, withheld(self.settings), self._confine)
            return Scratch(self.repo, untracked, self._set_up)

        made = Workspace(self.repo, self.run_id, scratch, committed_only=self.abilities.serves_only_commits)
        return self.cleanup.enter_context(closing(made))

    @cached_property
    def target(self) -> Target:
        isolation = Isolation(self.settings, self.repo, self.workspace, self.shell, self.journal)
        return self.cleanup.enter_context(closing(make_target(isolation)))

    @cached_property
    def committer(self) -> Committer:
        return Committer(self.repo, self.workspace.scratch, self.shell.env, self.config.loop.git_timeout)

    @cached_property
    def budget(self) -> Budget:
        return Budget(self.config.budget)

    @cached_property
    def memory(self) -> Memory:
        return Memory(self.repo, self.store, self.settings.from_root(), self.journal.redactor)

    @cached_property
    def proposals(self) -> Proposals:
        return Proposals(self.repo, self.store, self.settings)

    def behaviour(self) -> "Behaviour":
        from loopd.steps.behaviour import Behaviour  # noqa: PLC0415

        return Behaviour(self.repo, self.workspace, self.target, self.shell, self.settings, self.budget, self.journal)

    def open_suite(self, selection: Selection) -> Suites:
        """Make the suites, which the caller closes."""
        return make_suites(self.settings, selection, {**self.shell.env, RUN_TAG: self.run_id})

    @contextmanager
    def runner(
        self, selection: Selection, warm: Suites | None = None, is_known: Callable[[Result], bool] = lambda _: False
    ) -> Iterator[Runner]:
        target = self.target
        with nullcontext(warm) if warm else closing(self.open_suite(selection)) as suites:
            size = self._size_of_the_last_check() if selection == Selection() else 0
            yield Runner(target, suites, self.shell, self.settings, self.budget, self.journal.emit, is_known, size)

    def _size_of_the_last_check(self) -> int:
        checks = CheckLog(self.store.notes, self.settings.from_root()).read().checks
        return next((each.found.total for each in reversed(checks) if each.whole and each.found), 0)

    def _set_up(self, worktree: Path) -> None:
        if command := self.config.target.setup:
            self.journal.emit(Progress(text="Running target.setup", within=True))
            environment = replace(self.shell.plain_environment(worktree), users_tree=self.repo.root)
            if not (done := self.shell.run(command, self.shell.sandbox.around_install(environment))).ok:
                raise WillNotStart(self.shell.failure("target.setup", done), "Try it by hand in a fresh clone.")

    def _confine(self, worktree: Path, variables: Mapping[str, str]) -> tuple[Mapping[str, str], Limits | None]:
        environment = self.shell.sandbox.around_install(Environment(worktree, worktree, variables, {}))
        return environment.variables, environment.limits


@contextmanager
def open_context(repo: Repo, settings: Settings, views: Iterable[Emit] = ()) -> Iterator[Context]:
    """Hold the repo for a command that starts the service but keeps no record."""
    context = Context(repo, settings, views)
    with lock.held(repo.home), closing(context):
        context.cleanup.callback(forget_run, context.ledger, context.run_id)
        context.cleanup.callback(repo.close)
        context.begin()
        yield context
