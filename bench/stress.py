"""Kill runs at random moments while a second process edits and commits, then look for anything lost or left.

python -m bench.stress [--kills 1000] [--postgres 200] [--jobs 2] [--seed 1]
"""

import argparse
import json
import multiprocessing
import random
import shutil
import subprocess
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

from tests.support import forked
from tests.support.patches import FIX, useless
from tests.support.postgres import Postgres, add_database
from tests.support.project import BAD_TOTAL, GOOD_TOTAL, Project, until
from tests.support.provider import ScriptedProvider
from tests.support.servers import reloading

KILLS_BETWEEN_AUDITS = 10
KILLS_FOR_EACH_REPO = 50
# Half of the kills follow one of these notes closely, since the steps that they guard last only milliseconds.
DELICATE = ("service", "edits", "landing", "publish")


def edit_and_commit(project: Project, seed: int, turn, stop, commits_source: bool) -> None:
    """The user. Each line and commit goes into the diary only once it has really been made."""
    chance, number = random.Random(seed), 0
    with (project.home / "diary").open("a", buffering=1) as diary:
        while not stop.wait(chance.uniform(0.05, 0.5)):
            number += 1
            file = "shop.py" if chance.random() < 0.15 else "notes.txt"
            with turn:
                with (project.root / file).open("a") as stream:
                    stream.write(f"# line {number}.\n")
                print(json.dumps({"file": file, "line": f"# line {number}."}), file=diary)
                if chance.random() < 0.3 and (commits_source or file == "notes.txt"):
                    command = ["git", "commit", "-q", "-m", f"Work {number}.", "--", file]
                    if not subprocess.run(command, cwd=project.root, env=project.env, capture_output=True).returncode:
                        print(json.dumps({"commit": f"Work {number}."}), file=diary)


def kill_one_run(project: Project, chance: random.Random, longest: float) -> str | None:
    """Gives the notes that it left, or None if it ended before its time."""
    ledger = project.root / ".git/loopd/ledger"
    running = forked.spawn(["run"], project.env, project.root)  # so that no kill is spent on imports
    if chance.random() < 0.5:
        deadline = time.monotonic() + chance.uniform(0, longest)
        while running.is_alive() and time.monotonic() < deadline:
            time.sleep(0.005)
    else:
        notes = [*DELICATE[not project.config["target"]["start"] :], *["databases"] * ("data" in project.config)]
        awaited = f"{chance.choice(notes)}*.json"
        for present in (True, False):  # until a last run's note has gone, and then until this one's is there
            while running.is_alive() and any(ledger.glob(awaited)) == present:
                time.sleep(0.004)
        time.sleep(chance.uniform(0, 0.03))
    ended = not running.is_alive()
    running.kill()
    running.join()
    left = [name for name in (*DELICATE, "databases") if any(ledger.glob(f"{name}*.json"))]
    return None if ended else "+".join(left) or "between"


def audit(project: Project, server: Postgres | None, role: str) -> None:
    """After one whole run, with the user paused."""
    _, stdout, stderr = forked.run(["run", "--json"], project.env, project.root, "", seconds=600)
    assert json.loads(stdout)["outcome"] in ("green", "fixed"), stderr
    subjects, log = project.git("log", "--format=%s").splitlines(), project.read("LOOP.md")
    for entry in map(json.loads, (project.home / "diary").read_text().splitlines()):
        if "commit" in entry:
            assert entry["commit"] in subjects, f"lost: {entry}"
        else:
            assert project.read(entry["file"]).count(entry["line"]) == 1, f"lost or doubled: {entry}"
    assert "# try" not in project.read("shop.py") + project.git("log", "-p", "--", "shop.py"), "a bad patch stayed"
    for commit in project.git("log", "--format=%H", "--grep=^Loopd-Run:").split():
        assert commit in log, f"LOOP.md does not cite {commit}"
        assert "# line" not in project.git("show", "-U0", commit), f"{commit} holds the user's lines"
    assert project.git("diff", "--cached", "--name-only") == "", "the index has moved"
    assert project.git("ls-files", "--others", "--exclude-standard") == "", "a file was left in the tree"
    assert not list((project.root / ".git").glob("*.lock")), "a lock was left"
    assert not list((project.root / ".git/loopd/ledger").glob("*.json")), "a note was left"
    assert len(project.git("worktree", "list").splitlines()) == 1, "a worktree was left"
    if server:
        assert server.databases(role) == [role], "a database was left, or the developer's was dropped"
        assert server.query("SELECT price FROM orders", role) == [1], "the developer's rows have changed"
    assert project.git("fsck", "--strict", "--no-dangling") == ""
    until(lambda: all("DEV_SERVER" in process.info["environ"] for process in project.processes()), 10)


