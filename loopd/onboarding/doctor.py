"""`loopd doctor`: try each thing that a run relies on, and go on past a failure wherever that is possible."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

from loopd.config.load import Settings
from loopd.config.schema import LoopConfig
from loopd.errors import Busy, Interrupted, OverBudget, UserError
from loopd.fixers.llm import presets
from loopd.onboarding import git_checks, service_checks
from loopd.redaction import Redactor, secret_values
from loopd.repo.git import Repo
from loopd.reports.values import Check, DoctorReport
from loopd.run.providers import why_unreachable
from loopd.run.secrets import redactor_for
from loopd.targets.abilities import pass_abilities


def examine(open_project: Callable[[], tuple[Repo, Settings]], show: Callable[[Check], None]) -> DoctorReport:
    checks: list[Check] = []
    redactor, busy = Redactor(secret_values(os.environ, {})), False

    def add(check: Check) -> None:
        checks.append(check._replace(message=redactor.text(check.message), remedy=redactor.text(check.remedy)))
        show(checks[-1])

    try:
        try:
            repo, settings = open_project()
        except UserError as error:
            for check in _without_settings(error):
                add(check)
            return DoctorReport(checks)
        redactor = redactor_for(settings)
        add(_config(settings))
        for check in git_checks.state(repo):
            add(check)
        add(signing := git_checks.signing(repo, settings.config.loop.git_timeout))
        try:
            _try_out(repo, settings, signing.status == "ok", add)
        except Busy as error:
            busy = True
            add(Check("target", "skipped", error.problem, error.remedy))
        except (OverBudget, OSError) as error:
            add(Check("target", "problem", f"Stopped early: {error}.", "Check [budget], disk space and permissions."))
        for check in _providers(repo, settings):
            add(check)
    except Interrupted as stop:
        return DoctorReport(checks, busy, stop.signal_number)
    return DoctorReport(checks, busy)


def _without_settings(error: UserError) -> Iterator[Check]:
    try:
        repo = Repo.around(Path.cwd())
    except UserError as no_repo:
        yield Check.failed("git", no_repo)
        if no_repo.problem != error.problem:  # --config named a repo elsewhere
            yield Check.failed("config", error)
    else:
        yield Check.failed("config", error)
        yield from git_checks.state(repo)
        yield git_checks.signing(repo, LoopConfig().git_timeout)
    for name in ("target", "suite", "providers"):
        yield Check(name, "skipped", "There are no settings to try.")


def _config(settings: Settings) -> Check:
    if settings.file:
        return Check("config", "ok", f"Read {settings.file}.")
    return Check("config", "warning", "There is no loopd.toml, so the defaults apply.", "`loopd init` writes one.")


def _try_out(repo: Repo, settings: Settings, can_sign: bool, add: Callable[[Check], None]) -> None:
    with ExitStack() as stack:
        try:
            context = stack.enter_context(service_checks.trial_run(repo, settings))
        except Busy:
            raise
        except UserError as error:
            add(Check.failed("target", error))
            return
        try:
            add(git_checks.hooks(repo, context.committer, can_sign))
        except UserError as error:
            add(Check.failed("git.hooks", error))
        for check in service_checks.examine(context):
            add(check)


def _providers(repo: Repo, settings: Settings) -> Iterator[Check]:
    try:
        chain = presets.resolve(settings.config, settings.environ, settings.dotenv)
    except UserError as error:
        yield Check.failed("providers", error)
        return
    for each in chain:
        if not isinstance(each, str):
            name, who = f"provider.{each.name}", each.model if isinstance(each, presets.Endpoint) else "The command"
            if problem := why_unreachable(each, repo, settings):
                yield Check(name, "problem", f"{who or 'It'} cannot be asked.", problem)
            else:
                yield Check(name, "ok", f"{who} answers.")
        elif pass_abilities(settings.config).runs_many_versions:
            yield Check("provider.builtin", "ok", "It needs no key.")
        else:
            message = "It is passed over: it runs many versions of the service, so it needs a disposable start target."
            remedy = "If the service's data is throwaway and its calls cost nothing, set target.disposable = true."
            yield Check("provider.builtin", "warning", message, remedy)
    if all(isinstance(each, str) for each in chain):
        remedy = presets.how_to_get_a_model(settings.config, settings.environ, settings.dotenv)
        yield Check("providers", "warning", "No model will be asked for patches.", remedy)
