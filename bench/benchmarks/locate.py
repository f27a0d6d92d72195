"""Does loopd point at the faulty file and show a model the faulty lines, and how does plain Ochiai compare?"""

import json
from collections.abc import Callable, Iterator
from functools import partial

from bench.case import Case, Row, median, share
from bench.faults import judge, locating, planted, real_bugs
from bench.faults.planted import Place
from bench.faults.repos import Repo
from bench.faults.services import SERVICES
from bench.support.project import Project
from bench.support.provider import prompt_of, scripted

FIGURES = {
    "Right file first": share(lambda row: row["rank"] == 1),
    "First, by plain Ochiai": share(lambda row: row["ochiai_first"]),
    "Right file in the top three": share(lambda row: row["rank"] in (1, 2, 3)),
    "In the top three, by plain Ochiai": share(lambda row: row["ochiai_top_three"]),
    "Faulty lines in the first prompt": share(lambda row: row["shown"]),
    "Characters in the first prompt, median": median("prompt_chars"),
}


def cases() -> Iterator[Case]:
    for fault in planted.load():
        yield Case(fault.id, partial(measure, partial(_plant, fault)), fault.set, "planted")
    for bug in real_bugs.load():
        if bug.group == "seeded" or bug.places:
            yield Case(bug.id, partial(measure, bug.build), bug.release.set, bug.group)


def _plant(fault: planted.Fault, project: Project) -> tuple[Repo, tuple[Place, ...]]:
    repo = Repo(project, SERVICES[fault.service])
    repo.commit("Import the service", repo.locate(fault))
    return repo, tuple(splice.place for splice in repo.splices)


def measure(build: Callable[[Project], tuple[Repo, tuple[Place, ...]]], project: Project) -> Row:
    """Run loopd as far as its first prompt, which the provider refuses."""
    with scripted(project, lambda _: None) as requests:
        repo, places = build(project)
        result = project.loopd("run", "--max-iterations", "1")
    faulty = {place.file for place in places}
    tiers = locating.ochiai_tiers(*judge.coverage(repo))
    row = {
        "ochiai_first": locating.chance_within(1, tiers, faulty),
        "ochiai_top_three": locating.chance_within(3, tiers, faulty),
    }
    failed = [each for each in result["invariants"] if each["verdict"] == "failed"]
    if not failed or not requests:
        return {**row, "rank": None, "shown": False, "miss": f"it ended {result['outcome']}, with no prompt"}

    files = list(dict.fromkeys(suspect["file"] for suspect in failed[0]["suspects"]))
    rank = next((rank for rank, file in enumerate(files, 1) if file in faulty), None)
    prompt = prompt_of(requests[0])
    shown = all(locating.is_shown(project.read(place.file), place, prompt) for place in places)
    schemas = [requests[0][key] for key in ("response_format", "tools") if key in requests[0]]
    size = len(prompt) + sum(len(json.dumps(each, separators=(",", ":"))) for each in schemas)
    misses = [] if rank == 1 else [f"the file is ranked {rank}" if rank else "the file is no suspect"]
    misses += [] if shown else ["the lines are not in the first prompt"]
    return {**row, "rank": rank, "files": files[:3], "shown": shown, "prompt_chars": size, "miss": "; ".join(misses)}
