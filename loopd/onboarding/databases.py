"""Work out how each pass gets a database of its own, and warn where it cannot."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from loopd.errors import UserError
from loopd.onboarding import variables
from loopd.onboarding.project import SQLITE_SUFFIXES, ProjectFiles, TargetSetup
from loopd.onboarding.variables import Variable
from loopd.targets.database_url import DatabaseUrl

PASSWORD = "LOOPD_POSTGRES_PASSWORD"
SQLITE_COPY = "the database, afresh for each pass"
_HARM = "so passes may write to your own data"
_READ_A_VARIABLE = "Have the database named by a variable alone, and set that in target.env."
_RESET = "Name a throwaway store in target.env, and a command that empties it in data.reset."

_DATABASE = r"(?:\w+_)?(?:DB|DATABASE|POSTGRES|POSTGRESQL|PG|SQL|SQLALCHEMY)_?"
_URL_NAME = re.compile(rf"(?:{_DATABASE}(?:\w+_)?|DIRECT_)(?:URL|URI|DSN|CONNECTION_STRING)")
_PART_NAMES = {
    "name": re.compile(rf"{_DATABASE}(?:NAME|BASE|DB|DBNAME|DATABASE)"),
    "host": re.compile(rf"{_DATABASE}(?:HOST|HOSTNAME|SERVER)"),
    "port": re.compile(rf"{_DATABASE}PORT"),
    "user": re.compile(rf"{_DATABASE}(?:USER|USERNAME)"),
    "password": re.compile(rf"{_DATABASE}(?:PASS|PASSWORD|PWD)"),
}
_NOT_SERVED = re.compile(r"(?:^|_)(?:TEST|TESTING|SHADOW|MONGO|MONGODB|REDIS|MYSQL)_")
_LOCAL_HOST = re.compile(r"(?:localhost|127\.0\.0\.1|\[::1\])?(?::\d+)?")
_POSTGRES = re.compile(
    r"""\b(?:psycopg|asyncpg|pg8000|backends\.postg|postgres(?:ql)?(?:\+\w+)?://)|["'](?:pg|postgres|postgresql)["']"""
)
_SQLITE_URL = re.compile(r"(?:sqlite(?:\+\w+)?:///|file:)([^?]+).*")
_OTHER_STORES = {
    "MySQL": r"\b(?:mysql2|mysqlclient|pymysql|aiomysql|asyncmy|backends\.mysql|mysql(?:\+\w+)?://)|= \"mysql\"",
    "MongoDB": r"\b(?:mongoose|MongoClient|AsyncIOMotorClient|mongoengine|mongodb(?:\+srv)?://)",
    "Redis": r"""\b(?:ioredis|import redis|from redis|rediss?://)|["']redis["']""",
}
_DOTENV_WINS = re.compile(r"\b(?:load_dotenv|read_env|config)\([^\n]*\b(?:override|overwrite)\s*[=:]\s*[Tt]rue")


