"""What every kind of target offers."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from loopd.results import LogLines
from loopd.targets.environment import Environment

if TYPE_CHECKING:
    from loopd.trace.tracer import Tracer


@dataclass(frozen=True)
class Code:
    """One version of the code."""

    commit: str | None = None  # None is whatever the user has
    overlay: Mapping[str, bytes] = field(default_factory=dict)
    traced: bool = False
    passing: frozenset[str] = frozenset()  # a traced pass records only the lines of these, since values cost more
    lists_routes: bool = False  # True lets `Live.route_tables` ask the service's framework
    recorded: bool = True  # False keeps the recording proxy out of the pass
    logged: bool = False  # True gives the invariants that pass the service's log too
    until_failure: bool = False  # True lets a suite skip what follows its first failure
    reads_history: bool = True  # False withholds git's objects, in which hidden invariants can be found
    tests_of: str | None = None  # for a suite that is not live: a commit whose tests and runner's config judge it
    built: bool = True  # False skips target.build
    migrated_from: str | None = None  # a commit whose `prepare` has run on the database before this code's does
    starts_empty: bool = False  # without data.template, and without the SQLite files of target.copy


@dataclass(frozen=True)
class Live:
    """A service that is up, or on its way."""

    environment: Environment
    wait: Callable[[float], None]  # until it is ready, or until this time.monotonic()
    log: Callable[[], LogLines]
    death: Callable[[], str | None] = lambda: None
    flush_log: Callable[[], None] = lambda: None
    tracer: "Tracer | None" = None
    route_tables: Callable[[], list[dict[str, Any]]] = list  # as OpenAPI documents; call it once, after `wait`
    stop: Callable[[], None] = lambda: None  # ends a started service early, and leaves its environment
    # Raises if the service has not used the pass's database. It is told whether the whole suite ran and passed.
    insist_on_database: Callable[[bool], None] = lambda _: None
    raise_if_stopped: Callable[[], None] = lambda: None  # for using another database, so the runner must not restart
    ignoring_connections: Callable[[], AbstractContextManager[None]] = nullcontext  # to it, by a command


class Target(Protocol):
    def serve(self, code: Code) -> AbstractContextManager[Live]:
        """Serve this code. Raise WillNotStart if it does not come up, and CannotJudge if the URL is not ours.

        Raise Untried, before it runs, if it holds a patch that cannot be confined.
        """

    def without_service(self, code: Code, suite: str, todays_tests: bool) -> AbstractContextManager[Live]:
        """Give the environment and data of a pass, for a suite that is not live. It raises as `serve` does."""

    def prepared(self, code: Code) -> AbstractContextManager[Environment]:
        """Give the environment of a pass with no service in it, for a command such as `commands.require`."""

    def reloaded(self) -> AbstractContextManager[None]:
        """After the block, in which the user's files change, wait for a server that reloads them."""

    def restore(self) -> str | None:
        """Have the URL serve the user's branch again if a run left other code on it, and say what was done."""

    def close(self) -> None:
        """Remove what was kept from one pass to the next."""
