"""How many right patches wait for a person, and by which rule? Each is the exact reverse of a planted fault."""

from collections.abc import Iterator
from functools import partial

from bench.case import Case, Row, share
from bench.faults import planted
from bench.faults.repos import Repo
from bench.faults.services import SERVICES
from bench.support.commands import NoResult
from bench.support.project import Project
from bench.support.provider import patch, scripted

# Whether the target is disposable, and whether loopd knows a last green commit.
SETUPS = {"default": (False, True), "disposable": (True, True), "no-green": (False, False)}
RULES = {
    "It reopens what someone closed": ("it reopens what someone closed",),
    "It lets in a caller with no credentials": ("it lets in a caller", "it may let in a caller"),
    "It special-cases": ("it special-cases",),
    "It changes other routes": ("it also changes",),
}
_ANY_RULE = sum(RULES.values(), ())

FIGURES = {
    "Landed": share(lambda row: not row["waits"]),
    "Wait for a person": share(lambda row: row["waits"]),
    **{name: share(lambda row, starts=starts: row["miss"].startswith(starts)) for name, starts in RULES.items()},
    "Another reason": share(lambda row: row["waits"] and not row["miss"].startswith(_ANY_RULE)),
}


def cases() -> Iterator[Case]:
    for group, setup in SETUPS.items():
        for fault in planted.load():
            yield Case(fault.id, partial(measure, fault, *setup), fault.set, group)


def measure(fault: planted.Fault, disposable: bool, knows_green: bool, project: Project) -> Row:
    repo = Repo(project, SERVICES[fault.service], disposable)
    splices = repo.locate(fault)
    clean = {each.file: repo.clean(each.file) for each in splices}
    reverse = patch({each.file: (planted.spliced(clean[each.file], [each]), clean[each.file]) for each in splices})
    with scripted(project, lambda _: reverse):
        green = repo.commit("Import the service", [])
        repo.commit("Tidy", splices)
        result = project.loopd("run", *(("--since", green) if knows_green else ()))
    kept = [each for each in result["patches"] if each["status"] in ("landed", "proposed")]
    if not kept:
        reasons = [each["reason"] for each in (*result["patches"], *result["provider_calls"]) if each["reason"]]
        raise NoResult(f"{result['outcome']}, with no patch kept: {reasons[0] if reasons else result['message']}")
    waits = kept[-1]["status"] == "proposed"
    return {"waits": waits, "miss": kept[-1]["reason"] if waits else "", "seconds": result["seconds"]}
