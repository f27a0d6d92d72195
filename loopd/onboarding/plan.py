"""Decide what goes into loopd.toml from what the trials showed, and say what could not go in."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

from loopd.onboarding import templates
from loopd.onboarding.adoption import AdoptedSuite
from loopd.onboarding.project import ProjectFiles, TargetSetup
from loopd.onboarding.setup_finder import SetupFinder, TriedSetup, untried
from loopd.onboarding.trial import Seen
from loopd.reports.words import tally
from loopd.steps.verdicts import Verdicts, finding
from loopd.text import last_lines, one_line

MOST_FAILURES = 5
MOST_OUTPUT_LINES = 12


@dataclass
class InitPlan:
    setup: TargetSetup
    own: list[AdoptedSuite] = field(default_factory=list)
    held_back: list[AdoptedSuite] = field(default_factory=list)  # own tests that were not seen to work
    service: Seen | None = None  # None if it was not tried
    serves: bool = True  # False if the service is left out
    runs: list[Seen] = field(default_factory=list)  # of the tests that worked
    results: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def make(
    project: ProjectFiles,
    setup: TargetSetup,
    live: Sequence[AdoptedSuite],
    own: Sequence[Sequence[AdoptedSuite]],
    finder: SetupFinder | str,
    service_is_needed: bool,
    service_is_installed: bool,
) -> InitPlan:
    """In place of `finder`, give the reason why nothing can be tried."""
    plan = InitPlan(replace(setup, prepare=None))
    if isinstance(finder, str) or not (setup.start and service_is_installed):
        plan.setup = untried(project, setup) if setup.start or own else plan.setup
    else:
        _add_service(plan, finder.service(setup, live), live)
    works = bool(plan.service and plan.service.works)
    bare = TargetSetup(build=setup.build, prepare=setup.prepare, copied=setup.copied)
    tested: list[TargetSetup] = []
    for ways in own:
        if isinstance(finder, str):
            _hold_back(plan, ways[0], f"They were not run, since {finder}.", setup.disposable)
            continue
        suite, tried = finder.tests(bare, ways)
        if tried.seen.works:
            plan.own.append(suite)
            _add_run(plan, suite.found, tried)
            tested.append(tried.setup)
        else:
            why = "\n".join(_why_not("They", tried))
            # Even on a disposable target, a pass is stopped if it turns to another database than its own.
            _hold_back(plan, suite, why, setup.disposable and tried.seen.reached_out and not tried.seen.databases)
            if not works and not plan.setup.database:
                plan.setup = replace(plan.setup, database=tried.setup.database)
    if tested:
        _fit_to_the_tests(plan, setup, tested, works or service_is_needed, service_is_needed)
    return plan


def _fit_to_the_tests(
    plan: InitPlan, found: TargetSetup, tested: list[TargetSetup], serves: bool, service_is_needed: bool
) -> None:
    """Add what the project's own tests need, and leave the service out if it would keep them from running."""
    database = plan.setup.database
    if serves and database and not service_is_needed and not any(each.database for each in tested):
        # A pass that never connects to its database is an error.
        serves, why = False, "loopd.toml leaves out the service, which uses PostgreSQL while these tests do not."
        lines = [*templates.env(plan.setup), *templates.data(plan.setup)]
        ask = "When you add live invariants, set target.start and add:"
        plan.warnings.append("\n".join([why, ask, *(line.strip() for line in lines if not line.startswith("#"))]))
    plan.serves = serves
    start = plan.setup if serves else replace(found, build=None, prepare=None, env={}, steps=())
    plan.setup = reduce(_joined, tested, start)


def _add_service(plan: InitPlan, tried: TriedSetup, live: Sequence[AdoptedSuite]) -> None:
    plan.setup, plan.service = tried.setup, tried.seen
    if not tried.seen.works:
        plan.warnings.append("\n".join(_why_not("The service and its tests" if live else "The service", tried)))
    elif live:
        _add_run(plan, " and ".join(suite.found for suite in live), tried)
    else:
        plan.results.append("The service starts.")
        plan.setup = replace(plan.setup, pages=tried.seen.pages or plan.setup.pages)
        _warn_of_prepare(plan, tried)


