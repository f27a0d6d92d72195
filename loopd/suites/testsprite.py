"""Run a TestSprite project in their cloud through their CLI."""

import json
import re
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from loopd.config.schema import SuiteConfig
from loopd.errors import SuiteBroken
from loopd.probes.suite._loopd_suite.wire import MAX_DETAIL_CHARACTERS, MAX_MESSAGE_CHARACTERS, shorten
from loopd.results import WHOLE_RUN, Job, Result, Results, Selection, Verdict
from loopd.suites.common import announce, cannot_select, out_of_time
from loopd.suites.selecting import nothing_selected
from loopd.system import process

OLDEST_VERSION = (0, 17)
CALL_SECONDS = 60
MAX_WAIT_SECONDS = 3600  # the most that the CLI takes
MAX_DIAGNOSES = 20
UPGRADE = "Install the current CLI: npm install --global @testsprite/testsprite-cli"
QUIET = {"TESTSPRITE_NO_TELEMETRY": "1", "TESTSPRITE_NO_UPDATE_NOTIFIER": "1"}
STATUSES: dict[str, Verdict] = {"passed": "passed", "failed": "failed", "timeout": "timeout", "running": "timeout"}
SET_UP_WRONGLY = {
    2: UPGRADE,
    4: "Check suite.project and suite.environment.",
    5: "Check that the project has tests, and suite.project and suite.environment.",
    13: "Enable that feature for the TestSprite account.",
    14: UPGRADE,
}
NO_VERDICT = {
    3: "TestSprite refused the key; check TESTSPRITE_API_KEY",
    6: "another TestSprite run is in flight",
    7: "TestSprite did not finish in time",
    10: "TestSprite is unavailable",
    11: "TestSprite is rate limiting",
    12: "the TestSprite account is out of credits",
}


@dataclass(frozen=True)
class CliReply:
    code: int
    body: dict[str, Any]
    stderr: str

    def rows(self, key: str) -> list[dict[str, Any]]:
        rows = self.body.get(key)
        return [row for row in rows if isinstance(row, dict)] if isinstance(rows, list) else []

    def no_verdict(self) -> Result:
        if self.code in SET_UP_WRONGLY:
            raise SuiteBroken(f"testsprite exited with {self.code}: {self.stderr}", SET_UP_WRONGLY[self.code])
        reason = NO_VERDICT.get(self.code, f"testsprite exited with {self.code}, and not every test has a verdict")
        return Result(WHOLE_RUN, "timeout" if self.code == 7 else "infra", f"{reason}. {self.stderr}".strip())


class TestSpriteSuite:
    __test__ = False

    def __init__(self, config: SuiteConfig, selection: Selection, env: Mapping[str, str]) -> None:
        self.config, self.selection = config, selection
        self.project = config.project or env.get("TESTSPRITE_PROJECT_ID", "")
        self.version_is_known = False
        if not self.project:
            raise SuiteBroken('kind = "testsprite" needs a project.', "Set suite.project to the project's id.")
        for what, given in (("-k", selection.keyword), ("Naming paths", selection.paths), ("hidden", config.hidden)):
            if given:
                raise cannot_select(what, "testsprite", "Leave it out.")

    def run(self, job: Job) -> Results:
        if self.selection.tier not in (None, "commit"):
            return nothing_selected(self.selection)
        self._check_version(job)
        job.wait()
        started = time.time()
        return announce(self._run_in_cloud(job), started, job)

    def close(self) -> None:
        """Nothing outlives a run."""

    def _check_version(self, job: Job) -> None:
        if self.version_is_known:
            return
        said = _execute(job, ["--version"], CALL_SECONDS)
        version = re.search(r"(\d+)\.(\d+)\.\d+", said.text)
        if not said.ok or not version:
            raise SuiteBroken(f"`testsprite --version` failed: {shorten(said.text, 500)}", UPGRADE)
        if (int(version[1]), int(version[2])) < OLDEST_VERSION:
            raise SuiteBroken(f"The TestSprite CLI is version {version[0]}; loopd needs 0.17 or later.", UPGRADE)
        self.version_is_known = True

    def _run_in_cloud(self, job: Job) -> list[Result]:
        environment = ["--env", self.config.environment] if self.config.environment else []
        in_flight: list[str] = []
        try:
            # Launching apart from waiting means that the run's id is known whenever it has to be cancelled.
            with process.uninterrupted():
                launch = _call(job, "run", "--project", self.project, *environment)
                runs = [run for run in launch.rows("runs") if run.get("runId")]
                in_flight = [str(run["runId"]) for run in runs if not run.get("joined")]
            if not runs:
                if launch.code == 0:
                    raise SuiteBroken("TestSprite started no run.", SET_UP_WRONGLY[5])
                return [launch.no_verdict()]
            replies = []
            for run_id in (str(run["runId"]) for run in runs):
                replies.append(self._wait(job, run_id, len(launch.rows("results"))))
                if run_id in in_flight and _has_ended(replies[-1]):
                    in_flight.remove(run_id)
        finally:
            with process.uninterrupted():
                for run_id in in_flight:  # else it goes on, and is billed
                    _call(job, "run", "cancel", run_id)
        if time.monotonic() >= job.deadline:
            raise out_of_time()
        return _results(job, launch, replies)

    def _wait(self, job: Job, run_id: str, tests: int) -> CliReply:
        allowed = min(self.config.timeout * tests or MAX_WAIT_SECONDS, MAX_WAIT_SECONDS)
        seconds = min(allowed + CALL_SECONDS, job.deadline - time.monotonic())
        return _call(job, "run", "wait", run_id, "--timeout", str(max(1, int(allowed))), seconds=seconds)


