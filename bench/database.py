"""Measure what a fresh database costs a pass, with 50 tables and 100,000 rows, on a server with default settings.

python -m bench.database [--passes 20]
"""

import argparse
import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path

from loopd.state.notes import NoteFolder
from loopd.targets.database_url import DatabaseUrl
from loopd.targets.postgres import Databases
from tests.support.postgres import Postgres

TABLES, ROWS = 50, 100_000
TARGET_SECONDS = 0.5
TABLE = """
CREATE TABLE t{0} (id serial PRIMARY KEY, name text NOT NULL, price numeric, made timestamptz DEFAULT now());
INSERT INTO t{0} (name, price) SELECT md5(n::text), n FROM generate_series(1, {1}) n;
CREATE INDEX ON t{0} (name);
"""


def measure(passes: int) -> list[float]:
    """Gives the seconds to make and drop each pass's database. The first also copies the template for the run."""
    with closing(Postgres(durable=True)) as server, tempfile.TemporaryDirectory() as ledger:
        role = server.new_role()
        server.create("seed", role)
        server.query("".join(TABLE.format(number, ROWS // TABLES) for number in range(TABLES)), "seed", role)
        url, seconds = DatabaseUrl.parse(server.url(role=role)), []
        with closing(Databases(url, "seed", NoteFolder(Path(ledger)), "databases", 600)) as databases:
            for _ in range(passes + 1):
                began = time.monotonic()
                with databases.fresh("") as name:
                    made = time.monotonic()
                    assert server.query("DELETE FROM t0 RETURNING id", name)[-1] == ROWS // TABLES
                    used = time.monotonic()
                seconds.append(made - began + time.monotonic() - used)
        assert server.databases(role) == ["seed"]
    return seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--passes", type=int, default=20)
    first, *later = measure(parser.parse_args().passes)
    print(f"First pass: {first:.2f} s")
    print(f"Later passes: median {statistics.median(later):.2f} s, slowest {max(later):.2f} s")
    print(f"Target: {TARGET_SECONDS} s")
