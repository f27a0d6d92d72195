"""The projects are listed here, with the way to install one release of each."""

import sys
from dataclasses import dataclass, replace
from pathlib import Path

from bench.faults import services
from bench.faults.services import CACHE, Service, command, fill_home, install_once

DATA = Path(__file__).resolve().parent / "data"
HOMES = CACHE / "real_bugs"
NPM_DATE = "2022-01-01"  # npm takes each dependency as it was on this day, which pins them all


@dataclass(frozen=True)
class Release(Service):
    set: str = "tuning"
    version: str = ""

    @property
    def home(self) -> Path:
        return HOMES / f"{self.name}-{self.version}"

    @property
    def overlays(self) -> tuple[Path, ...]:
        """Start from the fault benchmark's invariants, where it has the same service."""
        return tuple(folder for folder in (*super().overlays, DATA / self.name / "repo") if folder.exists())


PROJECTS = {
    project.name: project
    for project in (
        Release("radicale", services.SERVICES["radicale"].start, "/.web/", package="radicale"),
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
    **{("kinto", version): ("pyramid==2.1", "pyramid_multiauth==1.1.0") for version in ("26.3.2", "26.3.3")},
    **{("xandikos", version): ("dulwich==0.25.2",) for version in ("0.3.3", "0.3.5", "0.3.6", "0.3.7")},
    ("s3rver", "3.2.0"): ("fast-xml-parser@3.12.16",),
}


def release_of(name: str, version: str) -> Release:
    project = PROJECTS[name]
    own = OWN_PINS.get((name, version), ())
    npm = () if project.package else (f"{name}@{version}", *own, f"--before={NPM_DATE}")
    return replace(project, version=version, npm=npm)


def install(release: Release) -> None:
    """Give the release an environment of its own, which borrows the libraries that it shares with others."""
    lists = {"invariants": services.DATA / "requirements.txt", release.name: DATA / release.name / "requirements.txt"}
    shared = [_libraries(name, path) for name, path in lists.items() if path.exists()]
    own = OWN_PINS.get((release.name, release.version), ())
    wheels = [f"{release.name}=={release.version}", *own] if release.package else []

    def fill() -> None:
        # The release itself is copied from here, and compiled where it runs.
        fill_home(release, [*wheels, "--no-compile"] if wheels and not own else wheels)
        packages = next(release.home.glob(".venv/lib/*/site-packages"))
        (packages / "shared.pth").write_text("".join(f"{folder}\n" for folder in shared), "utf-8")

    install_once(release.home, " ".join([*wheels, *release.npm, *map(str, shared)]), fill)


def _libraries(name: str, requirements: Path) -> Path:
    home = HOMES / f"{name}-libraries"
    argv = [sys.executable, "-m", "pip", "install", "--no-deps", "--target", home, "--requirement", requirements]
    install_once(home, requirements.read_text("utf-8"), lambda: command(argv, home))
    return home
