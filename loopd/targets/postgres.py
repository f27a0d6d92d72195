"""Make and drop the PostgreSQL databases of a run. Only a config with `data.postgres` loads this module."""

import os
import re
import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import psycopg
from psycopg import errors, sql
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from loopd.errors import UserError
from loopd.state.notes import NoteFolder
from loopd.system.polling import poll
from loopd.system.process import uninterrupted
from loopd.targets.database_relay import ServerAddress, is_named_after
from loopd.targets.database_url import DatabaseUrl
from loopd.text import one_line

CONNECT_SECONDS = 10
LOCK_SECONDS = 10
OLDEST_SERVER = 13  # the first that can drop a database which still has connections
MAX_TEMPLATES = 8
DEFAULT_TEMPLATE = "template1"  # as for createdb, so it has the extensions that were installed for every database
LATE_STATISTICS_SECONDS = 0.7  # before version 15, a collector publishes them twice a second
EXIT_SECONDS = 0.3  # for the session of a command that has ended
ROOT_CERTIFICATES = "~/.postgresql/root.crt"


class DatabaseInUse(UserError):
    """Another connection keeps a database from being copied, or another run holds it."""


class Session(NamedTuple):
    pid: int
    database: str
    client_port: int | None


class Sessions(NamedTuple):
    open: frozenset[Session]
    ever: dict[str, int]  # for each database, a number that grows with every session
    server_port: int


