"""A fresh PostgreSQL database for each pass, on a real server."""

from contextlib import closing

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict

from loopd.config.load import load
from loopd.errors import UserError
from loopd.run.recovery import recover
from loopd.run.secrets import redactor_for
from loopd.state.notes import NoteFolder
from loopd.state.store import Store
from loopd.targets import postgres as driver
from loopd.targets.database_url import DatabaseUrl
from loopd.targets.target import Code
from tests.support.patches import FIX, after, useless
from tests.support.postgres import add_database, postgres, programs
from tests.support.project import BAD_TOTAL, GOOD_TOTAL, free_port
from tests.support.provider import patch

__all__ = ["postgres"]


def psql(statement):
    return f'{programs()}/psql -XqAt -c "{statement}" "$DATABASE_URL"'


def databases_for(url, tmp_path, template=None):
    return closing(driver.Databases(DatabaseUrl.parse(url), template, NoteFolder(tmp_path), "databases", 60))


@pytest.mark.parametrize(
    ("url", "named", "public"),
    [
        ("postgres://app:p%40ss@db:5/x", "postgres://app:p%40ss@db:5/new", "postgres://app@db:5/x"),
        ("postgresql+asyncpg://[::1]", "postgresql+asyncpg://[::1]/new", "postgresql+asyncpg://[::1]/"),
        (
            "postgresql:///?host=/run&dbname=x&password=y",
            "postgresql:///new?host=/run&password=y",
            "postgresql:///?host=/run&dbname=x",
        ),
    ],
)
def test_a_url_is_kept_as_it_was_written(url, named, public):
    assert (DatabaseUrl.parse(url).naming("new"), DatabaseUrl.parse(url).public) == (named, public)


@pytest.mark.parametrize("url", ["host=db password=hunter2", "postgres://a:hunter2@x@db", "postgres://a:hunter2/x@db"])
def test_a_bad_url_is_not_repeated(url):
    with pytest.raises(UserError, match="is not a URL") as raised:
        DatabaseUrl.parse(url)
    assert "hunter2" not in str(raised.value)


def test_the_password_is_redacted_in_any_form_unless_it_is_the_users_name(shop):
    for password, expected in (("heron%40quiet", False), ("postgres", True)):
        shop.write(".env", f"PW={password}\n")
        shop.configure(data={"postgres": "postgresql://postgres:${PW}@localhost/app"})
        redactor = redactor_for(load(shop.root, shop.root))
        for form in (password, password.replace("%40", "@")):
            assert (form in redactor.text(f"it said {form} to us")) == expected


def test_what_the_server_refuses_is_explained(postgres, tmp_path):
    role, plain = postgres.new_role(), postgres.new_role(rights="")
    busy = f"{role}_busy"
    postgres.create(busy, role)
    url = postgres.url(role=role)
    cases = [
        (url.replace(str(postgres.port), str(free_port())), None, "Start the server"),
        (url.replace("lantern", "wrong"), None, "password authentication failed"),
        (url.replace("lantern", "%zz"), None, "percent-encoded"),
        (postgres.url(role=plain), None, "ALTER ROLE name CREATEDB"),
        (url, "nowhere", "mend data.template"),
        (url, busy, "cannot be copied while it is in use"),
    ]
    with psycopg.connect(postgres.url(busy)):
        for server, template, said in cases:
            with (
                pytest.raises(UserError, match=said) as raised,
                databases_for(server, tmp_path, template) as made,
                made.fresh(""),
            ):
                pass
            assert "quiet" not in str(raised.value)
    assert (postgres.databases(role), NoteFolder(tmp_path).names()) == ([busy], [])


@pytest.mark.parametrize(
    ("query", "meant"),
    [
        ("sslmode=no-verify", {"sslmode": "require"}),
        ("ssl=true&sslmode=VerifyFull", {"sslmode": "verify-full"}),
        ("ssl=require&schema=app&application_name=", {"sslmode": "require"}),
        ("ssl=false", {"sslmode": "disable"}),
        ("options=-c%20search_path=app", {"options": "-c search_path=app"}),
        ("options=-c+search_path%3Da,b&password=x+y=", {"options": "-c search_path=a,b", "password": "x+y="}),
    ],
)
def test_a_drivers_options_are_put_as_libpq_reads_them(query, meant):
    url = DatabaseUrl.parse(f"postgresql+asyncpg:///app?{query}")
    known = {"sslmode", "options", "password", "application_name"}
    assert conninfo_to_dict(url.for_libpq(known)) == {"dbname": "app", **meant}
    assert url.naming("new").endswith(f"/new?{query}")


@pytest.mark.parametrize("query", ["sslmode=sometimes", "sslmode=no-verify", "options=-c%20no_such=setting"])
def test_a_server_that_is_up_is_not_called_down(postgres, tmp_path, query):
    with pytest.raises(UserError) as raised, databases_for(f"{postgres.url()}?{query}", tmp_path) as made:
        made.address()
    assert raised.value.remedy == "Mend data.postgres."


def test_a_new_database_has_the_extensions_of_template1(postgres, tmp_path):
    url = postgres.url(role=postgres.new_role()) + "?options=-c%20search_path=app"
    postgres.query("CREATE EXTENSION citext", "template1")
    try:
        with databases_for(url, tmp_path) as made, made.fresh("") as name:
            assert postgres.query("SELECT 'A'::citext = 'a'", name) == [True]
    finally:
        postgres.query("DROP EXTENSION citext", "template1")