def isolate(project: ProjectFiles, setup: TargetSetup) -> TargetSetup:
    """Add the project's database to the set-up. Migrations stay in it only if they cannot reach the user's own."""
    sources = _sources(project)
    read = [each for each in variables.read_by(project, sources) if not _NOT_SERVED.search(each.name)]
    urls = [each for each in read if _postgres_url(each.value) or _URL_NAME.fullmatch(each.name)]
    parts = _parts(read)
    code = "\n".join([*sources.values(), *(each.value for each in urls)])

    sqlite = [*setup.sqlite, *_sqlite_paths(urls, code)]
    risks = ["A SQLite file is named by its full path, or outside this folder"] * any(map(_is_outside, sqlite))
    setup = replace(setup, copied={**setup.copied, **dict.fromkeys(_to_copy(project, sqlite), SQLITE_COPY)})
    if _POSTGRES.search(code) and not (sqlite and _falls_back(urls, parts)):
        setup, more = _with_postgres(setup, urls, parts, code)
        risks += more
    if setup.postgres and (file := next((file for file, text in sources.items() if _DOTENV_WINS.search(text)), None)):
        risks.append(f"{file} lets .env override the variables that loopd sets")
    if _alembic_has_its_own_server(project):
        risks.append("Alembic takes its database from alembic.ini, and not from a variable")
    stores = [store for store, pattern in _OTHER_STORES.items() if re.search(pattern, code)]

    if setup.prepare and (risks or "MySQL" in stores or not (setup.postgres or sqlite)):
        step = f'Once each pass has a database of its own, set target.prepare = "{setup.prepare}".'
        setup = replace(setup, prepare=None, steps=(*setup.steps, step))
    elif setup.postgres and not setup.prepare:
        step = "A pass's database starts empty. If the service makes no tables, set target.prepare or data.template."
        setup = replace(setup, steps=(*setup.steps, step))
    elif setup.prepare and not setup.postgres and re.search(r"\b(?:alembic|db upgrade|knex)\b", setup.prepare):
        step = (
            "Your migration tool refuses a database that is newer than the code. To bisect across migrations, take "
            "the SQLite file out of target.copy, so that target.prepare makes an empty one."
        )
        setup = replace(setup, steps=(*setup.steps, step))
    warnings = [f"{risk}, {_HARM}. {_READ_A_VARIABLE}" for risk in risks]
    warnings += [f"The service seems to use {store}, {_HARM}. {_RESET}" for store in stores]
    return replace(setup, warnings=tuple(warnings))


def _sources(project: ProjectFiles) -> Mapping[Path, str]:
    """Give the files that may choose the database. Django's settings decide alone, whatever else reads a variable."""
    settings = {file: text for file, text in project.sources.items() if re.search(r"^DATABASES\b", text, re.MULTILINE)}
    folders = {file.parent for file in settings}
    return {file: text for file, text in project.sources.items() if not folders or file.parent in folders}


def _postgres_url(text: str) -> DatabaseUrl | None:
    with suppress(UserError):
        return DatabaseUrl.parse(text)
    return None


def _parts(read: Sequence[Variable]) -> dict[str, Variable]:
    """Find the variables that give the database's name, host and login one by one."""
    likeliest_first = sorted(read, key=lambda each: (not each.is_set, len(each.name)))
    found = {
        part: next((each for each in likeliest_first if pattern.fullmatch(each.name)), None)
        for part, pattern in _PART_NAMES.items()
    }
    return {part: each for part, each in found.items() if each} if found["name"] else {}


def _with_postgres(
    setup: TargetSetup, urls: Sequence[Variable], parts: Mapping[str, Variable], code: str
) -> tuple[TargetSetup, list[str]]:
    """Point every variable that names the service's database at the pass's, and give the risks that remain."""
    known = {each: url for each in urls if (url := _postgres_url(each.value))}
    env = {each.name: "{database_url}" for each in urls if not each.value}
    risks = []
    if known:
        main = min(known, key=lambda each: (not each.is_set, each.name != "DATABASE_URL", len(each.name)))
        server, steps = _server_from_url(main, known[main])
        for each, url in known.items():
            # One database may have several URLs, such as a pooled and a direct one.
            if (url.scheme, url.database) == (known[main].scheme, known[main].database):
                env[each.name] = "{database_url}"
            else:
                risks.append(f"{each.name} names a second database or driver, and target.env does not set it")
    elif parts or env:
        driver = re.search(r"\bpostgresql\+\w+", code)
        server, login, steps = _server_from_parts(driver[0] if driver and env else "postgresql", parts)
        env |= login
    else:
        return setup, ["The service uses PostgreSQL, but loopd found no variable that names its database"]
    if parts:
        env[parts["name"].name] = "{database}"
    steps.append("See that data.postgres in loopd.toml names a server that is up, and a role with CREATEDB.")
    return replace(setup, postgres=server, env={**setup.env, **env}, steps=(*setup.steps, *steps)), risks


