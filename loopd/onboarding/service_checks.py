"""Check whether the service comes up, the suite runs, and the scratch worktree agrees. Nothing is deployed."""

import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress

from loopd.budget import Budget
from loopd.config.load import Settings
from loopd.config.schema import SuiteConfig, TargetConfig
from loopd.errors import SuiteBroken, UserError, WillNotStart
from loopd.onboarding.environment import has_module, install_command
from loopd.repo.git import Repo
from loopd.repo.workspace import Workspace
from loopd.reports.values import Check
from loopd.reports.words import tally
from loopd.results import Selection
from loopd.run.context import Context
from loopd.run.recovery import forget_run
from loopd.state.notes import NoteFolder
from loopd.steps.runner import Runner
from loopd.steps.verdicts import Verdicts, finding
from loopd.steps.verifier import REMEDY, fail_differently
from loopd.suites.interpreter import find_python
from loopd.suites.selecting import pytest_paths
from loopd.system import lock
from loopd.targets.abilities import abilities
from loopd.targets.isolation import DATABASES_NOTE, database_warning
from loopd.targets.missing_lines import explain_harmlessly
from loopd.targets.sandboxing import Sandbox
from loopd.targets.shell import Shell, database_server
from loopd.targets.target import Code, Target
from loopd.text import one_line

MOST_LISTED = 5


@contextmanager
def trial_run(repo: Repo, settings: Settings) -> Iterator[Context]:
    """Hold the repo as a run does, but leave a killed run's remains alone, since cleaning up may change the tree."""
    context = Context(repo, settings)
    with lock.held(repo.home), closing(context):
        if any(not name.startswith(DATABASES_NOTE) for name in context.ledger.names()):
            problem = "Not tried, since an interrupted run has left something half done."
            raise UserError(problem, "Run `loopd check`, which cleans up after it.")
        context.ledger.put("run", {"run_id": context.run_id})  # so that the next run finds our processes
        context.cleanup.callback(forget_run, context.ledger, context.run_id)
        yield context


def sandbox_advice(repo: Repo, settings: Settings, with_suite: bool) -> str:
    """Say what a new set-up lacks for the sandbox. Without the suite, nothing outside the limits is changed."""
    with trial_run(repo, settings) as context:
        if untried := context.shell.sandbox.why_untried():
            return str(untried)
        if with_suite:
            checks = {check.name: check for check in examine(context)}
            return checks["sandbox"].message if "sandbox" in checks and checks["sandbox"].status == "warning" else ""

        def starts() -> bool:
            with suppress(WillNotStart):
                _come_up(context.target, Code(context.workspace.base.commit), context.budget)
                return True
            return False

        needs = explain_harmlessly(context.shell.sandbox, starts)
    return needs and f"The service does not start in the sandbox, so patches would be proposed untried.\n{needs}"


def examine(context: Context) -> Iterator[Check]:
    settings, config, shell, budget = context.settings, context.config, context.shell, context.budget
    database = _database(settings, shell, context.ledger)
    if database:
        yield database
    has_service = bool(config.target.start or config.target.url or config.has_live_suite)
    has_data, is_up = not database or database.status != "problem", False
    with ExitStack() as cleanup:
        if not has_data:
            yield Check("target", "skipped", "Not tried, since it has no database.")
        elif not has_service:
            yield Check("target", "ok", "The tests import the code, so no service is started.")
        else:
            try:
                yield _target(config.target, _come_up(context.target, Code(), budget))
                is_up = True
            except UserError as error:
                yield Check.failed("target", error)
        runner, here, can_run = None, None, is_up or (has_data and not config.has_live_suite)
        try:
            for suite in config.all_suites.values():
                _insist_on_pytest(suite, settings, shell.env)
            if not can_run:
                yield Check("suite", "skipped", "Not run, since the target is not up.")
            elif not config.reruns or any(suite.kind == "testsprite" for suite in config.all_suites.values()):
                yield Check("suite", "skipped", "Not run, since it may cost money. `loopd check` runs it.")
            else:
                runner = cleanup.enter_context(context.runner(Selection()))
                here = runner.run(Code())
                yield _suite(here)
        except UserError as error:
            yield Check.failed("suite", error)
        if not context.abilities.starts_each_pass:
            yield from [_sandbox(shell.sandbox)] if context.abilities.follows_the_tree else []
        elif not (is_up or here):
            yield Check("worktree", "skipped", "The suite did not run." if can_run else "The target is not up.")
        else:
            yield from _worktree_and_sandbox(context.target, context.workspace, shell, budget, runner, here)


