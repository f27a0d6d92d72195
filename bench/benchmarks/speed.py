"""What does loopd cost over the floor, which is starting the service and running pytest by hand?"""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial

from bench.case import Case, Row
from bench.support import shop
from bench.support.commands import NoResult, run, serving
from bench.support.project import Project
from bench.support.provider import scripted

TIMED = True
ROUNDS, SLOW_ROUNDS = 15, 3
FILES = 50_000


def cases() -> Iterator[Case]:
    yield Case("help", show_help)
    yield Case("green", green)
    yield Case("fix", partial(fix, False))
    yield Case("disposable", partial(fix, True))
    yield Case("demo", demo)
    yield Case("large-repo", large_repo)


def show_help(project: Project) -> Row:
    def once() -> None:
        if project.loopd_text("--help").returncode:
            raise NoResult("loopd --help failed")

    return {"Seconds": _medians(ROUNDS, partial(_timed, once))[0]}


def green(project: Project, rounds: int = ROUNDS) -> Row:
    shop.open_shop(project)
    project.commit("Open the shop")
    by_hand, ours = partial(_by_hand, project, 0), partial(_loopd, project, "green", "run")
    return _against_floor(rounds, partial(_timed, by_hand), partial(_timed, ours))


def fix(disposable: bool, project: Project) -> Row:
    def by_hand() -> float:
        shop.break_total(project)
        red = _timed(_by_hand, project, 1)
        project.replace("shop.py", shop.BAD, shop.GOOD)
        os.utime(project.root / "shop.py", (0, time.time() - 5))  # or Python would trust its bytecode
        project.commit("Mend the total by hand")
        return red + _timed(_by_hand, project, 0)

    def ours() -> float:
        shop.break_total(project)
        return _timed(_loopd, project, "fixed", "run")

    shop.open_shop(project)
    project.configure(target={"disposable": disposable})
    with scripted(project, lambda _: shop.FIX):
        project.commit("Open the shop")
        _loopd(project, "green", "run")
        return _against_floor(ROUNDS, by_hand, ours)


def demo(project: Project) -> Row:
    folders = (str(project.home / f"market-{turn}") for turn in range(SLOW_ROUNDS))
    return {"Seconds": round(statistics.median(_timed(_loopd, project, "fixed", "demo", each) for each in folders), 1)}


def large_repo(project: Project) -> Row:
    for number in range(FILES):
        steps = (f"def step_{number}_{k}(price, order):\n    return order.total * {k} + price\n\n\n" for k in range(8))
        project.write(f"packages/p{number // 500}/m{number // 25 % 20}/f{number}.py", "".join(steps))
    project.git("config", "gc.auto", "0")
    row = green(project, rounds=5)
    shop.break_total(project)
    explain = partial(_loopd, project, "red", "check", "--explain")
    first = _timed(explain)
    time.sleep(1)  # git re-reads files that are as new as its index
    return {
        **row,
        "To a bundle, the first time": round(first, 1),
        "To a bundle, later": _medians(SLOW_ROUNDS, partial(_timed, explain))[0],
        "MB": explain(),
    }


def _by_hand(project: Project, expected: int) -> None:
    with serving("python app.py", project.root, project.env) as url:
        done = run(["python", "-m", "pytest", "-q", "invariants"], project.root, {**project.env, "TARGET_URL": url})
    if done.returncode != expected:
        raise NoResult(f"by hand, pytest exited {done.returncode}: {done.stdout[-500:]}")


def _loopd(project: Project, expected: str, *arguments: str) -> int:
    """Give the peak megabytes of its largest process."""
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    child = subprocess.Popen(project.loopd_words(*arguments, "--json"), cwd=project.root, env=project.env, **streams)
    with child.stdout as output:
        result = json.loads(output.read() or "{}")
    _, child.returncode, usage = os.wait4(child.pid, 0)
    if result.get("outcome") != expected:
        raise NoResult(f"loopd {arguments[0]} ended {result.get('outcome')}: {result.get('message')}")
    return usage.ru_maxrss // (1024 * 1024 if sys.platform == "darwin" else 1024)


def _timed(action: Callable[..., object], *arguments: object) -> float:
    began = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - began


def _medians(rounds: int, *measures: Callable[[], float]) -> list[float]:
    """Take the measures in turns, after one round to warm the caches."""
    samples = [[measure() for measure in measures] for _ in range(rounds + 1)][1:]
    return [round(statistics.median(column), 3) for column in zip(*samples, strict=True)]


def _against_floor(rounds: int, by_hand: Callable[[], float], ours: Callable[[], float]) -> Row:
    floor, seconds = _medians(rounds, by_hand, ours)
    return {"Seconds": seconds, "Floor": floor, "Times the floor": round(seconds / floor, 2)}
