"""How often luck lands a useless patch, and whether the controls refuse a true fix.

python -m bench.trust [simulation] [race] [steady] [--runs 200] [--jobs 2]
"""

import argparse
import itertools
import json
import subprocess
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench.luck import risk
from bench.speed import LOOPD, row
from tests.support.patches import FIX
from tests.support.project import Project
from tests.support.provider import ScriptedProvider, patch

RATES = [percent / 100 for percent in range(10, 91, 10)]
ANCHOR = "    stock = {'left': 10}  # every request begins with a full shelf"

# Two buyers read, wait and write with no lock. The later one arrives at random, so the rate is the share of overlap.
RACE = f"""
import random
import threading
import time


def sell_two():
{ANCHOR}

    def buy(arrival):
        time.sleep(arrival)
        left = stock["left"]
        time.sleep(0.04 * RATE)
        stock["left"] = left - 1

    buyers = [threading.Thread(target=buy, args=(at,)) for at in (0, random.uniform(0, 0.04))]
    for buyer in buyers:
        buyer.start()
    for buyer in buyers:
        buyer.join()
    return stock["left"]
"""


def run(project: Project, model: ScriptedProvider) -> dict:
    project.use(model)
    try:
        subprocess.run([LOOPD, "run"], cwd=project.root, env=project.env, capture_output=True)
        shown = subprocess.run([LOOPD, "show", "--json"], cwd=project.root, env=project.env, capture_output=True)
    finally:
        model.close()
    return json.loads(shown.stdout)


def one_race(rate: float) -> Counter:
    edits = itertools.count()
    with tempfile.TemporaryDirectory() as folder:
        shop = Project(Path(folder).resolve()).add_shop()
        shop.append("shop.py", RACE.replace("RATE", str(rate)))
        shop.append("invariants/test_shop.py", '\n\ndef test_no_sale_is_lost():\n    assert call("sell_two") == 8\n')
        shop.commit()
        report = run(shop, ScriptedProvider(lambda _: patch("shop.py", ANCHOR, f"{ANCHOR} ({next(edits)})")))
    assert report["outcome"] in ("green", "red", "fixed"), report["message"]
    passes = [event["findings"][-1] for event in report["events"] if event["event"] == "Verified"]
    return Counter(
        runs=1,
        passes=len(passes),
        failed=sum(found["verdict"] == "failed" for found in passes),
        patched=int(bool(report["patches"])),
        intermittent=int(bool(report["invariants"][-1]["intermittent"])),
        landed=int(any(each["status"] != "reverted" for each in report["patches"])),
    )


def one_steady(_: int) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        shop = Project(Path(folder).resolve()).add_shop()
        shop.break_total()
        return run(shop, ScriptedProvider(FIX))["outcome"] == "fixed"


def simulation(_flags: argparse.Namespace) -> None:
    worst, rate = max((risk(percent / 100, runs=50_000), percent) for percent in range(10, 91, 5))
    row("Useless patches landed in simulation, at the worst rate", f"{worst:.2%}, at a failure rate of {rate}%")


def race(flags: argparse.Namespace) -> None:
    rates = list(itertools.islice(itertools.cycle(RATES), flags.runs))
    totals = {rate: Counter() for rate in RATES}
    with ThreadPoolExecutor(flags.jobs) as pool:
        for rate, counts in zip(rates, pool.map(one_race, rates), strict=True):
            totals[rate].update(counts)
    for name, it in [*((f"{rate:.0%}", it) for rate, it in totals.items()), ("all", sum(totals.values(), Counter()))]:
        seen = f"{it['failed']} of {it['passes']} passes failed; {it['patched']} runs tried a patch"
        row(f"Race, {name}", f"{it['landed']} of {it['runs']} landed ({seen}; {it['intermittent']} said intermittent)")


def steady(flags: argparse.Namespace) -> None:
    with ThreadPoolExecutor(flags.jobs) as pool:
        fixed = list(pool.map(one_steady, range(flags.runs // 10)))
    row("True fixes of a steady fault that were refused", f"{fixed.count(False)} of {len(fixed)}")


if __name__ == "__main__":
    parts = {"simulation": simulation, "race": race, "steady": steady}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--jobs", type=int, default=2)
    flags = parser.parse_args()
    print("| Measure | Figure |\n|---|---|")
    for name in flags.parts or parts:
        parts[name](flags)
