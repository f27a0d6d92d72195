"""The services under test, and their installation at pinned versions."""

import fcntl
import os
import shutil
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from loopd.errors import UserError
from loopd.system import process

ROOT = Path(__file__).resolve().parents[2]
DATA = Path(__file__).resolve().parent / "data"
CACHE = ROOT / ".bench"
CLUTTER = shutil.ignore_patterns("__pycache__", ".*_cache", "tests", "test", "build", "node_modules")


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
        return (DATA / self.name / "repo",)

    @property
    def links(self) -> tuple[str, ...]:
        return (".venv", "node_modules") if self.npm else (".venv",)

    @property
    def source(self) -> Path:
        if self.package:
            return self.home / "source"
        return self.home / "source" / self.name if self.npm else ROOT / "loopd" / "demo" / self.name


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


def command(argv: Sequence[str | Path], cwd: Path) -> str:
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    finished = process.run([str(word) for word in argv], cwd=cwd, env=env, seconds=900)
    if not finished.ok:
        raise UserError(f"{argv[0]} failed in {cwd}: {finished.text}", "Mend that, and run the benchmark again.")
    return finished.stdout.decode().strip()


def install_once(home: Path, pins: str, fill: Callable[[], None]) -> None:
    """Have `fill` fill an empty folder, unless it holds these pins already."""
    stamp = home / "pins"
    home.parent.mkdir(parents=True, exist_ok=True)
    with home.with_name(f"{home.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if stamp.exists() and stamp.read_text("utf-8") == pins:
            return
        print(f"Installing {home.name}", file=sys.stderr)
        shutil.rmtree(home, ignore_errors=True)
        home.mkdir()
        fill()
        stamp.write_text(pins, "utf-8")


def install(service: Service) -> None:
    lists = [path for path in (DATA / "requirements.txt", DATA / service.name / "requirements.txt") if path.exists()]
    pins = "".join(path.read_text("utf-8") for path in lists) + " ".join(service.npm)
    install_once(service.home, pins, lambda: fill_home(service, [f"--requirement={path}" for path in lists]))


def fill_home(service: Service, wheels: Sequence[str]) -> None:
    """Install a service, and move its source out, so that no clean copy is left to import or for loopd to see."""
    home = service.home
    (home / "source").mkdir()
    command([sys.executable, "-m", "venv", "--without-pip", ".venv"], home)
    if wheels:
        command([sys.executable, "-m", "pip", "--python", ".venv", "install", "--no-deps", *wheels], home)
    if service.package:
        shutil.move(next(home.glob(f".venv/lib/*/site-packages/{service.package}")), home / "source")
    if service.npm:
        command(["npm", "install", "--prefix", home, "--ignore-scripts", "--no-audit", *service.npm], home)
        shutil.move(home / "node_modules" / service.name, home / "source")


def lay_out(service: Service, folder: Path) -> None:
    """The clean source, with the benchmark's settings and visible invariants."""
    for source in (service.source, *service.overlays):
        shutil.copytree(source, folder, ignore=CLUTTER, dirs_exist_ok=True)
    if service.package or service.npm:
        shutil.copy(DATA / "client.py", folder / "invariants")
    ignored = [*service.links, "__pycache__/", ".pytest_cache/", ".data/"]
    (folder / ".gitignore").write_text("".join(f"{name}\n" for name in ignored), "utf-8")


def link(service: Service, folder: Path) -> None:
    for name in service.links:
        (folder / name).symlink_to(service.home / name)
