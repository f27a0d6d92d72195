"""Kill runs at random moments while a user edits and commits. Is anything lost, or left behind?"""

import json
import random
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import partial

import psutil

from bench.case import Case, Row, checked
from bench.support import shop
from bench.support.commands import NoResult, run, serving, until
from bench.support.postgres import Postgres, postgres
from bench.support.project import Project
from bench.support.provider import scripted

REPOS = {"start": 70, "postgres": 20, "reload": 10}  # each pass of the last waits for two restarts of its dev server
KILLS = 10  # in each repo
# Half of the kills closely follow one of these notes in the ledger, since the steps that they guard last milliseconds.
DELICATE = {
    "start": ("service", "edits", "landing", "publish"),
    "postgres": ("service", "edits", "landing", "publish", "databases"),
    "reload": ("edits", "landing", "publish"),
}
DEV_SERVER = """\
import json
import os
import sys

import flask

import shop

app = flask.Flask(__name__)
# Or the reloader would walk loopd's whole checkout five times a second.
sys.path[1:] = [each for each in sys.path[1:] if each.startswith((sys.prefix, sys.base_prefix))]


@app.get("/<name>")
def call(name):
    arguments = {key: json.loads(value) for key, value in flask.request.args.items()}
    return {"value": "ok" if name == "health" else getattr(shop, name)(**arguments)}


app.run(port=int(os.environ["PORT"]), use_reloader=True, reloader_interval=0.2)
"""
ORDERS = """

def order(price):
    insert = f"INSERT INTO orders VALUES ({{price}}); SELECT count(*) FROM orders"
    return int(subprocess.check_output(["{psql}", "-XqAt", "-c", insert, os.environ["DATABASE_URL"]]))
"""
ORDER_INVARIANT = """

def test_the_first_order_is_the_only_one():
    assert call("order", price=7) == 1
"""


def cases() -> Iterator[Case]:
    for target, repos in REPOS.items():
        for seed in range(repos):
            yield Case(f"{target}/{seed:02}", partial(measure, target, seed))


FIGURES = {
    "Kills": lambda rows: str(sum(sum(row.get("steps", {}).values()) for row in rows)),
    "Steps cut short": lambda rows: str(dict(sum((Counter(row.get("steps")) for row in rows), Counter()))),
}


class User(threading.Thread):
    """A user who keeps working. Each line and commit is remembered only once it has really been made."""

    def __init__(self, project: Project, seed: int, commits_source: bool) -> None:
        super().__init__()
        self.project, self.chance, self.commits_source = project, random.Random(seed), commits_source
        self.turn, self.done = threading.Lock(), threading.Event()
        self.lines: list[tuple[str, str]] = []
        self.commits: list[str] = []

    def run(self) -> None:
        while not self.done.wait(self.chance.uniform(0.05, 0.5)):
            number = len(self.lines)
            file = "shop.py" if self.chance.random() < 0.15 else "notes.txt"
            with self.turn:
                self.project.append(file, f"# line {number}.\n")
                self.lines.append((file, f"# line {number}."))
                if self.chance.random() < 0.3 and (self.commits_source or file == "notes.txt"):
                    words = ["git", "commit", "--quiet", "--message", f"Work {number}.", "--", file]
                    if not run(words, self.project.root, self.project.env).returncode:
                        self.commits.append(f"Work {number}.")

    def stop(self) -> None:
        self.done.set()
        self.join()


def measure(target: str, seed: int, project: Project) -> Row:
    chance, steps = random.Random(f"{target} {seed}"), Counter()
    user = User(project, seed, commits_source=target != "reload")

    def answer(request: Row) -> Row:
        is_useful = "# try" in json.dumps(request) or chance.random() < 0.6
        return shop.FIX if is_useful else {**shop.FIX, "new_string": f"{shop.BAD}  # try"}

    shop.open_shop(project)
    project.write("notes.txt", "")
    project.configure(suite={"rerun": seed % 2 == 0})  # without controls, more of the kills fall in the other steps
    with ExitStack() as stack:
        stack.callback(_end_strays, project)
        stack.enter_context(scripted(project, answer))
        server = _add_database(project, stack.enter_context(postgres())) if target == "postgres" else None
        if target == "reload":
            project.write("app.py", DEV_SERVER)
            url = stack.enter_context(serving("python app.py", project.root, {**project.env, "DEV_SERVER": "1"}))
            # No patch is tried on a dev server unless the sandbox is off.
            project.config["target"] = {"url": url, "ready": "/health", "reload": True, "reload_wait": 20}
            project.configure(target={"sandbox": "off"})
        project.commit("Open the shop")
        shop.break_total(project)
        if (first := project.loopd("run"))["outcome"] != "fixed":
            raise NoResult(f"with no kill, the run ends {first['outcome']}")
        user.start()
        stack.callback(user.stop)
        while steps.total() < KILLS:
            with user.turn:
                _break_again(project)
            if step := _kill_one_run(project, DELICATE[target], chance, first["seconds"] + 1):
                steps[step] += 1
        user.stop()
        return {**checked(_audit(project, user, server)), "steps": steps}


