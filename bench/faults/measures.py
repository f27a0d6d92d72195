"""The measures. Each runs loopd's command line once or more, and gives one row of results."""

import json
import os
import statistics
import sys
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from bench.faults import judge, locating, repos
from bench.faults.catalogue import Fault, Place
from bench.faults.repos import SEARCH_SECONDS, Repo
from bench.faults.services import Service, command
from loopd.system import process
from tests.support.provider import Raw, ScriptedProvider

Row = dict[str, Any]

OBSERVER = Path(__file__).with_name("observer.py")
TURNS = 5
RUN_SECONDS = 3600


class NoResult(Exception):
    """loopd gave nothing that can be scored. It counts as a miss."""


def loopd(
    folder: Path, *arguments: str, launcher: Sequence[str | Path] = (sys.executable, "-m", "loopd")
) -> tuple[Row, float]:
    """Its JSON and its wall time. The environment cannot change the providers that the config names."""
    env = {name: value for name, value in os.environ.items() if name != "LOOP_PROVIDER_ORDER"}
    began = time.monotonic()
    argv = [*map(str, launcher), *arguments, "--json"]
    finished = process.run(argv, cwd=folder, env=env, seconds=RUN_SECONDS, whole=True)
    seconds = round(time.monotonic() - began, 2)
    try:
        result = json.loads(finished.stdout)
    except ValueError:
        raise NoResult(f"exit {finished.code} with no JSON: {finished.text[-500:]}") from None
    if result["outcome"] == "error":
        raise NoResult(f"error: {result.get('message')}")
    return result, seconds


def locate(service: Service, fault: Fault, folder: Path, python: Path) -> Row:
    repo = repos.without_history(service, fault, folder, repos.settings())
    return locate_in(folder, [splice.place for splice in repo.splices], python)


def locate_in(folder: Path, places: Sequence[Place], python: Path) -> Row:
    """Run the loopd that `python` holds as far as its first prompt, and score its suspects and that prompt."""
    seen = folder / ".git" / "seen.json"
    with closing(
        ScriptedProvider(Raw(401, {"error": {"message": "The benchmark wants only the prompt."}}))
    ) as provider:
        table = "".join(f"{key} = {json.dumps(value)}\n" for key, value in provider.table().items())
        config = folder / "loopd.toml"
        text = config.read_text("utf-8").replace('order = ["builtin"]', 'order = ["scripted"]')
        config.write_text(f"{text}\n[providers.scripted]\n{table}", "utf-8")
        command(["git", "commit", "--quiet", "--amend", "--all", "--no-edit"], folder)
        result, seconds = loopd(folder, "run", "--max-iterations", "1", launcher=(python, "-P", OBSERVER, seen))
    failed = [invariant for invariant in result["invariants"] if invariant["verdict"] == "failed"]
    if not failed or not provider.requests:
        raise NoResult(f"{result['outcome']}, with no prompt")
    files = list(dict.fromkeys(suspect["file"] for suspect in failed[0]["suspects"]))
    faulty = {place.file for place in places}
    request = provider.requests[0]
    schemas = [request.body[key] for key in ("response_format", "tools") if key in request.body]
    tiers = locating.ochiai_tiers(**json.loads(seen.read_text("utf-8")))
    return {
        "rank": next((rank for rank, file in enumerate(files, 1) if file in faulty), None),
        "files": files[:3],
        "ochiai_first": locating.chance_within(1, tiers, faulty),
        "ochiai_top_three": locating.chance_within(3, tiers, faulty),
        "shown": all(
            locating.is_shown((folder / each.file).read_text("utf-8"), each, request.prompt) for each in places
        ),
        "prompt_chars": len(request.prompt) + sum(len(json.dumps(each, separators=(",", ":"))) for each in schemas),
        "seconds": seconds,
    }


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
    """Search only proposes, so its branch is what is judged."""
    repo = repos.without_history(service, fault, folder, repos.settings(search="propose"))
    result, seconds = loopd(folder, "run", "--max-iterations", "1")
    if result["outcome"] == "proposed":
        row = _judged(repo, result, seconds, "proposed", result["branch"])
    else:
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
    return _judged(repo, result, seconds, "landed", "HEAD")


def _judged(repo: Repo, result: Row, seconds: float, status: str, revision: str) -> Row:
    failed = judge.failures(repo, revision)
    commits = [patch["commit"] for patch in result["patches"] if patch["status"] == status]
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
