"""Each measure builds a repo, runs `loopd diff` on it, and gives one row of results."""

import ast
import json
import random
import shutil
import sys
import time
from pathlib import Path

from bench.behaviour import rewrites
from bench.faults import judge, repos
from bench.faults.catalogue import Fault
from bench.faults.measures import NoResult, Row, loopd
from bench.faults.services import CACHE, CLUTTER, SERVICES, command
from loopd.config.load import load
from loopd.repo.git import Repo
from loopd.run.diff import diff

PORTAL = Path(__file__).parent / "data" / "portal"
CAUGHT = CACHE / "behaviour-caught"
KINDS = {"renames": rewrites.renames, "moves": rewrites.moves, "comments": rewrites.comments}
FILES = 25  # that one harmless commit edits, at most
CALLS_OF_AN_ORDER = 5


def fault(planted: Fault, folder: Path) -> Row:
    """Plant a fault, delete the invariants that catch it, and compare with the commit before."""
    repo = repos.without_history(SERVICES[planted.service], None, folder, repos.settings())
    repo.commit("Tidy up", repo.locate(planted))
    caught = _catching(planted, repo)
    for file in folder.glob("invariants/**/test_*.py"):
        file.write_text(_without_tests(file.read_text("utf-8"), caught), "utf-8")
    result, seconds = loopd(folder, "diff", "HEAD~1")
    faulty = {edit.file for edit in planted.edits}
    return {
        "deleted": caught,
        "changes": result["changes"][:3],
        "unreached": [each for each in result["unreached"] if each["file"] in faulty],
        "untraced": sorted(faulty.intersection(result["untraced"])),
        "requests": result["requests"],
        "seconds": seconds,
    }


def harmless(service: str, kind: str, seed: str, folder: Path) -> Row:
    """Rewrite a service without changing what it does, and compare with the commit before."""
    if service == "portal":
        _portal(folder)
    else:
        repos.without_history(SERVICES[service], None, folder, repos.settings())
    chance = random.Random(seed)
    files = sorted(folder.glob(SERVICES[service].code if service in SERVICES else "*.py"))
    for file in chance.sample(files, min(len(files), FILES)):
        file.write_text(KINDS[kind](file.name, file.read_text("utf-8"), chance), "utf-8")
    if not (edited := command(["git", "diff", "--shortstat"], folder)):
        raise NoResult("the rewrite changed nothing")
    command(["git", "commit", "--quiet", "--all", "--message", "Tidy up"], folder)
    result, seconds = loopd(folder, "diff", "HEAD~1")
    return {"edited": edited, "changes": result["changes"][:3], "requests": result["requests"], "seconds": seconds}


def scale(calls: int, chooses: bool, folder: Path) -> Row:
    """Compare in this process, whose own CPU time leaves out the service, the suite and git."""
    _portal(folder, f'env = {{ PORTAL_ORDERS = "{calls // CALLS_OF_AN_ORDER}" }}\n')
    app = folder / "app.py"
    if not chooses:  # its ids, tokens and times stay random
        fixed = "random.choice, random.shuffle, random.randrange = min, list, bool\nPRICES ="
        app.write_text(app.read_text("utf-8").replace("PRICES =", fixed, 1), "utf-8")
        command(["git", "commit", "--quiet", "--all", "--message", "Choose nothing at random"], folder)
    app.write_text(app.read_text("utf-8").replace("else 499", "else 599"), "utf-8")
    repo = Repo.around(folder)
    began, cpu = time.monotonic(), time.process_time()
    report = diff(repo, load(folder, repo.root, None, None, None), "HEAD")
    if [field.at for change in report.changes for field in change.fields] != ["/body/price"]:
        raise NoResult(f"it did not show just the planted change: {report.changes}")
    seconds, cpu = time.monotonic() - began, time.process_time() - cpu
    return {"calls": calls, "requests": report.requests, "cpu": round(cpu, 2), "seconds": round(seconds, 2)}


def _portal(folder: Path, more: str = "") -> None:
    shutil.copytree(PORTAL, folder, ignore=CLUTTER, dirs_exist_ok=True)
    config = f'[target]\nstart = "{sys.executable} app.py"\nready = "/products"\ndisposable = true\n{more}'
    (folder / "loopd.toml").write_text(config, "utf-8")
    (folder / ".gitignore").write_text("__pycache__/\n", "utf-8")
    command(["git", "init", "--quiet", "--template=", "--initial-branch=main"], folder)
    for key, value in repos.GIT_SETTINGS.items():
        command(["git", "config", key, value], folder)
    command(["git", "add", "--all"], folder)
    command(["git", "commit", "--quiet", "--message", "Import the service"], folder)


def _catching(planted: Fault, repo: repos.Repo) -> list[str]:
    """Name the visible invariants that fail under a fault. loopd plays no part in it, so it is kept for each tree."""
    file = CAUGHT / f"{repo.git('rev-parse', 'HEAD^{tree}')}.json"
    if not file.exists():
        failures = judge.failures(repo)
        if not failures.visible or failures == judge.NO_START:
            raise NoResult(f"{planted.id} is not sound: {failures}")
        CAUGHT.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(sorted({name.partition("[")[0] for name in failures.visible})), "utf-8")
    return list(json.loads(file.read_text("utf-8")))


def _without_tests(text: str, names: list[str]) -> str:
    lines = text.splitlines(keepends=True)
    for node in reversed(ast.parse(text).body):
        if isinstance(node, ast.FunctionDef) and node.name in names:
            del lines[min(each.lineno for each in (node, *node.decorator_list)) - 1 : node.end_lineno]
    return "".join(lines)
