"""A pytest plugin that asks the traced service what each invariant ran, and writes coverage.json."""

import json
import socket
from pathlib import Path

seen = {"failing": [], "lines": {}}


def ask():
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect("coverage.sock")
        return json.load(connection.makefile())


def pytest_runtest_logstart():
    ask()  # what ran before belongs to no invariant


def pytest_runtest_logreport(report):
    if report.failed and report.nodeid not in seen["failing"]:
        seen["failing"].append(report.nodeid)


def pytest_runtest_logfinish(nodeid):
    seen["lines"][nodeid] = ask()


def pytest_sessionfinish():
    Path("coverage.json").write_text(json.dumps(seen))
