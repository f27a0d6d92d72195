"""Find settings under which the service and the tests work without reaching the user's data, by trying them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from loopd.onboarding import databases, python_apps, trial, variables
from loopd.onboarding.adoption import AdoptedSuite
from loopd.onboarding.project import Database, ProjectFiles, TargetSetup
from loopd.onboarding.trial import Seen

MOST_WATCHED = 5

_Attempt = Callable[[TargetSetup, frozenset[str] | None], Seen]


class TriedSetup(NamedTuple):
    """The settings that worked or, if none did, the safest ones with the first failure."""

    setup: TargetSetup
    seen: Seen
    prepare_failed: Seen | None = None  # if it works only without target.prepare


@dataclass
class SetupFinder:
    project: ProjectFiles
    announce: Callable[[str], None]
    _database: Database | None = None  # once the code has shown that it wants one

    def service(self, setup: TargetSetup, live: Sequence[AdoptedSuite]) -> TriedSetup:
        self.announce(f"Trying the service{' and its tests' * bool(live)} in the sandbox.")
        attempt = partial(trial.run_tests, self.project, live) if live else partial(trial.start, self.project)
        tried = self._settle(setup, attempt)
        if tried.seen.works and not tried.setup.database and not tried.seen.files_made and not live:
            # It may connect only when a request needs data.
            tried = tried._replace(setup=replace(tried.setup, database=databases.as_the_project_names_it(self.project)))
            return tried._replace(seen=replace(tried.seen, left_its_database_alone=bool(tried.setup.database)))
        return tried

    def tests(self, setup: TargetSetup, ways: Sequence[AdoptedSuite]) -> tuple[AdoptedSuite, TriedSetup]:
        """Give the first way of running them that works, or else the first."""
        # Code that a build generates among the dependencies may be there already, but stale on another commit.
        builds = [setup.build] if "generate" in (setup.build or "") else dict.fromkeys((None, setup.build))
        failures = []
        for suite in ways:
            self.announce(f"Running {suite.found} in the sandbox.")
            for build in builds:
                tried = self._settle(replace(setup, build=build), partial(trial.run_tests, self.project, [suite]))
                if tried.seen.works:
                    return replace(suite, needs_build=build == setup.build), tried
                failures.append((suite, tried))
        return failures[0]

    def _settle(self, setup: TargetSetup, attempt: _Attempt) -> TriedSetup:
        """Run the code as it is first, so that it shows which database it wants, if any."""
        database, first = self._database if setup.prepare else None, None
        for variant in self._variants(setup):
            lost_prepare = bool(setup.prepare and not variant.prepare)
            if first and first.seen.reached_out and not lost_prepare:
                continue
            # It may be that only the migrations wanted the database.
            tried = replace(variant, database=None if lost_prepare else database)
            seen = attempt(tried, None)
            if seen.addresses and not tried.database and (database := self._database_for(variant, seen)):
                seen = attempt(tried := replace(variant, database=database), None)
            if seen.works and (seen := _explained(attempt, tried, seen)).works:
                return TriedSetup(tried.copying(seen.files_made), seen, first.seen if first and lost_prepare else None)
            first = first or TriedSetup(tried, seen)
        assert first
        seen = _explained(attempt, first.setup, first.seen)
        return TriedSetup(untried(self.project, replace(setup, database=database or first.setup.database)), seen)

    def _variants(self, setup: TargetSetup) -> Iterator[TargetSetup]:
        yield setup
        if exported := variables.exported(self.project):
            yield replace(setup, env={**exported, **setup.env})
        if setup.prepare:
            yield replace(setup, prepare=None)

    def _database_for(self, setup: TargetSetup, seen: Seen) -> Database | None:
        if not self._database:
            manage = python_apps.manage_script(self.project)
            django = trial.django_database(self.project, setup, manage) if manage else {}
            self._database = databases.on_reached_server(self.project, seen.addresses, django)
        return self._database


def _explained(attempt: _Attempt, setup: TargetSetup, seen: Seen) -> Seen:
    """See whether a SQLite file outside the project is behind a failure. Watching files is too slow for every trial."""
    if seen.reached_out or not (seen.error or seen.failures):
        return seen
    watched = attempt(setup, frozenset(sorted(seen.failures)[:MOST_WATCHED]))
    return replace(seen, files_outside=watched.files_outside)


def untried(project: ProjectFiles, setup: TargetSetup) -> TargetSetup:
    """Keep what can only protect the user's data, and leave out migrations, which might reach it."""
    database = setup.database or databases.as_the_project_names_it(project)
    steps = [f'Once each pass has a database of its own, set target.prepare = "{setup.prepare}".'] * bool(setup.prepare)
    if database:
        steps.insert(0, "See that data.postgres in loopd.toml names a server that is up, and a role with CREATEDB.")
    return replace(setup, database=database, prepare=None, steps=(*setup.steps, *steps))
