"""Runs a commit against the visible and the held-back invariants. loopd's verdicts play no part in it."""

import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from bench.faults.repos import Repo
from bench.faults.services import DATA, command, link
from loopd.system import process

HELD_BACK = "held_back/test_held_back.py"
START_SECONDS = 60
SUITE_SECONDS = 300


@dataclass(frozen=True)
class Failures:
    visible: list[str]
    held_back: list[str]

    def __bool__(self) -> bool:
        return bool(self.visible or self.held_back)


NO_START = Failures(["the service does not start"], ["the service does not start"])


def failures(repo: Repo, commit: str = "HEAD", held_back: str | None = None) -> Failures:
    """Run both suites in a fresh checkout. `held_back` is the source of the second, if it is not the service's own."""
    with tempfile.TemporaryDirectory(prefix="loopd-judge-") as scratch:
        folder = Path(scratch)
        command(["git", "clone", "--quiet", "--shared", "--no-checkout", repo.folder, "."], folder)
        command(["git", "checkout", "--quiet", repo.git("rev-parse", commit)], folder)
        link(repo.service, folder)
        if held_back is None:
            held_back = (DATA / repo.service.name / HELD_BACK).read_text("utf-8")
        (folder / HELD_BACK).parent.mkdir()
        (folder / HELD_BACK).write_text(held_back, "utf-8")
        with _serving(repo.service.start, folder) as url:
            return _run_suites(folder, url) if url else NO_START


@contextmanager
def _serving(start: str, folder: Path) -> Iterator[str | None]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    quiet = subprocess.DEVNULL
    argv = start.format(port=port).split()
    child = subprocess.Popen(argv, cwd=folder, stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True)
    try:
        deadline = time.monotonic() + START_SECONDS
        while not (up := _listens(port)) and child.poll() is None and time.monotonic() < deadline:
            time.sleep(0.03)
        yield f"http://127.0.0.1:{port}" if up else None
    finally:
        process.end_group(child, grace_seconds=0.2)


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _run_suites(folder: Path, url: str) -> Failures:
    report = folder / "junit.xml"
    argv = [".venv/bin/python", "-m", "pytest", "--tb=no", f"--junitxml={report}", "invariants", "held_back"]
    env = {**os.environ, "TARGET_URL": url, "PYTHONPATH": str(folder / "invariants")}
    finished = process.run(argv, cwd=folder, env=env, seconds=SUITE_SECONDS)
    if finished.code not in (0, 1):
        return Failures([finished.text], [finished.text])
    failed = [case for case in ElementTree.parse(report).iter("testcase") if len(case)]
    visible, held_back = (
        [case.attrib["name"] for case in failed if case.attrib["classname"].startswith(suite)]
        for suite in ("invariants", "held_back")
    )
    return Failures(visible, held_back)
