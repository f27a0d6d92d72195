"""Try settings before `init` writes them: in the scratch worktree and the sandbox, with no network.

So the code can reach none of the user's data, and each refusal shows a store that it would have used.
"""

import json
import re
import shlex
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import httpx

from loopd.config.load import load
from loopd.errors import Busy, Interrupted, OverBudget, UserError
from loopd.limits import SeenAccess, TrialLimits
from loopd.onboarding import templates
from loopd.onboarding.adoption import AdoptedSuite
from loopd.onboarding.databases import PASSWORD, Parts
from loopd.onboarding.project import SQLITE_SUFFIXES, ProjectFiles, TargetSetup
from loopd.onboarding.service_checks import trial_run
from loopd.onboarding.variables import Variable
from loopd.repo.snapshot import INSTALLED
from loopd.results import Selection
from loopd.run.context import Context
from loopd.steps.verdicts import Verdicts
from loopd.system import sandbox
from loopd.system.process import stoppable
from loopd.targets.target import Code

POLL_SECONDS = 0.2
PAGE_SECONDS = 20
_NAME_SERVICE = re.compile(r":53$|/nscd/|/systemd/|/dbus/|/sss/|^/dev/log$")
_SERVER_SOCKET = re.compile(r"/[\w./-]{1,100}/\.s\.PGSQL\.\d+")
_PRINT_DATABASE = (
    "import json; from django.conf import settings; "
    "print('\\nDATABASE', json.dumps(settings.DATABASES['default'], default=str))"
)


@dataclass(frozen=True)
class Seen:
    error: UserError | None = None
    verdicts: Verdicts | None = None
    pages: tuple[str, ...] = ()  # that the service answered without a server error
    left_its_database_alone: bool = False
    addresses: tuple[str, ...] = ()  # to which the sandbox refused a connection
    databases: tuple[str, ...] = ()  # which the relay refused
    looked_up_a_host: bool = False
    files_outside: tuple[str, ...] = ()  # SQLite files that the sandbox refused
    files_made: tuple[str, ...] = ()  # SQLite files in the worktree, from the project's folder

    @property
    def failures(self) -> frozenset[str]:
        return self.verdicts.having("failed", "timeout", "infra") if self.verdicts else frozenset()

    @property
    def reached_out(self) -> bool:
        """Tell whether it tried to use a store that is not the pass's. A failed look-up counts if it did harm."""
        has_lost_a_host = self.looked_up_a_host and (self.error or self.failures)
        return bool(self.addresses or self.databases or self.files_outside or has_lost_a_host)

    @property
    def works(self) -> bool:
        return not self.error and not self.reached_out and (self.verdicts is None or bool(self.verdicts.passing))


_Action = Callable[[Context, Code, frozenset[str] | None], Seen]


def why_no_trials() -> str | None:
    if why := sandbox.why_unavailable():
        return f"there is no sandbox here, since {why}"
    return None if sandbox.can_limit_the_network() else "the sandbox cannot limit the network here"


def start(project: ProjectFiles, setup: TargetSetup, watched: frozenset[str] | None) -> Seen:
    """Start the service, and ask for the pages that a first invariant would."""

    def action(context: Context, code: Code, _: frozenset[str] | None) -> Seen:
        with context.target.serve(code) as live:
            live.wait(context.budget.deadline)
            pages = tuple(page for page in setup.pages if _answers(live.environment.url + page))
            try:
                live.insist_on_database(True)
            except UserError:
                return Seen(pages=pages, left_its_database_alone=True)
        return Seen(pages=pages)

    return _tried(project, setup, [AdoptedSuite("", ("invariants",))], action, watched)


def run_tests(
    project: ProjectFiles, suites: Sequence[AdoptedSuite], setup: TargetSetup, watched: frozenset[str] | None
) -> Seen:
    def action(context: Context, code: Code, only: frozenset[str] | None) -> Seen:
        with context.runner(Selection()) as runner:
            return Seen(verdicts=runner.run(code, only))

    return _tried(project, setup, suites, action, watched)


def django_database(project: ProjectFiles, setup: TargetSetup, manage: Path) -> Parts:
    """Ask Django for its PostgreSQL server and login."""
    command = shlex.join([project.own_python or "python", str(manage), "shell", "-c", _PRINT_DATABASE])
    bare = TargetSetup(start=command, env=setup.env)
    with suppress(UserError, OverBudget, OSError), _confined(project, bare, []) as (context, code, _):
        with context.target.prepared(code) as environment:
            printed = re.search(r"^DATABASE (\{.*\})$", context.shell.run(command, environment).text, re.MULTILINE)
        settings = json.loads(printed[1]) if printed else {}
        if "postg" in settings.get("ENGINE", ""):
            parts = ("host", "port", "user", "password")
            return {part: Variable("", str(settings.get(part.upper()) or ""), False) for part in parts}
    return {}


