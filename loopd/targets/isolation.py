"""Make and remove all that one pass needs around its service: the code, its build, its data and the sandbox."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from loopd.config.load import Settings
from loopd.config.schema import Config
from loopd.errors import UserError, WillNotStart
from loopd.repo import snapshot
from loopd.repo.git import Repo
from loopd.repo.packages.install_commands import installs_dependencies
from loopd.repo.workspace import Workspace
from loopd.state.events import Progress
from loopd.state.store import Journal
from loopd.system import lock, orphans
from loopd.targets import bytecode
from loopd.targets.address import ServiceAddress
from loopd.targets.builds import Builds, scan
from loopd.targets.environment import Environment, fill
from loopd.targets.go import GoToolchain
from loopd.targets.in_process import in_process
from loopd.targets.kept_data import KeptData, NoEarlierDatabase, sqlite_files
from loopd.targets.sandboxing import private_temp, remove_private_temp, with_dependencies
from loopd.targets.shell import Shell, database_server, expand
from loopd.targets.target import Code, Live
from loopd.text import one_line

if TYPE_CHECKING:
    from loopd.targets.database_use import DatabaseUse
    from loopd.targets.postgres import Databases

DATABASES_NOTE = "databases-"  # and the run's id, since a server that is down keeps one beyond the next run


class Isolation:
    def __init__(
        self, settings: Settings, repo: Repo, workspace: Workspace, shell: Shell, journal: Journal | None
    ) -> None:
        self.settings = settings
        self.target, self.data = settings.config.target, settings.config.data
        self.repo = repo
        self.workspace = workspace
        self.shell = shell
        self.ledger = shell.ledger
        self.sandbox = shell.sandbox
        self.journal = journal
        if not self.data.postgres and (warning := database_warning(settings.config)):
            self._note("database", warning)
        self._go = GoToolchain(self.target, shell, self._note)
        self._builds: Builds | None = None
        self._databases: Databases | None = None
        self._with_tests: dict[tuple[str, str], str] = {}  # by the commits of the code and of the tests
        self._own: set[str] = set()  # commits that are known to hold no patch

    @contextmanager
    def open(self, code: Code, url: str | None = None, **placeholders: str) -> Iterator[Environment]:
        """Give the environment of one pass. Raise WillNotStart if its build, reset or prepare fails."""
        with ExitStack() as stack:
            if code.commit is None and not code.tests_of and not self._must_spare_the_users_tree():
                bytecode.drop_stale(self.repo)
                placeholders |= self._fresh_database(stack, "")
                yield self.shell.environment(self.repo.root, url, **placeholders)
            elif code.commit is None:
                # A patch may have left something in the worktree, such as among its dependencies.
                code = replace(code, commit=snapshot.take(self.repo).commit)
                yield self._in_worktree(stack, code, url, placeholders, confined=self.sandbox.has_run_a_patch)
            elif code.migrated_from:
                self.admit(code)
                yield self._upgraded(stack, code, url, placeholders)
            elif code.starts_empty:
                self.admit(code)
                yield self._from_nothing(stack, code, url, placeholders)
            else:
                self.admit(code)
                yield self._in_worktree(stack, code, url, placeholders, confined=True)

    def admit(self, code: Code) -> None:
        """Raise Untried if this code holds a patch and cannot be confined."""
        if self.target.sandbox != "off" and not self.sandbox.has_run_a_patch and self.holds_a_patch(code):
            self.sandbox.admit_patch()
            if lack := self.sandbox.lack():
                self._note("sandbox", f"Patched code runs without some or all limits: {lack}.")

    def holds_a_patch(self, code: Code) -> bool:
        """Tell whether it is other than the user's own: a snapshot of their tree, or its history."""
        if code.overlay or not code.commit or code.commit in self._own:
            return bool(code.overlay)
        own = {self.workspace.base.commit, self.workspace.latest.commit}
        is_own = code.commit in own or any(self.repo.is_ancestor(code.commit, each) for each in own)
        # Every patch grows from HEAD. Another branch, or a commit from before a rebase, is the user's.
        if is_own or not self.repo.is_ancestor(self.workspace.base.head or self.workspace.base.commit, code.commit):
            self._own.add(code.commit)
        return code.commit not in self._own

    def database_use(self, code: Code, environment: Environment, suite: str | None = None) -> "DatabaseUse | None":
        """Begin to count the connections to the pass's database, unless the service or suite is known to use it."""
        if not self._databases or suite in self._databases.users:
            return None
        from loopd.targets.database_use import DatabaseUse  # noqa: PLC0415

        name = environment.placeholders["database"]
        return DatabaseUse(self._databases, name, self.settings, self.repo.home, code.commit is None, suite)

    def reset_data(self, environment: Environment) -> None:
        if self.data.reset:
            self._run_step("data.reset", self.data.reset, environment)

    def close(self) -> None:
        if self.sandbox.has_run_a_patch and (refused := sorted(self.sandbox.accesses.addresses)[:10]):
            text = f"The sandbox refused connections to {', '.join(map(one_line, refused))}."
            self._note("sandbox", f"{text} If the service needs one, list it in target.connect.")
        if self._builds:
            self._builds.close()
        if self._databases:
            try:
                self._databases.close()
            except UserError as error:
                self._note("database", str(error))

    def _must_spare_the_users_tree(self) -> bool:
        """Tell whether a pass in the user's tree would write to it, or begin in another state than later passes."""
        target = self.target
        if target.build or target.prepare or target.copied or self.data.reset or self._installs:
            return True
        return lock.is_held(self.settings.project / ".next" / "dev" / "lock")  # `next dev` allows no second one

    @cached_property
    def _installs(self) -> bool:
        return installs_dependencies(self.target, self.settings.project)

    def _in_worktree(
        self, stack: ExitStack, code: Code, url: str | None, placeholders: dict[str, str], confined: bool
    ) -> Environment:
        environment, version = self._built(stack, code, url, placeholders, confined)
        if self.target.start or not self.target.url:
            self.reset_data(environment)
        if self.target.prepare:
            self._prepare(self.target.prepare, version, environment)
        return environment

    def _upgraded(self, stack: ExitStack, code: Code, url: str | None, placeholders: dict[str, str]) -> Environment:
        """Prepare one database twice, as a deployment does: by the earlier commit, and then by this code."""
        placeholders, prepare = placeholders | self._fresh_database(stack, ""), self.target.prepare or ""
        kept = KeptData(Path(stack.enter_context(TemporaryDirectory(prefix="loopd-data-"))))
        try:
            with ExitStack() as earlier:
                environment, _ = self._built(
                    earlier, Code(code.migrated_from, built=code.built), url, placeholders, confined=True
                )
                with kept.saving([environment.tree, private_temp(environment.tree)]):
                    self.reset_data(environment)
                    self._run_step("target.prepare", prepare, environment)
        except WillNotStart:
            raise NoEarlierDatabase("that commit's own build or target.prepare fails") from None
        if not (self._databases or self.data.reset or kept.holds_sqlite or self._copied_databases(environment)):
            raise NoEarlierDatabase("target.prepare wrote no SQLite file there, and [data] names no database")
        environment, _ = self._built(stack, code, url, placeholders, confined=True)
        kept.put_back()
        self._run_step("target.prepare", prepare, environment)
        return environment

    def _from_nothing(self, stack: ExitStack, code: Code, url: str | None, placeholders: dict[str, str]) -> Environment:
        placeholders = placeholders | self._fresh_database(stack, "", is_empty=True)
        environment, _ = self._built(stack, code, url, placeholders, confined=True)
        for path in self._copied_databases(environment):
            path.unlink()
            path.with_name(f"{path.name}-wal").unlink(missing_ok=True)
        self.reset_data(environment)
        self._run_step("target.prepare", self.target.prepare or "", environment)
        return environment

    def _copied_databases(self, environment: Environment) -> list[Path]:
        return sqlite_files([environment.tree / file for file in self.workspace.scratch().untracked.copies])

    def _built(
        self, stack: ExitStack, code: Code, url: str | None, placeholders: dict[str, str], confined: bool
    ) -> tuple[Environment, str]:
        """Check the code out and build it, with a database unless it is given one. Also name its version."""
        tree = self._check_out(code)
        stack.callback(remove_private_temp, tree)
        version = self._version(code, confined and self.sandbox.is_on)
        if "database" not in placeholders:
            placeholders = placeholders | self._fresh_database(stack, version)
        environment = self.shell.unconfined_environment(tree, url, **placeholders)
        if confined:
            environment = with_dependencies(
                self.sandbox.around(environment), self.workspace.scratch(), code.reads_history
            )
        else:
            self.sandbox.make_writable()
        environment = self._with_its_database_only(stack, environment)
        if not environment.folder.is_dir():
            raise WillNotStart("The project's folder is not in that commit.", "Commit it, or stop ignoring it.")
        environment = self._go.set_up(environment, code.traced)
        if self.target.build and code.built:
            self._build(self.target.build, version, environment)
        return environment, version

    def _check_out(self, code: Code) -> Path:
        scratch = self.workspace.scratch()
        if self._builds:
            self._builds.take_out()
            scratch.shown = None  # the build may have rewritten files that git holds
        remove_private_temp(scratch.root)
        scratch.checkout(self._commit_of(code), code.overlay)
        bytecode.drop_stale(scratch.git)
        return scratch.root

    def _commit_of(self, code: Code) -> str:
        if not code.commit or not code.tests_of:
            return code.commit or ""
        if (pair := (code.commit, code.tests_of)) not in self._with_tests:
            from loopd.targets.other_tests import with_tests_of  # noqa: PLC0415

            # Old code needs its own manifests. Newer code must not be able to change how the tests run.
            is_older = code.tests_of == self.workspace.base.commit
            self._with_tests[pair] = with_tests_of(self.repo, self.settings, *pair, with_manifests=not is_older)
        return self._with_tests[pair]

    def _version(self, code: Code, is_sandboxed: bool) -> str:
        """Name the code's contents. What was made outside the sandbox does not show that it can be made inside."""
        if not self.target.build and not self.target.prepare:
            return ""
        contents = (self.repo.resolve(self._commit_of(code), "tree"), sorted(code.overlay.items()), is_sandboxed)
        trial = self.sandbox.trial
        limits = trial and (sorted(trial.added), trial.enforced, trial.watched)
        return hashlib.sha256(repr((contents, limits)).encode()).hexdigest()

    def _fresh_database(self, stack: ExitStack, version: str, is_empty: bool = False) -> dict[str, str]:
        """Make the pass's database, and give the placeholders that name it."""
        if not (server := database_server(self.settings)):
            return {}
        if self._databases is None:
            if problem := database_warning(self.settings.config):
                raise UserError(problem, 'Set DATABASE_URL = "{database_url}" in target.env, or remove data.postgres.')
            from loopd.targets.postgres import Databases  # noqa: PLC0415

            note = DATABASES_NOTE + self.shell.run_id
            self._databases = Databases(server, self.data.template, self.ledger, note, self.shell.seconds)
        name = stack.enter_context(self._databases.fresh(version, is_empty))
        return {"database": name, "database_url": server.naming(name)}

    def _with_its_database_only(self, stack: ExitStack, environment: Environment) -> Environment:
        """Where the network is limited, lead the pass to a relay, since the server has the user's databases too."""
        if not self._databases or not environment.limits or environment.limits.connect is None:
            return environment
        from loopd.targets.database_relay import DatabaseRelay  # noqa: PLC0415

        name, makes_its_own = environment.placeholders["database"], not environment.url
        relay = DatabaseRelay(self._databases.address(), name, makes_its_own, environment.limits.accesses.databases)
        stack.callback(relay.close)
        return relay.lead(environment, self._databases.url, {**self.settings.dotenv, **environment.variables})

    def _build(self, command: str, version: str, environment: Environment) -> None:
        tree = environment.tree
        if self._builds is None:
            linked = [self.settings.project / path for path in self.target.link]
            self._builds = Builds(tree, private_temp(tree), linked, has_output_elsewhere=bool(self.target.stop))
        version += fill(command, environment.placeholders)  # a build that is told the port may have baked it in
        version += environment.command_variables.get("GOFLAGS", "")  # a traced build is another build
        if not self._builds.put_back(version):
            self._builds.make(version, lambda: self._run_step("target.build", command, environment))

    def _prepare(self, command: str, version: str, environment: Environment) -> None:
        """Run it, unless the database is a copy of one that it has prepared, and that was all that it did."""
        databases = self._databases
        if databases is None or self.data.reset or "{port}" in command:
            self._run_step("target.prepare", command, environment)
        elif not databases.is_prepared(version):
            before = scan([environment.tree])
            self._run_step("target.prepare", command, environment)
            if scan([environment.tree]) == before:
                databases.keep(version, environment.placeholders["database"])

    def _run_step(self, key: str, command: str, environment: Environment) -> None:
        """Run a command without which the service cannot start."""
        if self.journal:
            self.journal.emit(Progress(text=f"Running {key}", within=True))
        environment = environment.with_variables(**{orphans.RUN_TAG: self.shell.run_id})
        done = self.shell.run(command, environment)
        if not done.ok:
            remedy = f"Try {key} by hand in a fresh clone. Bring in ignored files with target.link or target.copy."
            raise WillNotStart(self.shell.failure(key, done), remedy)

    def _note(self, topic: str, text: str) -> None:
        if self.journal:
            self.journal.note(topic, text)


