"""A real PostgreSQL server in a temporary folder. Import the `postgres` fixture to use it."""

import atexit
import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path
from urllib.parse import quote

import psycopg
import pytest
from psycopg import sql

from tests.support.project import free_port, until

PASSWORD = "heron@quiet/lantern"


def programs():
    """Gives the folder that holds initdb, or None. Debian keeps it off PATH."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return found and Path(found).resolve().parent


class Postgres:
    """The role `admin` is trusted. Those from `new_role` give a password."""

    def __init__(self, durable=False):
        self.folder = Path(tempfile.mkdtemp(prefix="postgres-", dir="/tmp"))
        user = {"user": "nobody", "cwd": self.folder} if os.getuid() == 0 else {}  # it refuses to run as root
        if user:
            shutil.chown(self.folder, "nobody")
        data, self.port = self.folder / "data", free_port()
        initdb = [programs() / "initdb", "-D", data, "-U", "admin", "-E", "UTF8", "--no-locale", "--no-sync"]
        subprocess.run(initdb, check=True, capture_output=True, **user)
        (data / "pg_hba.conf").write_text(
            "local all admin trust\nhost all admin 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 password\n"
        )
        settings = [f"port={self.port}", "listen_addresses=127.0.0.1", f"unix_socket_directories={self.folder}"]
        settings += [] if durable else ["fsync=off", "autovacuum=off", "shared_buffers=16MB", "password_encryption=md5"]
        command = [programs() / "postgres", "-D", data, *(f"--{each}" for each in settings)]
        # With a project's HOME, it would be ended as one of that project's processes.
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self.process = subprocess.Popen(command, env={"LC_ALL": "C"}, **quiet, **user)
        until(self._is_up)

    def _is_up(self):
        assert self.process.poll() is None, "PostgreSQL did not start"
        with suppress(psycopg.OperationalError):
            return self.query("SELECT 1")

    def url(self, database="postgres", role="admin"):
        password = "" if role == "admin" else f":{quote(PASSWORD, safe='')}"
        return f"postgresql://{role}{password}@127.0.0.1:{self.port}/{quote(database, safe='')}"

    def query(self, statement, database="postgres", role="admin"):
        """Gives the first column."""
        with psycopg.connect(self.url(database, role), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return [row[0] for row in cursor] if cursor.description else None

    def new_role(self, rights="CREATEDB"):
        name = f"app_{os.urandom(4).hex()}"
        self.query(f"CREATE ROLE {name} LOGIN {rights} PASSWORD '{PASSWORD}'")
        return name

    def create(self, database, role):
        self.query(sql.SQL("CREATE DATABASE {}").format(sql.Identifier(database)), role=role)

    def databases(self, role):
        return self.query(f"SELECT datname FROM pg_database WHERE datdba = '{role}'::regrole ORDER BY 1")

    def close(self):
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()
        shutil.rmtree(self.folder)


@cache
def shared_server():
    server = Postgres()
    atexit.register(server.close)
    return server


@pytest.fixture
def postgres():
    """One server for the whole session, whichever modules import this. Tests keep apart by their roles."""
    if not programs():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL is not installed")
    return shared_server()


# The shop asks through psql, which starts much sooner than a Python driver loads.
ORDERS = """\
import os
import subprocess


def query(statement):
    return subprocess.check_output([{psql!r}, "-XqAt", "-c", statement, os.environ["DATABASE_URL"]], text=True)


def order(price):
    return int(query(f"INSERT INTO orders (price) VALUES ({{price}}); SELECT count(*) FROM orders"))
"""
ORDER_INVARIANT = """\
from client import call


def test_the_first_order_is_the_only_one():
    assert call("order", price=7) == 1
"""


def add_database(shop, server):
    """Gives the shop a table, an invariant that writes to it, and a role of its own, whose name is returned."""
    role, psql = server.new_role(), str(programs() / "psql")
    shop.write("orders.py", ORDERS.format(psql=psql))
    shop.replace("app.py", "import shop\n", "import orders\nimport shop\n\nshop.order = orders.order\n")
    shop.write("invariants/test_orders.py", ORDER_INVARIANT)
    shop.write("migrations/1.sql", "CREATE TABLE orders (price int);\n")
    shop.write("migrate.sh", f'cat migrations/*.sql | {psql} -Xq -v ON_ERROR_STOP=1 "$DATABASE_URL"\n')
    target = {"prepare": "sh migrate.sh", "env": {"DATABASE_URL": "{database_url}"}}
    shop.configure(target=target, data={"postgres": server.url(role=role)})
    shop.commit("Keep orders in PostgreSQL")
    return role
