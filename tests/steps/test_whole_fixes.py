"""New files and migrations, through the command line."""

import subprocess
import sys

import pytest

from tests.support.patches import FIX, useless
from tests.support.postgres import postgres, programs
from tests.support.project import GOOD_TOTAL
from tests.support.servers import reloading

__all__ = ["postgres"]

# Like any migration tool, it runs each file once.
MIGRATE = """\
import pathlib
from database import run

run("CREATE TABLE IF NOT EXISTS done (name text)")
for file in sorted(pathlib.Path("migrations").glob("*.sql")):
    if file.name not in run("SELECT name FROM done"):
        run(file.read_text())
        run(f"INSERT INTO done VALUES ('{file.name}')")
"""
SQLITE = """\
import sqlite3


def run(statement):
    with sqlite3.connect("shop.db") as database:
        return str(database.execute(statement).fetchall())
"""
POSTGRES = """\
import os
import subprocess


def run(statement):
    return subprocess.check_output(["{}/psql", "-XqAt", "-c", statement, os.environ["DATABASE_URL"]], text=True)
"""
TASKS = """

def tasks():
    from database import run

    return run("SELECT count(title) FROM tasks")
"""
LIVE_TEST = 'from client import call\n\n\ndef test_tasks():\n    assert "0" in call("tasks")\n'
IN_PROCESS_TEST = 'import shop\n\n\ndef test_tasks():\n    assert "0" in shop.tasks()\n'
ADD_PRIORITY = "ALTER TABLE tasks ADD COLUMN priority integer;\n"


def whole(*pairs):
    edits = [{"file": file, "content": content} for file, content in pairs]
    return {"edits": edits, "commit_message": "Mend the tasks", "reasoning": "It was missing."}


def add_tasks(shop, model, database=SQLITE, test=LIVE_TEST):
    """Gives the shop a table and goes green. Then the code comes to need a column."""
    shop.write("database.py", database)
    shop.write("migrate.py", MIGRATE)
    shop.write("migrations/2_tasks.sql", "CREATE TABLE tasks (title text, finished integer);\n")
    shop.append("shop.py", TASKS)
    shop.write("invariants/test_shop.py", test)
    shop.configure(target={"prepare": "python migrate.py"})
    shop.use(model)
    green = shop.commit("Keep tasks")
    assert shop.loopd("check").code == 0
    shop.replace("shop.py", "count(title)", "count(priority)")
    return green


@pytest.mark.no_reruns
def test_a_missing_migration_is_proved_on_both_databases_then_proposed_applied_and_reverted(shop, provider):
    only_when_fresh = whole(("migrations/1_tasks.sql", "CREATE TABLE tasks (title text, priority integer);\n"))
    only_when_fresh["edits"].append(
        {"file": "migrations/1_z.sql", "content": "INSERT INTO done VALUES ('2_tasks.sql')"}
    )
    model = provider(only_when_fresh, whole(("migrations/3_priority.sql", ADD_PRIORITY)))
    green = add_tasks(shop, model)
    shop.commit("Give tasks a priority")

    ran = shop.loopd("run", "--json")
    assert (ran.outcome, ran.statuses) == ("proposed", ["reverted", "proposed"])
    refused, proposed = (each["reason"] for each in ran.json["patches"])
    assert f"holds on a fresh database, but not on one migrated at {green[:12]}" in refused
    assert "it adds the migration migrations/3_priority.sql" in proposed
    assert f"on a fresh database, and on one migrated at {green[:12]}." in proposed
    assert "CREATE TABLE tasks (title text, finished integer)" in str(model.requests[0].body)
    assert shop.git("ls-files", "--others", "--exclude-standard", "--directory") == ""
    assert f"+{ADD_PRIORITY}" in shop.read("LOOP.md")

    mine = shop.write("migrations/3_priority.sql", "-- mine\nSELECT 1")
    assert "exists already" in shop.loopd("apply", ran.json["run_id"], "--json").json["patches"][0]["reason"]
    assert mine.read_text().startswith("-- mine")
    mine.unlink()
    assert shop.loopd("apply", ran.json["run_id"], "--json").statuses == ["landed"]
    assert (mine.read_text(), shop.git("status", "--porcelain")) == (ADD_PRIORITY, "")
    assert shop.loopd("revert", ran.json["run_id"]).code == 0
    assert (mine.exists(), shop.git("status", "--porcelain")) == (False, "")


