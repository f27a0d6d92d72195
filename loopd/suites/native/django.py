"""Run `manage.py test`, with a subclass of the project's own test runner."""

import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path

from loopd.config.schema import SuiteConfig
from loopd.suites.boot import PROBES
from loopd.suites.interpreter import find_python
from loopd.suites.native.runner import NativeRunner, RunnerRequest
from loopd.system.children import Message


class Django(NativeRunner):
    default_command = "python manage.py test"
    remedy = "Run suite.command by hand to see why. It must end in `manage.py test` and its options."

    def __init__(self, config: SuiteConfig, project: Path, root: Path, env: Mapping[str, str]) -> None:
        super().__init__(config, project, root, env)
        self.python = find_python(config.python, project, root, env)

    def invocation(self, request: RunnerRequest, env: Mapping[str, str]) -> tuple[str, dict[str, str]]:
        command = self.with_arguments("--testrunner=_loopd_suite.django_runner.ReportingRunner")
        command = re.sub(r"\bPYTHONPATH=", 'PYTHONPATH="$PYTHONPATH":', command)
        command = re.sub(r"^python3?(?= )", lambda _: shlex.quote(str(self.python)), command)
        return command, {
            "PATH": os.pathsep.join([str(self.python.parent), env.get("PATH", os.defpath)]),
            "PYTHONPATH": os.pathsep.join(filter(None, [env.get("PYTHONPATH"), str(PROBES)])),
            "PYTHONOPTIMIZE": "",  # it removes asserts
        }

    def settings(self, request: RunnerRequest) -> Message:
        pattern = "|".join(f"^{re.escape(name)}$" for name in request.names) or re.escape(request.keyword)
        return {
            **super().settings(request),
            "root": str(request.root),
            "places": [str((request.folder / place).resolve()) for place in request.places],
            "pattern": pattern,
            "is_narrowed": bool(request.places or pattern),
        }
