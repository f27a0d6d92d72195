"""Whether the service comes up, the suite runs, and the scratch worktree agrees. Nothing is deployed."""

import time
from collections.abc import Iterator

from loopd.errors import SuiteBroken, UserError
from loopd.onboarding.checks import Check
from loopd.onboarding.environment import has_module, install_command
from loopd.reports.words import tally
from loopd.results import Selection
from loopd.run.parts import Parts
from loopd.steps.verdicts import Verdicts, finding
from loopd.steps.verifier import REMEDY
from loopd.suites.interpreter import find_python
from loopd.suites.selecting import pytest_paths
from loopd.targets.target import Code
from loopd.text import one_line

MOST_LISTED = 5


def examine(parts: Parts) -> Iterator[Check]:
    yield (target := _target(parts))
    is_up, here = target.status != "problem", None
    try:
        _insist_on_pytest(parts)
        if not is_up:
            yield Check("suite", "skipped", "Not run, since the target is not up.")
        elif parts.config.suite.kind == "testsprite" or not parts.config.suite.rerun:
            yield Check("suite", "skipped", "Not run, since it may cost money. `loopd check` runs it.")
        else:
            here = parts.verifier.runner.run(Code())
            yield _suite(here)
    except UserError as error:
        yield Check.failed("suite", error)
    if parts.config.target.start:
        yield _worktree(parts, here) if is_up else Check("worktree", "skipped", "The target is not up.")


def _target(parts: Parts) -> Check:
    config = parts.config.target
    try:
        seconds = _come_up(parts, Code())
    except UserError as error:
        return Check.failed("target", error)
    if config.start:
        return Check("target", "ok", f"It started, and was ready in {seconds:.1f} s.")
    if config.deploy or config.reload:
        return Check("target", "ok", f"{config.url} is ready. Making a patch live there was not tried.")
    remedy = "To have patches proven and landed, set target.start, target.deploy or target.reload."
    return Check("target", "warning", f"{config.url} is ready, but patches for it can only be proposed.", remedy)


def _come_up(parts: Parts, code: Code) -> float:
    with parts.target.serve(code) as live:
        began = time.monotonic()
        live.wait(parts.budget.deadline)
        return time.monotonic() - began


def _insist_on_pytest(parts: Parts) -> None:
    """What can be known with no service."""
    config, project = parts.config.suite, parts.settings.project
    if config.kind != "pytest":
        return
    python = find_python(config.python, project, parts.repo.root, parts.shell.env)
    if not has_module(python, "pytest"):
        remedy = f"Run `{install_command(python, 'pytest', project)}`, or set suite.python to a Python that has it."
        raise SuiteBroken(f"pytest is not installed in {python}.", remedy)
    pytest_paths(config, Selection(), project)


def _suite(verdicts: Verdicts) -> Check:
    unjudged, failed = verdicts.having("infra", "timeout"), verdicts.having("failed")
    lines = [
        f"{verdicts.verdict(each)} {each}: {one_line(verdicts.by_id[each].message)}"
        for each in [*sorted(unjudged), *sorted(failed)][:MOST_LISTED]
    ]
    message = "\n".join([f"It runs: {tally(map(finding, verdicts.results))}.", *lines])
    if any(verdicts.by_id[each].blocking for each in unjudged):
        remedy = "Check what the service depends on, its credentials, and suite.timeout."
        return Check("suite", "problem", message, remedy)
    if failed:
        return Check("suite", "warning", message, "The set-up works. `loopd run` mends failing invariants.")
    if not verdicts.passing:
        return Check("suite", "problem", message, "Nothing passed, so nothing is proven. Have one run unskipped.")
    return Check("suite", "ok", message)


def _worktree(parts: Parts, here: Verdicts | None) -> Check:
    run = parts.verifier.runner.run
    try:
        code = Code(parts.workspace.base.commit)
        if here is None:
            _come_up(parts, code)
            return Check("worktree", "ok", "The service comes up in the scratch worktree too.")
        there = run(code)
        if not (differing := here.differences(there)):
            return Check("worktree", "ok", "The service comes up in the scratch worktree, with the same verdicts.")
        steady = differing - here.differences(run(Code())) - there.differences(run(code))
    except UserError as error:
        message = f"It runs in your tree, but not in the scratch worktree.\n{error.problem}"
        return Check("worktree", "problem", message, f"{REMEDY} Otherwise: {error.remedy}")
    lines = [
        f"{each}: {here.verdict(each)} in your tree, {there.verdict(each)} in the worktree"
        for each in sorted(steady or differing)[:MOST_LISTED]
    ]
    if steady:
        return Check("worktree", "problem", "\n".join(["The two disagree, so no patch can be proven.", *lines]), REMEDY)
    remedy = "Make these independent of chance and of data that earlier runs left."
    return Check("worktree", "warning", "\n".join(["Verdicts change from run to run.", *lines]), remedy)
