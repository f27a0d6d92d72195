"""What does loopd cost on a project's own tests, over running pytest by hand?"""

import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import psutil

from bench.case import Case, Row
from bench.support.commands import NoResult
from bench.support.project import Project
from bench.support.provider import patch, scripted

TIMED = True
ROUNDS = 2
TESTS_IN_A_FILE = 20
LOOK_SECONDS = 0.2
LATER_COMMITS = 3  # on each side of the fault
COMPILE = "python -m pytest -q --collect-only tests"  # so that no timed run has to

APP = """\
import importlib
import sqlite3

from flask import Flask, request


def create_app():
    app, database = Flask("shop"), sqlite3.connect(":memory:")
    database.execute("CREATE TABLE orders (id INTEGER PRIMARY KEY, total INTEGER)")

    @app.post("/orders/<line>")
    def order(line):
        total = importlib.import_module(f"shop.{line}").total(**request.json)
        return {"id": database.execute("INSERT INTO orders (total) VALUES (?)", [total]).lastrowid}, 201

    @app.get("/orders/<int:number>")
    def show(number):
        return {"total": database.execute("SELECT total FROM orders WHERE id = ?", [number]).fetchone()[0]}

    return app
"""
LINE = "def total(price, quantity):\n    return price * quantity + (0 if quantity >= 10 else 5)\n"
FAULTY = LINE.replace(">= 10", "> 10")
CONFTEST = """\
import pytest

from shop import create_app


@pytest.fixture
def client():
    return create_app().test_client()
"""
THROUGH_A_CLIENT = """
def test_{quantity}_items(client):
    for price in range(1, 4):
        made = client.post("/orders/{line}", json={{"price": price, "quantity": {quantity}}})
        assert client.get(f"/orders/{{made.json['id']}}").json["total"] == price * {quantity} + {fee}
"""
DIRECTLY = """
def test_{quantity}_items():
    assert {line}.total(7, {quantity}) == 7 * {quantity} + {fee}
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float  # of all its processes, as is the memory
    megabytes: float
    output: str


def cases() -> Iterator[Case]:
    yield Case("2000-tests", green_and_fix)
    yield Case("ten-times", ten_times)


def green_and_fix(project: Project) -> Row:
    _write_shop(project, 2000, THROUGH_A_CLIENT)
    with scripted(project, lambda _: patch({"shop/line_7.py": (FAULTY, LINE)})):
        project.commit("Open the shop")
        project.shell(COMPILE)
        by_hand, green = zip(
            *((_by_hand(project), _loopd(project, "green", "check")) for _ in range(ROUNDS)), strict=True
        )
        for step in range(-LATER_COMMITS, LATER_COMMITS + 1):
            project.write(*(("notes.txt", str(step)) if step else ("shop/line_7.py", FAULTY)))
            project.commit("Change something")
        fix = _loopd(project, "fixed", "run")
    if not json.loads(fix.output)["culprit"]:
        raise NoResult("the fault was not bisected")
    floor, cpu_floor = (statistics.median(each[at] for each in by_hand) for at in (0, 1))
    return {
        "pytest, seconds": round(floor, 1),
        "Green, times pytest": round(statistics.median(each.seconds for each in green) / floor, 2),
        "Green, times its CPU": round(statistics.median(each.cpu_seconds for each in green) / cpu_floor, 2),
        "Fix, times pytest": round(fix.seconds / floor, 2),
        "Fix, times its CPU": round(fix.cpu_seconds / cpu_floor, 2),
    }


def ten_times(project: Project) -> Row:
    """These tests do next to nothing, so that what loopd spends on each shows."""
    costs = []
    for tests in (1000, 10_000):
        _write_shop(project, tests, DIRECTLY)
        project.commit("Add tests")
        project.shell(COMPILE)
        costs.append({"pytest": _by_hand(project), "loopd": _loopd(project, "green", "check")})
    small, big = costs
    return {
        f"{who}, {what}": f"{small[who][at]:.1f} to {big[who][at]:.1f} ({big[who][at] / small[who][at]:.1f} times)"
        for at, what in enumerate(("seconds", "CPU seconds", "MB"))
        for who in small
    }


def _write_shop(project: Project, tests: int, form: str) -> None:
    project.write(".gitignore", "__pycache__/\n.pytest_cache/\n")
    project.write("shop/__init__.py", APP)
    project.write("tests/conftest.py", CONFTEST)
    for line in (f"line_{number}" for number in range(tests // TESTS_IN_A_FILE)):
        project.write(f"shop/{line}.py", LINE)
        bodies = (form.format(line=line, quantity=n, fee=0 if n >= 10 else 5) for n in range(TESTS_IN_A_FILE))
        project.write(f"tests/test_{line}.py", f"from shop import {line}\n\n" + "\n".join(bodies))
    project.configure(suite={"paths": ["tests"], "live": False}, target={"disposable": True})


def _by_hand(project: Project) -> Cost:
    return _measured(project, ["python", "-m", "pytest", "-q", "tests"])


def _loopd(project: Project, expected: str, command: str) -> Cost:
    cost = _measured(project, project.loopd_words(command, "--json"))
    if (outcome := json.loads(cost.output)["outcome"]) != expected:
        raise NoResult(f"loopd {command} ended {outcome}")
    return cost


def _measured(project: Project, words: list[str]) -> Cost:
    """Look at the processes as they run, since nobody waits for loopd's forks of pytest and so learns their cost."""
    cpu: dict[int, float] = {}
    peak, began = 0, time.perf_counter()
    with tempfile.TemporaryFile("w+") as output:
        child = subprocess.Popen(words, cwd=project.root, env=project.env, stdout=output, stderr=subprocess.DEVNULL)
        while child.returncode is None:
            with suppress(psutil.Error):
                family = [top := psutil.Process(child.pid), *top.children(recursive=True)]
                peak = max(peak, sum(each.memory_info().rss for each in family))
                cpu |= {each.pid: sum(each.cpu_times()[:2]) for each in family}
            with suppress(subprocess.TimeoutExpired):
                child.wait(LOOK_SECONDS)
        seconds = time.perf_counter() - began
        output.seek(0)
        said = output.read()
    if child.returncode:
        raise NoResult(f"{' '.join(words[1:])} exited {child.returncode}: {said[-500:]}")
    return Cost(seconds, sum(cpu.values()), peak / 2**20, said)
