"""Which faults does `loopd diff` show when no invariant catches them, and does it report changes that are none?"""

import random
from collections.abc import Iterator
from functools import partial
from itertools import product

from bench.case import SETS, Case, Row, share
from bench.faults import judge, planted, rewrites
from bench.faults.real_bugs import keeping
from bench.faults.repos import Repo
from bench.faults.services import SERVICES
from bench.support.commands import DATA, NoResult
from bench.support.project import Project

REWRITES = {"renames": rewrites.renames, "moves": rewrites.moves, "comments": rewrites.comments}
FILES = 25  # that one harmless commit edits, at most

FIGURES = {
    "A change is shown": share(lambda row: bool(row["changes"])),
    "None is, but an edited file is listed as unreached": share(lambda row: not row["changes"] and row["unreached"]),
}


def cases() -> Iterator[Case]:
    for fault in planted.load():
        yield Case(fault.id, partial(faulty, fault), fault.set, "faults")
    for number, (service, kind, turn) in enumerate(product([*SERVICES, "portal"], REWRITES, (1, 2))):
        # Every third is held out, from a start that moves, so that each kind has its share.
        name, is_held_out = f"{service}/{kind}-{turn}", (number + number // 6) % 3 == 2
        yield Case(name, partial(harmless, service, kind, name), SETS[is_held_out], "harmless")


def faulty(fault: planted.Fault, project: Project) -> Row:
    """Plant a fault, delete the invariants that catch it, and compare with the commit before."""
    repo = Repo(project, SERVICES[fault.service])
    repo.commit("Import the service", [])
    repo.commit("Tidy up", repo.locate(fault))
    failed = judge.failures(repo, held_back="")
    if not failed.visible or failed == judge.NO_START:
        raise NoResult(f"the fault is not sound: {failed}")
    catching = {name.partition("[")[0] for name in failed.visible}
    for file in project.root.glob("invariants/**/test_*.py"):
        file.write_text(keeping(file.read_text("utf-8"), lambda name: name not in catching), "utf-8")
    row = _compare(project)
    miss = "not shown, but listed as unreached" if row["unreached"] else "neither shown nor listed as unreached"
    return {**row, "miss": "" if row["changes"] else miss}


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
    return {**row, "miss": f"a false change: {row['changes'][0]}" if row["changes"] else ""}


def _compare(project: Project) -> Row:
    edited = project.git("diff", "--name-only", "HEAD~1", "HEAD").splitlines()
    result = project.loopd("diff", "HEAD~1")
    changes = result["changes"][:3]
    return {
        "changes": [f"{each['method']} {each['path'][:80]} at {each['fields'][0]['at']}" for each in changes],
        "unreached": any(each["file"] in edited for each in result["unreached"]),
        "requests": result["requests"],
    }