def _answers(url: str) -> bool:
    with suppress(httpx.HTTPError):
        return not httpx.get(url, timeout=PAGE_SECONDS, trust_env=False).is_server_error
    return False


@contextmanager
def _confined(
    project: ProjectFiles, setup: TargetSetup, suites: Sequence[AdoptedSuite], watched: bool = False
) -> Iterator[tuple[Context, Code, SeenAccess]]:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "loopd.toml")
        file.write_text(
            templates.config(replace(setup, disposable=False), suites, project.own_python), "utf-8", "replace"
        )
        settings = load(project.folder, project.root, file)
    # npm's look for a newer npm would seem to be the project's.
    added = {"npm_config_update_notifier": "false"}
    added |= {PASSWORD: setup.database.password} if setup.database and setup.database.password else {}
    with (
        trial_run(project.repo, replace(settings, environ={**settings.environ, **added})) as context,
        context.shell.sandbox.trying(TrialLimits(watched=watched)) as accesses,
    ):
        yield context, Code(context.workspace.base.commit), accesses


def _tried(
    project: ProjectFiles,
    setup: TargetSetup,
    suites: Sequence[AdoptedSuite],
    action: _Action,
    watched: frozenset[str] | None,
) -> Seen:
    """With `watched`, note the files that are refused, and run only those tests, if it names any."""
    seen, accesses = Seen(), SeenAccess()
    try:
        with (
            _confined(project, setup, suites, watched is not None) as (context, code, accesses),
            _stopped_at_a_refusal(accesses),
        ):
            seen = action(context, code, watched or None)
            seen = replace(seen, files_made=_databases_in(context))
    except Busy:
        raise
    except UserError as error:
        seen = Seen(error)
    except (OverBudget, OSError) as error:
        seen = Seen(UserError(f"Stopped early: {error}.", "Check the disk space and permissions."))
    # While the server is down, its socket is missing, so the sandbox has nothing to refuse.
    said = [str(seen.error), *(result.message for result in (seen.verdicts.results if seen.verdicts else ()))]
    return replace(
        seen,
        addresses=_stores(accesses) or tuple(_SERVER_SOCKET.findall("\n".join(said))[:1]),
        databases=tuple(sorted(accesses.databases)),
        looked_up_a_host=any(each.endswith(":53") for each in accesses.addresses),
        files_outside=tuple(sorted(str(path) for path in accesses.written if _is_sqlite(path))),
    )


def _stores(accesses: SeenAccess) -> tuple[str, ...]:
    return tuple(each for each in sorted(accesses.addresses.copy()) if not _NAME_SERVICE.search(each))


@contextmanager
def _stopped_at_a_refusal(accesses: SeenAccess) -> Iterator[None]:
    """End the block, as a stop signal would, once the code is refused a store. It might retry for minutes."""
    ended, was_refused, main = threading.Event(), threading.Event(), threading.get_ident()

    def watch() -> None:
        while not ended.wait(POLL_SECONDS):
            if _stores(accesses) or accesses.databases:
                was_refused.set()
                signal.pthread_kill(main, signal.SIGTERM)
                return

    try:
        with stoppable():
            (thread := threading.Thread(target=watch, daemon=True)).start()
            try:
                yield
            finally:
                ended.set()
                thread.join()
    except Interrupted as stop:
        if not was_refused.is_set() or stop.signal_number != signal.SIGTERM:
            raise


def _databases_in(context: Context) -> tuple[str, ...]:
    scratch = context.workspace.scratch()
    folder = scratch.root / context.settings.from_root()
    untracked = (scratch.root / name for name in scratch.git.fields("ls-files", "-z", "--others", "--", str(folder)))
    found = (path.relative_to(folder) for path in untracked if not path.is_symlink() and _is_sqlite(path))
    # Tools keep caches in such files too, as in .coverage.
    return tuple(str(path) for path in found if not any(part[0] == "." or part in INSTALLED for part in path.parts))


def _is_sqlite(path: Path) -> bool:
    if path.suffix in SQLITE_SUFFIXES or not path.is_file():
        return path.suffix in SQLITE_SUFFIXES
    with suppress(OSError), path.open("rb") as stream:
        return stream.read(16) == b"SQLite format 3\0"
    return False
