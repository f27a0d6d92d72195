"""Habits of real frameworks that a scratch worktree has to live with."""

import fcntl
import sqlite3
from contextlib import closing

import pytest

from tests.support.project import BAD_TOTAL, GOOD_TOTAL
from tests.support.provider import patch

# As `next dev` does, it locks a file in its folder, and will not start beside another.
LOCKS = """\
import fcntl, os
os.makedirs(".next/dev", exist_ok=True)
lock = open(".next/dev/lock", "w")
fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
"""


@pytest.mark.slow
def test_a_fix_lands_while_the_users_own_dev_server_holds_the_folder(shop, provider):
    shop.write("app.py", LOCKS + shop.read("app.py"))
    shop.append(".gitignore", ".next/\n")
    shop.use(provider(patch("shop.py", BAD_TOTAL, GOOD_TOTAL)))
    shop.break_total()
    with shop.write(".next/dev/lock", "").open() as theirs:
        fcntl.flock(theirs, fcntl.LOCK_EX)
        assert shop.loopd("run", "--json").outcome == "fixed"
        shop.replace("shop.py", GOOD_TOTAL, BAD_TOTAL)
        assert shop.loopd("check", "--json").outcome == "red", "uncommitted work is what gets verified"


def test_a_lock_file_that_nobody_holds_changes_nothing(shop):
    shop.write(".next/dev/lock", "")
    assert shop.loopd("check", "--json").outcome == "green"
    assert not list(shop.root.glob(".git/loopd/worktree-*"))


def test_a_copied_database_has_the_rows_that_are_still_in_its_write_ahead_log(shop):
    shop.append(".gitignore", "db.sqlite3*\n")
    shop.replace("shop.py", "else 5 ", "else sqlite3.connect('db.sqlite3').execute('select * from fee').fetchone()[0] ")
    shop.write("shop.py", "import sqlite3\n" + shop.read("shop.py"))
    shop.configure(target={"copy": ["db.sqlite3"]})
    with closing(sqlite3.connect(shop.root / "db.sqlite3")) as held_open:
        held_open.executescript("pragma journal_mode = wal; create table fee (n); insert into fee values (5);")
        assert shop.loopd("doctor", "--json").outcome == "ok"
