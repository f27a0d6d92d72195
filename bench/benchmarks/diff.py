"""Which faults does `loopd diff` show when no invariant catches them, and does it report changes that are none?"""

import difflib
import os
import random
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

from bench.case import SETS, Case, Row, median, share
from bench.faults import judge, planted, real_bugs, rewrites
from bench.faults.planted import Splice
from bench.faults.real_bugs import RealBug, keeping
from bench.faults.repos import Repo
from bench.faults.services import SERVICES
from bench.support.commands import DATA, NoResult
from bench.support.project import Project
from bench.support.relay import relay, total_tokens

REWRITES = {"renames": rewrites.renames, "moves": rewrites.moves, "comments": rewrites.comments}
FILES = 25  # that one harmless commit edits, at most
IMPORT = re.compile(r"\s*(?:$|import |from \S+ import |.* = require\()")
# The hunks at these bugs' lines are no fix without other parts of their release.
NOT_SEPARABLE = (
    "xandikos/until-a-date",
    "s3rver/unquoted-checksums",
    "s3rver/error-title",
    "s3rver/rules-before-index",
)


def _with_a_model(figure: Callable[[list[Row]], str]) -> Callable[[list[Row]], str]:
    return lambda rows: figure(rows) if any("asked" in row for row in rows) else ""


FIGURES = {
    "A change is shown, with no model": share(lambda row: bool(row["changes"])),
    "None is, but an edited file is listed as unreached": share(lambda row: not row["changes"] and row["unreached"]),
    "A change is shown, with --ask": _with_a_model(share(lambda row: bool(row["asked"]["changes"]))),
    "Inconclusive, either way": share(lambda row: "inconclusive" in (row["outcome"], row.get("asked", row)["outcome"])),
    "Questions, median": median("questions"),
    "Tokens, median": median("tokens"),
}


def cases() -> Iterator[Case]:
    mode = "ask-" * bool(os.environ.get("BENCH_BASE_URL"))
    for fault in planted.load():
        yield Case(fault.id, partial(faulty, fault), fault.set, f"{mode}faults")
    for bug in real_bugs.load():
        if bug.group == "real" and bug.places and bug.id not in NOT_SEPARABLE:
            yield Case(bug.id, partial(real_fix, bug), bug.release.set, f"{mode}real")
    for number, (service, kind, turn) in enumerate(product([*SERVICES, "portal"], REWRITES, (1, 2))):
        # Every third is held out, from a start that moves, so that each kind has its share.
        name, is_held_out = f"{service}/{kind}-{turn}", (number + number // 6) % 3 == 2
        yield Case(name, partial(harmless, service, kind, name), SETS[is_held_out], f"{mode}harmless")


def plant(fault: planted.Fault, project: Project) -> None:
    """Commit a fault, and delete the invariants that catch it."""
    repo = Repo(project, SERVICES[fault.service])
    repo.commit("Import the service", [])
    repo.commit("Tidy up", repo.locate(fault))
    failed = judge.failures(repo, held_back="")
    if not failed.visible or failed == judge.NO_START:
        raise NoResult(f"the fault is not sound: {failed}")
    catching = {name.partition("[")[0] for name in failed.visible}
    for file in project.root.glob("invariants/**/test_*.py"):
        file.write_text(keeping(file.read_text("utf-8"), lambda name: name not in catching), "utf-8")


def faulty(fault: planted.Fault, project: Project) -> Row:
    plant(fault, project)
    return _must_show(project)


def commit_the_fix(bug: RealBug, project: Project) -> None:
    """Commit only the hunks of the next release that touch the bug's lines, so that any change is the fix's own."""
    repo, places = bug.build(project)
    bug.fixed.install()
    splices = []
    for file in {place.file for place in places}:
        old, new = (text.splitlines(True) for text in (repo.clean(file), (bug.fixed.source / file).read_text("utf-8")))
        for how, start, end, first, last in difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
            is_at_the_bug = any(each.file == file and start <= each.last and each.first <= end for each in places)
            adds_imports = how == "insert" and all(map(IMPORT.match, new[first:last]))
            if adds_imports or (how != "equal" and is_at_the_bug):
                splices.append(Splice(file, start, end, "".join(new[first:last])))
    repo.commit("Tidy up", splices)
    if failed := judge.failures(repo, held_back=""):
        raise NoResult(f"these hunks are no fix: {failed.visible}")
    (project.root / "invariants/test_reported.py").unlink()  # the rest pass with the fix and without it


def real_fix(bug: RealBug, project: Project) -> Row:
    commit_the_fix(bug, project)
    return _must_show(project)


def _must_show(project: Project) -> Row:
    row = _compare(project)
    last = row.get("asked", row)
    miss = "not shown, but listed as unreached" if last["unreached"] else "neither shown nor listed as unreached"
    return {**row, "miss": "" if last["changes"] else miss}


def harmless(service: str, kind: str, seed: str, project: Project) -> Row:
    """Rewrite a service without changing what it does, and compare with the commit before."""
    if service == "portal":
        project.copy_in(DATA / "portal")
        project.write(".gitignore", "__pycache__/\n")
        project.configure(target={"start": "python app.py", "ready": "/products", "disposable": True})
    else:
        Repo(project, SERVICES[service])
    project.commit("Import the service")
    chance = random.Random(seed)
    files = sorted(project.root.glob(SERVICES[service].code if service in SERVICES else "*.py"))
    for file in chance.sample(files, min(len(files), FILES)):
        file.write_text(REWRITES[kind](file.name, file.read_text("utf-8"), chance), "utf-8")
    if not project.git("diff", "--name-only"):
        raise NoResult("the rewrite changed nothing")
    project.commit("Tidy up")
    row = _compare(project)
    false = [*row["changes"], *row.get("asked", row)["changes"]]
    return {**row, "miss": f"a false change: {false[0]}" if false else ""}


def _compare(project: Project) -> Row:
    """Compare with the commit before: with no model, and again with --ask if a provider is named."""
    row = _diff(project)
    if not (base_url := os.environ.get("BENCH_BASE_URL")):
        return row
    seconds = float(os.environ.get("BENCH_SECONDS", "600"))
    with relay(base_url, os.environ.get("BENCH_API_KEY")) as (url, exchanges):
        provider = {"kind": "openai", "base_url": url, "model": os.environ["BENCH_MODEL"], "timeout": seconds}
        project.configure(providers={"named": provider}, fixer={"order": ["named"]}, budget={"seconds": 3 * seconds})
        project.seconds += 3 * seconds
        asked = _diff(project, "--ask")
    return row | {"asked": asked, "questions": len(exchanges), "tokens": total_tokens(exchanges)}


def _diff(project: Project, *flags: str) -> Row:
    edited = project.git("diff", "--name-only", "HEAD~1", "HEAD").splitlines()
    result = project.loopd("diff", "HEAD~1", *flags)
    changes = result["changes"][:3]
    return {
        "outcome": result["outcome"],
        "changes": [f"{each['method']} {each['path'][:80]} at {each['fields'][0]['at']}" for each in changes],
        "unreached": any(each["file"] in edited for each in result["unreached"]),
        "requests": result["requests"],
    }
