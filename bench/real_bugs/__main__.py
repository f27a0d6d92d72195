"""Measure how well loopd locates real bugs, and seeded faults in the same projects. README.md gives the method."""

import argparse
from functools import partial
from pathlib import Path

from bench.faults import measures, report, running
from bench.faults.catalogue import SETS
from bench.faults.measures import Row
from bench.faults.services import CACHE
from bench.real_bugs import cases, planting, releases
from bench.real_bugs.cases import Case
from loopd.errors import UserError

MEASURES = ["real", "seeded"]


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.real_bugs", description=__doc__)
    add = parser.add_argument
    add("--measure", nargs="+", choices=MEASURES, default=MEASURES, help="default: both")
    add("--set", choices=[*SETS, "all"], default="tuning", help="default: tuning")
    add("--project", nargs="+", choices=list(releases.PROJECTS), default=list(releases.PROJECTS))
    add("--case", nargs="+", metavar="ID", help="as --list shows them")
    mode = parser.add_mutually_exclusive_group().add_argument
    mode("--list", action="store_true", help="list the cases")
    mode("--validate", action="store_true", help="prove the cases sound, without loopd")
    mode("--report", action="store_true", help="print all the results so far")
    mode("--build", type=Path, metavar="FOLDER", help="build one case's repo")
    mode("--plant", metavar="VERSION", help="choose seeded faults in this release of one project, and print them")
    return running.parse(parser, CACHE / "real_bugs.jsonl")


def select(options: argparse.Namespace) -> list[Case]:
    chosen = [
        case
        for case in cases.load()
        if options.set in (case.release.set, "all")
        and case.release.name in options.project
        and case.measure in options.measure
    ]
    if unknown := set(options.case or ()) - {case.id for case in chosen}:
        raise UserError(f"{min(unknown)} is not among the cases that the other options choose.", "See --list.")
    if not chosen:
        raise UserError("These options choose no case.", "A held-out project needs --set held-out or --set all.")
    return [case for case in chosen if not options.case or case.id in options.case]


def locate(case: Case, python: Path, folder: Path) -> Row:
    return measures.locate_in(folder, case.build(folder), python)


def measure(chosen: list[Case], options: argparse.Namespace) -> list[Row]:
    python, label = running.python_of(options.checkout), str(options.checkout or "")
    tasks = [
        (
            {"measure": case.measure, "label": label, "id": case.id, "set": case.release.set, "kind": case.kind},
            partial(locate, case, python),
        )
        for case in chosen
    ]
    return running.measure(tasks, options.results, options.again, options.jobs)


def plant(projects: list[str], version: str) -> None:
    if len(projects) != 1:
        raise UserError("--plant chooses the faults of one project.", "Name it with --project.")
    release = releases.release_of(projects[0], version)
    releases.install(release)
    print(planting.table(release))


def build(chosen: list[Case], folder: Path) -> None:
    if len(chosen) != 1:
        raise UserError("--build makes the repo of one case.", "Name it with --case.")
    running.insist_on_empty(folder)
    releases.install(chosen[0].release)
    places = ", ".join(f"{file}:{first}-{last}" for file, first, last in chosen[0].build(folder))
    print(f"In {folder}: loopd check --explain\nThe fault is at {places}")


def main() -> int:
    options = parse()
    if options.report:
        print(report.markdown(list(running.read_results(options.results).values())) or "There are no results yet.")
    elif options.plant:
        plant(options.project, options.plant)
    elif options.build:
        build(select(options), options.build.resolve())
    elif options.list:
        for case in select(options):
            print(f"{case.id:44}{case.release.version:9}{case.release.set:10}{case.about}")
    else:
        chosen = select(options)
        for case in chosen:
            for release in case.releases if options.validate else (case.release,):
                releases.install(release)
        if options.validate:
            return 0 if running.is_sound({case.id: case.problems for case in chosen}, options.jobs) else 1
        print(report.markdown(measure(chosen, options)))
    return 0


if __name__ == "__main__":
    running.exit_with(main)