def test_a_template_is_read_once_whatever_its_name_and_the_connection_may_drop(postgres, tmp_path):
    role = postgres.new_role()
    seed = f'{role} "Seed"; --'
    postgres.create(seed, role)
    postgres.query("CREATE TABLE t AS SELECT 1 AS n", seed, role)
    with databases_for(postgres.url(role=role) + "?schema=public", tmp_path, seed) as made:
        for _ in range(2):
            with made.fresh("") as name:
                assert name in NoteFolder(tmp_path).get("databases")["names"]
                assert postgres.query("SELECT n FROM t", name) == [1]
                for database in (name, seed):
                    postgres.query("INSERT INTO t VALUES (2)", database)
                postgres.query(f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE usename = '{role}'")
                left_open = psycopg.connect(postgres.url(name, role))
            left_open.close()
            assert name not in postgres.databases(role)
        assert "quiet" not in (tmp_path / "databases.json").read_text()
    assert postgres.databases(role) == [seed]


@pytest.mark.parametrize(
    ("more", "data", "times"),
    [
        ("true", {}, 3),  # the first pass is outside the sandbox, so it does not show that it works inside
        ("touch client.py", {}, 4),
        ("true", {"reset": "true"}, 4),
        (psql("ALTER DATABASE $PGDATABASE SET search_path = public") if programs() else "", {}, 4),
    ],
    ids=["only the database", "files too", "another store", "settings"],
)
def test_prepare_runs_once_for_each_version_if_a_copy_is_as_good(shop, rig, postgres, more, data, times):
    role = add_database(shop, postgres)
    env = {"DATABASE_URL": "{database_url}", "PGDATABASE": "{database}"}
    prepare = f"echo >> ~/log/prepared; sh migrate.sh && {more}"
    shop.configure(target={"prepare": prepare, "env": env, "writable": ["~/log"]}, data=data)
    run = rig()
    migrated = run.patched("migrations/2.sql", "INSERT INTO orders VALUES (1);")
    add = psql("INSERT INTO orders VALUES (1); SELECT count(*) FROM orders")
    assert [run.run(code, add).text for code in (Code(), migrated, run.unpatched, migrated)] == ["1", "2", "1", "2"]
    assert (shop.home / "log/prepared").read_text().count("\n") == times
    run.target.close()
    assert (postgres.databases(role), run.ledger.names()) == ([], [])


def test_recovery_spares_a_live_run_and_outlasts_a_server_that_is_down(shop, rig, postgres, monkeypatch):
    monkeypatch.setattr(driver, "LOCK_SECONDS", 0.2)
    role = add_database(shop, postgres)
    first, second = rig(), rig()

    def clean_up():
        store = Store.of(second.repo.home, second.shell.settings)
        recover(second.repo, second.ledger, store, second.shell, second.journal)
        return postgres.databases(role)

    first.run(Code())
    assert len(kept := clean_up()) == 1
    assert "still connected" in second.notes

    postgres.query(f"ALTER ROLE {role} NOLOGIN")
    postgres.query(f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE usename = '{role}'")
    assert clean_up() == kept
    assert kept[0] in second.notes and "Cannot connect" in second.notes
    postgres.query(f"ALTER ROLE {role} LOGIN")
    assert (clean_up(), second.ledger.names()) == ([], [])


@pytest.mark.slow
def test_a_culprit_among_three_migrations_is_named_and_no_rows_or_databases_stay(shop, provider, postgres):
    role = add_database(shop, postgres)
    postgres.create(own := f"{role}_dev", role)
    postgres.query("CREATE TABLE orders (price int)", own, role)
    shop.env["DATABASE_URL"] = postgres.url(own, role)
    greedy = patch("shop.py", BAD_TOTAL, f"    __import__('orders').order(price)\n{BAD_TOTAL}")
    model = provider(greedy, FIX)
    shop.append("orders.py", "\n\nquery('SELECT 1')\nprint(os.environ['DATABASE_URL'], flush=True)\n")
    shop.append("invariants/test_orders.py", "    assert call('seeded')\n")
    shop.append("shop.py", "\n\ndef seeded():\n    return __import__('orders').query('SELECT count(*) FROM seeded')\n")
    before = (
        psql("CREATE TABLE seeded ()")
        + """ && python -Sc "import urllib.request as u; u.urlopen('$TARGET_URL/seeded')" """
    )
    shop.configure(target={"disposable": True}, commands={"before": before}, loop={"trace": False})
    shop.commit()
    shop.use(model)
    assert shop.loopd("check").code == 0

    column = "price"
    for number, renamed in enumerate(("cost", "amount", "cents"), 2):
        shop.write(f"migrations/{number}.sql", f"ALTER TABLE orders RENAME {column} TO {renamed};\n")
        shop.replace("orders.py", f"orders ({column})", f"orders ({renamed})")
        shop.commit(f"Rename {column}")
        column = renamed
        if renamed == "amount":
            culprit = shop.break_total()
    ran = shop.loopd("run", "--json")

    assert (ran.outcome, ran.statuses) == ("fixed", ["reverted", "landed"])
    assert culprit[:7] in model.requests[0].prompt and culprit in ran.stdout
    assert GOOD_TOTAL in shop.read("shop.py")
    assert (postgres.databases(role), postgres.query("SELECT * FROM orders", own)) == ([own], [])
    assert "quiet" not in ran.stdout + ran.stderr + shop.read("LOOP.md") + model.requests[-1].prompt


@pytest.mark.slow
def test_the_next_run_drops_what_a_killed_one_left(broken, provider, postgres):
    role = add_database(broken, postgres)
    broken.configure(suite={"rerun": False})
    broken.use(provider(after(lambda: running.kill(), useless())))
    running = broken.spawn("run")
    running.communicate()
    assert postgres.databases(role)
    assert broken.loopd("check").code == 1
    assert postgres.databases(role) == []