def _add_database(project: Project, server: Postgres) -> Postgres:
    psql = server.programs / "psql"  # it starts much sooner than a Python driver loads
    project.write("shop.py", f"import os\nimport subprocess\n\n\n{project.read('shop.py')}{ORDERS.format(psql=psql)}")
    project.append("invariants/test_shop.py", ORDER_INVARIANT)
    prepare = f'{psql} -Xq -c "CREATE TABLE orders (price int)" "$DATABASE_URL"'
    target = {"prepare": prepare, "env": {"DATABASE_URL": "{database_url}"}}
    project.configure(target=target, data={"postgres": server.url()})
    server.query("CREATE DATABASE shop")  # the developer's own
    server.query("CREATE TABLE orders AS SELECT 1 AS price", "shop")
    project.env["DATABASE_URL"] = server.url("shop")
    return server


def _has_note(project: Project, name: str) -> bool:
    return any((project.root / ".git/loopd/ledger").glob(f"{name}*.json"))


def _break_again(project: Project) -> None:
    is_settled = not (_has_note(project, "edits") or _has_note(project, "publish"))
    if is_settled and shop.GOOD in project.git("show", "HEAD:shop.py"):
        shop.break_total(project)


def _kill_one_run(project: Project, delicate: tuple[str, ...], chance: random.Random, longest: float) -> str | None:
    """Give the notes that it left, or None if it ended before its time."""
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    with subprocess.Popen(project.loopd_words("run"), cwd=project.root, env=project.env, **quiet) as running:
        if chance.random() < 0.5:
            seconds = chance.uniform(0, longest)
        else:
            awaited, seconds = chance.choice(delicate), chance.uniform(0, 0.03)
            for present in (True, False):  # until the last run's note has gone, and then until this one's is there
                while running.poll() is None and _has_note(project, awaited) == present:
                    time.sleep(0.004)
        with suppress(subprocess.TimeoutExpired):
            running.wait(seconds)
            return None
        running.kill()
    return "+".join(name for name in delicate if _has_note(project, name)) or "between"


def _audit(project: Project, user: User, server: Postgres | None) -> Iterator[tuple[str, bool]]:
    git = project.git
    yield "a whole run ends well", project.loopd("run")["outcome"] in ("green", "fixed")
    yield "no commit is lost", set(user.commits) <= set(git("log", "--format=%s").splitlines())
    yield "no line is lost or doubled", all(project.read(file).count(line) == 1 for file, line in user.lines)
    yield "no bad patch stayed", "# try" not in project.read("shop.py") + git("log", "-p", "--", "shop.py")
    landed = git("log", "--format=%H", "--grep=^Loopd-Run:").split()
    yield "LOOP.md cites each patch", all(commit in project.read("LOOP.md") for commit in landed)
    yield "no patch holds the user's lines", not any("# line" in git("show", "-U0", commit) for commit in landed)
    yield "the index has not moved", not git("diff", "--cached", "--name-only")
    yield "no file is left in the tree", not git("ls-files", "--others", "--exclude-standard")
    yield "no lock is left", not any((project.root / ".git").glob("*.lock"))
    yield "no note is left", not _has_note(project, "")
    yield "no worktree is left", len(git("worktree", "list").splitlines()) == 1
    yield "git fsck is clean", not git("fsck", "--strict", "--no-dangling")
    if server:
        yield "no database is left or dropped", server.databases() == ["postgres", "shop", "template0", "template1"]
        yield "the developer's rows are the same", server.query("SELECT price FROM orders", "shop") == ["1"]
    until(lambda: all("DEV_SERVER" in each.info["environ"] for each in _processes(project)), "processes to end", 10)


def _processes(project: Project) -> list[psutil.Process]:
    """List those that descend from this project's commands. They are known by the HOME that it gave them."""
    everyone = psutil.process_iter(["environ"])
    return [each for each in everyone if (each.info["environ"] or {}).get("HOME") == str(project.home)]


def _end_strays(project: Project) -> None:
    for process in _processes(project):
        with suppress(psutil.NoSuchProcess):
            process.kill()
