"""How many correct patches does `compare = "gate"` hold back? Each is the exact reverse of a planted fault."""

import argparse
import json
from contextlib import closing
from dataclasses import asdict
from functools import partial
from pathlib import Path

from bench.faults import catalogue, repos
from bench.faults.measures import NoResult, Row, loopd
from bench.faults.running import in_scratch, scored
from bench.faults.services import CACHE, SERVICES, install
from loopd.patch.editing import edits_for
from tests.support.provider import ScriptedProvider

GATE_REASONS = ("it also changes", "its replies could not be compared")


def held_back(fault: catalogue.Fault, folder: Path, knows_green: bool) -> str:
    """Give the gate's reason, or nothing if it let the true fix through."""
    with closing(ScriptedProvider()) as provider:
        table = "".join(f"{key} = {json.dumps(value)}\n" for key, value in provider.table().items())
        more = f'[loop]\ncompare = "gate"\n\n[providers.scripted]\n{table}'
        config = "rerun = false\n\n" + repos.settings(["scripted"], more=more)  # the controls are not in question
        repo = repos.without_history(SERVICES[fault.service], None, folder, config)
        green = repo.git("rev-parse", "HEAD")
        repo.commit("Tidy", splices := repo.locate(fault))
        files = {each.file for each in splices}
        faulty = {file: (folder / file).read_text("utf-8") for file in files}
        edits = edits_for(faulty, {file: repo.clean(file) for file in files})
        provider.replies.append({"edits": list(map(asdict, edits)), "commit_message": "Mend the fault"})
        result, _ = loopd(folder, "run", "--max-iterations", "1", *(("--since", green) if knows_green else ()))
    patch = next(iter(result["patches"]), None)
    if not patch or patch["status"] == "reverted":
        raise NoResult(f"the patch did not reach the gate: {patch['reason'] if patch else result['provider_calls']}")
    if patch["reason"].startswith(GATE_REASONS):
        return str(patch["reason"])
    if not patch["compared"]:
        raise NoResult("its replies were not compared")
    return ""


def measure(fault: catalogue.Fault, folder: Path) -> Row:
    """A last green commit can only let more through, so it is tried only for a patch that is held without one."""
    without = held_back(fault, folder / "without", knows_green=False)
    return {"without_green": without, "with_green": without and held_back(fault, folder / "with", knows_green=True)}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.gate", description=__doc__)
    parser.add_argument("--only", default="", metavar="PREFIX", help="the faults whose ids begin so")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--results", type=Path, default=CACHE / "gate.jsonl", help="what is here is not run again")
    options = parser.parse_args()
    stored = options.results.read_text("utf-8").splitlines() if options.results.exists() else []
    rows = {row["id"]: row for row in map(json.loads, stored)}
    todo = [each for each in catalogue.load() if each.id.startswith(options.only) and each.id not in rows]
    for name in {each.service for each in todo}:
        install(SERVICES[name])
    tasks = {each.id: partial(scored, {"id": each.id, "set": each.set}, partial(measure, each)) for each in todo}
    for name, row in in_scratch(tasks, options.jobs):
        rows[name] = row
        with options.results.open("a", encoding="utf-8") as results:
            print(json.dumps(row), file=results)
    for name in catalogue.SETS:
        judged = [row for row in rows.values() if row["set"] == name and "error" not in row]
        for key in ("with_green", "without_green"):
            print(
                f"{name}, {key.replace('_', ' ')}: held back {sum(bool(row[key]) for row in judged)} of {len(judged)}"
            )
    for row in rows.values():
        if told := row.get("error") or row["with_green"] or row["without_green"]:
            print(f"- {row['id']}{' (with green too)' * bool(row.get('with_green'))}: {told[:200]}")


if __name__ == "__main__":
    main()