def _worktree_and_sandbox(
    target: Target, workspace: Workspace, shell: Shell, budget: Budget, runner: Runner | None, here: Verdicts | None
) -> Iterator[Check]:
    tries: list[Check] = []

    def works() -> bool:
        tries.append(_worktree(target, workspace, budget, runner, here))
        return tries[-1].status != "problem"

    def passes_require() -> bool:
        with suppress(WillNotStart), target.prepared(Code(workspace.base.commit)) as environment:
            return shell.run(shell.settings.config.commands.require or "", environment).ok
        return False

    if not shell.sandbox.works(works):
        yield tries[0]
        yield Check("sandbox", "skipped", "The code does not work in the worktree.")
        return
    yield tries[-1]
    if shell.settings.config.commands.require:
        shell.sandbox.works(passes_require)
    yield _sandbox(shell.sandbox)


def _database(settings: Settings, shell: Shell, ledger: NoteFolder) -> Check | None:
    """Make and drop a database, which shows a server that is down, a role without rights and a template in use."""
    warning, template = database_warning(settings.config), settings.config.data.template
    try:
        if server := database_server(settings):
            from loopd.targets.postgres import Databases  # noqa: PLC0415

            databases = Databases(server, template, ledger, DATABASES_NOTE + shell.run_id, shell.seconds)
            with closing(databases), databases.fresh(""):
                pass
    except UserError as error:
        return Check.failed("database", error)
    if warning:
        remedy = 'Set data.postgres, and DATABASE_URL = "{database_url}" in target.env.'
        return Check("database", "warning", warning, remedy)
    given = f"a copy of {template}" if template else "an empty database"
    return Check("database", "ok", f"Each pass gets {given}.") if server else None


def _sandbox(sandbox: Sandbox) -> Check:
    if sandbox.target.sandbox == "off":
        return Check("sandbox", "skipped", 'target.sandbox is "off".')
    if untried := sandbox.why_unserved():
        message = f"A run would propose its patches untried: {untried.cause}.\n{untried.remedy}"
        return Check("sandbox", "warning", message)
    if lack := sandbox.lack():
        remedy = "Run loopd on Linux 5.13 or later with Landlock."
        return Check("sandbox", "warning", f"Patched code runs without some or all limits: {lack}.", remedy)
    return Check("sandbox", "ok", "Your code works inside the limits that a patch will have.")


def _target(config: TargetConfig, seconds: float) -> Check:
    if abilities(config).starts_each_pass:
        return Check("target", "ok", f"It started, and was ready in {seconds:.1f} s.")
    if abilities(config).takes_patches:
        return Check("target", "ok", f"{config.url} is ready. Making a patch live there was not tried.")
    remedy = "To have patches proven and landed, set target.start, target.deploy or target.reload."
    return Check("target", "warning", f"{config.url} is ready, but patches for it can only be proposed.", remedy)


def _come_up(target: Target, code: Code, budget: Budget) -> float:
    with target.serve(code) as live:
        began = time.monotonic()
        live.wait(budget.deadline)
        return time.monotonic() - began


def _insist_on_pytest(config: SuiteConfig, settings: Settings, env: Mapping[str, str]) -> None:
    """Raise for what can be known to be wrong with no service."""
    project = settings.project
    if config.kind != "pytest":
        return
    python = find_python(config.python, project, settings.root, env)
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
    if verdicts.untested:
        return Check("suite", "problem", message, verdicts.untested)
    return Check("suite", "ok", message)


def _worktree(
    target: Target, workspace: Workspace, budget: Budget, runner: Runner | None, here: Verdicts | None
) -> Check:
    try:
        code = Code(workspace.base.commit)
        if runner is None or here is None:
            _come_up(target, code, budget)
            return Check("worktree", "ok", "The service comes up in the scratch worktree too.")
        there = runner.run(code)
        if fail_differently(here, there.results) and not fail_differently(here, runner.run(Code()).results):
            return Check("worktree", "problem", "An invariant fails in another way in the scratch worktree.", REMEDY)
        if not (differing := here.differences(there)):
            return Check("worktree", "ok", "The scratch worktree gives the same verdicts.")
        steady = differing - here.differences(runner.run(Code())) - there.differences(runner.run(code))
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
