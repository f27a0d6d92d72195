"""Run a commit's invariants by hand. loopd plays no part in it."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from bench.faults.repos import Repo
from bench.faults.services import PLANTED
from bench.support.commands import ROOT, NoResult, command, run, serving

HELD_BACK = "held_back/test_held_back.py"
PROBES = ROOT / "bench/probes"


@dataclass(frozen=True)
class Failures:
    visible: list[str]
    held_back: list[str]

    def __bool__(self) -> bool:
        return bool(self.visible or self.held_back)


NO_START = Failures(["the service does not start"], ["the service does not start"])


def failures(repo: Repo, commit: str = "HEAD", held_back: str | None = None) -> Failures:
    """Run both suites. `held_back` is the source of the second, if it is not the service's own."""
    if held_back is None:
        held_back = (PLANTED / repo.service.name / HELD_BACK).read_text("utf-8")
    with _checked_out(repo, commit) as folder:
        (folder / HELD_BACK).parent.mkdir()
        (folder / HELD_BACK).write_text(held_back, "utf-8")
        env = {**repo.project.env, "PYTHONPATH": str(folder / "invariants")}
        with serving(repo.service.start, folder, repo.project.env) as url:
            return _pytest(folder, {**env, "TARGET_URL": url}, "invariants", "held_back") if url else NO_START


def coverage(repo: Repo) -> tuple[list[str], dict[str, dict[str, list[int]]]]:
    """Give the visible invariants that fail, and the lines that the service ran for each invariant."""
    with _checked_out(repo, "HEAD") as folder:
        probing = {"PYTHONPATH": str(PROBES), "NODE_OPTIONS": f"--require {json.dumps(str(PROBES / 'preload.cjs'))}"}
        with serving(repo.service.start, folder, {**repo.project.env, **probing, "BENCH_TRACE": "1"}) as url:
            if not url:
                raise NoResult("the service does not start")
            env = {**repo.project.env, "PYTHONPATH": str(PROBES), "TARGET_URL": url}
            _pytest(folder, env, "-p", "by_invariant", "invariants")
        seen = json.loads((folder / "coverage.json").read_text("utf-8"))
    return seen["failing"], seen["lines"]


@contextmanager
def _checked_out(repo: Repo, commit: str) -> Iterator[Path]:
    project = repo.project
    with tempfile.TemporaryDirectory(dir=project.home) as scratch:
        folder = Path(scratch)
        command(["git", "clone", "--quiet", "--shared", "--no-checkout", project.root, "."], folder, project.env)
        command(["git", "checkout", "--quiet", project.git("rev-parse", commit)], folder, project.env)
        for name in repo.service.links:
            (folder / name).symlink_to(repo.service.home / name)
        yield folder


def _pytest(folder: Path, env: dict[str, str], *arguments: str) -> Failures:
    done = run([".venv/bin/python", "-m", "pytest", "--tb=no", "--junitxml=junit.xml", *arguments], folder, env)
    if done.returncode not in (0, 1) or not (folder / "junit.xml").exists():
        raise NoResult(f"pytest could not run: {(done.stdout + done.stderr)[-500:]}")
    failed = [case for case in ElementTree.parse(folder / "junit.xml").iter("testcase") if len(case)]
    visible, held_back = (
        [case.attrib["name"] for case in failed if case.attrib["classname"].startswith(suite)]
        for suite in ("invariants", "held_back")
    )
    return Failures(visible, held_back)
