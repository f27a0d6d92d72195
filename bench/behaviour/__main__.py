"""Measure what `loopd diff` shows, what it shows falsely, and what it costs. README.md gives the method."""

import argparse
import json
import statistics
import sys
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path

from bench.behaviour import measures
from bench.faults import catalogue
from bench.faults.measures import Row
from bench.faults.running import in_scratch, scored
from bench.faults.services import CACHE, SERVICES, install
from loopd.errors import UserError

MEASURES = ("faults", "harmless", "scale")
SETS = tuple(catalogue.SETS)
SIZES = ((300, False), (1000, False), (3000, False), (300, True))  # calls, and whether the service chooses at random


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.behaviour", description=__doc__)
    add = parser.add_argument
    add("--measure", nargs="+", choices=MEASURES, default=MEASURES)
    add("--set", choices=[*SETS, "all"], default="tuning", help="default: tuning")
    add("--only", nargs="+", default=[""], metavar="PREFIX", help="the cases whose ids begin so, such as httpbin/")
    add("--jobs", type=int, choices=range(1, 65), default=1, metavar="N", help="cases at a time (default: 1)")
    add("--results", type=Path, default=CACHE / "behaviour.jsonl", metavar="FILE")
    add("--again", action="store_true", help="also measure what the results already hold")
    add("--report", action="store_true", help="only print the results so far")
    return parser.parse_args()


def cases() -> Iterator[tuple[Row, Callable[[Path], Row]]]:
    for fault in catalogue.load():
        yield {"measure": "faults", "id": fault.id, "set": fault.set}, partial(measures.fault, fault)
    for number, (service, kind, turn) in enumerate(product([*SERVICES, "portal"], measures.KINDS, (1, 2))):
        # Every third is held out, from a start that moves, so that each kind has its share.
        name, is_held_out = f"{service}/{kind}-{turn}", (number + number // 6) % 3 == 2
        head = {"measure": "harmless", "id": name, "set": SETS[is_held_out]}
        yield head, partial(measures.harmless, service, kind, name)
    for size, chooses in SIZES:
        head = {"measure": "scale", "id": f"portal/{size}{'-choosing' * chooses}", "set": SETS[0]}
        yield head, partial(measures.scale, size, chooses)


def verdict(row: Row) -> str:
    if "error" in row:
        return f"error: {row['error']}"
    if row["measure"] == "scale":
        return f"{row['cpu']} CPU s"
    if row["changes"]:
        first = row["changes"][0]
        return f"shown by {first['method']} {first['path'][:80]} at {first['fields'][0]['at']}"
    if row["measure"] == "harmless":
        return "no change"
    return "unreached" if row["unreached"] else "untraced" if row["untraced"] else "missed"


def report(rows: list[Row]) -> str:
    def cell(measure: str, name: str, among: tuple[str, ...], counted: tuple[str, ...]) -> str:
        found = [verdict(row) for row in rows if row["measure"] == measure and name in (row["set"], "all")]
        found = [each for each in found if each.startswith(among)]
        hits = sum(each.startswith(counted) for each in found)
        return f"{hits} of {len(found)} ({hits / len(found):.0%})" if found else ""

    lines = ["| Measure | Target | All | Tuning | Held out |", "|---|---|---|---|---|"]
    for title, target, measure, among, counted in (
        ("Faults shown", "60%", "faults", ("",), ("shown",)),
        ("Of the rest, listed as unreached", "90%", "faults", ("un", "missed", "error"), ("unreached",)),
        ("Harmless commits with a false change or an error", "None", "harmless", ("",), ("shown", "error")),
    ):
        cells = (cell(measure, name, among, counted) for name in ("all", *SETS))
        lines.append(f"| {title} | {target} | {' | '.join(cells)} |")
    if times := [row["seconds"] for row in rows if row["measure"] != "scale" and "seconds" in row]:
        lines += [
            "",
            f"One `loopd diff` took {statistics.median(times):.1f} s at the median, and {max(times):.1f} s at most.",
        ]
    if sized := [row for row in rows if "cpu" in row]:
        lines += [
            "",
            "| Case | Requests compared | loopd's own CPU | Wall time |",
            "|---|---|---|---|",
        ]
        lines += [f"| {row['id']} | {row['requests']} | {row['cpu']} s | {row['seconds']} s |" for row in sized]
    expected = {"faults": "shown", "harmless": "no change", "scale": tuple("0123456789")}
    misses = [f"- {row['id']}: {verdict(row)}" for row in rows if not verdict(row).startswith(expected[row["measure"]])]
    return "\n".join([*lines, "", *misses])


def main() -> None:
    options = parse()
    stored = options.results.read_text("utf-8").splitlines() if options.results.exists() else []
    done = {row["id"]: row for row in map(json.loads, stored)}
    chosen = [
        (head, task)
        for head, task in cases()
        if head["measure"] in options.measure and options.set in (head["set"], "all")
        if head["id"].startswith(tuple(options.only))
    ]
    todo = [(head, task) for head, task in chosen if not options.report and (options.again or head["id"] not in done)]
    for name in sorted({head["id"].partition("/")[0] for head, _ in todo} & SERVICES.keys()):
        install(SERVICES[name])
    options.results.parent.mkdir(parents=True, exist_ok=True)
    for measure in MEASURES:
        tasks = {head["id"]: partial(scored, head, task) for head, task in todo if head["measure"] == measure}
        for name, row in in_scratch(tasks, 1 if measure == "scale" else options.jobs):
            done[name] = row
            with options.results.open("a", encoding="utf-8") as results:
                print(json.dumps(row), file=results)
            print(f"{name}: {verdict(row)}", file=sys.stderr)
    print(report([done[head["id"]] for head, _ in chosen if head["id"] in done]))


if __name__ == "__main__":
    try:
        main()
    except UserError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