class IsolatedTarget:
    """Every kind of target hands these parts of `Target` to its isolation."""

    def __init__(self, isolation: Isolation) -> None:
        self.isolation = isolation
        self.config, self.repo = isolation.target, isolation.repo
        self.shell, self.ledger = isolation.shell, isolation.ledger
        self.headers: Mapping[str, str] = {
            name: expand(text, self.shell.settings, f"target.headers.{name}")
            for name, text in self.config.headers.items()
        }

    @contextmanager
    def without_service(self, code: Code, suite: str, todays_tests: bool) -> Iterator[Live]:
        if todays_tests and code.commit and not code.tests_of:
            code = replace(code, tests_of=self.isolation.workspace.base.commit)
        code = replace(code, built=self.isolation.settings.config.all_suites[suite].needs_build)
        with closing(ServiceAddress(None)) as address:  # target.env may hold {port}, for the sake of a live suite
            port = str(address.port)
        # The runner is traced, and not the build: `go test` counts lines itself.
        with self.isolation.open(replace(code, traced=False), port=port) as environment:
            database = self.isolation.database_use(code, environment, suite)
            with in_process(environment, self.repo.root, code.traced, database) as live:
                yield live

    def prepared(self, code: Code) -> AbstractContextManager[Environment]:
        return self.isolation.open(code)

    def reloaded(self) -> AbstractContextManager[None]:
        return nullcontext()

    def restore(self) -> str | None:
        return None

    def close(self) -> None:
        self.isolation.close()


def database_warning(config: Config) -> str | None:
    """Say so if the service is not told of its fresh database, or is told of one that it does not get."""
    target = config.target
    commands = (target.start, target.prepare, target.build, config.data.reset)
    told = " ".join([*filter(None, commands), *target.env.values()])
    is_told = "{database}" in told or "{database_url}" in told
    if config.data.postgres and not is_told:
        return "Neither target.env nor target.start holds {database_url}, so the service uses a database of its own."
    if (target.start or config.has_in_process_suite) and is_told and not config.data.postgres:
        return "{database} and {database_url} are not filled in, since data.postgres is not set."
    return None
