"""Proves that the benchmark is sound, without running loopd."""

from pathlib import Path

from bench.faults import judge, repos
from bench.faults.catalogue import Fault
from bench.faults.services import Service


def service_problems(service: Service, folder: Path) -> list[str]:
    failed = judge.failures(repos.without_history(service, None, folder, repos.settings()))
    return [f"the clean service fails {name}" for name in failed.visible + failed.held_back]


def fault_problems(service: Service, fault: Fault, folder: Path) -> list[str]:
    history = repos.with_history(service, fault, folder, repos.settings())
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
    checks[f"the harmless edits break {left.visible + left.held_back}"] = not left
    return [problem for problem, holds in checks.items() if not holds]