def _server_from_url(variable: Variable, url: DatabaseUrl) -> tuple[str, list[str]]:
    """Give data.postgres, and the steps left for the user. A server elsewhere may be production, so is never chosen."""
    if not _LOCAL_HOST.fullmatch(url.host):
        step = f"{variable.name} names a server on another host, so data.postgres names one on this machine instead."
        return f"{url.scheme}://postgres@localhost:5432/postgres", [step]
    if variable.is_set:
        return f"${{{variable.name}}}", []
    password = f"${{{PASSWORD}}}" if url.passwords else ""
    server = replace(DatabaseUrl.parse(url.public), password=password).naming("postgres")
    return server, [_ask_for(PASSWORD, url.user)] if password else []


def _server_from_parts(scheme: str, parts: Mapping[str, Variable]) -> tuple[str, dict[str, str], list[str]]:
    """Give data.postgres, the variables that lead the service to the same server, and the steps left for the user."""
    written = {"host": "localhost", "port": "5432", "user": "postgres", "password": ""}
    steps = []
    if "host" in parts and not _LOCAL_HOST.fullmatch(parts["host"].value):
        steps.append(f"{parts['host'].name} names another host, so loopd.toml names this machine instead.")
    else:
        for part, each in parts.items():
            if each.is_set or (part == "password" and each.value):
                written[part] = f"${{{each.name}}}"
            elif each.value:
                written[part] = each.value
    env = {parts[part].name: text for part, text in written.items() if part in parts and part != "name" and text}
    if written["password"] and re.search(r"[@/%]", parts["password"].value):
        written["password"] = f"${{{PASSWORD}}}"
        steps.append(_ask_for(PASSWORD, written["user"]))
    elif written["password"] and not parts["password"].is_set:
        steps.append(f"Set {parts['password'].name} in the environment or .env: loopd.toml holds no password.")
    login = ":".join(filter(None, (written["user"], written["password"])))
    return f"{scheme}://{login}@{written['host']}:{written['port']}/postgres", env, steps


def _ask_for(name: str, user: str) -> str:
    return f"Set {name} in the environment or .env to the password of {user}, with @ as %40, / as %2F and % as %25."


def _sqlite_paths(urls: Sequence[Variable], code: str) -> list[str]:
    """List the SQLite files that the variables name, or the code if they name no database."""
    named = [each.value for each in urls if each.value] or re.findall(r"""["']((?:sqlite|file:\.)[^"'{$]*)["']""", code)
    paths = [match[1] for url in named if (match := _SQLITE_URL.fullmatch(url))]
    if not named and "sqlite" in code and "DATABASES" not in code:  # the file is opened by its path
        paths = re.findall(r"""["']([\w./-]*\w\.(?:db|sqlite3?))["']""", code)
    return [os.path.normpath(path) for path in paths if path != ":memory:"]


def _is_outside(path: str) -> bool:
    return path.startswith(("/", "../"))


def _to_copy(project: ProjectFiles, named: Sequence[str]) -> list[str]:
    """List the SQLite files, even those that are not there yet. Prisma and Flask count from folders of their own."""
    found = project.databases()
    missing = (path for path in named if not any(f"/{file}".endswith(f"/{path}") for file in found))
    return sorted({*found, *(path for path in missing if not _is_outside(path))})


def _falls_back(urls: Sequence[Variable], parts: Mapping[str, Variable]) -> bool:
    """Tell whether variables could choose PostgreSQL but do not, as in a project that uses it only when deployed."""
    name = parts["name"].value if parts else ""
    is_chosen = any(_postgres_url(each.value) for each in urls) or (name and not name.endswith(SQLITE_SUFFIXES))
    return bool(urls or parts) and not is_chosen


def _alembic_has_its_own_server(project: ProjectFiles) -> bool:
    if not re.search(r"^sqlalchemy\.url\s*=\s*postgres", project.text("alembic.ini"), re.MULTILINE):
        return False
    script = "".join(text for file, text in project.sources.items() if file.name == "env.py")
    is_replaced = re.search(r"""set_(?:main|section)_option|["']sqlalchemy\.url["']\]\s*=|create_\w*engine\(""", script)
    return not is_replaced