def _execute(job: Job, arguments: list[str], seconds: float) -> process.Finished:
    # Under GITHUB_ACTIONS the CLI would write annotations and a job summary of its own.
    env = {**QUIET, **{name: value for name, value in job.env.items() if name != "GITHUB_ACTIONS"}}
    return process.run(["testsprite", *arguments], cwd=job.folder, env=env, seconds=seconds, whole=True)


def _call(job: Job, *arguments: str, seconds: float = CALL_SECONDS) -> CliReply:
    finished = _execute(job, [*arguments, "--output", "json"], seconds)
    try:
        body = json.loads(finished.stdout)
    except ValueError:
        body = None
    stderr = shorten(finished.stderr.decode(errors="replace").strip(), 1000)
    return CliReply(7 if finished.timed_out else finished.code, body if isinstance(body, dict) else {}, stderr)


def _has_ended(reply: CliReply) -> bool:
    statuses = {row.get("status") for row in reply.rows("results")}
    return reply.code in (0, 1) and bool(statuses) and "running" not in statuses and not reply.body.get("partial")


def _is_complete(reply: CliReply) -> bool:
    """Tell whether its rows tell the whole story."""
    rows, summary = reply.rows("results"), reply.body.get("summary")
    if not _has_ended(reply) or reply.body.get("runFailures") or not isinstance(summary, dict):
        return False
    passed = sum(row.get("status") == "passed" for row in rows)
    return (summary.get("total"), summary.get("passed"), reply.code == 0) == (len(rows), passed, passed == len(rows))


def _results(job: Job, launch: CliReply, replies: list[CliReply]) -> list[Result]:
    results: list[Result] = []
    seen: Counter[str] = Counter()
    rows = [row for reply in replies for row in reply.rows("results")]
    for row in sorted(rows, key=lambda row: str(row.get("testId"))):
        name = str(row.get("title") or row.get("testId") or "(untitled)")
        seen[name] += 1
        status = str(row.get("status"))
        verdict = STATUSES.get(status, "infra")
        message = "" if verdict == "passed" else f"{status}: {row.get('error') or 'no reason given'}"
        name += f" #{seen[name]}" if seen[name] > 1 else ""
        results.append(Result(name, verdict, shorten(message, MAX_MESSAGE_CHARACTERS)))
        if verdict == "failed" and sum(each.verdict == "failed" for each in results) <= MAX_DIAGNOSES:
            results[-1] = replace(results[-1], detail=_diagnosis(job, str(row.get("resultId"))))
    doubts = [reply for reply in replies if not _is_complete(reply)]
    if launch.code != 0 or launch.body.get("skipped") or len(launch.rows("results")) > len(rows):
        doubts.append(launch)
    return results + [reply.no_verdict() for reply in doubts[:1]]


def _diagnosis(job: Job, result_id: str) -> str:
    if time.monotonic() >= job.deadline:
        raise out_of_time()
    body = _call(job, "result", "get", result_id).body
    parts = [
        f"{key}: {value if isinstance(value, str) else json.dumps(value)}"
        for key in ("error", "cause", "fix", "failedStep", "trace", "apiOutput")
        if (value := body.get(key))
    ]
    return shorten("\n".join(parts), MAX_DETAIL_CHARACTERS)
