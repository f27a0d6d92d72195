"""Builds the git repo that loopd is run on: one commit, or a history with the fault somewhere in it."""

import random
import shutil
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from bench.faults import harmless
from bench.faults.planted import Fault, Splice, spliced
from bench.faults.services import PLANTED, SERVICES, Service
from bench.support.project import Project

COMMITS = 14  # after the first
SUBJECTS = ("Tidy {}", "Make {} easier to read", "Clean up {}", "Simplify {}")

harmless_edits = cache(harmless.edits)


class Repo:
    """A service and its visible invariants, in a project. Every file is its clean text plus the splices in force."""

    def __init__(self, project: Project, service: Service, disposable: bool = True) -> None:
        self.project, self.service = project, service
        self.splices: list[Splice] = []
        self._clean: dict[str, str] = {}
        service.install()
        for folder in (service.source, *service.overlays):
            project.copy_in(folder)
        if service.package or service.npm:
            shutil.copy(PLANTED / "client.py", project.root / "invariants")
        project.link(service.home, *service.links)
        target = {"start": service.start, "ready": service.ready, "disposable": disposable, "link": service.links}
        project.configure(target=target)

    def clean(self, file: str) -> str:
        if file not in self._clean:
            self._clean[file] = self.project.read(file)
        return self._clean[file]

    def locate(self, fault: Fault) -> list[Splice]:
        return [edit.splice(self.clean(edit.file)) for edit in fault.edits]

    def commit(self, subject: str, add: list[Splice], drop: tuple[Splice, ...] = ()) -> str:
        self.splices = [splice for splice in self.splices + add if splice not in drop]
        for file in {splice.file for splice in (*add, *drop)}:
            text = spliced(self.clean(file), [splice for splice in self.splices if splice.file == file])
            self.project.write(file, text)
        return self.project.commit(subject)


@dataclass(frozen=True)
class History:
    repo: Repo
    first: str
    culprit: str
    broken: str  # does not start
    beside: list[Splice]  # the culprit's harmless hunks


def with_history(project: Project, fault: Fault) -> History:
    """Make up a history with the fault in it, the same every time. Nothing in its subject marks the culprit."""
    service, folder = SERVICES[fault.service], project.root
    repo = Repo(project, service)
    first = repo.commit("Import the service", [])
    chance = random.Random(fault.id)
    faulty = repo.locate(fault)
    files = sorted(str(path.relative_to(folder)) for path in folder.glob(service.code))
    unclosed = Splice(service.entry, 0, 0, "settings = (\n")
    used = [*faulty, unclosed]

    def free(file: str) -> list[Splice]:
        # An unchanged line between any two edits keeps them in hunks of their own.
        others = [other for other in used if other.file == file]
        edits = harmless_edits(file, repo.clean(file))
        return [edit for edit in edits if all(edit.start > other.end or edit.end < other.start for other in others)]

    def take(near: Splice | None = None) -> Splice:
        if near and (edits := free(near.file)):
            used.append(min(edits, key=lambda edit: abs(edit.start - near.start)))
        else:
            used.append(chance.choice(next(filter(None, map(free, chance.sample(files, len(files)))))))
        return used[-1]

    beside = [take(faulty[0]), take(faulty[-1]), take()]
    culprit = chance.randrange(1, COMMITS - 1)
    broken = chance.choice([at for at in range(COMMITS - 1) if culprit not in (at, at + 1)])
    changes = {culprit: beside + faulty}
    for at in (chance.randrange(culprit), chance.randrange(culprit + 1, COMMITS)):
        changes[at] = [take(faulty[0])]
    commits = []
    for at in range(COMMITS):
        add = changes.get(at) or [take()]
        if at != culprit:
            add += [take() for _ in range(chance.randrange(2))]
        subject = chance.choice(SUBJECTS).format(Path(chance.choice(add).file).stem)
        commits.append(repo.commit(subject, add + [unclosed] * (at == broken), (unclosed,) * (at == broken + 1)))
    return History(repo, first, commits[culprit], commits[broken], beside)
