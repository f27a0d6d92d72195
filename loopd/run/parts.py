"""The objects of a run, for commands that start the service but keep no record: `diff`, `draft` and `strength`."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass

from loopd.budget import Budget
from loopd.config.load import Settings
from loopd.repo.git import Repo
from loopd.repo.workspace import Workspace
from loopd.results import Selection
from loopd.run import wiring
from loopd.run.memory import Memory
from loopd.run.recovery import forget_run, recover, reloaded_after_recovery
from loopd.state.events import Emit
from loopd.state.notes import open_ledger
from loopd.state.store import Journal, Store
from loopd.steps.behaviour import Behaviour
from loopd.steps.runner import Runner
from loopd.system import lock
from loopd.targets.shell import Shell
from loopd.targets.target import Target


@dataclass(frozen=True)
class Parts:
    repo: Repo
    settings: Settings
    journal: Journal
    shell: Shell
    workspace: Workspace
    target: Target
    budget: Budget
    memory: Memory

    def behaviour(self) -> Behaviour:
        return Behaviour(self.repo, self.workspace, self.target, self.shell, self.settings, self.budget, self.journal)

    @contextmanager
    def runner(self, selection: Selection) -> Iterator[Runner]:
        with closing(wiring.open_suite(self.settings, selection, self.shell)) as suite:
            yield Runner(self.target, suite, self.shell, self.settings, self.budget, self.journal.emit)


@contextmanager
def open_parts(repo: Repo, settings: Settings, views: Iterable[Emit] = ()) -> Iterator[Parts]:
    """Take the lock, recover from a killed run, and remove all that was started at the end."""
    store, ledger = Store.of(repo.home, settings), open_ledger(repo.home)
    journal = Journal(wiring.new_run_id(), None, wiring.redactor_for(settings), views)
    shell = wiring.make_shell(settings, journal.run_id, ledger)
    with lock.held(repo.home), ExitStack() as cleanup:
        cleanup.callback(forget_run, ledger, journal.run_id)
        cleanup.callback(repo.close)
        workspace = cleanup.enter_context(closing(wiring.make_workspace(repo, settings, shell, journal.emit)))
        target = wiring.make_target(repo, settings, workspace, shell, ledger, journal)
        cleanup.callback(target.close)
        if ledger.names():
            with reloaded_after_recovery(ledger, settings.config.target, lambda: target):
                recover(repo, ledger, store, shell, journal)
        ledger.put("run", {"run_id": journal.run_id})
        memory = Memory(repo, store, settings.from_root(), journal.redactor)
        yield Parts(repo, settings, journal, shell, workspace, target, Budget(settings.config.budget), memory)
