"""Start a PostgreSQL server, commit a silent fault to a copy of this example, and let loopd mend it."""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

EXAMPLE = Path(__file__).resolve().parent
LATER_MIGRATION = "migrations/2_order_times.sql"
RIGHT, WRONG = 'if status == "placed":', 'if status != "shipped":'
GIT_SETTINGS = {
    "user.name": "Orders demo",
    "user.email": "demo@loopd.invalid",
    "commit.gpgSign": "false",
    "core.hooksPath": ".git/hooks",
}


@contextmanager
def postgres():
    """Run a server that listens only on a socket in a temporary folder, and give its URL."""
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if not initdb:
        sys.exit("This example needs PostgreSQL's initdb. Install PostgreSQL, and put its programs on PATH.")
    programs = Path(initdb).resolve().parent
    with tempfile.TemporaryDirectory(prefix="orders-postgres-", dir="/tmp") as folder:
        user = "nobody" if os.getuid() == 0 else None  # PostgreSQL refuses to run as root
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments, check=True):
            command = [programs / program, "--pgdata=data", *arguments]
            subprocess.run(command, cwd=folder, user=user, stdout=subprocess.DEVNULL, check=check)

        run("initdb", "--username=orders", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync")
        try:
            run("pg_ctl", "start", "--log=log", f"--options=-F -h '' -p 5432 -k {folder}")
            yield f"postgresql://orders@:5432/postgres?host={folder}"
        finally:
            run("pg_ctl", "stop", "--mode=immediate", check=False)


def git(*arguments):
    return subprocess.run(["git", *arguments], stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


def commit(message):
    git("add", "--all")
    git("commit", "--message", message)
    return git("rev-parse", "HEAD")


def make_history():
    """Commit the working shop, a migration and then the fault, and give the first of these commits."""
    left_out = shutil.ignore_patterns("demo.py", "build", "__pycache__", Path(LATER_MIGRATION).name)
    shutil.copytree(EXAMPLE, ".", ignore=left_out, dirs_exist_ok=True)
    git("init", "--initial-branch=main")
    for key, value in GIT_SETTINGS.items():
        git("config", key, value)
    good = commit("Take orders")
    shutil.copy(EXAMPLE / LATER_MIGRATION, LATER_MIGRATION)
    commit("Record when an order is placed")
    Path("orders.py").write_text(Path("orders.py").read_text().replace(RIGHT, WRONG))
    commit("Restock any order that has not shipped")
    return good


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="a new folder for the repo; by default a temporary one")
    folder = parser.parse_args().folder
    if folder and folder.exists():
        parser.error(f"{folder} exists. Name a new folder.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the server is stopped then too

    with postgres() as url:
        folder = folder or Path(tempfile.mkdtemp(prefix="orders-"))
        folder.mkdir(parents=True, exist_ok=True)
        os.chdir(folder)
        # `python` in loopd.toml then means this one, which has psycopg since loopd needs it.
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        env = {**os.environ, "PATH": path, "ORDERS_POSTGRES": url}
        done = subprocess.run([sys.executable, "-m", "loopd", "run", "--since", make_history()], env=env)
    print(f"The database is gone. The repo, with its LOOP.md, is in {Path.cwd()}")
    return done.returncode


if __name__ == "__main__":
    sys.exit(main())
