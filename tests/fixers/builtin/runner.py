"""This runner is quick enough for many trials: real git, the real gate and real processes, but no HTTP or pytest."""

import ast
import subprocess
import sys

from loopd.budget import Budget
from loopd.config.schema import BudgetConfig, GateConfig
from loopd.fixers.provider import Case
from loopd.fixers.search.search import Search
from loopd.fixers.undo.undo import Undo
from loopd.locate.bundle import Bundle, Excerpt, Suspect
from loopd.locate.sources import Sources
from loopd.patch.gate import Gate
from loopd.patch.paths import Tree
from loopd.patch.protected import Protection
from loopd.results import Result
from loopd.state.events import ProviderTried
from loopd.system import process

# Each invariant is a list of comparisons, reported as pytest would. Each one that it reaches counts as an exchange.
# It imports no library, since that would be most of a trial's time.
RUNNER = """
from shop import *

def judge(checks):
    for count, check in enumerate(checks, 1):
        sign = next(sign for sign in (" == ", " <= ", " >= ") if sign in check)
        try:
            left, right = map(eval, check.split(sign))
            if not eval(f"left{sign}right"):
                return "failed", f"assert {left!r}{sign}{right!r}", count
        except Exception as error:
            return "failed", f"{type(error).__name__}: {error}", count
    return "passed", "", count

print({name: judge(checks) for name, checks in eval(input()).items()})
"""
CODE = "shop.py"


class QuickRunner:
    def __init__(self, project, invariants):
        self.project = project
        self.invariants = invariants
        self.trials = []
        self.events = []
        self.gate = Gate(GateConfig(), self.events.append)
        self.budget = Budget(BudgetConfig())
        self.green = frozenset()

    def trial(self, contents, only, seconds):
        self.trials.append((dict(contents), only, seconds))
        root = self.project.root
        before = {file: (root / file).read_bytes() for file in contents}
        chosen = {name: checks for name, checks in self.invariants.items() if only is None or name in only}
        try:
            for file, data in contents.items():
                (root / file).write_bytes(data)
            argv = [sys.executable, "-S", "-B", "-c", RUNNER]
            done = process.run(argv, cwd=root, env=self.project.env, seconds=seconds, stdin=repr(chosen).encode())
        finally:
            for file, data in before.items():
                (root / file).write_bytes(data)
        rows = ast.literal_eval(done.stdout.decode()) if done.ok else {}
        return tuple(Result(name, row[0], row[1], exchange_count=row[2]) for name, row in rows.items())

    def passing(self):
        return self.green

    def usual_seconds(self, good):
        return 2

    def file_at(self, commit, file):
        argv = ["git", "cat-file", "blob", f"{commit}:{file}"]
        done = subprocess.run(argv, cwd=self.project.root, env=self.project.env, capture_output=True)
        return None if done.returncode else done.stdout

    def changed_files(self, old, new):
        return self.project.git("diff", "--name-only", "--no-renames", old, new).split("\n")

    def case(self, culprit=None, suspects=None, protected=()):
        """By default, every file is a suspect, whole."""
        results = self.trial({}, None, 60)
        self.trials.clear()
        self.green = frozenset(result.id for result in results if result.verdict == "passed")
        failures = tuple(result for result in results if result.verdict == "failed")
        assert failures
        files = self.project.git("ls-files", "--cached", "--others").split("\n")
        sources = Sources(self.project.root, set(files) - set(protected))
        if suspects is None:
            suspects = [Suspect(file, 1, 1000, "") for file in files]
        source = "\n".join(check for failure in failures for check in self.invariants[failure.id])
        self.tree = Tree(self.project.root, frozenset(files), frozenset(), Protection(protected, ()), source)
        return Case(
            Bundle(failures, (Excerpt("checks", 1, 1, source),), tuple(suspects), culprit),
            sources,
            check=lambda patch: self.gate.check(patch, self.tree),
            screen=lambda patch: self.gate.check(patch, self.tree, record=False),
        )

    def undo(self, seconds=200):
        return Undo(self, seconds, self.budget, self.events.append)

    def search(self, seconds=200, hold=""):
        return Search(self, seconds, self.budget, self.events.append, hold)

    @property
    def tried(self):
        return [event for event in self.events if isinstance(event, ProviderTried)]