class Databases:
    """A run's databases have names that start with its `owner`, and each is in the ledger before it exists.

    Our connection holds an advisory lock on the owner. So whoever cleans up after a kill waits for a statement that
    the server is still running, and leaves alone the databases of a run that is alive.
    """

    def __init__(self, url: DatabaseUrl, template: str | None, ledger: NoteFolder, note: str, seconds: float) -> None:
        self.url = url
        self.template = template
        self.ledger = ledger
        self.note = note
        self.seconds = seconds
        left = ledger.get(note) or {}
        self.owner: str = left.get("owner") or f"loopd_{os.urandom(6).hex()}"
        self._names: list[str] = [name for name in left.get("names", ()) if name.startswith("loopd_")]
        self.users: set[str | None] = set()  # the suites that have connected to one of them, and None for the service
        self._made = 0
        self._seed: str | None = None
        self._prepared: dict[str, str] = {}  # for each version of the code, least recently used first
        self._connection: psycopg.Connection[Any] | None = None

    def is_prepared(self, version: str) -> bool:
        return version in self._prepared

    @contextmanager
    def fresh(self, version: str, is_empty: bool = False) -> Iterator[str]:
        """Give the name of a new database: a copy of the one kept for this version, else of data.template."""
        if version in self._prepared:
            source = self._prepared[version] = self._prepared.pop(version)
        elif self.template and not is_empty:
            # Copied once, since its owner may change it, or connect to it, while we run.
            source = self._seed = self._seed or self._create(self.template)
        else:
            source = DEFAULT_TEMPLATE
        name = self._create(source)
        try:
            yield name
        finally:
            with suppress(UserError):  # `close` tries again, and reports it
                self._drop(name)

    def keep(self, version: str, name: str) -> None:
        """Have later passes of this version start from the database as it is now, if a copy would be the same."""
        query = sql.SQL(
            "SELECT 1 FROM pg_database d WHERE datname = {} AND datacl IS NULL"
            " AND NOT EXISTS (SELECT 1 FROM pg_db_role_setting WHERE setdatabase = d.oid)"
        )
        if not self._execute(query.format(name)).fetchone():
            return  # a copy gets none of the database's own grants and settings
        with suppress(DatabaseInUse):
            self._prepared[version] = self._create(name)
        if len(self._prepared) > MAX_TEMPLATES:
            self._drop(self._prepared.pop(next(iter(self._prepared))))

    @property
    def lag(self) -> float:
        """Give the seconds for which a session that has ended may be missing from the statistics."""
        return LATE_STATISTICS_SECONDS if self._connect().info.server_version < 15 * 10_000 else 0

    def sessions(self) -> Sessions:
        """List the open sessions first, so that one which ends meanwhile is in the count."""
        others = "SELECT pid, datname, client_port FROM pg_stat_activity WHERE pid <> pg_backend_pid()"
        rows = self._execute(sql.SQL(others + " AND usesysid IS NOT NULL AND datname IS NOT NULL").format())
        now = frozenset(map(Session._make, rows))
        # Version 13 counts no sessions, but each one makes a transaction. So do our own queries.
        counts = sql.SQL(
            "SELECT datname, coalesce((to_jsonb(d) ->> 'sessions')::bigint,"
            " CASE WHEN datname = current_database() THEN 0 ELSE xact_commit + xact_rollback END)"
            " FROM pg_stat_database d"
        )
        counted = self._execute(counts.format())
        return Sessions(now, dict(counted), counted.connection.info.port)

    def settled_sessions(self, name: str) -> Sessions:
        """Give the sessions, once those of the commands that have used this database are counted."""
        poll(lambda: all(each.database != name for each in self.sessions().open), EXIT_SECONDS)
        time.sleep(self.lag)
        return self.sessions()

    def address(self) -> ServerAddress:
        """Say where and how our own connection reached the server."""
        connection = self._connect()
        used = {each.keyword.decode(): os.fsdecode(each.val or b"") for each in connection.pgconn.info}
        try:
            tls = _tls_context(used) if connection.pgconn.ssl_in_use else None
        except OSError as error:
            problem = f"The certificates in data.postgres cannot be loaded: {error.strerror or error}."
            raise UserError(problem, "Give sslrootcert, sslcert and sslkey as PEM files.") from None
        return ServerAddress(connection.info.host, connection.info.hostaddr, connection.info.port, tls)

    def close(self) -> None:
        """Drop them all. Those that cannot be dropped stay in the ledger."""
        self._seed, self._prepared = None, {}
        try:
            for name in list(self._names):
                self._drop(name)
        except UserError as error:
            problem = f"These databases could not be dropped: {', '.join(self._names)}. {error.problem}"
            raise UserError(problem, "The next run tries again.") from None
        finally:
            self._disconnect()

    def _create(self, source: str) -> str:
        self._connect()  # a server that cannot be reached leaves nothing to note
        self._made += 1
        name = f"{self.owner}_{self._made}"
        self._note([*self._names, name])
        statement = sql.SQL("CREATE DATABASE {} TEMPLATE {}").format(sql.Identifier(name), sql.Identifier(source))
        self._execute(statement)
        return name

    def _drop(self, name: str) -> None:
        with uninterrupted():
            alike = sql.SQL("SELECT datname FROM pg_database WHERE strpos(datname, {}) > 0").format(name)
            for (each,) in self._execute(alike).fetchall():
                if is_named_after(each, name):
                    self._execute(sql.SQL("DROP DATABASE IF EXISTS {} WITH (FORCE)").format(sql.Identifier(each)))
            self._note([each for each in self._names if each != name])

    def _note(self, names: list[str]) -> None:
        if names:
            self.ledger.put(self.note, {"server": self.url.public, "owner": self.owner, "names": names})
        else:
            self.ledger.drop(self.note)
        self._names = names

    def _execute(self, statement: sql.Composed) -> psycopg.Cursor[Any]:
        connection = self._connect()
        try:
            return connection.execute(statement)
        except psycopg.Error as error:
            raise self._explain(error) from None

    def _connect(self) -> psycopg.Connection[Any]:
        if self._connection:
            try:
                self._connection.execute("")
                return self._connection
            except psycopg.Error:  # it was idle for too long, or a signal cut a statement short
                self._disconnect()
        known = {option.keyword.decode() for option in psycopg.pq.Conninfo.get_defaults()}
        url = self.url.for_libpq(known)
        try:
            url = make_conninfo(url, connect_timeout=CONNECT_SECONDS, **_system_certificates(url))
            connection = psycopg.connect(url, autocommit=True, prepare_threshold=None)
        except psycopg.Error as error:
            is_silent = isinstance(error, errors.ConnectionTimeout) or (
                isinstance(error, psycopg.OperationalError) and _is_down(url)
            )
            raise UserError(
                f"Cannot connect to PostgreSQL at {self.url.public}: {self._said(error)}",
                "Start the server, or mend data.postgres." if is_silent else "Mend data.postgres.",
            ) from None
        try:
            self._claim(connection)
        except BaseException:
            connection.close()
            raise
        self._connection = connection
        return connection

    def _claim(self, connection: psycopg.Connection[Any]) -> None:
        if connection.info.server_version < OLDEST_SERVER * 10_000:
            raise UserError(f"data.postgres needs PostgreSQL {OLDEST_SERVER} or later.", "Give it a newer server.")
        try:
            for setting, seconds in (("lock_timeout", LOCK_SECONDS), ("statement_timeout", self.seconds)):
                connection.execute("SELECT set_config(%s, %s, false)", [setting, f"{seconds * 1000:.0f}"])
            connection.execute("SELECT pg_advisory_lock(hashtextextended(%s, 0))", [self.owner])
        except errors.LockNotAvailable:
            raise DatabaseInUse("The run that made them is still connected.", "Let it end.") from None
        except psycopg.Error as error:
            raise self._explain(error) from None

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def _explain(self, error: psycopg.Error) -> UserError:
        problem = f"PostgreSQL at {self.url.public} refused: {self._said(error)}"
        if isinstance(error, errors.ObjectInUse):
            remedy = "A database cannot be copied while it is in use. Disconnect, or name a copy in data.template."
            return DatabaseInUse(problem, remedy)
        if isinstance(error, errors.InsufficientPrivilege):
            remedy = "The role needs `ALTER ROLE name CREATEDB`. It can copy a data.template that it owns, or one "
            return UserError(problem, remedy + "that is marked with `ALTER DATABASE name IS_TEMPLATE true`.")
        if isinstance(error, errors.InvalidCatalogName):
            return UserError(problem, "Create that database, or mend data.template.")
        return UserError(problem, "Check the server's log and its free disk space.")

    def _said(self, error: psycopg.Error) -> str:
        text = str(error)
        for password in self.url.passwords:  # libpq quotes one that it cannot decode
            text = re.sub(rf'(?<=[":=]){re.escape(password)}(?=["@&])', "...", text)
        return one_line(text, 600)


