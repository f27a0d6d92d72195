"""The hook, the MCP worker and `loopd check`, run in the test's own process, which spares each its start-up."""

import json
from datetime import UTC, datetime

from loopd.agents.project import open_at
from loopd.agents.stop_hook import StopHook
from loopd.run import baseline
from loopd.run.request import Request
from loopd.run.session import execute


class Agent:
    def __init__(self, project):
        self.project = project
        self.transcript = project.home / "transcript.jsonl"

    def begin(self):
        self.transcript.write_text(json.dumps({"timestamp": datetime.now(UTC).isoformat()}))

    def stop(self, session="one"):
        return StopHook(*open_at(self.project.root, None), session, str(self.transcript)).reply()

    def check(self, **request):
        return execute(Request("check", **request), *open_at(self.project.root, None))

    def baseline(self):
        findings = self.check(with_baseline=False).end.findings
        baseline.record(self.project.root, [found for found in findings if found.verdict == "failed"])
