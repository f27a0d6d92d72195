"""Measure `loopd draft` on three services that we did not write. See README.md beside this file."""

import argparse
import hashlib
import json
import os
import random
import re
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from bench.drafts import services
from bench.drafts.services import CACHE, HERE, NAMES, STARTS, PlantedFault
from bench.faults import harmless
from bench.faults.catalogue import spliced
from bench.faults.services import ROOT, command
from loopd.config.load import load
from loopd.repo.git import Repo
from loopd.run.parts import open_parts
from loopd.targets.target import Code
from tests.support.postgres import shared_server

RUNS, COMMITS, EXAMPLES = 20, 10, 10
SCHEMATHESIS_SECONDS = 1800  # only against a hang


class Trial:
    """A trial is one service's repo, with its drafts. Results are kept for as long as those stay the same."""

    def __init__(self, name: str, folder: Path, redraft: bool) -> None:
        self.name, self.project = name, services.lay_out(name, folder)
        services.configure(name, self.project)
        kept = CACHE / "results" / name
        if redraft or not (kept / "invariants").is_dir():
            report = self.loopd("draft")
            shutil.rmtree(kept / "invariants", ignore_errors=True)
            shutil.copytree(self.project.root / "invariants", kept / "invariants")
            (kept / "report.json").write_text(json.dumps(report, indent=1))
        shutil.copytree(kept / "invariants", self.project.root / "invariants", dirs_exist_ok=True)
        self.clean = self.project.commit("Add the drafts")
        self.report, self.kept = json.loads((kept / "report.json").read_text()), kept
        texts = b"".join(file.read_bytes() for file in sorted((kept / "invariants").glob("*.py")))
        self.drafts = hashlib.sha256(texts).hexdigest()[:12]

    def loopd(self, *arguments: str, env: dict[str, str] | None = None) -> dict[str, Any]:
        output, errors = self.project.spawn(*arguments, "--json", env=env).communicate()
        answer = json.loads(output)
        if answer.get("outcome") == "error":
            sys.exit(f"loopd {arguments[0]} failed on {self.name}:\n{output}\n{errors}")
        return answer

    def once(self, key: str, measure: Callable[[], Any]) -> Any:
        """Measure on a clean tree, unless an earlier run has."""
        file = self.kept / f"{key}.json"
        if not file.exists():
            try:
                file.write_text(json.dumps(measure()))
            finally:
                self.project.git("reset", "--quiet", "--hard", self.clean)
                self.project.git("clean", "--quiet", "--force")
        return json.loads(file.read_text())

    def not_passing(self, fault: PlantedFault | None = None) -> list[str]:
        if fault:
            self.project.replace(fault.file, fault.old, fault.new)
        return [each["id"] for each in self.loopd("check")["invariants"] if each["verdict"] != "passed"]

    @contextmanager
    def served(self) -> Iterator[str]:
        root = self.project.root
        with open_parts(Repo.around(root), load(root, root)) as parts, parts.target.serve(Code()) as live:
            live.wait(time.monotonic() + 120)
            yield live.environment.url


def faults(trial: Trial, arguments: argparse.Namespace) -> Iterator[str]:
    planted = services.faults(trial.name, arguments.set)
    caught = 0
    for fault in planted:
        failures = trial.once(f"{trial.drafts}-{fault.name}", partial(trial.not_passing, fault))
        caught += bool(failures)
        yield f"  {fault.name}: {failures[0].rpartition('::')[2] if failures else 'MISSED'}"
    yield f"drafts caught {caught} of {len(planted)} {arguments.set} faults"


def schemathesis(trial: Trial, arguments: argparse.Namespace) -> Iterator[str]:
    planted = services.faults(trial.name, arguments.set)
    caught = 0
    for fault in planted:
        clean = trial.once(f"schemathesis-clean-{fault.routes}", partial(_fuzz, trial, fault.routes))
        found = trial.once(f"schemathesis-{fault.name}", partial(_fuzz, trial, fault.routes, fault))
        caught += bool(new := sorted(set(found) - set(clean)))
        yield f"  {fault.name}: {'; '.join(new) or 'MISSED'} ({len(clean)} findings on clean code)"
    yield f"Schemathesis caught {caught} of {len(planted)} {arguments.set} faults"


def _fuzz(trial: Trial, routes: str, fault: PlantedFault | None = None) -> list[str]:
    """Run Schemathesis with all its checks on the routes where a fault shows, and give each operation's findings."""
    project, report = trial.project, trial.project.home / "schemathesis.xml"
    if fault:
        project.replace(fault.file, fault.old, fault.new)
    report.unlink(missing_ok=True)
    with trial.served() as url:
        given = services.schemathesis_arguments(trial.name, project, url)
        words = [services.installed("schemathesis") / ".venv/bin/schemathesis", *given]
        words += ["--include-path-regex", f"/{routes}(/[^/]*)?$", "--phases", "examples,fuzzing,stateful"]
        words += ["--checks", "all", "--max-examples", str(EXAMPLES), "--seed", "1", "--no-shrink"]
        words += ["--generation-database", "none", "--continue-on-failure", "--report-junit-path", report]
        done = subprocess.run(words, cwd=project.home, capture_output=True, text=True, timeout=SCHEMATHESIS_SECONDS)
    (trial.kept / "schemathesis.log").write_text(done.stdout + done.stderr)
    cases = list(ElementTree.parse(report).iter("testcase")) if report.exists() else []
    if not cases:
        sys.exit(f"Schemathesis tested nothing:\n{done.stdout}{done.stderr}")
    texts = (
        (case.get("name"), f"{each.get('message', '')}\n{each.text}") for case in cases for each in case.iter("failure")
    )
    return sorted({f"{name}: {check}" for name, text in texts for check in re.findall(r"(?m)^- (.+)", text)})