def stress(folder: Path, target: str, kills: int, seed: int, rerun: bool = True) -> Counter:
    """Gives how often each step was the one cut short. The target is start, reload or postgres."""
    chance, moments = random.Random(f"{target} {seed}"), Counter()
    project = Project(folder.resolve()).add_shop()
    model = ScriptedProvider(lambda request: FIX if "# try" in request.prompt or chance.random() < 0.6 else useless())
    project.write("notes.txt", "")
    project.write("../diary", "")
    project.configure(suite={"rerun": rerun})
    project.use(model)
    project.commit()
    if target == "reload":
        reloading(project)
    cleanup, server, role = ExitStack(), None, ""
    if target == "postgres":
        server = cleanup.enter_context(closing(Postgres()))
        role = add_database(project, server)
        server.create(role, role)  # the developer's own
        server.query("CREATE TABLE orders AS SELECT 1 AS price", role, role)
        project.env["DATABASE_URL"] = server.url(role, role)
    context = multiprocessing.get_context("spawn")
    turn, stop = context.Lock(), context.Event()
    user = context.Process(target=edit_and_commit, args=(project, seed, turn, stop, target != "reload"))
    try:
        project.break_total()
        began = time.monotonic()
        audit(project, server, role)
        longest = 1.1 * (time.monotonic() - began)  # a run that ends before its kill is time spent for nothing
        user.start()
        while moments.total() < kills:
            with turn:
                _break_again(project)
            if moment := kill_one_run(project, chance, longest):
                moments[moment] += 1
                if moments.total() % KILLS_BETWEEN_AUDITS == 0 or moments.total() == kills:
                    with turn:
                        audit(project, server, role)
    finally:
        stop.set()
        if user.pid:
            user.join()
        model.close()
        for process in project.processes():
            process.kill()
        cleanup.close()
    return moments


def _break_again(project: Project) -> None:
    unsettled = any((project.root / f".git/loopd/ledger/{name}.json").exists() for name in ("edits", "publish"))
    if not unsettled and GOOD_TOTAL in project.git("show", "HEAD:shop.py"):
        project.replace("shop.py", GOOD_TOTAL, BAD_TOTAL)
        project.git("commit", "-q", "-m", "Break it again", "--", "shop.py")


def _one_repo(target: str, kills: int, seed: int) -> Counter:
    home = Path(tempfile.mkdtemp(prefix="loopd-stress-"))
    print(f"{target}: {kills} kills with seed {seed}, in {home}", flush=True)
    moments = stress(home, target, kills, seed, rerun=seed // KILLS_FOR_EACH_REPO % 2 == 0)  # half have controls
    print(f"{target}: seed {seed} is clean", flush=True)
    shutil.rmtree(home)  # after a failure it stays, to be looked at
    return moments


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=1000, help="in all")
    parser.add_argument("--postgres", type=int, help="how many of them have PostgreSQL. Default: a fifth")
    parser.add_argument("--jobs", type=int, default=2, help="repos at a time")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--target", choices=("start", "reload", "postgres"), help="only this share")
    flags = parser.parse_args()
    with_postgres = flags.kills // 5 if flags.postgres is None else flags.postgres
    if not 0 <= with_postgres <= flags.kills:
        parser.error("--postgres must lie between 0 and --kills")
    rest = flags.kills - with_postgres
    reloads = rest // 8  # each of its passes waits for two restarts of the dev server
    shares = {"reload": reloads, "postgres": with_postgres, "start": rest - reloads}
    with ProcessPoolExecutor(flags.jobs) as pool:
        jobs = {
            target: [
                pool.submit(_one_repo, target, min(KILLS_FOR_EACH_REPO, share - done), flags.seed + done)
                for done in range(0, share, KILLS_FOR_EACH_REPO)
            ]
            for target, share in shares.items()
            if share and flags.target in (None, target)
        }
        for target, repos in jobs.items():
            seen = sum((repo.result() for repo in repos), Counter())
            print(f"{target}: {seen.total()} kills, nothing lost or left. Steps cut short: {dict(seen)}", flush=True)


if __name__ == "__main__":
    main()
