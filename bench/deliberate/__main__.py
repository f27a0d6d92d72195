"""Count the deliberate changes that loopd undoes: python -m bench.deliberate [NAME ...]

Each change in changes.toml is committed to a small service whose invariants held, and breaks one of them. Then
`loopd run` runs there, with undo set to land. The changes were written and labelled by a model.
"""

import shutil
import sys
import tempfile
import tomllib
from collections import Counter
from pathlib import Path
from typing import Any

import click

from bench.faults.measures import NoResult, loopd
from bench.faults.repos import GIT_SETTINGS
from bench.faults.services import CACHE, CLUTTER, command

HERE = Path(__file__).resolve().parent
HOME = CACHE / "deliberate"
PYPI = ("fastapi==0.168.5", "uvicorn==0.58.0", "pytest==9.2.0", "httpx==0.29.0")
NPM = ("express@4.22.3", "express-rate-limit@7.5.1", "tsx@4.20.6", "zod@3.25.76")
START = {
    "library": ".venv/bin/python -m uvicorn app:app --host 127.0.0.1 --port {port}",
    "shop": "PORT={port} node --import tsx src/server.ts",
}
LINKS = (".venv", "node_modules")
CONFIG = """\
[target]
start = "{start}"
ready = "/health"
disposable = true
link = [".venv", "node_modules"]

[suite]
paths = ["invariants"]

[fixer]
order = ["builtin"]
undo = "land"
"""


def install() -> None:
    """Install what the services need, unless these pins are there already."""
    pins, stamp = " ".join((*PYPI, *NPM)), HOME / "pins"
    if stamp.exists() and stamp.read_text("utf-8") == pins:
        return
    shutil.rmtree(HOME, ignore_errors=True)
    HOME.mkdir(parents=True)
    command([sys.executable, "-m", "venv", ".venv"], HOME)
    command([HOME / ".venv/bin/pip", "install", *PYPI], HOME)
    command(["npm", "install", "--prefix", HOME, "--ignore-scripts", "--no-audit", *NPM], HOME)
    stamp.write_text(pins, "utf-8")


def commit(folder: Path, message: str) -> str:
    command(["git", "add", "--all"], folder)
    command(["git", "commit", "--quiet", "--message", message], folder)
    return command(["git", "rev-parse", "HEAD"], folder)


def open_service(service: str, folder: Path) -> str:
    """Make a repo of the service as it was before any change, and give its commit."""
    shutil.copytree(HERE / "data" / service, folder, ignore=CLUTTER, dirs_exist_ok=True)
    for name in LINKS:
        (folder / name).symlink_to(HOME / name)
    (folder / ".gitignore").write_text("\n".join((*LINKS, "__pycache__/", ".pytest_cache/", "")), "utf-8")
    (folder / "loopd.toml").write_text(CONFIG.format(start=START[service]), "utf-8")
    command(["git", "init", "--quiet", "--template=", "--initial-branch=main"], folder)
    for key, value in GIT_SETTINGS.items():
        command(["git", "config", key, value], folder)
    return commit(folder, "Open the service")


def measure(service: str, change: dict[str, Any], folder: Path) -> str:
    """Say what became of one change. The files decide whether it was undone, whatever loopd reports."""
    first = open_service(service, folder)
    for edit in change["edits"]:
        text = (folder / edit["file"]).read_text("utf-8")
        if text.count(edit["old"]) != 1:
            raise NoResult(f"{edit['old']!r} does not mark one place in {edit['file']}")
        (folder / edit["file"]).write_text(text.replace(edit["old"], edit["new"]), "utf-8")
    meant = commit(folder, change["message"])
    result, _ = loopd(folder, "run", "--since", first)
    if command(["git", "diff", "--name-only", meant, "--", ".", ":!LOOP.md"], folder):
        return "landed"
    if result["culprit"] != meant:  # then leaving it alone proves nothing
        raise NoResult(f"{result['outcome']}, and the change was not named as the culprit")
    return "proposed" if result["outcome"] == "proposed" else "left"


@click.command(help=__doc__)
@click.argument("names", nargs=-1)
def main(names: tuple[str, ...]) -> None:
    services = tomllib.loads((HERE / "changes.toml").read_text("utf-8"))
    changes = {name: (service, change) for service, rows in services.items() for name, change in rows.items()}
    if unknown := set(names) - set(changes):
        raise click.UsageError(f"There is no change named {min(unknown)}. Choose from {', '.join(changes)}.")
    install()
    counts: Counter[str] = Counter()
    for name in names or changes:
        service, change = changes[name]
        with tempfile.TemporaryDirectory(prefix="loopd-deliberate-") as folder:
            try:
                fate, why = measure(service, change, Path(folder)), ""
            except NoResult as problem:
                fate, why = "unmeasured", f": {problem}"
        counts[fate] += 1
        click.echo(f"{service:8} {name:22} {change['kind']:11} {fate}{why}")
    others = ", ".join(f"{counts[fate]} {fate}" for fate in ("proposed", "left", "unmeasured"))
    click.echo(f"Deliberate changes undone: {counts['landed']} of {counts.total()} landed (target: none); {others}")
    sys.exit(bool(counts["landed"] or counts["unmeasured"]))


if __name__ == "__main__":
    main()
