"""Make sure that the service, or a suite that is not live, uses the pass's database and not the user's own.

Once one pass of a run has connected, the others are not watched: a few invariants alone may need no database.
"""

import hashlib
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Protocol
from urllib.parse import unquote

import psutil

from loopd.config.load import Settings
from loopd.errors import UserError
from loopd.system.polling import poll
from loopd.targets.database_relay import is_named_after
from loopd.targets.database_url import DatabaseUrl
from loopd.targets.postgres import Databases, Sessions
from loopd.text import one_line

POLL_SECONDS = 0.02
SECOND_DATABASE_SECONDS = 0.1  # a service that has two may open the other one first
REMEDY = 'In target.env, set the variable that the service reads, such as DATABASE_URL = "{database_url}".'


class Processes(Protocol):
    def processes(self) -> list[psutil.Process]: ...

    def stop(self) -> None: ...


class DatabaseUse:
    """Make it after `prepare`, whose connections say nothing of the service."""

    def __init__(
        self, databases: Databases, name: str, settings: Settings, home: Path, is_users_code: bool, suite: str | None
    ) -> None:
        self.databases, self.name, self.settings = databases, name, settings
        self.is_users_code, self.suite = is_users_code, suite
        self._who = "The service" if suite is None else "The suite"
        target = settings.config.target
        self._told = " ".join([target.start or "", *target.env.values()])
        # This file shows that these settings have led the service to its database before.
        key = hashlib.sha256(repr((settings.project, target.start, target.env)).encode()).hexdigest()
        self._worked_before = home / f"database-{key[:12]}"
        self._before = databases.settled_sessions(name)
        self._lock, self._ended = threading.Lock(), threading.Event()
        self._thread: threading.Thread | None = None
        self._error: UserError | None = None

    @property
    def _was_used(self) -> bool:
        return self.suite in self.databases.users

    def watch(self, service: Processes) -> None:
        """Look now that it is ready, and go on looking, so as to stop it as soon as it turns to another database."""

        def keep_looking() -> None:
            try:
                while not self._ended.wait(POLL_SECONDS) and not self._look(service):
                    pass
            except UserError as error:
                self._error = error
                service.stop()

        if not self._thread and not self._look(service):
            self._thread = threading.Thread(target=keep_looking, daemon=True)
            self._thread.start()

    @contextmanager
    def ignoring_connections(self) -> Iterator[None]:
        """Do not take the connections of a command that runs in the block for the service's."""
        with self._lock:
            yield
            if not self._was_used:
                now = self.databases.settled_sessions(self.name)
                self._before = self._before._replace(ever={**self._before.ever, self.name: now.ever[self.name]})

    def insist(self, is_whole_and_green: bool) -> None:
        """Raise if the pass never connected. Where a fault or a selection explains that, it is let go."""
        self.close()
        if self._was_used or poll(lambda: self._has_connected(self.databases.sessions()), self.databases.lag):
            return
        if other := self._named_elsewhere(self.databases.sessions()):
            raise self._went_to(other)
        is_first_start = self.suite is None and self.is_users_code and not self._worked_before.exists()
        if (is_whole_and_green or is_first_start) and not self.databases.users:
            raise UserError(
                f"{self._who} never connected to the database that loopd made for the pass, so it may have used yours.",
                f"{REMEDY} If no invariant needs a database, remove data.postgres.",
            )

    def close(self) -> None:
        self._ended.set()
        if self._thread:
            self._thread.join()
        self.raise_if_stopped()

    def raise_if_stopped(self) -> None:
        if error := self._error:
            self._error = None
            raise error

    def _look(self, service: Processes) -> bool:
        """Tell whether the service has connected. Raise if it has connected to another database instead."""
        with self._lock:
            if self._was_used or self._has_connected(now := self.databases.sessions()):
                return True
            if not (other := self._held_elsewhere(now, service) or self._named_elsewhere(now)):
                return False
            time.sleep(SECOND_DATABASE_SECONDS)
            if self._has_connected(self.databases.sessions()):
                return True
            raise self._went_to(other)

    def _has_connected(self, now: Sessions) -> bool:
        if any(self._is_new_in(now, each) for each in now.ever if each and is_named_after(each, self.name)):
            self.databases.users.add(self.suite)
            with suppress(OSError):
                self._worked_before.touch()
        return self._was_used

    def _is_new_in(self, now: Sessions, database: str) -> bool:
        is_open = any(each.database == database for each in now.open - self._before.open)
        return is_open or now.ever.get(database, 0) > self._before.ever.get(database, 0)

    def _held_elsewhere(self, now: Sessions, service: Processes) -> str | None:
        """Name another database to which one of the service's own sockets leads."""
        new = {
            each.client_port: each.database for each in now.open - self._before.open if self._is_foreign(each.database)
        }
        for process in service.processes() if new else ():
            with suppress(psutil.Error):
                for link in process.net_connections("tcp"):
                    if link.raddr and link.raddr.port == now.server_port and link.laddr.port in new:
                        return new[link.laddr.port]
        return None

    def _named_elsewhere(self, now: Sessions) -> str | None:
        """Name a database that has had a new session, and whose URL is in a variable that target.env leaves as it is.

        This finds connections that are too short to be seen open.
        """
        for variable, value in {**self.settings.dotenv, **self.settings.environ}.items():
            if value.startswith("postgres") and variable not in self.settings.config.target.env:
                with suppress(UserError):
                    database = unquote(DatabaseUrl.parse(value).database)
                    if self._is_foreign(database) and self._is_new_in(now, database):
                        return database
        return None

    def _is_foreign(self, database: str) -> bool:
        """Tell whether it is neither the server's own database, nor a second one that the config gives the service."""
        told = re.sub(r"\$\{(\w+)\}", lambda found: self.settings.variable(found[1]) or "", self._told)
        is_ours = database == "postgres" or is_named_after(database, self.name)
        return not is_ours and not re.search(rf"(?<![^\s/=]){re.escape(database)}(?![^\s?])", told)

    def _went_to(self, database: str) -> UserError:
        return UserError(
            f"{self._who} connected to the database {one_line(database)}, "
            "and not to the one that loopd made for the pass. It was stopped.",
            f"{REMEDY} If it needs both, name that database in target.env too.",
        )
