"""Read a project's files for `init`, without running any of its code."""

import os
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from loopd.languages import role_of
from loopd.languages.routes import declared_routes
from loopd.repo.git import Repo
from loopd.repo.snapshot import INSTALLED
from loopd.suites.layout import is_named_as_test
from loopd.text import decode

MAX_FILES = 3000
MAX_SOURCE_BYTES = 200_000
USUAL_VENVS = (".venv", "venv")  # loopd finds these by itself
_HEALTH = re.compile(r"(?:/[\w.-]+)*/_*(?:(ready|readyz|readiness)|(health|healthz|health[_-]?check)|livez|ping)/?")
_NOT_THE_APP = {*INSTALLED, "site-packages", "tests", "test", "invariants", "docs", "examples"}
_SOURCES = (".py", ".js", ".cjs", ".mjs", ".ts", ".mts", ".prisma")
_COMMENT_LINE = re.compile(r"^[ \t]*(?:#|//).*", re.MULTILINE)
_MANIFEST = re.compile(
    r"(?!requirements/)(.+?)/(?:pyproject\.toml|package\.json|go\.mod|setup\.py|Pipfile|requirements(?:/[^/]+)?\.txt)"
)
SQLITE_SUFFIXES = (".sqlite3", ".sqlite", ".db")


@dataclass(frozen=True)
class Database:
    """The settings that give each pass a PostgreSQL database."""

    postgres: str
    env: Mapping[str, str]
    steps: tuple[str, ...] = ()
    password: str = field(default="", repr=False)  # which a trial supplies, and the user is asked to set


@dataclass(frozen=True)
class TargetSetup:
    """How to run one project."""

    found: str = ""  # what was recognised, in words
    start: str | None = None
    url: str | None = None
    build: str | None = None
    prepare: str | None = None
    database: Database | None = None
    ready: str | None = None
    ready_timeout: int | None = None
    copied: Mapping[str, str] = field(default_factory=dict)  # each path, with the reason
    env: Mapping[str, str] = field(default_factory=dict)
    pages: tuple[str, ...] = ("/",)  # safe for the first invariant to ask for
    steps: tuple[str, ...] = ()  # left for the user
    disposable: bool = False

    def copying(self, databases: Iterable[str]) -> "TargetSetup":
        reason = "the database, afresh for each pass"
        return replace(self, copied={**self.copied, **dict.fromkeys(databases, reason)})


@dataclass(frozen=True)
class ProjectFiles:
    repo: Repo
    folder: Path
    without: tuple[Path, ...] = ()  # subfolders to leave out

    @property
    def root(self) -> Path:
        return self.repo.root

    @cached_property
    def _all(self) -> list[Path]:
        """List what git tracks or would track, from the project's folder, shallowest first."""
        here = self.folder.relative_to(self.root)
        names = self.repo.fields("ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", str(here))
        paths = {Path(name).relative_to(here) for name in names}
        kept = (path for path in paths if {*INSTALLED, "site-packages"}.isdisjoint(path.parts))
        kept = (path for path in kept if not self.without or set(self.without).isdisjoint(path.parents))
        return sorted(kept, key=lambda path: (len(path.parts), path))

    @cached_property
    def _listed(self) -> list[Path]:
        return [p for p in self._all if not any(part in _NOT_THE_APP or part[0] == "." for part in p.parts[:-1])]

    @cached_property
    def code_with_tests(self) -> list[str]:
        """List the project's own code, tests included."""
        others = set(self.subprojects)
        own = (p for p in self._all if others.isdisjoint(p.parents) and p.parts[0] not in ("docs", "examples"))
        return [str(path) for path in own if role_of(path.name) == "code" and str(path)[0] != "."]

    @cached_property
    def json_files(self) -> list[str]:
        return [str(path) for path in self._all if path.suffix.lower() == ".json"][:MAX_FILES]

    @cached_property
    def subprojects(self) -> list[Path]:
        return [p.parent for p in self._listed if p.name in ("pyproject.toml", "package.json") and len(p.parts) > 1]

    @cached_property
    def packages(self) -> list[Path]:
        """List the outermost subfolders that name dependencies of their own."""
        named = (_MANIFEST.fullmatch(path.as_posix()) for path in self._listed)
        folders = {Path(match[1]) for match in named if match}
        return sorted(folder for folder in folders if folders.isdisjoint(folder.parents))

    @cached_property
    def files(self) -> list[Path]:
        """List the project's own files, without tests."""
        others = set(self.subprojects)
        return [p for p in self._listed if others.isdisjoint(p.parents) and not is_named_as_test(str(p))]

    @cached_property
    def sources(self) -> dict[Path, str]:
        """Give the text of the service's source files, without lines that are comments."""
        files = [file for file in self.files if file.suffix in _SOURCES and file.parts[0] != "scripts"]
        return {file: _COMMENT_LINE.sub("", self.text(file)) for file in files[:MAX_FILES]}

    @cached_property
    def venv(self) -> Path | None:
        usual = [place / name for place in (self.folder, self.root) for name in USUAL_VENVS]
        others = [path for place in (self.folder, self.root) for path in sorted(place.iterdir())]
        return next((path for path in (*usual, *others) if os.path.exists(path / "pyvenv.cfg")), None)

    @property
    def own_python(self) -> str | None:
        """Give the venv's Python, if the config has to name it."""
        if self.venv is None or self.venv.name in USUAL_VENVS:
            return None
        return os.path.relpath(self.venv / "bin" / "python", self.folder)

    def text(self, file: Path | str) -> str:
        path = self.folder / file
        try:
            if path.is_file() and path.stat().st_size <= MAX_SOURCE_BYTES:
                return decode(path.read_bytes())[0].replace("\r\n", "\n")
        except OSError:
            pass  # what cannot be read is not recognised
        return ""

    def nearest(self, *names: str) -> Path | None:
        """Find one of these files in the project's folder or above it, where a workspace's lock file is."""
        places = (place for place in (self.folder, *self.folder.parents) if place.is_relative_to(self.root))
        return next((place / name for place in places for name in names if (place / name).exists()), None)

    def is_ignored(self, path: str) -> bool:
        # check-ignore takes no pathspec flags, literal or not.
        return self.repo.attempt("--no-literal-pathspecs", "check-ignore", "-q", "--", str(self.folder / path)).ok

    def databases(self) -> list[str]:
        found = (path for depth in ("*", "*/*") for kind in SQLITE_SUFFIXES for path in self.folder.glob(depth + kind))
        names = (str(path.relative_to(self.folder)) for path in found if path.is_file())
        return sorted(name for name in names if not name.startswith(".") and name.split("/")[0] not in _NOT_THE_APP)


def health_route_in(text: str, owners: Collection[str] | None = None) -> str | None:
    """Choose a health route among the GETs that source text declares, on one of these objects if any are named."""
    routes = (each for each in declared_routes(text) if owners is None or each.owner in owners)
    return health_route(each.path for each in routes if each.method == "GET")


def health_route(routes: Iterable[str]) -> str | None:
    """Choose a health route. One that says ready is better than one that says alive."""
    matches = filter(None, map(_HEALTH.fullmatch, routes))
    best = min(matches, key=lambda match: (match.lastindex or 3, len(match[0])), default=None)
    return best[0] if best else None
