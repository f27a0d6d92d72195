"""The measures. Each runs loopd's command line once or more, and gives one row of results."""

import json
import os
import statistics
import sys
import time
from pathlib import Path
from typing import Any

from bench.faults import judge, repos
from bench.faults.catalogue import Fault, Splice
from bench.faults.repos import SEARCH_SECONDS, Repo
from bench.faults.services import Service
from loopd.system import process

Row = dict[str, Any]

BUNDLE_CHARS = 48_000
TURNS = 5
RUN_SECONDS = 3600


class NoResult(Exception):
    """loopd gave nothing that can be scored. It counts as a miss."""


def loopd(folder: Path, *arguments: str) -> tuple[Row, float]:
    """Its JSON and its wall time. The environment cannot change the providers that the config names."""
    env = {name: value for name, value in os.environ.items() if name != "LOOP_PROVIDER_ORDER"}
    began = time.monotonic()
    argv = [sys.executable, "-m", "loopd", *arguments, "--json"]
    finished = process.run(argv, cwd=folder, env=env, seconds=RUN_SECONDS, whole=True)
    seconds = round(time.monotonic() - began, 2)
    try:
        result = json.loads(finished.stdout)
    except ValueError:
        raise NoResult(f"exit {finished.code} with no JSON: {finished.text[-500:]}") from None
    if result["outcome"] == "error":
        raise NoResult(f"error: {result.get('message')}")
    return result, seconds


def locate(service: Service, fault: Fault, folder: Path) -> Row:
    repo = repos.without_history(service, fault, folder, repos.settings())
    result, seconds = loopd(folder, "check", "--explain")
    failed = [invariant for invariant in result["invariants"] if invariant["verdict"] == "failed"]
    if not failed or not result["bundles"]:
        raise NoResult(f"{result['outcome']}, with no bundle")
    files = list(dict.fromkeys(suspect["file"] for suspect in failed[0]["suspects"]))
    faulty = {edit.file for edit in fault.edits}
    bundle = (folder / result["bundles"][0]["path"]).read_text("utf-8")
    return {
        "rank": next((rank for rank, file in enumerate(files, 1) if file in faulty), None),
        "files": files[:3],
        "shown": all(is_shown(repo.clean(part.file), part, bundle[:BUNDLE_CHARS]) for part in repo.splices),
        "bundle_chars": len(bundle),
        "seconds": seconds,
    }


def is_shown(clean: str, fault: Splice, bundle: str) -> bool:
    """Whether the faulty lines are there, with enough of their neighbours to be no other place in the file.

    What is deleted has no line, so the lines on both sides of the gap stand for it.
    """
    lines = clean.splitlines()
    new = fault.text.splitlines()
    lines[fault.start : fault.end] = new
    start, end = fault.start, fault.start + len(new)
    if not new:
        start = max((at for at in range(start) if lines[at].strip()), default=0)
        end = next((at + 1 for at in range(end, len(lines)) if lines[at].strip()), end)
    whole = "\n".join(lines)
    windows = ("\n".join(lines[max(start - up, 0) : end + down]).strip("\n") for up in range(9) for down in range(9))
    return fault.file in bundle and any(window in bundle and whole.count(window) == 1 for window in windows)


def regress(service: Service, fault: Fault, folder: Path) -> Row:
    history = repos.with_history(service, fault, folder, repos.settings())
    result, seconds = loopd(folder, "run", "--since", history.first)
    row = _mending(history.repo, result, seconds)
    if row["mended"] == "correct" and any(
        hunk.text not in (folder / hunk.file).read_text("utf-8") for hunk in history.beside
    ):
        row |= {"mended": "wrong", "why": "a harmless hunk was undone too"}
    return {**row, "named": result["culprit"] == history.culprit}


def search(service: Service, fault: Fault, folder: Path) -> Row:
    repo = repos.without_history(service, fault, folder, repos.settings(search="land"))
    result, seconds = loopd(folder, "run", "--max-iterations", "1")
    row = _mending(repo, result, seconds)
    # Each group of failures gets a search of its own, so the setting alone does not bound their sum.
    row["search_seconds"] = spent = round(sum(call["seconds"] for call in result["provider_calls"]), 2)
    if row["mended"] == "correct" and spent > SEARCH_SECONDS:
        row |= {"mended": "no", "why": f"mended, but after {spent:.0f} s of search"}
    return row


def model(service: Service, fault: Fault, folder: Path, order: list[str], providers: str) -> Row:
    repo = repos.without_history(service, fault, folder, repos.settings(order, more=providers))
    result, seconds = loopd(folder, "run")
    return {**_mending(repo, result, seconds), "iterations": result["iterations"], **result["usage"]}


def _mending(repo: Repo, result: Row, seconds: float) -> Row:
    if result["outcome"] != "fixed":
        landed = sum(patch["status"] == "landed" for patch in result["patches"])
        reasons = [call["reason"] for call in result["provider_calls"] if call["reason"]]
        reasons += [f"patch {patch['status']}: {patch['reason']}"[:200] for patch in result["patches"]]
        return {
            "mended": "no",
            "why": ": ".join([result["outcome"], *reasons[-1:]]),
            "seconds": seconds,
            "landed": landed,
        }
    failed = judge.failures(repo)
    commits = [patch["commit"] for patch in result["patches"] if patch["status"] == "landed"]
    return {
        "mended": "wrong" if failed else "correct",
        "why": f"fails {(failed.visible + failed.held_back)[0]}" if failed else "",
        "diff": repo.git("show", "--format=", "--unified=0", *commits),
        "seconds": seconds,
    }


def overhead(service: Service, fault: Fault, folder: Path) -> Row:
    """The re-run of a red suite in the scratch worktree, with the tracer and without, in turns."""
    stages = {"traced": "", "re-run": "[loop]\ntrace = false\n"}
    times: dict[str, list[float]] = {stage: [] for stage in stages}
    for stage, more in stages.items():
        repos.without_history(service, fault, folder / stage, repos.settings(more=more))
    for _ in range(TURNS):
        for stage in stages:
            result, _ = loopd(folder / stage, "check", "--explain")
            seconds = [run["seconds"] for run in result["verifications"] if run["stage"] == stage]
            if not seconds:
                raise NoResult(f"no verification has the stage {stage}")
            times[stage].append(seconds[0])
    return {"traced": statistics.median(times["traced"]), "plain": statistics.median(times["re-run"])}


def demo(folder: Path) -> Row:
    runs = [loopd(folder, "demo", f"market-{turn}") for turn in range(3)]
    if outcomes := {result["outcome"] for result, _ in runs} - {"fixed"}:
        raise NoResult(f"the outcome is {outcomes.pop()}")
    return {"seconds": statistics.median(seconds for _, seconds in runs)}
