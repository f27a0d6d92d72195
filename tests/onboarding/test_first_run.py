"""init runs a project's own tests once, and none of the user's data is within their reach."""

import json
import sqlite3
import tomllib
from contextlib import closing
from urllib.parse import quote

import pytest
from dotenv import dotenv_values

from loopd.onboarding.trial import why_no_trials
from tests.onboarding.test_adoption import UNIT
from tests.onboarding.test_init import FLASK, NODE
from tests.support.postgres import PASSWORD, postgres, programs
from tests.support.project import free_port

__all__ = ["postgres"]

pytestmark = pytest.mark.skipif(bool(why_no_trials()), reason="needs the sandbox")

STORE = """\
import os, subprocess

def query(statement):
    env = os.environ.get
    flags = ["-h", env("DEV_DB_HOSTNAME"), "-p", {port}, "-U", env("DEV_DB_USERNAME"), {name}]
    login = {{"PGPASSWORD": env("DEV_DB_PASSWORD")}}
    return subprocess.check_output([{psql!r}, "-XqAtc", statement, *flags], env=login)
"""
TESTS = """\
from store import query

def test_starts_empty():
    query("create table if not exists orders (id int); delete from orders")
    assert int(query("select count(*) from orders")) == 0

def test_broken_already():
    assert 1 + 1 == 3
"""


def develop(project, server, port='env("DEV_DB_PORT")', name='env("DEV_DB_NAME")'):
    """Gives a back end whose tests empty a table, and a database with a row in it, whose name is returned."""
    role = server.new_role()
    server.create(role, role)
    server.query("create table orders as select 1 as id", role, role)
    settings = {"HOSTNAME": "127.0.0.1", "PORT": server.port, "USERNAME": role, "NAME": role, "PASSWORD": PASSWORD}
    project.write(".env", "".join(f"DEV_DB_{name}='{value}'\n" for name, value in settings.items()))
    project.write(".gitignore", ".env\n__pycache__/\n")
    project.write("backend/pyproject.toml", '[tool.pytest.ini_options]\npythonpath = ["."]\n')
    project.write("backend/store.py", STORE.format(psql=str(programs() / "psql"), port=port, name=name))
    project.write("backend/tests/test_store.py", TESTS)
    project.commit()
    return role


def test_tests_in_a_subfolder_get_a_database_of_their_own_and_a_baseline(project, postgres):
    role = develop(project, postgres)
    # These work only with .env exported.
    told = project.loopd("init").stdout
    assert "1 passed, 1 failed" in told and "`loopd baseline`" in told and "Warning" not in told
    assert PASSWORD not in told + project.read("backend/loopd.toml")
    assert tomllib.loads(project.read("backend/loopd.toml"))["target"]["env"]["DEV_DB_NAME"] == "{database}"

    assert "Set LOOPD_POSTGRES_PASSWORD" in told
    project.append(".env", f"LOOPD_POSTGRES_PASSWORD={quote(PASSWORD, safe='')}\n")
    assert sorted(project.loopd("check", "--json").verdicts.values()) == ["failed", "passed"]
    assert (postgres.query("select id from orders", role), postgres.databases(role)) == ([1], [role])
    assert "already holds" in project.loopd("init").stdout


@pytest.mark.parametrize("fixed", ["port", "name"])
def test_a_database_that_cannot_be_isolated_is_named_and_left_alone(project, postgres, fixed):
    in_the_code = {"port": f'"{postgres.port}"', "name": 'env("DEV_DB_NAME") and env("DEV_DB_USERNAME")'}
    role = develop(project, postgres, **{fixed: in_the_code[fixed]})
    told = project.loopd("init", env=dotenv_values(project.root / ".env")).stdout
    what_to_write = {"port": f'connect = ["localhost:{postgres.port}"]', "name": f"tried to use the database {role}"}
    assert what_to_write[fixed] in told and "[suites.pytest]" in told
    assert "suites" not in tomllib.loads(project.read("backend/loopd.toml"))
    assert postgres.query("select id from orders", role) == [1]


def test_a_service_on_postgres_does_not_keep_tests_without_it_from_running(project):
    project.write("app.py", FLASK + "import os\nURL = os.environ.get('DATABASE_URL')\n")
    project.write(".env", f"DATABASE_URL=postgresql://me@localhost:{free_port()}/shop\n")
    project.write("test_sum.py", UNIT)
    assert 'postgres = "${DATABASE_URL}"' in project.loopd("init").stdout
    assert project.loopd("check", "--json").outcome == "green"
    assert all(path.exists() for path in project.root.glob(".git/loopd/*/*")), "a dead link stops `node --test`"


@pytest.mark.parametrize("path", ["data/shop", "~/shop.db"])
def test_a_sqlite_file_is_copied_or_else_named(project, path):
    with closing(sqlite3.connect(mine := project.home / "shop.db")) as db:
        db.execute("create table orders (id)")
    before = mine.read_bytes()
    project.write(".gitignore", "data/shop\n")
    project.write("data/README", "")
    project.write(
        "test_store.py",
        f"""\
        import os, sqlite3
        def test_writes():
            url = os.environ.get("DATABASE_URL")
            db = __import__("psycopg").connect(url) if url else sqlite3.connect(os.path.expanduser({path!r}))
            db.execute("create table notes (id)")
        """,
    )
    told = project.loopd("init").stdout
    config = tomllib.loads(project.read("loopd.toml"))
    assert "data" not in config and mine.read_bytes() == before and not (project.root / "data/shop").exists()
    if path.startswith("~"):
        assert f"tried to write to {mine}" in told and "suites" not in config
    else:
        assert (config["target"]["copy"], list(config["suites"])) == ([path], ["pytest"])


def test_tests_that_load_the_source_do_not_wait_for_the_services_build(project):
    scripts = {"build": "mkdir dist && cp server.js dist", "start": "node dist/server.js"}
    project.write("package.json", json.dumps({"scripts": scripts}))
    project.write("server.js", NODE)
    project.write("test_sum.py", "import os\ndef test_unbuilt():\n    assert not os.path.exists('dist')\n")
    assert "The service starts." in project.loopd("init").stdout
    assert tomllib.loads(project.read("loopd.toml"))["target"]["build"] == "npm run build"
    assert project.loopd("check", "--json").outcome == "green"
