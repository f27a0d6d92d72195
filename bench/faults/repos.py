"""Builds the git repo that loopd is run on: one commit, or a history with the fault somewhere in it."""

import json
import random
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from bench.faults import harmless
from bench.faults.catalogue import Fault, Splice, spliced
from bench.faults.services import Service, command, lay_out, link

COMMITS = 14  # after the first
SEARCH_SECONDS = 120
SUBJECTS = ("Tidy {}", "Make {} easier to read", "Clean up {}", "Simplify {}")
GIT_SETTINGS = {
    "user.name": "loopd bench",
    "user.email": "bench@loopd.invalid",
    "commit.gpgSign": "false",
    "core.hooksPath": ".git/hooks",
    "core.autocrlf": "false",
}

harmless_edits = cache(harmless.edits)


def settings(order: list[str] | None = None, search: str = "off", more: str = "") -> str:
    """The end of loopd.toml."""
    fixer = f'[fixer]\norder = {json.dumps(order or ["builtin"])}\nundo = "land"\nsearch = "{search}"\n'
    return f"{fixer}builtin_seconds = {SEARCH_SECONDS}\n\n{more}"


class Repo:
    """Every file is its clean text plus the splices in force."""

    def __init__(self, service: Service, folder: Path, config: str) -> None:
        self.service = service
        self.folder = folder
        self.splices: list[Splice] = []
        self._clean: dict[str, str] = {}
        lay_out(service, folder)
        link(service, folder)
        (folder / "loopd.toml").write_text(
            f'[target]\nstart = "{service.start}"\nready = "{service.ready}"\ndisposable = true\n'
            f'link = {json.dumps(service.links)}\n\n[suite]\npaths = ["invariants"]\ntimeout = 20\n\n{config}',
            "utf-8",
        )
        self.git("init", "--quiet", "--template=", "--initial-branch=main")
        for key, value in GIT_SETTINGS.items():
            self.git("config", key, value)

    def git(self, *arguments: str) -> str:
        return command(["git", *arguments], self.folder)

    def clean(self, file: str) -> str:
        if file not in self._clean:
            self._clean[file] = (self.folder / file).read_text("utf-8")
        return self._clean[file]

    def locate(self, fault: Fault) -> list[Splice]:
        return [edit.splice(self.clean(edit.file)) for edit in fault.edits]

    def commit(self, subject: str, add: list[Splice], drop: tuple[Splice, ...] = ()) -> str:
        self.splices = [splice for splice in self.splices + add if splice not in drop]
        for file in {splice.file for splice in (*add, *drop)}:
            text = spliced(self.clean(file), [splice for splice in self.splices if splice.file == file])
            (self.folder / file).write_text(text, "utf-8")
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message", subject)
        return self.git("rev-parse", "HEAD")


def without_history(service: Service, fault: Fault | None, folder: Path, config: str) -> Repo:
    repo = Repo(service, folder, config)
    repo.commit("Import the service", repo.locate(fault) if fault else [])
    return repo


@dataclass(frozen=True)
class History:
    repo: Repo
    first: str
    culprit: str
    broken: str  # does not start
    beside: list[Splice]  # the culprit's harmless hunks


def with_history(service: Service, fault: Fault, folder: Path, config: str) -> History:
    """The same for a fault every time. Nothing in its subject marks the culprit."""
    repo = without_history(service, None, folder, config)
    first = repo.git("rev-parse", "HEAD")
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