def _add_run(plan: InitPlan, found: str, tried: TriedSetup) -> None:
    verdicts = tried.seen.verdicts or Verdicts(())
    failed = sorted(tried.seen.failures)
    lines = [f"{each}: {one_line(verdicts.by_id[each].message)}" for each in failed[:MOST_FAILURES]]
    plan.results.append("\n".join([f"Ran {found}: {tally(map(finding, verdicts.results))}.", *lines]))
    plan.runs.append(tried.seen)
    _warn_of_prepare(plan, tried)
    if failed and tried.setup.database and not tried.setup.prepare:
        plan.results.append("The database started empty. If tests lack tables, set target.prepare or data.template.")


def _warn_of_prepare(plan: InitPlan, tried: TriedSetup) -> None:
    if (seen := tried.prepare_failed) and not plan.setup.prepare:
        lines = _why_not("The migrations", TriedSetup(tried.setup, seen))
        plan.warnings += {"\n".join(["target.prepare is left out.", *lines])} - set(plan.warnings)


def _hold_back(plan: InitPlan, suite: AdoptedSuite, why: str, is_allowed: bool) -> None:
    if is_allowed:
        plan.own.append(suite)
        return
    plan.held_back.append(suite)
    lines = templates.own_suite(suite, None)
    ask = "Mend that, delete loopd.toml and run `loopd init` again. Or, to run them as you do by hand, add to it:"
    plan.warnings.append("\n".join([f"loopd.toml leaves out {suite.found}.", why, ask, *lines]))


def _joined(setup: TargetSetup, other: TargetSetup) -> TargetSetup:
    return replace(
        setup,
        build=setup.build or other.build,
        prepare=setup.prepare or other.prepare,
        database=other.database or setup.database,
        copied={**setup.copied, **other.copied},
        env={**other.env, **setup.env},
    )


def _why_not(subject: str, tried: TriedSetup) -> Iterator[str]:
    seen, database = tried.seen, tried.setup.database
    if seen.addresses:
        yield f"{subject} tried to reach {', '.join(seen.addresses)}, where your own data may be. loopd refused that."
        if database:
            yield f"It had set {', '.join(database.env)}. A database's name and its port must both come from variables."
        else:
            port = re.search(r"\d+$", seen.addresses[0])
            yield "If that is PostgreSQL, have the code take its URL from DATABASE_URL, and write in loopd.toml:"
            yield from ("[target.env]", 'DATABASE_URL = "{database_url}"', "[data]")
            yield f'postgres = "postgresql://USER@localhost:{port[0] if port else 5432}/postgres"'
        yield "If what is there is throwaway, put this in [target] instead:"
        yield f"connect = {json.dumps(seen.addresses)}"
    elif seen.databases:
        yield f"{subject} tried to use the database {', '.join(seen.databases)}, which may hold your own data."
        yield "Have the code take that name from a variable, such as TEST_DB_NAME, and write in [target.env]:"
        yield 'TEST_DB_NAME = "{database}"'
    elif seen.files_outside:
        yield f"{subject} tried to write to {', '.join(seen.files_outside)}, which may hold your own data."
        yield "Have a variable name that file, and set it in [target.env] to a path inside the project, as in:"
        yield 'DATABASE_URL = "sqlite:///loopd.db"'
    elif seen.reached_out:
        yield f"{subject} tried to look up another host, where your own data may be. loopd refused that."
        yield "In [target.env], point the variable that names that host at a throwaway server on this machine."
    elif seen.error:
        first, _, rest = seen.error.problem.partition("\n")
        yield from (
            f"{subject} did not work in the sandbox. {first}",
            *last_lines(rest, MOST_OUTPUT_LINES).splitlines(),
        )
        yield seen.error.remedy
    elif seen.verdicts:
        yield f"{subject} ran, but nothing passed: {tally(map(finding, seen.verdicts.results))}."
        yield from (f"{each.id}: {one_line(each.message)}" for each in seen.verdicts.results[:1])
