"""Measure how well loopd finds and mends planted faults. bench/README.md gives the method."""

import argparse
import os
import tomllib
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from bench.faults import catalogue, measures, report, repos, running, validate
from bench.faults.catalogue import Fault
from bench.faults.measures import Row
from bench.faults.services import CACHE, SERVICES, install
from loopd.errors import UserError

KEYLESS = ["locate", "regress", "search", "overhead", "demo"]
TIMED = ("overhead", "demo")  # never run beside anything else


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.faults", description=__doc__)
    add = parser.add_argument
    add("--measure", nargs="+", choices=[*KEYLESS, "model"], default=KEYLESS, help="default: all but model")
    add("--set", choices=[*catalogue.SETS, "all"], default="tuning", help="default: tuning")
    add("--service", nargs="+", choices=list(SERVICES), default=list(SERVICES))
    add("--fault", nargs="+", metavar="ID", help="as --list shows them")
    add("--providers", type=Path, metavar="FILE", help="[providers.NAME] tables, for the model measure")
    add("--history", action="store_true", help="with --build: the history that regress uses")
    mode = parser.add_mutually_exclusive_group().add_argument
    mode("--list", action="store_true", help="list the faults")
    mode("--validate", action="store_true", help="prove the faults and suites sound, without loopd")
    mode("--report", action="store_true", help="print all the results so far")
    mode("--build", type=Path, metavar="FOLDER", help="build one fault's repo")
    return running.parse(parser, CACHE / "faults.jsonl")


def select(options: argparse.Namespace) -> list[Fault]:
    faults = [f for f in catalogue.load() if options.set in (f.set, "all") and f.service in options.service]
    if unknown := set(options.fault or ()) - {fault.id for fault in faults}:
        raise UserError(f"{min(unknown)} is not among the faults that --set and --service choose.", "See --list.")
    return [fault for fault in faults if not options.fault or fault.id in options.fault]


def build(faults: list[Fault], folder: Path, history: bool) -> None:
    if len(faults) != 1:
        raise UserError("--build makes the repo of one fault.", "Name it with --fault.")
    running.insist_on_empty(folder)
    service = SERVICES[faults[0].service]
    if history:
        made = repos.with_history(service, faults[0], folder, repos.settings())
        print(f"In {folder}: loopd run --since {made.first}\nThe culprit is {made.culprit}")
    else:
        repos.without_history(service, faults[0], folder, repos.settings(search="propose"))
        print(f"In {folder}: loopd check --explain, or loopd run")


def is_sound(faults: list[Fault], jobs: int) -> bool:
    tasks = {f.service: partial(validate.service_problems, SERVICES[f.service]) for f in faults}
    tasks |= {f.id: partial(validate.fault_problems, SERVICES[f.service], f) for f in faults}
    return running.is_sound(tasks, jobs)


def providers(file: Path | None) -> tuple[list[str], str, str]:
    """The order, the tables, and a label that tells one model's results from another's."""
    try:
        text = file.read_text("utf-8") if file else ""
        tables = tomllib.loads(text).get("providers", {})
    except (OSError, ValueError) as error:
        raise UserError(f"{file} cannot be read: {error}.", "Give a TOML file of [providers.NAME] tables.") from None
    order = os.environ.get("LOOP_PROVIDER_ORDER", "").replace(",", " ").split() or list(tables)
    if not order:
        raise UserError("The model measure has no provider.", "Set LOOP_PROVIDER_ORDER, or give --providers FILE.")
    models = (os.environ.get(f"LOOP_{name.upper()}_MODEL") or tables.get(name, {}).get("model") for name in order)
    return order, text, ", ".join(f"{name}:{model or 'default'}" for name, model in zip(order, models, strict=True))


def plan(measure: str, faults: list[Fault], options: argparse.Namespace) -> Iterator[running.Task]:
    head = {"measure": measure, "label": ""}
    if measure == "demo":
        yield {**head, "id": "demo", "set": "", "kind": ""}, measures.demo
        return
    function = getattr(measures, measure)
    if measure == "model":
        order, text, head["label"] = providers(options.providers)
        function = partial(function, order=order, providers=text)
    elif measure == "locate":
        function, head["label"] = (
            partial(function, python=running.python_of(options.checkout)),
            str(options.checkout or ""),
        )
    elif measure == "search":
        faults = [fault for fault in faults if fault.is_one_token]
    elif measure == "overhead":
        faults = list({fault.service: fault for fault in reversed(faults)}.values())
    for fault in faults:
        row = {**head, "id": fault.id, "set": fault.set, "kind": fault.kind}
        yield row, partial(function, SERVICES[fault.service], fault)


def measure_all(faults: list[Fault], options: argparse.Namespace) -> list[Row]:
    plans = {measure: list(plan(measure, faults, options)) for measure in options.measure}
    return [
        row
        for measure, tasks in plans.items()
        for row in running.measure(tasks, options.results, options.again, 1 if measure in TIMED else options.jobs)
    ]


def main() -> int:
    options = parse()
    if options.report:
        print(report.markdown(list(running.read_results(options.results).values())) or "There are no results yet.")
        return 0
    faults = select(options)
    if options.list:
        for fault in faults:
            print(f"{fault.id:32}{fault.set:10}{fault.kind:10}{fault.about}")
        return 0
    for name in sorted({fault.service for fault in faults}):
        install(SERVICES[name])
    if options.validate:
        return 0 if is_sound(faults, options.jobs) else 1
    if options.build:
        build(faults, options.build.resolve(), options.history)
    else:
        print(report.markdown(measure_all(faults, options)))
    return 0


if __name__ == "__main__":
    running.exit_with(main)
