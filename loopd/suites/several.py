"""Make a config's suites into one whole: share out the selection, and give each suite's ids its name."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from loopd.config.schema import Config
from loopd.errors import SuiteBroken
from loopd.results import STAND_INS, UNLOADED, Job, Result, Results, Selection, Suite
from loopd.suites.selecting import files_of, is_under, is_within


@dataclass(frozen=True)
class Suites:
    members: Mapping[str, Suite]  # those that the selection reaches, by name
    selection: Selection = field(default_factory=Selection)

    def close(self) -> None:
        for suite in self.members.values():
            suite.close()


@dataclass
class NamedSuite:
    """The suite inside knows nothing of its name, or of the others."""

    name: str
    suite: Suite
    left_out: tuple[str, ...]
    selection: Selection

    def run(self, job: Job) -> Results:
        prefix, switch, report = self.name and f"{self.name}:", job.switch, job.report

        def named(result: Result) -> Result:
            return replace(result, id=prefix + result.id) if prefix and result.id not in STAND_INS else result

        only = job.only and frozenset(each.removeprefix(prefix) for each in job.only)
        job = replace(
            job,
            only=None if only and UNLOADED in only else only,
            switch=switch and (lambda invariant: switch(invariant and prefix + invariant)),
            report=report and (lambda result: report(named(result))),
            left_out=self.left_out,
        )
        try:
            return tuple(map(named, self.suite.run(job)))
        except SuiteBroken as error:
            if not prefix:
                raise
            raise type(error)(f"In [suites.{self.name}]: {error.problem}", error.remedy) from None

    def close(self) -> None:
        self.suite.close()


def places_of(config: Config, project: Path) -> dict[str, list[str]]:
    """List each suite's files and folders. Live suites come first, which is the order in which they run."""
    ordered = sorted(config.all_suites.items(), key=lambda each: not each[1].live)
    return {name: files_of([*suite.paths, *suite.hidden], project) for name, suite in ordered}


def left_out(name: str, places: Mapping[str, list[str]]) -> tuple[str, ...]:
    """List the paths of other suites that lie inside this one's, so that a suite of "." does not run them too."""
    own = places[name]
    others = (path for other, paths in places.items() if other != name for path in paths)
    return tuple(path for path in others if is_within(path, own) and path not in own)


def shared_out(selection: Selection, config: Config, places: Mapping[str, list[str]]) -> dict[str, Selection]:
    """Give each suite its part of the selection. A suite that none of the paths reaches has none."""
    if not selection.paths or list(places) == [""]:
        return dict.fromkeys(places, selection)
    chosen: dict[str, list[str]] = {name: [] for name in places}
    for path in selection.paths:
        if name := config.suite_name(path):
            chosen[name] += [rest] if (rest := path.removeprefix(f"{name}:")) else config.suites[name].paths
            continue
        reached = False
        for name, own in places.items():
            if is_within(path, own) and not is_within(path, left_out(name, places)):
                found = [path]
            else:
                found = [place for place in own if is_under(place, path)]
            chosen[name] += found
            reached = reached or bool(found)
        if not reached:  # any test may be named, and the first suite runs it
            chosen[next(iter(config.all_suites))].append(path)
    return {name: replace(selection, paths=tuple(paths)) for name, paths in chosen.items() if paths}
