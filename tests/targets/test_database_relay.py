"""The relay admits connections to one database of a real server, however that server is reached."""

import shutil
import socket
import subprocess
import threading
from contextlib import closing, contextmanager

import psycopg
import pytest

from loopd.targets.database_relay import HOST, DatabaseRelay, names_only
from loopd.targets.database_url import DatabaseUrl
from tests.support.postgres import Postgres, postgres
from tests.support.project import until
from tests.targets.test_database import databases_for

__all__ = ["postgres"]


@contextmanager
def relayed(url, tmp_path):
    """Gives the relay's URL, and the name of the database that it admits."""
    with databases_for(url, tmp_path) as made, made.fresh("") as name:
        server = made.address()
        with closing(DatabaseRelay(server, name)) as relay:
            yield made.url.through(HOST, relay.port, bool(server.tls)), name


@pytest.mark.parametrize(
    ("parameters", "is_admitted"),
    [
        ("user a database own", True),
        ("database own replication database", True),
        ("user own", False),
        ("database own database real", False),
        ("database real  x database own", False),
        ("user real  x database own", False),
        ("application_name database own x", False),
        ("database own replication true", False),
    ],
)
def test_only_a_start_up_message_for_that_database_is_admitted(parameters, is_admitted):
    assert names_only(parameters.replace(" ", "\0").encode() + b"\0\0", "own") == is_admitted


@pytest.mark.parametrize(
    ("url", "is_encrypted", "expected"),
    [
        ("postgres://a:b@db/x?schema=s", False, "postgres://a:b@relay:1/new?schema=s"),
        ("postgres://a@db/x", True, "postgres://a@relay:1/new?sslmode=disable"),
        ("postgres://a@:5/x?host=/run&port=6", False, "postgres://a@relay:1/new"),
        ("postgres://db?sslmode=require&channel_binding=require", True, "postgres://relay:1/new?sslmode=disable"),
        ("postgresql+asyncpg://db?ssl=require", True, "postgresql+asyncpg://relay:1/new"),
    ],
)
def test_the_relays_url_keeps_all_but_the_way_to_the_server(url, is_encrypted, expected):
    assert DatabaseUrl.parse(url).through("relay", 1, is_encrypted).naming("new") == expected


def test_large_replies_and_cancels_pass_and_other_databases_are_refused(postgres, tmp_path):
    with relayed(postgres.url(role=postgres.new_role()), tmp_path) as (url, name):
        with socket.create_connection((HOST, int(url.host.rpartition(":")[2]))) as stray:
            stray.sendall(b"GET / HTTP/1.1\r\n\r\n")
        with pytest.raises(psycopg.OperationalError, match="only to its own database"):
            psycopg.connect(url.naming("postgres"))
        left_open = psycopg.connect(url.naming(name), autocommit=True)
        assert left_open.execute("SELECT %s || 'y'", ["x" * 3_000_000]).fetchone()[0] == "x" * 3_000_000 + "y"

        def cancel():
            until(lambda: postgres.query("SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"))
            left_open.cancel_safe()

        threading.Thread(target=cancel).start()
        with pytest.raises(psycopg.errors.QueryCanceled):
            left_open.execute("SELECT pg_sleep(100)")
    left_open.close()


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
def test_a_server_that_insists_on_tls_and_scram_is_reached_with_them(tmp_path):
    with closing(Postgres()) as server:
        data = server.folder / "data"
        make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost"
        make += " -addext subjectAltName=DNS:localhost -keyout server.key -out server.crt"
        subprocess.run(make.split(), cwd=data, user=data.stat().st_uid, check=True, capture_output=True)
        (data / "pg_hba.conf").write_text(
            "host all admin 127.0.0.1/32 trust\nhostssl all all 127.0.0.1/32 scram-sha-256\n"
        )
        server.query("ALTER SYSTEM SET ssl = on")
        server.query("ALTER ROLE admin SET password_encryption = 'scram-sha-256'")
        server.query("SELECT pg_reload_conf()")
        until(lambda: server.query("SHOW ssl") == ["on"])
        base = server.url(role=server.new_role()).replace("127.0.0.1", "localhost")
        for query in (
            "sslmode=no-verify",
            f"sslmode=verify-full&channel_binding=require&sslrootcert={data}/server.crt",
        ):
            with relayed(f"{base}?{query}", tmp_path) as (url, name), psycopg.connect(url.naming(name)) as connection:
                assert connection.execute("SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()").fetchone()[0]