@pytest.mark.no_reruns
def test_a_migration_since_the_last_green_commit_is_shown_and_corrected_on_postgres_with_in_process_tests(
    shop, provider, postgres
):
    wrong = ADD_PRIORITY.replace("priority", "prio")
    edit = {"file": "migrations/3_priority.sql", "old_string": wrong, "new_string": ADD_PRIORITY}
    model = provider({**edit, "commit_message": "Name the column", "reasoning": "A slip."})
    server = postgres.url(role=postgres.new_role())
    shop.configure(target={"env": {"DATABASE_URL": "{database_url}"}}, data={"postgres": server})
    shop.configure(target={"start": None, "ready": None}, suite={"live": False})
    shop.write("pytest.ini", "[pytest]\npythonpath = .\n")
    green = add_tasks(shop, model, POSTGRES.format(programs()), IN_PROCESS_TEST)
    shop.write("migrations/3_priority.sql", wrong)
    shop.commit("Give tasks a priority")

    [patch] = shop.loopd("run", "--json").json["patches"]
    assert wrong.strip() in str(model.requests[0].body)
    assert patch["status"] == "proposed"
    assert f"and on one migrated at {green[:12]}. If the tests build a database of their own" in patch["reason"]
    assert "A database that has run the migration as it was" in patch["reason"]


@pytest.mark.slow
@pytest.mark.no_reruns
def test_a_migration_that_works_only_on_a_copy_of_the_users_data_is_refused(shop, provider):
    model = provider(*(whole((f"migrations/{number}_priority.sql", ADD_PRIORITY)) for number in (1, 3)))
    shop.append(".gitignore", "shop.db\n")
    shop.configure(target={"copy": ["shop.db"]})
    add_tasks(shop, model)
    subprocess.run([sys.executable, "migrate.py"], cwd=shop.root, check=True)
    mine = (shop.root / "shop.db").read_bytes()

    refused, proposed = shop.loopd("run", "--json").json["patches"]
    assert "but not on an empty database" in refused["reason"]
    assert "works on an empty database" in proposed["reason"] and "and on one migrated at" in proposed["reason"]
    assert (shop.root / "shop.db").read_bytes() == mine


@pytest.mark.no_reruns
def test_undo_proposes_a_short_file_and_a_deleted_one_even_where_it_may_land(shop):
    shop.write("rate.py", "RATE = 1\n")
    shop.write("fees/flat.py", "FEE = 5\n")
    shop.replace(
        "shop.py",
        "    return 0 if quantity >= 10 else 5",
        "    from fees.flat import FEE\n    from rate import RATE\n\n    return FEE * RATE",
    )
    shop.write("tests/test_old.py", "def test_old():\n    pass\n")
    shop.configure(target={"disposable": True}, fixer={"order": ["builtin"], "undo": "land"})
    shop.commit("Move the fees out")
    assert shop.loopd("check").code == 0
    shop.write("rate.py", "RATE = 2\n")
    shop.git("rm", "-q", "fees/flat.py", "tests/test_old.py")
    shop.commit("Tidy up")

    ran = shop.loopd("run", "--json")
    [patch] = ran.json["patches"]
    assert patch["status"] == "proposed"
    assert "it creates fees/flat.py, and replaces all of rate.py" in patch["reason"]
    assert not (shop.root / "fees").exists()
    bundle = next(shop.root.glob(".git/**/bundle-1.md")).read_text()
    assert "-FEE = 5" in bundle
    assert "The change to 1 file: tests/test_old.py" in bundle


@pytest.mark.slow
@pytest.mark.no_reruns
def test_on_a_reload_target_a_rejected_file_goes_and_a_migration_is_not_tried(broken, provider):
    broken.use(provider(whole(("tax/rates.py", "VAT = 20\n")), whole(("migrations/1.sql", ADD_PRIORITY))))
    reloading(broken)
    broken.configure(target={"reload_wait": 0.2})
    ran = broken.loopd("run", "--json")
    assert ran.statuses == ["reverted", "proposed"]
    assert "it is untried, since a migration" in ran.json["patches"][1]["reason"]
    assert not any((broken.root / folder).exists() for folder in ("tax", "migrations"))


@pytest.mark.no_reruns
def test_loop_md_shows_none_of_the_users_uncommitted_lines(shop, provider):
    line = "def greeting(name):  # a private thought about this"
    on_private_lines = {**FIX, "old_string": line, "new_string": line + "!"}
    shop.use(provider(useless(), on_private_lines, FIX))
    shop.break_total()
    shop.replace("shop.py", "def greeting(name):", line)

    assert shop.loopd("run", "--json").statuses == ["reverted", "reverted", "landed"]
    log = shop.git("show", "HEAD:LOOP.md")
    assert "was reverted: nothing new passes" in log
    assert f"+{GOOD_TOTAL}" in log
    assert "private thought" not in log
