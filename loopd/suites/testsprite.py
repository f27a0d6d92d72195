"""Run a TestSprite project in their cloud through their CLI."""

import json
import re
import signal
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import psutil

from loopd.config.schema import SuiteConfig
from loopd.errors import SuiteBroken
from loopd.probes.suite._loopd_suite.wire import MAX_DETAIL_CHARACTERS, MAX_MESSAGE_CHARACTERS, shorten
from loopd.results import WHOLE_RUN, Job, Result, Results, Selection, Verdict
from loopd.suites.common import announce, cannot_select, out_of_time
from loopd.suites.selecting import nothing_selected
from loopd.system import process
from loopd.system.polling import poll
from loopd.text import count

OLDEST_VERSION = (0, 17)
CALL_SECONDS = 60
LAUNCH_SECONDS = 15  # for so long a stop signal waits, so that the run's id is known and the run can be cancelled
TUNNEL_SECONDS = 1200  # the CLI's own limit for a run through a tunnel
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

    @property
    def own_runs(self) -> list[str]:
        """List the runs that a launch started, and not those of others that it joined."""
        return [str(run["runId"]) for run in self.rows("runs") if run.get("runId") and not run.get("joined")]

    @property
    def held(self) -> list[Any]:
        """List the tests that a launch left out, since another run has them."""
        return [test for run in self.rows("runs") if isinstance(run.get("held"), list) for test in run["held"]]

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
        said = _execute(job, ["testsprite", "--version"], CALL_SECONDS)
        version = re.search(r"(\d+)\.(\d+)\.\d+", said.text)
        if not said.ok or not version:
            raise SuiteBroken(f"`testsprite --version` failed: {shorten(said.text, 500)}", UPGRADE)
        if (int(version[1]), int(version[2])) < OLDEST_VERSION:
            raise SuiteBroken(f"The TestSprite CLI is version {version[0]}; loopd needs 0.17 or later.", UPGRADE)
        self.version_is_known = True

    def _run_in_cloud(self, job: Job) -> list[Result]:
        environment = ["--env", self.config.environment] if self.config.environment else []
        ended: set[str] = set()
        with tempfile.TemporaryDirectory(prefix="loopd-") as scratch:
            receipt = Path(scratch, "launch.json")
            receipt.touch()
            try:
                # Launching apart from waiting means that the run's id is known whenever it has to be cancelled.
                launch = _launch(job, ["run", "--project", self.project, *environment], receipt)
                has_waited = "summary" in launch.body  # as it does for a tunnel, which closes when it ends
                replies = []
                for run_id in launch.own_runs:
                    replies.append(launch if has_waited else self._wait(job, run_id, len(launch.rows("results"))))
                    if _has_ended(replies[-1]):
                        ended.add(run_id)
            finally:
                with process.uninterrupted():
                    for run_id in CliReply(0, _object_in(receipt.read_bytes()), "").own_runs:
                        if run_id not in ended:  # else it goes on, and is billed
                            _call(job, "run", "cancel", run_id)
        if time.monotonic() >= job.deadline:
            raise out_of_time()
        if not launch.rows("runs") and launch.code == 0:
            raise SuiteBroken("TestSprite started no run.", SET_UP_WRONGLY[5])
        return _results(job, launch, replies[:1] if has_waited else replies)

    def _wait(self, job: Job, run_id: str, tests: int) -> CliReply:
        allowed = min(self.config.timeout * tests or MAX_WAIT_SECONDS, MAX_WAIT_SECONDS)
        seconds = min(allowed + CALL_SECONDS, job.deadline - time.monotonic())
        return _call(job, "run", "wait", run_id, "--timeout", str(max(1, int(allowed))), seconds=seconds)


def _execute(
    job: Job, argv: list[str], seconds: float, started: Callable[[int], None] | None = None
) -> process.Finished:
    # Under GITHUB_ACTIONS the CLI would write annotations and a job summary of its own.
    env = {**QUIET, **{name: value for name, value in job.env.items() if name != "GITHUB_ACTIONS"}}
    return process.run(argv, cwd=job.folder, env=env, seconds=seconds, whole=True, started=started)


def _call(job: Job, *arguments: str, seconds: float = CALL_SECONDS) -> CliReply:
    finished = _execute(job, ["testsprite", *arguments, "--output", "json"], seconds)
    return _reply(finished, finished.stdout)


def _launch(job: Job, arguments: list[str], receipt: Path) -> CliReply:
    """Start a run. For an environment on this machine, the CLI opens a tunnel and waits for the result itself.

    Its output goes to `receipt`, which names the run even if the call is stopped.
    """

    def follow(pid: int) -> None:
        def has_ended() -> bool:
            return bool(psutil.Process(pid).status() == psutil.STATUS_ZOMBIE)

        try:
            with process.uninterrupted():
                poll(has_ended, LAUNCH_SECONDS)
            poll(has_ended, min(TUNNEL_SECONDS + CALL_SECONDS, job.deadline - time.monotonic()), longest_pause=1)
        finally:
            with process.uninterrupted():
                if not has_ended():  # it cancels a tunnel's run before it ends, which takes a request
                    process.signal_group(pid, signal.SIGTERM)
                    poll(has_ended, CALL_SECONDS)

    argv = [*process.shell('exec testsprite "$@" --output json >"$0"'), str(receipt), *arguments]
    finished = _execute(job, argv, 0, follow)
    was_stopped = finished.code in (-signal.SIGTERM, 128 + signal.SIGTERM)
    return _reply(replace(finished, timed_out=finished.timed_out or was_stopped), receipt.read_bytes())


def _reply(finished: process.Finished, output: bytes) -> CliReply:
    stderr = shorten(finished.stderr.decode(errors="replace").strip(), 1000)
    return CliReply(7 if finished.timed_out else finished.code, _object_in(output), stderr)


def _object_in(output: bytes) -> dict[str, Any]:
    try:
        body = json.loads(output)
    except ValueError:
        return {}
    return body if isinstance(body, dict) else {}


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
    # Another run began before this pass, so its results may be those of other code.
    joined = {run.get("runId") for run in launch.rows("runs") if run.get("joined")}
    rows = [row for reply in replies for row in reply.rows("results") if row.get("runId", "") not in joined]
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
    if launch.held or joined:
        held = count(len(launch.held), "test") if launch.held else "some tests"
        return [*results, Result(WHOLE_RUN, "infra", f"Another TestSprite run holds {held}, which this one left out.")]
    is_refused = launch.code != 0 and launch not in replies
    if is_refused or not replies or launch.body.get("skipped") or len(launch.rows("results")) > len(rows):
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
