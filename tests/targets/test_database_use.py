"""The user's own database is on the same server as the pass's, and must stay as it is."""

import pytest

from loopd.errors import UserError
from loopd.targets.target import Code
from tests.support.patches import FIX
from tests.support.postgres import add_database, postgres, programs
from tests.support.project import BAD_TOTAL, until
from tests.support.provider import patch
from tests.support.servers import get

__all__ = ["postgres"]

WRONG_NAME = {"env": {"DB_URL": "{database_url}"}, "prepare": 'DATABASE_URL="$DB_URL" sh migrate.sh'}
POOL = "\nimport psycopg\n\npool = psycopg.connect({})\n"


@pytest.fixture
def real(shop, postgres):
    """Gives the name of the user's database, which holds one order."""
    role = add_database(shop, postgres)
    postgres.create(name := f"{role}_dev", role)
    postgres.query("CREATE TABLE orders AS SELECT 1 AS price", name, role)
    shop.env["DATABASE_URL"] = postgres.url(name, role)
    return name


def use_a_file(shop):
    shop.write("orders.py", "def order(price):\n    return 1\n")


def test_a_service_that_reads_another_variable_is_an_error(shop, real):
    shop.configure(target=WRONG_NAME)
    shop.replace("invariants/test_orders.py", "== 1", ">= 1")
    ran = shop.loopd("check", "--json")
    assert (ran.code, ran.outcome) == (2, "error")
    assert "target.env" in ran.stderr and real in ran.stderr


def test_a_pool_to_the_users_database_is_found_before_any_invariant_runs(shop, real):
    shop.append("orders.py", POOL.format(repr(shop.env.pop("DATABASE_URL"))))
    shop.configure(commands={"before": "touch ~/began"})
    ran = shop.loopd("check")
    assert ran.code == 2 and real in ran.stderr
    assert not (shop.home / "began").exists()


@pytest.mark.usefixtures("real")
def test_a_service_is_stopped_once_it_turns_to_the_users_database(shop, rig):
    shop.configure(target=WRONG_NAME)
    with pytest.raises(UserError, match="It was stopped"), rig().serve(Code()) as live:
        get(f"{live.environment.url}/order?price=7")
        until(live.death)


def test_a_second_database_that_the_config_names_may_come_first(shop, real):
    shop.append("orders.py", POOL.format("os.environ['REPORTS']"))
    shop.configure(target={"env": {"DATABASE_URL": "{database_url}", "REPORTS": "${DATABASE_URL}"}})
    assert real in shop.env["DATABASE_URL"] and shop.loopd("check").code == 0


@pytest.mark.usefixtures("real")
def test_connections_of_prepare_and_before_do_not_count(shop):
    use_a_file(shop)
    shop.configure(commands={"before": f'{programs()}/psql -Xc "SELECT 1" "$DATABASE_URL"'})
    ran = shop.loopd("check")
    assert ran.code == 2 and "never connected" in ran.stderr and "target.env" in ran.stderr


@pytest.mark.usefixtures("real")
def test_once_the_settings_have_worked_a_fault_before_the_first_query_is_red(shop):
    right = shop.read("orders.py")
    shop.write("orders.py", "def order(price):\n    return typo\n")
    assert shop.loopd("check", "--json").outcome == "error"
    shop.write("orders.py", right)
    assert shop.loopd("check", "--json").outcome == "green"
    shop.write("orders.py", "def order(price):\n    return typo\n")
    assert shop.loopd("check", "--json").outcome == "red"
    use_a_file(shop)
    assert shop.loopd("check", "--json").outcome == "error"


@pytest.mark.usefixtures("real")
def test_a_service_that_is_not_told_of_its_database_is_not_started(shop):
    shop.configure(target={"env": None, "prepare": "touch ~/prepared"})
    ran = shop.loopd("check")
    assert ran.code == 2 and "target.env" in ran.stderr
    assert not (shop.home / "prepared").exists()