def stable(trial: Trial, arguments: argparse.Namespace) -> Iterator[str]:
    runs = [trial.once(f"{trial.drafts}-run-{number}", trial.not_passing) for number in range(arguments.runs)]
    yield f"{sum(map(bool, runs))} of {len(runs)} runs on fresh data had a failure {sorted(set().union(*runs))}"
    commits = [trial.once(f"{trial.drafts}-commit-{n}", partial(_harmless, trial, n)) for n in range(arguments.commits)]
    yield f"{sum(map(bool, commits))} of {len(commits)} harmless commits had a failure {sorted(set().union(*commits))}"


def _harmless(trial: Trial, seed: int) -> list[str]:
    """Make three edits that change no behaviour in each file that has a fault planted elsewhere in the benchmark."""
    chance = random.Random(seed)
    for file in sorted({each.file for part in ("tuning", "held-out") for each in services.faults(trial.name, part)}):
        text = trial.project.read(file)
        edits = harmless.edits(file, text)
        trial.project.write(file, spliced(text, chance.sample(edits, min(3, len(edits)))).encode())
    trial.project.commit("Tidy up")
    return trial.not_passing()


def spoiled(trial: Trial, _: argparse.Namespace) -> Iterator[str]:
    def survivors(what: str) -> list[str]:
        shutil.copy(HERE / "data/spoil.py", trial.project.root / "invariants/conftest.py")
        results = trial.loopd("check", env={"SPOIL": what})["invariants"]
        return [each["id"] for each in results if each["verdict"] == "passed"]

    bodies, statuses = (
        trial.once(f"{trial.drafts}-{what}", partial(survivors, what)) for what in ("bodies", "statuses")
    )
    never = sorted(set(bodies) & set(statuses))
    yield f"{len(never)} drafts cannot fail {never}; {len(bodies)} more fail only on a wrong status"


def start(trial: Trial, arguments: argparse.Namespace) -> Iterator[str]:
    """Go from no loopd to a green suite with the README's commands, in a new repo. Data stays between passes."""
    with tempfile.TemporaryDirectory() as folder:
        project, command_line = services.lay_out(trial.name, Path(folder)), STARTS[trial.name]
        if trial.name == "kinto":  # the developer's own database
            database = f"dev_{os.getpid()}"
            shared_server().query(f"CREATE DATABASE {database} TEMPLATE {services.kinto_template()}")
            project.env |= services.kinto_variables(shared_server().url(database))
        tools = CACHE / "loopd"

        def install() -> list[float]:
            command([sys.executable, "-m", "venv", "--clear", tools], ROOT)
            return _timed(partial(command, [tools / "bin/pip", "install", ROOT], ROOT))

        if trial.name == arguments.names[0]:
            (CACHE / "install.json").write_text(json.dumps(install()))
        costs = [json.loads((CACHE / "install.json").read_text())]
        run = partial(subprocess.run, cwd=project.root, env=project.env, capture_output=True, text=True)
        for words in (["init", "--disposable", "--start", command_line], ["draft"]):
            costs.append(_timed(partial(run, [tools / "bin/loopd", *words], check=True)))
        checked = json.loads(run([tools / "bin/loopd", "check", "--json"]).stdout)
    wall, cpu = (sum(each) for each in zip(*costs, strict=True))
    verdicts = dict(Counter(each["verdict"] for each in checked["invariants"]))
    yield f"{len(costs)} commands took {wall:.0f} s, and {cpu:.0f} CPU s; then {checked['outcome']}: {verdicts}"


def _timed(action: Callable[[], object]) -> list[float]:
    began, used = time.monotonic(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    action()
    return [time.monotonic() - began, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used]


PARTS = {part.__name__: part for part in (faults, schemathesis, stable, spoiled, start)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="*", choices=PARTS, default=PARTS)
    parser.add_argument("--services", dest="names", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument("--set", choices=("tuning", "held-out"), default="tuning")
    parser.add_argument("--runs", type=int, default=RUNS)
    parser.add_argument("--commits", type=int, default=COMMITS)
    parser.add_argument("--redraft", action="store_true", help="draft again, after a change to loopd")
    arguments = parser.parse_args()
    for name in arguments.names:
        with tempfile.TemporaryDirectory() as folder:
            trial = Trial(name, Path(folder), arguments.redraft)
            sizes = {key: len(trial.report[key]) for key in ("covered", "uncovered", "problems", "dropped")}
            print(
                f"{name}: {sum(len(each['invariants']) for each in trial.report['files'])} drafts, {sizes}", flush=True
            )
            for part in arguments.parts:
                for line in PARTS[part](trial, arguments):
                    print(f"{name}: {line}", flush=True)


if __name__ == "__main__":
    main()
