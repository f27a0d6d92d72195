"""A case is a release with one fault in it: a real bug, or one that was planted by a seeded rule."""

import ast
import difflib
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from bench.faults import judge, repos
from bench.faults.catalogue import Place
from bench.faults.repos import Repo
from bench.real_bugs import mutations
from bench.real_bugs.releases import DATA, Release, release_of

HERE = Path(__file__).resolve().parent
SEEDED_FILE = HERE / "seeded.toml"


@dataclass(frozen=True)
class RealBug:
    name: str
    release: Release  # that has it
    fixed: Release
    about: str
    invariant: str  # its name, in the project's reported.py and judge.py
    places: tuple[Place, ...]
    without: tuple[str, ...]  # invariants of the base suite that these releases are too old for

    measure = "real"
    kind = "real"

    @property
    def id(self) -> str:
        return f"{self.release.name}/{self.name}"

    @property
    def releases(self) -> tuple[Release, ...]:
        return self.release, self.fixed

    def build(self, folder: Path) -> tuple[Place, ...]:
        self._repo(self.release, folder)
        return self.places

    def problems(self, folder: Path) -> list[str]:
        """Prove that the invariant and the judge fail on the one release and pass on the other, and all else holds."""
        found = []
        for release, failing in ((self.release, [self.invariant]), (self.fixed, [])):
            failed = judge.failures(self._repo(release, folder / release.version), held_back=self._from("judge.py"))
            if failed != judge.Failures(failing, failing):
                found.append(
                    f"{release.version} fails the invariants {failed.visible} and the judges {failed.held_back}"
                )
        for file, first, last in self.places:
            old, new = ((folder / each.version / file).read_text("utf-8").splitlines() for each in self.releases)
            edits = difflib.SequenceMatcher(None, old, new).get_opcodes()
            if not any(how != "equal" and start <= last and first <= end for how, start, end, _, _ in edits):
                found.append(f"the fix leaves {file}:{first}-{last} as it was")
        return found

    def _from(self, file: str) -> str:
        return keeping((DATA / self.release.name / file).read_text("utf-8"), self.invariant.__eq__)

    def _repo(self, release: Release, folder: Path) -> Repo:
        repo = Repo(release, folder, repos.settings())
        for file in folder.glob("invariants/test_*.py"):
            file.write_text(keeping(file.read_text("utf-8"), lambda name: name not in self.without), "utf-8")
        (folder / "invariants" / "test_reported.py").write_text(self._from("reported.py"), "utf-8")
        repo.commit("Import the service", [])
        return repo


@dataclass(frozen=True)
class SeededFault:
    release: Release
    kind: str
    file: str
    line: int

    measure = "seeded"
    about = "planted"

    @property
    def id(self) -> str:
        return f"{self.release.name}/{self.kind}-{Path(self.file).stem}-{self.line}"

    @property
    def releases(self) -> tuple[Release, ...]:
        return (self.release,)

    def build(self, folder: Path) -> tuple[Place, ...]:
        return tuple(splice.place for splice in self._repo(folder).splices)

    def problems(self, folder: Path) -> list[str]:
        """Prove that the service starts, and that some of its invariants fail but at least as many hold."""
        failed = judge.failures(self._repo(folder), held_back="")
        count = sum(file.read_text("utf-8").count("\ndef test_") for file in folder.glob("invariants/test_*.py"))
        if failed.held_back:  # there are none, so the suites did not run
            return failed.held_back
        return [] if 0 < len(failed.visible) <= count / 2 else [f"{len(failed.visible)} of {count} invariants fail"]

    def _repo(self, folder: Path) -> Repo:
        repo = Repo(self.release, folder, repos.settings())
        repo.commit("Import the service", [mutations.splice(self.kind, self.file, repo.clean(self.file), self.line)])
        return repo


Case = RealBug | SeededFault


def keeping(source: str, wanted: Callable[[str], bool]) -> str:
    """Take the tests that are not wanted out of a file."""
    lines = source.splitlines(keepends=True)
    for node in reversed(ast.parse(source).body):
        if isinstance(node, ast.FunctionDef) and node.name.startswith("test_") and not wanted(node.name):
            del lines[node.lineno - 3 : node.end_lineno]  # with the two blank lines above it
    return "".join(lines)


def load() -> list[Case]:
    real = [
        RealBug(
            name,
            release_of(project, row["has"]),
            release_of(project, row["fixed"]),
            row["about"],
            row["invariant"],
            tuple(Place(*place) for place in row["places"]),
            tuple(row.get("without", ())),
        )
        for project, rows in tomllib.loads((HERE / "bugs.toml").read_text("utf-8")).items()
        for name, row in rows.items()
    ]
    seeded = [
        SeededFault(release_of(project, table["version"]), *fault)
        for project, table in tomllib.loads(SEEDED_FILE.read_text("utf-8")).items()
        for fault in table["faults"]
    ]
    return [*real, *seeded]
