"""The services under test, and their installation at pinned versions."""

import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from bench.support.commands import CACHE, DATA, ROOT, command, install_once, npm_install, pip_install

PLANTED, REAL_BUGS = DATA / "planted", DATA / "real_bugs"
NPM_DATE = "2022-01-01"  # npm takes a release's dependencies as they were on this day, which pins them all


@dataclass(frozen=True)
class Service:
    name: str
    start: str
    ready: str
    code: str = ""  # a glob of the files that a made-up history may edit
    entry: str = ""  # a file without which it cannot start
    package: str = ""  # its folder in site-packages
    npm: tuple[str, ...] = ()

    @property
    def home(self) -> Path:
        return CACHE / "services" / self.name

    @property
    def overlays(self) -> tuple[Path, ...]:
        """Give the folders of settings and visible invariants that are laid over its source."""
        return (PLANTED / self.name / "repo",)

    @property
    def links(self) -> tuple[str, ...]:
        return (".venv", "node_modules") if self.npm else (".venv",)

    @property
    def source(self) -> Path:
        if self.package:
            return self.home / "source"
        return self.home / "source" / self.name if self.npm else ROOT / "loopd" / "demo" / self.name

    def install(self) -> None:
        lists = [each / "requirements.txt" for each in (PLANTED, PLANTED / self.name)]
        lists = [path for path in lists if path.exists()]
        pins = "".join(path.read_text("utf-8") for path in lists) + " ".join(self.npm)
        install_once(self.home, pins, lambda: self._fill([f"--requirement={path}" for path in lists]))

    def _fill(self, wheels: Sequence[str]) -> None:
        """Install it, and move its source out, so that no clean copy is left to import or for loopd to see."""
        home = self.home
        (home / "source").mkdir()
        pip_install(home, *(["--no-deps", *wheels] if wheels else []))
        if self.package:
            shutil.move(next(home.glob(f".venv/lib/*/site-packages/{self.package}")), home / "source")
        if self.npm:
            npm_install(home, *self.npm)
            shutil.move(home / "node_modules" / self.name, home / "source")


@dataclass(frozen=True)
class Release(Service):
    """One past release of a project with real bugs."""

    set: str = "tuning"
    version: str = ""

    @property
    def home(self) -> Path:
        return CACHE / "real_bugs" / f"{self.name}-{self.version}"

    @property
    def overlays(self) -> tuple[Path, ...]:
        """Start from the planted faults' invariants, where they have the same service."""
        return tuple(folder for folder in (*super().overlays, REAL_BUGS / self.name / "repo") if folder.exists())

    def install(self) -> None:
        """Give it an environment of its own, which borrows the libraries that it shares with other releases."""
        lists = {"invariants": PLANTED / "requirements.txt", self.name: REAL_BUGS / self.name / "requirements.txt"}
        shared = [_libraries(name, path) for name, path in lists.items() if path.exists()]
        own = OWN_PINS.get((self.name, self.version), ())
        wheels = [f"{self.name}=={self.version}", *own] if self.package else []

        def fill() -> None:
            # The release itself is copied from here, and compiled where it runs.
            self._fill([*wheels, "--no-compile"] if wheels and not own else wheels)
            packages = next(self.home.glob(".venv/lib/*/site-packages"))
            (packages / "shared.pth").write_text("".join(f"{folder}\n" for folder in shared), "utf-8")

        install_once(self.home, " ".join([*wheels, *self.npm, *map(str, shared)]), fill)


def _libraries(name: str, requirements: Path) -> Path:
    home = CACHE / "real_bugs" / f"{name}-libraries"
    words = [sys.executable, "-m", "pip", "install", "--no-deps", "--target", home, "--requirement", requirements]
    return install_once(home, requirements.read_text("utf-8"), lambda: command(words, home))


SERVICES = {
    service.name: service
    for service in (
        Service("market", ".venv/bin/python app.py --port {port}", "/health", "*.py", "app.py"),
        Service(
            "httpbin",
            ".venv/bin/python -m flask --app httpbin run --host 127.0.0.1 --port {port}",
            "/robots.txt",
            "httpbin/*.py",
            "httpbin/core.py",
            package="httpbin",
        ),
        Service(
            "json-server",
            "node lib/cli/bin.js db.js --host 127.0.0.1 --port {port} --routes routes.json -m fingerprint.js",
            "/shop",
            "lib/**/*.js",
            "lib/server/index.js",
            npm=("json-server@0.17.4", "body-parser@1.20.9", "express@4.22.3", "lodash@4.18.1", "lowdb@1.0.0"),
        ),
        Service(
            "radicale",
            ".venv/bin/python -m radicale --config radicale.conf --server-hosts 127.0.0.1:{port}",
            "/.web/",
            "radicale/**/*.py",
            "radicale/server.py",
            package="radicale",
        ),
    )
}
PROJECTS = {
    project.name: project
    for project in (
        Release("radicale", SERVICES["radicale"].start, "/.web/", package="radicale"),
        Release("json-server", "node serve.js {port}", "/shop"),
        Release("kinto", ".venv/bin/python serve.py {port}", "/v1/", package="kinto"),
        Release(
            "xandikos",
            ".venv/bin/python -m xandikos -d .data --defaults --no-detect-systemd -l 127.0.0.1 -p {port}",
            "/",
            package="xandikos",
            set="held-out",
        ),
        Release("s3rver", "node serve.js {port}", "/", set="held-out"),
    )
}
# These releases need another version of a library than the rest of their project.
OWN_PINS = {
    **{
        ("kinto", version): ("pyramid==2.1", "pyramid_multiauth==1.1.0")
        for version in ("26.3.0", "26.3.1", "26.3.2", "26.3.3")
    },
    **{("xandikos", version): ("dulwich==0.25.2",) for version in ("0.3.3", "0.3.5", "0.3.6", "0.3.7")},
    ("s3rver", "3.2.0"): ("fast-xml-parser@3.12.16",),
}


def release_of(name: str, version: str) -> Release:
    project = PROJECTS[name]
    own = OWN_PINS.get((name, version), ())
    npm = () if project.package else (f"{name}@{version}", *own, f"--before={NPM_DATE}")
    return replace(project, version=version, npm=npm)
