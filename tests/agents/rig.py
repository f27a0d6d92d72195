"""The hook, the MCP worker and `loopd check`, run in the test's own process, which spares each its start-up."""

import json
import time
from datetime import UTC, datetime

from loopd.agents.folders import open_at
from loopd.agents.stop_hook import BUDGET_SECONDS, StopHook
from loopd.run import baseline
from loopd.run.request import Request
from loopd.run.session import execute


class Agent:
    def __init__(self, project):
        self.project = project
        self.transcript = project.home / "transcript.jsonl"

    def begin(self):
        """The user writes, and only the transcript shows it."""
        with self.transcript.open("a") as stream:
            print(json.dumps({"type": "user", "timestamp": datetime.now(UTC).isoformat()}), file=stream)
        time.sleep(0.02)  # the clock that stamps files lags by a tick

    def prompt(self, session="one"):
        """The user writes, and the UserPromptSubmit hook runs."""
        self._hook(session).begin()

    def stop(self, session="one", seconds=BUDGET_SECONDS):
        return self._hook(session, seconds).reply()

    def _hook(self, session, seconds=BUDGET_SECONDS):
        return StopHook(self.project.root, None, session, str(self.transcript), time.monotonic() + seconds)

    def check(self, **request):
        return execute(Request("check", **request), *open_at(self.project.root, None))

    def baseline(self):
        findings = self.check(with_baseline=False).end.findings
        baseline.record(self.project.root, [found for found in findings if found.verdict == "failed"])
