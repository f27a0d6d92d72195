"""Propose the settings that give each pass a PostgreSQL database of its own. A trial tells whether they work."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from urllib.parse import quote

from loopd.errors import UserError
from loopd.onboarding import variables
from loopd.onboarding.project import Database, ProjectFiles
from loopd.onboarding.variables import Variable
from loopd.targets.database_url import DatabaseUrl

PASSWORD = "LOOPD_POSTGRES_PASSWORD"
USUAL_PORT = "5432"

_DATABASE_WORDS = {"DB", "DATABASE", "POSTGRES", "POSTGRESQL", "PG", "SQL", "SQLALCHEMY", "RDS"}
_OTHER_STORES = {"SHADOW", "MONGO", "MONGODB", "REDIS", "MYSQL"}
_STAGES = {"TEST", "TESTING", "DEV", "DEVELOPMENT"}
_PARTS = {
    **dict.fromkeys(("URL", "URI", "DSN", "STRING"), "url"),
    **dict.fromkeys(("NAME", "BASE", "DB", "DBNAME", "DATABASE"), "name"),
    **dict.fromkeys(("HOST", "HOSTNAME", "SERVER"), "host"),
    "PORT": "port",
    **dict.fromkeys(("USER", "USERNAME"), "user"),
    **dict.fromkeys(("PASS", "PASSWORD", "PWD"), "password"),
}
_LOCAL_HOST = re.compile(r"localhost|127\.0\.0\.1|\[?::1]?|0\.0\.0\.0|/.*|")
_NO_NAME = re.compile(r"(?i)true|false|yes|no|on|off|\d+|:memory:|.*\.(?:db|sqlite3?)")
_NAMES_POSTGRES = re.compile(r"""\b(?:psycopg|asyncpg|pg8000|postg(?:res|is))|["']pg["']""")

Parts = Mapping[str, Variable]  # one database's name, host, port, user and password


@dataclass(frozen=True)
class _Server:
    """A server and a login, as loopd.toml gives them."""

    url: str
    port: str
    parts: Mapping[str, str] = field(default_factory=dict)
    scheme: str = "postgresql"
    password: str = field(default="", repr=False)  # for PASSWORD, where the URL needs that


def on_reached_server(project: ProjectFiles, reached: Collection[str], django: Parts) -> Database | None:
    """Choose among the servers on this machine that the project's own code has tried to reach."""
    found = _Variables(project)
    for server in found.servers(django):
        if any(each == f"localhost:{server.port}" or each.endswith(f".s.PGSQL.{server.port}") for each in reached):
            return found.leading_to(server)
    return None


def as_the_project_names_it(project: ProjectFiles) -> Database | None:
    """Go by the variables alone, where no connection was seen. No server is contacted."""
    found = _Variables(project)
    code = "\n".join(project.sources.values())
    has_url = any(_url(each.value) and not each.is_sample for each in found.urls)
    is_set = any(parts["name"].is_set for parts in found.databases)
    if not has_url and not (is_set and _NAMES_POSTGRES.search(code) and "sqlite" not in code):
        return None
    named = (server for server in found.servers({}) if server is not _ANY_SERVER)
    if server := next(named, None):
        return found.leading_to(server)
    step = "The project names a server on another host, which may be in use, so data.postgres names this machine."
    database = found.leading_to(_ANY_SERVER)
    return database and replace(database, steps=(step,))


_ANY_SERVER = _Server(
    f"postgresql://postgres@localhost:{USUAL_PORT}/postgres",
    USUAL_PORT,
    {"host": "localhost", "port": USUAL_PORT, "user": "postgres"},
)


class _Variables:
    """The variables that seem to name a database, grouped by what else their names hold, such as DEV or TEST."""

    def __init__(self, project: ProjectFiles) -> None:
        self.urls: list[Variable] = []
        self.parts: list[tuple[str, Variable]] = []
        groups: dict[frozenset[str], dict[str, Variable]] = {}
        for each in sorted(variables.read_by(project), key=lambda v: (not v.is_set, v.is_sample, len(v.name))):
            part, group = _meaning(each.name)
            if group & _OTHER_STORES:
                continue
            if _url(each.value) or (part == "url" and not each.value):
                self.urls.append(each)
            elif part and part != "url" and not (part == "name" and _NO_NAME.fullmatch(each.value)):
                self.parts.append((part, each))
                groups.setdefault(group, {}).setdefault(part, each)
        shared = groups.get(frozenset(), {})
        self.databases: list[Parts] = [{**shared, **parts} for parts in groups.values() if "name" in parts]

    def servers(self, django: Parts) -> Iterator[_Server]:
        """List those on this machine. A server elsewhere may be production, so it is never chosen."""
        for each in self.urls:
            if url := _url(each.value):
                host, port = re.sub(r":\d+$", "", url.host), re.search(r":(\d+)$", url.host)
                if _LOCAL_HOST.fullmatch(host):
                    yield _from_url(each, url, port[1] if port else url.options.get("port", USUAL_PORT))
        for parts in self.databases or [{}] * bool(django):
            # Django knows what the settings spell out, or compute.
            parts = {**parts, **{k: v for k, v in django.items() if k not in parts or parts[k].value != v.value}}
            if "host" not in parts or _LOCAL_HOST.fullmatch(parts["host"].value):
                yield _from_parts(parts)
        yield _ANY_SERVER

    def leading_to(self, server: _Server) -> Database | None:
        """Point them all at the pass's database, since the tests and the service may each read their own."""
        env = {}
        for each in self.urls:
            url = _url(each.value)
            has_our_driver = url and url.scheme.partition("+")[2] == server.scheme.partition("+")[2]
            if has_our_driver or not (url or self.databases):
                env[each.name] = "{database_url}"
        if self.databases:
            written = {**server.parts, "name": "{database}"}
            env |= {each.name: written[part] for part, each in self.parts if written.get(part)}
        if not env:
            return None
        step = f"Set {PASSWORD} in the environment or .env to the database's password, with @ as %40 and / as %2F."
        return Database(server.url, env, (step,) * bool(server.password), server.password)


def _meaning(name: str) -> tuple[str, frozenset[str]]:
    """Give the part that a name such as DEV_DB_HOSTNAME stands for, and its other words."""
    words = re.sub(r"^PG(?=[A-Z])", "PG_", re.sub(r"(USER|HOST)_NAME", r"\1", name)).split("_")
    *before, last = [word for word in words if word not in _STAGES] or [""]
    part = _PARTS.get(last, "")
    # DB_SCHEMA_NAME is no database's name, while DB_READ_URL is a database's URL.
    named_by = before if part == "url" else [*before[-1:], last]
    fits = len(words) > 1 and _DATABASE_WORDS.intersection(named_by)
    return part if fits else "", frozenset(words) - _DATABASE_WORDS - {last}


def _url(text: str) -> DatabaseUrl | None:
    with suppress(UserError):
        return DatabaseUrl.parse(text)
    return None


def _from_url(variable: Variable, url: DatabaseUrl, port: str) -> _Server:
    server = _Server(f"${{{variable.name}}}", port, {"host": "localhost", "port": port}, url.scheme)
    if variable.is_set:
        return server
    password = next(iter(url.passwords), "")
    written = replace(DatabaseUrl.parse(url.public), password=f"${{{PASSWORD}}}" * bool(password))
    return replace(server, url=written.naming("postgres"), password=password)


def _from_parts(parts: Parts) -> _Server:
    known = {part: each for part, each in parts.items() if each.value and part != "name"}
    written = {"host": "localhost", "port": USUAL_PORT, "user": "postgres"}
    written |= {part: f"${{{each.name}}}" if each.is_set else each.value for part, each in known.items()}
    if "host" in known and known["host"].value.startswith("/"):
        written["host"] = "localhost"
    password, secret = "", ""
    if given := known.get("password"):
        password = written["password"]
        if not given.is_set:  # loopd.toml holds no password
            del written["password"]
        if not given.is_set or re.search(r"[@/%]", given.value):
            password, secret = f"${{{PASSWORD}}}", quote(given.value, safe="")
    login = ":".join(filter(None, (written["user"], password)))
    url = f"postgresql://{login}@{written['host']}:{written['port']}/postgres"
    return _Server(url, known["port"].value if "port" in known else USUAL_PORT, written, password=secret)