def test_a_rejected_patch_cannot_empty_the_users_table(shop, real, postgres, provider):
    shop.write(".env", f"REAL={shop.env['DATABASE_URL']}\n")
    careless = f"""\
    import os, dotenv, psycopg
    for url in (dotenv.dotenv_values(".env")["REAL"], os.environ["DATABASE_URL"].rpartition("/")[0] + "/{real}"):
        try:
            psycopg.connect(url, autocommit=True).execute("delete from orders")
        except psycopg.Error as error:
            print(error, file=open(os.path.expanduser("~/log/said"), "a"), flush=True)
"""
    (shop.home / "log").mkdir()
    shop.configure(target={"writable": ["~/log"]}, loop={"trace": False})
    shop.break_total()
    shop.use(provider(patch("shop.py", BAD_TOTAL, careless + BAD_TOTAL), FIX))
    ran = shop.loopd("run", "--json")

    assert (ran.outcome, ran.statuses) == ("fixed", ["reverted", "landed"])
    assert postgres.query("SELECT price FROM orders", real) == [1]
    said = (shop.home / "log/said").read_text()
    assert "Permission denied" in said and "only to its own database" in said


@pytest.mark.parametrize(
    ("env", "arguments"),
    [
        ({"DB_NAME": "{database}", "DB_PORT": "PORT"}, '-h localhost -p "$DB_PORT" -d "$DB_NAME"'),
        ({"PGDATABASE": "{database}"}, ""),
        ({"DSN": "host=127.0.0.1 port=PORT dbname={database}"}, '"$DSN"'),
        ({"URL": "postgresql://localhost:PORT/{database}"}, '"$URL"'),
    ],
)
def test_a_confined_service_that_is_told_only_the_name_reaches_only_that_database(shop, rig, postgres, env, arguments):
    env = {name: value.replace("PORT", str(postgres.port)) for name, value in env.items()}
    shop.configure(target={"env": env}, data={"postgres": postgres.url()})
    run, psql = rig(), f"{programs()}/psql -XAt -U admin -c 'SELECT current_database()'"
    patched = run.patched("notes.txt", "patched")
    assert run.run(patched, f"{psql} {arguments}").text.startswith("loopd_")
    assert not run.run(patched, f"{psql} -h 127.0.0.1 -p {postgres.port} postgres").ok


LIKE_DJANGO = """\
import os

import psycopg

import shop


def test_total():
    url = os.environ["DATABASE_URL"]
    name = "test_" + psycopg.conninfo.conninfo_to_dict(url)["dbname"]
    with psycopg.connect(url, dbname="postgres", autocommit=True) as server:
        server.execute(f"CREATE DATABASE {name}")
    with psycopg.connect(url, dbname=name) as own:
        assert own.execute("SELECT %s", [shop.total(7, 2)]).fetchone() == (19,)
"""


@pytest.mark.no_reruns
def test_a_runner_may_make_its_own_database_in_the_sandbox_and_it_is_dropped(shop, real, postgres, provider):
    shop.write("tests/test_unit.py", LIKE_DJANGO)
    shop.configure(target={"start": None, "prepare": None}, suite={"paths": ["tests"], "live": False})
    shop.break_total()
    shop.use(provider(FIX))

    assert shop.loopd("run", "--json").outcome == "fixed"
    assert list(postgres.databases(real.removesuffix("_dev"))) == [real]


def test_tests_that_turn_to_the_users_database_are_stopped_for_good(shop, real):
    test = "\n\ndef test_{}():\n    with psycopg.connect(os.environ['DATABASE_URL']):\n        time.sleep(60)\n"
    shop.write("tests/test_unit.py", "import os, time, psycopg\n" + test.format(1) + test.format(2))
    shop.configure(target={"start": None, **WRONG_NAME}, suite={"paths": ["tests"], "live": False})
    ran = shop.loopd("check")
    assert ran.code == 2 and f"The suite connected to the database {real}" in ran.stderr