def _is_down(url: str) -> bool:
    """Ask without TLS, since a server that lacks it counts as silent otherwise."""
    plain = make_conninfo(url, sslmode="disable", sslrootcert="")
    return psycopg.pq.PGconn.ping(plain.encode()) == psycopg.pq.Ping.NO_RESPONSE


def _system_certificates(url: str) -> dict[str, str]:
    """Trust the system's authorities if no others are given, as most drivers do and libpq does not."""
    options = conninfo_to_dict(url)
    is_given = options.get("sslrootcert") or os.environ.get("PGSSLROOTCERT") or _default_root().exists()
    if is_given or not str(options.get("sslmode")).startswith("verify"):
        return {}
    return {"sslrootcert": ssl.get_default_verify_paths().cafile or "system"}


def _default_root() -> Path:
    return Path(os.path.expanduser(ROOT_CERTIFICATES))


def _tls_context(options: dict[str, str]) -> ssl.SSLContext:
    """Check the server, and show a certificate to it, as libpq does with these options."""
    context, root = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), options["sslrootcert"] or _default_root()
    context.check_hostname = options["sslmode"] == "verify-full"
    if root == "system":
        context.load_default_certs()
    elif options["sslmode"].startswith("verify") or os.path.exists(root):
        context.load_verify_locations(root)
    else:
        context.verify_mode = ssl.CERT_NONE
    if os.path.exists(certificate := options["sslcert"] or _default_root().with_name("postgresql.crt")):
        key = options["sslkey"] or _default_root().with_name("postgresql.key")
        context.load_cert_chain(certificate, key, lambda: options["sslpassword"])
    return context


def drop_noted(ledger: NoteFolder, note: str, configured: DatabaseUrl | None, seconds: float) -> None:
    """Drop the databases in a killed run's note. The note holds no password, so that comes from the config."""
    noted = DatabaseUrl.parse((ledger.get(note) or {}).get("server", ""))
    url = configured if configured and configured.public == noted.public else noted
    Databases(url, None, ledger, note, seconds).close()
