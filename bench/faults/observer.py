"""Run loopd's command line, and write down the verdicts and coverage that its ranker is first given.

Usage: python observer.py FILE ARGUMENTS. It imports none of the benchmark, so that it can run any checkout's loopd.
"""

import json
import runpy
import sys
from pathlib import Path

try:
    from loopd.steps.code_view import CodeView
    from loopd.steps.diagnosis import Diagnoser

    # These passes would help to prove a patch, and none will come.
    Diagnoser._meanwhile = lambda *_: None
except ModuleNotFoundError:
    from loopd.steps.scene import Scene as CodeView  # its name in the first release

seen = Path(sys.argv.pop(1))
rank = CodeView.suspects


def observed(view, *arguments, **options):
    if not seen.exists():
        facts = {
            "verdicts": {result.id: result.verdict for result in view.verdicts.results},
            "lines": view.coverage.lines if view.coverage else {},
            "files": view.sources.files,
        }
        seen.write_text(json.dumps(facts, default=list), "utf-8")
    return rank(view, *arguments, **options)


CodeView.suspects = observed
runpy.run_module("loopd", run_name="__main__")
