"""Prove that the faults and their suites are sound, without running loopd."""

from collections.abc import Callable, Iterator
from functools import partial

from bench.case import Case, Row, share
from bench.faults import judge, planted, real_bugs, repos
from bench.support.project import Project

FIGURES = {"Sound": share(lambda _: True)}  # one that is not has an error


def cases() -> Iterator[Case]:
    for fault in planted.load():
        yield Case(fault.id, partial(measure, partial(_problems, fault)), fault.set, "planted")
    for bug in real_bugs.load():
        yield Case(bug.id, partial(measure, bug.problems), bug.release.set, bug.group)


def measure(find_problems: Callable[[Project], list[str]], project: Project) -> Row:
    problems = find_problems(project)
    return {"error": "; ".join(problems)} if problems else {}


def _problems(fault: planted.Fault, project: Project) -> list[str]:
    history = repos.with_history(project, fault)
    repo = history.repo
    faulty = repo.locate(fault)
    failed = judge.failures(repo)
    checks = {
        "the service does not start": failed != judge.NO_START,
        "no visible invariant fails": failed.visible,
        "no held-back invariant fails": failed.held_back,
        "the broken commit starts": judge.failures(repo, history.broken) == judge.NO_START,
    }
    if len(faulty) > 1:
        for half in faulty:
            repo.commit("Keep one half", [half] * (half not in repo.splices), tuple(set(faulty) - {half}))
            checks[f"the half in {half.file} is not seen alone"] = judge.failures(repo).visible
    repo.commit("Take the fault out", [], tuple(faulty))
    left = judge.failures(repo)
    checks[f"without the fault, {left.visible + left.held_back} fail"] = not left
    return [problem for problem, holds in checks.items() if not holds]
