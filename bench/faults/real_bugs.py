"""Past releases with one fault in each: a real bug, or one that was planted by a seeded rule."""

import ast
import difflib
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from bench.faults import judge, mutations
from bench.faults.planted import Place
from bench.faults.repos import Repo
from bench.faults.services import REAL_BUGS, Release, release_of
from bench.support.project import Project


@dataclass(frozen=True)
class Upstream:
    """The fix that the project made, without its tests."""

    commits: list[str]
    hunks: int
    files: list[str]


@dataclass(frozen=True)
class RealBug:
    name: str
    release: Release  # that has it
    fixed: Release
    about: str
    invariant: str  # how its tests' names begin, in the project's reported.py and judge.py
    places: tuple[Place, ...]
    upstream: Upstream | None
    without: tuple[str, ...]  # invariants of the base suite that these releases are too old for

    group = "real"

    @property
    def id(self) -> str:
        return f"{self.release.name}/{self.name}"

    def build(self, project: Project, disposable: bool = True) -> tuple[Repo, tuple[Place, ...]]:
        return self._repo(self.release, project, disposable), self.places

    @property
    def hidden_tests(self) -> str:
        """Give the source of the tests that no fixer sees."""
        unbroken = (REAL_BUGS / self.release.name / "unbroken.py").read_text("utf-8") if self.upstream else ""
        return f"{self._from('judge.py')}\n{unbroken}"

    def problems(self, project: Project) -> list[str]:
        """Prove that its visible and hidden tests fail on the one release and pass on the other, and all else holds."""
        (project.home / "fixed").mkdir()
        fixed, found = Project(project.home / "fixed", project.python), []
        before = judge.failures(self._repo(self.release, project), held_back=self.hidden_tests)
        if not (before.visible and before.held_back and all(map(self._is_own, before.visible + before.held_back))):
            found.append(f"{self.release.version} fails {before.visible} and the judges {before.held_back}")
        if after := judge.failures(self._repo(self.fixed, fixed), held_back=self.hidden_tests):
            found.append(f"{self.fixed.version} fails {after.visible} and the judges {after.held_back}")
        for file, first, last in self.places:
            old, new = (each.read(file).splitlines() for each in (project, fixed))
            edits = difflib.SequenceMatcher(None, old, new).get_opcodes()
            if not any(how != "equal" and start <= last and first <= end for how, start, end, _, _ in edits):
                found.append(f"the fix leaves {file}:{first}-{last} as it was")
        return found

    def _from(self, file: str) -> str:
        return keeping((REAL_BUGS / self.release.name / file).read_text("utf-8"), self._is_own)

    def _is_own(self, test: str) -> bool:
        return test.startswith(self.invariant)

    def _repo(self, release: Release, project: Project, disposable: bool = True) -> Repo:
        repo = Repo(project, release, disposable)
        for file in project.root.glob("invariants/test_*.py"):
            file.write_text(keeping(file.read_text("utf-8"), lambda name: name not in self.without), "utf-8")
        project.write("invariants/test_reported.py", self._from("reported.py"))
        repo.commit("Import the service", [])
        return repo


@dataclass(frozen=True)
class SeededFault:
    release: Release
    kind: str
    file: str
    line: int

    group = "seeded"

    @property
    def id(self) -> str:
        return f"{self.release.name}/{self.kind}-{Path(self.file).stem}-{self.line}"

    def build(self, project: Project) -> tuple[Repo, tuple[Place, ...]]:
        repo = Repo(project, self.release)
        splice = mutations.splice(self.kind, self.file, repo.clean(self.file), self.line)
        repo.commit("Import the service", [splice])
        return repo, (splice.place,)

    def problems(self, project: Project) -> list[str]:
        """Prove that the service starts, and that some of its invariants fail but at least as many hold."""
        failed = judge.failures(self.build(project)[0], held_back="")
        count = sum(file.read_text("utf-8").count("\ndef test_") for file in project.root.glob("invariants/test_*.py"))
        if failed == judge.NO_START:
            return failed.visible
        return [] if 0 < len(failed.visible) <= count / 2 else [f"{len(failed.visible)} of {count} invariants fail"]


def keeping(source: str, wanted: Callable[[str], bool]) -> str:
    """Take the tests that are not wanted out of a file."""
    lines = source.splitlines(keepends=True)
    for node in reversed(ast.parse(source).body):
        if isinstance(node, ast.FunctionDef) and node.name.startswith("test_") and not wanted(node.name):
            first = min(each.lineno for each in (node, *node.decorator_list))
            del lines[first - 3 : node.end_lineno]  # with the two blank lines above it
    return "".join(lines)


def load() -> list[RealBug | SeededFault]:
    real = [
        RealBug(
            name,
            release_of(project, row["has"]),
            release_of(project, row["fixed"]),
            row["about"],
            row["invariant"],
            tuple(Place(*place) for place in row.get("places", ())),
            Upstream(**row["upstream"]) if "upstream" in row else None,
            tuple(row.get("without", ())),
        )
        for project, rows in tomllib.loads((REAL_BUGS / "bugs.toml").read_text("utf-8")).items()
        for name, row in rows.items()
    ]
    seeded = [
        SeededFault(release_of(project, table["version"]), *fault)
        for project, table in tomllib.loads((REAL_BUGS / "seeded.toml").read_text("utf-8")).items()
        for fault in table["faults"]
    ]
    return [*real, *seeded]
